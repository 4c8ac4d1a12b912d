// A trivial kernel, by which probe.py tests that CUDA can compile and launch one.
__global__ void count_up(double* out) { out[threadIdx.x] = threadIdx.x; }

// Proof that a kernel can be compiled and run.
__global__ void count_up(double* out) { out[threadIdx.x] = threadIdx.x; }

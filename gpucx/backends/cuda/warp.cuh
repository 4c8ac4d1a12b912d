// Types, thread indices and warp reductions that every kernel uses.
// NVRTC has no standard headers, so no file here includes one.

using i64 = long long;  // for every offset into global memory: n x n passes 2^31 at 46,341 rows
using u64 = unsigned long long;

constexpr int THREADS = 256;  // per block
constexpr int WARPS = THREADS / 32;
constexpr unsigned WHOLE_WARP = 0xffffffff;

__device__ inline int lane() { return threadIdx.x % 32; }
__device__ inline int warp() { return threadIdx.x / 32; }
__device__ inline i64 warp_in_grid() { return i64(blockIdx.x) * WARPS + warp(); }
__device__ inline i64 thread_in_grid() { return i64(blockIdx.x) * THREADS + threadIdx.x; }

__device__ inline float infinity() { return __int_as_float(0x7f800000); }
__device__ inline int ceil_div(int count, int size) { return (count + size - 1) / size; }

// The sum over each group of WIDTH consecutive lanes, returned to every lane of the group.
template <int WIDTH = 32, class T>
__device__ T warp_sum(T value) {
  for (int distance = WIDTH / 2; distance; distance /= 2)
    value += __shfl_xor_sync(WHOLE_WARP, value, distance);
  return value;
}

template <class T>
__device__ T warp_max(T value) {
  for (int distance = 16; distance; distance /= 2)
    value = max(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
  return value;
}

#if __CUDA_ARCH__ >= 800
__device__ inline unsigned warp_max(unsigned value) { return __reduce_max_sync(WHOLE_WARP, value); }
#endif

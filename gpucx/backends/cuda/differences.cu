// Each column's weighted sum of absolute differences over all pairs of rows.
//
// A block takes HEIGHT rows of A against THREADS rows of B, DEPTH columns at a time. Each thread
// keeps its own row of B in registers, so a weight is fetched once for DEPTH terms. Warps store
// their sums apart: atomic additions would make the last bits vary from run to run.
#include "warp.cuh"

constexpr int HEIGHT = 128;
constexpr int DEPTH = 16;

struct Gap {
  static __device__ double between(double a, double b) { return fabs(a - b); }
};

struct Mismatch {
  static __device__ double between(double a, double b) { return a != b; }
};

// Fills the columns from `start` to `stop` of `partial`, which is (warps in the grid, columns).
template <class Difference>
__global__ void __launch_bounds__(THREADS, 2)
    difference_sums(const double* A, int a_count, const double* B, int b_count, int columns,
                    int start, int stop, const double* weights, double* partial) {
  __shared__ double strip[HEIGHT][DEPTH];
  const int b_tiles = ceil_div(b_count, THREADS);
  const i64 first_a = i64(blockIdx.x / b_tiles) * HEIGHT;
  const i64 b = i64(blockIdx.x % b_tiles) * THREADS + threadIdx.x;
  const int height = a_count - first_a < HEIGHT ? int(a_count - first_a) : HEIGHT;

  for (int first = start; first < stop; first += DEPTH) {
    __syncthreads();
    for (int cell = threadIdx.x; cell < height * DEPTH; cell += THREADS) {
      const int i = cell / DEPTH, column = first + cell % DEPTH;
      strip[i][cell % DEPTH] = column < stop ? A[(first_a + i) * columns + column] : 0;
    }
    __syncthreads();

    double row[DEPTH], sums[DEPTH] = {};
    if (b < b_count) {
#pragma unroll
      for (int c = 0; c < DEPTH; c++) row[c] = first + c < stop ? B[b * columns + first + c] : 0;
#pragma unroll 2
      for (int i = 0; i < height; i++) {
        const double weight = weights[(first_a + i) * b_count + b];
#pragma unroll
        for (int c = 0; c < DEPTH; c++) sums[c] += weight * Difference::between(strip[i][c], row[c]);
      }
    }
#pragma unroll
    for (int c = 0; c < DEPTH; c++) {
      const double sum = warp_sum(sums[c]);
      if (lane() == 0 && first + c < stop) partial[warp_in_grid() * columns + first + c] = sum;
    }
  }
}

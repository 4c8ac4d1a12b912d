// For each column f, the sum over all pairs (i, j) of weights[i, j] * |A[i, f] - B[j, f]|.
//
// A block compares HEIGHT rows of A with THREADS rows of B, DEPTH columns at a time. Each thread
// keeps its row of B in registers, so one load of a weight serves DEPTH terms. Each warp stores its
// sums separately, because atomic additions would make the last bits vary from run to run.
#include "warp.cuh"

constexpr int HEIGHT = 128;
constexpr int DEPTH = 16;

struct AbsoluteDifference {  // for numeric columns
  static __device__ double between(double a, double b) { return fabs(a - b); }
};

struct Mismatch {  // for category codes
  static __device__ double between(double a, double b) { return a != b; }
};

// Fills columns `start` up to `stop` of `warp_sums`, which is (warps in the grid, n_columns).
template <class Difference>
__global__ void __launch_bounds__(THREADS, 2)
    difference_sums(const double* A, int a_count, const double* B, int b_count, int n_columns,
                    int start, int stop, const double* weights, double* warp_sums) {
  __shared__ double a_rows[HEIGHT][DEPTH];
  const int b_tiles = ceil_div(b_count, THREADS);
  const i64 first_a = i64(blockIdx.x / b_tiles) * HEIGHT;
  const i64 b = i64(blockIdx.x % b_tiles) * THREADS + threadIdx.x;
  const int height = a_count - first_a < HEIGHT ? int(a_count - first_a) : HEIGHT;

  for (int first = start; first < stop; first += DEPTH) {
    __syncthreads();
    for (int item = threadIdx.x; item < height * DEPTH; item += THREADS) {
      const int i = item / DEPTH, column = first + item % DEPTH;
      a_rows[i][item % DEPTH] = column < stop ? A[(first_a + i) * n_columns + column] : 0;
    }
    __syncthreads();

    double b_row[DEPTH];
    double sums[DEPTH] = {};
    if (b < b_count) {
#pragma unroll
      for (int c = 0; c < DEPTH; c++)
        b_row[c] = first + c < stop ? B[b * n_columns + first + c] : 0;
#pragma unroll 2
      for (int i = 0; i < height; i++) {
        const double weight = weights[(first_a + i) * b_count + b];
#pragma unroll
        for (int c = 0; c < DEPTH; c++)
          sums[c] += weight * Difference::between(a_rows[i][c], b_row[c]);
      }
    }
#pragma unroll
    for (int c = 0; c < DEPTH; c++) {
      const double sum = warp_sum(sums[c]);
      if (lane() == 0 && first + c < stop) warp_sums[warp_in_grid() * n_columns + first + c] = sum;
    }
  }
}

// Distance and kernel matrices. The formula is applied before a value is stored, so the matrix is
// written once. Only the upper triangle of a symmetric matrix is computed.
#include "formula.cuh"
#include "tile.cuh"

// The reduction for `sweep` (tile.cuh) that stores every value.
template <class T>
struct Store : EveryPair<T> {
  static constexpr int HEIGHT = Tile<T>::HEIGHT;
  Formula<T> formula;
  int a_count, b_count;
  T* out;
  T* transposed_out;  // null if this tile is written only once
  i64 stride;

  __device__ void consume(typename Tile<T>::Strip& strip, int b) const {
    const int first_a = Tile<T>::first_of_warp();
#pragma unroll 1
    for (int i = 0; i < HEIGHT && first_a + i < a_count && b < b_count; i++)
      out[(first_a + i) * stride + b] = strip[i][lane()] = formula(strip[i][lane()]);
    if (!transposed_out) return;

    // Read the strip transposed, so that these stores are coalesced too.
    __syncwarp();
    const int i = lane() % HEIGHT;
    const int first_b = b - lane();
#pragma unroll 1
    for (int j = lane() / HEIGHT; j < 32; j += 32 / HEIGHT)
      if (first_a + i < a_count && first_b + j < b_count)
        transposed_out[(first_b + j) * stride + first_a + i] = strip[i][j];
  }
};

// Fills the (a_count, b_count) block of `out` that starts at (first_a, first_b).
// The grid is tiles of A by panels of B.
template <class T, class Sum>
__global__ void __launch_bounds__(THREADS, 2)
    pairwise(const T* a_panels, int a_count, const T* b_panels, int b_count,
             int n_columns, int n_numeric, T mismatch, int kind, const T* terms, int n_terms,
             int symmetry, i64 first_a, i64 first_b, T* out, i64 stride) {
  const int side = side_of_diagonal<T>(symmetry);
  if (side < 0) return;
  Store<T> store{{}, {kind, terms, n_terms}, a_count, b_count, out + first_a * stride + first_b,
                 side > 0 ? out + first_b * stride + first_a : nullptr, stride};
  sweep<T, Sum>(a_panels, b_panels, Columns<T>{n_columns, n_numeric, mismatch},
                PanelRange{int(blockIdx.y)}, store);
}

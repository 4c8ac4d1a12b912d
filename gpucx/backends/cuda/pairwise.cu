// Distance and kernel matrices. The formula is applied before the one store, and a symmetric matrix
// is computed above its diagonal only.
#include "formula.cuh"
#include "tile.cuh"

template <class T>
struct Store : EveryPair<T> {
  static constexpr int HEIGHT = Tile<T>::HEIGHT;
  Formula<T> formula;
  int a_count, b_count;
  T* corner;
  T* mirrored_corner;  // null if this tile has no mirror image
  i64 stride;

  __device__ void take(typename Tile<T>::Strip& strip, int b) const {
    const int first_a = Tile<T>::first_of_warp();
#pragma unroll 1
    for (int i = 0; i < HEIGHT && first_a + i < a_count && b < b_count; i++)
      corner[(first_a + i) * stride + b] = strip[i][lane()] = formula(strip[i][lane()]);
    if (!mirrored_corner) return;

    // Read the strip the other way, so that neighbouring lanes store to neighbouring addresses.
    __syncwarp();
    const int i = lane() % HEIGHT, first_b = b - lane();
#pragma unroll 1
    for (int j = lane() / HEIGHT; j < 32; j += 32 / HEIGHT)
      if (first_a + i < a_count && first_b + j < b_count)
        mirrored_corner[(first_b + j) * stride + first_a + i] = strip[i][j];
  }
};

// Fills the block of `out` that starts at (first_a, first_b). The grid is tiles of A by panels of
// B.
template <class T, class Sum>
__global__ void __launch_bounds__(THREADS, 2)
    pairwise(const T* a_panels, int a_count, const T* b_panels, int b_count,
             int columns, int numeric, T mismatch, int kind, const T* terms, int term_count,
             int symmetry, i64 first_a, i64 first_b, T* out, i64 stride) {
  const int side = side_of_diagonal<T>(symmetry);
  if (side < 0) return;
  Store<T> store{{}, {kind, terms, term_count}, a_count, b_count, out + first_a * stride + first_b,
                 side > 0 ? out + first_b * stride + first_a : nullptr, stride};
  sweep<T, Sum>(a_panels, b_panels, Columns<T>{columns, numeric, mismatch}, Walk{int(blockIdx.y)},
                store);
}

#include "tile.cuh"

// Lays rows out as the panels of tile.cuh. A block transposes 32 of them through shared memory, so
// that both its loads and its stores are coalesced.
template <class T>
__global__ void pack(const T* rows,      // (any, columns)
                     const int* picks,   // (count,) which of them, or null for the first `count`
                     int count, int columns, T* panels) {
  __shared__ T square[32][33];
  const int first = blockIdx.x * 32, padded = Tile<T>::padded(columns);
  T* const own_row = panels + Tile<T>::start_of(first + lane(), columns);
  for (int base = 0; base < padded; base += 32) {
    const int column = base + lane();
    for (int i = warp(); i < 32 && column < padded; i += WARPS) {
      const int row = first + i;
      const bool real = row < count && column < columns;
      square[i][lane()] = real ? rows[i64(picks ? picks[row] : row) * columns + column] : 0;
    }
    __syncthreads();
    for (int i = warp(); i < 32 && base + i < padded; i += WARPS)
      own_row[i64(base + i) * PANEL] = square[lane()][i];
    __syncthreads();
  }
}

// Copies a row-major matrix into panels: groups of 128 rows, stored column by column (tile.cuh).
#include "tile.cuh"

// Each block transposes 32 rows through shared memory, so that loads and stores are coalesced.
template <class T>
__global__ void pack_panels(const T* rows,       // (any, n_columns)
                            const int* indices,  // (n_rows,) to copy, or null for the first n_rows
                            int n_rows, int n_columns, T* panels) {
  __shared__ T staged[32][33];
  const int first_row = blockIdx.x * 32;
  const int n_padded = Tile<T>::padded(n_columns);
  T* const out_row = panels + Tile<T>::row_offset(first_row + lane(), n_columns);
  for (int base = 0; base < n_padded; base += 32) {
    const int column = base + lane();
    for (int i = warp(); i < 32 && column < n_padded; i += WARPS) {
      const int row = first_row + i;
      const bool exists = row < n_rows && column < n_columns;
      staged[i][lane()] = exists ? rows[i64(indices ? indices[row] : row) * n_columns + column] : 0;
    }
    __syncthreads();
    for (int i = warp(); i < 32 && base + i < n_padded; i += WARPS)
      out_row[i64(base + i) * PANEL] = staged[lane()][i];
    __syncthreads();
  }
}

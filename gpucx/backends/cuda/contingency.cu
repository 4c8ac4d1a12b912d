// For each pair of discrete columns, the sum of `cell_values[count]` over its contingency table.
//
// The sums are integers, so the order of addition does not affect them. They are added as unsigned
// numbers because CUDA has no signed 64-bit atomic addition.
#include "tile.cuh"

// The part of the zeroed result matrix that a launch adds to.
struct Totals {
  u64* out;
  i64 first_a, first_b, stride;

  __device__ void add(int a, int b, u64 value, bool also_transposed) const {
    if (!value) return;
    atomicAdd(out + (first_a + a) * stride + first_b + b, value);
    if (also_transposed) atomicAdd(out + (first_b + b) * stride + first_a + a, value);
  }
};

// The method for columns with few bins. Each bin of each column becomes a *bit plane*: a one-hot
// indicator with one bit per row. A cell's count is the number of bits set in both of two planes,
// so the loop of tile.cuh counts 32 rows per instruction.

// Builds the bit planes. Each thread takes 32 rows of one column.
template <class Code>
__global__ void set_planes(const Code* codes,        // (n_rows, n_columns)
                           int n_rows, int n_columns,
                           const int* first_planes,  // (n_columns,) each column's first plane
                           unsigned* panels) {       // zeroed; each plane is a row of these panels
  const int n_words = ceil_div(n_rows, 32);
  const int column = thread_in_grid() % n_columns;
  const i64 word = thread_in_grid() / n_columns;
  if (word >= n_words) return;
  for (int bit = 0; bit < 32 && 32 * word + bit < n_rows; bit++) {
    const int plane = first_planes[column] + codes[(32 * word + bit) * n_columns + column];
    panels[Tile<unsigned>::row_offset(plane, n_words) + word * PANEL] |= 1u << bit;
  }
}

// The reduction that adds each cell's value to the total of its pair of columns.
struct AddCells : EveryPair<unsigned> {
  const int* a_columns;
  const int* b_columns;
  int a_planes, b_planes;
  const u64* cell_values;
  Totals totals;
  bool also_transposed;

  __device__ void consume(Tile<unsigned>::Strip& counts, int b) const {
    if (b >= b_planes) return;
    const int first = Tile<unsigned>::first_of_warp();
    const int end = min(first + Tile<unsigned>::HEIGHT, a_planes);
    u64 subtotal = 0;  // over the planes of one column, to save atomic additions
#pragma unroll 1
    for (int a = first; a < end; a++) {
      subtotal += cell_values[counts[a - first][lane()]];
      if (a + 1 < end && a_columns[a + 1] == a_columns[a]) continue;
      totals.add(a_columns[a], b_columns[b], subtotal, also_transposed);
      subtotal = 0;
    }
  }
};

// The grid is tiles of A's planes by panels of B's planes. A has `a_planes` of them, and
// `a_columns` says which column each one belongs to.
__global__ void __launch_bounds__(THREADS, 2)
    count_planes(const unsigned* a_panels, const int* a_columns, int a_planes,
                 const unsigned* b_panels, const int* b_columns, int b_planes, int n_words,
                 const u64* cell_values,
                 int symmetry, i64 first_a, i64 first_b, u64* out, i64 stride) {
  const int side = side_of_diagonal<unsigned>(symmetry);
  if (side < 0) return;
  AddCells add{{}, a_columns, b_columns, a_planes, b_planes, cell_values,
               {out, first_a, first_b, stride}, side > 0};
  sweep<unsigned, CommonBits>(a_panels, b_panels, NumericColumns{n_words},
                              PanelRange{int(blockIdx.y)}, add);
}

// The method for columns with many bins. A block takes one pair of columns at a time, and builds
// its table in shared memory if it fits. A larger table has at most `n_rows` non-zero cells, so the
// block counts those in a hash table.

constexpr int MAX_SHARED_CELLS = 8000;

// Finds or claims a cell's slot by linear probing. A slot holds its cell plus 1, or 0 if empty.
__device__ inline i64 find_slot(u64* cells, i64 n_slots, u64 cell) {
  for (i64 slot = (cell * 0x9e3779b97f4a7c15ull >> 24) % n_slots;; slot = (slot + 1) % n_slots) {
    const u64 occupant = atomicCAS(cells + slot, 0ull, cell + 1);
    if (occupant == 0 || occupant == cell + 1) return slot;
  }
}

// The codes are stored column by column: `a_codes` is (a_count, n_rows).
template <class Code>
__global__ void count_tables(const Code* a_codes, const int* a_bins, int a_count,
                             const Code* b_codes, const int* b_bins, int b_count, int n_rows,
                             u64* hashed_cells,        // (blocks, n_slots) zeroed
                             unsigned* hashed_counts,  // (blocks, n_slots) zeroed
                             i64 n_slots, const u64* cell_values,
                             int symmetry, i64 first_a, i64 first_b, u64* out, i64 stride) {
  __shared__ unsigned counts[MAX_SHARED_CELLS];
  hashed_cells += blockIdx.x * n_slots;
  hashed_counts += blockIdx.x * n_slots;
  for (i64 pair = blockIdx.x; pair < i64(a_count) * b_count; pair += gridDim.x) {
    const int a = pair / b_count, b = pair % b_count;
    if (symmetry == ON_DIAGONAL && b < a) continue;
    const Code* const xs = a_codes + i64(a) * n_rows;
    const Code* const ys = b_codes + i64(b) * n_rows;
    const i64 width = b_bins[b];
    const i64 n_cells = a_bins[a] * width;
    u64 total = 0;
    if (n_cells <= MAX_SHARED_CELLS) {
      for (int cell = threadIdx.x; cell < n_cells; cell += THREADS) counts[cell] = 0;
      __syncthreads();
#pragma unroll 4
      for (i64 row = threadIdx.x; row < n_rows; row += THREADS)
        atomicAdd(counts + xs[row] * width + ys[row], 1u);
      __syncthreads();
      for (int cell = threadIdx.x; cell < n_cells; cell += THREADS)
        total += cell_values[counts[cell]];
    } else {
      for (i64 row = threadIdx.x; row < n_rows; row += THREADS)
        atomicAdd(hashed_counts + find_slot(hashed_cells, n_slots, xs[row] * width + ys[row]), 1u);
      __syncthreads();
      for (i64 slot = threadIdx.x; slot < n_slots; slot += THREADS) {
        total += cell_values[hashed_counts[slot]];
        hashed_cells[slot] = hashed_counts[slot] = 0;
      }
      __syncthreads();
    }
    total = warp_sum(total);
    const bool also_transposed = symmetry == ABOVE_DIAGONAL || (symmetry == ON_DIAGONAL && b > a);
    if (lane() == 0) Totals{out, first_a, first_b, stride}.add(a, b, total, also_transposed);
  }
}

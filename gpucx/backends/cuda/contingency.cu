// For each pair of columns, the sum of `cell_values[count]` over its contingency table. Sums are
// integers, added as unsigned because CUDA has no signed 64-bit atomic, so their order cannot
// matter.
#include "tile.cuh"

// The block of the zeroed result that a launch adds to.
struct Totals {
  u64* out;
  i64 first_a, first_b, stride;

  __device__ void add(int a, int b, u64 value, bool mirrored) const {
    if (!value) return;
    atomicAdd(out + (first_a + a) * stride + first_b + b, value);
    if (mirrored) atomicAdd(out + (first_b + b) * stride + first_a + a, value);
  }
};

// Few bins. Each bin of each column becomes a *plane* with one bit for each row. A cell's count is
// the number of bits that two planes share, so the tile loop counts 32 rows with one instruction.

// A thread takes 32 rows of one column.
template <class Code>
__global__ void set_planes(const Code* codes,        // (rows, columns)
                           int rows, int columns,
                           const int* first_planes,  // (columns,)
                           unsigned* panels) {       // zeroed, with planes for rows
  const int words = ceil_div(rows, 32), column = thread_in_grid() % columns;
  const i64 word = thread_in_grid() / columns;
  if (word >= words) return;
  for (int bit = 0; bit < 32 && 32 * word + bit < rows; bit++) {
    const int plane = first_planes[column] + codes[(32 * word + bit) * columns + column];
    panels[Tile<unsigned>::start_of(plane, words) + word * PANEL] |= 1u << bit;
  }
}

struct AddCells : EveryPair<unsigned> {
  const int* a_columns;
  const int* b_columns;
  int a_planes, b_planes;
  const u64* cell_values;
  Totals totals;
  bool mirrored;

  __device__ void take(Tile<unsigned>::Strip& counts, int b) const {
    if (b >= b_planes) return;
    const int first = Tile<unsigned>::first_of_warp();
    const int end = min(first + Tile<unsigned>::HEIGHT, a_planes);
    u64 run = 0;  // over the planes of one column
#pragma unroll 1
    for (int a = first; a < end; a++) {
      run += cell_values[counts[a - first][lane()]];
      if (a + 1 < end && a_columns[a + 1] == a_columns[a]) continue;
      totals.add(a_columns[a], b_columns[b], run, mirrored);
      run = 0;
    }
  }
};

// The grid is tiles of A's planes by panels of B's. `a_columns` holds each plane's column.
__global__ void __launch_bounds__(THREADS, 2)
    count_planes(const unsigned* a_panels, const int* a_columns, int a_planes,
                 const unsigned* b_panels, const int* b_columns, int b_planes, int words,
                 const u64* cell_values,
                 int symmetry, i64 first_a, i64 first_b, u64* out, i64 stride) {
  const int side = side_of_diagonal<unsigned>(symmetry);
  if (side < 0) return;
  AddCells add{{}, a_columns, b_columns, a_planes, b_planes, cell_values,
               {out, first_a, first_b, stride}, side > 0};
  sweep<unsigned, CommonBits>(a_panels, b_panels, Numeric{words}, Walk{int(blockIdx.y)}, add);
}

// Many bins. A block takes a pair at a time, and counts in shared memory if the table fits there.
// If not, at most `rows` of its cells are occupied, and the block finds them in a hash table of its
// own.

constexpr int SHARED_CELLS = 8000;

__device__ inline i64 find_slot(u64* cells, i64 slots, u64 cell) {
  for (i64 slot = (cell * 0x9e3779b97f4a7c15ull >> 24) % slots;; slot = (slot + 1) % slots) {
    const u64 occupant = atomicCAS(cells + slot, 0ull, cell + 1);
    if (occupant == 0 || occupant == cell + 1) return slot;
  }
}

template <class Code>
__global__ void count_tables(const Code* a_codes, const int* a_bins, int a_count,  // (count, rows)
                             const Code* b_codes, const int* b_bins, int b_count, int rows,
                             u64* hashed_cells, unsigned* hashed_counts,  // (blocks, slots) zeroed
                             i64 slots, const u64* cell_values,
                             int symmetry, i64 first_a, i64 first_b, u64* out, i64 stride) {
  __shared__ unsigned counts[SHARED_CELLS];
  hashed_cells += blockIdx.x * slots, hashed_counts += blockIdx.x * slots;
  for (i64 pair = blockIdx.x; pair < i64(a_count) * b_count; pair += gridDim.x) {
    const int a = pair / b_count, b = pair % b_count;
    if (symmetry == ON_DIAGONAL && b < a) continue;
    const Code *const xs = a_codes + i64(a) * rows, *const ys = b_codes + i64(b) * rows;
    const i64 width = b_bins[b], cells = a_bins[a] * width;
    u64 total = 0;
    if (cells <= SHARED_CELLS) {
      for (int cell = threadIdx.x; cell < cells; cell += THREADS) counts[cell] = 0;
      __syncthreads();
#pragma unroll 4
      for (i64 row = threadIdx.x; row < rows; row += THREADS)
        atomicAdd(counts + xs[row] * width + ys[row], 1u);
      __syncthreads();
      for (int cell = threadIdx.x; cell < cells; cell += THREADS)
        total += cell_values[counts[cell]];
    } else {
      for (i64 row = threadIdx.x; row < rows; row += THREADS)
        atomicAdd(hashed_counts + find_slot(hashed_cells, slots, xs[row] * width + ys[row]), 1u);
      __syncthreads();
      for (i64 slot = threadIdx.x; slot < slots; slot += THREADS) {
        total += cell_values[hashed_counts[slot]];
        hashed_cells[slot] = hashed_counts[slot] = 0;
      }
      __syncthreads();
    }
    total = warp_sum(total);
    const bool mirrored = symmetry == ABOVE_DIAGONAL || (symmetry == ON_DIAGONAL && b > a);
    if (lane() == 0) Totals{out, first_a, first_b, stride}.add(a, b, total, mirrored);
  }
}

// The tiled loop over pairs of rows, `sweep`, which works like a blocked matrix product.
//
// A kernel gives it a sum over columns (sums.cuh) and a *reduction*, which decides what to keep.
// A pair's sum reaches global memory only if the reduction stores it.
//
// Rows arrive as *panels* (panels.cu): 128 rows stored column by column and padded with zeros. The
// next few columns of a panel are thus one contiguous 4 KB *chunk*. Each thread loads 16 bytes of
// it, with no bounds to check.
//
// A thread block compares a *tile* of queries with one panel at a time. Each warp takes HEIGHT of
// the queries, and each of its lanes takes 4 of the rows. That makes 64 registers of sums per
// thread, fed by 5 or 6 loads from shared memory per column. All the sums of a query are in one
// warp, so reductions need no block-wide barrier.
#include "sums.cuh"

constexpr int PANEL = 128;
constexpr int STRIPS = PANEL / 32;

template <class T>
struct Tile {
  static constexpr int DEPTH = 32 / sizeof(T);    // columns per chunk
  static constexpr int HEIGHT = 64 / sizeof(T);   // queries per warp
  static constexpr int QUERIES = WARPS * HEIGHT;  // queries per block

  // The sums of a warp's queries with 32 rows. The 33rd column is padding, which avoids bank
  // conflicts whether a strip is read by row or by column.
  using Strip = T[HEIGHT][33];

  static __device__ int first_of_block() { return blockIdx.x * QUERIES; }
  static __device__ int first_of_warp() { return first_of_block() + warp() * HEIGHT; }
  static __device__ int padded(int n_columns) { return ceil_div(n_columns, DEPTH) * DEPTH; }

  // The offset of a row's first value in an array of panels. Its columns are PANEL elements apart.
  static __device__ i64 row_offset(int row, int n_columns) {
    return i64(row / PANEL) * padded(n_columns) * PANEL + row % PANEL;
  }
};

// As many numbers as one instruction can load.
template <class T>
struct alignas(16) Vector {
  static constexpr int SIZE = 16 / sizeof(T);
  T at[SIZE];
};

// The panels that a block visits: `count` indices from `first`, `step` apart. If there is a `list`,
// these are indices into it.
struct PanelRange {
  int first, count = 1, step = 1;
  const int* list = nullptr;

  __device__ int operator[](int visit) const {
    return list ? list[first + visit * step] : first + visit * step;
  }
};

// Where a launch's part of the result lies, if the result is symmetric. Tiles above the diagonal
// are also written transposed.
enum Symmetry { ASYMMETRIC, ON_DIAGONAL, ABOVE_DIAGONAL };

// Negative if this block has nothing to do, because another writes its tile transposed. Positive if
// it must write its own tile both ways. Zero if it writes it once.
template <class T>
__device__ int side_of_diagonal(int symmetry) {
  if (symmetry != ON_DIAGONAL) return symmetry == ABOVE_DIAGONAL;
  return int(blockIdx.y) - Tile<T>::first_of_block() / PANEL;
}

// The base of reductions that consume every sum. Other reductions define `needs`; see `sweep`.
template <class T>
struct EveryPair {
  __device__ T initial_sum(int row) const { return 0; }
};

// Loads a thread's 16 bytes of a chunk, reordered so that a lane's rows of a column are adjacent.
template <class T>
__device__ __forceinline__ Vector<T> load_interleaved(const T* source) {
  Vector<T> vector;
#pragma unroll
  for (int i = 0; i < Vector<T>::SIZE; i++) vector.at[i] = source[32 * i];
  return vector;
}

// Fills `values` from vectors that are `stride` apart.
template <int COUNT, class T>
__device__ __forceinline__ void unpack(T (&values)[COUNT], const Vector<T>* source, int stride) {
#pragma unroll
  for (int v = 0; v < COUNT / Vector<T>::SIZE; v++) {
    const Vector<T> vector = source[v * stride];
#pragma unroll
    for (int i = 0; i < Vector<T>::SIZE; i++) values[v * Vector<T>::SIZE + i] = vector.at[i];
  }
}

// Adds one column's term to each of a thread's sums.
template <class T, class Add>
__device__ __forceinline__ void add_column(T (&sums)[STRIPS][Tile<T>::HEIGHT],
                                           const Vector<T>* queries, const Vector<T>* rows,
                                           int column, Add add) {
  T query[Tile<T>::HEIGHT], row[STRIPS];
  unpack(row, rows + column * PANEL / Vector<T>::SIZE, 32);
  unpack(query, queries + column * Tile<T>::HEIGHT / Vector<T>::SIZE, 1);
#pragma unroll
  for (int i = 0; i < Tile<T>::HEIGHT; i++)
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++)
      sums[strip][i] = add(sums[strip][i], query[i], row[strip]);
}

// Adds the terms of a chunk of numeric columns.
template <class T, class Sum>
__device__ __forceinline__ void add_chunk(T (&sums)[STRIPS][Tile<T>::HEIGHT],
                                          const Vector<T>* queries, const Vector<T>* rows) {
  // Full unrolling saves instructions but costs registers, which only the cheapest sum can spare.
  constexpr int UNROLLED = IS_ONE_INSTRUCTION<Sum> ? Tile<T>::DEPTH : Tile<T>::DEPTH / 4;
#pragma unroll UNROLLED
  for (int column = 0; column < Tile<T>::DEPTH; column++)
    add_column(sums, queries, rows, column, [](T sum, T a, T b) { return Sum::add(sum, a, b); });
}

// Adds the terms of a chunk that includes category codes. Threads do not diverge here.
template <class T, class Sum>
__device__ __forceinline__ void add_mixed_chunk(T (&sums)[STRIPS][Tile<T>::HEIGHT],
                                                const Vector<T>* queries, const Vector<T>* rows,
                                                int first_column, Columns<T> columns) {
  const int depth = min(Tile<T>::DEPTH, columns.count - first_column);
  int column = 0;
#pragma unroll 1
  for (; first_column + column < columns.n_numeric; column++)
    add_column(sums, queries, rows, column, [](T sum, T a, T b) { return Sum::add(sum, a, b); });
#pragma unroll 1
  for (; column < depth; column++)
    add_column(sums, queries, rows, column,
               [=](T sum, T a, T b) { return columns.add_code(sum, a, b); });
}

// Computes the sums of this block's queries with the rows of every panel in `range`.
//
// The reduction supplies three methods, and each lane passes its own `row` to them:
//
//     initial_sum(row)     the value that the row's sums start from
//     needs(sums, row)     whether any of these sums, still in registers, is worth a closer look
//     consume(strip, row)  called by the whole warp, for each strip of 32 rows that any lane needs
//
// Padding is treated like any other query or row, so the reduction must ignore it.
template <class T, class Sum, class Layout, class Reduction>
__device__ __forceinline__ void sweep(const T* query_panels, const T* row_panels, Layout columns,
                                      PanelRange range, Reduction& reduction) {
  using Shape = Tile<T>;
  // Under 32 KB in all, so that a T4 has room for two blocks. Only the rows are shared by warps.
  __shared__ Vector<T> query_chunks[WARPS][32];
  __shared__ Vector<T> row_chunks[2][THREADS];
  __shared__ typename Shape::Strip strips[WARPS];
  if (range.count <= 0) return;

  constexpr int SIZE = Vector<T>::SIZE;
  constexpr int CHUNK = THREADS * SIZE;
  const int n_chunks = ceil_div(columns.count, Shape::DEPTH);
  const auto panel_offset = [=](int panel) { return i64(panel) * n_chunks * CHUNK; };
  int panel = range[0];
  int buffer = 0;
  const T* queries = query_panels + Shape::row_offset(Shape::first_of_warp(), columns.count) +
                     lane() / 4 % Shape::DEPTH * PANEL + lane() % 4 * SIZE;
  const T* rows = row_panels + panel_offset(panel) + warp() * 32 * SIZE + lane();
  query_chunks[warp()][lane()] = *reinterpret_cast<const Vector<T>*>(queries);
  row_chunks[buffer][threadIdx.x] = load_interleaved(rows);

  for (int visit = 1; visit <= range.count; visit++) {
    const int first_row = panel * PANEL + lane();
    T sums[STRIPS][Shape::HEIGHT];
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++) {
      const T initial = reduction.initial_sum(first_row + 32 * strip);
#pragma unroll
      for (int i = 0; i < Shape::HEIGHT; i++) sums[strip][i] = initial;
    }

    // Double buffering: the next chunk loads while this one is summed. The last load is unused.
    const int step = visit < range.count ? range[visit] - panel : 0;
    panel += step;
#pragma unroll 1
    for (int chunks_left = n_chunks; chunks_left > 0; chunks_left--, buffer ^= 1) {
      queries += CHUNK;
      rows += CHUNK;
      if (chunks_left == 1) {  // go back to the first columns, and on to the next panel
        queries -= panel_offset(1);
        rows += panel_offset(step - 1);
      }
      const Vector<T> next_queries = *reinterpret_cast<const Vector<T>*>(queries);
      const Vector<T> next_rows = load_interleaved(rows);
      __syncthreads();
      const Vector<T>* const query_chunk = query_chunks[warp()];
      const Vector<T>* const row_chunk = row_chunks[buffer] + lane();
      bool has_codes = false;
      if constexpr (Layout::MIXED) {
        const int first_column = (n_chunks - chunks_left) * Shape::DEPTH;
        has_codes = columns.n_numeric < min(first_column + Shape::DEPTH, columns.count);
        if (has_codes) add_mixed_chunk<T, Sum>(sums, query_chunk, row_chunk, first_column, columns);
      }
      if (!has_codes) add_chunk<T, Sum>(sums, query_chunk, row_chunk);
      __syncwarp();
      query_chunks[warp()][lane()] = next_queries;
      row_chunks[buffer ^ 1][threadIdx.x] = next_rows;
    }

    unsigned needed_strips = 0;
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++) {
      // A warp vote on a constant would crash NVRTC 12.9 for cards older than the V100.
      if constexpr (__is_base_of(EveryPair<T>, Reduction)) {
        needed_strips |= 1 << strip;
      } else {
        const bool needed = reduction.needs(sums[strip], first_row + 32 * strip);
        needed_strips |= __any_sync(WHOLE_WARP, needed) << strip;
      }
    }

    // Registers cannot be indexed at run time, so each needed strip is copied to shared memory.
#pragma unroll 1
    for (; needed_strips; needed_strips &= needed_strips - 1) {
      const int next = __ffs(needed_strips) - 1;
#pragma unroll
      for (int strip = 0; strip < STRIPS; strip++) {
        if (strip != next) continue;
#pragma unroll
        for (int i = 0; i < Shape::HEIGHT; i++) strips[warp()][i][lane()] = sums[strip][i];
      }
      reduction.consume(strips[warp()], first_row + 32 * next);
      __syncwarp();
    }
  }
}

// The exact sum of one pair of rows that are stored in panels. The loads are coalesced if the lanes
// share `a` and have consecutive `b`.
template <class Sum>
__device__ double exact_sum_in_panels(const double* a_panels, int a, const double* b_panels, int b,
                                      Columns<double> columns) {
  return exact_sum<Sum, PANEL>(a_panels + Tile<double>::row_offset(a, columns.count),
                               b_panels + Tile<double>::row_offset(b, columns.count), columns);
}

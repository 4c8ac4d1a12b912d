// The one loop over pairs of rows. Every kernel that compares rows plugs a sum and a reduction into
// it, and no pair's sum reaches global memory unless the reduction stores it.
//
// Rows come as *panels*: 128 rows at a time, column after column, padded with zeros (panels.cu). So
// the next few columns of a panel are one contiguous 4 KB chunk, of which each thread fetches 16
// bytes, with no bounds to check.
//
// A block takes a tile of queries against a panel of rows. Each warp owns HEIGHT of the queries, and
// each of its lanes 4 of the rows: 64 registers of sums, fed by 8 shared loads a column. As all of a
// query's sums lie in one warp, reductions need no barrier.
#include "sums.cuh"

constexpr int PANEL = 128;
constexpr int STRIPS = PANEL / 32;

template <class T>
struct Tile {
  static constexpr int DEPTH = 32 / sizeof(T);   // columns in a chunk
  static constexpr int HEIGHT = 64 / sizeof(T);  // queries of a warp
  static constexpr int QUERIES = WARPS * HEIGHT;

  // A warp's queries by 32 rows. The extra column lets it be read either way without bank conflicts.
  using Strip = T[HEIGHT][33];

  static __device__ int first_of_block() { return blockIdx.x * QUERIES; }
  static __device__ int first_of_warp() { return first_of_block() + warp() * HEIGHT; }
  static __device__ int padded(int columns) { return parts(columns, DEPTH) * DEPTH; }

  // Where a row starts among the panels. Its columns lie PANEL apart.
  static __device__ i64 start_of(int row, int columns) {
    return i64(row / PANEL) * padded(columns) * PANEL + row % PANEL;
  }
};

// As many numbers as one instruction can load.
template <class T>
struct alignas(16) Vector {
  static constexpr int SIZE = 16 / sizeof(T);
  T at[SIZE];
};

// The panels that a block visits: `count` of them from `first`, `step` apart, wrapping at `total`.
struct Walk {
  int first, count = 1, step = 1, total = 0x7fffffff;
};

// Which part of a symmetric result a launch covers, and so which of its tiles are also transposed.
enum Symmetry { ASYMMETRIC, ON_DIAGONAL, ABOVE_DIAGONAL };

// Negative if this block's tile is left to its mirror image, positive if it must write that too.
template <class T>
__device__ int side_of_diagonal(int symmetry) {
  if (symmetry != ON_DIAGONAL) return symmetry == ABOVE_DIAGONAL;
  return int(blockIdx.y) - Tile<T>::first_of_block() / PANEL;
}

// A reduction that starts every sum at zero and sees them all. Others override what they need.
template <class T>
struct EveryPair {
  __device__ T start(int row) const { return 0; }
  __device__ bool wants(const T (&sums)[Tile<T>::HEIGHT], int row) const { return true; }
};

template <class T, class Sum>
__device__ __forceinline__ void add_chunk(T (&sums)[STRIPS][Tile<T>::HEIGHT],
                                          const Vector<T>* queries, const T* rows) {
  constexpr int SIZE = Vector<T>::SIZE;
#pragma unroll
  for (int column = 0; column < Tile<T>::DEPTH; column++) {
    T row[STRIPS];
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++) row[strip] = rows[column * PANEL + 32 * strip];
#pragma unroll
    for (int part = 0; part < Tile<T>::HEIGHT / SIZE; part++) {
      const Vector<T> query = queries[column * PANEL / SIZE + part];
#pragma unroll
      for (int i = 0; i < SIZE; i++)
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) {
          T& sum = sums[strip][part * SIZE + i];
          sum = Sum::add(sum, query.at[i], row[strip]);
        }
    }
  }
}

// Sums this block's queries with the rows of every panel of `walk`. For each strip of 32 rows that
// some lane `wants`, the whole warp calls `reduction.take(strip, row)`, each lane with its own row.
// Padding takes part like any query or row: the reduction knows where the real ones end.
template <class T, class Sum, class Reduction>
__device__ __forceinline__ void sweep(const T* query_panels, const T* row_panels, int columns,
                                      Walk walk, Reduction& reduction) {
  using Shape = Tile<T>;
  __shared__ Vector<T> query_chunks[2][THREADS];
  __shared__ Vector<T> row_chunks[2][THREADS];
  __shared__ typename Shape::Strip strips[WARPS];
  if (walk.count <= 0) return;

  const int chunks = parts(columns, Shape::DEPTH);
  const auto fetch = [=](const T* panels, int panel, int chunk) {
    return reinterpret_cast<const Vector<T>*>(panels)[(i64(panel) * chunks + chunk) * THREADS +
                                                      threadIdx.x];
  };
  const int query_panel = Shape::first_of_block() / PANEL;
  const int own_queries = Shape::first_of_warp() % PANEL / Vector<T>::SIZE;
  int panel = walk.first, buffer = 0;
  query_chunks[buffer][threadIdx.x] = fetch(query_panels, query_panel, 0);
  row_chunks[buffer][threadIdx.x] = fetch(row_panels, panel, 0);

  for (int left = walk.count; left > 0; left--) {
    const int first_row = panel * PANEL + lane();
    T sums[STRIPS][Shape::HEIGHT];
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++) {
      const T start = reduction.start(first_row + 32 * strip);
#pragma unroll
      for (int i = 0; i < Shape::HEIGHT; i++) sums[strip][i] = start;
    }

    // The next chunk is on its way while this one is summed. The very last is fetched in vain.
#pragma unroll 1
    for (int chunk = 1; chunk <= chunks; chunk++, buffer ^= 1) {
      if (chunk == chunks && left > 1) {
        panel += walk.step;
        if (panel >= walk.total) panel -= walk.total;
      }
      const int next = chunk == chunks ? 0 : chunk;
      const Vector<T> next_queries = fetch(query_panels, query_panel, next);
      const Vector<T> next_rows = fetch(row_panels, panel, next);
      __syncthreads();
      add_chunk<T, Sum>(sums, query_chunks[buffer] + own_queries,
                        reinterpret_cast<const T*>(row_chunks[buffer]) + lane());
      query_chunks[buffer ^ 1][threadIdx.x] = next_queries;
      row_chunks[buffer ^ 1][threadIdx.x] = next_rows;
    }

    // Registers cannot be indexed at run time, so a wanted strip moves to shared memory.
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++) {
      const int row = first_row + 32 * strip;
      if (!__any_sync(WHOLE_WARP, reduction.wants(sums[strip], row))) continue;
#pragma unroll
      for (int i = 0; i < Shape::HEIGHT; i++) strips[warp()][i][lane()] = sums[strip][i];
      reduction.take(strips[warp()], row);
      __syncwarp();
    }
  }
}

// One pair's defining sum. Lanes that share `a` and hold consecutive `b` read whole lines of memory.
template <class Sum>
__device__ double pair_sum(const double* a_panels, int a, const double* b_panels, int b,
                           int columns) {
  a_panels += Tile<double>::start_of(a, columns);
  b_panels += Tile<double>::start_of(b, columns);
  double sum = 0;
#pragma unroll 2
  for (int column = 0; column < columns; column++, a_panels += PANEL, b_panels += PANEL)
    sum = Sum::add(sum, *a_panels, *b_panels);
  return sum;
}

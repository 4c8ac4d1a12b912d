// The one loop over pairs of rows. Every kernel that compares rows plugs a sum and a reduction into
// it, and no pair's sum reaches global memory unless the reduction stores it.
//
// Rows come as *panels*: 128 rows at a time, column after column, padded with zeros (panels.cu). So
// the next few columns of a panel are one contiguous 4 KB chunk, of which each thread fetches 16
// bytes, with no bounds to check.
//
// A block takes a tile of queries against a panel of rows. Each warp owns HEIGHT of the queries,
// and each of its lanes 4 of the rows: 64 registers of sums, fed by 5 or 6 shared loads a column.
// As all of a query's sums lie in one warp, reductions need no barrier.
#include "sums.cuh"

constexpr int PANEL = 128;
constexpr int STRIPS = PANEL / 32;

template <class T>
struct Tile {
  static constexpr int DEPTH = 32 / sizeof(T);   // columns in a chunk
  static constexpr int HEIGHT = 64 / sizeof(T);  // queries of a warp
  static constexpr int QUERIES = WARPS * HEIGHT;

  // A warp's queries by 32 rows. The extra column lets it be read either way without bank
  // conflicts.
  using Strip = T[HEIGHT][33];

  static __device__ int first_of_block() { return blockIdx.x * QUERIES; }
  static __device__ int first_of_warp() { return first_of_block() + warp() * HEIGHT; }
  static __device__ int padded(int columns) { return ceil_div(columns, DEPTH) * DEPTH; }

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

// The panels that a block visits: `count` of them from `first`, `step` apart, or else the entries
// of a list at those places.
struct Walk {
  int first, count = 1, step = 1;
  const int* list = nullptr;

  __device__ int operator[](int visit) const {
    return list ? list[first + visit * step] : first + visit * step;
  }
};

// Which part of a symmetric result a launch covers, and so which of its tiles are also transposed.
enum Symmetry { ASYMMETRIC, ON_DIAGONAL, ABOVE_DIAGONAL };

// Negative if this block's tile is left to its mirror image, positive if it must write that too.
template <class T>
__device__ int side_of_diagonal(int symmetry) {
  if (symmetry != ON_DIAGONAL) return symmetry == ABOVE_DIAGONAL;
  return int(blockIdx.y) - Tile<T>::first_of_block() / PANEL;
}

// The base of reductions that see every sum. Any other says which strips it `wants`.
template <class T>
struct EveryPair {
  __device__ T start(int row) const { return 0; }
};

// A thread's part of a chunk of rows, reordered so that what a lane needs of a column lies together.
template <class T>
__device__ __forceinline__ Vector<T> interleaved(const T* from) {
  Vector<T> part;
#pragma unroll
  for (int i = 0; i < Vector<T>::SIZE; i++) part.at[i] = from[32 * i];
  return part;
}

template <int COUNT, class T>
__device__ __forceinline__ void unpack(T (&values)[COUNT], const Vector<T>* from, int stride) {
#pragma unroll
  for (int part = 0; part < COUNT / Vector<T>::SIZE; part++) {
    const Vector<T> vector = from[part * stride];
#pragma unroll
    for (int i = 0; i < Vector<T>::SIZE; i++) values[part * Vector<T>::SIZE + i] = vector.at[i];
  }
}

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

template <class T, class Sum>
__device__ __forceinline__ void add_chunk(T (&sums)[STRIPS][Tile<T>::HEIGHT],
                                          const Vector<T>* queries, const Vector<T>* rows) {
  // Unrolling saves issue slots but costs registers, which only the leanest sum can spare.
  constexpr int UNROLLED = IS_LEAN<Sum> ? Tile<T>::DEPTH : Tile<T>::DEPTH / 4;
#pragma unroll UNROLLED
  for (int column = 0; column < Tile<T>::DEPTH; column++)
    add_column(sums, queries, rows, column, [](T sum, T a, T b) { return Sum::add(sum, a, b); });
}

// The same for a chunk with category numbers, which starts at column `first`. All threads branch
// alike.
template <class T, class Sum>
__device__ __forceinline__ void add_mixed_chunk(T (&sums)[STRIPS][Tile<T>::HEIGHT],
                                                const Vector<T>* queries, const Vector<T>* rows,
                                                int first, Columns<T> columns) {
  const int depth = min(Tile<T>::DEPTH, columns.count - first);
  int column = 0;
#pragma unroll 1
  for (; first + column < columns.numeric; column++)
    add_column(sums, queries, rows, column, [](T sum, T a, T b) { return Sum::add(sum, a, b); });
#pragma unroll 1
  for (; column < depth; column++)
    add_column(sums, queries, rows, column,
               [=](T sum, T a, T b) { return columns.add_code(sum, a, b); });
}

// Sums this block's queries with the rows of every panel of `walk`. For each strip of 32 rows that
// some lane `wants`, the whole warp calls `reduction.take(strip, row)`, each lane with its own row.
// Padding takes part like any query or row: the reduction knows where the real ones end.
template <class T, class Sum, class Layout, class Reduction>
__device__ __forceinline__ void sweep(const T* query_panels, const T* row_panels, Layout columns,
                                      Walk walk, Reduction& reduction) {
  using Shape = Tile<T>;
  // Under 32 KB in all, so that a T4 has room for two blocks. A warp's queries are its own.
  __shared__ Vector<T> query_chunks[WARPS][32];
  __shared__ Vector<T> row_chunks[2][THREADS];
  __shared__ typename Shape::Strip strips[WARPS];
  if (walk.count <= 0) return;

  constexpr int SIZE = Vector<T>::SIZE, CHUNK = THREADS * SIZE;
  const int chunks = ceil_div(columns.count, Shape::DEPTH);
  const auto start_of = [=](int panel) { return i64(panel) * chunks * CHUNK; };
  int panel = walk[0], buffer = 0;
  const T* queries = query_panels + Shape::start_of(Shape::first_of_warp(), columns.count) +
                     lane() / 4 % Shape::DEPTH * PANEL + lane() % 4 * SIZE;
  const T* rows = row_panels + start_of(panel) + warp() * 32 * SIZE + lane();
  query_chunks[warp()][lane()] = *reinterpret_cast<const Vector<T>*>(queries);
  row_chunks[buffer][threadIdx.x] = interleaved(rows);

  for (int visit = 1; visit <= walk.count; visit++) {
    const int first_row = panel * PANEL + lane();
    T sums[STRIPS][Shape::HEIGHT];
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++) {
      const T start = reduction.start(first_row + 32 * strip);
#pragma unroll
      for (int i = 0; i < Shape::HEIGHT; i++) sums[strip][i] = start;
    }

    // The next chunk is on its way while this one is summed. The very last is fetched in vain.
    const int step = visit < walk.count ? walk[visit] - panel : 0;
    panel += step;
#pragma unroll 1
    for (int chunk = chunks; chunk > 0; chunk--, buffer ^= 1) {
      queries += CHUNK, rows += CHUNK;
      if (chunk == 1) queries -= start_of(1), rows += start_of(step - 1);
      const Vector<T> next_queries = *reinterpret_cast<const Vector<T>*>(queries);
      const Vector<T> next_rows = interleaved(rows);
      __syncthreads();
      const Vector<T>* const own = query_chunks[warp()];
      const Vector<T>* const others = row_chunks[buffer] + lane();
      bool mixed = false;
      if constexpr (Layout::MIXED) {
        const int first = (chunks - chunk) * Shape::DEPTH;
        mixed = columns.numeric < min(first + Shape::DEPTH, columns.count);
        if (mixed) add_mixed_chunk<T, Sum>(sums, own, others, first, columns);
      }
      if (!mixed) add_chunk<T, Sum>(sums, own, others);
      __syncwarp();
      query_chunks[warp()][lane()] = next_queries;
      row_chunks[buffer ^ 1][threadIdx.x] = next_rows;
    }

    unsigned wanted = 0;
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++) {
      // A vote on a constant would crash NVRTC 12.9 on cards before the V100.
      if constexpr (__is_base_of(EveryPair<T>, Reduction)) {
        wanted |= 1 << strip;
      } else {
        const bool wants = reduction.wants(sums[strip], first_row + 32 * strip);
        wanted |= __any_sync(WHOLE_WARP, wants) << strip;
      }
    }

    // Registers cannot be indexed at run time, so a wanted strip moves to shared memory.
#pragma unroll 1
    for (; wanted; wanted &= wanted - 1) {
      const int next = __ffs(wanted) - 1;
#pragma unroll
      for (int strip = 0; strip < STRIPS; strip++) {
        if (strip != next) continue;
#pragma unroll
        for (int i = 0; i < Shape::HEIGHT; i++) strips[warp()][i][lane()] = sums[strip][i];
      }
      reduction.take(strips[warp()], first_row + 32 * next);
      __syncwarp();
    }
  }
}

// One pair's defining sum. Lanes that share `a` and hold consecutive `b` read whole lines of
// memory.
template <class Sum>
__device__ double pair_sum(const double* a_panels, int a, const double* b_panels, int b,
                           Columns<double> columns) {
  return defining_sum<Sum, PANEL>(a_panels + Tile<double>::start_of(a, columns.count),
                                  b_panels + Tile<double>::start_of(b, columns.count), columns);
}

// Exact nearest neighbours within one block of rows, in two steps.
//
// First each query gets *shortlists*: the rows with the lowest keys, a key being a lower bound from
// the screen (screen.cu) or, in the direct search, the defining sum itself. There is one shortlist
// for each `blockIdx.y`, which is how a few queries fill the card. Then `settle` ranks the
// shortlisted rows by their defining sums, and checks that no row left off a shortlist could have
// beaten them.
#include "ranking.cuh"
#include "tile.cuh"
#include "visibility.cuh"

// Converts between keys and defining sums. With null `lows` they are the same thing.
struct Keys {
  const float* lows;  // (queries,)
  double unit;        // what a sum of 1 measures in the screen

  __device__ float low(int query) const { return lows ? lows[query] : 0; }
  __device__ double of_sum(int query, double sum) const { return sum * unit - low(query); }
  __device__ double to_sum(int query, double key) const { return (key + low(query)) / unit; }
};

template <class T>
struct Shortlists {
  Visibility visibility;
  Keys keys;
  Ranking<T> rankings;  // (splits, queries)

  __device__ Ranking<T> of(int query) const {
    return rankings.at(i64(blockIdx.y) * visibility.queries + query);
  }

  // Both return the entry that a row must now beat.
  __device__ Entry<T> open(int query, double limit) const {
    const T key = T(keys.of_sum(query, limit));
    of(query).open(key);
    return {key, -1};
  }
  __device__ Entry<T> offer(int query, Entry<T> worst, T key, int row) const {
    // No sum is negative. Raising bounds to 0 puts duplicates in row order, which settles their
    // ties.
    const Entry<T> entry{max(key, T(-keys.low(query))), visibility.first_row + row};
    const bool offers = entry < worst && visibility.sees(query, row);
    if (!__any_sync(WHOLE_WARP, offers)) return worst;
    of(query).merge(entry, offers);
    return of(query).last();
  }
};

template <class T>
struct KeepLowest {
  static constexpr int HEIGHT = Tile<T>::HEIGHT;
  Shortlists<T> shortlists;
  const float* row_lows;
  T* worst_keys;  // (HEIGHT,) in shared memory
  int* worst_rows;

  __device__ void remember(int i, Entry<T> worst) const {
    __syncwarp();
    if (lane() == 0) worst_keys[i] = worst.key, worst_rows[i] = worst.row;
  }

  __device__ T start(int row) const {
    return row_lows && row < shortlists.visibility.rows ? row_lows[row] : 0;
  }

  __device__ bool wants(const T (&keys)[HEIGHT], int) const {
    bool any = false;
#pragma unroll
    for (int i = 0; i < HEIGHT; i++) any |= keys[i] <= worst_keys[i];
    return any;
  }

  __device__ void take(typename Tile<T>::Strip& strip, int row) const {
#pragma unroll 1
    for (int i = 0; i < HEIGHT; i++) {
      const T key = strip[i][lane()];
      if (!__any_sync(WHOLE_WARP, key <= worst_keys[i])) continue;
      const Entry<T> worst{worst_keys[i], worst_rows[i]};
      remember(i, shortlists.offer(Tile<T>::first_of_warp() + i, worst, key, row));
    }
  }
};

// Shortlists from the tile loop. Panels are visited `stride` apart, not in order: in sorted data
// each panel would be nearer than the last, and every row would get in.
template <class T, class Sum>
__global__ void __launch_bounds__(THREADS, 2)
    shortlist(const T* query_panels, const T* row_panels,
              int columns, int numeric, T mismatch, int stride,
              int queries, int rows, int first_row,
              const int* selves, const i64* query_groups, const i64* row_groups, int same,
              const float* query_lows, const float* row_lows, double unit, const double* limits,
              T* keys, int* listed, int size) {  // both (splits, queries, size)
  constexpr int HEIGHT = Tile<T>::HEIGHT;
  __shared__ Vector<T> worst_keys[WARPS][HEIGHT / Vector<T>::SIZE];
  __shared__ int worst_rows[WARPS][HEIGHT];
  KeepLowest<T> keep{{{queries, rows, first_row, selves, query_groups, row_groups, same},
                      {query_lows, unit},
                      {keys, listed, size}},
                     row_lows, reinterpret_cast<T*>(worst_keys[warp()]), worst_rows[warp()]};
#pragma unroll 1
  for (int i = 0, query = Tile<T>::first_of_warp(); i < HEIGHT; i++, query++)
    keep.remember(i, query < queries ? keep.shortlists.open(query, limits[query])
                                     : Entry<T>{-infinity(), -1});
  const int panels = parts(rows, PANEL), split = blockIdx.y, splits = gridDim.y;
  const Walk walk{int(i64(split) * stride % panels), parts(panels - split, splits),
                  int(i64(splits) * stride % panels), panels};
  sweep<T, Sum>(query_panels, row_panels, Columns<T>{columns, numeric, mismatch}, walk, keep);
}

// Shortlists from dot products that cuBLAS has stored. A warp takes a query.
__global__ void shortlist_products(const double* products,  // (queries, rows)
                                   int queries, int rows, int first_row,
                                   const int* selves, const i64* query_groups,
                                   const i64* row_groups, int same,
                                   const float* query_lows, const float* row_lows, double unit,
                                   const double* limits, float* keys, int* listed, int size) {
  const i64 query = warp_in_grid();
  if (query >= queries) return;
  const Shortlists<float> shortlists{
      {queries, rows, first_row, selves, query_groups, row_groups, same},
      {query_lows, unit},
      {keys, listed, size}};
  Entry<float> worst = shortlists.open(query, limits[query]);
  for (int base = 32 * blockIdx.y; base < rows; base += 32 * gridDim.y) {
    const int row = base + lane();
    const float key = row < rows ? row_lows[row] - products[query * rows + row] : infinity();
    if (__any_sync(WHOLE_WARP, key <= worst.key)) worst = shortlists.offer(query, worst, key, row);
  }
}

// Merges a query's shortlists into its neighbours so far, and lowers its limit to the last of them.
// The query is in doubt if a full shortlist ends with a bound that beats that neighbour, for the
// rows left off it might too. A warp takes a query.
template <class T, class Metric>
__global__ void settle(const double* points,  // (queries, columns)
                       const double* block,   // (rows, columns)
                       int queries, int columns, int numeric, double mismatch, int first_row,
                       const float* query_lows, double unit,
                       T* keys, int* listed, int size, int splits,
                       double* limits,        // (queries,)
                       double* sums, int* neighbors, int k,  // both (queries, k)
                       int* doubts) {         // (queries,)
  const i64 query = warp_in_grid();
  if (query >= queries) return;
  const Ranking<double> best = Ranking<double>{sums, neighbors, k}.at(query);
  if (first_row == 0) best.open(limits[query]);
  const auto bound = [=](i64 split, int slot) {
    const Entry<T> entry = Ranking<T>{keys, listed, size}.at(split * queries + query)[slot];
    return Entry<double>{Keys{query_lows, unit}.to_sum(query, entry.key), entry.row};
  };

  for (i64 base = 0; base < i64(splits) * size; base += 32) {
    const i64 at = base + lane();
    Entry<double> entry{0, -1};
    if (at < i64(splits) * size) entry = bound(at / size, at % size);
    const bool promising = entry.row >= 0 && entry < best.last();
    if (promising && query_lows) {
      const double* const point = points + query * columns;
      const double* const row = block + i64(entry.row - first_row) * columns;
      entry.key = defining_sum<typename Metric::Exact>(point, row, {columns, numeric, mismatch});
    }
    best.merge(entry, promising && entry < best.last());
  }

  bool doubt = false;
  for (int split = lane(); split < splits; split += 32) {
    const Entry<double> last = bound(split, size - 1);
    doubt |= last.row >= 0 && last < best.last();
  }
  doubt = __any_sync(WHOLE_WARP, doubt);
  if (lane() != 0) return;
  limits[query] = best.last().key;
  doubts[query] = doubt || (first_row > 0 && doubts[query]);
}

// Exact nearest neighbours within one block of rows, in two steps.
//
// First each query gets shortlists (shortlists.cuh), here or from tensor.cu. Then `settle` ranks
// the shortlisted rows by their defining sums, and checks that no row left off a shortlist could
// have beaten them.
#include "shortlists.cuh"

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
    const int number = shortlists.visibility.number(min(row, shortlists.visibility.rows - 1));
#pragma unroll 1
    for (int i = 0; i < HEIGHT; i++) {
      const T key = strip[i][lane()];
      if (!__any_sync(WHOLE_WARP, key <= worst_keys[i])) continue;
      // No sum is negative. Raising bounds to 0 puts duplicates in row order, which settles their
      // ties.
      const int query = Tile<T>::first_of_warp() + i;
      const Entry<T> entry{max(key, T(-shortlists.keys.low(query))), number};
      const bool offers =
          entry < Entry<T>{worst_keys[i], worst_rows[i]} && shortlists.visibility.sees(query, row);
      if (!__any_sync(WHOLE_WARP, offers)) continue;
      shortlists.of(query).merge(entry, offers);
      remember(i, shortlists.of(query).last());
    }
  }
};

// Shortlists from the tile loop.
template <class T, class Sum>
__global__ void __launch_bounds__(THREADS, 2)
    shortlist(const T* query_panels, const T* row_panels, int columns, int numeric, T mismatch,
              const int* visits, const int* visit_counts, int pitch, int first_share, int shares,
              int queries, int rows, int first_row, const int* row_numbers,
              const int* selves, const i64* query_groups, const i64* row_groups, int same,
              const float* query_lows, const float* query_blurs, const float* row_lows,
              double unit, const double* limits,
              T* keys, int* listed, int size) {  // both (splits, queries, size)
  constexpr int HEIGHT = Tile<T>::HEIGHT;
  __shared__ Vector<T> worst_keys[WARPS][HEIGHT / Vector<T>::SIZE];
  __shared__ int worst_rows[WARPS][HEIGHT];
  KeepLowest<T> keep{
      {{queries, rows, first_row, row_numbers, selves, query_groups, row_groups, same},
       {query_lows, nullptr, unit},
       {keys, listed, size}},
      row_lows, reinterpret_cast<T*>(worst_keys[warp()]), worst_rows[warp()]};
#pragma unroll 1
  for (int i = 0, query = Tile<T>::first_of_warp(); i < HEIGHT; i++, query++)
    keep.remember(i, query < queries ? keep.shortlists.open(query, limits[query])
                                     : Entry<T>{-infinity(), -1});
  const Walk walk = Visits{visits, visit_counts, pitch, first_share, shares}.walk();
  sweep<T, Sum>(query_panels, row_panels, Columns<T>{columns, numeric, mismatch}, walk, keep);
}

// Merges a query's shortlists into its neighbours so far, and lowers its limit to the last of them.
// The query is in doubt if a full shortlist ends with a bound that beats that neighbour, for the
// rows left off it might too. A warp takes a query.
template <class T, class Metric>
__global__ void settle(const double* points,  // (queries, columns)
                       const double* block,   // (rows, columns)
                       int queries, int columns, int numeric, double mismatch, int first_row,
                       int fresh,             // whether there are no neighbours so far
                       const float* query_lows, const float* query_blurs, double unit,
                       T* keys, int* listed, int size, int splits,
                       double* limits,        // (queries,)
                       double* sums, int* neighbors, int k,  // both (queries, k)
                       int* doubts) {         // (queries,)
  const i64 query = warp_in_grid();
  if (query >= queries) return;
  const Ranking<double> best = Ranking<double>{sums, neighbors, k}.at(query);
  if (fresh) best.open(limits[query]);
  const auto bound = [=](i64 split, int slot) {
    const Entry<T> entry = Ranking<T>{keys, listed, size}.at(split * queries + query)[slot];
    const Keys converter{query_lows, query_blurs, unit};
    return Entry<double>{entry.row < 0 ? 0 : converter.to_sum(query, entry.key), entry.row};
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
  doubts[query] = doubt || (!fresh && doubts[query]);
}

// The answers as `Index.nearest` gives them, back in the caller's order. A thread takes one.
__global__ void deliver(const double* sums, const int* neighbors, int queries, int k,
                        const i64* order,  // (queries,) each one's place, or null
                        double* sums_out, i64* neighbors_out) {
  const i64 at = thread_in_grid(), query = at / k;
  if (query >= queries) return;
  const i64 place = order ? order[query] * k + at % k : at;
  sums_out[place] = neighbors[at] < 0 ? infinity() : sums[at];
  neighbors_out[place] = neighbors[at];
}

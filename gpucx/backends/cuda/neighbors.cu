// Exact nearest neighbours within one block of rows, in two steps.
//
// First `shortlist`, or its counterpart in tensor.cu, collects each query's candidates by a cheap
// lower bound (shortlists.cuh). Then `rank_shortlists` sorts the candidates by their exact sums,
// and checks that no row outside the shortlists could be nearer.
#include "shortlists.cuh"

// The reduction for `sweep` (tile.cuh) that keeps each query's lowest keys.
template <class T>
struct KeepLowest {
  static constexpr int HEIGHT = Tile<T>::HEIGHT;
  Shortlists<T> shortlists;
  const float* row_biases;
  T* worst_keys;    // (HEIGHT,) the last entry of each query's shortlist, in shared memory
  int* worst_rows;  // (HEIGHT,)

  __device__ void set_worst(int i, Entry<T> worst) const {
    __syncwarp();
    if (lane() == 0) worst_keys[i] = worst.key, worst_rows[i] = worst.row;
  }

  __device__ T initial_sum(int row) const {
    return row_biases && row < shortlists.visibility.n_rows ? row_biases[row] : 0;
  }

  __device__ bool needs(const T (&keys)[HEIGHT], int) const {
    bool any = false;
#pragma unroll
    for (int i = 0; i < HEIGHT; i++) any |= keys[i] <= worst_keys[i];
    return any;
  }

  __device__ void consume(typename Tile<T>::Strip& strip, int row) const {
    const int index = shortlists.visibility.table_index(min(row, shortlists.visibility.n_rows - 1));
#pragma unroll 1
    for (int i = 0; i < HEIGHT; i++) {
      const T key = strip[i][lane()];
      if (!__any_sync(WHOLE_WARP, key <= worst_keys[i])) continue;
      // No sum is negative, so a negative bound is raised to 0. Duplicates of the query then tie,
      // and sort by row index, as they must in the result.
      const int query = Tile<T>::first_of_warp() + i;
      const Entry<T> entry{max(key, T(-shortlists.converter.bias(query))), index};
      const bool enters = entry < Entry<T>{worst_keys[i], worst_rows[i]} &&
                          shortlists.visibility.allows(query, row);
      if (!__any_sync(WHOLE_WARP, enters)) continue;
      shortlists.for_query(query).merge(entry, enters);
      set_worst(i, shortlists.for_query(query).last());
    }
  }
};

// Fills the shortlists with rows whose sum may be within each query's limit.
template <class T, class Sum>
__global__ void __launch_bounds__(THREADS, 2)
    shortlist(const T* query_panels, const T* row_panels, int n_columns, int n_numeric, T mismatch,
              const int* visits, const int* visit_counts, int pitch, int first_split, int n_splits,
              int n_queries, int n_rows, int first_row, const int* row_indices,
              const int* self_indices, const i64* query_groups, const i64* row_groups,
              int same_group, const float* query_biases, const float* query_roundoffs,
              const float* row_biases, double sum_scale, const double* limits,
              T* keys, int* candidates,  // both (gridDim.y, n_queries, shortlist_size)
              int shortlist_size) {
  constexpr int HEIGHT = Tile<T>::HEIGHT;
  __shared__ Vector<T> worst_keys[WARPS][HEIGHT / Vector<T>::SIZE];
  __shared__ int worst_rows[WARPS][HEIGHT];
  KeepLowest<T> keep{
      {{n_queries, n_rows, first_row, row_indices, self_indices, query_groups, row_groups,
        same_group},
       {query_biases, nullptr, sum_scale},
       {keys, candidates, shortlist_size}},
      row_biases, reinterpret_cast<T*>(worst_keys[warp()]), worst_rows[warp()]};
#pragma unroll 1
  for (int i = 0, query = Tile<T>::first_of_warp(); i < HEIGHT; i++, query++)
    keep.set_worst(i, query < n_queries ? keep.shortlists.reset(query, limits[query])
                                        : Entry<T>{-infinity(), -1});
  const PanelRange range =
      VisitLists{visits, visit_counts, pitch, first_split, n_splits}.block_range();
  sweep<T, Sum>(query_panels, row_panels, Columns<T>{n_columns, n_numeric, mismatch}, range, keep);
}

// Merges each query's shortlists into its k best neighbours so far, and lowers its limit to the
// k-th sum. Each warp takes one query.
//
// The result is *unproven* if a shortlist is full and its last bound is below the k-th sum, because
// a row that did not fit on that shortlist could then be nearer.
template <class T, class Metric>
__global__ void rank_shortlists(const double* points,  // (n_queries, n_columns)
                                const double* rows,    // (rows in the block, n_columns)
                                int n_queries, int n_columns, int n_numeric, double mismatch,
                                int first_row,
                                int is_first,          // whether there are no neighbours so far
                                const float* query_biases, const float* query_roundoffs,
                                double sum_scale,
                                T* keys, int* candidates, int shortlist_size, int n_shortlists,
                                double* limits,                // (n_queries,)
                                double* sums, int* neighbors,  // both (n_queries, k)
                                int k,
                                int* unproven) {               // (n_queries,)
  const i64 query = warp_in_grid();
  if (query >= n_queries) return;
  const Ranking<double> best = Ranking<double>{sums, neighbors, k}.at(query);
  if (is_first) best.reset(limits[query]);
  const auto lower_bound = [=](i64 list, int slot) {
    const Entry<T> entry =
        Ranking<T>{keys, candidates, shortlist_size}.at(list * n_queries + query)[slot];
    const KeyConverter converter{query_biases, query_roundoffs, sum_scale};
    return Entry<double>{entry.row < 0 ? 0 : converter.min_sum(query, entry.key), entry.row};
  };

  for (i64 base = 0; base < i64(n_shortlists) * shortlist_size; base += 32) {
    const i64 item = base + lane();
    Entry<double> entry{0, -1};
    if (item < i64(n_shortlists) * shortlist_size)
      entry = lower_bound(item / shortlist_size, item % shortlist_size);
    const bool may_enter = entry.row >= 0 && entry < best.last();
    if (may_enter && query_biases) {  // without biases the key is already the exact sum
      const double* const point = points + query * n_columns;
      const double* const row = rows + i64(entry.row - first_row) * n_columns;
      entry.key = exact_sum<typename Metric::Exact>(point, row, {n_columns, n_numeric, mismatch});
    }
    best.merge(entry, may_enter && entry < best.last());
  }

  bool is_unproven = false;
  for (int list = lane(); list < n_shortlists; list += 32) {
    const Entry<double> last = lower_bound(list, shortlist_size - 1);
    is_unproven |= last.row >= 0 && last < best.last();
  }
  is_unproven = __any_sync(WHOLE_WARP, is_unproven);
  if (lane() != 0) return;
  limits[query] = best.last().key;
  unproven[query] = is_unproven || (!is_first && unproven[query]);
}

// Writes the results as `Index.nearest` returns them, with the queries back in the caller's order.
// Each thread takes one neighbour.
__global__ void write_neighbors(const double* sums, const int* neighbors, int n_queries, int k,
                                const i64* order,  // (n_queries,) the caller's indices, or null
                                double* sums_out, i64* neighbors_out) {
  const i64 item = thread_in_grid();
  const i64 query = item / k;
  if (query >= n_queries) return;
  const i64 destination = order ? order[query] * k + item % k : item;
  sums_out[destination] = neighbors[item] < 0 ? infinity() : sums[item];
  neighbors_out[destination] = neighbors[item];
}

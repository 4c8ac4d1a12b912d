// Finds the rows whose distance from a query is less than the query's radius plus the row's.
//
// The float32 lower and upper bounds of screen.cu decide nearly every pair. The few pairs that they
// leave open get their exact float64 sum at once, in the same kernel.
#include "visibility.cuh"

// Float32 bounds on a scaled radius. MARGIN covers the float32 steps that follow and the rounding
// of the distance. CAP prevents inf - inf when two radii are added.
struct RadiusBounds {
  float lower, upper;

  static __device__ RadiusBounds around(double radius) {
    constexpr float MARGIN = 0x1p-20f, CAP = 0x1p60f;
    const float rounded = float(radius);
    const float margin = rounded < 0 ? -MARGIN : MARGIN;
    return {min(rounded * (1 - margin), CAP), max(rounded * (1 + margin), -CAP)};
  }
};

// The queries or the rows of a search.
struct SearchSide {
  const double* panels;  // the original float64 values
  const float* biases;   // see screen.cu
  const float* margins;
  const double* radii;  // null stands for zeros

  __device__ double radius(int index) const { return radii ? radii[index] : 0; }
};

// The reduction for `sweep` (tile.cuh) that counts the matches, and records them in `bitmask`.
template <class Metric>
struct MarkWithin {
  static constexpr int HEIGHT = Tile<float>::HEIGHT;
  struct alignas(16) Query {
    float bias, margin;
    RadiusBounds radius;
  };

  Visibility visibility;
  SearchSide queries, rows;
  Columns<double> columns;
  double scale;
  unsigned* bitmask;
  const Query* warp_queries;  // (HEIGHT,) in shared memory
  int count;                  // the matches of the warp's query number `lane()`

  static __device__ float screened(float radius) { return Metric::screened(max(radius, 0.0f)); }
  __device__ int clamped(int row) const { return min(row, visibility.n_rows - 1); }
  __device__ RadiusBounds row_radius(int row) const {
    return rows.radii ? RadiusBounds::around(rows.radii[clamped(row)] * scale) : RadiusBounds{0, 0};
  }

  __device__ float initial_sum(int row) const { return rows.biases[clamped(row)]; }

  __device__ bool needs(const float (&keys)[HEIGHT], int row) const {
    const float upper = row_radius(row).upper;
    bool any = false;
#pragma unroll
    for (int i = 0; i < HEIGHT; i++)
      any |= keys[i] + warp_queries[i].bias < screened(warp_queries[i].radius.upper + upper);
    return any;
  }

  __device__ bool exactly_within(int query, int row) const {
    const double radius = queries.radius(query) + rows.radius(row);
    if (!(radius > 0)) return false;
    const double sum = exact_sum_in_panels<typename Metric::Exact>(queries.panels, query,
                                                                   rows.panels, row, columns);
    return Metric::length(sum) < radius;
  }

  __device__ void consume(Tile<float>::Strip& strip, int row) {
    const RadiusBounds radius = row_radius(row);
    const float margin = rows.margins[clamped(row)];
#pragma unroll 1
    for (int i = 0; i < HEIGHT; i++) {
      const int query = Tile<float>::first_of_warp() + i;
      const float low = strip[i][lane()] + warp_queries[i].bias;
      const float high = low + warp_queries[i].margin + margin;
      const bool within = low < screened(warp_queries[i].radius.upper + radius.upper) &&
                          visibility.allows(query, row) &&
                          (high < screened(warp_queries[i].radius.lower + radius.lower) ||
                           exactly_within(query, row));
      const unsigned word = __ballot_sync(WHOLE_WARP, within);
      if (lane() != i || !word) continue;
      count += __popc(word);
      if (bitmask) bitmask[i64(query) * ceil_div(visibility.n_rows, 32) + row / 32] = word;
    }
  }
};

// The grid is tiles of queries by splits of their visit lists.
template <class Metric>
__global__ void __launch_bounds__(THREADS, 2)
    mark_within(const float* query_centred, const double* query_panels, const float* query_biases,
                const float* query_margins, const double* query_radii,
                const float* row_centred, const double* row_panels, const float* row_biases,
                const float* row_margins, const double* row_radii,
                int n_columns, int n_numeric, double mismatch, float screen_mismatch, double scale,
                const int* visits, const int* visit_counts, int pitch, int first_split,
                int n_splits, int n_queries, int n_rows, int first_row, const int* row_indices,
                const int* self_indices, const i64* query_groups, const i64* row_groups,
                int same_group,
                int* counts,          // (n_queries,) added to
                unsigned* bitmask) {  // (n_queries, words) zeroed, or null; see bitmasks.cu
  using Reduction = MarkWithin<Metric>;
  __shared__ typename Reduction::Query block_queries[WARPS][Reduction::HEIGHT];
  const int query = Tile<float>::first_of_warp() + lane();
  if (lane() < Reduction::HEIGHT) {
    block_queries[warp()][lane()] = {infinity(), 0, {0, 0}};  // padding matches nothing
    if (query < n_queries)
      block_queries[warp()][lane()] = {query_biases[query], query_margins[query],
                                       RadiusBounds::around(query_radii[query] * scale)};
  }
  Reduction mark{{n_queries, n_rows, first_row, row_indices, self_indices, query_groups, row_groups,
                  same_group},
                 {query_panels, query_biases, query_margins, query_radii},
                 {row_panels, row_biases, row_margins, row_radii},
                 {n_columns, n_numeric, mismatch}, scale, bitmask, block_queries[warp()], 0};
  const PanelRange range =
      VisitLists{visits, visit_counts, pitch, first_split, n_splits}.block_range();
  const Columns<float> screen_columns{n_columns, n_numeric, screen_mismatch};
  sweep<float, typename Metric::Screen>(query_centred, row_centred, screen_columns, range, mark);
  if (mark.count) atomicAdd(counts + query, mark.count);
}

// Shortens the lists of panels that tiles of queries must visit, by comparing *sketches*: the rows'
// coordinates along 64 principal directions.
//
// A panel is dropped if none of its sketches is near enough to the sketch of any query in the tile.
// The sketches are compared by the float16 screen of tensor.cu. sketches.py derives how near they
// must be.
#include "tensor.cu"

using SketchLoop = Narrow<4>;

// Adds a panel to a tile's list if any of its pairs exceeds the query's threshold. It has the
// interface of `Collector`, but nothing to merge.
struct PanelFilter {
  static constexpr int FRAGMENTS = SketchLoop::FRAGMENTS;
  static constexpr int HEIGHT = 16 * FRAGMENTS;
  static constexpr int MIN_MERGED = 0;
  static constexpr bool must_merge = false;

  int n_queries;
  int *is_listed, *kept, *kept_count;  // for the warp's tile
  float thresholds[2 * FRAGMENTS];
  bool any_passed;

  static __device__ int first_query() { return warp_in_grid() * HEIGHT; }
  __device__ bool has_queries() const { return first_query() < n_queries; }
  __device__ void merge(int) const {}

  __device__ __forceinline__ void consume(const float (&sums)[FRAGMENTS][4], int first_row) {
    any_passed |= any_above(sums, thresholds);
    if ((first_row + 8) % PANEL) return;  // wait for the panel's last 8 rows
    const int panel = first_row / PANEL;
    // Several warps share a tile, and only the first to get here lists the panel.
    if (__any_sync(WHOLE_WARP, any_passed) && lane() == 0 && atomicMax(is_listed + panel, 1) == 0)
      kept[atomicAdd(kept_count, 1)] = panel;
    any_passed = false;
  }
};

// The grid is tiles of 512 queries by splits of their `visits`. The lists that it writes are for
// tiles of `tile_size` queries, which must be a multiple of 64.
__global__ void __launch_bounds__(THREADS, SketchLoop::BLOCKS)
    filter_visits(const unsigned* query_fragments, const unsigned* row_fragments,
                  const int* visits, const int* visit_counts, int pitch, int first_split,
                  int n_splits, int n_queries, const float* query_biases,
                  const float* query_roundoffs, const float* row_biases, double sum_scale,
                  const double* limits,  // (n_queries,) on squared distances between sketches
                  int tile_size,
                  int* is_listed,        // (tiles, pitch) zeroed
                  int* kept,             // (tiles, pitch)
                  int* kept_counts) {    // (tiles,) zeroed
  const i64 tile = PanelFilter::first_query() / tile_size;
  PanelFilter filter{n_queries, is_listed + tile * pitch, kept + tile * pitch, kept_counts + tile};
  const KeyConverter converter{query_biases, query_roundoffs, sum_scale};
#pragma unroll
  for (int i = 0; i < 2 * PanelFilter::FRAGMENTS; i++) {
    const int query = PanelFilter::first_query() + 8 * i + lane() / 4;
    filter.thresholds[i] =
        query < n_queries ? -float(converter.max_key(query, limits[query])) : infinity();
  }
  const VisitLists lists{visits, visit_counts, pitch, first_split, n_splits};
  SketchLoop::sweep(warp_fragments<SketchLoop>(query_fragments, 4), row_fragments, row_biases, 4,
                    lists.block_range(), filter);
}

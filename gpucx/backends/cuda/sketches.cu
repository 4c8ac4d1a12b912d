// Drops the panels in which no row's sketch is near enough to the sketch of a tile's query. The
// sketches go through the float16 screen of tensor.cu; their own bound is derived in sketches.py.
#include "tensor.cu"

using SketchLoop = Narrow<4>;

// Notes whether any pair of a panel passes its query's floor, and if so lists the panel for the
// query's tile. It stands in for `Collector`, and has nothing to merge.
struct PanelLister {
  static constexpr int FRAGMENTS = SketchLoop::FRAGMENTS, HEIGHT = 16 * FRAGMENTS, FEW = 0;
  static constexpr bool crowded = false;

  int queries;
  int *seen, *visits, *count;  // of the warp's tile
  float floors[2 * FRAGMENTS];
  bool passed;

  static __device__ int first_query() { return warp_in_grid() * HEIGHT; }
  __device__ bool has_queries() const { return first_query() < queries; }
  __device__ void merge(int) const {}

  __device__ __forceinline__ void take(const float (&sums)[FRAGMENTS][4], int first_row) {
    passed |= any_above(sums, floors);
    if ((first_row + 8) % PANEL) return;
    const int panel = first_row / PANEL;
    // Several warps share a tile, and only the first lists the panel.
    if (__any_sync(WHOLE_WARP, passed) && lane() == 0 && atomicMax(seen + panel, 1) == 0)
      visits[atomicAdd(count, 1)] = panel;
    passed = false;
  }
};

// The grid is tiles of 512 queries by shares of their `visits`. The lists that it writes are for
// tiles of `tile_size`, a multiple of 64.
__global__ void __launch_bounds__(THREADS, SketchLoop::BLOCKS)
    sift_visits(const unsigned* query_fragments, const unsigned* row_fragments,
                const int* visits, const int* visit_counts, int pitch, int first_share, int shares,
                int queries, const float* query_lows, const float* query_blurs,
                const float* row_lows, double unit,
                const double* limits,  // (queries,) on the sums of sketches
                int tile_size,
                int* seen,             // (tiles, pitch) zeroed
                int* kept,             // (tiles, pitch)
                int* kept_counts) {    // (tiles,) zeroed
  const i64 tile = PanelLister::first_query() / tile_size;
  PanelLister lister{queries, seen + tile * pitch, kept + tile * pitch, kept_counts + tile};
  const Keys keys{query_lows, query_blurs, unit};
#pragma unroll
  for (int i = 0; i < 2 * PanelLister::FRAGMENTS; i++) {
    const int query = PanelLister::first_query() + 8 * i + lane() / 4;
    lister.floors[i] = query < queries ? -float(keys.of_sum(query, limits[query])) : infinity();
  }
  const Visits planned{visits, visit_counts, pitch, first_share, shares};
  SketchLoop::sweep(warp_fragments<SketchLoop>(query_fragments, 4), row_fragments, row_lows, 4,
                    planned.walk(), lister);
}

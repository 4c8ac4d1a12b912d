// The edges of the relative-neighbourhood and Gabriel graphs.
//
// An edge (i, j) exists unless a third row l *blocks* it. Only a row that is nearer to i than j is
// can do so, and usually one of i's nearest neighbours does. So each lane first tries those on its
// own j. The warp then tests the few edges that are still undecided against all rows.
#include "tile.cuh"

// Each warp takes one row i, `members[blockIdx.y]`, and 32 consecutive rows j.
template <class Metric>
__global__ void mark_edges(const double* panels, int n_rows,
                           int n_columns, int n_numeric, double mismatch, int gabriel,
                           const int* members,    // (gridDim.y,)
                           const double* sums,    // (gridDim.y, n_rows) exact, from i to each row
                           const int* neighbors,  // (gridDim.y, n_neighbors) nearest first
                           int n_neighbors,
                           int* counts,           // (gridDim.y,) zeroed
                           unsigned* bitmask) {   // (gridDim.y, n_words) zeroed; see bitmasks.cu
  const i64 member = blockIdx.y;
  const i64 word = warp_in_grid();
  const int n_words = ceil_div(n_rows, 32);
  if (word >= n_words) return;
  const double* const from_i = sums + member * n_rows;
  const auto blocks_edge = [=](int l, int j) {
    if (!(from_i[l] < from_i[j])) return false;
    const double from_j = exact_sum_in_panels<typename Metric::Exact>(
        panels, j, panels, l, {n_columns, n_numeric, mismatch});
    if (!gabriel) return from_j < from_i[j];
    return __dadd_rn(Metric::squared_length(from_i[l]), Metric::squared_length(from_j)) <
           Metric::squared_length(from_i[j]);
  };

  const int j = 32 * word + lane();
  bool is_edge = j > members[member] && j < n_rows;
  bool undecided = is_edge;
  for (int rank = 0; undecided && rank < n_neighbors; rank++) {
    const int l = neighbors[member * n_neighbors + rank];
    is_edge = !blocks_edge(l, j);
    undecided = is_edge && from_i[l] < from_i[j];
  }

  for (unsigned lanes = __ballot_sync(WHOLE_WARP, undecided); lanes; lanes &= lanes - 1) {
    const int edge_lane = __ffs(lanes) - 1;
    bool blocked = false;
    for (int base = 0; base < n_rows && !blocked; base += 32) {
      const int l = base + lane();
      blocked = __any_sync(WHOLE_WARP, l < n_rows && blocks_edge(l, 32 * word + edge_lane));
    }
    if (lane() == edge_lane) is_edge = !blocked;
  }

  const unsigned edges = __ballot_sync(WHOLE_WARP, is_edge);
  if (lane() != 0 || !edges) return;
  bitmask[member * n_words + word] = edges;
  atomicAdd(counts + member, __popc(edges));
}

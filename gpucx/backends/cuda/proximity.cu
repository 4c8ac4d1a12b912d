// Relative-neighbourhood and Gabriel edges. Only a row nearer to i than j is can block the edge (i,
// j), and one of i's very nearest rows usually does. So each lane tries those *witnesses* on its
// own j, and only for the edges that outlast them does the warp go through all rows.
#include "tile.cuh"

// A warp takes one member and 32 consecutive rows j. The grid's y is the member.
template <class Metric>
__global__ void mark_edges(const double* panels, int rows,
                           int columns, int numeric, double mismatch, int gabriel,
                           const int* members,    // (count,)
                           const double* sums,    // (count, rows) from each member to each row
                           const int* witnesses,  // (count, depth) nearest first
                           int depth,
                           int* counts,           // (count,) zeroed
                           unsigned* marks) {     // (count, words) zeroed; see marks.cu
  const i64 member = blockIdx.y, word = warp_in_grid();
  const int words = ceil_div(rows, 32);
  if (word >= words) return;
  const double* const from_i = sums + member * rows;
  const auto blocks = [=](int l, int j) {
    if (!(from_i[l] < from_i[j])) return false;
    const double from_j =
        pair_sum<typename Metric::Exact>(panels, j, panels, l, {columns, numeric, mismatch});
    if (!gabriel) return from_j < from_i[j];
    return __dadd_rn(Metric::squared_length(from_i[l]), Metric::squared_length(from_j)) <
           Metric::squared_length(from_i[j]);
  };

  const int j = 32 * word + lane();
  bool stands = j > members[member] && j < rows, open = stands;
  for (int rank = 0; open && rank < depth; rank++) {
    const int l = witnesses[member * depth + rank];
    stands = !blocks(l, j);
    open = stands && from_i[l] < from_i[j];
  }

  for (unsigned left = __ballot_sync(WHOLE_WARP, open); left; left &= left - 1) {
    const int owner = __ffs(left) - 1;
    bool blocked = false;
    for (int base = 0; base < rows && !blocked; base += 32) {
      const int l = base + lane();
      blocked = __any_sync(WHOLE_WARP, l < rows && blocks(l, 32 * word + owner));
    }
    if (lane() == owner) stands = !blocked;
  }

  const unsigned edges = __ballot_sync(WHOLE_WARP, stands);
  if (lane() != 0 || !edges) return;
  marks[member * words + word] = edges;
  atomicAdd(counts + member, __popc(edges));
}

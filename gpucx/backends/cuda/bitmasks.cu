// Turns a bitmask of matching rows into lists of row indices.
//
// A search that can return any number of rows sets one bit per match, 32 rows to a word, and counts
// the matches. The host allocates the result from the counts, and this kernel fills it in order.
#include "warp.cuh"

// Each warp takes one query.
__global__ void list_set_bits(const unsigned* bitmask,  // (n_queries, n_words)
                              int n_queries, int n_words,
                              const i64* offsets,       // (n_queries + 1,) into `rows`
                              int* rows) {
  const i64 query = warp_in_grid();
  if (query >= n_queries) return;
  i64 next = offsets[query];
  for (int base = 0; next < offsets[query + 1]; base += 32) {
    const int index = base + lane();
    unsigned word = index < n_words ? bitmask[query * n_words + index] : 0;
    if (!__any_sync(WHOLE_WARP, word)) continue;  // after pruning, most words are zero
    int cumulative = __popc(word);  // becomes the set bits of this lane and all earlier lanes
    for (int distance = 1; distance < 32; distance *= 2) {
      const int earlier = __shfl_up_sync(WHOLE_WARP, cumulative, distance);
      if (lane() >= distance) cumulative += earlier;
    }
    for (; word; word &= word - 1)
      rows[next + cumulative - __popc(word)] = 32 * index + __ffs(word) - 1;
    next += __shfl_sync(WHOLE_WARP, cumulative, 31);
  }
}

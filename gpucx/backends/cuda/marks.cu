// A search with any number of answers sets one bit for each, 32 rows to a word, and counts them.
// Once the counts have said how much room is needed, this lists the marked rows in order.
#include "warp.cuh"

// A warp takes a line.
__global__ void list_marks(const unsigned* marks,  // (lines, words)
                           int lines, int words,
                           const i64* offsets,     // (lines + 1,) into `rows`
                           int* rows) {
  const i64 line = warp_in_grid();
  if (line >= lines) return;
  i64 next = offsets[line];
  for (int base = 0; next < offsets[line + 1]; base += 32) {
    const int at = base + lane();
    unsigned word = at < words ? marks[line * words + at] : 0;
    if (!__any_sync(WHOLE_WARP, word)) continue;  // after pruning, most words are blank
    int through = __popc(word);  // the marks in this lane's word and those before it
    for (int distance = 1; distance < 32; distance *= 2) {
      const int before = __shfl_up_sync(WHOLE_WARP, through, distance);
      if (lane() >= distance) through += before;
    }
    for (; word; word &= word - 1) rows[next + through - __popc(word)] = 32 * at + __ffs(word) - 1;
    next += __shfl_sync(WHOLE_WARP, through, 31);
  }
}

// Which rows of a block a query may see.
#include "warp.cuh"

struct Visibility {
  int queries, rows;
  int first_row;            // the block's place among all rows
  const int* selves;        // (queries,) each one's own row, or null
  const i64* query_groups;  // (queries,), or null
  const i64* row_groups;    // (rows,), or null
  int same;                 // whether it sees its own group or the others

  __device__ bool sees(int query, int row) const {
    if (row >= rows || (selves && selves[query] == first_row + row)) return false;
    return !row_groups || (query_groups[query] == row_groups[row]) == bool(same);
  }
};

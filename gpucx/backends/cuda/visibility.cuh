// Which rows of a block a query may see, and which of its panels a tile of queries visits.
#include "tile.cuh"

struct Visibility {
  int queries, rows;
  int first_row;            // the block's place among all rows
  const int* row_numbers;   // (rows,) if the block is in the tree's order, or null
  const int* selves;        // (queries,) each one's own row, or null
  const i64* query_groups;  // (queries,), or null
  const i64* row_groups;    // (rows,), or null
  int same;                 // whether it sees its own group or the others

  __device__ int number(int row) const { return row_numbers ? row_numbers[row] : first_row + row; }
  __device__ bool is_self(int query, int row) const {
    return selves && selves[query] == number(row);
  }
  __device__ bool mask_allows(int query, int row) const {
    return !row_groups || (query_groups[query] == row_groups[row]) == bool(same);
  }
  __device__ bool sees(int query, int row) const {
    return row < rows && !is_self(query, row) && mask_allows(query, row);
  }
};

// Each tile's list of panels is split into `shares`, of which a launch takes `gridDim.y`.
struct Visits {
  const int* panels;  // (tiles, pitch). With a pitch of 0, each takes the start of one list.
  const int* counts;  // (tiles,) the length of each list
  int pitch, first_share, shares;

  __device__ Walk walk() const {
    const int share = first_share + blockIdx.y, count = counts[blockIdx.x];
    return {int(blockIdx.x) * pitch + share, ceil_div(count - share, shares), shares, panels};
  }
};

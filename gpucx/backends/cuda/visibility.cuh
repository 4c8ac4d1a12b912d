// Which rows a search may return for each query, and which panels each tile of queries visits.
#include "tile.cuh"

// A query never matches its own row. A group mask may also limit it to the rows of its own group,
// or to those of other groups. Here `row` is a position in the block of rows being searched.
struct Visibility {
  int n_queries, n_rows;
  int first_row;            // the block's offset in the whole table
  const int* row_indices;   // (n_rows,) in the whole table if the block is reordered, or null
  const int* self_indices;  // (n_queries,) each query's own row in the whole table, or null
  const i64* query_groups;  // (n_queries,), or null
  const i64* row_groups;    // (n_rows,), or null
  int same_group;           // whether a query matches its own group or the others

  __device__ int table_index(int row) const {
    return row_indices ? row_indices[row] : first_row + row;
  }
  __device__ bool is_self(int query, int row) const {
    return self_indices && self_indices[query] == table_index(row);
  }
  __device__ bool mask_allows(int query, int row) const {
    return !row_groups || (query_groups[query] == row_groups[row]) == bool(same_group);
  }
  __device__ bool allows(int query, int row) const {
    return row < n_rows && !is_self(query, row) && mask_allows(query, row);
  }
};

// A list of panels for each tile of queries. Each list is divided into `n_splits` interleaved
// splits, of which one launch takes `gridDim.y`, starting at `first_split`.
struct VisitLists {
  const int* panels;  // (tiles, pitch). With a pitch of 0, all tiles take prefixes of one list.
  const int* counts;  // (tiles,) the length of each list
  int pitch, first_split, n_splits;

  // The panels that this thread block visits.
  __device__ PanelRange block_range() const {
    const int split = first_split + blockIdx.y;
    const int count = counts[blockIdx.x];
    return {int(blockIdx.x) * pitch + split, ceil_div(count - split, n_splits), n_splits, panels};
  }
};

// A self-join on tensor cores that computes each pair once. It builds on tensor.cu, which defines
// keys, biases and thresholds.
//
// In a self-join every row is also a query. A tile of queries visits only its own panels and later
// ones, and tests each sum for both rows of the pair. If the query may be a neighbour of the later
// row, it is added to that row's *inbox*, an unsorted list of candidates.
//
// The tensor cores give h.g - bias(y) for query x and row y. Subtracting bias(x) gives the pair's
// *similarity*: the negated lower bound on |h - g|^2 / 2, which is the same in both directions.
// That float32 subtraction, and the one that turns the similarity into y's key, err by less than
// 2^-21 of (|h|^2 + |g|^2) / 2. The slack in the two biases has room for that.
#include "tensor.cu"

// The similarity that a query must exceed to enter each row's inbox. Each thread takes one row.
__global__ void find_inbox_thresholds(const double* limits, int n_rows, const float* biases,
                                      const float* roundoffs, double sum_scale,
                                      float* thresholds,  // (n_padded,)
                                      int n_padded) {
  const i64 row = thread_in_grid();
  if (row >= n_padded) return;
  const KeyConverter converter{biases, roundoffs, sum_scale};
  thresholds[row] =
      row < n_rows ? -float(converter.max_key(row, limits[row]) + converter.bias(row)) : infinity();
}

// An inbox has the layout of a shortlist. Its last slot is used only on overflow, and gets a key of
// -infinity. `rank_shortlists` then marks the row as unproven, so that it is searched again.
struct Inboxes {
  Ranking<float> rankings;  // (n_rows,) empty at first
  int* counts;              // (n_rows,) zeroed

  __device__ void add(int row, Entry<float> entry) const {
    const int slot = atomicAdd(counts + row, 1);
    if (slot == rankings.size - 1) entry.key = -infinity();
    if (slot < rankings.size) rankings.at(row).set(slot, entry);
  }
};

// Collects rows for the queries' shortlists, and also queries for the later rows' inboxes.
struct SymmetricCollector : Collector<Wide::FRAGMENTS, Wide::ROWS> {
  static constexpr int SUMS = 4 * Wide::FRAGMENTS;
  struct alignas(8) ThresholdPair {
    float at[2];
  };

  Inboxes inboxes;
  const float *row_biases, *row_thresholds;
  int first_later_row;
  float query_biases[SUMS / 2];

  __device__ __forceinline__ void consume(const float (&sums)[Wide::FRAGMENTS][4], int first_row) {
    Collector::consume(sums, first_row);
    const int lane_row = first_row + lane() % 4 * 2;  // the first of this lane's two rows
    const ThresholdPair thresholds =
        *reinterpret_cast<const ThresholdPair*>(row_thresholds + lane_row);
    const auto similarity = [&](int i) { return sums[i / 4][i % 4] - query_biases[i / 2]; };
    bool any = false;
#pragma unroll
    for (int i = 0; i < SUMS; i++) any |= similarity(i) > thresholds.at[i % 2];
    if (!any || first_row < first_later_row) return;
    unsigned hits = 0;
#pragma unroll
    for (int i = 0; i < SUMS; i++) hits |= (similarity(i) > thresholds.at[i % 2]) << i;
#pragma unroll 1
    for (; hits; hits &= hits - 1) {
      const int hit = __ffs(hits) - 1;
      const int query = first_query() + hit / 2 * 8 + lane() / 4;
      const int row = lane_row + hit % 2;
      if (!shortlists.visibility.mask_allows(query, row)) continue;
      float value = 0;  // selected by a loop, because registers cannot be indexed at run time
#pragma unroll
      for (int i = 0; i < SUMS; i++) value = i == hit ? similarity(i) : value;
      inboxes.add(row, {-value - row_biases[row], shortlists.visibility.self_indices[query]});
    }
  }
};

// Like `shortlist_float16`, for queries that are whole tiles of the rows, in the same order. Each
// tile's visit list must hold exactly its own panels and all later ones.
__global__ void __launch_bounds__(THREADS, Wide::BLOCKS)
    shortlist_symmetric(const unsigned* query_fragments, const unsigned* row_fragments, int n_steps,
                        const int* visits, const int* visit_counts, int pitch, int first_split,
                        int n_splits, int n_queries, int n_rows, int first_row,
                        const int* row_indices, const int* self_indices,
                        const i64* query_groups, const i64* row_groups, int same_group,
                        const float* query_biases, const float* query_roundoffs,
                        const float* row_biases, double sum_scale, const double* limits,
                        float* keys, int* candidates, int shortlist_size, int* buffers,
                        const float* row_thresholds, float* inbox_keys, int* inbox_candidates,
                        int inbox_size, int* inbox_counts) {
  const int first_tile_panel = ceil_div(n_rows, PANEL) - visit_counts[blockIdx.x];
  SymmetricCollector collector{
      {{{n_queries, n_rows, first_row, row_indices, self_indices, query_groups, row_groups,
         same_group},
        {query_biases, query_roundoffs, sum_scale},
        {keys, candidates, shortlist_size}},
       buffers},
      {{inbox_keys, inbox_candidates, inbox_size}, inbox_counts},
      row_biases,
      row_thresholds,
      first_tile_panel * PANEL + WARPS * SymmetricCollector::HEIGHT};
#pragma unroll
  for (int i = 0; i < SymmetricCollector::SUMS / 2; i++)
    collector.query_biases[i] = query_biases[collector.first_query() + 8 * i + lane() / 4];
  collector.reset(limits);
  const VisitLists lists{visits, visit_counts, pitch, first_split, n_splits};
  Wide::sweep(warp_fragments<Wide>(query_fragments, n_steps), row_fragments, row_biases, n_steps,
              lists.block_range(), collector);
}

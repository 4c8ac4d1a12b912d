// A self-join on tensor cores that computes each pair once. A tile of queries visits only its own
// panels and later ones, and a later row that may want one of the queries gets it in its *inbox*.
//
// The sum of query x and row y is h.g - low(y) (tensor.cu). Less low(x), it is minus the bound on
// |h - g|^2 / 2 that serves both. That float32 step, and the one that turns it into y's key, err by
// under 2^-21 of the two sizes added, which is within the spare slack of their lows.
#include "tensor.cu"

// What that difference must exceed for a row to want the query. A thread takes a row.
__global__ void find_mirror_floors(const double* limits, int count, const float* lows,
                                   const float* blurs, double unit,
                                   float* floors, int padded) {  // (padded,)
  const i64 row = thread_in_grid();
  if (row >= padded) return;
  const Keys keys{lows, blurs, unit};
  floors[row] = row < count ? -float(keys.of_sum(row, limits[row]) + keys.low(row)) : infinity();
}

// Inboxes are shortlists in no order. The last slot is filled only on overflow, with a key so low
// that `settle` leaves the row in doubt.
struct Inboxes {
  Ranking<float> rankings;  // (rows,) vacant at first
  int* counts;              // (rows,) zeroed

  __device__ void post(int row, Entry<float> entry) const {
    const int slot = atomicAdd(counts + row, 1);
    if (slot == rankings.size - 1) entry.key = -infinity();
    if (slot < rankings.size) rankings.at(row).set(slot, entry);
  }
};

struct MirrorCollector : Collector<Wide::FRAGMENTS, Wide::ROWS> {
  static constexpr int SUMS = 4 * Wide::FRAGMENTS;
  struct alignas(8) TwoFloors {
    float at[2];
  };

  Inboxes inboxes;
  const float *row_lows, *row_floors;
  int first_later_row;
  float own_lows[SUMS / 2];

  __device__ __forceinline__ void take(const float (&sums)[Wide::FRAGMENTS][4], int first_row) {
    Collector::take(sums, first_row);
    const int two_rows = first_row + lane() % 4 * 2;
    const TwoFloors floors = *reinterpret_cast<const TwoFloors*>(row_floors + two_rows);
    const auto closeness = [&](int i) { return sums[i / 4][i % 4] - own_lows[i / 2]; };
    bool any = false;
#pragma unroll
    for (int i = 0; i < SUMS; i++) any |= closeness(i) > floors.at[i % 2];
    if (!any || first_row < first_later_row) return;
    unsigned hits = 0;
#pragma unroll
    for (int i = 0; i < SUMS; i++) hits |= (closeness(i) > floors.at[i % 2]) << i;
#pragma unroll 1
    for (; hits; hits &= hits - 1) {
      const int hit = __ffs(hits) - 1, query = first_query() + hit / 2 * 8 + lane() / 4;
      const int row = two_rows + hit % 2;
      if (!shortlists.visibility.mask_allows(query, row)) continue;
      float chosen = 0;
#pragma unroll
      for (int i = 0; i < SUMS; i++) chosen = i == hit ? closeness(i) : chosen;
      inboxes.post(row, {-chosen - row_lows[row], shortlists.visibility.selves[query]});
    }
  }
};

// `shortlist_halves` for queries that are whole tiles of the rows, in their order. Each tile's list
// of visits must be its own panels and all later ones.
__global__ void __launch_bounds__(THREADS, Wide::BLOCKS)
    shortlist_mirrored(const unsigned* query_fragments, const unsigned* row_fragments, int steps,
                       const int* visits, const int* visit_counts, int pitch, int first_share,
                       int shares, int queries, int rows, int first_row, const int* row_numbers,
                       const int* selves, const i64* query_groups, const i64* row_groups, int same,
                       const float* query_lows, const float* query_blurs, const float* row_lows,
                       double unit, const double* limits, float* keys, int* listed, int size,
                       int* waiting, const float* row_floors,
                       float* inbox_keys, int* inbox_listed, int inbox_size, int* inbox_counts) {
  const int first_own_panel = ceil_div(rows, PANEL) - visit_counts[blockIdx.x];
  MirrorCollector collector{
      {{{queries, rows, first_row, row_numbers, selves, query_groups, row_groups, same},
        {query_lows, query_blurs, unit},
        {keys, listed, size}},
       waiting},
      {{inbox_keys, inbox_listed, inbox_size}, inbox_counts},
      row_lows,
      row_floors,
      first_own_panel * PANEL + WARPS * MirrorCollector::HEIGHT};
#pragma unroll
  for (int i = 0; i < MirrorCollector::SUMS / 2; i++)
    collector.own_lows[i] = query_lows[collector.first_query() + 8 * i + lane() / 4];
  collector.open(limits);
  const Visits planned{visits, visit_counts, pitch, first_share, shares};
  Wide::sweep(warp_fragments<Wide>(query_fragments, steps), row_fragments, row_lows, steps,
              planned.walk(), collector);
}

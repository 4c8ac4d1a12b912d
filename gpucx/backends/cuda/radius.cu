// Which rows lie within a radius of each query. The screen's two bounds (screen.cu) decide nearly
// every pair in float32; the few that fall between them get their defining sum on the spot.
#include "visibility.cuh"

// A radius in the screen's scale, from below and from above. The margin covers the float32 steps
// that follow and the rounding of the length; the cap keeps a sum of two from being inf - inf.
struct Bracket {
  float under, over;

  static __device__ Bracket of(double radius) {
    constexpr float MARGIN = 0x1p-20f, CAP = 0x1p60f;
    const float rounded = float(radius), margin = rounded < 0 ? -MARGIN : MARGIN;
    return {min(rounded * (1 - margin), CAP), max(rounded * (1 + margin), -CAP)};
  }
};

struct Screened {
  const double* panels;  // the rows as given
  const float* lows;
  const float* widths;
  const double* radii;  // null stands for zeros

  __device__ double radius(int at) const { return radii ? radii[at] : 0; }
};

template <class Metric>
struct MarkWithin {
  static constexpr int HEIGHT = Tile<float>::HEIGHT;
  struct alignas(16) Query {
    float low, width;
    Bracket radius;
  };

  Visibility visibility;
  Screened queries, rows;
  Columns<double> columns;
  double scale;
  unsigned* marks;
  const Query* own;  // (HEIGHT,) in shared memory
  int count;         // of the warp's query number `lane()`

  static __device__ float measure(float reach) { return Metric::measure(max(reach, 0.0f)); }
  __device__ int clamped(int row) const { return min(row, visibility.rows - 1); }
  __device__ Bracket radius_of(int row) const {
    return rows.radii ? Bracket::of(rows.radii[clamped(row)] * scale) : Bracket{0, 0};
  }

  __device__ float start(int row) const { return rows.lows[clamped(row)]; }

  __device__ bool wants(const float (&keys)[HEIGHT], int row) const {
    const float over = radius_of(row).over;
    bool any = false;
#pragma unroll
    for (int i = 0; i < HEIGHT; i++)
      any |= keys[i] + own[i].low < measure(own[i].radius.over + over);
    return any;
  }

  __device__ bool exactly_within(int query, int row) const {
    const double reach = queries.radius(query) + rows.radius(row);
    if (!(reach > 0)) return false;
    const double sum =
        pair_sum<typename Metric::Exact>(queries.panels, query, rows.panels, row, columns);
    return Metric::length(sum) < reach;
  }

  __device__ void take(Tile<float>::Strip& strip, int row) {
    const Bracket radius = radius_of(row);
    const float width = rows.widths[clamped(row)];
#pragma unroll 1
    for (int i = 0; i < HEIGHT; i++) {
      const int query = Tile<float>::first_of_warp() + i;
      const float low = strip[i][lane()] + own[i].low, high = low + own[i].width + width;
      const bool within =
          low < measure(own[i].radius.over + radius.over) && visibility.sees(query, row) &&
          (high < measure(own[i].radius.under + radius.under) || exactly_within(query, row));
      const unsigned word = __ballot_sync(WHOLE_WARP, within);
      if (lane() != i || !word) continue;
      count += __popc(word);
      if (marks) marks[i64(query) * ceil_div(visibility.rows, 32) + row / 32] = word;
    }
  }
};

// The grid is tiles of queries by shares of their visits.
template <class Metric>
__global__ void __launch_bounds__(THREADS, 2)
    mark_within(const float* query_screen, const double* query_panels, const float* query_lows,
                const float* query_widths, const double* query_radii,
                const float* row_screen, const double* row_panels, const float* row_lows,
                const float* row_widths, const double* row_radii,
                int columns, int numeric, double mismatch, float screen_mismatch, double scale,
                const int* visits, const int* visit_counts, int pitch, int first_share, int shares,
                int queries, int rows, int first_row, const int* row_numbers,
                const int* selves, const i64* query_groups, const i64* row_groups, int same,
                int* counts,        // (queries,) added to
                unsigned* marks) {  // (queries, words) zeroed, or null; see marks.cu
  using Reduction = MarkWithin<Metric>;
  __shared__ typename Reduction::Query own[WARPS][Reduction::HEIGHT];
  const int query = Tile<float>::first_of_warp() + lane();
  if (lane() < Reduction::HEIGHT) {
    own[warp()][lane()] = {infinity(), 0, {0, 0}};
    if (query < queries)
      own[warp()][lane()] = {query_lows[query], query_widths[query],
                             Bracket::of(query_radii[query] * scale)};
  }
  Reduction mark{{queries, rows, first_row, row_numbers, selves, query_groups, row_groups, same},
                 {query_panels, query_lows, query_widths, query_radii},
                 {row_panels, row_lows, row_widths, row_radii},
                 {columns, numeric, mismatch}, scale, marks, own[warp()], 0};
  const Walk walk = Visits{visits, visit_counts, pitch, first_share, shares}.walk();
  const Columns<float> screened{columns, numeric, screen_mismatch};
  sweep<float, typename Metric::Screen>(query_screen, row_screen, screened, walk, mark);
  if (mark.count) atomicAdd(counts + query, mark.count);
}

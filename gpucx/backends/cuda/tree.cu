// A k-d tree over a few columns, which tells a tile of queries which panels of 128 rows to skip.
//
// The tree is stored only as an order of the rows. Each level sorts every node along its widest
// column and splits it in half, until each node is one panel. A *branch* is 32 consecutive panels,
// one for each lane of a warp. Panels and branches have bounding boxes.
//
// A row's *coordinates* are the tree's columns, centred, scaled, clamped and rounded to float32.
// Clamping only shrinks a difference. Rounding enlarges it by at most 2^-22 times the difference
// plus 2^-22 times the query's coordinate.
#include "tile.cuh"

constexpr int BRANCH = 32;
constexpr int MAX_QUADS = 4;  // a point has up to 16 coordinates, loaded four at a time
using Quad = Vector<float>;

struct Point {
  Quad quads[MAX_QUADS];
};
struct Box {
  Point low, high;
};

// Loads points and boxes, and compares them.
struct Geometry {
  int n_quads;
  int power;  // 2 for Euclidean distance, 1 for Manhattan

  __device__ Point load_point(const float* points, i64 index) const {
    Point point = {};
#pragma unroll
    for (int i = 0; i < MAX_QUADS; i++)
      if (i < n_quads) point.quads[i] = reinterpret_cast<const Quad*>(points)[index * n_quads + i];
    return point;
  }
  __device__ Box load_box(const float* boxes, i64 index) const {
    return {load_point(boxes, 2 * index), load_point(boxes, 2 * index + 1)};
  }

  // The squared Euclidean, or the Manhattan, distance from the point to the box.
  __device__ float sum_to_box(const Point& point, const Box& box) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < MAX_QUADS; i++) {
      if (i >= n_quads) break;
#pragma unroll
      for (int j = 0; j < 4; j++) {
        const float x = point.quads[i].at[j];
        const float gap = x - max(box.low.quads[i].at[j], min(x, box.high.quads[i].at[j]));
        sum += power == 2 ? gap * gap : fabs(gap);
      }
    }
    return sum;
  }

  __device__ bool within(const Point& point, const Box& box, float radius) const {
    return sum_to_box(point, box) <= (power == 2 ? radius * fabs(radius) : radius);
  }

  // The index of the nearest box from `first` up to `end`. The lowest index wins a tie.
  __device__ int nearest_box(const Point& point, const float* boxes, int first, int end) const {
    float best_sum = infinity();
    int best = first;
    for (int index = first; index < end; index++) {
      const float sum = sum_to_box(point, load_box(boxes, index));
      if (sum < best_sum) best_sum = sum, best = index;
    }
    return best;
  }
};

// Computes the rows' coordinates. Each thread takes one coordinate.
__global__ void project(const double* rows, int n_rows, int n_columns,
                        const int* tree_columns,  // (4 n_quads,) padded with -1
                        int n_quads, const double* centre, double scale,
                        float* points) {          // (n_rows, 4 n_quads)
  constexpr double MAX_COORDINATE = 0x1p30;
  const i64 row = thread_in_grid() / (4 * n_quads);
  if (row >= n_rows) return;
  const int column = tree_columns[thread_in_grid() % (4 * n_quads)];
  const double value = column < 0 ? 0 : (rows[row * n_columns + column] - centre[column]) * scale;
  points[thread_in_grid()] = max(-MAX_COORDINATE, min(value, MAX_COORDINATE));
}

// Computes keys whose order sorts each node of `node_size` rows along its widest column. Each
// thread takes one position in `order`. All warps of a node estimate the columns' spreads from the
// same 32 rows, so they choose the same column.
__global__ void split_keys(const float* points, int n_quads, const int* order, int n_rows,
                           i64 node_size, u64* keys) {
  const i64 position = thread_in_grid();
  const i64 node = position / node_size;
  const i64 first = node * node_size;
  const float* const sample =
      points + i64(order[first + min(node_size, n_rows - first) * lane() / 32]) * 4 * n_quads;
  float max_spread = -1;
  int widest = 0;
  for (int column = 0; column < 4 * n_quads; column++) {
    const float spread = warp_sum(fabs(sample[column] - warp_sum(sample[column]) / 32));
    if (spread > max_spread) max_spread = spread, widest = column;
  }
  if (position >= n_rows) return;
  const unsigned bits = __float_as_uint(points[i64(order[position]) * 4 * n_quads + widest]);
  keys[position] = u64(node) << 32 | (bits >> 31 ? ~bits : bits | 1u << 31);
}

// Computes the bounding box of each node of `node_size` rows. Each warp takes one coordinate.
__global__ void find_boxes(const float* points, int n_quads, const int* order, int n_rows,
                           int node_size, float* boxes) {  // (nodes, 2, 4 n_quads)
  const int width = 4 * n_quads;
  const int column = warp_in_grid() % width;
  const i64 node = warp_in_grid() / width;
  const i64 end = min(i64(n_rows), (node + 1) * node_size);
  if (node * node_size >= n_rows) return;
  float low = infinity(), high = -infinity();
  for (i64 position = node * node_size + lane(); position < end; position += 32) {
    const float value = points[i64(order[position]) * width + column];
    low = min(low, value), high = max(high, value);
  }
  low = -warp_max(-low), high = warp_max(high);
  if (lane() < 2) boxes[(2 * node + lane()) * width + column] = lane() ? high : low;
}

// Computes the minimum and maximum of each panel's groups or radii. Each warp takes one panel.
template <class T>
__global__ void find_panel_ranges(const T* values, int n_rows, T* ranges) {  // (panels, 2)
  const i64 first = warp_in_grid() * PANEL;
  if (first >= n_rows) return;
  T low = values[first], high = low;
  for (i64 row = first + lane(); row < min(first + PANEL, i64(n_rows)); row += 32)
    low = min(low, values[row]), high = max(high, values[row]);
  low = -warp_max(-low), high = warp_max(high);
  if (lane() < 2) ranges[2 * warp_in_grid() + lane()] = lane() ? high : low;
}

// Finds each query's *home*: the nearest panel of the nearest branch. Each thread takes one query.
__global__ void find_homes(const float* points, int n_queries, int n_quads, int power,
                           const float* branch_boxes, const float* panel_boxes, int n_panels,
                           int* homes) {
  if (thread_in_grid() >= n_queries) return;
  const Geometry geometry{n_quads, power};
  const Point point = geometry.load_point(points, thread_in_grid());
  const int first =
      BRANCH * geometry.nearest_box(point, branch_boxes, 0, ceil_div(n_panels, BRANCH));
  homes[thread_in_grid()] =
      geometry.nearest_box(point, panel_boxes, first, min(first + BRANCH, n_panels));
}

// Raises a scaled radius, of either sign, by more than the float32 steps that follow can err. The
// lower limit prevents inf - inf when two radii are added.
__device__ inline double rounded_up(double radius) {
  return max(radius * (radius < 0 ? 1 - 0x1p-17 : 1 + 0x1p-17), -0x1p60);
}

// Converts each query's radius to the tree's coordinates, and pads it for rounding errors. A box
// beyond the padded radius holds no row within the true one. Each thread takes one query.
__global__ void pad_radii(const float* points, int n_queries, int n_quads, double scale,
                          const double* radii, float* padded_radii) {
  const i64 query = thread_in_grid();
  if (query >= n_queries) return;
  // The first term covers differences whose squares underflow in the exact sum.
  double padded = 0x1p-50 + rounded_up(radii[query] * scale);
  for (int column = 0; column < 4 * n_quads; column++)
    padded += 0x1p-21 * fabs(points[query * 4 * n_quads + column]);
  padded_radii[query] = padded;
}

// Lists the panels that are within the padded radius of any query of a tile. Given `homes`, it
// lists the panels of the queries' home branches instead. Each warp takes one branch, for the tile
// `blockIdx.y`.
//
// Branches and panels are listed in a scattered order. In the tree's order each panel could be
// nearer than the last, and then nearly every row would enter the shortlists.
__global__ void plan_visits(const float* points, const float* padded_radii, const int* homes,
                            int n_queries, int tile_size, int n_quads, int power,
                            const float* branch_boxes, const float* panel_boxes, int n_panels,
                            const i64* query_groups,      // (n_queries,), or null
                            const i64* group_ranges,      // (n_panels, 2), or null
                            int same_group,
                            const double* radius_ranges,  // (n_panels, 2) of the rows, or null
                            double scale, int stride,
                            int* visits,                  // (tiles, n_panels)
                            int* counts) {                // (tiles,) zeroed
  const int n_branches = ceil_div(n_panels, BRANCH);
  const int tile = blockIdx.y;
  if (warp_in_grid() >= n_branches) return;
  const int branch = warp_in_grid() * stride % n_branches;
  const int panel = branch * BRANCH + lane() * 19 % BRANCH;
  const Geometry geometry{n_quads, power};
  const Box branch_box = geometry.load_box(branch_boxes, branch);
  const Box panel_box = geometry.load_box(panel_boxes, min(panel, n_panels - 1));
  const i64* const groups = group_ranges + 2 * min(panel, n_panels - 1);
  const float panel_radius =
      radius_ranges ? rounded_up(radius_ranges[2 * min(panel, n_panels - 1) + 1] * scale) : 0;
  const float branch_radius = warp_max(panel_radius);
  const auto mask_may_allow = [=](int query) {
    if (!query_groups) return true;
    const i64 group = query_groups[query];
    return same_group ? groups[0] <= group && group <= groups[1]
                      : groups[0] != group || groups[1] != group;
  };

  // Each lane tests one query against the branch. Those that pass are tested against every panel.
  bool needed = false;
  const int end = min(n_queries, (tile + 1) * tile_size);
  for (int base = tile * tile_size; base < end && __any_sync(WHOLE_WARP, !needed); base += 32) {
    const int query = min(base + lane(), end - 1);
    if (homes) {
      needed = __any_sync(WHOLE_WARP, homes[query] / BRANCH == branch);
      continue;
    }
    const bool near = geometry.within(geometry.load_point(points, query), branch_box,
                                      padded_radii[query] + branch_radius);
    for (unsigned lanes = __ballot_sync(WHOLE_WARP, near && base + lane() < end);
         lanes && __any_sync(WHOLE_WARP, !needed); lanes &= lanes - 1) {
      const int near_query = base + __ffs(lanes) - 1;
      needed |= geometry.within(geometry.load_point(points, near_query), panel_box,
                                padded_radii[near_query] + panel_radius) &&
                mask_may_allow(near_query);
    }
  }

  const unsigned listed = __ballot_sync(WHOLE_WARP, needed && panel < n_panels);
  if (!listed) return;
  const int first =
      __shfl_sync(WHOLE_WARP, lane() ? 0 : atomicAdd(counts + tile, __popc(listed)), 0);
  if (listed >> lane() & 1)
    visits[i64(tile) * n_panels + first + __popc(listed & ((1u << lane()) - 1))] = panel;
}

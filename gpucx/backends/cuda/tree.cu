// A k-d tree over a few columns, which tells a tile of queries what panels it can skip.
//
// The tree is only an order of the rows: each level sorts every node along its widest column and
// cuts it in half, until the nodes are panels. A *branch* is 32 panels, one for each lane. Panels
// and branches have bounding boxes.
//
// *Coordinates* are those columns, centred, scaled, clamped and rounded to float32. Clamping only
// shrinks a gap, and rounding widens it by at most 2^-22 of itself and of the query's coordinate.
#include "tile.cuh"

constexpr int BRANCH = 32, MOST_QUADS = 4;  // a point has up to 16 coordinates, in fours
using Quad = Vector<float>;

struct Point {
  Quad quads[MOST_QUADS];
};
struct Box {
  Point low, high;
};

// How coordinates are stored and compared.
struct Space {
  int quads, power;

  __device__ Point load(const float* points, i64 at) const {
    Point point = {};
#pragma unroll
    for (int i = 0; i < MOST_QUADS; i++)
      if (i < quads) point.quads[i] = reinterpret_cast<const Quad*>(points)[at * quads + i];
    return point;
  }
  __device__ Box box(const float* boxes, i64 at) const {
    return {load(boxes, 2 * at), load(boxes, 2 * at + 1)};
  }

  // The least sum from the point to anything in the box.
  __device__ float gap(const Point& point, const Box& box) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < MOST_QUADS; i++) {
      if (i >= quads) break;
#pragma unroll
      for (int j = 0; j < 4; j++) {
        const float own = point.quads[i].at[j];
        const float gap = own - max(box.low.quads[i].at[j], min(own, box.high.quads[i].at[j]));
        sum += power == 2 ? gap * gap : fabs(gap);
      }
    }
    return sum;
  }

  __device__ bool within(const Point& point, const Box& box, float reach) const {
    return gap(point, box) <= (power == 2 ? reach * fabs(reach) : reach);
  }

  // The number of the first of the nearest boxes from `first` up to `end`.
  __device__ int nearest(const Point& point, const float* boxes, int first, int end) const {
    float least = infinity();
    int best = first;
    for (int at = first; at < end; at++)
      if (const float sum = gap(point, box(boxes, at)); sum < least) least = sum, best = at;
    return best;
  }
};

// A thread takes one coordinate.
__global__ void project(const double* rows, int count, int columns,
                        const int* chosen,     // (4 quads,) columns, padded with -1
                        int quads, const double* centre, double scale,
                        float* points) {       // (count, 4 quads)
  constexpr double FAR = 0x1p30;
  const i64 row = thread_in_grid() / (4 * quads);
  if (row >= count) return;
  const int column = chosen[thread_in_grid() % (4 * quads)];
  const double value = column < 0 ? 0 : (rows[row * columns + column] - centre[column]) * scale;
  points[thread_in_grid()] = max(-FAR, min(value, FAR));
}

// Keys that sort each node of `node_size` places along its widest column. A thread takes a place,
// and each warp judges the columns of its node from the same 32 rows.
__global__ void split_keys(const float* points, int quads, const int* order, int count,
                           i64 node_size, u64* keys) {
  const i64 place = thread_in_grid(), node = place / node_size, first = node * node_size;
  const float* const sample =
      points + i64(order[first + min(node_size, count - first) * lane() / 32]) * 4 * quads;
  float widest = -1;
  int chosen = 0;
  for (int column = 0; column < 4 * quads; column++) {
    const float spread = warp_sum(fabs(sample[column] - warp_sum(sample[column]) / 32));
    if (spread > widest) widest = spread, chosen = column;
  }
  if (place >= count) return;
  const unsigned bits = __float_as_uint(points[i64(order[place]) * 4 * quads + chosen]);
  keys[place] = u64(node) << 32 | (bits >> 31 ? ~bits : bits | 1u << 31);
}

// A warp takes one coordinate of one run of `size` places.
__global__ void bound_runs(const float* points, int quads, const int* order, int count, int size,
                           float* boxes) {  // (runs, 2, 4 quads)
  const int width = 4 * quads, column = warp_in_grid() % width;
  const i64 run = warp_in_grid() / width, end = min(i64(count), (run + 1) * size);
  if (run * size >= count) return;
  float low = infinity(), high = -infinity();
  for (i64 place = run * size + lane(); place < end; place += 32) {
    const float value = points[i64(order[place]) * width + column];
    low = min(low, value), high = max(high, value);
  }
  low = -warp_max(-low), high = warp_max(high);
  if (lane() < 2) boxes[(2 * run + lane()) * width + column] = lane() ? high : low;
}

// The lowest and highest of each panel's groups or radii. A warp takes a panel.
template <class T>
__global__ void bound_panels(const T* values, int count, T* bounds) {  // (panels, 2)
  const i64 first = warp_in_grid() * PANEL;
  if (first >= count) return;
  T low = values[first], high = low;
  for (i64 row = first + lane(); row < min(first + PANEL, i64(count)); row += 32)
    low = min(low, values[row]), high = max(high, values[row]);
  low = -warp_max(-low), high = warp_max(high);
  if (lane() < 2) bounds[2 * warp_in_grid() + lane()] = lane() ? high : low;
}

// A query's *home* is the nearest panel of the nearest branch. A thread takes a query.
__global__ void find_homes(const float* points, int queries, int quads, int power,
                           const float* branch_boxes, const float* panel_boxes, int panels,
                           int* homes) {
  if (thread_in_grid() >= queries) return;
  const Space space{quads, power};
  const Point point = space.load(points, thread_in_grid());
  const int first = BRANCH * space.nearest(point, branch_boxes, 0, ceil_div(panels, BRANCH));
  homes[thread_in_grid()] = space.nearest(point, panel_boxes, first, min(first + BRANCH, panels));
}

// A scaled radius of either sign, raised past the float32 steps that follow. The floor keeps a sum
// of two from being inf - inf.
__device__ inline double raised(double radius) {
  return max(radius * (radius < 0 ? 1 - 0x1p-17 : 1 + 0x1p-17), -0x1p60);
}

// How far a box can be that holds a row within each query's radius. A thread takes a query.
__global__ void find_reaches(const float* points, int queries, int quads, double scale,
                             const double* radii, float* reaches) {
  const i64 query = thread_in_grid();
  if (query >= queries) return;
  // The first term covers gaps whose squares underflow in the defining sum.
  double reach = 0x1p-50 + raised(radii[query] * scale);
  for (int column = 0; column < 4 * quads; column++)
    reach += 0x1p-21 * fabs(points[query * 4 * quads + column]);
  reaches[query] = reach;
}

// Lists the panels that any query of a tile can reach or, given `homes`, those of their home
// branches. A warp takes one branch, for the tile `blockIdx.y`. Branches and panels come in a
// scattered order: in the tree's own, each could be nearer than the last.
__global__ void plan_visits(const float* points, const float* reaches, const int* homes,
                            int queries, int tile_size, int quads, int power,
                            const float* branch_boxes, const float* panel_boxes, int panels,
                            const i64* query_groups, const i64* group_bounds,  // or null
                            int same, const double* radius_bounds,  // of the rows, or null
                            double scale, int stride,
                            int* visits,    // (tiles, panels)
                            int* counts) {  // (tiles,) zeroed
  const int branches = ceil_div(panels, BRANCH), tile = blockIdx.y;
  if (warp_in_grid() >= branches) return;
  const int branch = warp_in_grid() * stride % branches;
  const int panel = branch * BRANCH + lane() * 19 % BRANCH;
  const Space space{quads, power};
  const Box whole = space.box(branch_boxes, branch);
  const Box own = space.box(panel_boxes, min(panel, panels - 1));
  const i64* const groups = group_bounds + 2 * min(panel, panels - 1);
  const float own_radius =
      radius_bounds ? raised(radius_bounds[2 * min(panel, panels - 1) + 1] * scale) : 0;
  const float whole_radius = warp_max(own_radius);
  const auto may_see = [=](int query) {
    if (!query_groups) return true;
    const i64 group = query_groups[query];
    return same ? groups[0] <= group && group <= groups[1] : groups[0] != group || groups[1] != group;
  };

  bool wanted = false;
  const int end = min(queries, (tile + 1) * tile_size);
  for (int base = tile * tile_size; base < end && __any_sync(WHOLE_WARP, !wanted); base += 32) {
    const int query = min(base + lane(), end - 1);
    if (homes) {
      wanted = __any_sync(WHOLE_WARP, homes[query] / BRANCH == branch);
      continue;
    }
    const bool near = space.within(space.load(points, query), whole, reaches[query] + whole_radius);
    for (unsigned left = __ballot_sync(WHOLE_WARP, near && base + lane() < end);
         left && __any_sync(WHOLE_WARP, !wanted); left &= left - 1) {
      const int other = base + __ffs(left) - 1;
      wanted |= space.within(space.load(points, other), own, reaches[other] + own_radius) &&
                may_see(other);
    }
  }

  const unsigned listed = __ballot_sync(WHOLE_WARP, wanted && panel < panels);
  if (!listed) return;
  const int first = __shfl_sync(WHOLE_WARP, lane() ? 0 : atomicAdd(counts + tile, __popc(listed)), 0);
  if (listed >> lane() & 1)
    visits[i64(tile) * panels + first + __popc(listed & ((1u << lane()) - 1))] = panel;
}

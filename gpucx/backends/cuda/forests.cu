// The scores of a forest: see forests.py one folder up.
//
// A thread takes one score of one row through its trees in order, so the sum is the CPU's to the
// last bit. A warp's threads are on the same tree, whose upper nodes they fetch together.
#include "warp.cuh"

__global__ void forest_scores(const double* rows, i64 count, int width, const i64* roots,
                              const i64* outputs, int trees, const i64* columns,
                              const double* thresholds, const i64* missing_sides,
                              const i64* children, const double* values, const double* baseline,
                              double* scores) {
  const i64 row = thread_in_grid();
  if (row >= count) return;
  const int output = blockIdx.y;
  const double* own = rows + row * width;
  double total = baseline[output];
  for (int tree = 0; tree < trees; tree++) {
    if (outputs[tree] != output) continue;
    i64 node = roots[tree];
    while (children[2 * node] != node) {
      const double value = own[columns[node]];
      node = children[2 * node + (value != value ? missing_sides[node] : value > thresholds[node])];
    }
    total += values[node];
  }
  scores[row * gridDim.y + output] = total;
}

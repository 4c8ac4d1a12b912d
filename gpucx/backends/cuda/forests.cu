// The predictions of boosted trees. backends/forests.py describes the arrays that hold the trees.
//
// Each thread computes one score of one row. It adds the trees in order, so the sum equals the
// CPU's to the last bit. A warp's threads work on the same tree, and share the loads of its top.
#include "warp.cuh"

__global__ void forest_scores(const double* rows, i64 n_rows, int n_columns, const i64* roots,
                              const i64* outputs, int n_trees, const i64* columns,
                              const double* thresholds, const i64* missing_sides,
                              const i64* children, const double* values, const double* baseline,
                              double* scores) {
  const i64 row = thread_in_grid();
  if (row >= n_rows) return;
  const int output = blockIdx.y;
  const double* features = rows + row * n_columns;
  double total = baseline[output];
  for (int tree = 0; tree < n_trees; tree++) {
    if (outputs[tree] != output) continue;
    i64 node = roots[tree];
    while (children[2 * node] != node) {  // a leaf is its own child
      const double value = features[columns[node]];
      const bool is_missing = value != value;
      node = children[2 * node + (is_missing ? missing_sides[node] : value > thresholds[node])];
    }
    total += values[node];
  }
  scores[row * gridDim.y + output] = total;
}

// The float32 *screen*: cheap bounds on a pair's exact sum s (sums.cuh), which let a search skip
// the float64 computation for nearly every pair.
//
// Two rows are centred and scaled by a power of two, giving x and y. A row's *magnitude* is
// |x|^2 / 2 for Euclidean distance and |x|_1 for Manhattan. Let Z be the sum of both magnitudes.
// The screen estimates `screened(length)`, which is |x - y|^2 / 2 or |x - y|_1, as
//
//     Euclidean   magnitude(x) + magnitude(y) - x.y          Manhattan   |x - y|_1
//
// Let u = 2^-24. Each of the d steps of the float32 sum errs by at most u times a partial sum,
// which is at most 2Z. Rounding x and y to float32 adds 4uZ, the few steps outside the loop add
// 5uZ, and float64's own error in s adds less than d 2^-51 Z. The caller's `relative_error`,
// (4d + 32)u, is about twice the total. A flushed subnormal, or a term of s that underflows, costs
// far less than 2^-80.
//
// So each row gets a *slack* of relative_error * magnitude + d 2^-80. Its *bias* is its own term of
// the estimate (its magnitude, or 0 for Manhattan) minus its slack. Its *margin* is twice its
// slack. The *key* of a pair is bias(y) plus the float32 sum over the columns, and then
//
//     key + bias(x)  <=  screened(length)  <=  key + bias(x) + margin(x) + margin(y)
//
// Categorical columns are tested for equality, not multiplied. Their mismatches add to the partial
// sums, so each row's slack also counts half a mismatch for every such column.
//
// A row too far from the centre for float32 gets bounds that exclude nothing, so its pairs are
// always computed exactly.
#include "sums.cuh"

constexpr double MAX_COORDINATE = 0x1p30;
constexpr double UNDERFLOW_ERROR = 0x1p-80;
constexpr float CLAMPED_ROW_BIAS = -0x1p120f;

// Computes the float32 rows, their biases and their margins. Each warp takes one row.
template <class Metric>
__global__ void centre_rows(const double* rows,    // (any, n_columns)
                            const int* indices,    // (n_rows,), or null for the first n_rows
                            int n_rows, int n_columns, int n_numeric, double mismatch,
                            const double* centre,  // (n_numeric,)
                            double scale, double relative_error,
                            float* centred,        // (n_rows, n_columns)
                            float* biases,         // (n_rows,)
                            float* margins) {      // (n_rows,)
  const i64 row = warp_in_grid();
  if (row >= n_rows) return;
  const double* const values = rows + (indices ? indices[row] : row) * n_columns;
  double magnitude = 0;
  for (int column = lane(); column < n_numeric; column += 32) {
    const double value = (values[column] - centre[column]) * scale;
    centred[row * n_columns + column] = float(max(-MAX_COORDINATE, min(value, MAX_COORDINATE)));
    magnitude += fabs(value) < MAX_COORDINATE ? Metric::screened(value) : infinity();
  }
  // A category code is stored as the bits of a normal float, so codes past 2^24 stay distinct.
  for (int column = n_numeric + lane(); column < n_columns; column += 32)
    centred[row * n_columns + column] = __int_as_float(int(values[column]) + (1 << 23));
  magnitude = warp_sum(magnitude);
  if (lane() != 0) return;
  const double slack = relative_error * (magnitude + (n_columns - n_numeric) * mismatch / 2) +
                       n_columns * UNDERFLOW_ERROR;
  biases[row] = magnitude < infinity() ? float((Metric::SCREEN_ADDS_NORMS ? magnitude : 0) - slack)
                                       : CLAMPED_ROW_BIAS;
  margins[row] = float(2 * slack);
}

// Float32 bounds on the defining sum s of two rows, which let a search skip nearly every pair.
//
// Rows are centred and scaled by a power of two, giving x and y. A row's *size* is the sum of
// `measure` over its columns: |x|^2 / 2, or |x|_1. With Z the two sizes added, the screen's
// estimate of measure(length) is
//
//     Euclidean   size(x) + size(y) - x.y          Manhattan   |x - y|_1
//
// Let u = 2^-24. Each of the d steps of the float32 sum errs by at most u times a partial sum,
// which is at most 2Z. Rounding x and y to float32 adds 4uZ, the few steps outside the loop 5uZ,
// and float64's own error in s less than d 2^-51 Z. The caller's `error`, (4d + 32)u, is about
// twice the total. Flushed subnormals, and terms of s that underflow, cost far under 2^-80 each.
//
// So each row gets a *slack* of error * size + d 2^-80. Its `low` is its part of the estimate less
// its slack, and its `width` is twice its slack. The *key* of a pair is low(y) + the screen's sum:
//
//     key + low(x)  <=  measure(length)  <=  key + low(x) + width(x) + width(y)
//
// Nominal columns are compared, not multiplied. Their mismatches add to the partial sums, so each
// row's slack also counts half a mismatch for every such column.
//
// A row too far from the centre for float32 gets bounds that say nothing, so it is always
// rechecked.
#include "sums.cuh"

constexpr double FAR = 0x1p30, FLUSHED = 0x1p-80;
constexpr float HOPELESSLY_LOW = -0x1p120f;

// A warp takes a row.
template <class Metric>
__global__ void centre_rows(const double* rows,    // (any, columns)
                            const int* picks,      // (count,) which of them, or null for the first
                            int count, int columns, int numeric, double mismatch,
                            const double* centre,  // (numeric,)
                            double scale, double error,
                            float* centred,        // (count, columns)
                            float* lows,           // (count,)
                            float* widths) {       // (count,)
  const i64 row = warp_in_grid();
  if (row >= count) return;
  const double* const own = rows + (picks ? picks[row] : row) * columns;
  double size = 0;
  for (int column = lane(); column < numeric; column += 32) {
    const double value = (own[column] - centre[column]) * scale;
    centred[row * columns + column] = float(max(-FAR, min(value, FAR)));
    size += fabs(value) < FAR ? Metric::measure(value) : infinity();
  }
  // Any two codes stay apart as the bits of a normal float, even past 2^24.
  for (int column = numeric + lane(); column < columns; column += 32)
    centred[row * columns + column] = __int_as_float(int(own[column]) + (1 << 23));
  size = warp_sum(size);
  if (lane() != 0) return;
  const double slack = error * (size + (columns - numeric) * mismatch / 2) + columns * FLUSHED;
  lows[row] = size < infinity() ? float((Metric::ADDS_SIZES ? size : 0) - slack) : HOPELESSLY_LOW;
  widths[row] = float(2 * slack);
}

// The sums over columns by which two rows are compared. Each struct adds one column's term.
//
// The *exact sum* of a pair decides the order of neighbours on every backend. It is the squared
// Euclidean or the Manhattan distance, added up in float64, in column order, with no fused
// multiply-add. The pair's *length* is the Euclidean or Manhattan distance itself.
#include "warp.cuh"

// The layout of a row whose columns are all numeric.
struct NumericColumns {
  static constexpr bool MIXED = false;
  int count;
};

// The layout of a row with `n_numeric` numeric columns followed by category codes. Two different
// codes add `mismatch` to the sum.
template <class T>
struct Columns {
  static constexpr bool MIXED = true;
  int count, n_numeric;
  T mismatch;

  __device__ T add_code(T sum, T a, T b) const { return a == b ? sum : sum + mismatch; }
};

// The exact Euclidean sum. The intrinsics forbid a fused multiply-add.
struct Squares {
  static __device__ double add(double sum, double a, double b) {
    return __dadd_rn(sum, __dmul_rn(a - b, a - b));
  }
};

// The same for matrices, where the last bit may differ between backends.
struct FusedSquares {
  template <class T>
  static __device__ T add(T sum, T a, T b) { return sum + (a - b) * (a - b); }
};

struct Absolutes {
  template <class T>
  static __device__ T add(T sum, T a, T b) { return sum + fabs(a - b); }
};

struct Products {
  template <class T>
  static __device__ T add(T sum, T a, T b) { return sum + a * b; }
};

struct NegatedProducts {
  static __device__ float add(float sum, float a, float b) { return sum - a * b; }
};

// Whether adding a term takes a single float32 instruction.
template <class Sum>
constexpr bool IS_ONE_INSTRUCTION = false;
template <>
constexpr bool IS_ONE_INSTRUCTION<NegatedProducts> = true;

// Counts the bits that are set in both words.
struct CommonBits {
  static __device__ unsigned add(unsigned sum, unsigned a, unsigned b) {
    return sum + __popc(a & b);
  }
};

// The exact sum of one pair. Consecutive columns of a row are STRIDE elements apart.
template <class Sum, int STRIDE = 1>
__device__ double exact_sum(const double* a, const double* b, Columns<double> columns) {
  double sum = 0;
  int column = 0;
#pragma unroll 2
  for (; column < columns.n_numeric; column++, a += STRIDE, b += STRIDE)
    sum = Sum::add(sum, *a, *b);
#pragma unroll 1
  for (; column < columns.count; column++, a += STRIDE, b += STRIDE)
    sum = columns.add_code(sum, *a, *b);
  return sum;
}

// A metric names its exact sum, and the float32 sum from which screen.cu bounds that cheaply.
// Those bounds are on `screened(length)`.
struct Euclidean {
  using Exact = Squares;
  using Screen = NegatedProducts;
  static constexpr bool SCREEN_ADDS_NORMS = true;
  static __device__ double length(double sum) { return sqrt(sum); }
  static __device__ double squared_length(double sum) { return sum; }
  template <class T>
  static __device__ T screened(T length) { return length * length / 2; }
};

struct Manhattan {
  using Exact = Absolutes;
  using Screen = Absolutes;
  static constexpr bool SCREEN_ADDS_NORMS = false;
  static __device__ double length(double sum) { return sum; }
  static __device__ double squared_length(double sum) { return __dmul_rn(sum, sum); }
  template <class T>
  static __device__ T screened(T length) { return fabs(length); }
};

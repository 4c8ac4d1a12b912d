// The sums over columns that a pair of rows can have. Each says how to add one column's term.
#include "warp.cuh"

// The columns of a row, all of them numeric.
struct Numeric {
  static constexpr bool MIXED = false;
  int count;
};

// The columns of a row. From `numeric` on they hold category numbers, whose term is `mismatch`
// where they differ.
template <class T>
struct Columns {
  static constexpr bool MIXED = true;
  int count, numeric;
  T mismatch;

  __device__ T add_code(T sum, T a, T b) const { return a == b ? sum : sum + mismatch; }
};

// The sum that defines Euclidean neighbours. The intrinsics forbid a fused multiply-add.
struct Squares {
  static __device__ double add(double sum, double a, double b) {
    return __dadd_rn(sum, __dmul_rn(a - b, a - b));
  }
};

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

// Whether a term is a single float32 instruction.
template <class Sum>
constexpr bool IS_LEAN = false;
template <>
constexpr bool IS_LEAN<NegatedProducts> = true;

struct CommonBits {
  static __device__ unsigned add(unsigned sum, unsigned a, unsigned b) {
    return sum + __popc(a & b);
  }
};

// One pair's defining sum. Each row's columns lie STRIDE apart.
template <class Sum, int STRIDE = 1>
__device__ double defining_sum(const double* a, const double* b, Columns<double> columns) {
  double sum = 0;
  int column = 0;
#pragma unroll 2
  for (; column < columns.numeric; column++, a += STRIDE, b += STRIDE) sum = Sum::add(sum, *a, *b);
#pragma unroll 1
  for (; column < columns.count; column++, a += STRIDE, b += STRIDE)
    sum = columns.add_code(sum, *a, *b);
  return sum;
}

// A metric is its defining sum and the float32 sum that screens for it (see screen.cu). The screen
// estimates `measure(length)`.
struct Euclidean {
  using Exact = Squares;
  using Screen = NegatedProducts;
  static constexpr bool ADDS_SIZES = true;
  static __device__ double length(double sum) { return sqrt(sum); }
  static __device__ double squared_length(double sum) { return sum; }
  template <class T>
  static __device__ T measure(T length) { return length * length / 2; }
};

struct Manhattan {
  using Exact = Absolutes;
  using Screen = Absolutes;
  static constexpr bool ADDS_SIZES = false;
  static __device__ double length(double sum) { return sum; }
  static __device__ double squared_length(double sum) { return __dmul_rn(sum, sum); }
  template <class T>
  static __device__ T measure(T length) { return fabs(length); }
};

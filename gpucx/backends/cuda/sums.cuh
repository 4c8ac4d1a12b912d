// The sums over columns that a pair of rows can have. Each says how to add one column's term.
#include "warp.cuh"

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

// A metric is its defining sum and the float32 sum that screens for it (see screen.cu). The screen
// estimates `measure(distance)`.
struct Euclidean {
  using Exact = Squares;
  using Screen = NegatedProducts;
  static constexpr bool ADDS_SIZES = true;
  static __device__ double distance(double sum) { return sqrt(sum); }
  template <class T>
  static __device__ T measure(T length) { return length * length / 2; }
};

struct Manhattan {
  using Exact = Absolutes;
  using Screen = Absolutes;
  static constexpr bool ADDS_SIZES = false;
  static __device__ double distance(double sum) { return sum; }
  template <class T>
  static __device__ T measure(T length) { return fabs(length); }
};

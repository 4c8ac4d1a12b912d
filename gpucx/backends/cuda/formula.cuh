// What turns a pair's sum into its distance or kernel value. The twin of backends/formulas.py.
#include "warp.cuh"

enum Kind { SQEUCLIDEAN, EUCLIDEAN, MANHATTAN, DOT, GRPF };

template <class T>
struct Formula {
  int kind;
  const T* terms;  // (count, 5): weight, rate, power, floor, exponent
  int count;

  __device__ T operator()(T sum) const {
    if (kind != GRPF) return kind == EUCLIDEAN ? sqrt(sum) : sum;
    T value = 0;
#pragma unroll 1
    for (const T* term = terms; term != terms + 5 * count; term += 5)
      value += term[0] * grpf(sum, term[1], term[2], term[3], term[4]);
    return value;
  }

  // (floor + (1 - floor) exp(-rate s^power))^exponent, exactly 1 at s = 0. All threads branch
  // alike.
  static __device__ T grpf(T s, T rate, T power, T floor, T exponent) {
    const T decay = -rate * (power == 1 ? s : exp(power * log(s)));
    // Repeated products would multiply the rounding error by a large exponent.
    if (exponent > 8 || exponent != int(exponent))
      return exp(exponent * log1p((1 - floor) * expm1(decay)));
    const T bell = exp(decay), base = bell + floor * (1 - bell);
    T value = base;
#pragma unroll 1
    for (int factors = int(exponent); factors > 1; factors--) value *= base;
    return value;
  }
};

// Turns a pair's sum over the columns into a distance or an SVM kernel value.
// backends/formulas.py defines the kinds and the coefficients.
#include "warp.cuh"

enum Kind { SQEUCLIDEAN, EUCLIDEAN, MANHATTAN, DOT, GRPF };

template <class T>
struct Formula {
  int kind;
  const T* terms;  // (n_terms, 5) for each GRPF kernel: weight, rate, power, floor, exponent
  int n_terms;

  __device__ T operator()(T sum) const {
    if (kind != GRPF) return kind == EUCLIDEAN ? sqrt(sum) : sum;
    T value = 0;
#pragma unroll 1
    for (const T* term = terms; term != terms + 5 * n_terms; term += 5)
      value += term[0] * grpf(sum, term[1], term[2], term[3], term[4]);
    return value;
  }

  // (floor + (1 - floor) exp(-rate s^power))^exponent for a squared distance s. It is exactly 1 at
  // s = 0. The branches depend on the coefficients only, so threads do not diverge.
  static __device__ T grpf(T s, T rate, T power, T floor, T exponent) {
    const T log_decay = -rate * (power == 1 ? s : exp(power * log(s)));
    // Repeated multiplication would magnify the rounding error when the exponent is large.
    if (exponent > 8 || exponent != int(exponent))
      return exp(exponent * log1p((1 - floor) * expm1(log_decay)));
    const T decay = exp(log_decay);
    const T base = decay + floor * (1 - decay);
    T value = base;
#pragma unroll 1
    for (int factors = int(exponent); factors > 1; factors--) value *= base;
    return value;
  }
};

// A query's *shortlist* holds its candidate neighbours: the rows with the lowest *keys*.
//
// In a float64 search, a key is the pair's exact sum (sums.cuh). Otherwise it comes from a
// *screen*, a cheap lower bound on that sum, in float32 (screen.cu) or float16 (tensor.cu).
#include "ranking.cuh"
#include "visibility.cuh"

// Rounding to float16 moves a row by at most this fraction of its norm, if nothing is subnormal.
constexpr double HALF_ROUNDING = 0x1p-11 + 0x1p-21;

// Converts between keys and exact sums. The screens' files define `biases` and `roundoffs`.
struct KeyConverter {
  const float* biases;     // (n_queries,), or null if keys are exact sums
  const float* roundoffs;  // (n_queries,) for the float16 screen, or null
  double sum_scale;        // converts an exact sum to the screen's units

  __device__ float bias(int query) const { return biases ? biases[query] : 0; }

  // An upper bound on the key of any row whose exact sum is at most `sum`.
  __device__ double max_key(int query, double sum) const {
    if (!roundoffs) return sum * sum_scale - bias(query);
    const double length = sqrt(2 * sum * sum_scale) * (1 + HALF_ROUNDING) + roundoffs[query];
    return length * length / 2 - bias(query);
  }

  // A lower bound on the exact sum of any row whose key is at least `key`.
  __device__ double min_sum(int query, double key) const {
    if (!roundoffs) return (key + bias(query)) / sum_scale;
    const double length =
        (sqrt(2 * max(key + bias(query), 0.0)) - roundoffs[query]) / (1 + HALF_ROUNDING);
    return length * fabs(length) / 2 / sum_scale;
  }
};

// The shortlists of a launch. Each query has one for each `blockIdx.y`, so that many blocks can
// split the rows between them when there are too few queries to keep the GPU busy.
template <class T>
struct Shortlists {
  Visibility visibility;
  KeyConverter converter;
  Ranking<T> rankings;  // (gridDim.y, n_queries)

  __device__ Ranking<T> for_query(int query) const {
    return rankings.at(i64(blockIdx.y) * visibility.n_queries + query);
  }

  // Empties a query's shortlist, and returns the entry that a row must sort before to enter it.
  __device__ Entry<T> reset(int query, double limit) const {
    const T key = T(converter.max_key(query, limit));
    for_query(query).reset(key);
    return {key, -1};
  }
};

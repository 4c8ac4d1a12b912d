// A query's *shortlist* holds the rows with the lowest keys. A key is a lower bound from a screen
// (screen.cu, tensor.cu) or, in the direct search, the defining sum itself.
#include "ranking.cuh"
#include "visibility.cuh"

// Rounding to float16 moves a row by at most this share of its length, if nothing is subnormal.
constexpr double HALF_ROUNDING = 0x1p-11 + 0x1p-21;

// Converts between keys and defining sums. With null `lows` they are the same thing.
struct Keys {
  const float* lows;   // (queries,)
  const float* blurs;  // (queries,) for the float16 screen, or null
  double unit;         // what a sum of 1 measures in the screen

  __device__ float low(int query) const { return lows ? lows[query] : 0; }

  // No row within this sum has a higher key.
  __device__ double of_sum(int query, double sum) const {
    if (!blurs) return sum * unit - low(query);
    const double length = sqrt(2 * sum * unit) * (1 + HALF_ROUNDING) + blurs[query];
    return length * length / 2 - low(query);
  }

  // No row with this key or a higher one has a lower sum.
  __device__ double to_sum(int query, double key) const {
    if (!blurs) return (key + low(query)) / unit;
    const double length = (sqrt(2 * max(key + low(query), 0.0)) - blurs[query]) / (1 + HALF_ROUNDING);
    return length * fabs(length) / 2 / unit;
  }
};

// Each query has one for each `blockIdx.y`, which is how a few queries fill the card.
template <class T>
struct Shortlists {
  Visibility visibility;
  Keys keys;
  Ranking<T> rankings;  // (splits, queries)

  __device__ Ranking<T> of(int query) const {
    return rankings.at(i64(blockIdx.y) * visibility.queries + query);
  }

  // Returns the entry that a row must beat.
  __device__ Entry<T> open(int query, double limit) const {
    const T key = T(keys.of_sum(query, limit));
    of(query).open(key);
    return {key, -1};
  }
};

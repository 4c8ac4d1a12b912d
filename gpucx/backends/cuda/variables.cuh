// SVM duals laid end to end, as in backends/variables.py, and what a round reports on each.
#include "warp.cuh"

enum Report { GAP, MOVABLE, STEPS, MOVED, REPORTED };

struct Variables {
  double* state;  // (5, total)
  i64 total;

  __device__ double& beta(i64 at) const { return state[at]; }
  __device__ double& gradient(i64 at) const { return state[total + at]; }
  __device__ double lower(i64 at) const { return state[2 * total + at]; }
  __device__ double upper(i64 at) const { return state[3 * total + at]; }
  __device__ double ridge(i64 at) const { return state[4 * total + at]; }

  __device__ double rising(i64 at) const {
    const double own = gradient(at);
    return beta(at) < upper(at) ? own : -infinity();
  }
  __device__ double falling(i64 at) const {
    const double own = gradient(at);
    return beta(at) > lower(at) ? own : infinity();
  }
};

// An integer that sorts as the number does. Integers are the quicker to compare across a warp.
__device__ inline u64 ordered(double value) {
  const u64 bits = __double_as_longlong(value);
  return bits >> 63 ? ~bits : bits | 1ull << 63;
}

// The first lane with the highest key.
__device__ inline int best_lane(u64 key) {
  const bool high = unsigned(key >> 32) == warp_max(unsigned(key >> 32));
  const unsigned low = warp_max(high ? unsigned(key) : 0u);
  return __ffs(__ballot_sync(WHOLE_WARP, high && unsigned(key) == low)) - 1;
}

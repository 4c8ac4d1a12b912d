// The variables of several SVM dual problems, concatenated as in backends/duals.py.
#include "warp.cuh"

// What a round of the solver reports on each problem: its optimality gap, how many variables could
// still improve it, how many SMO steps were taken, and how many variables those changed.
enum Report { GAP, N_MOVABLE, N_STEPS, N_CHANGED, REPORT_SIZE };

struct Variables {
  double* state;  // (5, count)
  i64 count;

  __device__ double& beta(i64 i) const { return state[i]; }
  __device__ double& gradient(i64 i) const { return state[count + i]; }
  __device__ double lower(i64 i) const { return state[2 * count + i]; }
  __device__ double upper(i64 i) const { return state[3 * count + i]; }
  __device__ double ridge(i64 i) const { return state[4 * count + i]; }

  // The gradient if the variable can increase, or else -infinity.
  __device__ double up_gradient(i64 i) const {
    const double value = gradient(i);
    return beta(i) < upper(i) ? value : -infinity();
  }
  // The gradient if the variable can decrease, or else infinity.
  __device__ double down_gradient(i64 i) const {
    const double value = gradient(i);
    return beta(i) > lower(i) ? value : infinity();
  }
};

// An integer that sorts in the same order as `value`. Integers compare faster across a warp.
__device__ inline u64 sort_key(double value) {
  const u64 bits = __double_as_longlong(value);
  return bits >> 63 ? ~bits : bits | 1ull << 63;
}

// The first lane with the highest key.
__device__ inline int warp_argmax(u64 key) {
  const bool has_max_high_word = unsigned(key >> 32) == warp_max(unsigned(key >> 32));
  const unsigned max_low_word = warp_max(has_max_high_word ? unsigned(key) : 0u);
  return __ffs(__ballot_sync(WHOLE_WARP, has_max_high_word && unsigned(key) == max_low_word)) - 1;
}

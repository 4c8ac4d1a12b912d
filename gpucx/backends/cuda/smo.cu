// Sequential minimal optimisation with second-order selection (Fan, Chen and Lin, 2005), on many
// working sets at once. Each thread block takes one set.
//
// A thread keeps four variables in registers from the first step to the last. Each step needs two
// block-wide argmaxes, with one barrier each. The first finds i, the variable with the highest
// gradient among those that can increase. The second finds the j that gains most with it:
//
//     gain = slope^2 / curvature,   slope = g_i - g_j,   curvature = K_ii + K_jj - 2 K_ij.
//
// Any j with a positive slope is a valid choice, so it is safe to compare the gains' square roots,
// in float32. The argmax returns all that other threads need to know about the chosen variable, so
// nothing else goes through shared memory.
#include "variables.cuh"

constexpr int PER_THREAD = 4;  // variables
constexpr double MIN_CURVATURE = 1e-12;

struct alignas(16) Candidate {
  double slope;      // for i, its gradient
  double curvature;  // for i, K_ii
  double max_move;   // the distance to its bound
  int variable;
};

// Each warp's best candidate, in shared memory.
struct WarpBests {
  u64 keys[WARPS];
  Candidate candidates[WARPS];
};

// The block's candidate with the highest key. `flag` becomes true if it was true in any thread.
// The two calls of a step use separate `bests`, so the barrier of each also protects the other's.
__device__ inline Candidate block_argmax(u64 key, Candidate candidate, WarpBests& bests,
                                         bool& flag) {
  if (warp_argmax(key) == lane()) bests.keys[warp()] = key, bests.candidates[warp()] = candidate;
  flag = __syncthreads_or(flag);
  return bests.candidates[warp_argmax(32 * lane() < blockDim.x ? bests.keys[lane()] : 0)];
}

// A block must have enough whole warps for the largest set. The variables that changed are listed
// in order in `sources` and `weights`, from which kernel_values.cu updates the whole gradient.
__global__ void __launch_bounds__(THREADS)
    smo(const i64* set_offsets,     // (sets + 1,)
        const i64* set_ends,        // (sets,) equal to the offset if the problem is already solved
        const int* members,         // each set's indices among the variables
        const int* member_rows,     // their rows of the kernel matrix
        const i64* matrix_offsets,  // (sets,)
        double* matrices,           // each set's submatrix of K; this kernel adds the ridge
        double* state, i64 n_variables,
        const double* tolerances,   // (sets,)
        int max_steps,
        int* sources, double* weights, i64* source_ends,  // laid out like the sets
        double* reports) {          // (sets, REPORT_SIZE)
  __shared__ WarpBests bests_for_i;
  __shared__ WarpBests bests_for_j;
  __shared__ int changed_counts[PER_THREAD * WARPS];
  const Variables variables{state, n_variables};
  const i64 first = set_offsets[blockIdx.x];
  const int size = set_ends[blockIdx.x] - first;
  const double tolerance = tolerances[blockIdx.x];
  double* const K = matrices + matrix_offsets[blockIdx.x];
  const auto variable = [](int slot) { return int(slot * blockDim.x + threadIdx.x); };

  // Slots past the end of the set get lower = upper, so they are never chosen.
  double beta[PER_THREAD] = {}, gradient[PER_THREAD] = {};
  double lower[PER_THREAD] = {}, upper[PER_THREAD] = {};
  double diagonal[PER_THREAD] = {};
#pragma unroll
  for (int slot = 0; slot < PER_THREAD; slot++) {
    const int t = variable(slot);
    if (t >= size) continue;
    const int index = members[first + t];
    beta[slot] = variables.beta(index);
    gradient[slot] = variables.gradient(index);
    lower[slot] = variables.lower(index);
    upper[slot] = variables.upper(index);
    diagonal[slot] = K[t * size + t] += variables.ridge(index);
  }

  int n_steps = 0;
  for (; n_steps < max_steps; n_steps++) {
    Candidate i{-infinity(), 0, 0, 0}, j = i;
#pragma unroll
    for (int slot = 0; slot < PER_THREAD; slot++)
      if (beta[slot] < upper[slot] && gradient[slot] > i.slope)
        i = {gradient[slot], diagonal[slot], upper[slot] - beta[slot], variable(slot)};
    bool can_increase = i.slope > -infinity();
    i = block_argmax(sort_key(i.slope), i, bests_for_i, can_increase);
    if (!can_increase) break;

    const double* const row_i = K + i.variable * size;
    double K_i[PER_THREAD];
#pragma unroll
    for (int slot = 0; slot < PER_THREAD; slot++) K_i[slot] = row_i[min(variable(slot), size - 1)];
    bool violated = false;
    unsigned best_key = 0;
#pragma unroll
    for (int slot = 0; slot < PER_THREAD; slot++) {
      const double slope = i.slope - gradient[slot];
      const double curvature = i.curvature + diagonal[slot] - 2 * K_i[slot];
      const float gain = float(slope) * rsqrtf(max(float(curvature), float(MIN_CURVATURE)));
      const bool can_decrease = beta[slot] > lower[slot] && slope > 0;
      violated |= can_decrease && slope >= tolerance;
      if (!can_decrease || __float_as_uint(gain) < best_key) continue;
      best_key = __float_as_uint(gain) + 1;
      j = {slope, curvature, beta[slot] - lower[slot], variable(slot)};
    }
    j = block_argmax(best_key, j, bests_for_j, violated);
    if (!violated) break;

    const double* const row_j = K + j.variable * size;
    double K_j[PER_THREAD];
#pragma unroll
    for (int slot = 0; slot < PER_THREAD; slot++) K_j[slot] = row_j[min(variable(slot), size - 1)];
    const double move = min(j.slope / max(j.curvature, MIN_CURVATURE), min(i.max_move, j.max_move));
#pragma unroll
    for (int slot = 0; slot < PER_THREAD; slot++) {
      const int t = variable(slot);
      gradient[slot] -= move * (K_i[slot] - K_j[slot]);
      // A variable that reaches its bound is set to it exactly.
      if (t == i.variable) beta[slot] = move == i.max_move ? upper[slot] : beta[slot] + move;
      if (t == j.variable) beta[slot] = move == j.max_move ? lower[slot] : beta[slot] - move;
    }
  }

  // Count the changed variables of each warp and slot, then write them out without gaps.
  const int n_warps = blockDim.x / 32;
  double change[PER_THREAD];
#pragma unroll
  for (int slot = 0; slot < PER_THREAD; slot++) {
    const int t = variable(slot);
    change[slot] = t < size ? beta[slot] - variables.beta(members[first + t]) : 0;
    const unsigned changed = __ballot_sync(WHOLE_WARP, change[slot] != 0);
    if (lane() == 0) changed_counts[slot * n_warps + warp()] = __popc(changed);
  }
  __syncthreads();
  const int lane_count = lane() < PER_THREAD * n_warps ? changed_counts[lane()] : 0;
  const int n_changed = warp_sum(lane_count);
#pragma unroll
  for (int slot = 0; slot < PER_THREAD; slot++) {
    const unsigned changed = __ballot_sync(WHOLE_WARP, change[slot] != 0);
    const int n_before = warp_sum(lane() < slot * n_warps + warp() ? lane_count : 0);
    if (change[slot] == 0) continue;
    const i64 destination = first + n_before + __popc(changed & ((1u << lane()) - 1));
    const int index = members[first + variable(slot)];
    variables.beta(index) = beta[slot];
    variables.gradient(index) -= variables.ridge(index) * change[slot];
    sources[destination] = member_rows[first + variable(slot)];
    weights[destination] = -change[slot];
  }
  if (threadIdx.x != 0) return;
  source_ends[blockIdx.x] = first + n_changed;
  reports[blockIdx.x * REPORT_SIZE + N_STEPS] = n_steps;
  reports[blockIdx.x * REPORT_SIZE + N_CHANGED] = n_changed;
}

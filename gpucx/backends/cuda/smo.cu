// Second-order SMO (Fan, Chen and Lin, 2005) on many working sets at once, a block for each.
//
// A thread keeps four variables in registers from the first step to the last. A step is two
// elections with one barrier each: of i, the highest gradient that can rise, then of the j that
// gains most,
//
//     gain = slope^2 / curvature,   slope = g_i - g_j,   curvature = K_ii + K_jj - 2 K_ij.
//
// Any j with a positive slope is a valid choice, so gains are compared in float32, by their square
// roots. Each winner brings along what the others need from it, so nothing else is shared.
#include "variables.cuh"

constexpr int OWNED = 4;  // variables of a thread
constexpr double LEAST_CURVATURE = 1e-12;

struct alignas(16) Candidate {
  double slope;      // for i, its gradient
  double curvature;  // for i, K_ii
  double room;       // how far it can move
  int variable;
};

struct Finalists {
  u64 keys[WARPS];
  Candidate candidates[WARPS];
};

// The candidate with the highest key; `vote` becomes whether any thread voted. The two elections
// use separate `finalists`, so each one's barrier also protects the other's.
__device__ inline Candidate elect(u64 key, Candidate own, Finalists& finalists, bool& vote) {
  if (best_lane(key) == lane()) finalists.keys[warp()] = key, finalists.candidates[warp()] = own;
  vote = __syncthreads_or(vote);
  return finalists.candidates[best_lane(32 * lane() < blockDim.x ? finalists.keys[lane()] : 0)];
}

// Blocks are whole warps, enough for the largest set. The variables that moved are listed, in
// order, as the sources that update the gradient.
__global__ void __launch_bounds__(THREADS)
    smo(const i64* set_offsets,     // (sets + 1,)
        const i64* set_ends,        // (sets,) at its start for a problem that is solved
        const int* members,         // places among the variables
        const int* member_rows,     // and in the kernel matrix
        const i64* matrix_offsets,  // (sets,)
        double* matrices,           // each set's own square of K; the ridge is added here
        double* state, i64 total,
        const double* tolerances,   // (sets,)
        int max_steps,
        int* sources, double* weights, i64* source_ends,  // laid out like the sets
        double* reports) {          // (sets, REPORTED)
  __shared__ Finalists risers;
  __shared__ Finalists fallers;
  __shared__ int moved_in[OWNED * WARPS];
  const Variables variables{state, total};
  const i64 first = set_offsets[blockIdx.x];
  const int size = set_ends[blockIdx.x] - first;
  const double tolerance = tolerances[blockIdx.x];
  double* const K = matrices + matrix_offsets[blockIdx.x];
  const auto variable = [](int slot) { return int(slot * blockDim.x + threadIdx.x); };

  // Slots past the end get an empty box, so they are never chosen.
  double beta[OWNED] = {}, gradient[OWNED] = {}, lower[OWNED] = {}, upper[OWNED] = {};
  double diagonal[OWNED] = {};
#pragma unroll
  for (int slot = 0; slot < OWNED; slot++) {
    const int t = variable(slot);
    if (t >= size) continue;
    const int at = members[first + t];
    beta[slot] = variables.beta(at), gradient[slot] = variables.gradient(at);
    lower[slot] = variables.lower(at), upper[slot] = variables.upper(at);
    diagonal[slot] = K[t * size + t] += variables.ridge(at);
  }

  int steps = 0;
  for (; steps < max_steps; steps++) {
    Candidate i{-infinity(), 0, 0, 0}, j = i;
#pragma unroll
    for (int slot = 0; slot < OWNED; slot++)
      if (beta[slot] < upper[slot] && gradient[slot] > i.slope)
        i = {gradient[slot], diagonal[slot], upper[slot] - beta[slot], variable(slot)};
    bool can_rise = i.slope > -infinity();
    i = elect(ordered(i.slope), i, risers, can_rise);
    if (!can_rise) break;

    const double* const row_i = K + i.variable * size;
    double with_i[OWNED];
#pragma unroll
    for (int slot = 0; slot < OWNED; slot++) with_i[slot] = row_i[min(variable(slot), size - 1)];
    bool violated = false;
    unsigned best = 0;
#pragma unroll
    for (int slot = 0; slot < OWNED; slot++) {
      const double slope = i.slope - gradient[slot];
      const double curvature = i.curvature + diagonal[slot] - 2 * with_i[slot];
      const float gain = float(slope) * rsqrtf(max(float(curvature), float(LEAST_CURVATURE)));
      const bool can_fall = beta[slot] > lower[slot] && slope > 0;
      violated |= can_fall && slope >= tolerance;
      if (!can_fall || __float_as_uint(gain) < best) continue;
      best = __float_as_uint(gain) + 1;
      j = {slope, curvature, beta[slot] - lower[slot], variable(slot)};
    }
    j = elect(best, j, fallers, violated);
    if (!violated) break;

    const double* const row_j = K + j.variable * size;
    double with_j[OWNED];
#pragma unroll
    for (int slot = 0; slot < OWNED; slot++) with_j[slot] = row_j[min(variable(slot), size - 1)];
    const double move = min(j.slope / max(j.curvature, LEAST_CURVATURE), min(i.room, j.room));
#pragma unroll
    for (int slot = 0; slot < OWNED; slot++) {
      const int t = variable(slot);
      gradient[slot] -= move * (with_i[slot] - with_j[slot]);
      if (t == i.variable) beta[slot] = move == i.room ? upper[slot] : beta[slot] + move;
      if (t == j.variable) beta[slot] = move == j.room ? lower[slot] : beta[slot] - move;
    }
  }

  const int warps = blockDim.x / 32;
  double change[OWNED];
#pragma unroll
  for (int slot = 0; slot < OWNED; slot++) {
    const int t = variable(slot);
    change[slot] = t < size ? beta[slot] - variables.beta(members[first + t]) : 0;
    const unsigned moved = __ballot_sync(WHOLE_WARP, change[slot] != 0);
    if (lane() == 0) moved_in[slot * warps + warp()] = __popc(moved);
  }
  __syncthreads();
  const int own_count = lane() < OWNED * warps ? moved_in[lane()] : 0, count = warp_sum(own_count);
#pragma unroll
  for (int slot = 0; slot < OWNED; slot++) {
    const unsigned moved = __ballot_sync(WHOLE_WARP, change[slot] != 0);
    const int before = warp_sum(lane() < slot * warps + warp() ? own_count : 0);
    if (change[slot] == 0) continue;
    const i64 place = first + before + __popc(moved & ((1u << lane()) - 1));
    const int at = members[first + variable(slot)];
    variables.beta(at) = beta[slot];
    variables.gradient(at) -= variables.ridge(at) * change[slot];
    sources[place] = member_rows[first + variable(slot)], weights[place] = -change[slot];
  }
  if (threadIdx.x != 0) return;
  source_ends[blockIdx.x] = first + count;
  reports[blockIdx.x * REPORTED + STEPS] = steps, reports[blockIdx.x * REPORTED + MOVED] = count;
}

// Second-order SMO (Fan, Chen and Lin, 2005) on many working sets at once, a block for each.
//
// A thread keeps four variables in registers from the first step to the last. A step is two
// elections with one barrier each: of i, the highest gradient that can rise, then of the j that
// gains most,
//
//     gain = slope^2 / curvature,   slope = g_i - g_j,   curvature = K_ii + K_jj - 2 K_ij.
//
// Each winner brings along what the others need from it, so nothing else is shared.
#include "warp.cuh"

constexpr int OWNED = 4;  // variables of a thread
constexpr double LEAST_CURVATURE = 1e-12;

struct Candidate {
  double score;
  double reach;  // how far it can move, or for j how far it should
  int variable;

  __device__ bool beats(double other_score, int other_variable) const {
    return score > other_score || (score == other_score && variable < other_variable);
  }
};

// The best of every thread's candidate; `vote` becomes whether any thread voted. The two elections
// use separate `finalists`, so each one's barrier also protects the other's.
__device__ inline Candidate elect(Candidate own, Candidate* finalists, bool& vote) {
  Candidate best = own;
  for (int distance = 16; distance; distance /= 2) {
    const double score = __shfl_xor_sync(WHOLE_WARP, best.score, distance);
    const int variable = __shfl_xor_sync(WHOLE_WARP, best.variable, distance);
    if (!best.beats(score, variable)) best.score = score, best.variable = variable;
  }
  if (best.variable == own.variable) finalists[warp()] = own;
  vote = __syncthreads_or(vote);
  best = finalists[0];
  for (int other = 1; other < blockDim.x / 32; other++)
    if (finalists[other].beats(best.score, best.variable)) best = finalists[other];
  return best;
}

// Blocks are whole warps, enough for the largest set.
__global__ void __launch_bounds__(THREADS)
    smo(const i64* offsets,         // (sets + 1,)
        const i64* matrix_offsets,  // (sets + 1,)
        double* matrices,           // each set's own square of K; the ridge is added here
        const double* state,        // (5, total): beta, gradient, lower, upper, ridge
        const double* tolerances,   // (sets,)
        i64 max_steps,
        double* result) {           // (total + sets,): the new beta, then each set's steps
  __shared__ Candidate risers[WARPS];
  __shared__ Candidate fallers[WARPS];
  const i64 first = offsets[blockIdx.x], total = offsets[gridDim.x];
  const int size = offsets[blockIdx.x + 1] - first;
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
    const double* const own = state + first + t;
    beta[slot] = own[0], gradient[slot] = own[total];
    lower[slot] = own[2 * total], upper[slot] = own[3 * total];
    diagonal[slot] = K[t * size + t] += own[4 * total];
  }

  i64 steps = 0;
  for (; steps < max_steps; steps++) {
    Candidate i{-infinity(), 0, variable(0)}, j = i;
#pragma unroll
    for (int slot = 0; slot < OWNED; slot++)
      if (beta[slot] < upper[slot] && gradient[slot] > i.score)
        i = {gradient[slot], upper[slot] - beta[slot], variable(slot)};
    bool can_rise = i.score > -infinity();
    i = elect(i, risers, can_rise);
    if (!can_rise) break;

    const double* const row_i = K + i.variable * size;
    double with_i[OWNED];
#pragma unroll
    for (int slot = 0; slot < OWNED; slot++) with_i[slot] = row_i[min(variable(slot), size - 1)];
    bool violated = false;
#pragma unroll
    for (int slot = 0; slot < OWNED; slot++) {
      const double slope = i.score - gradient[slot];
      const double curvature = row_i[i.variable] + diagonal[slot] - 2 * with_i[slot];
      const double ideal = slope / max(curvature, LEAST_CURVATURE);
      if (!(beta[slot] > lower[slot] && slope > 0)) continue;
      violated |= slope >= tolerance;
      if (slope * ideal > j.score)
        j = {slope * ideal, min(ideal, beta[slot] - lower[slot]), variable(slot)};
    }
    j = elect(j, fallers, violated);
    if (!violated) break;

    const double* const row_j = K + j.variable * size;
    const double move = min(i.reach, j.reach);
#pragma unroll
    for (int slot = 0; slot < OWNED; slot++) {
      const int t = variable(slot);
      gradient[slot] -= move * (with_i[slot] - row_j[min(t, size - 1)]);
      if (t == i.variable) beta[slot] = move == i.reach ? upper[slot] : beta[slot] + move;
      if (t == j.variable)
        beta[slot] = move == beta[slot] - lower[slot] ? lower[slot] : beta[slot] - move;
    }
  }

#pragma unroll
  for (int slot = 0; slot < OWNED; slot++)
    if (variable(slot) < size) result[first + variable(slot)] = beta[slot];
  if (threadIdx.x == 0) result[total + blockIdx.x] = steps;
}

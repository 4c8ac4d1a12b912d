// The steps of an SVM solver round that follow SMO (smo.cu): choosing each problem's next working
// set, and measuring how far the problem is from its optimum.
#include "variables.cuh"

constexpr int BUCKETS = 256;
constexpr int PICKS = 4;           // variables that each bucket gives to a working set
constexpr int SAMPLE_SIZE = 4096;  // variables from which the number of movable ones is estimated

// Chooses the working sets of the problems that are too large to be solved whole.
//
// Ranking all of a problem's variables would need a sort. Instead they are dealt into buckets, and
// one warp picks four from each. The first two violate the optimality conditions most, one in each
// direction. The other two are free variables that joined the set last round, which keeps the sets
// from oscillating, or else the next worst violators. `blockIdx.y` selects the problem.
__global__ void choose_working_sets(const int* problems,  // (gridDim.y,)
                                    const i64* offsets, const i64* set_offsets,
                                    const int* rows, double* state, i64 n_variables,
                                    int* members,      // each set's indices among the variables
                                    int* member_rows,  // their rows of the kernel matrix
                                    int* is_new) {     // whether each has just joined its set
  const int problem = problems[blockIdx.y];
  const int bucket = warp_in_grid();
  const Variables variables{state, n_variables};
  const i64 first_slot = set_offsets[problem] + PICKS * bucket;
  int joined[PICKS], picked[PICKS];
#pragma unroll
  for (int i = 0; i < PICKS; i++) {
    joined[i] = is_new[first_slot + i] ? members[first_slot + i] : -1;
    picked[i] = -1;
  }
  const auto contains = [](const int (&list)[PICKS], int index) {
    return list[0] == index || list[1] == index || list[2] == index || list[3] == index;
  };
  __syncwarp();

#pragma unroll
  for (int pick = 0; pick < PICKS; pick++) {
    u64 best_key = 0;
    int best_index = -1;
#pragma unroll 4
    for (i64 index = offsets[problem] + bucket + BUCKETS * lane(); index < offsets[problem + 1];
         index += 32 * BUCKETS) {
      const double up = variables.up_gradient(index), down = variables.down_gradient(index);
      const bool stays = pick >= 2 && up == down && contains(joined, index);  // equal if free
      const u64 key = max(sort_key(stays ? infinity() : pick % 2 ? -down : up), 1ull);
      if (key > best_key && !contains(picked, index)) best_key = key, best_index = index;
    }
    picked[pick] = __shfl_sync(WHOLE_WARP, best_index, warp_argmax(best_key));
    if (lane() != 0) continue;
    members[first_slot + pick] = picked[pick];
    member_rows[first_slot + pick] = rows[picked[pick]];
    is_new[first_slot + pick] = !contains(joined, picked[pick]);
  }
}

// Reports each problem's optimality gap, and an estimate of how many variables could still improve
// it. The gap needs only the next working set, which holds the worst violators. Each block takes
// one problem.
__global__ void measure_gaps(const i64* offsets, const i64* set_offsets, const int* members,
                             double* state, i64 n_variables,
                             double* reports) {  // (problems, REPORT_SIZE)
  __shared__ double highs[WARPS];
  __shared__ double lows[WARPS];
  __shared__ int counts[WARPS];
  const Variables variables{state, n_variables};
  double highest = -infinity(), lowest = infinity();
  for (i64 slot = set_offsets[blockIdx.x] + threadIdx.x; slot < set_offsets[blockIdx.x + 1];
       slot += THREADS) {
    const int index = members[slot];
    const bool finite = fabs(variables.gradient(index)) < infinity();
    highest = max(highest, finite ? variables.up_gradient(index) : infinity());
    lowest = min(lowest, finite ? variables.down_gradient(index) : -infinity());
  }
  highest = warp_max(highest), lowest = -warp_max(-lowest);
  if (lane() == 0) highs[warp()] = highest, lows[warp()] = lowest;
  __syncthreads();
  highest = warp_max(highs[lane() % WARPS]), lowest = -warp_max(-lows[lane() % WARPS]);

  const i64 first = offsets[blockIdx.x];
  const i64 size = offsets[blockIdx.x + 1] - first;
  const int n_sampled = min(size, i64(SAMPLE_SIZE));
  int count = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < n_sampled; i += THREADS) {
    // An evenly spaced sample could hit only one class if the classes alternate, so jitter it.
    const i64 jitter = size * (i * 2654435761u >> 24) / 256;
    const i64 index = first + (n_sampled == size ? i : (i * size + jitter) / SAMPLE_SIZE);
    count += variables.up_gradient(index) > lowest || variables.down_gradient(index) < highest;
  }
  count = warp_sum(count);
  if (lane() == 0) counts[warp()] = count;
  __syncthreads();
  count = warp_sum<WARPS>(counts[lane() % WARPS]);
  if (threadIdx.x != 0) return;
  reports[blockIdx.x * REPORT_SIZE + GAP] = highest - lowest;
  reports[blockIdx.x * REPORT_SIZE + N_MOVABLE] = count * size / n_sampled;
}

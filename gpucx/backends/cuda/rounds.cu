// What surrounds SMO in a round: choosing each problem's next working set, and surveying it.
#include "variables.cuh"

constexpr int BUCKETS = 256, PICKS = 4;  // a full working set has PICKS from each bucket
constexpr int SURVEYED = 4096;

// Ranking all of a problem's variables would take a sort. Instead they are spread over buckets, and
// a warp picks from each the worst offender of either kind, and then two more: free variables that
// joined last time if there are any, else the next worst. The grid's y counts the large problems.
__global__ void choose_sets(const int* problems,  // those with more variables than a set holds
                            const i64* offsets, const i64* set_offsets,
                            const int* rows, double* state, i64 total,
                            int* members,         // (set_offsets[last],) places among the variables
                            int* member_rows,     // the same, in the kernel matrix
                            int* fresh) {         // whether each has just joined
  const int problem = problems[blockIdx.y], bucket = warp_in_grid();
  const Variables variables{state, total};
  const i64 slots = set_offsets[problem] + PICKS * bucket;
  int joined[PICKS], picked[PICKS];
#pragma unroll
  for (int i = 0; i < PICKS; i++) joined[i] = fresh[slots + i] ? members[slots + i] : -1, picked[i] = -1;
  const auto among = [](const int (&list)[PICKS], int at) {
    return list[0] == at || list[1] == at || list[2] == at || list[3] == at;
  };
  __syncwarp();

#pragma unroll
  for (int pick = 0; pick < PICKS; pick++) {
    u64 best = 0;
    int own = -1;
#pragma unroll 4
    for (i64 at = offsets[problem] + bucket + BUCKETS * lane(); at < offsets[problem + 1];
         at += 32 * BUCKETS) {
      const double rising = variables.rising(at), falling = variables.falling(at);
      const bool kept = pick >= 2 && rising == falling && among(joined, at);
      const u64 key = max(ordered(kept ? infinity() : pick % 2 ? -falling : rising), 1ull);
      if (key > best && !among(picked, at)) best = key, own = at;
    }
    picked[pick] = __shfl_sync(WHOLE_WARP, own, best_lane(best));
    if (lane() != 0) continue;
    members[slots + pick] = picked[pick], member_rows[slots + pick] = rows[picked[pick]];
    fresh[slots + pick] = !among(joined, picked[pick]);
  }
}

// Each problem's gap, from its next working set, and about how many of its variables can move,
// from a sample. A block takes a problem.
__global__ void survey(const i64* offsets, const i64* set_offsets, const int* members,
                       double* state, i64 total,
                       double* reports) {  // (problems, REPORTED)
  __shared__ double highs[WARPS];
  __shared__ double lows[WARPS];
  __shared__ int counts[WARPS];
  const Variables variables{state, total};
  double highest = -infinity(), lowest = infinity();
  for (i64 slot = set_offsets[blockIdx.x] + threadIdx.x; slot < set_offsets[blockIdx.x + 1];
       slot += THREADS) {
    const int at = members[slot];
    const bool finite = fabs(variables.gradient(at)) < infinity();
    highest = max(highest, finite ? variables.rising(at) : infinity());
    lowest = min(lowest, finite ? variables.falling(at) : -infinity());
  }
  highest = warp_max(highest), lowest = -warp_max(-lowest);
  if (lane() == 0) highs[warp()] = highest, lows[warp()] = lowest;
  __syncthreads();
  highest = warp_max(highs[lane() % WARPS]), lowest = -warp_max(-lows[lane() % WARPS]);

  const i64 first = offsets[blockIdx.x], size = offsets[blockIdx.x + 1] - first;
  const int sample = min(size, i64(SURVEYED));
  int count = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < sample; i += THREADS) {
    // Anywhere within its stretch, or the sample could fall in step with alternating classes.
    const i64 jitter = size * (i * 2654435761u >> 24) / 256;
    const i64 at = first + (sample == size ? i : (i * size + jitter) / SURVEYED);
    count += variables.rising(at) > lowest || variables.falling(at) < highest;
  }
  count = warp_sum(count);
  if (lane() == 0) counts[warp()] = count;
  __syncthreads();
  count = warp_sum<WARPS>(counts[lane() % WARPS]);
  if (threadIdx.x != 0) return;
  reports[blockIdx.x * REPORTED + GAP] = highest - lowest;
  reports[blockIdx.x * REPORTED + MOVABLE] = count * size / sample;
}

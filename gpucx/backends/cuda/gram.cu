// What the SVM solver needs of a kernel matrix, stored or computed: each working set's own square
// of it, and weighted sums of its rows. Problems lie end to end, and one launch serves them all.
#include "formula.cuh"
#include "tile.cuh"

// The problem whose run holds `item`. Runs may be empty.
__device__ inline int problem_of(i64 item, const i64* offsets, int problems) {
  int low = 0, high = problems;
  while (high - low > 1) {
    const int middle = (low + high) / 2;
    (offsets[middle] <= item ? low : high) = middle;
  }
  return low;
}

// A warp takes one line of one square.
__global__ void gather_squares(const double* K, i64 n,     // (n, n)
                               const int* rows,            // (offsets[problems],)
                               const i64* offsets,         // (problems + 1,)
                               const i64* matrix_offsets,  // (problems + 1,)
                               int problems, double* matrices) {
  const i64 item = warp_in_grid();
  if (item >= offsets[problems]) return;
  const int problem = problem_of(item, offsets, problems);
  const i64 first = offsets[problem], size = offsets[problem + 1] - first;
  double* const line = matrices + matrix_offsets[problem] + (item - first) * size;
  for (int at = lane(); at < size; at += 32) line[at] = K[rows[item] * n + rows[first + at]];
}

// A thread takes a target.
__global__ void combine_stored(const double* K, i64 n,
                               const int* targets, const i64* target_offsets,
                               const int* sources, const i64* source_offsets, const double* weights,
                               int problems, double* out) {  // (targets,) added to
  const i64 item = thread_in_grid();
  if (item >= target_offsets[problems]) return;
  const int problem = problem_of(item, target_offsets, problems);
  const double* const column = K + targets[item];
  double sum = 0;
#pragma unroll 8
  for (i64 at = source_offsets[problem]; at < source_offsets[problem + 1]; at++)
    sum += weights[at] * column[sources[at] * n];
  out[item] += sum;
}

// The tile loop over many problems: each query meets only the rows of its own.
struct OwnRows : EveryPair<double> {
  static constexpr int HEIGHT = Tile<double>::HEIGHT;
  struct Run {
    int problem, first, end;
  };
  Formula<double> formula;
  const Run* runs;  // (HEIGHT,) in shared memory
  Walk walk;        // this block's share of the panels that any of its queries needs

  __device__ OwnRows(Formula<double> formula, const i64* query_offsets, const i64* row_offsets,
                     int problems)
      : formula(formula) {
    __shared__ Run of_block[Tile<double>::QUERIES];
    const int first = Tile<double>::first_of_block();
    const int count = min(i64(Tile<double>::QUERIES), query_offsets[problems] - first);
    if (threadIdx.x < Tile<double>::QUERIES) {
      const int problem = problem_of(first + threadIdx.x, query_offsets, problems);
      const int end = threadIdx.x < count ? row_offsets[problem + 1] : 0;
      of_block[threadIdx.x] = {problem, int(row_offsets[problem]), end};
    }
    __syncthreads();
    runs = of_block + warp() * HEIGHT;
    const int panel = of_block[0].first / PANEL + blockIdx.y, splits = gridDim.y;
    walk = {panel, parts(parts(of_block[count - 1].end, PANEL) - panel, splits), splits};
  }

  __device__ bool meets(int i, int row) const { return runs[i].first <= row && row < runs[i].end; }
};

struct StoreSquares : OwnRows {
  const i64* matrix_offsets;
  double* matrices;

  __device__ void take(Tile<double>::Strip& strip, int row) const {
#pragma unroll 1
    for (int i = 0; i < HEIGHT; i++) {
      if (!meets(i, row)) continue;
      const Run run = runs[i];
      const int line = Tile<double>::first_of_warp() + i - run.first;
      matrices[matrix_offsets[run.problem] + line * (run.end - run.first) + (row - run.first)] =
          formula(strip[i][lane()]);
    }
  }
};

template <class Sum>
__global__ void __launch_bounds__(THREADS, 2)
    compute_squares(const double* panels, int columns,  // of all working sets' rows
                    int kind, const double* terms, int term_count,
                    const i64* offsets, const i64* matrix_offsets, int problems, double* matrices) {
  StoreSquares store{{{kind, terms, term_count}, offsets, offsets, problems},
                     matrix_offsets, matrices};
  sweep<double, Sum>(panels, panels, Numeric{columns}, store.walk, store);
}

// Adds in a fixed order, with no atomics, so that a fit gives the same model every time.
struct AddWeighted : OwnRows {
  const double* weights;
  double total;  // of the warp's query number `lane()`

  __device__ void take(Tile<double>::Strip& strip, int row) {
#pragma unroll 1
    for (int i = 0; i < HEIGHT; i++)
      strip[i][lane()] = meets(i, row) ? weights[row] * formula(strip[i][lane()]) : 0;
    __syncwarp();
    if (lane() >= HEIGHT) return;
#pragma unroll 4
    for (int j = 0; j < 32; j++) total += strip[lane()][j];
  }
};

template <class Sum>
__global__ void __launch_bounds__(THREADS, 2)
    combine_computed(const double* target_panels, const double* source_panels, int columns,
                     int kind, const double* terms, int term_count,
                     const i64* target_offsets, const i64* source_offsets, const double* weights,
                     int problems, double* out) {  // (targets,) added to
  AddWeighted add{{{kind, terms, term_count}, target_offsets, source_offsets, problems},
                  weights, 0};
  sweep<double, Sum>(target_panels, source_panels, Numeric{columns}, add.walk, add);
  const int target = Tile<double>::first_of_warp() + lane();
  if (lane() < OwnRows::HEIGHT && target < target_offsets[problems]) out[target] += add.total;
}

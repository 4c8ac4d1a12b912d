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
template <class T>
__global__ void gather_squares(const T* K, i64 n,          // (n, n)
                               const int* rows,            // (offsets[problems],)
                               const i64* offsets,         // (problems + 1,)
                               const i64* ends, const i64* matrix_offsets,  // both (problems,)
                               int problems, double* matrices) {
  const i64 item = warp_in_grid();
  if (item >= offsets[problems]) return;
  const int problem = problem_of(item, offsets, problems);
  const i64 first = offsets[problem], size = ends[problem] - first;
  double* const line = matrices + matrix_offsets[problem] + (item - first) * size;
  for (int at = lane(); at < size; at += 32) line[at] = K[rows[item] * n + rows[first + at]];
}

// A thread takes a target.
template <class T>
__global__ void add_stored(const T* K, i64 n,
                           const int* targets, int first_target, int target_count,
                           const i64* target_offsets,
                           const int* sources, const i64* source_offsets, const i64* source_ends,
                           const double* weights, int problems,
                           double* out) {  // (target_count,) added to
  const i64 item = thread_in_grid();
  if (item >= target_count) return;
  const int problem = problem_of(first_target + item, target_offsets, problems);
  const T* const column = K + targets[item];
  double sum = 0;
#pragma unroll 8
  for (i64 at = source_offsets[problem]; at < source_ends[problem]; at++)
    sum += weights[at] * column[sources[at] * n];
  out[item] += sum;
}

// The problems' queries, of which a launch takes some, and each problem's run of rows.
struct Problems {
  int count;
  const i64* query_offsets;
  int first_query, queries;
  const i64* row_offsets;
  const i64* row_ends;
};

// The tile loop over many problems: each query meets only the rows of its own.
template <class T>
struct OwnRows : EveryPair<T> {
  static constexpr int HEIGHT = Tile<T>::HEIGHT;
  struct Run {
    int problem, first, end;
  };
  Formula<T> formula;
  const Run* runs;  // (HEIGHT,) in shared memory
  Walk walk;        // this block's share of the panels that any of its queries needs

  __device__ OwnRows(Formula<T> formula, Problems problems) : formula(formula) {
    __shared__ Run of_block[Tile<T>::QUERIES];
    const int first = Tile<T>::first_of_block();
    const int count = min(Tile<T>::QUERIES, problems.queries - first);
    if (threadIdx.x < Tile<T>::QUERIES) {
      const int query = problems.first_query + first + threadIdx.x;
      const int problem = problem_of(query, problems.query_offsets, problems.count);
      Run& run = of_block[threadIdx.x];
      run.problem = problem, run.first = problems.row_offsets[problem];
      run.end = threadIdx.x < count ? problems.row_ends[problem] : 0;
    }
    __syncthreads();
    runs = of_block + warp() * HEIGHT;
    const int panel = of_block[0].first / PANEL + blockIdx.y, splits = gridDim.y;
    walk = {panel, ceil_div(ceil_div(of_block[count - 1].end, PANEL) - panel, splits), splits};
  }

  __device__ bool meets(int i, int row) const { return runs[i].first <= row && row < runs[i].end; }
};

template <class T>
struct StoreSquares : OwnRows<T> {
  const i64* matrix_offsets;
  double* matrices;

  __device__ void take(typename Tile<T>::Strip& strip, int row) const {
#pragma unroll 1
    for (int i = 0; i < Tile<T>::HEIGHT; i++) {
      if (!this->meets(i, row)) continue;
      const auto run = this->runs[i];
      const int line = Tile<T>::first_of_warp() + i - run.first;
      matrices[matrix_offsets[run.problem] + line * (run.end - run.first) + (row - run.first)] =
          this->formula(strip[i][lane()]);
    }
  }
};

template <class T, class Sum>
__global__ void __launch_bounds__(THREADS, 2)
    compute_squares(const T* panels, int columns,  // of all working sets' rows
                    int kind, const T* terms, int term_count,
                    const i64* offsets, const i64* ends, const i64* matrix_offsets, int problems,
                    double* matrices) {
  const Problems sets{problems, offsets, 0, int(offsets[problems]), offsets, ends};
  StoreSquares<T> store{{{kind, terms, term_count}, sets}, matrix_offsets, matrices};
  sweep<T, Sum>(panels, panels, Numeric{columns}, store.walk, store);
}

// Adds in float64 and in a fixed order, with no atomics, so that a fit always gives one model.
template <class T>
struct AddWeighted : OwnRows<T> {
  static constexpr int HEIGHT = Tile<T>::HEIGHT;
  const double* weights;
  double total;  // of the warp's query number `lane() % HEIGHT`, over this lane's part of the rows

  // A lane takes one query with a few of the rows, where the strip has one row with each query.
  __device__ void take(typename Tile<T>::Strip& strip, int row) {
    __syncwarp();
    const int i = lane() % HEIGHT, first = lane() - i, first_row = row - i;
    const int end = min(HEIGHT, this->runs[i].end - first_row);
#pragma unroll 1
    for (int j = max(0, this->runs[i].first - first_row); j < end; j++)
      total += weights[first_row + j] * this->formula(strip[i][first + j]);
  }
};

template <class T, class Sum>
__global__ void __launch_bounds__(THREADS, 2)
    add_computed(const T* target_panels, const T* source_panels, int columns,
                 int kind, const T* terms, int term_count,
                 int first_target, int target_count, const i64* target_offsets,
                 const i64* source_offsets, const i64* source_ends, const double* weights,
                 int problems, double* out) {  // (target_count,) added to
  const Problems wanted{problems,     target_offsets, first_target,
                        target_count, source_offsets, source_ends};
  AddWeighted<T> add{{{kind, terms, term_count}, wanted}, weights, 0};
  sweep<T, Sum>(target_panels, source_panels, Numeric{columns}, add.walk, add);
  for (int distance = 16; distance >= Tile<T>::HEIGHT; distance /= 2)
    add.total += __shfl_xor_sync(WHOLE_WARP, add.total, distance);
  const int target = Tile<T>::first_of_warp() + lane();
  if (lane() < Tile<T>::HEIGHT && target < target_count) out[target] += add.total;
}

// The two things that the SVM solver needs from the kernel matrix K: the submatrix of each working
// set, and weighted sums of rows, out[target] += sum of weights[s] * K[sources[s], target].
//
// Each has one kernel that reads a stored K and one that computes its values. The arrays of several
// dual problems are concatenated, so one launch serves them all.
#include "formula.cuh"
#include "tile.cuh"

// The problem whose range of `offsets` contains `item`, by binary search. Ranges may be empty.
__device__ inline int find_problem(i64 item, const i64* offsets, int n_problems) {
  int low = 0, high = n_problems;
  while (high - low > 1) {
    const int middle = (low + high) / 2;
    (offsets[middle] <= item ? low : high) = middle;
  }
  return low;
}

// Copies each working set's submatrix out of a stored K. Each warp takes one row of one submatrix.
template <class T>
__global__ void gather_submatrices(const T* K, i64 n,          // (n, n)
                                   const int* rows,            // (offsets[n_problems],)
                                   const i64* offsets,         // (n_problems + 1,)
                                   const i64* ends,            // (n_problems,)
                                   const i64* matrix_offsets,  // (n_problems,)
                                   int n_problems, double* matrices) {
  const i64 item = warp_in_grid();
  if (item >= offsets[n_problems]) return;
  const int problem = find_problem(item, offsets, n_problems);
  const i64 first = offsets[problem];
  const i64 size = ends[problem] - first;
  double* const out = matrices + matrix_offsets[problem] + (item - first) * size;
  for (int j = lane(); j < size; j += 32) out[j] = K[rows[item] * n + rows[first + j]];
}

// Adds weighted rows of a stored K. Each thread takes one target.
template <class T>
__global__ void add_stored(const T* K, i64 n,
                           const int* targets, int first_target, int n_targets,
                           const i64* target_offsets,
                           const int* sources, const i64* source_offsets, const i64* source_ends,
                           const double* weights, int n_problems,
                           double* out) {  // (n_targets,) added to
  const i64 item = thread_in_grid();
  if (item >= n_targets) return;
  const int problem = find_problem(first_target + item, target_offsets, n_problems);
  const T* const column = K + targets[item];
  double sum = 0;
#pragma unroll 8
  for (i64 s = source_offsets[problem]; s < source_ends[problem]; s++)
    sum += weights[s] * column[sources[s] * n];
  out[item] += sum;
}

// Each problem's range of queries and its range of rows. A launch covers `n_queries` of the
// queries, starting at `first_query`.
struct Problems {
  int count;
  const i64* query_offsets;
  int first_query, n_queries;
  const i64* row_offsets;
  const i64* row_ends;
};

// The base of reductions that pair each query only with the rows of its own problem.
template <class T>
struct PerProblem : EveryPair<T> {
  static constexpr int HEIGHT = Tile<T>::HEIGHT;
  struct RowRange {
    int problem, first, end;
  };
  Formula<T> formula;
  const RowRange* ranges;  // (HEIGHT,) for the warp's queries, in shared memory
  PanelRange panels;       // this block's split of the panels that any of its queries needs

  __device__ PerProblem(Formula<T> formula, Problems problems) : formula(formula) {
    __shared__ RowRange block_ranges[Tile<T>::QUERIES];
    const int first = Tile<T>::first_of_block();
    const int count = min(Tile<T>::QUERIES, problems.n_queries - first);
    if (threadIdx.x < Tile<T>::QUERIES) {
      const int query = problems.first_query + first + threadIdx.x;
      const int problem = find_problem(query, problems.query_offsets, problems.count);
      RowRange& range = block_ranges[threadIdx.x];
      range.problem = problem;
      range.first = problems.row_offsets[problem];
      range.end = threadIdx.x < count ? problems.row_ends[problem] : 0;
    }
    __syncthreads();
    ranges = block_ranges + warp() * HEIGHT;
    const int first_panel = block_ranges[0].first / PANEL + blockIdx.y;
    const int n_splits = gridDim.y;
    const int end_panel = ceil_div(block_ranges[count - 1].end, PANEL);
    panels = {first_panel, ceil_div(end_panel - first_panel, n_splits), n_splits};
  }

  // Whether the warp's query number `i` and this row belong to the same problem.
  __device__ bool same_problem(int i, int row) const {
    return ranges[i].first <= row && row < ranges[i].end;
  }
};

template <class T>
struct StoreSubmatrices : PerProblem<T> {
  const i64* matrix_offsets;
  double* matrices;

  __device__ void consume(typename Tile<T>::Strip& strip, int row) const {
#pragma unroll 1
    for (int i = 0; i < Tile<T>::HEIGHT; i++) {
      if (!this->same_problem(i, row)) continue;
      const auto range = this->ranges[i];
      const int out_row = Tile<T>::first_of_warp() + i - range.first;
      matrices[matrix_offsets[range.problem] + out_row * (range.end - range.first) +
               (row - range.first)] = this->formula(strip[i][lane()]);
    }
  }
};

// Computes each working set's submatrix. `panels` holds the rows of all the working sets.
template <class T, class Sum>
__global__ void __launch_bounds__(THREADS, 2)
    compute_submatrices(const T* panels, int n_columns, int kind, const T* terms, int n_terms,
                        const i64* offsets, const i64* ends, const i64* matrix_offsets,
                        int n_problems, double* matrices) {
  const Problems sets{n_problems, offsets, 0, int(offsets[n_problems]), offsets, ends};
  StoreSubmatrices<T> store{{{kind, terms, n_terms}, sets}, matrix_offsets, matrices};
  sweep<T, Sum>(panels, panels, NumericColumns{n_columns}, store.panels, store);
}

// Adds in float64 and in a fixed order, with no atomics, so that fitting is reproducible.
template <class T>
struct AddWeighted : PerProblem<T> {
  static constexpr int HEIGHT = Tile<T>::HEIGHT;
  const double* weights;
  double total;  // this lane's partial sum for the warp's query number `lane() % HEIGHT`

  // Reads the strip transposed, so that each lane has one query and several rows.
  __device__ void consume(typename Tile<T>::Strip& strip, int row) {
    __syncwarp();
    const int i = lane() % HEIGHT;
    const int first_lane = lane() - i;
    const int first_row = row - i;
    const int end = min(HEIGHT, this->ranges[i].end - first_row);
#pragma unroll 1
    for (int j = max(0, this->ranges[i].first - first_row); j < end; j++)
      total += weights[first_row + j] * this->formula(strip[i][first_lane + j]);
  }
};

// Adds weighted rows of K, computing its values on the way.
template <class T, class Sum>
__global__ void __launch_bounds__(THREADS, 2)
    add_computed(const T* target_panels, const T* source_panels, int n_columns,
                 int kind, const T* terms, int n_terms,
                 int first_target, int n_targets, const i64* target_offsets,
                 const i64* source_offsets, const i64* source_ends, const double* weights,
                 int n_problems, double* out) {  // (n_targets,) added to
  const Problems problems{n_problems, target_offsets, first_target,
                          n_targets,  source_offsets, source_ends};
  AddWeighted<T> add{{{kind, terms, n_terms}, problems}, weights, 0};
  sweep<T, Sum>(target_panels, source_panels, NumericColumns{n_columns}, add.panels, add);
  for (int distance = 16; distance >= Tile<T>::HEIGHT; distance /= 2)
    add.total += __shfl_xor_sync(WHOLE_WARP, add.total, distance);
  const int target = Tile<T>::first_of_warp() + lane();
  if (lane() < Tile<T>::HEIGHT && target < n_targets) out[target] += add.total;
}

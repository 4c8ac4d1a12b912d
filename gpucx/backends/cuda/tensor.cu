// The float16 *screen*: a cheap lower bound on Euclidean distance, computed on tensor cores, by
// which a neighbour search collects its shortlists of candidates (shortlists.cuh).
//
// A query and a row are centred, scaled by a power of two and clamped to float16's range, giving x
// and y. Clamping only shrinks distances. They are then rounded to h and g, with subnormals flushed
// to zero. A row within R of the query has a norm of at most |x| + R. So with v = HALF_ROUNDING,
//
//     |h - g|  <=  R (1 + v) + roundoff(x),     roundoff(x) = |x - h| + v |x| + sqrt(d) 2^-14.
//
// A row's *bias* is |g|^2 / 2, minus a slack for the error of the dot product. The *key* of a pair
// is bias(y) - h.g, so that key + bias(x) < |h - g|^2 / 2.
//
// Tensor cores multiply exactly, but then align a few products and the running sum to the largest
// exponent, and truncate. On every card measured by Khattak and Mikaitis (arXiv 2512.07004), that
// errs by less than (d + 16) 2^-22 times the sum of the absolute values, which is at most
// |h|^2 + |g|^2. NVIDIA does not promise this, so tensor.py tests each card before using it.
//
// A *fragment* is 16 rows by 16 columns, stored as 16 bytes for each lane. Lane 4 r + t has columns
// 4 t to 4 t + 3 of rows r and r + 8. `mma.sync` documents another order of columns, but the order
// does not affect a dot product. The fragments of 16 rows are contiguous, one for each *step* of 16
// columns.
#include "shortlists.cuh"

using Fragment = Vector<unsigned>;  // row r, row r + 8, row r, row r + 8, with two columns each
struct alignas(8) EightRows {       // half of a fragment
  unsigned at[2];
};

// sums += queries (16 x 16) times the transpose of rows (8 x 16). Lane 4 r + t gets the sums of
// queries r and r + 8 with rows 2 t and 2 t + 1.
__device__ __forceinline__ void multiply_add(float (&sums)[4], Fragment queries, EightRows rows) {
#if __CUDA_ARCH__ >= 800
#define MMA(shape) "mma.sync.aligned." shape ".row.col.f32.f16.f16.f32 {%0,%1,%2,%3},"
#define MULTIPLY MMA("m16n8k16") "{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
#elif __CUDA_ARCH__ >= 750
#define MMA(shape) "mma.sync.aligned." shape ".row.col.f32.f16.f16.f32 {%0,%1,%2,%3},"
#define MULTIPLY \
  MMA("m16n8k8") "{%4,%5},{%8},{%0,%1,%2,%3};" MMA("m16n8k8") "{%6,%7},{%9},{%0,%1,%2,%3};"
#endif
#ifdef MULTIPLY
  asm(MULTIPLY
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(queries.at[0]), "r"(queries.at[1]), "r"(queries.at[2]), "r"(queries.at[3]),
        "r"(rows.at[0]), "r"(rows.at[1]));
#else
  emulated_mma(sums, queries.at, rows.at);  // only the tests' emulator compiles this
#endif
}

// Rounds `value` to float16, in place, and returns its bits.
__device__ inline unsigned round_to_float16(double& value) {
  const unsigned sign = value < 0;
  const unsigned rounded = (__float_as_uint(fabs(value)) + 0x1000) >> 13;
  const bool flushed = fabs(value) < 0x1p-14;
  value = flushed ? 0 : __uint_as_float(sign << 31 | rounded << 13);
  return flushed ? 0 : sign << 15 | (rounded - (112 << 10));
}

// Computes the fragments, biases and roundoffs. Each warp takes 16 rows. Rows past `n_rows` are
// padding, and get infinite keys.
__global__ void pack_float16(const double* rows,    // (any, n_columns)
                             const int* indices,    // (n_rows,), or null for the first n_rows
                             int n_rows, int n_columns, int n_steps,
                             const double* centre,  // (n_columns,)
                             double scale, double relative_error,
                             unsigned* fragments,   // (padded rows / 16, n_steps, 32, 4)
                             float* biases,         // (padded rows,)
                             float* roundoffs) {    // (padded rows,)
  constexpr double MAX_FLOAT16 = 65504;
#pragma unroll 1
  for (int half = 0; half < 2; half++) {
    const i64 row = warp_in_grid() * 16 + half * 8 + lane() / 4;
    const double* const values = rows + (indices && row < n_rows ? indices[row] : row) * n_columns;
    double magnitude = 0;     // becomes |h|^2 / 2
    double displacement = 0;  // becomes |x - h|
    for (int step = 0; step < n_steps; step++) {
      unsigned words[2] = {};
#pragma unroll
      for (int i = 0; i < 4; i++) {
        const int column = 16 * step + lane() % 4 * 4 + i;
        if (row >= n_rows || column >= n_columns) continue;
        const double x =
            max(-MAX_FLOAT16, min((values[column] - centre[column]) * scale, MAX_FLOAT16));
        double h = x;
        words[i / 2] |= round_to_float16(h) << i % 2 * 16;
        magnitude += h * h / 2;
        displacement += (x - h) * (x - h);
      }
      unsigned* const out =
          fragments + ((warp_in_grid() * n_steps + step) * 32 + lane()) * 4 + half;
      out[0] = words[0], out[2] = words[1];
    }
    magnitude = warp_sum<4>(magnitude);
    displacement = sqrt(warp_sum<4>(displacement));
    if (lane() % 4) continue;
    biases[row] = row < n_rows ? float(magnitude * (1 - relative_error)) : infinity();
    const double roundoff = displacement + HALF_ROUNDING * (sqrt(2 * magnitude) + displacement) +
                            sqrt(1.0 * n_columns) * 0x1p-14;
    roundoffs[row] = float(roundoff * (1 + 0x1p-20));
  }
}

// Whether any of a lane's sums exceeds its query's threshold.
template <int FRAGMENTS>
__device__ __forceinline__ bool any_above(const float (&sums)[FRAGMENTS][4],
                                          const float (&thresholds)[2 * FRAGMENTS]) {
  bool any = false;
#pragma unroll
  for (int i = 0; i < 4 * FRAGMENTS; i += 2)
    any |= max(sums[i / 4][i % 4], sums[i / 4][i % 4 + 1]) > thresholds[i / 2];
  return any;
}

// Collects the rows that may enter a query's shortlist.
//
// The tensor cores' sums are negated keys, so a row qualifies if its sum exceeds the query's
// *threshold*, the negated last key of the shortlist. Merging each row at once would stall the
// whole block. So rows wait in a buffer in global memory until some query has MERGE_AT of them, and
// then all warps merge together.
//
// A warp has FRAGMENTS fragments of queries, and sees ROWS rows between two chances to merge.
template <int FRAGMENTS, int ROWS>
struct Collector {
  static constexpr int HEIGHT = 16 * FRAGMENTS;  // queries per warp
  static constexpr int MERGE_AT = 24;
  static constexpr int MIN_MERGED = 6;  // a query with fewer buffered rows waits for a later merge
  static constexpr int CAPACITY = 32 + PANEL;
  static_assert(MERGE_AT + ROWS <= CAPACITY, "a query's buffer must not overflow");

  Shortlists<float> shortlists;
  int* buffers;  // (gridDim.y, n_queries, CAPACITY, 2)
  struct WarpState {
    int counts[HEIGHT];  // of buffered rows
    float thresholds[HEIGHT];
  };
  WarpState* state;  // in shared memory
  float lane_thresholds[2 * FRAGMENTS];
  bool must_merge;

  static __device__ int first_query() { return warp_in_grid() * HEIGHT; }
  __device__ bool has_queries() const { return first_query() < shortlists.visibility.n_queries; }
  __device__ Entry<float>* buffer(int query) const {
    const int index = blockIdx.y * shortlists.visibility.n_queries + query;
    return reinterpret_cast<Entry<float>*>(buffers) + i64(index) * CAPACITY;
  }

  // Empties the warp's shortlists, and sets their thresholds from the queries' limits on the sum.
  __device__ void reset(const double* limits) {
    __shared__ WarpState states[WARPS];
    state = states + warp();
    const int n_real = min(HEIGHT, shortlists.visibility.n_queries - first_query());
    for (int i = lane(); i < HEIGHT; i += 32) {
      const int query = first_query() + i;
      state->counts[i] = 0;
      state->thresholds[i] =
          i < n_real ? -float(shortlists.converter.max_key(query, limits[query])) : infinity();
    }
    load_thresholds();
#pragma unroll 1
    for (int i = 0; i < n_real; i++)
      shortlists.for_query(first_query() + i).reset(-state->thresholds[i]);
  }

  __device__ void load_thresholds() {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 2 * FRAGMENTS; i++)
      lane_thresholds[i] = state->thresholds[8 * i + lane() / 4];
    must_merge = false;
  }

  // Buffers the qualifying rows, given the sums of the warp's queries with 8 rows from `first_row`.
  __device__ __forceinline__ void consume(const float (&sums)[FRAGMENTS][4], int first_row) {
    if (!any_above(sums, lane_thresholds)) return;
    unsigned hits = 0;
#pragma unroll
    for (int i = 0; i < 4 * FRAGMENTS; i++)
      hits |= (sums[i / 4][i % 4] > lane_thresholds[i / 2]) << i;
#pragma unroll 1
    for (; hits; hits &= hits - 1) {
      const int hit = __ffs(hits) - 1;
      const int query_in_warp = hit / 2 * 8 + lane() / 4;
      const int row = first_row + lane() % 4 * 2 + hit % 2;
      if (!shortlists.visibility.mask_allows(first_query() + query_in_warp, row)) continue;
      float sum = 0;  // selected by a loop, because registers cannot be indexed at run time
#pragma unroll
      for (int i = 0; i < 4 * FRAGMENTS; i++) sum = i == hit ? sums[i / 4][i % 4] : sum;
      const int slot = atomicAdd(state->counts + query_in_warp, 1);
      buffer(first_query() + query_in_warp)[slot] = {-sum, row};
      must_merge |= slot >= MERGE_AT;
    }
  }

  // Merges every buffer of at least `min_count` rows into its shortlist, and raises the threshold.
  __device__ void merge(int min_count) {
    __syncwarp();
#pragma unroll 1
    for (int base = 0; base < HEIGHT; base += 32) {
#pragma unroll 1
      for (unsigned due = __ballot_sync(WHOLE_WARP, state->counts[base + lane()] >= min_count); due;
           due &= due - 1) {
        const int i = base + __ffs(due) - 1;
        const int query = first_query() + i;
        const int count = state->counts[i];
        const Ranking<float> shortlist = shortlists.for_query(query);
#pragma unroll 1
        for (int first = 0; first < count; first += 32) {
          const Entry<float> buffered = buffer(query)[min(first + lane(), count - 1)];
          const Entry<float> entry{buffered.key, shortlists.visibility.table_index(buffered.row)};
          const bool valid =
              first + lane() < count && !shortlists.visibility.is_self(query, buffered.row);
          shortlist.merge(entry, valid && entry < shortlist.last());
        }
        if (lane() == 0) {
          state->counts[i] = 0;
          state->thresholds[i] = -shortlist.last().key;
        }
      }
    }
    load_thresholds();
  }
};

// Moves ROWS rows by STEPS steps from global to shared memory. They wait in registers between
// `fetch` and `store`, so that loading overlaps with computing.
template <int ROWS, int STEPS>
struct Stage {
  static constexpr int PER_WARP = ROWS / 16 * STEPS / WARPS;  // fragments
  struct Shared {
    EightRows rows[ROWS / 8][STEPS][32];
    Vector<float> initial_sums[ROWS / 2];  // two rows' negated biases, as `multiply_add` takes them
  };
  Fragment fetched[PER_WARP];
  float bias;

  // Loads the steps from `step` on, of rows that have `n_steps` in all.
  __device__ void fetch(const unsigned* fragments, const float* biases, int first_row, int step,
                        int n_steps) {
#pragma unroll
    for (int i = 0; i < PER_WARP; i++) {
      const int item = i * WARPS + warp();
      const i64 index =
          i64(unsigned(first_row) / 16 + item / STEPS) * n_steps + step + item % STEPS;
      fetched[i] = reinterpret_cast<const Fragment*>(fragments)[index * 32 + lane()];
    }
    bias = biases[first_row + threadIdx.x % ROWS];
  }

  __device__ void store(Shared& shared) const {
#pragma unroll
    for (int i = 0; i < PER_WARP; i++) {
      const int item = i * WARPS + warp();
#pragma unroll
      for (int half = 0; half < 2; half++)
        shared.rows[item / STEPS * 2 + half][item % STEPS][lane()] = {fetched[i].at[half],
                                                                      fetched[i].at[half + 2]};
    }
    if (threadIdx.x < 2 * ROWS)
      shared.initial_sums[threadIdx.x % ROWS / 2].at[threadIdx.x / ROWS * 2 + threadIdx.x % 2] =
          -bias;
  }
};

template <int FRAGMENTS>
__device__ __forceinline__ void initialise_sums(float (&sums)[FRAGMENTS][4],
                                                const Vector<float>* initial_sums) {
  const Vector<float> initial = initial_sums[lane() % 4];
#pragma unroll
  for (int i = 0; i < 4 * FRAGMENTS; i++) sums[i / 4][i % 4] = initial.at[i % 4];
}

// The loop for up to 64 columns. A warp keeps 64 whole queries in registers, and multiplies them by
// 8 rows at a time.
template <int STEPS>
struct Narrow {
  static constexpr int FRAGMENTS = 4;                // of queries, per warp
  static constexpr int ROWS = STEPS > 2 ? 64 : 128;  // per stage
  static constexpr int BLOCKS = 2;                   // per multiprocessor
  using Rows = Stage<ROWS, STEPS>;

  template <class Reduction>
  static __device__ void sweep(const Fragment* warp_queries, const unsigned* fragments,
                               const float* biases, int, PanelRange range, Reduction& collector) {
    __shared__ typename Rows::Shared shared[2];
    constexpr int STAGES = PANEL / ROWS;
    const int n_stages = range.count * STAGES;
    const auto first_row = [=](int stage) {
      const unsigned clamped = min(stage, n_stages - 1);
      return range[clamped / STAGES] * PANEL + int(clamped % STAGES) * ROWS;
    };
    // The queries are loaded again after each merge, because merging needs their registers.
    for (int stage = 0; stage < n_stages;) {
      Fragment queries[FRAGMENTS][STEPS];
#pragma unroll
      for (int i = 0; i < FRAGMENTS * STEPS; i++)
        queries[i / STEPS][i % STEPS] = warp_queries[32 * i];
      int row = first_row(stage);
      Rows next;
      next.fetch(fragments, biases, row, 0, STEPS);
#pragma unroll 1
      for (; stage < n_stages; stage++) {
        typename Rows::Shared& staged = shared[stage & 1];
        const int next_row = first_row(stage + 1);
        next.store(staged);
        if (__syncthreads_or(collector.must_merge)) break;
        next.fetch(fragments, biases, next_row, 0, STEPS);
#pragma unroll 1
        for (int group = 0; group < ROWS / 8 && collector.has_queries(); group++) {
          float sums[FRAGMENTS][4];
          initialise_sums(sums, staged.initial_sums + 4 * group);
#pragma unroll
          for (int step = 0; step < STEPS; step++) {
            const EightRows rows = staged.rows[group][step][lane()];
#pragma unroll
            for (int i = 0; i < FRAGMENTS; i++) multiply_add(sums[i], queries[i][step], rows);
          }
          collector.consume(sums, row + 8 * group);
          __syncwarp();
        }
        row = next_row;
      }
      collector.merge(stage < n_stages ? collector.MIN_MERGED : 1);
    }
  }
};

// The loop for any number of columns. A warp keeps the sums of 32 queries with a whole panel in
// registers, and adds 32 columns at a time.
struct Wide {
  static constexpr int FRAGMENTS = 2;  // of queries, per warp
  static constexpr int ROWS = PANEL;   // per stage
  static constexpr int STEPS = 2;      // per stage
  static constexpr int BLOCKS = 1;     // per multiprocessor
  using Rows = Stage<ROWS, STEPS>;

  template <class Reduction>
  static __device__ void sweep(const Fragment* warp_queries, const unsigned* fragments,
                               const float* biases, int n_steps, PanelRange range,
                               Reduction& collector) {
    __shared__ Rows::Shared shared[2];
    if (range.count <= 0) return;
    Rows next;
    Fragment next_queries[FRAGMENTS][STEPS];
    const auto fetch = [&](int row, int step) {
      next.fetch(fragments, biases, row, step, n_steps);
#pragma unroll
      for (int i = 0; i < FRAGMENTS * STEPS; i++)
        next_queries[i / STEPS][i % STEPS] =
            warp_queries[32 * (i / STEPS * n_steps + step + i % STEPS)];
    };
    int row = range[0] * PANEL;
    int buffer = 0;
    fetch(row, 0);
    for (int visit = 1; visit <= range.count; visit++) {
      const int next_row = range[min(visit, range.count - 1)] * PANEL;
      float sums[ROWS / 8][FRAGMENTS][4] = {};
#pragma unroll 1
      for (int first_step = 0; first_step < n_steps; first_step += STEPS, buffer ^= 1) {
        Fragment queries[FRAGMENTS][STEPS];
#pragma unroll
        for (int i = 0; i < FRAGMENTS * STEPS; i++)
          queries[i / STEPS][i % STEPS] = next_queries[i / STEPS][i % STEPS];
        next.store(shared[buffer]);
        const bool last = first_step + STEPS == n_steps;
        fetch(last ? next_row : row, last ? 0 : first_step + STEPS);
        __syncthreads();
        if (!collector.has_queries()) continue;
        if (first_step == 0) {
#pragma unroll
          for (int group = 0; group < ROWS / 8; group++)
            initialise_sums(sums[group], shared[buffer].initial_sums + 4 * group);
        }
#pragma unroll
        for (int step = 0; step < STEPS; step++)
#pragma unroll
          for (int group = 0; group < ROWS / 8; group++) {
            const EightRows rows = shared[buffer].rows[group][step][lane()];
#pragma unroll
            for (int i = 0; i < FRAGMENTS; i++)
              multiply_add(sums[group][i], queries[i][step], rows);
          }
      }
#pragma unroll
      for (int group = 0; group < ROWS / 8; group++)
        collector.consume(sums[group], row + 8 * group);
      const bool done = visit == range.count;
      if (__syncthreads_or(collector.must_merge) || done)
        collector.merge(done ? 1 : collector.MIN_MERGED);
      row = next_row;
    }
  }
};

// The address of this lane's 16 bytes of the first fragment of its warp's queries.
template <class Loop>
__device__ const Fragment* warp_fragments(const unsigned* fragments, int n_steps) {
  return reinterpret_cast<const Fragment*>(fragments) +
         warp_in_grid() * Loop::FRAGMENTS * n_steps * 32 + lane();
}

// Fills the shortlists, as `shortlist` in neighbors.cu does.
template <class Loop>
__global__ void __launch_bounds__(THREADS, Loop::BLOCKS)
    shortlist_float16(const unsigned* query_fragments, const unsigned* row_fragments, int n_steps,
                      const int* visits, const int* visit_counts, int pitch, int first_split,
                      int n_splits, int n_queries, int n_rows, int first_row,
                      const int* row_indices, const int* self_indices,
                      const i64* query_groups, const i64* row_groups, int same_group,
                      const float* query_biases, const float* query_roundoffs,
                      const float* row_biases, double sum_scale, const double* limits,
                      float* keys, int* candidates,  // both (gridDim.y, n_queries, shortlist_size)
                      int shortlist_size, int* buffers) {
  Collector<Loop::FRAGMENTS, Loop::ROWS> collector{
      {{n_queries, n_rows, first_row, row_indices, self_indices, query_groups, row_groups,
        same_group},
       {query_biases, query_roundoffs, sum_scale},
       {keys, candidates, shortlist_size}},
      buffers};
  collector.reset(limits);
  const Fragment* const warp_queries = warp_fragments<Loop>(query_fragments, n_steps);
  const VisitLists lists{visits, visit_counts, pitch, first_split, n_splits};
  Loop::sweep(warp_queries, row_fragments, row_biases, n_steps, lists.block_range(), collector);
}

// A float16 screen for Euclidean searches, on tensor cores.
//
// Rows are centred, scaled by a power of two and clamped to float16's range, giving x and y.
// Clamping only shrinks distances. They are then rounded to h and g, with subnormals flushed. With
// v = HALF_ROUNDING, a row within R of the query is no longer than |x| + R, so
//
//     |h - g|  <=  R (1 + v) + blur(x),     blur(x) = |x - h| + v |x| + sqrt(d) 2^-14.
//
// The *key* of a pair is low(y) - h.g, and key + low(x) < |h - g|^2 / 2. A row's `low` is its size,
// |g|^2 / 2, less a slack for the error of the sum. Tensor cores multiply exactly, but then align a
// few products and the running sum to the largest exponent, and truncate. On every card measured by
// Khattak and Mikaitis (arXiv 2512.07004), that errs by under (d + 16) 2^-22 of the sum of the
// magnitudes, which is at most twice the two sizes added. NVIDIA does not promise this, so
// tensor.py tests each card before it is used.
//
// A *fragment* is 16 rows by 16 columns, as 16 bytes for each lane. Lane 4 g + t has columns 4 t to
// 4 t + 3 of rows g and g + 8. That is not the order of columns that `mma.sync` has in mind, but a
// dot product does not care. The fragments of 16 rows lie together, one for each *step* of 16
// columns.
#include "shortlists.cuh"

using Fragment = Vector<unsigned>;  // row g, row g + 8, row g, row g + 8: two columns each
struct alignas(8) HalfFragment {    // of 8 rows
  unsigned at[2];
};

// sums += queries (16 x 16) times rows (8 x 16). Lane 4 g + t gets queries g and g + 8 with rows
// 2 t and 2 t + 1.
__device__ __forceinline__ void multiply_add(float (&sums)[4], Fragment queries,
                                             HalfFragment rows) {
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
  emulated_mma(sums, queries.at, rows.at);
#endif
}

// Rounds `value` to float16, in place, and returns its bits.
__device__ inline unsigned round_to_half(double& value) {
  const unsigned sign = value < 0, rounded = (__float_as_uint(fabs(value)) + 0x1000) >> 13;
  const bool flushed = fabs(value) < 0x1p-14;
  value = flushed ? 0 : __uint_as_float(sign << 31 | rounded << 13);
  return flushed ? 0 : sign << 15 | (rounded - (112 << 10));
}

// A warp takes 16 rows. Those past `count` are padding, whose keys are infinite.
__global__ void pack_halves(const double* rows,    // (any, columns)
                            const int* picks,      // (count,) which of them, or null for the first
                            int count, int columns, int steps,
                            const double* centre,  // (columns,)
                            double scale, double error,
                            unsigned* fragments,   // (padded count / 16, steps, 32, 4)
                            float* lows, float* blurs) {  // both (padded count,)
  constexpr double LARGEST = 65504;
#pragma unroll 1
  for (int half = 0; half < 2; half++) {
    const i64 row = warp_in_grid() * 16 + half * 8 + lane() / 4;
    const double* const own = rows + (picks && row < count ? picks[row] : row) * columns;
    double size = 0, moved = 0;
    for (int step = 0; step < steps; step++) {
      unsigned words[2] = {};
#pragma unroll
      for (int i = 0; i < 4; i++) {
        const int column = 16 * step + lane() % 4 * 4 + i;
        if (row >= count || column >= columns) continue;
        const double x = max(-LARGEST, min((own[column] - centre[column]) * scale, LARGEST));
        double h = x;
        words[i / 2] |= round_to_half(h) << i % 2 * 16;
        size += h * h / 2, moved += (x - h) * (x - h);
      }
      unsigned* const out = fragments + ((warp_in_grid() * steps + step) * 32 + lane()) * 4 + half;
      out[0] = words[0], out[2] = words[1];
    }
    size = warp_sum<4>(size), moved = sqrt(warp_sum<4>(moved));
    if (lane() % 4) continue;
    lows[row] = row < count ? float(size * (1 - error)) : infinity();
    const double blur = moved + HALF_ROUNDING * (sqrt(2 * size) + moved) + sqrt(1.0 * columns) * 0x1p-14;
    blurs[row] = float(blur * (1 + 0x1p-20));
  }
}

// Whether any of a lane's sums exceeds its query's floor.
template <int FRAGMENTS>
__device__ __forceinline__ bool any_above(const float (&sums)[FRAGMENTS][4],
                                          const float (&floors)[2 * FRAGMENTS]) {
  bool any = false;
#pragma unroll
  for (int i = 0; i < 4 * FRAGMENTS; i += 2)
    any |= max(sums[i / 4][i % 4], sums[i / 4][i % 4 + 1]) > floors[i / 2];
  return any;
}

// Takes the rows that beat a query's shortlist. The sums are negated keys, so they must exceed the
// query's *floor*. Merging a row into a shortlist would hold up the whole block, so such rows wait
// in global memory until some query has a crowd of them, and then all warps merge at once.
template <int FRAGMENTS, int ROWS>  // of queries in a warp; rows between two chances to merge
struct Collector {
  static constexpr int HEIGHT = 16 * FRAGMENTS, CROWD = 24, FEW = 6, CAPACITY = 32 + PANEL;
  static_assert(CROWD + ROWS <= CAPACITY, "a query's waiting rows must fit");

  Shortlists<float> shortlists;
  int* all_waiting;  // (splits, queries, CAPACITY, 2)
  struct Tallies {
    int counts[HEIGHT];  // of waiting rows
    float floors[HEIGHT];
  };
  Tallies* tallies;  // the warp's own, in shared memory
  float own_floors[2 * FRAGMENTS];
  bool crowded;

  static __device__ int first_query() { return warp_in_grid() * HEIGHT; }
  __device__ bool has_queries() const { return first_query() < shortlists.visibility.queries; }
  __device__ Entry<float>* waiting(int query) const {
    const int place = blockIdx.y * shortlists.visibility.queries + query;
    return reinterpret_cast<Entry<float>*>(all_waiting) + i64(place) * CAPACITY;
  }

  __device__ void open(const double* limits) {
    __shared__ Tallies all_tallies[WARPS];
    tallies = all_tallies + warp();
    const int real = min(HEIGHT, shortlists.visibility.queries - first_query());
    for (int i = lane(); i < HEIGHT; i += 32) {
      const int query = first_query() + i;
      tallies->counts[i] = 0;
      tallies->floors[i] = i < real ? -float(shortlists.keys.of_sum(query, limits[query])) : infinity();
    }
    resume();
#pragma unroll 1
    for (int i = 0; i < real; i++) shortlists.of(first_query() + i).open(-tallies->floors[i]);
  }

  __device__ void resume() {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 2 * FRAGMENTS; i++) own_floors[i] = tallies->floors[8 * i + lane() / 4];
    crowded = false;
  }

  // The sums of the warp's queries with the 8 rows from `first_row`.
  __device__ __forceinline__ void take(const float (&sums)[FRAGMENTS][4], int first_row) {
    if (!any_above(sums, own_floors)) return;
    unsigned hits = 0;
#pragma unroll
    for (int i = 0; i < 4 * FRAGMENTS; i++) hits |= (sums[i / 4][i % 4] > own_floors[i / 2]) << i;
#pragma unroll 1
    for (; hits; hits &= hits - 1) {
      const int hit = __ffs(hits) - 1, own = hit / 2 * 8 + lane() / 4;
      const int row = first_row + lane() % 4 * 2 + hit % 2;
      if (!shortlists.visibility.mask_allows(first_query() + own, row)) continue;
      float sum = 0;
#pragma unroll
      for (int i = 0; i < 4 * FRAGMENTS; i++) sum = i == hit ? sums[i / 4][i % 4] : sum;
      const int slot = atomicAdd(tallies->counts + own, 1);
      waiting(first_query() + own)[slot] = {-sum, row};
      crowded |= slot >= CROWD;
    }
  }

  // Merges the rows of every query that has at least `least` waiting, and raises its floor.
  __device__ void merge(int least) {
    __syncwarp();
#pragma unroll 1
    for (int base = 0; base < HEIGHT; base += 32) {
#pragma unroll 1
      for (unsigned due = __ballot_sync(WHOLE_WARP, tallies->counts[base + lane()] >= least); due;
           due &= due - 1) {
        const int i = base + __ffs(due) - 1, query = first_query() + i, count = tallies->counts[i];
        const Ranking<float> shortlist = shortlists.of(query);
#pragma unroll 1
        for (int first = 0; first < count; first += 32) {
          const Entry<float> found = waiting(query)[min(first + lane(), count - 1)];
          const Entry<float> entry{found.key, shortlists.visibility.number(found.row)};
          const bool real = first + lane() < count && !shortlists.visibility.is_self(query, found.row);
          shortlist.merge(entry, real && entry < shortlist.last());
        }
        if (lane() == 0) tallies->counts[i] = 0, tallies->floors[i] = -shortlist.last().key;
      }
    }
    resume();
  }
};

// ROWS rows by STEPS steps, on their way from global memory through registers to shared memory.
template <int ROWS, int STEPS>
struct Stage {
  static constexpr int PARTS = ROWS / 16 * STEPS / WARPS;  // fragments that a warp fetches
  struct Shared {
    HalfFragment rows[ROWS / 8][STEPS][32];
    Vector<float> starts[ROWS / 2];  // of the sums of two rows, as `multiply_add` takes them
  };
  Fragment parts[PARTS];
  float low;

  // `steps` is how many a whole row has.
  __device__ void fetch(const unsigned* fragments, const float* lows, int first_row, int step,
                        int steps) {
#pragma unroll
    for (int i = 0; i < PARTS; i++) {
      const int part = i * WARPS + warp();
      const i64 place = i64(unsigned(first_row) / 16 + part / STEPS) * steps + step + part % STEPS;
      parts[i] = reinterpret_cast<const Fragment*>(fragments)[place * 32 + lane()];
    }
    low = lows[first_row + threadIdx.x % ROWS];
  }

  __device__ void store(Shared& shared) const {
#pragma unroll
    for (int i = 0; i < PARTS; i++) {
      const int part = i * WARPS + warp();
#pragma unroll
      for (int half = 0; half < 2; half++)
        shared.rows[part / STEPS * 2 + half][part % STEPS][lane()] = {parts[i].at[half],
                                                                      parts[i].at[half + 2]};
    }
    if (threadIdx.x < 2 * ROWS)
      shared.starts[threadIdx.x % ROWS / 2].at[threadIdx.x / ROWS * 2 + threadIdx.x % 2] = -low;
  }
};

template <int FRAGMENTS>
__device__ __forceinline__ void start_sums(float (&sums)[FRAGMENTS][4], const Vector<float>* starts) {
  const Vector<float> start = starts[lane() % 4];
#pragma unroll
  for (int i = 0; i < 4 * FRAGMENTS; i++) sums[i / 4][i % 4] = start.at[i % 4];
}

// Up to 64 columns: a warp keeps 64 whole queries in registers, and rows pass by 8 at a time.
template <int STEPS>
struct Narrow {
  static constexpr int FRAGMENTS = 4, ROWS = STEPS > 2 ? 64 : 128, BLOCKS = 2;
  using Rows = Stage<ROWS, STEPS>;

  template <class Reduction>
  static __device__ void sweep(const Fragment* own, const unsigned* fragments, const float* lows,
                               int, Walk walk, Reduction& collector) {
    __shared__ typename Rows::Shared shared[2];
    constexpr int STAGES = PANEL / ROWS;
    const int stages = walk.count * STAGES;
    const auto first_row = [=](int stage) {
      const unsigned at = min(stage, stages - 1);
      return walk[at / STAGES] * PANEL + int(at % STAGES) * ROWS;
    };
    // The queries are loaded again after each merge, which needs their registers.
    for (int stage = 0; stage < stages;) {
      Fragment queries[FRAGMENTS][STEPS];
#pragma unroll
      for (int i = 0; i < FRAGMENTS * STEPS; i++) queries[i / STEPS][i % STEPS] = own[32 * i];
      int row = first_row(stage);
      Rows next;
      next.fetch(fragments, lows, row, 0, STEPS);
#pragma unroll 1
      for (; stage < stages; stage++) {
        typename Rows::Shared& staged = shared[stage & 1];
        const int next_row = first_row(stage + 1);
        next.store(staged);
        if (__syncthreads_or(collector.crowded)) break;
        next.fetch(fragments, lows, next_row, 0, STEPS);
#pragma unroll 1
        for (int eight = 0; eight < ROWS / 8 && collector.has_queries(); eight++) {
          float sums[FRAGMENTS][4];
          start_sums(sums, staged.starts + 4 * eight);
#pragma unroll
          for (int step = 0; step < STEPS; step++) {
            const HalfFragment rows = staged.rows[eight][step][lane()];
#pragma unroll
            for (int i = 0; i < FRAGMENTS; i++) multiply_add(sums[i], queries[i][step], rows);
          }
          collector.take(sums, row + 8 * eight);
          __syncwarp();
        }
        row = next_row;
      }
      collector.merge(stage < stages ? collector.FEW : 1);
    }
  }
};

// Any width: a warp keeps the sums of 32 queries with a whole panel, and columns pass by 32 at a
// time.
struct Wide {
  static constexpr int FRAGMENTS = 2, ROWS = PANEL, BLOCKS = 1, STEPS = 2;
  using Rows = Stage<ROWS, STEPS>;

  template <class Reduction>
  static __device__ void sweep(const Fragment* own, const unsigned* fragments, const float* lows,
                               int steps, Walk walk, Reduction& collector) {
    __shared__ Rows::Shared shared[2];
    if (walk.count <= 0) return;
    Rows next;
    Fragment next_queries[FRAGMENTS][STEPS];
    const auto fetch = [&](int row, int step) {
      next.fetch(fragments, lows, row, step, steps);
#pragma unroll
      for (int i = 0; i < FRAGMENTS * STEPS; i++)
        next_queries[i / STEPS][i % STEPS] = own[32 * (i / STEPS * steps + step + i % STEPS)];
    };
    int row = walk[0] * PANEL, buffer = 0;
    fetch(row, 0);
    for (int visit = 1; visit <= walk.count; visit++) {
      const int next_row = walk[min(visit, walk.count - 1)] * PANEL;
      float sums[ROWS / 8][FRAGMENTS][4] = {};
#pragma unroll 1
      for (int first = 0; first < steps; first += STEPS, buffer ^= 1) {
        Fragment queries[FRAGMENTS][STEPS];
#pragma unroll
        for (int i = 0; i < FRAGMENTS * STEPS; i++)
          queries[i / STEPS][i % STEPS] = next_queries[i / STEPS][i % STEPS];
        next.store(shared[buffer]);
        const bool last = first + STEPS == steps;
        fetch(last ? next_row : row, last ? 0 : first + STEPS);
        __syncthreads();
        if (!collector.has_queries()) continue;
        if (first == 0) {
#pragma unroll
          for (int eight = 0; eight < ROWS / 8; eight++)
            start_sums(sums[eight], shared[buffer].starts + 4 * eight);
        }
#pragma unroll
        for (int step = 0; step < STEPS; step++)
#pragma unroll
          for (int eight = 0; eight < ROWS / 8; eight++) {
            const HalfFragment rows = shared[buffer].rows[eight][step][lane()];
#pragma unroll
            for (int i = 0; i < FRAGMENTS; i++) multiply_add(sums[eight][i], queries[i][step], rows);
          }
      }
#pragma unroll
      for (int eight = 0; eight < ROWS / 8; eight++) collector.take(sums[eight], row + 8 * eight);
      const bool done = visit == walk.count;
      if (__syncthreads_or(collector.crowded) || done) collector.merge(done ? 1 : collector.FEW);
      row = next_row;
    }
  }
};

// A lane's part of the first fragment of its warp's queries.
template <class Loop>
__device__ const Fragment* warp_fragments(const unsigned* fragments, int steps) {
  return reinterpret_cast<const Fragment*>(fragments) +
         warp_in_grid() * Loop::FRAGMENTS * steps * 32 + lane();
}

// The twin of `shortlist` in neighbors.cu.
template <class Loop>
__global__ void __launch_bounds__(THREADS, Loop::BLOCKS)
    shortlist_halves(const unsigned* query_fragments, const unsigned* row_fragments, int steps,
                     const int* visits, const int* visit_counts, int pitch, int first_share,
                     int shares, int queries, int rows, int first_row, const int* row_numbers,
                     const int* selves, const i64* query_groups, const i64* row_groups, int same,
                     const float* query_lows, const float* query_blurs, const float* row_lows,
                     double unit, const double* limits,
                     float* keys, int* listed, int size,  // both (splits, queries, size)
                     int* waiting) {
  Collector<Loop::FRAGMENTS, Loop::ROWS> collector{
      {{queries, rows, first_row, row_numbers, selves, query_groups, row_groups, same},
       {query_lows, query_blurs, unit},
       {keys, listed, size}},
      waiting};
  collector.open(limits);
  const Fragment* const own = warp_fragments<Loop>(query_fragments, steps);
  const Visits planned{visits, visit_counts, pitch, first_share, shares};
  Loop::sweep(own, row_fragments, row_lows, steps, planned.walk(), collector);
}

// Runs a grid one block at a time, with a fiber for each CUDA thread. Blocks, warps and lanes take
// their turns in a shuffled order, so a kernel that counts on an order gives wrong answers here
// too.
#undef _FORTIFY_SOURCE  // it forbids a longjmp to another stack
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <ucontext.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "runtime.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

Moment now;

namespace {

constexpr int MAX_THREADS = 1024, STACK_BYTES = 64 << 10;

enum State { READY, AT_WARP, AT_BLOCK, DONE };

struct Fiber {
  jmp_buf resume;
  bool alive;  // its stack outlives the launch, unless that failed
  State state;
  int line;
  Word value;
  dim3 index;
};

Fiber fibers[MAX_THREADS];
alignas(64) char stacks[MAX_THREADS][STACK_BYTES];
jmp_buf scheduler, abandon;
void (*body)(void**);
void** arguments;
bool strict;  // CuPy's own kernels let threads leave early; ours may not
bool block_vote;
Word lane_values[32];
unsigned lane_votes;
int warp_syncs[MAX_THREADS / 32];
std::minstd_rand generator;
char message[512];

void park(State state, int line, Word value) {
  Fiber& fiber = fibers[now.thread];
  fiber.state = state, fiber.line = line, fiber.value = value;
  if (!_setjmp(fiber.resume)) _longjmp(scheduler, 1);
}

void live() {
  for (;;) {
    body(arguments);
    park(DONE, 0, 0);
  }
}

// A context gives a fiber its stack. From then on longjmp switches, as it makes no system call.
void run_thread(int thread) {
  Fiber& fiber = fibers[thread];
  now.thread = thread, now.warp_syncs = warp_syncs[thread / 32], threadIdx = fiber.index;
  if (_setjmp(scheduler)) return;
  if (fiber.alive) _longjmp(fiber.resume, 1);
  fiber.alive = true;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[thread], 0, STACK_BYTES};
  makecontext(&context, live, 0);
  setcontext(&context);
}

// Wakes those of `count` threads that wait in `state`; false if there are none.
bool release(Fiber* first, int count, State state, const char* operation) {
  Fiber* const last = first + count;
  const Fiber* waiting = std::find_if(first, last, [=](Fiber& f) { return f.state == state; });
  if (waiting == last) return false;
  for (Fiber* fiber = first; strict && fiber != last; fiber++)
    if (fiber->state != state || fiber->line != waiting->line)
      fail("thread %d never reaches the %s at line %d", int(fiber - fibers), operation,
           waiting->line);
  for (Fiber* fiber = first; fiber != last; fiber++)
    if (fiber->state == state) fiber->state = READY;
  return true;
}

// Runs a warp until each of its threads has finished or waits for the block.
void run_warp(int warp, int threads) {
  Fiber* const lanes = fibers + 32 * warp;
  const int count = std::min(32, threads - 32 * warp);
  do {
    const int flip = generator() % 32;
    for (int turn = 0; turn < 32; turn++)
      if (const int lane = turn ^ flip; lane < count && lanes[lane].state == READY)
        run_thread(32 * warp + lane);
    lane_votes = 0;
    for (int lane = 0; lane < count; lane++) {
      lane_values[lane] = lanes[lane].value;
      lane_votes |= unsigned(lanes[lane].state == AT_WARP && lanes[lane].value) << lane;
    }
  } while (release(lanes, count, AT_WARP, "warp operation"));
}

std::vector<int> shuffled(int count) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), generator);
  return order;
}

dim3 unravel(unsigned index, dim3 shape) {
  return {index % shape.x, index / shape.x % shape.y, index / shape.x / shape.y};
}

void run_block(int block) {
  const int threads = blockDim.x * blockDim.y * blockDim.z;
  now.block = block, blockIdx = unravel(block, gridDim);
  forget_shared();
  for (int thread = 0; thread < threads; thread++)
    fibers[thread].state = READY, fibers[thread].index = unravel(thread, blockDim);
  do {
    now.block_syncs++;
    for (int warp : shuffled((threads + 31) / 32)) run_warp(warp, threads);
    block_vote = std::any_of(fibers, fibers + threads, [](Fiber& f) { return f.value; });
  } while (release(fibers, threads, AT_BLOCK, "barrier"));
}

bool within(const void* address, const void* start, size_t bytes) {
  return size_t(address) - size_t(start) < bytes;
}

}  // namespace

int lane() { return now.thread % 32; }

bool meet_block(int line, bool vote) {
  park(AT_BLOCK, line, vote);
  return block_vote;
}

const Word* meet_warp(int line, Word value) {
  park(AT_WARP, line, value);
  return lane_values;
}

unsigned ballot(int line, bool vote) {
  park(AT_WARP, line, vote);
  return lane_votes;
}

// Shuffles and votes promise no order between memory accesses. Only this does.
void sync_warp(int line) {
  const int passed = now.warp_syncs + 1;
  park(AT_WARP, line, 0);
  now.warp_syncs = warp_syncs[now.thread / 32] = passed;
}

bool is_private(const void* address) {
  if (within(address, stacks[now.thread], STACK_BYTES)) return true;
  for (const dim3* builtin : {&threadIdx, &blockIdx, &blockDim, &gridDim})
    if (within(address, builtin, sizeof(dim3))) return true;
  return within(address, lane_values, sizeof lane_values);
}

void fail(const char* format, ...) {
  va_list values;
  va_start(values, format);
  const int length = vsnprintf(message, sizeof message, format, values);
  va_end(values);
  snprintf(message + length, sizeof message - length, " (block %d, thread %d)", now.block,
           now.thread);
  for (Fiber& fiber : fibers) fiber.alive = false;
  _longjmp(abandon, 1);
}

// Returns what went wrong, or "". The kernel is checked if `arrays` describes its arguments.
extern "C" const char* launch(void (*kernel)(void**), void** values, const dim3* shape,
                              const Argument* arrays, int array_count) {
  body = kernel, arguments = values, gridDim = shape[0], blockDim = shape[1];
  strict = arrays != nullptr;
  message[0] = 0;
  generator.seed(1);
  const std::vector<int> blocks = shuffled(gridDim.x * gridDim.y * gridDim.z);
  if (strict) watch(arrays, array_count);
  if (!_setjmp(abandon))
    for (int block : blocks) run_block(block);
  stop_watching();
  return message;
}

}  // namespace emulator

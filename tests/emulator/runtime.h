// What a kernel, the scheduler and the checker know of each other.
#pragma once
#include <stddef.h>
#include <vector_types.h>

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

using Word = unsigned long long;

// Scheduler. Each call parks the calling CUDA thread until its block or its warp has caught up.
bool meet_block(int line, bool vote);         // whether any thread voted
const Word* meet_warp(int line, Word value);  // the values of all 32 lanes
void sync_warp(int line);
int lane();
bool is_private(const void* address);  // on a thread's stack, or the emulator's own
[[noreturn]] void fail(const char* format, ...);

// Two accesses are ordered if one thread made both, or a barrier that both passed lies between.
struct Moment {
  int block = -1, thread, block_syncs, warp_syncs;
};
extern Moment now;

// Checker.
enum Access { READ, WRITE, ATOMIC };
struct Argument {
  char* start;
  size_t bytes, item_bytes;
};
void watch(const Argument* arguments, int count);
void stop_watching();
void forget_shared();
void* shared(const void* declaration, size_t bytes, const char* name);
void* dynamic_shared();
void access(const void* address, size_t bytes, Access kind);

}  // namespace emulator

// Checks every load and store of a kernel for bounds, alignment, missing initialisation and races.
//
// Kernels are compiled with -fsanitize=thread, which calls a hook on each access. The hooks are
// ours; the sanitizer's library is not linked. A race is two unordered accesses to one cell, unless
// both read or both are atomic, so it is found whichever order the threads happened to run in.
#include <string.h>

#include <vector>

#include "runtime.h"

namespace emulator {
namespace {

constexpr unsigned POISON = 0xFFF5A5A5;  // fills fresh device memory; see device.py
constexpr size_t SHARED_LIMIT = 48 << 10, SHARED_CELL = 4, MAX_SHARED_ARRAYS = 16;

struct Cell {
  Moment write, atomic, read, other_read;
};

struct Region {
  Argument extent;
  const void* declaration;  // null for global memory
  const char* name;
  std::vector<Cell> cells;
};

bool watching;
std::vector<Region> globals, shareds;
// The arrays lie far apart, so that an overrun of one does not land in the next.
alignas(16) char shared_memory[MAX_SHARED_ARRAYS][2 * SHARED_LIMIT];

bool same_warp(const Moment& a, const Moment& b) {
  return a.block == b.block && a.thread / 32 == b.thread / 32;
}

bool unordered(const Moment& then) {
  if (then.block != now.block) return then.block >= 0;
  if (then.thread == now.thread || then.block_syncs != now.block_syncs) return false;
  return !same_warp(then, now) || then.warp_syncs == now.warp_syncs;
}

Region* find(const char* address, size_t bytes) {
  for (auto* regions : {&shareds, &globals})
    for (Region& region : *regions)
      if (address >= region.extent.start &&
          address + bytes <= region.extent.start + region.extent.bytes)
        return &region;
  return nullptr;
}

[[noreturn]] void report(const char* fault, const Region& region, size_t cell) {
  if (region.declaration)
    fail("%s shared array %s, byte %zu", fault, region.name, cell * SHARED_CELL);
  fail("%s argument %d, item %zu", fault, int(&region - globals.data()), cell);
}

bool unwritten(const Region& region, size_t index) {
  if (region.cells[index].write.block >= 0) return false;
  const size_t bytes = region.extent.item_bytes;
  const Word poison = Word(POISON) << 32 | POISON;
  return region.declaration ||
         (bytes >= 4 && !memcmp(region.extent.start + index * bytes, &poison, bytes));
}

void touch(Region& region, size_t index, Access kind) {
  Cell& cell = region.cells[index];
  if (unordered(cell.write) || (kind != ATOMIC && unordered(cell.atomic)) ||
      (kind != READ && (unordered(cell.read) || unordered(cell.other_read))))
    report("race on", region, index);
  if (kind != WRITE && unwritten(region, index)) report("read of uninitialised", region, index);
  // Of the earlier readers keep one that a later write could race with, from afar if possible.
  if (kind == READ && unordered(cell.read) &&
      (!same_warp(cell.read, now) || !unordered(cell.other_read)))
    cell.other_read = cell.read;
  (kind == READ ? cell.read : kind == WRITE ? cell.write : cell.atomic) = now;
}

}  // namespace

void watch(const Argument* arguments, int count) {
  for (const Argument* array = arguments; array != arguments + count; array++)
    globals.push_back({*array, nullptr, "", std::vector<Cell>(array->bytes / array->item_bytes)});
  watching = true;
}

void stop_watching() {
  watching = false;
  globals.clear();
}

void forget_shared() { shareds.clear(); }

void* shared(const void* declaration, size_t bytes, const char* name) {
  size_t total = bytes;
  for (const Region& region : shareds) {
    if (region.declaration == declaration) return region.extent.start;
    total += region.extent.bytes;
  }
  if (total > SHARED_LIMIT || shareds.size() == MAX_SHARED_ARRAYS) fail("too much shared memory");
  const Argument extent{shared_memory[shareds.size()], bytes, SHARED_CELL};
  shareds.push_back({extent, declaration, name, std::vector<Cell>(bytes / SHARED_CELL + 1)});
  return extent.start;
}

void* dynamic_shared() { return shared_memory; }

void access(const void* address, size_t bytes, Access kind) {
  if (!watching || is_private(address)) return;
  const char* const start = static_cast<const char*>(address);
  Region* const region = find(start, bytes);
  if (!region) fail("%s out of bounds", kind == READ ? "read" : "write");
  const int shift = __builtin_ctzl(region->extent.item_bytes);
  const size_t offset = start - region->extent.start;
  if ((bytes == 4 || bytes == 8 || bytes == 16) && size_t(address) & (bytes - 1))
    report("misaligned access to", *region, offset >> shift);
  for (size_t index = offset >> shift; index <= (offset + bytes - 1) >> shift; index++)
    touch(*region, index, kind);
}

#define HOOKS(bytes)                                                              \
  extern "C" void __tsan_read##bytes(void* at) { access(at, bytes, READ); } \
  extern "C" void __tsan_write##bytes(void* at) { access(at, bytes, WRITE); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
extern "C" void __tsan_read_range(void* at, size_t bytes) { access(at, bytes, READ); }
extern "C" void __tsan_write_range(void* at, size_t bytes) { access(at, bytes, WRITE); }
extern "C" void __tsan_init() {}

}  // namespace emulator

// mma.sync.m16n8k16 on float16, with float32 sums.
//
// Who holds what follows the PTX manual. The arithmetic is Khattak and Mikaitis's model (arXiv
// 2512.07004), with Ampere's numbers, the less exact of recent cards: 8 products and the running
// sum are aligned to the largest exponent, cut off one bit past float32's, added, and cut again.
#pragma once

#define MMA_GUARD_BITS 1
#define emulated_mma(...) emulator::mma(__LINE__, MMA_GUARD_BITS, __VA_ARGS__)

namespace emulator {

#define UNCHECKED __attribute__((no_sanitize("thread"), noinline, optimize("O2")))

// A float16 as whole * 2^(exponent - 10).
struct Half {
  int whole, exponent;
};

// Columns 2 t, 2 t + 1, 2 t + 8 and 2 t + 9 of line g lie in lane 4 g + t.
UNCHECKED inline void read_line(const Word* lanes, int g, Half* line) {
  for (int k = 0; k < 16; k++) {
    const int bits = lanes[4 * g + k % 8 / 2] >> (k / 8 * 32 + k % 2 * 16) & 0xffff;
    const int field = bits >> 10 & 31, whole = (bits & 1023) + (field ? 1024 : 0);
    line[k] = {bits >> 15 ? -whole : whole, (field ? field : 1) - 15};
  }
}

UNCHECKED inline double add_eight(double sum, const Half* a, const Half* b, int guard_bits) {
  if (isinf(sum)) return sum;
  int top = sum ? ilogb(sum) : -200;
  for (int k = 0; k < 8; k++)
    if (a[k].whole && b[k].whole && a[k].exponent + b[k].exponent > top)
      top = a[k].exponent + b[k].exponent;
  const int last_bit = top - 23 - guard_bits;
  long long total = ldexp(sum, -last_bit);
  for (int k = 0; k < 8; k++) {
    const long long product = a[k].whole * b[k].whole;
    const int shift = a[k].exponent + b[k].exponent - 20 - last_bit;
    if (product && shift > -32) total += shift < 0 ? product / (1ll << -shift) : product * (1ll << shift);
  }
  const int excess = total ? 40 - __builtin_clzll(llabs(total)) : 0;
  return ldexp(excess > 0 ? total / (1ll << excess) * (1ll << excess) : total, last_bit);
}

UNCHECKED inline void mma(int line, int guard_bits, float* c, const unsigned* a, const unsigned* b) {
  const int g = lane() / 4, t = lane() % 4;
  Half rows[2][16], columns[2][16];
  for (int i = 0; i < 2; i++) read_line(meet_warp(line, a[i] | Word(a[i + 2]) << 32), g, rows[i]);
  const Word* const lanes = meet_warp(line, b[0] | Word(b[1]) << 32);
  for (int j = 0; j < 2; j++) read_line(lanes, 2 * t + j, columns[j]);
  for (int i = 0; i < 4; i++)
    for (int k = 0; k < 16; k += 8)
      c[i] = add_eight(c[i], rows[i / 2] + k, columns[i % 2] + k, guard_bits);
}

}  // namespace emulator

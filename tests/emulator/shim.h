// The part of CUDA C++ that our kernels and CuPy's use, for g++.
#pragma once
#include <assert.h>
#include <math.h>
#include <string.h>

#include <type_traits>
#include <utility>

#include "runtime.h"

// The sanitizer overlooks a struct that a call returns straight into memory, so calls are inlined.
#undef __global__
#define __global__ __attribute__((flatten))
#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __shared__
#define __shared__ static  // CuPy's kernels only: ours are rewritten to call emulator::shared
constexpr int warpSize = 32;

namespace emulator {

template <class To, class From>
To bit_cast(From from) {
  To to{};
  memcpy(&to, &from, sizeof from < sizeof to ? sizeof from : sizeof to);
  return to;
}

template <class T>
T shuffle(int line, T value, int source) {
  return bit_cast<T>(meet_warp(line, bit_cast<Word>(value))[source]);
}
template <class T>
T shuffle_from(int line, T value, int source, int width = 32) {
  return shuffle(line, value, lane() / width * width + (source & (width - 1)));
}
template <class T>
T shuffle_xor(int line, T value, int bits, int = 32) {
  return shuffle(line, value, lane() ^ bits);
}
template <class T>
T shuffle_up(int line, T value, int by, int width = 32) {
  return shuffle(line, value, lane() % width >= by ? lane() - by : lane());
}
template <class T>
T shuffle_down(int line, T value, int by, int width = 32) {
  return shuffle(line, value, lane() % width + by < width ? lane() + by : lane());
}
unsigned ballot(int line, bool vote);

template <class T, class Update>
__attribute__((no_sanitize("thread"))) T atomically(T* address, Update update) {
  access(address, sizeof(T), ATOMIC);
  const T old = *address;
  *address = update(old);
  return old;
}

// Whether a parameter is a pointer, then the kind and width of its numbers as NumPy spells them.
template <class Parameter>
constexpr int describe() {
  using T = std::remove_cv_t<std::remove_pointer_t<Parameter>>;
  const int kind = std::is_same_v<T, bool>       ? 'b'
                   : std::is_floating_point_v<T> ? 'f'
                   : std::is_signed_v<T>         ? 'i'
                                                 : 'u';
  return std::is_pointer_v<Parameter> << 16 | kind << 8 | sizeof(T);
}
template <class... Parameters>
int describe(void (*)(Parameters...), int* out) {
  ((*out++ = describe<Parameters>()), ...);
  return sizeof...(Parameters);
}

template <class... Parameters, size_t... I>
__attribute__((no_sanitize("thread"))) void call(void (*kernel)(Parameters...), void** arguments,
                                                 std::index_sequence<I...>) {
  kernel(*static_cast<Parameters*>(arguments[I])...);
}
template <class... Parameters>
void call(void (*kernel)(Parameters...), void** arguments) {
  call(kernel, arguments, std::index_sequence_for<Parameters...>{});
}

}  // namespace emulator

#define EXPORT_KERNEL(...)                                                                    \
  extern "C" void kernel_body(void** arguments) { emulator::call(__VA_ARGS__, arguments); } \
  extern "C" int kernel_parameters(int* out) { return emulator::describe(__VA_ARGS__, out); }

// Lane masks are dropped: a checked kernel must bring the whole warp to every warp operation.
#define __syncthreads() ((void)emulator::meet_block(__LINE__, false))
#define __syncthreads_or(vote) emulator::meet_block(__LINE__, vote)
#define __syncwarp(...) emulator::sync_warp(__LINE__)
#define __ballot_sync(mask, vote) emulator::ballot(__LINE__, vote)
#define __any_sync(mask, vote) (emulator::ballot(__LINE__, vote) != 0)
#define __any(vote) __any_sync(~0u, vote)
#define __shfl_sync(mask, ...) emulator::shuffle_from(__LINE__, __VA_ARGS__)
#define __shfl_xor_sync(mask, ...) emulator::shuffle_xor(__LINE__, __VA_ARGS__)
#define __shfl_up_sync(mask, ...) emulator::shuffle_up(__LINE__, __VA_ARGS__)
#define __shfl_down_sync(mask, ...) emulator::shuffle_down(__LINE__, __VA_ARGS__)

#include "mma.h"

template <class A, class B>
using IfNumbers =
    std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>, std::common_type<A, B>>;
template <class A, class B>
typename IfNumbers<A, B>::type min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B>
typename IfNumbers<A, B>::type max(A a, B b) { return a < b || a != a ? b : a; }

template <class T>
T atomicAdd(T* address, std::common_type_t<T> value) {
  return emulator::atomically(address, [=](T old) { return old + value; });
}
template <class T>
T atomicMin(T* address, std::common_type_t<T> value) {
  return emulator::atomically(address, [=](T old) { return min(old, value); });
}
template <class T>
T atomicMax(T* address, std::common_type_t<T> value) {
  return emulator::atomically(address, [=](T old) { return max(old, value); });
}
template <class T>
T atomicCAS(T* address, std::common_type_t<T> expected, std::common_type_t<T> value) {
  return emulator::atomically(address, [=](T old) { return old == expected ? value : old; });
}

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline float __int_as_float(int x) { return emulator::bit_cast<float>(x); }
inline float __uint_as_float(unsigned x) { return emulator::bit_cast<float>(x); }
inline int __float_as_int(float x) { return emulator::bit_cast<int>(x); }
inline unsigned __float_as_uint(float x) { return emulator::bit_cast<unsigned>(x); }
inline double __longlong_as_double(long long x) { return emulator::bit_cast<double>(x); }
inline long long __double_as_longlong(double x) { return emulator::bit_cast<long long>(x); }

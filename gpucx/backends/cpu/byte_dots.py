"""Each processor's instruction for dot products of bytes, as LLVM IR. Loops use it through `simd`.

A *word* is an int32 that holds four bytes. Every instruction multiplies the bytes of two words and
adds the four products to an accumulator word, without saturating. Most keep one int32 sum in that
word. `vpmaddubsw` keeps two int16 sums, of the first two products and of the last two, which may
wrap around.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

_I8 = ir.IntType(8)
_I16 = ir.IntType(16)
_I32 = ir.IntType(32)
# These have the dot-product extension even when LLVM does not list it among their features.
_ARM_CORES_WITH_DOT = "apple-m", "neoverse-"


class ByteDot(NamedTuple):
    """An instruction for the dot product, and the int8 values (*codes*) that it handles exactly."""

    instruction: Callable[..., Any]  # emits it for one register
    lanes: int  # words in a register
    speedup: float  # multiply-adds in the time of one in float32
    max_code: int = 127  # codes run from -max_code to max_code
    offset: int = 0  # added to the first operand's codes, since x86 takes those as unsigned
    int16_sums: bool = False  # whether each accumulator is a pair of int16

    def accumulate(self, builder: Any, sums: Any, a: Any, b: Any) -> Any:
        """Emit code that adds the products of `a` and `b` to the accumulators `sums`."""
        return self._emit_by_register(self.instruction, builder, sums, a, b)

    def finish(self, builder: Any, sums: Any) -> Any:
        """Emit code that turns each accumulator into one int32."""
        return self._emit_by_register(_vpmaddwd, builder, sums) if self.int16_sums else sums

    def _emit_by_register(self, emit: Callable[..., Any], builder: Any, *vectors: Any) -> Any:
        """Halve the vectors until they fit a register, apply `emit`, and join the results."""
        count = vectors[0].type.count
        if count == self.lanes:
            return emit(builder, *vectors)
        results = []
        for half in range(count // 2), range(count // 2, count):
            halves = [select_lanes(builder, vector, vector, half) for vector in vectors]
            results.append(self._emit_by_register(emit, builder, *halves))
        low, high = results
        return select_lanes(builder, low, high, range(count))


def choose_byte_dot(cpu_name: str, features: str) -> ByteDot:
    """The fastest instruction for a processor, given LLVM's name and feature string for it."""
    flags = features.split(",")
    if "+avx512vnni" in flags:
        return ByteDot(_vpdpbusd, lanes=16, speedup=4, offset=128)
    if "+avxvnni" in flags:
        return ByteDot(_vpdpbusd, lanes=8, speedup=4, offset=128)
    if "+avx2" in flags:
        # It saturates the sum of two products at 2^15 - 1, and 2 * (90 + 90) * 90 is below that.
        lanes = 16 if "+avx512bw" in flags else 8
        return ByteDot(_vpmaddubsw, lanes, speedup=3, max_code=90, offset=90, int16_sums=True)
    name_implies_dot = cpu_name.startswith(_ARM_CORES_WITH_DOT) and "-dotprod" not in flags
    if "+dotprod" in flags or name_implies_dot:
        return ByteDot(_sdot, lanes=4, speedup=4)
    return ByteDot(_portable_dot, lanes=4, speedup=1)


def call_intrinsic(builder: Any, name: str, result_type: Any, *operands: Any) -> Any:
    """Emit a call to the LLVM intrinsic of this name, declaring it if need be."""
    signature = ir.FunctionType(result_type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def _vpdpbusd(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    """The x86 VNNI instruction: unsigned bytes of `a` times signed ones of `b`, into int32."""
    name = f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}"
    return call_intrinsic(builder, name, sums.type, sums, a, b)


def _vpmaddubsw(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    """The x86 AVX2 instruction: unsigned bytes of `a` times signed ones of `b`, into int16."""
    name = {8: "llvm.x86.avx2.pmadd.ub.sw", 16: "llvm.x86.avx512.pmaddubs.w.512"}[a.type.count]
    int16_sums = _view_as(builder, sums, _I16)
    a_bytes, b_bytes = _view_as(builder, a, _I8), _view_as(builder, b, _I8)
    pair_sums = call_intrinsic(builder, name, int16_sums.type, a_bytes, b_bytes)
    return builder.bitcast(builder.add(int16_sums, pair_sums), sums.type)


def _vpmaddwd(builder: Any, sums: Any) -> Any:
    """Add the two int16 of each word, as their dot product with ones."""
    name = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}[sums.type.count]
    int16_sums = _view_as(builder, sums, _I16)
    ones = int16_sums.type([1] * int16_sums.type.count)
    return call_intrinsic(builder, name, sums.type, int16_sums, ones)


def _sdot(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    """The ARM instruction: signed bytes times signed bytes, into int32."""
    operands = sums, _view_as(builder, a, _I8), _view_as(builder, b, _I8)
    return call_intrinsic(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, *operands)


def _portable_dot(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    """Widen every byte to int32, multiply, and add up each word's four products."""
    wide_type = ir.VectorType(_I32, 4 * sums.type.count)
    wide_a = builder.sext(_view_as(builder, a, _I8), wide_type)
    wide_b = builder.sext(_view_as(builder, b, _I8), wide_type)
    products = builder.mul(wide_a, wide_b)
    for byte in range(4):
        byte_products = select_lanes(builder, products, products, range(byte, wide_type.count, 4))
        sums = builder.add(sums, byte_products)
    return sums


def _view_as(builder: Any, words: Any, element_type: Any) -> Any:
    """The same bits as a vector of narrower integers."""
    count = words.type.count * 32 // element_type.width
    return builder.bitcast(words, ir.VectorType(element_type, count))


def select_lanes(builder: Any, first: Any, second: Any, lanes: range) -> Any:
    """These lanes of the two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(lanes))(list(lanes)))

"""Each processor's instructions for dot products of bytes. Loops reach them through `simd`.

A *word* is an int32 that holds four bytes. Every form adds the four products of two words' bytes to
a word of partial sums, without saturating. Most keep one int32 sum there. `vpmaddubsw` keeps two
int16 sums, of the first two products and of the last two, which wrap around.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

_I8, _I16, _I32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)
_ARM_CORES_WITH_DOT = "apple-m", "neoverse-"  # LLVM may know this by their names alone


class ByteDot(NamedTuple):
    """One form of the product, and the numbers that it can take."""

    instruction: Callable[..., Any]
    lanes: int  # words in a register
    speedup: float  # multiply-adds in the time of one in float32
    levels: int = 127  # codes run from -levels to levels
    offset: int = 0  # added to the first operand's codes, since x86 takes those as unsigned
    short_sums: bool = False  # whether the partial sums are pairs of int16

    def accumulate(self, builder: Any, partial: Any, a: Any, b: Any) -> Any:
        """Emit the partial sums with the products of `a` and `b` added."""
        return self._by_register(self.instruction, builder, partial, a, b)

    def complete(self, builder: Any, partial: Any) -> Any:
        """Emit one int32 for each word of partial sums."""
        return self._by_register(_vpmaddwd, builder, partial) if self.short_sums else partial

    def _by_register(self, emit: Callable[..., Any], builder: Any, *vectors: Any) -> Any:
        count = vectors[0].type.count
        if count == self.lanes:
            return emit(builder, *vectors)
        low, high = (
            self._by_register(
                emit, builder, *(_pick(builder, each, each, half) for each in vectors)
            )
            for half in (range(count // 2), range(count // 2, count))
        )
        return _pick(builder, low, high, range(count))


def byte_dot_for(cpu_name: str, features: str) -> ByteDot:
    """The fastest form for a processor, as LLVM describes it."""
    listed = features.split(",")
    if "+avx512vnni" in listed:
        return ByteDot(_vpdpbusd, lanes=16, speedup=4, offset=128)
    if "+avxvnni" in listed:
        return ByteDot(_vpdpbusd, lanes=8, speedup=4, offset=128)
    if "+avx2" in listed:
        # It saturates the sum of two products at 2^15 - 1, which 2 (90 + 90) 90 stays below.
        lanes = 16 if "+avx512bw" in listed else 8
        return ByteDot(_vpmaddubsw, lanes, speedup=3, levels=90, offset=90, short_sums=True)
    implied = cpu_name.startswith(_ARM_CORES_WITH_DOT) and "-dotprod" not in listed
    if "+dotprod" in listed or implied:
        return ByteDot(_sdot, lanes=4, speedup=4)
    return ByteDot(_portable, lanes=4, speedup=1)


def _vpdpbusd(builder: Any, partial: Any, a: Any, b: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * partial.type.count}"
    return _call(builder, name, partial.type, partial, a, b)


def _vpmaddubsw(builder: Any, partial: Any, a: Any, b: Any) -> Any:
    name = {8: "llvm.x86.avx2.pmadd.ub.sw", 16: "llvm.x86.avx512.pmaddubs.w.512"}[a.type.count]
    shorts = _split(builder, partial, _I16)
    pairs = _call(builder, name, shorts.type, _split(builder, a, _I8), _split(builder, b, _I8))
    return builder.bitcast(builder.add(shorts, pairs), partial.type)


def _vpmaddwd(builder: Any, partial: Any) -> Any:
    name = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}[partial.type.count]
    shorts = _split(builder, partial, _I16)
    return _call(builder, name, partial.type, shorts, shorts.type([1] * shorts.type.count))


def _sdot(builder: Any, partial: Any, a: Any, b: Any) -> Any:
    operands = partial, _split(builder, a, _I8), _split(builder, b, _I8)
    return _call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", partial.type, *operands)


def _portable(builder: Any, partial: Any, a: Any, b: Any) -> Any:
    wide = ir.VectorType(_I32, 4 * partial.type.count)
    products = builder.mul(*(builder.sext(_split(builder, words, _I8), wide) for words in (a, b)))
    for byte in range(4):
        fourth = _pick(builder, products, products, range(byte, wide.count, 4))
        partial = builder.add(partial, fourth)
    return partial


def _split(builder: Any, words: Any, element: Any) -> Any:
    return builder.bitcast(words, ir.VectorType(element, words.type.count * 32 // element.width))


def _pick(builder: Any, first: Any, second: Any, lanes: range) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(lanes))(list(lanes)))


def _call(builder: Any, name: str, result: Any, *vectors: Any) -> Any:
    signature = ir.FunctionType(result, [vector.type for vector in vectors])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), vectors)

"""Explicit vectors for Numba loops.

A `Lanes` value is one LLVM vector, which the compiler spreads over as many registers as this
processor needs. Arithmetic mixes lanes with scalars and is never fused or reordered, except by
`fma`. A comparison gives an int64 with one bit per lane. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from gpucx.backends.cpu.byte_dots import byte_dot_for
from gpucx.backends.jit import CPU_FEATURES, CPU_NAME, WIDTH

BYTE_DOT = byte_dot_for(CPU_NAME, CPU_FEATURES)

intrinsic: Any = extending.intrinsic  # its stubs do not know that the first argument is Numba's
Vector = Any  # a `Lanes` value, inside a compiled loop
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Lanes(types.Type):
    """The Numba type of `count` numbers held in registers."""

    def __init__(self, dtype: types.Number, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _spread(context: Any, builder: Any, value: Any, kind: types.Type, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    scalar = context.cast(builder, value, kind, lanes.dtype)
    return _broadcast(builder, scalar, context.get_value_type(lanes))


def _broadcast(builder: Any, scalar: Any, vectors: Any) -> Any:
    first = builder.insert_element(vectors(ir.Undefined), scalar, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, vectors.count)(None))


def _lanewise(name: Callable[..., Any], emit: Callable[..., Any], result: Any = None) -> Any:
    """Teach Numba that `name`, given any lanes, is ``emit(builder, *vectors)``."""

    def lanes_among(kinds: Any) -> Lanes:
        return next(kind for kind in kinds if isinstance(kind, Lanes))

    class Typing(AbstractTemplate):
        key = name

        def generic(self, kinds: Any, _: Any) -> Any:
            if not any(isinstance(kind, Lanes) for kind in kinds):
                return None
            return (result or lanes_among(kinds))(*kinds)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = lanes_among(signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair, lanes) for pair in pairs))

    infer_global(name, types.Function(Typing))
    for first in [(), (types.Number,), (types.Number, types.Number)]:
        lower_builtin(name, *first, Lanes, types.VarArg(types.Any))(lower)
    return name


def lanewise(emit: Callable[..., Any]) -> Any:
    """Turn a function that emits vector instructions into one that compiled loops can call."""
    return _lanewise(emit, emit)


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), vectors)


def _compare(builder: Any, symbol: str, a: Any, b: Any) -> Any:
    integers = isinstance(a.type.element, ir.IntType)
    return (builder.icmp_signed if integers else builder.fcmp_ordered)(symbol, a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        flags = _compare(builder, symbol, a, b)
        return builder.zext(builder.bitcast(flags, ir.IntType(a.type.count)), _I64)

    return emit


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, name if isinstance(a.type.element, ir.IntType) else f"f{name}")(
            a, b
        )

    return emit


_lanewise(operator.add, _arithmetic("add"))
_lanewise(operator.sub, _arithmetic("sub"))
_lanewise(operator.mul, ir.IRBuilder.fmul)
_lanewise(operator.truediv, ir.IRBuilder.fdiv)
_lanewise(operator.and_, ir.IRBuilder.and_)
_lanewise(operator.neg, ir.IRBuilder.fneg)
_lanewise(abs, lambda builder, a: _call(builder, "fabs", a))
for _name, _symbol in dict(lt="<", le="<=", eq="==", ne="!=", ge=">=", gt=">").items():  # noqa: C408
    _lanewise(getattr(operator, _name), _comparison(_symbol), types.int64)


@lanewise
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, fused where the processor can."""
    return _call(builder, "fmuladd", a, b, c)


@lanewise
def add_by_fma(builder: Any, a: Any, b: Any) -> Any:
    """Exactly ``a + b``, as ``1 * b + a``, for loops that keep the adders busy already."""
    kind = a.type.element
    # The fence keeps the compiler from seeing the 1, and so from making this an addition again.
    name = f"llvm.arithmetic.fence.{kind.intrinsic_name}"
    fence = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
    return fma(builder, _broadcast(builder, builder.call(fence, [kind(1)]), a.type), b, a)


@lanewise
def dot_bytes(builder: Any, partial: Any, a: Any, b: Any) -> Any:
    """Partial sums, plus the products of the four bytes in each int32 lane; see `byte_dots`."""
    return BYTE_DOT.accumulate(builder, partial, a, b)


@lanewise
def complete_dots(builder: Any, partial: Any) -> Any:
    """The partial sums of `dot_bytes` as int32."""
    return BYTE_DOT.complete(builder, partial)


@lanewise
def shift_in(builder: Any, a: Any, first: Any) -> Any:
    """The scalar `first`, then all lanes of `a` but the last."""
    count = a.type.count
    return builder.shuffle_vector(a, first, ir.VectorType(_I32, count)([count, *range(count - 1)]))


@lanewise
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_compare(builder, ">", a, b), a, b)


@lanewise
def minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_compare(builder, "<", a, b), a, b)


@lanewise
def keep_above(builder: Any, value: Any, test: Any, floor: Any) -> Any:
    """`value` where ``test > floor``, and 0 elsewhere."""
    return builder.select(builder.fcmp_ordered(">", test, floor), value, value.type(None))


@lanewise
def unless_equal(builder: Any, value: Any, a: Any, b: Any) -> Any:
    """`value` where ``a != b``, and 0 elsewhere."""
    return builder.select(builder.fcmp_ordered("!=", a, b), value, value.type(None))


@lanewise
def sqrt(builder: Any, a: Any) -> Any:
    return _call(builder, "sqrt", a)


@lanewise
def rint(builder: Any, a: Any) -> Any:
    return _call(builder, "rint", a)


@lanewise
def popcount(builder: Any, a: Any) -> Any:
    return _call(builder, "ctpop", a)


def _layout(floats: Any) -> tuple[Any, Any, Any]:
    """The integers as wide as these floats, the length of their fraction, and their bias."""
    width, fraction, bias = (64, 52, 1023) if floats.element == ir.DoubleType() else (32, 23, 127)
    words = ir.VectorType(ir.IntType(width), floats.count)
    return words, words([fraction] * floats.count), words([bias] * floats.count)


@lanewise
def ldexp(builder: Any, a: Any, exponent: Any) -> Any:
    """``a * 2**exponent``, for a whole exponent. Garbage unless the result is normal."""
    words, fraction, _ = _layout(a.type)
    # Through 32 bits, because only AVX-512 converts between floats and 64-bit integers.
    shift = builder.sext(builder.fptosi(exponent, ir.VectorType(_I32, words.count)), words)
    bits = builder.add(builder.bitcast(a, words), builder.shl(shift, fraction))
    return builder.bitcast(bits, a.type)


@lanewise
def exponent_of(builder: Any, a: Any) -> Any:
    """``floor(log2(a))`` of a positive, normal number."""
    words, fraction, bias = _layout(a.type)
    exponent = builder.sub(builder.lshr(builder.bitcast(a, words), fraction), bias)
    return builder.sitofp(builder.trunc(exponent, ir.VectorType(_I32, words.count)), a.type)


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: Lanes) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, context.get_value_type(lanes).as_pointer())


@intrinsic(prefer_literal=True)
def width_of(_: Any, array: Any, lines: Any) -> Any:
    """``width_of(array, lines)``: a constant, as many of its items as fill `lines` times WIDTH."""
    count = lines.literal_value * WIDTH * 64 // array.dtype.bitwidth
    return types.literal(count)(array, lines), lambda *_: _I64(count)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """``load(array, index, count)``: `count` (a constant) items from the tuple `index` on."""
    lanes = Lanes(array.dtype, count.literal_value)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, lanes), align=1)

    return lanes(array, index, count), lower


@intrinsic(prefer_literal=True)
def load_first(_: Any, array: Any, index: Any, count: Any, wanted: Any) -> Any:
    """``load_first(array, index, count, wanted)``: like `load`, with 0 past `wanted` items."""
    lanes = Lanes(array.dtype, count.literal_value)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, numbers = context.get_value_type(lanes), ir.VectorType(_I32, lanes.count)
        address = _address(context, builder, signature, values, lanes)
        result = cgutils.alloca_once(builder, kind)
        # Where the processor has no masked load, each lane costs a branch.
        with builder.if_else(builder.icmp_signed(">=", values[3], _I64(lanes.count))) as branches:
            with branches[0]:
                builder.store(builder.load(address, align=1), result)
            with branches[1]:
                stop = _broadcast(builder, builder.trunc(values[3], _I32), numbers)
                mask = builder.icmp_signed("<", numbers(list(range(lanes.count))), stop)
                builder.store(_masked_load(builder, address, mask, kind), result)
        return builder.load(result)

    return lanes(array, index, count, types.int64), lower


def _masked_load(builder: Any, address: Any, mask: Any, kind: Any) -> Any:
    operands = address, _I32(1), mask, kind(None)  # at any alignment, with 0 in the other lanes
    signature = ir.FunctionType(kind, [operand.type for operand in operands])
    name = f"llvm.masked.load.v{kind.count}{kind.element.intrinsic_name}.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


@intrinsic
def gather(_: Any, matrix: Any, rows: Any, column: Any) -> Any:
    """``gather(matrix, rows, column)``: that column of a tuple of rows."""
    lanes = Lanes(matrix.dtype, rows.count)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(matrix)(context, builder, values[0])
        vector = context.get_value_type(lanes)(ir.Undefined)
        for lane, row in enumerate(cgutils.unpack_tuple(builder, values[1])):
            item = cgutils.get_item_pointer(context, builder, matrix, array, [row, values[2]])
            vector = builder.insert_element(vector, builder.load(item), _I32(lane))
        return vector

    return lanes(matrix, types.UniTuple(types.intp, rows.count), types.intp), lower


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """``store(array, index, lanes)``: the reverse of `load`."""
    if lanes.dtype != array.dtype:
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, lanes), align=1)

    return types.void(array, index, lanes), lower


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """``prefetch(array, index)``: start to fetch that item's cache line."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        item = _address(context, builder, signature, values, Lanes(array.dtype, 1))
        pointer = builder.bitcast(item, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _I32(0), _I32(3), _I32(1)])  # to read, to keep, as data

    return types.void(array, index), lower


@intrinsic(prefer_literal=True)
def full(_: Any, count: Any, value: Any) -> Any:
    """``full(count, value)``: `count` (a constant) copies of a scalar."""
    lanes = Lanes(types.unliteral(value), count.literal_value)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[1], value, lanes)

    return lanes(count, value), lower


@intrinsic
def widen(_: Any, lanes: Any) -> Any:
    """``widen(lanes)``: floats as float64."""
    wide = Lanes(types.float64, lanes.count)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fpext(values[0], context.get_value_type(wide))

    return wide(lanes), lower


@intrinsic
def to_float32(_: Any, lanes: Any) -> Any:
    """``to_float32(lanes)``: integers rounded to float32."""
    result = Lanes(types.float32, lanes.count)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sitofp(values[0], context.get_value_type(result))

    return result(lanes), lower


@intrinsic
def narrow(_: Any, lanes: Any, array: Any) -> Any:
    """``narrow(lanes, array)``: float64 rounded to the array's type."""
    result = Lanes(array.dtype, lanes.count)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fptrunc(values[0], context.get_value_type(result))

    return result(lanes, array), lower


@intrinsic
def polynomial(_: Any, x: Any, for_double: Any, for_single: Any) -> Any:
    """``polynomial(x, for_double, for_single)``: one of two tuples, highest power first.

    Even and odd powers are summed apart, which halves the chain that the processor waits on.
    """
    chosen, kind = (1, for_double) if x.dtype == types.float64 else (2, for_single)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalars = cgutils.unpack_tuple(builder, values[chosen])
        terms = [_spread(context, builder, scalar, kind.dtype, x) for scalar in scalars]
        square = builder.fmul(values[0], values[0])
        even, odd = (
            reduce(lambda total, term: fma(builder, total, square, term), terms[last::-2][::-1])
            for last in (-1, -2)
        )
        return fma(builder, odd, values[0], even)

    return x(x, for_double, for_single), lower


def _folding(join: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        while half := vector.type.count // 2:
            picks = (ir.VectorType(_I32, half)(list(range(at, at + half))) for at in (0, half))
            vector = join(builder, *(builder.shuffle_vector(vector, vector, p) for p in picks))
        return builder.extract_element(vector, _I32(0))

    return lower


@intrinsic
def lane_of(_: Any, lanes: Any, lane: Any) -> Any:
    """``lane_of(lanes, lane)``: one of them."""
    return lanes.dtype(lanes, types.intp), lambda _, builder, __, of: builder.extract_element(*of)


@intrinsic
def highest(_: Any, lanes: Any) -> Any:
    """``highest(lanes)``: the largest lane."""
    return lanes.dtype(lanes), _folding(maximum)


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """``total(lanes)``: their sum."""
    return lanes.dtype(lanes), _folding(ir.IRBuilder.fadd)


@intrinsic
def as_index(_: Any, number: Any) -> Any:
    """``as_index(number)``: promise that it is not negative, so that indexing need not wrap it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.assume(builder.icmp_signed(">=", values[0], _I64(0)))
        return values[0]

    return types.int64(types.int64), lower


@intrinsic
def pop_lane(_: Any, bits: Any) -> Any:
    """``lane, rest = pop_lane(bits)``: the lowest set bit of a comparison, and the others."""
    pair = types.UniTuple(types.int64, 2)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lane = builder.cttz(values[0], ir.IntType(1)(1))
        rest = builder.and_(values[0], builder.sub(values[0], _I64(1)))
        return context.make_tuple(builder, pair, [lane, rest])

    return pair(types.int64), lower


@intrinsic
def count_lanes(_: Any, bits: Any) -> Any:
    """``count_lanes(bits)``: how many lanes passed a comparison."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])

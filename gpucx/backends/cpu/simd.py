"""Explicit SIMD vectors for Numba loops.

Inside a compiled loop, `load` and `full` make a vector with a constant number of elements, called
its *lanes*. It is one LLVM vector, which the compiler spreads over as many registers as this
processor needs. Vectors take the usual arithmetic operators, and a scalar operand applies to every
lane. Operations are never fused or reordered, except by `fma`. A comparison gives an int64 with one
bit for each lane, which `pop_lane` iterates over. Nothing here checks bounds.

The functions below run while Numba compiles, and emit LLVM instructions. Compiled loops call them
without their first argument: a `lanewise` function takes LLVM's IR builder there, and an
`intrinsic` Numba's typing context. An intrinsic is given its arguments' types. It returns its
signature and a function, `lower`, that emits its code.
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

from gpucx.backends.cpu.byte_dots import call_intrinsic, choose_byte_dot, select_lanes
from gpucx.backends.jit import CPU_FEATURES, CPU_NAME, WIDTH

BYTE_DOT = choose_byte_dot(CPU_NAME, CPU_FEATURES)

intrinsic: Any = extending.intrinsic  # its stubs do not know that the first argument is Numba's
Vector = Any  # a `Lanes` value, inside a compiled loop
_I32 = ir.IntType(32)
_I64 = ir.IntType(64)


class Lanes(types.Type):
    """The Numba type of `count` numbers held in registers."""

    def __init__(self, dtype: types.Number, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _as_vector(context: Any, builder: Any, value: Any, value_type: types.Type, lanes: Lanes) -> Any:
    """A vector as it is, or a scalar cast and copied to every lane."""
    if isinstance(value_type, Lanes):
        return value
    scalar = context.cast(builder, value, value_type, lanes.dtype)
    return _broadcast(builder, scalar, context.get_value_type(lanes))


def _broadcast(builder: Any, scalar: Any, vector_type: Any) -> Any:
    first = builder.insert_element(vector_type(ir.Undefined), scalar, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, vector_type.count)(None))


def _register(
    function: Callable[..., Any], emit: Callable[..., Any], result_type: Any = None
) -> Any:
    """Make Numba compile `function` as ``emit(builder, *vectors)`` if any argument is a vector.

    Scalar arguments are broadcast. The result is a vector too, unless `result_type` is given.
    """

    def first_vector_type(argument_types: Any) -> Lanes:
        return next(each for each in argument_types if isinstance(each, Lanes))

    class Typing(AbstractTemplate):
        key = function

        def generic(self, argument_types: Any, _: Any) -> Any:
            if not any(isinstance(each, Lanes) for each in argument_types):
                return None
            return (result_type or first_vector_type(argument_types))(*argument_types)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = first_vector_type(signature.args)
        vectors = [
            _as_vector(context, builder, value, value_type, lanes)
            for value, value_type in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    infer_global(function, types.Function(Typing))
    for leading_scalars in [(), (types.Number,), (types.Number, types.Number)]:
        lower_builtin(function, *leading_scalars, Lanes, types.VarArg(types.Any))(lower)
    return function


def lanewise(emit: Callable[..., Any]) -> Any:
    """Turn a function that emits vector instructions into one that compiled loops can call."""
    return _register(emit, emit)


def _call_math(builder: Any, name: str, *vectors: Any) -> Any:
    """Emit an LLVM intrinsic, such as "sqrt", whose operands and result have one vector type."""
    vector_type = vectors[0].type
    full_name = f"llvm.{name}.v{vector_type.count}{vector_type.element.intrinsic_name}"
    return call_intrinsic(builder, full_name, vector_type, *vectors)


def _holds_integers(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.IntType)


def _compare(builder: Any, symbol: str, a: Any, b: Any) -> Any:
    """A flag for each lane. Every comparison with NaN is false, even "!="."""
    compare = builder.icmp_signed if _holds_integers(a) else builder.fcmp_ordered
    return compare(symbol, a, b)


def _comparison_emitter(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        flags = _compare(builder, symbol, a, b)
        return builder.zext(builder.bitcast(flags, ir.IntType(a.type.count)), _I64)

    return emit


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.add(a, b) if _holds_integers(a) else builder.fadd(a, b)


def _subtract(builder: Any, a: Any, b: Any) -> Any:
    return builder.sub(a, b) if _holds_integers(a) else builder.fsub(a, b)


_register(operator.add, _add)
_register(operator.sub, _subtract)
_register(operator.mul, ir.IRBuilder.fmul)
_register(operator.truediv, ir.IRBuilder.fdiv)
_register(operator.and_, ir.IRBuilder.and_)
_register(operator.neg, ir.IRBuilder.fneg)
_register(abs, lambda builder, a: _call_math(builder, "fabs", a))
_register(operator.lt, _comparison_emitter("<"), types.int64)
_register(operator.le, _comparison_emitter("<="), types.int64)
_register(operator.eq, _comparison_emitter("=="), types.int64)
_register(operator.ne, _comparison_emitter("!="), types.int64)
_register(operator.ge, _comparison_emitter(">="), types.int64)
_register(operator.gt, _comparison_emitter(">"), types.int64)


@lanewise
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, fused where the processor can."""
    return _call_math(builder, "fmuladd", a, b, c)


@lanewise
def add_by_fma(builder: Any, a: Any, b: Any) -> Any:
    """Exactly ``a + b``, computed as ``1 * b + a``, for loops whose adders are already busy."""
    scalar_type = a.type.element
    # The fence hides the 1 from the compiler, which would otherwise turn this into an addition.
    name = f"llvm.arithmetic.fence.{scalar_type.intrinsic_name}"
    one = call_intrinsic(builder, name, scalar_type, scalar_type(1))
    return fma(builder, _broadcast(builder, one, a.type), b, a)


@lanewise
def dot_bytes(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    """`sums` plus the dot product of the four bytes in each int32 lane; see `byte_dots`."""
    return BYTE_DOT.accumulate(builder, sums, a, b)


@lanewise
def finish_dots(builder: Any, sums: Any) -> Any:
    """The accumulators of `dot_bytes` as plain int32."""
    return BYTE_DOT.finish(builder, sums)


@lanewise
def shift_in(builder: Any, a: Any, first: Any) -> Any:
    """The scalar `first`, then all lanes of `a` but the last."""
    count = a.type.count
    return builder.shuffle_vector(a, first, ir.VectorType(_I32, count)([count, *range(count - 1)]))


@lanewise
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """The larger of each pair of lanes, or `b` if either is NaN."""
    return builder.select(_compare(builder, ">", a, b), a, b)


@lanewise
def minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_compare(builder, "<", a, b), a, b)


@lanewise
def where_above(builder: Any, value: Any, test: Any, threshold: Any) -> Any:
    """`value` where ``test > threshold``, and 0 elsewhere."""
    return builder.select(builder.fcmp_ordered(">", test, threshold), value, value.type(None))


@lanewise
def where_unequal(builder: Any, value: Any, a: Any, b: Any) -> Any:
    """`value` where ``a != b``, and 0 elsewhere."""
    return builder.select(builder.fcmp_ordered("!=", a, b), value, value.type(None))


@lanewise
def sqrt(builder: Any, a: Any) -> Any:
    return _call_math(builder, "sqrt", a)


@lanewise
def rint(builder: Any, a: Any) -> Any:
    return _call_math(builder, "rint", a)


@lanewise
def popcount(builder: Any, a: Any) -> Any:
    """The number of set bits in each lane."""
    return _call_math(builder, "ctpop", a)


def _float_format(float_type: Any) -> tuple[Any, Any, Any]:
    """For a float vector: the integer type as wide, its fraction bits and its exponent bias."""
    is_double = float_type.element == ir.DoubleType()
    width, fraction_bits, bias = (64, 52, 1023) if is_double else (32, 23, 127)
    count = float_type.count
    int_type = ir.VectorType(ir.IntType(width), count)
    return int_type, int_type([fraction_bits] * count), int_type([bias] * count)


@lanewise
def ldexp(builder: Any, a: Any, exponent: Any) -> Any:
    """``a * 2**exponent``, for a whole exponent. It is valid only if the result is normal."""
    int_type, fraction_bits, _ = _float_format(a.type)
    # Convert through 32 bits, because only AVX-512 converts between floats and 64-bit integers.
    shift = builder.sext(builder.fptosi(exponent, ir.VectorType(_I32, int_type.count)), int_type)
    bits = builder.add(builder.bitcast(a, int_type), builder.shl(shift, fraction_bits))
    return builder.bitcast(bits, a.type)


@lanewise
def floor_log2(builder: Any, a: Any) -> Any:
    """``floor(log2(a))`` of a positive, normal number."""
    int_type, fraction_bits, bias = _float_format(a.type)
    exponent = builder.sub(builder.lshr(builder.bitcast(a, int_type), fraction_bits), bias)
    return builder.sitofp(builder.trunc(exponent, ir.VectorType(_I32, int_type.count)), a.type)


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: Lanes) -> Any:
    """A vector pointer to ``array[index]``, where those are an intrinsic's first two arguments."""
    array_type, index_types = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), index_types, strict=True)
    index = [context.cast(builder, value, value_type, types.intp) for value, value_type in pairs]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, context.get_value_type(lanes).as_pointer())


@intrinsic(prefer_literal=True)
def width_of(_: Any, array: Any, multiple: Any) -> Any:
    """``width_of(array, m)``: the constant m * WIDTH for float64, or twice that for float32."""
    count = multiple.literal_value * WIDTH * 64 // array.dtype.bitwidth
    return types.literal(count)(array, multiple), lambda *_: _I64(count)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """``load(array, index, count)``: `count` consecutive items. `index` must be a tuple."""
    lanes = Lanes(array.dtype, count.literal_value)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, lanes), align=1)

    return lanes(array, index, count), lower


@intrinsic(prefer_literal=True)
def load_first(_: Any, array: Any, index: Any, count: Any, n_valid: Any) -> Any:
    """``load_first(array, index, count, n_valid)``: load only `n_valid` items, and pad with 0."""
    lanes = Lanes(array.dtype, count.literal_value)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector_type = context.get_value_type(lanes)
        address = _address(context, builder, signature, values, lanes)
        result = cgutils.alloca_once(builder, vector_type)
        # A full vector gets a plain load, as a masked one costs some processors a branch per lane.
        is_full = builder.icmp_signed(">=", values[3], _I64(lanes.count))
        with builder.if_else(is_full) as (if_full, if_partial):
            with if_full:
                builder.store(builder.load(address, align=1), result)
            with if_partial:
                int_type = ir.VectorType(_I32, lanes.count)
                stop = _broadcast(builder, builder.trunc(values[3], _I32), int_type)
                mask = builder.icmp_signed("<", int_type(list(range(lanes.count))), stop)
                builder.store(_masked_load(builder, address, mask, vector_type), result)
        return builder.load(result)

    return lanes(array, index, count, types.int64), lower


def _masked_load(builder: Any, address: Any, mask: Any, vector_type: Any) -> Any:
    name = f"llvm.masked.load.v{vector_type.count}{vector_type.element.intrinsic_name}.p0"
    alignment = _I32(1)
    zeros = vector_type(None)  # for the lanes that are masked out
    return call_intrinsic(builder, name, vector_type, address, alignment, mask, zeros)


@intrinsic
def gather(_: Any, matrix: Any, rows: Any, column: Any) -> Any:
    """``gather(matrix, rows, column)``: ``matrix[rows, column]`` for a tuple of rows."""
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
    """``store(array, index, vector)``: write the lanes to consecutive items from `index` on."""
    if lanes.dtype != array.dtype:
        return None  # which Numba reports as a typing error

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, lanes), align=1)

    return types.void(array, index, lanes), lower


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """``prefetch(array, index)``: start to fetch that item's cache line."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        item = _address(context, builder, signature, values, Lanes(array.dtype, 1))
        pointer = builder.bitcast(item, cgutils.voidptr_t)
        options = _I32(0), _I32(3), _I32(1)  # for reading, into every cache level, as data
        call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *options)

    return types.void(array, index), lower


@intrinsic(prefer_literal=True)
def full(_: Any, count: Any, value: Any) -> Any:
    """``full(count, value)``: a vector of `count` copies of a scalar."""
    lanes = Lanes(types.unliteral(value), count.literal_value)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[1], value, lanes)

    return lanes(count, value), lower


@intrinsic
def to_float64(_: Any, lanes: Any) -> Any:
    """``to_float64(vector)``: its floats as float64."""
    wide = Lanes(types.float64, lanes.count)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fpext(values[0], context.get_value_type(wide))

    return wide(lanes), lower


@intrinsic
def to_float32(_: Any, lanes: Any) -> Any:
    """``to_float32(vector)``: its integers rounded to float32."""
    result = Lanes(types.float32, lanes.count)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sitofp(values[0], context.get_value_type(result))

    return result(lanes), lower


@intrinsic
def cast_like(_: Any, lanes: Any, array: Any) -> Any:
    """``cast_like(vector, array)``: its float64 values rounded to the array's dtype."""
    result = Lanes(array.dtype, lanes.count)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fptrunc(values[0], context.get_value_type(result))

    return result(lanes, array), lower


@intrinsic
def polynomial(_: Any, x: Any, for_float64: Any, for_float32: Any) -> Any:
    """``polynomial(x, for_float64, for_float32)``: evaluate the coefficients for x's precision.

    Each tuple has the highest power first. Even and odd powers get a Horner scheme each, which
    halves the chain of dependent instructions.
    """
    argument, tuple_type = (1, for_float64) if x.dtype == types.float64 else (2, for_float32)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalars = cgutils.unpack_tuple(builder, values[argument])
        vectors = [_as_vector(context, builder, scalar, tuple_type.dtype, x) for scalar in scalars]
        by_power = vectors[::-1]
        square = builder.fmul(values[0], values[0])

        def horner(coefficients: list[Any]) -> Any:
            return reduce(lambda total, c: fma(builder, total, square, c), reversed(coefficients))

        even = horner(by_power[0::2])
        odd = horner(by_power[1::2])
        return fma(builder, odd, values[0], even)

    return x(x, for_float64, for_float32), lower


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    """A `lower` function that reduces a vector to a scalar by combining its halves repeatedly."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        while vector.type.count > 1:
            half = vector.type.count // 2
            low = select_lanes(builder, vector, vector, range(half))
            high = select_lanes(builder, vector, vector, range(half, 2 * half))
            vector = combine(builder, low, high)
        return builder.extract_element(vector, _I32(0))

    return lower


@intrinsic
def get_lane(_: Any, lanes: Any, lane: Any) -> Any:
    """``get_lane(vector, lane)``: the scalar in that lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return lanes.dtype(lanes, types.intp), lower


@intrinsic
def max_lane(_: Any, lanes: Any) -> Any:
    """``max_lane(vector)``: the largest value in any lane."""
    return lanes.dtype(lanes), _reduction(maximum)


@intrinsic
def sum_lanes(_: Any, lanes: Any) -> Any:
    """``sum_lanes(vector)``: the sum of its lanes."""
    return lanes.dtype(lanes), _reduction(ir.IRBuilder.fadd)


@intrinsic
def assume_nonnegative(_: Any, number: Any) -> Any:
    """``assume_nonnegative(i)``: i itself, which Numba can then use as an index with no check."""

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

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.int64), lower

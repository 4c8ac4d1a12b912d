"""The tile that every matrix of distances or kernel values is made of.

A *panel* is WIDTH rows, or twice as many in float32, stored column by column, so one load fetches a
column of all of them. Sums are taken over differences, not norms and products: nothing cancels, and
equal rows are 0 apart.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import DTypeLike

from gpucx.backends.cpu import simd
from gpucx.backends.cpu.simd import Vector, fma, load, store
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.jit import WIDTH, aligned, inline, tight_loop
from gpucx.backends.protocol import Floats, Indices

HEIGHT = 256

# (2^x - 1) / x = sum(ln(2)^n x^(n-1) / n!), less the Chebyshev terms that vanish on [-1/2, 1/2].
_TAYLOR = Polynomial([math.log(2) ** n / math.factorial(n) for n in range(1, 16)])
_CHEBYSHEV = _TAYLOR.convert([-0.5, 0.5], Chebyshev)
# Each series for float64, then for float32.
_EXP2_DOUBLE, _EXP2_SINGLE = (
    (*_CHEBYSHEV.cutdeg(degree).convert(kind=Polynomial).coef[::-1].tolist(), 1.0)
    for degree in (9, 5)
)
_LOG2_DOUBLE, _LOG2_SINGLE = (
    tuple(2 / n / math.log(2) for n in range(last, 0, -2)) for last in (19, 9)
)


class Tile(NamedTuple):
    """One thread's formula and scratch space, in float64 or float32 like the rows."""

    kind: int
    numeric: int  # the columns from here on hold category numbers
    mismatch: float
    gaussian: bool  # every term has r = 2, so no logarithm is needed
    exponents: float  # how far from 0 a power of two may go
    coefficients: Floats  # (terms, 5)
    panel: Floats  # (d, width)
    values: Floats  # (HEIGHT, width)


def new_tile(formula: Formula, columns: int, dtype: DTypeLike = np.float64) -> Tile:
    width = WIDTH * 8 // np.dtype(dtype).itemsize
    panel, values = aligned((columns, width), dtype), aligned((HEIGHT, width), dtype)
    gaussian = all(term.r == 2 for term in formula.terms)
    # Stopping short of the subnormals, which are slow, leaves room for a weight.
    exponents = -22.0 - np.finfo(values.dtype).minexp
    terms = int(formula.kind), columns - formula.nominal, formula.mismatch
    return Tile(*terms, gaussian, exponents, formula.coefficients(), panel, values)


@inline
def pack(rows: Floats, chosen: Indices, panel: Floats) -> None:
    """Copy the chosen rows into a panel. Spare lanes repeat the last row."""
    for lane in range(0, panel.shape[1], 4):
        four = four_from(chosen, lane, len(chosen))
        for column in range(rows.shape[1]):
            store(panel, (column, lane), simd.gather(rows, four, column))


@inline
def four_from(numbers: Indices, start: int, stop: int) -> tuple[int, ...]:
    """Four numbers from `start` on. The one before `stop` stands in for any beyond it."""
    last = stop - 1
    return (
        numbers[min(start, last)],
        numbers[min(start + 1, last)],
        numbers[min(start + 2, last)],
        numbers[min(start + 3, last)],
    )


@tight_loop
def evaluate(tile: Tile, rows: Floats, chosen: Indices) -> None:
    """Fill `tile.values` with the formula for at most HEIGHT chosen rows against the panel."""
    width, span = simd.width_of(rows, 1), simd.width_of(rows, 2)
    for at in range(0, len(chosen), 4):
        four = four_from(chosen, at, len(chosen))
        # One call per kind, so that each inlined loop is free of branches.
        if tile.kind == Kind.MANHATTAN:
            _four_sums(tile, rows, four, at, Kind.MANHATTAN)
        elif tile.kind == Kind.DOT:
            _four_sums(tile, rows, four, at, Kind.DOT)
        else:
            _four_sums(tile, rows, four, at, Kind.SQEUCLIDEAN)
    for column in range(tile.numeric, rows.shape[1]):
        codes = load(tile.panel, (column, 0), width)
        for at, row in enumerate(chosen):
            term = simd.unless_equal(tile.mismatch, codes, rows[row, column])
            store(tile.values, (at, 0), load(tile.values, (at, 0), width) + term)
    # exp and log are long chains, and need two lines at once to fill the pipeline.
    for at in range(0, len(chosen), 2):
        if tile.kind == Kind.EUCLIDEAN:
            store(tile.values, (at, 0), simd.sqrt(load(tile.values, (at, 0), span)))
        elif tile.kind == Kind.GRPF:
            store(tile.values, (at, 0), grpf(load(tile.values, (at, 0), span), tile))


@inline
def _four_sums(tile: Tile, rows: Floats, four: tuple[int, ...], at: int, kind: Kind) -> None:
    width = simd.width_of(rows, 1)
    s0 = s1 = s2 = s3 = simd.full(width, rows.dtype.type(0))
    for column in range(tile.numeric):
        others = load(tile.panel, (column, 0), width)
        s0 = _add_term(s0, rows[four[0], column], others, kind)
        s1 = _add_term(s1, rows[four[1], column], others, kind)
        s2 = _add_term(s2, rows[four[2], column], others, kind)
        s3 = _add_term(s3, rows[four[3], column], others, kind)
    store(tile.values, (at, 0), s0)
    store(tile.values, (at + 1, 0), s1)
    store(tile.values, (at + 2, 0), s2)
    store(tile.values, (at + 3, 0), s3)


@inline
def _add_term(total: Vector, value: float, others: Vector, kind: Kind) -> Vector:
    if kind == Kind.DOT:
        return fma(others, value, total)
    gap = others - value
    return simd.add_by_fma(total, abs(gap)) if kind == Kind.MANHATTAN else fma(gap, gap, total)


@inline
def grpf(squared: Vector, tile: Tile) -> Vector:
    real, coefficients = tile.values.dtype.type, tile.coefficients
    span = simd.width_of(tile.values, 2)
    total = simd.full(span, real(0))
    logarithm = squared if tile.gaussian else _log2(squared)
    for term in range(len(coefficients)):
        weight, rate, power = coefficients[term, 0], coefficients[term, 1], coefficients[term, 2]
        floor, exponent = coefficients[term, 3], int(coefficients[term, 4])
        spread = squared
        if power != 1.0:
            spread = simd.keep_above(_exp2(logarithm * power, tile), squared, 0.0)
        base = fma(_exp2(spread * (-rate / math.log(2)), tile), 1.0 - floor, floor)
        value = simd.full(span, real(weight))
        while exponent > 1:
            if exponent & 1:
                value = value * base
            base, exponent = base * base, exponent >> 1
        total = fma(value, base, total)
    return total


@inline
def _exp2(x: Vector, tile: Tile) -> Vector:
    """2^x to a few ulps, or 0 where it nears underflow. It must not overflow."""
    whole = simd.rint(x)
    value = simd.ldexp(simd.polynomial(x - whole, _EXP2_DOUBLE, _EXP2_SINGLE), whole)
    return simd.keep_above(value, x, -tile.exponents)


@inline
def _log2(x: Vector) -> Vector:
    """log2(2^n m) = n + 2 atanh((m - 1) / (m + 1)) / ln 2, with m within a factor sqrt(2) of 1."""
    n = simd.exponent_of(x * math.sqrt(2))
    m = simd.ldexp(x, -n)
    z = (m - 1.0) / (m + 1.0)
    return fma(z, simd.polynomial(z * z, _LOG2_DOUBLE, _LOG2_SINGLE), n)

"""The tile that every matrix of distances or kernel values is made of.

A *panel* is WIDTH rows stored column by column, so one load fetches a column of all of them. Sums
are taken over differences, not norms and products: nothing cancels, and equal rows are 0 apart.
"""

import math
from typing import NamedTuple

import numpy as np

from gpucx.backends.cpu import simd
from gpucx.backends.cpu.jit import aligned, inline, tight_kernel
from gpucx.backends.cpu.simd import WIDTH, Vector, fma, load, store
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.protocol import Floats, Indices

HEIGHT = 256
# exp and log are long chains, and need two lines at once to fill the pipeline.
_SPAN = 2 * WIDTH

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / n for n in range(19, 0, -2))


class Tile(NamedTuple):
    """One thread's formula and scratch space."""

    kind: int
    gaussian: bool  # every term has r = 2, so no logarithm is needed
    coefficients: Floats  # (terms, 5)
    panel: Floats  # (d, WIDTH)
    values: Floats  # (HEIGHT, WIDTH)


def new_tile(formula: Formula, columns: int) -> Tile:
    panel, values = aligned((columns, WIDTH), np.float64), aligned((HEIGHT, WIDTH), np.float64)
    gaussian = all(term.r == 2 for term in formula.terms)
    return Tile(int(formula.kind), gaussian, formula.coefficients(), panel, values)


@inline
def pack(rows: Floats, chosen: Indices, panel: Floats) -> None:
    """Copy the chosen rows into a panel. Spare lanes repeat the last row."""
    for lane in range(panel.shape[1]):
        row = chosen[min(lane, len(chosen) - 1)]
        for column in range(rows.shape[1]):
            panel[column, lane] = rows[row, column]


@tight_kernel
def evaluate(tile: Tile, rows: Floats, chosen: Indices) -> None:
    """Fill `tile.values` with the formula for at most HEIGHT chosen rows against the panel."""
    last = len(chosen) - 1
    for at in range(0, len(chosen), 4):
        i0, i1 = chosen[at], chosen[min(at + 1, last)]
        i2, i3 = chosen[min(at + 2, last)], chosen[min(at + 3, last)]
        # One call per kind, so that each inlined loop is free of branches.
        if tile.kind == Kind.MANHATTAN:
            _four_sums(tile, rows, (i0, i1, i2, i3), at, Kind.MANHATTAN)
        elif tile.kind == Kind.DOT:
            _four_sums(tile, rows, (i0, i1, i2, i3), at, Kind.DOT)
        else:
            _four_sums(tile, rows, (i0, i1, i2, i3), at, Kind.SQEUCLIDEAN)
    for at in range(0, len(chosen), 2):
        if tile.kind == Kind.EUCLIDEAN:
            store(tile.values, (at, 0), simd.sqrt(load(tile.values, (at, 0), _SPAN)))
        elif tile.kind == Kind.GRPF:
            store(tile.values, (at, 0), _grpf(load(tile.values, (at, 0), _SPAN), tile))


@inline
def _four_sums(tile: Tile, rows: Floats, four: tuple[int, ...], at: int, kind: Kind) -> None:
    s0 = s1 = s2 = s3 = simd.full(WIDTH, 0.0)
    for column in range(rows.shape[1]):
        others = load(tile.panel, (column, 0), WIDTH)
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
    return total + abs(gap) if kind == Kind.MANHATTAN else fma(gap, gap, total)


@inline
def _grpf(squared: Vector, tile: Tile) -> Vector:
    total, coefficients = simd.full(_SPAN, 0.0), tile.coefficients
    logarithm = squared if tile.gaussian else _log(squared)
    for term in range(len(coefficients)):
        weight, rate, power = coefficients[term, 0], coefficients[term, 1], coefficients[term, 2]
        floor, exponent = coefficients[term, 3], int(coefficients[term, 4])
        spread = squared
        if power != 1.0:
            spread = simd.keep_above(_exp(logarithm * power), squared, 0.0)
        base = fma(_exp(spread * -rate), 1.0 - floor, floor)
        value = simd.full(_SPAN, weight)
        while exponent > 1:
            if exponent & 1:
                value = value * base
            base, exponent = base * base, exponent >> 1
        total = fma(value, base, total)
    return total


@inline
def _exp(x: Vector) -> Vector:
    """exp(x) = 2^n exp(rest), to two ulps; 0 below -700, which spares callers slow subnormals."""
    clipped = simd.minimum(simd.maximum(x, -700.0), 709.0)
    n = simd.rint(clipped * (1 / math.log(2)))
    rest = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, clipped))
    return simd.keep_above(simd.ldexp(simd.polynomial(rest, _EXP_SERIES), n), x, -700.0)


@inline
def _log(x: Vector) -> Vector:
    """log(2^n m) = n log 2 + 2 atanh((m - 1) / (m + 1)), with m within a factor sqrt(2) of 1."""
    n = simd.exponent_of(x * math.sqrt(2))
    m = simd.ldexp(x, -n)
    z = (m - 1.0) / (m + 1.0)
    return fma(n, math.log(2), z * simd.polynomial(z * z, _ATANH_SERIES))

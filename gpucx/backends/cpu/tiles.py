"""Distances or kernel values for one tile: up to TILE_ROWS rows against one panel.

A *panel* is WIDTH rows, or twice as many in float32, stored column by column so that one vector
load fetches a column of them all. Distances are summed from differences, not from norms and dot
products, so there is no cancellation and equal rows are exactly 0 apart.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpucx.backends.cpu import simd
from gpucx.backends.cpu.panels import take_four
from gpucx.backends.cpu.simd import Vector, fma, load, store
from gpucx.backends.cpu.vector_math import exp2, log2
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.jit import WIDTH, aligned, inline, tight_loop
from gpucx.backends.types import Floats, Indices

TILE_ROWS = 256


class Tile(NamedTuple):
    """A `Formula` in a form that Numba accepts, with one thread's scratch arrays."""

    kind: int
    n_numeric: int  # the columns after these hold category codes
    mismatch: float  # the term for two different categories
    is_gaussian: bool  # every kernel term has r = 2, so no logarithm is needed
    max_exponent: float  # powers of two below 2^-max_exponent count as 0
    coefficients: Floats  # (terms, 5), from `Formula.coefficients`
    panel: Floats  # (d, width), in the rows' precision
    values: Floats  # (TILE_ROWS, width) the results


def new_tile(formula: Formula, n_columns: int, dtype: DTypeLike = np.float64) -> Tile:
    width = WIDTH * 8 // np.dtype(dtype).itemsize
    values = aligned((TILE_ROWS, width), dtype)
    return Tile(
        kind=int(formula.kind),
        n_numeric=n_columns - formula.nominal,
        mismatch=formula.mismatch,
        is_gaussian=all(term.r == 2 for term in formula.terms),
        # Subnormal numbers are slow. The margin keeps a value normal even after it is weighted.
        max_exponent=-22.0 - np.finfo(values.dtype).minexp,
        coefficients=formula.coefficients(),
        panel=aligned((n_columns, width), dtype),
        values=values,
    )


@tight_loop
def evaluate_tile(tile: Tile, rows: Floats, indices: Indices) -> None:
    """Fill `tile.values` with the formula for ``rows[indices]`` against the rows of the panel."""
    width = simd.width_of(rows, 1)
    double_width = simd.width_of(rows, 2)
    for i in range(0, len(indices), 4):
        four_rows = take_four(indices, i, len(indices))
        # The kind is passed as a constant, so that each inlined loop is free of branches.
        if tile.kind == Kind.MANHATTAN:
            sums = sum_four_rows(tile.panel, tile.n_numeric, rows, four_rows, Kind.MANHATTAN)
        elif tile.kind == Kind.DOT:
            sums = sum_four_rows(tile.panel, tile.n_numeric, rows, four_rows, Kind.DOT)
        else:
            sums = sum_four_rows(tile.panel, tile.n_numeric, rows, four_rows, Kind.SQEUCLIDEAN)
        store(tile.values, (i, 0), sums[0])
        store(tile.values, (i + 1, 0), sums[1])
        store(tile.values, (i + 2, 0), sums[2])
        store(tile.values, (i + 3, 0), sums[3])
    for column in range(tile.n_numeric, rows.shape[1]):
        codes = load(tile.panel, (column, 0), width)
        for i, row in enumerate(indices):
            term = simd.where_unequal(tile.mismatch, codes, rows[row, column])
            store(tile.values, (i, 0), load(tile.values, (i, 0), width) + term)
    # exp and log are long chains of dependent instructions. Two rows at once fill the pipeline.
    for i in range(0, len(indices), 2):
        if tile.kind == Kind.EUCLIDEAN:
            store(tile.values, (i, 0), simd.sqrt(load(tile.values, (i, 0), double_width)))
        elif tile.kind == Kind.GRPF:
            store(tile.values, (i, 0), grpf(load(tile.values, (i, 0), double_width), tile))


@inline
def sum_four_rows(
    panel: Floats, n_columns: int, rows: Floats, four_rows: tuple[int, ...], kind: Kind
) -> tuple[Vector, ...]:
    """For each of four rows, its sums with the panel's rows over the first `n_columns`."""
    width = simd.width_of(rows, 1)
    sum0 = sum1 = sum2 = sum3 = simd.full(width, rows.dtype.type(0))
    for column in range(n_columns):
        panel_column = load(panel, (column, 0), width)
        sum0 = _add_term(sum0, rows[four_rows[0], column], panel_column, kind)
        sum1 = _add_term(sum1, rows[four_rows[1], column], panel_column, kind)
        sum2 = _add_term(sum2, rows[four_rows[2], column], panel_column, kind)
        sum3 = _add_term(sum3, rows[four_rows[3], column], panel_column, kind)
    return sum0, sum1, sum2, sum3


@inline
def _add_term(total: Vector, value: float, panel_column: Vector, kind: Kind) -> Vector:
    if kind == Kind.DOT:
        return fma(panel_column, value, total)
    difference = panel_column - value
    if kind == Kind.MANHATTAN:
        return simd.add_by_fma(total, abs(difference))
    return fma(difference, difference, total)


@inline
def grpf(squared_distances: Vector, tile: Tile) -> Vector:
    """The GRPF kernel at these squared distances s, for a vector twice as wide as the panel.

    It sums ``weight * (floor + (1 - floor) * exp(-rate * s^power)) ^ exponent`` over its terms.
    """
    dtype = tile.values.dtype.type
    coefficients = tile.coefficients
    width = simd.width_of(tile.values, 2)
    total = simd.full(width, dtype(0))
    logarithms = squared_distances if tile.is_gaussian else log2(squared_distances)
    for term in range(len(coefficients)):
        weight = coefficients[term, 0]
        rate = coefficients[term, 1]
        power = coefficients[term, 2]
        floor = coefficients[term, 3]
        exponent = int(coefficients[term, 4])
        powered = squared_distances
        if power != 1.0:
            powered = exp2(logarithms * power, -tile.max_exponent)
            powered = simd.where_above(powered, squared_distances, 0.0)  # log2(0) is undefined
        decay = exp2(powered * (-rate / math.log(2)), -tile.max_exponent)
        base = fma(decay, 1.0 - floor, floor)
        value = simd.full(width, dtype(weight))
        while exponent > 1:  # exponentiation by squaring, whose last product is in the fma below
            if exponent & 1:
                value = value * base
            base = base * base
            exponent >>= 1
        total = fma(value, base, total)
    return total

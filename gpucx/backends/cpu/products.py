"""Blocks of distances or kernel values from a matrix product, which wins on wide rows.

``|a - b|^2 = |a|^2 + |b|^2 - 2 a.b`` cancels where a and b are close. So rows are centred on the
block's own, and a result that has still lost over four bits is summed again from the differences.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import round_up
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.simd import load, pop_lane, store
from gpucx.backends.cpu.tiles import Tile, grpf
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.jit import WIDTH, inline, tight_loop
from gpucx.backends.protocol import Indices

SIDE = 512  # the most rows on either side of a block
_LEAST_COLUMNS, _LEAST_SIDE = 96, 48
_CANCELLED = 1 / 16
_PADDING = 4 * WIDTH  # what `grpf` takes at once in float32


def pays(formula: Formula, columns: int, side: float) -> bool:
    """Whether products beat tiles, on blocks with about this many rows on their shorter side."""
    suited = formula.kind != Kind.MANHATTAN and not formula.nominal
    return suited and columns >= _LEAST_COLUMNS and side >= _LEAST_SIDE


class Side(NamedTuple):
    """Some rows of a table, less a centre that both sides of a product share."""

    table: NDArray
    chosen: Indices
    centred: NDArray
    norms: NDArray  # their squared lengths


class Operand:
    """Some rows, ready to meet others."""

    def __init__(self, tile: Tile, rows: NDArray, chosen: Indices) -> None:
        own = rows.take(chosen, axis=0)
        self._tile, self._centre = tile, None if tile.kind == Kind.DOT else own.mean(axis=0)
        self._own = self._side(rows, chosen, own)

    def against(self, rows: NDArray, chosen: Indices) -> NDArray:
        """The formula for each of its rows with each of these. With itself, it is symmetric."""
        itself = rows is self._own.table and chosen is self._own.chosen
        others = self._own if itself else self._side(rows, chosen, rows.take(chosen, axis=0))
        return between(self._tile, self._own, others)

    def _side(self, rows: NDArray, chosen: Indices, taken: NDArray) -> Side:
        if self._centre is not None:
            taken -= self._centre
        return Side(rows, chosen, taken, np.vecdot(taken, taken))


def between(tile: Tile, left: Side, right: Side) -> NDArray:
    """The formula for each row of one side with each of the other. BLAS must be on one thread."""
    if tile.kind == Kind.DOT:
        return left.centred @ right.centred.T
    count, dtype = len(right.chosen), right.centred.dtype
    width = round_up(count, _PADDING)
    values, norms = np.empty((len(left.chosen), width), dtype), np.zeros(width, dtype)
    norms[:count], values[:, count:] = right.norms, 0
    np.matmul(left.centred, right.centred.T, out=values[:, :count])
    _finish(tile, values, (left.table, left.chosen, left.norms), (right.table, right.chosen, norms))
    return values[:, :count]


@tight_loop
def _finish(tile: Tile, values: NDArray, left: tuple, right: tuple) -> None:
    """Turn products into the formula's values. Each side is its table, rows and norms."""
    span = simd.width_of(values, 2)
    for at in range(len(values)):
        for start in range(0, values.shape[1], WIDTH):
            sizes = load(right[2], (start,), WIDTH) + left[2][at]
            squared = simd.fma(load(values, (at, start), WIDTH), -2.0, sizes)
            store(values, (at, start), squared)
            cancelled = squared < sizes * _CANCELLED
            while cancelled:
                lane, cancelled = pop_lane(cancelled)
                a, b = left[0][left[1][at]], right[0][right[1][start + lane]]
                values[at, start + lane] = _direct(a, b)
        for start in range(0, values.shape[1], span):
            if tile.kind == Kind.EUCLIDEAN:
                store(values, (at, start), simd.sqrt(load(values, (at, start), span)))
            elif tile.kind == Kind.GRPF:
                store(values, (at, start), grpf(load(values, (at, start), span), tile))


@inline
def _direct(a: NDArray, b: NDArray) -> float:
    lanes, whole = simd.full(WIDTH, a.dtype.type(0)), len(a) // WIDTH * WIDTH
    for column in range(0, whole, WIDTH):
        gap = load(a, (column,), WIDTH) - load(b, (column,), WIDTH)
        lanes = simd.fma(gap, gap, lanes)
    total = simd.total(lanes)
    for column in range(whole, len(a)):
        total += (a[column] - b[column]) ** 2
    return total

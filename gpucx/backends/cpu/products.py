"""Blocks of distances or kernel values from a matrix product, which wins on wide rows.

``|a - b|^2 = |a|^2 + |b|^2 - 2 a.b`` cancels where a and b are close. So rows are centred on the
block's own, and a result that has still lost over four bits is summed again from the differences.
"""

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.cpu import simd
from gpucx.backends.cpu.jit import inline, tight_kernel
from gpucx.backends.cpu.simd import WIDTH, load, pop_lane, store
from gpucx.backends.cpu.tiles import SPAN, Tile, grpf
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.protocol import Indices

SIDE = 512  # the most rows on either side of a block
_LEAST_COLUMNS, _LEAST_SIDE = 96, 48
_CANCELLED = 1 / 16


def pays(formula: Formula, columns: int, side: float) -> bool:
    """Whether products beat tiles, on blocks with about this many rows on their shorter side."""
    suited = formula.kind != Kind.MANHATTAN and not formula.nominal
    return suited and columns >= _LEAST_COLUMNS and side >= _LEAST_SIDE


class Block:
    """Some rows, ready to meet others. BLAS must be on one thread."""

    def __init__(self, tile: Tile, rows: NDArray, chosen: Indices) -> None:
        self._tile, self._rows, self._chosen = tile, rows, chosen
        self._own = rows.take(chosen, axis=0)
        if tile.kind != Kind.DOT:
            self._centre = self._own.mean(axis=0)
            self._own -= self._centre
            self._norms = np.vecdot(self._own, self._own)

    def against(self, rows: NDArray, chosen: Indices) -> NDArray:
        """The formula for each of its rows with each of these. With itself, it is symmetric."""
        itself = rows is self._rows and chosen is self._chosen
        others = self._own if itself else rows.take(chosen, axis=0)
        if self._tile.kind == Kind.DOT:
            return self._own @ others.T
        if not itself:
            others -= self._centre
        width = -(-len(chosen) // SPAN) * SPAN
        values, norms = np.empty((len(self._own), width), rows.dtype), np.zeros(width, rows.dtype)
        norms[: len(chosen)], values[:, len(chosen) :] = np.vecdot(others, others), 0
        np.matmul(self._own, others.T, out=values[:, : len(chosen)])
        _finish(self._tile, values, (self._rows, self._chosen, self._norms), (rows, chosen, norms))
        return values[:, : len(chosen)]


@tight_kernel
def _finish(tile: Tile, values: NDArray, left: tuple, right: tuple) -> None:
    """Turn products into the formula's values. Each side is its table, rows and norms."""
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
        for start in range(0, values.shape[1], SPAN):
            if tile.kind == Kind.EUCLIDEAN:
                store(values, (at, start), simd.sqrt(load(values, (at, start), SPAN)))
            elif tile.kind == Kind.GRPF:
                store(values, (at, start), grpf(load(values, (at, start), SPAN), tile))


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

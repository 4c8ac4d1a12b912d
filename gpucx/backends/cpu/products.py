"""Blocks of distances or kernel values from a BLAS matrix product, which is fastest on wide rows.

``|a - b|^2 = |a|^2 + |b|^2 - 2 a.b`` loses precision to cancellation where a and b are close. To
limit that, both sides are centred on the mean of one side. Any result that has still lost more than
four bits is recomputed from the differences.

The alternative for narrow rows is the vectorised loop over small *tiles* in tiles.py. Here a `Tile`
only carries the *formula*: a distance, the dot product, or the GRPF kernel, which generalises RBF.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import round_up
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.cpu.simd import load, pop_lane, store
from gpucx.backends.cpu.tiles import Tile, grpf
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.jit import WIDTH, inline, tight_loop
from gpucx.backends.types import Indices

_CANCELLATION_RATIO = 1 / 16  # a result below this share of |a|^2 + |b|^2 has lost four bits
ROW_PADDING = 4 * WIDTH  # the number of float32 values that the kernel `grpf` takes at once


def beats_tiles(formula: Formula, n_columns: int, n_rows: float, settings: CpuSettings) -> bool:
    """Whether a product is faster than tiles, for blocks with `n_rows` on their shorter side."""
    if formula.kind == Kind.MANHATTAN or formula.nominal:
        return False
    return n_columns >= settings.min_product_columns and n_rows >= settings.min_product_rows


class CentredRows(NamedTuple):
    """One side of a product. Both sides must have been centred on the same point."""

    matrix: NDArray
    indices: Indices
    centred: NDArray  # matrix[indices] - centre
    squared_norms: NDArray  # of the centred rows


class LeftOperand:
    """``rows[indices]``, centred once so that they can be multiplied with many other blocks."""

    def __init__(self, tile: Tile, rows: NDArray, indices: Indices) -> None:
        copy = rows.take(indices, axis=0)
        self._tile = tile
        self._centre = None if tile.kind == Kind.DOT else copy.mean(axis=0)
        self._left = self._centre_in_place(rows, indices, copy)

    def evaluate_with(self, rows: NDArray, indices: Indices) -> NDArray:
        """The formula for each of the operand's rows with each of ``rows[indices]``.

        Given the very arrays that the operand was made from, the result is exactly symmetric.
        """
        if rows is self._left.matrix and indices is self._left.indices:
            right = self._left
        else:
            right = self._centre_in_place(rows, indices, rows.take(indices, axis=0))
        return evaluate_block(self._tile, self._left, right)

    def _centre_in_place(self, rows: NDArray, indices: Indices, copy: NDArray) -> CentredRows:
        if self._centre is not None:
            copy -= self._centre
        return CentredRows(rows, indices, copy, np.vecdot(copy, copy))


def evaluate_block(tile: Tile, left: CentredRows, right: CentredRows) -> NDArray:
    """The formula for each left row with each right row. The caller limits BLAS to one thread."""
    if tile.kind == Kind.DOT:
        return left.centred @ right.centred.T
    # The compiled loop reads whole vectors, so each row of products is padded with zeros.
    n_right = len(right.indices)
    dtype = right.centred.dtype
    padded_width = round_up(n_right, ROW_PADDING)
    values = np.empty((len(left.indices), padded_width), dtype)
    values[:, n_right:] = 0
    np.matmul(left.centred, right.centred.T, out=values[:, :n_right])
    right_norms = np.zeros(padded_width, dtype)
    right_norms[:n_right] = right.squared_norms
    apply_formula(
        tile,
        values,
        Side(left.matrix, left.indices, left.squared_norms),
        Side(right.matrix, right.indices, right_norms),
    )
    return values[:, :n_right]


class Side(NamedTuple):
    """The fields of `CentredRows` that are still needed after the product."""

    matrix: NDArray
    indices: Indices
    squared_norms: NDArray


@tight_loop
def apply_formula(tile: Tile, values: NDArray, left: Side, right: Side) -> None:
    """Turn the dot products in `values` into distances or kernel values, in place."""
    double_width = simd.width_of(values, 2)  # the vector length that `grpf` takes
    for i in range(len(values)):
        for start in range(0, values.shape[1], WIDTH):
            norm_sums = load(right.squared_norms, (start,), WIDTH) + left.squared_norms[i]
            squared_distances = simd.fma(load(values, (i, start), WIDTH), -2.0, norm_sums)
            store(values, (i, start), squared_distances)
            imprecise = squared_distances < norm_sums * _CANCELLATION_RATIO
            while imprecise:  # a bit for each lane to recompute
                lane, imprecise = pop_lane(imprecise)
                a = left.matrix[left.indices[i]]
                b = right.matrix[right.indices[start + lane]]
                values[i, start + lane] = _squared_distance(a, b)
        for start in range(0, values.shape[1], double_width):
            if tile.kind == Kind.EUCLIDEAN:
                store(values, (i, start), simd.sqrt(load(values, (i, start), double_width)))
            elif tile.kind == Kind.GRPF:
                store(values, (i, start), grpf(load(values, (i, start), double_width), tile))


@inline
def _squared_distance(a: NDArray, b: NDArray) -> float:
    partial_sums = simd.full(WIDTH, a.dtype.type(0))
    vector_stop = len(a) // WIDTH * WIDTH
    for column in range(0, vector_stop, WIDTH):
        difference = load(a, (column,), WIDTH) - load(b, (column,), WIDTH)
        partial_sums = simd.fma(difference, difference, partial_sums)
    total = simd.sum_lanes(partial_sums)
    for column in range(vector_stop, len(a)):
        total += (a[column] - b[column]) ** 2
    return total

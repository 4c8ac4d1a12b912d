"""For each column, the weighted sum of absolute differences over all pairs of rows, for Relief.

The matrix of pair weights is covered by square *tiles*, and the columns by *strips* that are one
vector wide. A vector thus holds several columns of one pair, so a pair of weight 0 can be skipped.

Since |a - b| = 2 max(a, b) - a - b, a pair costs only one maximum and one multiply-add. The terms a
and b are subtracted once for each row of a tile, times the total of its weights. All values are
taken relative to A's first row, so the amounts that cancel are no larger than a column's range.

If B is A, only the tiles on and above the diagonal are visited, and those above it also take the
weights of their mirror image.
"""

from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import batch_slices
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.cpu.simd import Vector, fma, full, load, load_first, pop_lane, store
from gpucx.backends.jit import WIDTH, aligned, inline, read_only, tight_loop
from gpucx.backends.threads import parallel
from gpucx.backends.types import Floats, Indices

_STRIP_WIDTH = max(WIDTH, 16)  # enough registers to hide the latency of a multiply-add
_TILE_SIDE = 64  # rows of A and of B in a tile, so that an int64 has a bit for each


class _Strips(NamedTuple):
    """Ranges of consecutive columns, each all numeric or all nominal."""

    starts: Indices
    widths: Indices
    n_numeric: int  # the columns after these hold category codes
    origin: Floats  # (1, d) the row that is subtracted from all rows


class _TileRows(NamedTuple):
    """A tile's rows of A, or of B."""

    values: Floats  # (_TILE_SIDE, _STRIP_WIDTH) the current strip, minus the origin
    total_weights: Floats  # of each row's pairs in the tile


class _WeightTile(NamedTuple):
    """One thread's scratch space."""

    a: _TileRows
    b: _TileRows
    weights: Floats  # (_TILE_SIDE, _TILE_SIDE)
    mirrored_weights: Floats  # a copy of the tile across the diagonal
    nonzero_bits: Indices  # for each row of A, a bit for each weight that is not 0


def difference_sums(
    A: Floats, B: Floats, weights: Floats, n_nominal: int, threads: int, settings: CpuSettings
) -> Floats:
    """For each column f, the sum of ``weights[i, j] * |A[i, f] - B[j, f]|`` over i and j.

    In the last `n_nominal` columns, any difference counts as 1.
    """
    symmetric = B is A
    A, B, weights = map(read_only, (A, B, weights))
    n_columns = A.shape[1]
    n_numeric = n_columns - n_nominal
    numeric_starts = np.arange(0, n_numeric, _STRIP_WIDTH)
    nominal_starts = np.arange(n_numeric, n_columns, _STRIP_WIDTH)
    starts = np.concatenate([numeric_starts, nominal_starts])
    strips = _Strips(starts, np.diff(starts, append=n_columns), n_numeric, A[:1])

    def sum_block(b_rows: slice) -> Floats:
        totals = np.zeros((len(starts), _STRIP_WIDTH))
        _add_tiles(A, B, weights, symmetric, strips, b_rows.start, b_rows.stop, _new_tile(), totals)
        is_column = np.arange(_STRIP_WIDTH) < strips.widths[:, None]  # the rest is padding
        return totals[is_column]

    blocks = batch_slices(len(B), _TILE_SIDE * max(1, settings.task_work // (_TILE_SIDE * A.size)))
    return np.sum(parallel(sum_block, blocks, threads, "Summing differences"), axis=0)


def _new_tile() -> _WeightTile:
    a_values, b_values = aligned((2, _TILE_SIDE, _STRIP_WIDTH), float)
    weights, mirrored_weights = aligned((2, _TILE_SIDE, _TILE_SIDE), float)
    return _WeightTile(
        a=_TileRows(a_values, np.empty(_TILE_SIDE)),
        b=_TileRows(b_values, np.empty(_TILE_SIDE)),
        weights=weights,
        mirrored_weights=mirrored_weights,
        nonzero_bits=np.empty(_TILE_SIDE, np.int64),
    )


@tight_loop
def _add_tiles(
    A: Floats,
    B: Floats,
    weights: Floats,
    symmetric: bool,
    strips: _Strips,
    start: int,
    stop: int,
    tile: _WeightTile,
    totals: Floats,
) -> None:
    """Add to `totals`, which has a row for each strip, the pairs of A with ``B[start:stop]``."""
    for b_start in range(start, stop, _TILE_SIDE):
        n_b = min(_TILE_SIDE, stop - b_start)
        for a_start in range(0, b_start + 1 if symmetric else len(A), _TILE_SIDE):
            n_a = min(_TILE_SIDE, len(A) - a_start)
            for i in range(n_a):
                row_weights = load_first(weights, (a_start + i, b_start), _TILE_SIDE, n_b)
                store(tile.weights, (i, 0), row_weights)
            if symmetric and a_start < b_start:
                _add_mirrored_weights(tile, weights, a_start, b_start, n_b)
            _summarize_weights(tile, n_a)
            for strip in range(len(totals)):
                a_sum = _load_strip(tile.a, A, a_start, n_a, strips, strip)
                b_sum = _load_strip(tile.b, B, b_start, n_b, strips, strip)
                if strips.starts[strip] < strips.n_numeric:
                    total = _sum_pairs(tile, n_a, False) * 2.0 - a_sum - b_sum
                else:
                    total = _sum_pairs(tile, n_a, True)
                store(totals, (strip, 0), load(totals, (strip, 0), _STRIP_WIDTH) + total)


@inline
def _add_mirrored_weights(
    tile: _WeightTile, weights: Floats, a_start: int, b_start: int, n_b: int
) -> None:
    """Add ``weights[j, i]`` to the weight of each pair (i, j) in a tile above the diagonal."""
    for j in range(_TILE_SIDE):
        if j < n_b:
            row_weights = load(weights, (b_start + j, a_start), _TILE_SIDE)
        else:
            row_weights = full(_TILE_SIDE, 0.0)
        store(tile.mirrored_weights, (j, 0), row_weights)
    for i in range(_TILE_SIDE):
        for j in range(0, _TILE_SIDE, 4):
            transposed = simd.gather(tile.mirrored_weights, (j, j + 1, j + 2, j + 3), i)
            store(tile.weights, (i, j), load(tile.weights, (i, j), 4) + transposed)


@inline
def _summarize_weights(tile: _WeightTile, n_a: int) -> None:
    """Fill in the tile's `nonzero_bits`, and the `total_weights` of both of its sides."""
    b_totals = full(_TILE_SIDE, 0.0)
    for i in range(n_a):
        row_weights = load(tile.weights, (i, 0), _TILE_SIDE)
        tile.nonzero_bits[i] = row_weights != 0
        tile.a.total_weights[i] = simd.sum_lanes(row_weights)
        b_totals = b_totals + row_weights
    store(tile.b.total_weights, (0,), b_totals)


@inline
def _load_strip(
    side: _TileRows, rows: Floats, start: int, n_rows: int, strips: _Strips, strip: int
) -> Vector:
    """Copy a strip of some rows into `side`, padded with 0, and return their weighted sum."""
    column = strips.starts[strip]
    width = strips.widths[strip]
    origin = load_first(strips.origin, (0, column), _STRIP_WIDTH, width)
    total = full(_STRIP_WIDTH, 0.0)
    for i in range(n_rows):
        values = load_first(rows, (start + i, column), _STRIP_WIDTH, width) - origin
        store(side.values, (i, 0), values)
        total = fma(values, side.total_weights[i], total)
    return total


@inline
def _sum_pairs(tile: _WeightTile, n_a: int, nominal: bool) -> Vector:
    """The weighted sum over the tile's pairs of max(a, b) or, if `nominal`, of a != b."""
    # Pairs alternate between two sums, so that a multiply-add need not wait for the one before.
    even_sum = odd_sum = full(_STRIP_WIDTH, 0.0)
    for i in range(n_a):
        a_values = load(tile.a.values, (i, 0), _STRIP_WIDTH)
        pending = tile.nonzero_bits[i]
        while pending:
            j, pending = pop_lane(pending)
            even_sum = _add_pair(even_sum, tile, a_values, i, j, nominal)
            if not pending:
                break
            j, pending = pop_lane(pending)
            odd_sum = _add_pair(odd_sum, tile, a_values, i, j, nominal)
    return even_sum + odd_sum


@inline
def _add_pair(
    total: Vector, tile: _WeightTile, a_values: Vector, i: int, j: int, nominal: bool
) -> Vector:
    b_values = load(tile.b.values, (j, 0), _STRIP_WIDTH)
    if nominal:
        term = simd.where_unequal(1.0, a_values, b_values)
    else:
        term = simd.maximum(a_values, b_values)
    return fma(term, tile.weights[i, simd.assume_nonnegative(j)], total)

"""Each column's weighted sum of absolute differences over all pairs of rows.

Vectors run along a *strip* of columns, not across rows, so a pair of weight 0 costs nothing.

Since |a - b| = 2 max(a, b) - a - b, a pair costs one maximum and one multiply-add. Each row is then
taken off once, times the total of its weights. Columns are measured from A's first row, so what
cancels is no larger than a column's range.

If B is A, a pair's two weights are added, and the pair is met once.
"""

from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.simd import Vector, fma, full, load, load_first, pop_lane, store
from gpucx.backends.jit import WIDTH, aligned, frozen, inline, tight_loop
from gpucx.backends.protocol import Floats, Indices
from gpucx.backends.threads import TASK_WORK, parallel

_STRIP = max(WIDTH, 16)  # enough vectors to hide the latency of a multiply-add
_SIDE = 64  # rows of A and of B in a tile: an integer has a bit for each


class _Strips(NamedTuple):
    """Runs of columns, each all numeric or all nominal."""

    firsts: Indices
    widths: Indices
    numeric: int  # the columns from here on hold category numbers
    origin: Floats  # (1, d)


class _Side(NamedTuple):
    """A tile's rows of A, or of B."""

    values: Floats  # (_SIDE, _STRIP) less the origin
    weights: Floats  # the total of each row's pairs


class _Tile(NamedTuple):
    """One thread's scratch space."""

    own: _Side
    others: _Side
    weights: Floats  # (_SIDE, _SIDE)
    mirrored: Floats  # the same from across the diagonal
    partners: Indices  # for each row of A, a bit for each weight that is not 0


def difference_sums(A: Floats, B: Floats, weights: Floats, nominal: int, threads: int) -> Floats:
    """See `Backend.difference_sums`."""
    symmetric = B is A
    A, B, weights = frozen(A), frozen(B), frozen(weights)
    columns = A.shape[1]
    numeric = columns - nominal
    firsts = np.concatenate([np.arange(0, numeric, _STRIP), np.arange(numeric, columns, _STRIP)])
    strips = _Strips(firsts, np.diff(firsts, append=columns), numeric, A[:1])

    def add_up(part: slice) -> Floats:
        totals = np.zeros((len(firsts), _STRIP))
        _add(A, B, weights, symmetric, strips, part.start, part.stop, _new_tile(), totals)
        return totals[np.arange(_STRIP) < strips.widths[:, None]]

    parts = spans(len(B), _SIDE * max(1, TASK_WORK // (_SIDE * A.size)))
    return np.sum(parallel(add_up, parts, threads, "Summing differences"), axis=0)


def _new_tile() -> _Tile:
    own, others = (_Side(values, np.empty(_SIDE)) for values in aligned((2, _SIDE, _STRIP), float))
    weights, mirrored = aligned((2, _SIDE, _SIDE), float)
    return _Tile(own, others, weights, mirrored, np.empty(_SIDE, np.int64))


@tight_loop
def _add(
    A: Floats,
    B: Floats,
    weights: Floats,
    symmetric: bool,
    strips: _Strips,
    start: int,
    stop: int,
    tile: _Tile,
    totals: Floats,
) -> None:
    """Add the rows of A against a run of B's."""
    for left in range(start, stop, _SIDE):
        depth = min(_SIDE, stop - left)
        for top in range(0, left + 1 if symmetric else len(A), _SIDE):
            height = min(_SIDE, len(A) - top)
            for row in range(height):
                store(tile.weights, (row, 0), load_first(weights, (top + row, left), _SIDE, depth))
            if symmetric and top < left:
                _add_mirrored(tile, weights, top, left, depth)
            _total_weights(tile, height)
            for strip in range(len(totals)):
                own = _load_side(tile.own, A, top, height, strips, strip)
                others = _load_side(tile.others, B, left, depth, strips, strip)
                if strips.firsts[strip] < strips.numeric:
                    total = _pair_sums(tile, height, False) * 2.0 - own - others
                else:
                    total = _pair_sums(tile, height, True)
                store(totals, (strip, 0), load(totals, (strip, 0), _STRIP) + total)


@inline
def _add_mirrored(tile: _Tile, weights: Floats, top: int, left: int, depth: int) -> None:
    """Add the weights from across the diagonal, to a tile of full height."""
    for row in range(_SIDE):
        line = load(weights, (left + row, top), _SIDE) if row < depth else full(_SIDE, 0.0)
        store(tile.mirrored, (row, 0), line)
    for row in range(_SIDE):
        for at in range(0, _SIDE, 4):
            across = simd.gather(tile.mirrored, (at, at + 1, at + 2, at + 3), row)
            store(tile.weights, (row, at), load(tile.weights, (row, at), 4) + across)


@inline
def _total_weights(tile: _Tile, height: int) -> None:
    other_weights = full(_SIDE, 0.0)
    for row in range(height):
        line = load(tile.weights, (row, 0), _SIDE)
        tile.partners[row] = line != 0
        tile.own.weights[row] = simd.total(line)
        other_weights = other_weights + line
    store(tile.others.weights, (0,), other_weights)


@inline
def _load_side(
    side: _Side, rows: Floats, start: int, count: int, strips: _Strips, strip: int
) -> Vector:
    """Copy a strip of some rows, with 0 in spare lanes. Returns their weighted sum."""
    first, width = strips.firsts[strip], strips.widths[strip]
    origin = load_first(strips.origin, (0, first), _STRIP, width)
    total = full(_STRIP, 0.0)
    for row in range(count):
        values = load_first(rows, (start + row, first), _STRIP, width) - origin
        store(side.values, (row, 0), values)
        total = fma(values, side.weights[row], total)
    return total


@inline
def _pair_sums(tile: _Tile, height: int, nominal: bool) -> Vector:
    """The weighted sum of mismatches, or else of maxima."""
    # Two sums take turns, so that a multiply-add need not wait for the one before.
    even = odd = full(_STRIP, 0.0)
    for row in range(height):
        own = load(tile.own.values, (row, 0), _STRIP)
        partners = tile.partners[row]
        while partners:
            partner, partners = pop_lane(partners)
            even = _add_pair(even, tile, own, row, partner, nominal)
            if not partners:
                break
            partner, partners = pop_lane(partners)
            odd = _add_pair(odd, tile, own, row, partner, nominal)
    return even + odd


@inline
def _add_pair(
    total: Vector, tile: _Tile, own: Vector, row: int, partner: int, nominal: bool
) -> Vector:
    other = load(tile.others.values, (partner, 0), _STRIP)
    term = simd.unless_equal(1.0, own, other) if nominal else simd.maximum(own, other)
    return fma(term, tile.weights[row, simd.as_index(partner)], total)

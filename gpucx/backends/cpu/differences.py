"""Each column's weighted sum of absolute differences over all pairs of rows.

Vectors run along a *strip* of columns, not across rows, so a pair of weight 0 costs nothing.
"""

from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.cpu.simd import fma, full, load, store, unless_equal
from gpucx.backends.jit import WIDTH, aligned, frozen, inline, tight_loop
from gpucx.backends.protocol import Floats, Indices
from gpucx.backends.threads import TASK_WORK, parallel

_STRIP = max(WIDTH, 16)  # enough vectors to hide the latency of a multiply-add
_HEIGHT, _DEPTH = 128, 192  # rows of A and of B whose strips stay in the cache together


class _Scratch(NamedTuple):
    own: Floats  # (_HEIGHT, _STRIP) of A
    others: Floats  # (_DEPTH, _STRIP) of B
    ends: Indices  # of each row of A's run in the next two
    partners: Indices
    weights: Floats


def difference_sums(A: Floats, B: Floats, weights: Floats, nominal: int, threads: int) -> Floats:
    """See `Backend.difference_sums`."""
    A, B, weights, columns = frozen(A), frozen(B), frozen(weights), A.shape[1]
    numeric = columns - nominal
    strips = np.array(
        [
            (first + part.start, part.stop - part.start, first >= numeric)
            for first, count in ((0, numeric), (numeric, nominal))
            for part in spans(count, _STRIP)
        ]
    )

    def add_up(part: slice) -> Floats:
        own, others = (aligned((rows, _STRIP), np.float64) for rows in (_HEIGHT, _DEPTH))
        ends, partners = np.empty(_HEIGHT, np.int64), np.empty(_HEIGHT * _DEPTH, np.int64)
        scratch = _Scratch(own, others, ends, partners, np.empty(_HEIGHT * _DEPTH))
        totals = np.zeros((len(strips), _STRIP))
        _add(A, B, weights, strips, part.start, part.stop, scratch, totals)
        return totals[np.arange(_STRIP) < strips[:, 1:2]]

    parts = spans(len(B), _DEPTH * max(1, 4 * TASK_WORK // (_DEPTH * A.size)))
    return np.sum(parallel(add_up, parts, threads, "Summing differences"), axis=0)


@tight_loop
def _add(
    A: Floats,
    B: Floats,
    weights: Floats,
    strips: Indices,
    start: int,
    stop: int,
    scratch: _Scratch,
    totals: Floats,
) -> None:
    """Add every row of A against a run of B's. A strip is (first column, columns, nominal)."""
    for left in range(start, stop, _DEPTH):
        right = min(left + _DEPTH, stop)
        for top in range(0, len(A), _HEIGHT):
            bottom, size = min(top + _HEIGHT, len(A)), 0
            for row in range(top, bottom):
                for partner, weight in enumerate(weights[row, left:right]):
                    scratch.partners[size], scratch.weights[size] = partner, weight
                    size += weight != 0
                scratch.ends[row - top] = size
            for strip in range(len(strips)):
                _copy_strip(A[top:bottom], strips[strip, 0], strips[strip, 1], scratch.own)
                _copy_strip(B[left:right], strips[strip, 0], strips[strip, 1], scratch.others)
                # One call per kind, so that each inlined loop is free of branches.
                if strips[strip, 2]:
                    _add_strip(scratch, bottom - top, True, totals[strip])
                else:
                    _add_strip(scratch, bottom - top, False, totals[strip])


@inline
def _copy_strip(rows: Floats, first: int, columns: int, out: Floats) -> None:
    for row in range(len(rows)):
        if columns == _STRIP:
            store(out, (row, 0), load(rows, (row, first), _STRIP))
        else:
            for lane in range(_STRIP):
                out[row, lane] = rows[row, first + min(lane, columns - 1)]


@inline
def _add_strip(scratch: _Scratch, height: int, nominal: bool, totals: Floats) -> None:
    total, start = full(_STRIP, 0.0), 0
    for row in range(height):
        own = load(scratch.own, (row, 0), _STRIP)
        for pair in range(np.uint64(start), np.uint64(scratch.ends[row])):
            other = load(scratch.others, (scratch.partners[pair], 0), _STRIP)
            gaps = unless_equal(1.0, other, own) if nominal else abs(other - own)
            total = fma(gaps, scratch.weights[pair], total)
        start = scratch.ends[row]
    store(totals, (0,), load(totals, (0,), _STRIP) + total)

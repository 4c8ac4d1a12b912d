"""Peeling off, feature by feature, the rows outside the range that two classes share."""

import numpy as np

from gpucx.backends.jit import inline, loop
from gpucx.backends.protocol import Floats, Indices


def peel_overlap(pairs: Floats, splits: Indices) -> Indices:
    """See `Backend.peel_overlap`."""
    count, width, rows = pairs.shape
    left = np.empty(count, np.int64)
    scratch = np.empty((width, 2)), np.empty((width, 4), np.int64), np.empty(width, np.int64)
    _peel(pairs, splits, left, *scratch, np.empty(rows, np.bool_), np.empty(rows, np.int64))
    return left


@loop
def _peel(
    pairs: Floats,
    splits: Indices,
    left: Indices,
    intervals: Floats,
    extremes: Indices,
    outside: Indices,
    alive: np.ndarray,
    peeled: Indices,
) -> None:
    """Drop the rows outside the most telling feature's interval, over and over; count those left.

    A feature's interval moves only when one of the four rows that bound its two classes goes, so
    most rounds update most features from the dropped rows alone. A used feature has `outside` -1.
    """
    count, width, rows = pairs.shape
    for pair in range(count):
        columns, split = pairs[pair], splits[pair]
        alive[:] = True
        first_left, second_left, dropped = split, rows - split, 0
        while first_left and second_left:
            best, fresh = 0, first_left + second_left == rows
            for f in range(width):
                column, bounds = columns[f], extremes[f]
                if not fresh and outside[f] < 0:
                    continue
                if fresh or not (
                    alive[bounds[0]] and alive[bounds[1]] and alive[bounds[2]] and alive[bounds[3]]
                ):
                    bounds[0], bounds[1] = _extreme_rows(column, alive, 0, split)
                    bounds[2], bounds[3] = _extreme_rows(column, alive, split, rows)
                    low = intervals[f, 0] = max(column[bounds[0]], column[bounds[2]])
                    high = intervals[f, 1] = min(column[bounds[1]], column[bounds[3]])
                    total = 0
                    for row in range(rows):
                        total += alive[row] & ((column[row] < low) | (column[row] > high))
                    outside[f] = total
                else:
                    for row in peeled[:dropped]:
                        outside[f] -= not intervals[f, 0] <= column[row] <= intervals[f, 1]
                if outside[f] > outside[best]:
                    best = f
            if outside[best] <= 0:
                break
            outside[best], dropped = -1, 0
            for row in range(rows):
                if (
                    alive[row]
                    and not intervals[best, 0] <= columns[best, row] <= intervals[best, 1]
                ):
                    alive[row], peeled[dropped] = False, row
                    dropped += 1
                    first_left -= row < split
                    second_left -= row >= split
        left[pair] = first_left + second_left


@inline
def _extreme_rows(column: Floats, alive: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    low, high, lowest, highest = np.inf, -np.inf, start, start
    for row in range(start, stop):
        if column[row] < low and alive[row]:
            low, lowest = column[row], row
        if column[row] > high and alive[row]:
            high, highest = column[row], row
    return lowest, highest

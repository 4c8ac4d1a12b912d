"""F2, F3 and F4: how much the classes' ranges overlap, feature by feature."""

import numpy as np

from gpucx.backends.jit import inline, loop
from gpucx.backends.protocol import Floats, Indices
from gpucx.complexity.pairs import PairBatch, over_pairs
from gpucx.complexity.subject import Subject
from gpucx.data.table import once


def f2(subject: Subject) -> float:
    return _pair_means(subject)[0]


def classic_f3(subject: Subject) -> float:
    return _pair_means(subject)[1]


def survey_f3(subject: Subject) -> float:
    return 1 - classic_f3(subject)


def classic_f4(subject: Subject) -> float:
    return 1 - survey_f4(subject)


def survey_f4(subject: Subject) -> float:
    return over_pairs(subject, _rest, "Peeling features").mean()


@once
def _pair_means(subject: Subject) -> Floats:
    return over_pairs(subject, _overlap, "Overlap").mean(axis=0)


def _overlap(batch: PairBatch) -> Floats:
    """Each pair's overlap volume, and the largest share of rows outside one interval, (p, 2)."""
    columns, second = batch.columns, batch.second[:, None]
    minima = [columns.min(axis=2, where=rows, initial=np.inf) for rows in (~second, second)]
    maxima = [columns.max(axis=2, where=rows, initial=-np.inf) for rows in (~second, second)]
    low, high = np.maximum(*minima), np.minimum(*maxima)
    ranges = np.maximum(*maxima) - np.minimum(*minima)
    shares = np.divide(np.maximum(high - low, 0), ranges, out=np.ones_like(low), where=ranges > 0)
    outside = np.count_nonzero((columns < low[..., None]) | (columns > high[..., None]), axis=2)
    return np.column_stack([shares.prod(axis=1), outside.max(axis=1) / columns.shape[2]])


def _rest(batch: PairBatch) -> Floats:
    """The share of each pair's rows that no feature peels off."""
    count, width, rows = batch.columns.shape
    left = np.empty(count, np.int64)
    scratch = np.empty((width, 2)), np.empty((width, 4), np.int64), np.empty(width, np.int64)
    alive, peeled = np.empty(rows, np.bool_), np.empty(rows, np.int64)
    _peel(batch.columns, rows - batch.second.sum(axis=1), left, *scratch, alive, peeled)
    return left / rows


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

"""The greedy loop of the F4 complexity measure (collective feature efficiency).

On each feature, two classes *overlap* in the interval from the larger of their minima to the
smaller of their maxima. A row outside that interval can be classified by that feature alone. Each
step takes the unused feature with the most such rows and removes them, which is called *peeling*.
"""

import numpy as np

from gpucx.backends.jit import inline, loop
from gpucx.backends.types import Flags, Floats, Indices


def peel_overlap(pairs: Floats, splits: Indices) -> Indices:
    """For each pair of classes, how many rows remain once no feature can remove any more.

    `pairs` is (pairs, features, rows). In pair p, the first ``splits[p]`` rows are of one class.
    """
    n_pairs, n_features, n_rows = pairs.shape
    n_remaining = np.empty(n_pairs, np.int64)
    overlaps = np.empty((n_features, 2))
    extreme_rows = np.empty((n_features, 4), np.int64)
    n_outside = np.empty(n_features, np.int64)
    remains = np.empty(n_rows, np.bool_)
    removed_rows = np.empty(n_rows, np.int64)
    _peel(pairs, splits, n_remaining, overlaps, extreme_rows, n_outside, remains, removed_rows)
    return n_remaining


@loop
def _peel(
    pairs: Floats,
    splits: Indices,
    n_remaining: Indices,
    overlaps: Floats,
    extreme_rows: Indices,
    n_outside: Indices,
    remains: Flags,
    removed_rows: Indices,
) -> None:
    """Fill `n_remaining`. The arrays after it are scratch space, reused for each pair.

    A feature's overlap changes only when one of its four `extreme_rows`, each class's minimum and
    maximum, is removed. Otherwise its `n_outside` is updated from the rows just removed, with no
    pass over all rows. A feature that has been used has an `n_outside` of -1.
    """
    n_pairs, n_features, n_rows = pairs.shape
    for pair in range(n_pairs):
        columns = pairs[pair]
        split = splits[pair]
        remains[:] = True
        n_first_class, n_second_class = split, n_rows - split
        n_removed = 0
        while n_first_class and n_second_class:
            # Count the rows outside each unused feature's overlap, and find the most.
            best = 0
            is_first_step = n_first_class + n_second_class == n_rows
            for feature in range(n_features):
                column = columns[feature]
                extremes = extreme_rows[feature]
                if not is_first_step and n_outside[feature] < 0:
                    continue
                if is_first_step or not (
                    remains[extremes[0]]
                    and remains[extremes[1]]
                    and remains[extremes[2]]
                    and remains[extremes[3]]
                ):
                    # The overlap is new or may have shrunk, so find it and count afresh.
                    extremes[0], extremes[1] = _argmin_and_argmax(column, remains, 0, split)
                    extremes[2], extremes[3] = _argmin_and_argmax(column, remains, split, n_rows)
                    low = overlaps[feature, 0] = max(column[extremes[0]], column[extremes[2]])
                    high = overlaps[feature, 1] = min(column[extremes[1]], column[extremes[3]])
                    count = 0
                    for row in range(n_rows):
                        count += remains[row] & ((column[row] < low) | (column[row] > high))
                    n_outside[feature] = count
                else:
                    for row in removed_rows[:n_removed]:
                        n_outside[feature] -= (
                            not overlaps[feature, 0] <= column[row] <= overlaps[feature, 1]
                        )
                if n_outside[feature] > n_outside[best]:
                    best = feature
            if n_outside[best] <= 0:
                break

            # Use the best feature: remove the rows outside its overlap.
            n_outside[best] = -1
            n_removed = 0
            for row in range(n_rows):
                if (
                    remains[row]
                    and not overlaps[best, 0] <= columns[best, row] <= overlaps[best, 1]
                ):
                    remains[row] = False
                    removed_rows[n_removed] = row
                    n_removed += 1
                    n_first_class -= row < split
                    n_second_class -= row >= split
        n_remaining[pair] = n_first_class + n_second_class


@inline
def _argmin_and_argmax(column: Floats, remains: Flags, start: int, stop: int) -> tuple[int, int]:
    """The remaining rows in ``start:stop`` with the smallest and the largest value."""
    low, high = np.inf, -np.inf
    low_row = high_row = start
    for row in range(start, stop):
        if column[row] < low and remains[row]:
            low = column[row]
            low_row = row
        if column[row] > high and remains[row]:
            high = column[row]
            high_row = row
    return low_row, high_row

"""Fayyad and Irani's cut points for one column, found by branch and bound.

The method cuts a range of values where that leaves the least class entropy, keeps the cut if it
passes a minimum description length (MDL) test, and repeats on both sides.

A column arrives grouped by class and sorted within each class. A threshold on its values is held
as a *boundary*: an array with, for each class, the index of the first value above the threshold.
So the class counts between two boundaries are their difference.

The *cost* of a set of rows is their number times their class entropy. With f(x) = x log2 x,
cutting N rows with class counts T into parts with counts l and T - l costs

    f(sum l) + f(N - sum l) - sum over classes of (f(l) + f(T - l))    bits.

The first two terms are convex in ``sum l``, so any tangent is a lower bound on them. Replacing them
by a tangent leaves one concave term for each class, whose minimum is at an end of its range. That
gives a lower bound on the cost of every cut between two boundaries. With it, the search evaluates
only about sqrt(N) of the N possible cuts.

The compiled functions cannot allocate, so they write boundaries into rows of a scratch array.
"""

import math

import numpy as np

from gpucx.backends.arrays import offsets_from_counts
from gpucx.backends.jit import inline, tight_loop
from gpucx.backends.types import Floats, Indices
from gpucx.information.uncertainty import count_log_counts

_MAX_DISCRETE_VALUES = 10  # up to this many distinct values, each gets a bin of its own
_TIE_BITS_PER_ROW = 1e-12  # costs closer than this count as equal
_MAX_STACK_DEPTH = 32  # of the branch-and-bound search


class Cutter:
    """Finds the cut points of columns that all have the same number of rows in each class.

    `values` is always one column, grouped by class and sorted within each class.
    """

    def __init__(self, class_sizes: Indices) -> None:
        self._class_offsets = offsets_from_counts(class_sizes)
        self._xlogx = count_log_counts(class_sizes.sum())

    def cuts(self, values: Floats, nominal: bool) -> Floats:
        """The column's cut points, ascending. A nominal column is cut between all its codes."""
        if nominal:
            max_code = values[self._class_offsets[1:] - 1].max()
            return np.arange(0.5, max_code, dtype=np.float64)
        cuts = np.empty(len(values))
        n_cuts = _find_cuts(values, self._class_offsets, self._xlogx, self._scratch(), cuts)
        return cuts[:n_cuts].copy()

    def contingency_sums(
        self, values: Floats, cuts: Floats, cell_values: Indices
    ) -> tuple[int, int]:
        """Count the rows by bin and class, and by bin alone. Return ``sum(cell_values[counts])``.

        With c log c as the value of a count c, these two sums give the entropies of the two tables.
        """
        return _contingency_sums(values, self._class_offsets, cuts, cell_values, self._scratch())

    def _scratch(self) -> Indices:
        """Room for four boundaries in `_find_cuts`, and two and a stack in `_find_best_split`."""
        return np.empty((6 + _MAX_STACK_DEPTH, len(self._class_offsets) - 1), np.int64)


@tight_loop
def _contingency_sums(
    values: Floats, class_offsets: Indices, cuts: Floats, cell_values: Indices, scratch: Indices
) -> tuple[int, int]:
    start, stop = scratch[0], scratch[1]
    joint_sum = 0
    marginal_sum = 0
    _copy(class_offsets[:-1], start)
    for bin_index in range(len(cuts) + 1):
        upper_edge = cuts[bin_index] if bin_index < len(cuts) else np.inf
        _find_boundary(values, start, class_offsets[1:], upper_edge, stop)
        for c in range(len(start)):
            joint_sum += cell_values[stop[c] - start[c]]
        marginal_sum += cell_values[_count_rows(start, stop)]
        _copy(stop, start)
    return joint_sum, marginal_sum


@tight_loop
def _find_cuts(
    values: Floats, class_offsets: Indices, xlogx: Floats, scratch: Indices, cuts: Floats
) -> int:
    """Write the cut points to the front of `cuts`, and return how many there are."""
    start, stop = scratch[0], scratch[1]
    split = scratch[2]
    column_start = class_offsets[:-1]
    column_stop = scratch[3]
    # NaN sorts last in each class, so this boundary leaves out the missing values.
    _find_boundary(values, column_start, class_offsets[1:], np.inf, column_stop)

    # If there are only a few distinct values, cut between all of them.
    _copy(column_start, start)
    for n_cuts in range(_MAX_DISCRETE_VALUES):
        value = _min_value(values, start, column_stop)
        _find_boundary(values, start, column_stop, value, start)
        if _count_rows(start, column_stop) == 0:
            return n_cuts
        cuts[n_cuts] = _midpoint(value, _min_value(values, start, column_stop))

    # Otherwise split segments from left to right. The back of `cuts` is a stack of the accepted
    # cuts to the right of `start`, and its top is the upper edge of the current segment.
    _copy(column_start, start)
    n_cuts = 0
    top = len(cuts) - 1
    cuts[top] = np.inf
    while top < len(cuts):
        _find_boundary(values, start, column_stop, cuts[top], stop)
        _find_best_split(values, start, stop, xlogx, scratch[4:], split)
        if _count_rows(start, split) > 0 and _passes_mdl_test(start, split, stop, xlogx):
            top -= 1
            cuts[top] = _midpoint(_max_value(values, start, split), _min_value(values, split, stop))
        else:
            _copy(stop, start)
            cuts[n_cuts] = cuts[top]
            n_cuts += 1
            top += 1
    return n_cuts - 1  # without the infinite edge of the last segment


@inline
def _find_best_split(
    values: Floats, start: Indices, stop: Indices, xlogx: Floats, scratch: Indices, best: Indices
) -> None:
    """Write to `best` the cut of the segment with the least cost; among ties, the lowest.

    Writes `start` if no cut gains enough to have a chance of passing the MDL test.
    """
    _copy(start, best)
    uncut_cost = _cost(start, stop, xlogx)
    tolerance = _TIE_BITS_PER_ROW * _count_rows(start, stop)
    best_cost = -np.inf  # ends the search at once if the segment has only one class
    if uncut_cost > 0:
        best_cost = uncut_cost - max(0.0, _min_penalty(start, stop, xlogx) - 2 * tolerance)

    # The range being searched runs from `low` to the top of a stack of upper ends.
    low, middle = scratch[0], scratch[1]
    upper_ends = scratch[2:]
    depth = 0
    _copy(start, low)
    _copy(stop, upper_ends[0])
    while depth >= 0:
        high = upper_ends[depth]
        may_improve = _cost_lower_bound(start, low, high, stop, xlogx) < best_cost + tolerance
        if may_improve and _bisect(values, low, high, middle):
            cost = _cost(start, middle, xlogx) + _cost(middle, stop, xlogx)
            # Take a cheaper cut, or an equally cheap one that lies lower than the best so far.
            if cost < best_cost - tolerance or (
                cost <= best_cost + tolerance and _count_rows(middle, best) > 0
            ):
                best_cost = min(cost, best_cost)
                _copy(middle, best)
            # Overwriting the top of a full stack is safe: it merges two ranges yet to be searched.
            depth = min(depth + 1, _MAX_STACK_DEPTH - 1)
            _copy(middle, upper_ends[depth])
        else:
            _copy(high, low)
            depth -= 1


@inline
def _cost_lower_bound(
    start: Indices, low: Indices, high: Indices, stop: Indices, xlogx: Floats
) -> float:
    """A lower bound on the cost of cutting `start` to `stop` anywhere between `low` and `high`."""
    n_rows = _count_rows(start, stop)
    n_between = _count_rows(low, high)
    if n_between < 2:
        return np.inf
    # The tangent of the module docstring touches halfway between `low` and `high`.
    n_left = _count_rows(start, low) + n_between // 2
    n_right = n_rows - n_left
    slope = xlogx[n_left] / n_left - xlogx[n_right] / n_right
    bound = xlogx[n_left] + xlogx[n_right] - slope * (n_between // 2)
    for c in range(len(start)):
        at_low = -xlogx[low[c] - start[c]] - xlogx[stop[c] - low[c]]
        at_high = -xlogx[high[c] - start[c]] - xlogx[stop[c] - high[c]]
        bound += min(at_low, at_high + slope * (high[c] - low[c]))
    return bound


@inline
def _bisect(values: Floats, low: Indices, high: Indices, middle: Indices) -> bool:
    """Write to `middle` a boundary strictly between `low` and `high`.

    Returns False if there is none, because all the values between them are equal.
    """
    largest = 0  # the class with the most rows in the range; its median is the pivot
    for c in range(len(low)):
        if high[c] - low[c] > high[largest] - low[largest]:
            largest = c
    pivot = values[(low[largest] + high[largest] - 1) // 2]
    _find_boundary(values, low, high, pivot, middle)
    if _count_rows(middle, high) == 0:  # the pivot is the maximum, so cut just below it
        _find_boundary(values, low, high, np.nextafter(pivot, -np.inf), middle)
    return _count_rows(low, middle) > 0


@inline
def _passes_mdl_test(start: Indices, split: Indices, stop: Indices, xlogx: Floats) -> bool:
    """Whether a cut saves more bits than it takes to describe.

    The penalty is `_min_penalty` plus, for each side, its number of classes times its entropy.
    """
    gain = _cost(start, stop, xlogx)
    penalty = _min_penalty(start, stop, xlogx)
    for low, high in ((start, split), (split, stop)):
        gain -= _cost(low, high, xlogx)
        penalty += _count_classes(low, high) * _cost(low, high, xlogx) / _count_rows(low, high)
    return gain > penalty


@inline
def _min_penalty(start: Indices, stop: Indices, xlogx: Floats) -> float:
    """The MDL penalty of a cut that leaves one class on each side. No cut has a lower one.

    It is ``log2(N - 1) + log2(3^k - 2) - k H`` for N rows of k classes, with class entropy H.
    """
    n_rows = _count_rows(start, stop)
    k = _count_classes(start, stop)
    # This is log2(3^k - 2), in a form that cannot overflow.
    class_bits = k * math.log2(3) + math.log2(1 - 2 * math.exp(-k * math.log(3)))
    return math.log2(n_rows - 1) + class_bits - k * _cost(start, stop, xlogx) / n_rows


@inline
def _cost(low: Indices, high: Indices, xlogx: Floats) -> float:
    """The number of rows between two boundaries times their class entropy, in bits."""
    cost = xlogx[_count_rows(low, high)]
    for c in range(len(low)):
        cost -= xlogx[high[c] - low[c]]
    return cost


@inline
def _count_rows(low: Indices, high: Indices) -> int:
    n_rows = 0
    for c in range(len(low)):
        n_rows += high[c] - low[c]
    return n_rows


@inline
def _count_classes(low: Indices, high: Indices) -> int:
    n_classes = 0
    for c in range(len(low)):
        n_classes += high[c] > low[c]
    return n_classes


@inline
def _copy(boundary: Indices, out: Indices) -> None:
    for c in range(len(out)):
        out[c] = boundary[c]


@inline
def _find_boundary(
    values: Floats, low: Indices, high: Indices, threshold: float, out: Indices
) -> None:
    """Write to `out` the boundary of `threshold`, by a branch-free binary search in each class."""
    for c in range(len(low)):
        index = low[c]
        size = high[c] - low[c]
        while size:
            half = size // 2
            index += (size - half) * (values[index + half] <= threshold)
            size = half
        out[c] = index


@inline
def _min_value(values: Floats, low: Indices, high: Indices) -> float:
    minimum = np.inf
    for c in range(len(low)):
        if low[c] < high[c]:
            minimum = min(minimum, values[low[c]])
    return minimum


@inline
def _max_value(values: Floats, low: Indices, high: Indices) -> float:
    maximum = -np.inf
    for c in range(len(low)):
        if low[c] < high[c]:
            maximum = max(maximum, values[high[c] - 1])
    return maximum


@inline
def _midpoint(below: float, above: float) -> float:
    """A cut point that separates two values, even if they are adjacent floats."""
    middle = (below + above) / 2
    return middle if middle < above else below

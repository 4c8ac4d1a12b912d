"""Fayyad and Irani's cuts for one column, found by branch and bound instead of a scan.

A column is held as one sorted run of values per class, laid end to end. A *position* holds, for
each class, where its run crosses some value, so the rows between two positions are counted by
subtraction. With f(x) = x log2 x, cutting N rows with class totals T into l and T - l costs

    f(sum l) + f(N - sum l) - sum over classes of (f(l) + f(T - l))    bits.

The first two terms are convex in ``sum l``, so they lie above any tangent. With a tangent in their
place the cost is a sum of one concave term per class, each least at an end of its range. That
bounds every cut between two positions, and rules out all but about sqrt(N) of them unseen.
"""

import math

import numpy as np

from gpucx.backends.arrays import offsets_of
from gpucx.backends.jit import inline, tight_loop
from gpucx.backends.protocol import Floats, Indices

_FEW_VALUES = 10  # a column with no more than these keeps each as a bin
_TIE = 1e-12  # bits per row
_DEPTH = 32


class Cutter:
    """Finds cuts in columns whose classes have these sizes."""

    def __init__(self, sizes: Indices) -> None:
        self._runs, counts = offsets_of(sizes), np.arange(sizes.sum() + 1.0)
        self._bits = counts * np.log2(np.maximum(counts, 1))

    def cuts(self, values: Floats, nominal: bool) -> Floats:
        """A column's ascending cuts. Each code of a nominal column is a bin."""
        if nominal:
            return np.arange(0.5, values[self._runs[1:] - 1].max(), dtype=np.float64)
        cuts = np.empty(len(values))
        return cuts[: _find(values, self._runs, self._bits, self._scratch(), cuts)].copy()

    def contingency_sums(
        self, values: Floats, cuts: Floats, cell_values: Indices
    ) -> tuple[int, int]:
        """As in `Backend.contingency_sums`: of the column's bins with the classes, and alone."""
        return _contingency_sums(values, self._runs, cuts, cell_values, self._scratch())

    def _scratch(self) -> Indices:
        return np.empty((_DEPTH + 6, len(self._runs) - 1), np.int64)


@tight_loop
def _contingency_sums(
    values: Floats, runs: Indices, cuts: Floats, cell_values: Indices, scratch: Indices
) -> tuple[int, int]:
    start, stop, joint, own = scratch[0], scratch[1], 0, 0
    _copy(runs[:-1], start)
    for at in range(len(cuts) + 1):
        _seek(values, start, runs[1:], cuts[at] if at < len(cuts) else np.inf, stop)
        for c in range(len(start)):
            joint += cell_values[stop[c] - start[c]]
        own += cell_values[_count(start, stop)]
        _copy(stop, start)
    return joint, own


@tight_loop
def _find(values: Floats, runs: Indices, bits: Floats, scratch: Indices, cuts: Floats) -> int:
    """Write the cuts and return their count. Missing values end each run, and are passed over."""
    first, start, stop, split, last = runs[:-1], scratch[0], scratch[1], scratch[2], scratch[3]
    _seek(values, first, runs[1:], np.inf, last)

    _copy(first, start)
    for count in range(_FEW_VALUES):
        value = _lowest(values, start, last)
        _seek(values, start, last, value, start)
        if _count(start, last) == 0:
            return count
        cuts[count] = _midpoint(value, _lowest(values, start, last))

    # Segments are settled from left to right. Cuts still to the right wait at the back of `cuts`.
    _copy(first, start)
    count, waiting = 0, len(cuts) - 1
    cuts[waiting] = np.inf
    while waiting < len(cuts):
        _seek(values, start, last, cuts[waiting], stop)
        _best_split(values, start, stop, bits, scratch[4:], split)
        if _count(start, split) > 0 and _pays(start, split, stop, bits):
            waiting -= 1
            cuts[waiting] = _midpoint(_highest(values, start, split), _lowest(values, split, stop))
        else:
            _copy(stop, start)
            cuts[count] = cuts[waiting]
            count, waiting = count + 1, waiting + 1
    return count - 1


@inline
def _best_split(
    values: Floats, start: Indices, stop: Indices, bits: Floats, scratch: Indices, best: Indices
) -> None:
    """The cheapest position, the lowest among ties; or `start` if none could pay."""
    _copy(start, best)
    whole, tie = _cost(start, stop, bits), _TIE * _count(start, stop)
    least = whole - max(0.0, _least_price(start, stop, bits) - 2 * tie) if whole > 0 else -np.inf
    low, middle, highs, depth = scratch[0], scratch[1], scratch[2:], 0
    _copy(start, low)
    _copy(stop, highs[0])
    while depth >= 0:
        high = highs[depth]
        if _bound(start, low, high, stop, bits) < least + tie and _halve(values, low, high, middle):
            cost = _cost(start, middle, bits) + _cost(middle, stop, bits)
            if cost < least - tie or (cost <= least + tie and _count(middle, best) > 0):
                least = min(cost, least)
                _copy(middle, best)
            # A full stack forgets its top, which only merges two ranges still to be searched.
            depth = min(depth + 1, _DEPTH - 1)
            _copy(middle, highs[depth])
        else:
            _copy(high, low)
            depth -= 1


@inline
def _bound(start: Indices, low: Indices, high: Indices, stop: Indices, bits: Floats) -> float:
    """A cost that no cut of the segment between `low` and `high` can beat."""
    rows, inside = _count(start, stop), _count(low, high)
    if inside < 2:
        return np.inf
    left = _count(start, low) + inside // 2
    slope = bits[left] / left - bits[rows - left] / (rows - left)
    bound = bits[left] + bits[rows - left] - slope * (inside // 2)
    for c in range(len(start)):
        at_low = -bits[low[c] - start[c]] - bits[stop[c] - low[c]]
        at_high = -bits[high[c] - start[c]] - bits[stop[c] - high[c]]
        bound += min(at_low, at_high + slope * (high[c] - low[c]))
    return bound


@inline
def _halve(values: Floats, low: Indices, high: Indices, middle: Indices) -> bool:
    """Find a position strictly between two others, unless all the values between are equal."""
    widest = 0
    for c in range(len(low)):
        if high[c] - low[c] > high[widest] - low[widest]:
            widest = c
    pivot = values[(low[widest] + high[widest] - 1) // 2]
    _seek(values, low, high, pivot, middle)
    if _count(middle, high) == 0:
        _seek(values, low, high, np.nextafter(pivot, -np.inf), middle)
    return _count(low, middle) > 0


@inline
def _pays(start: Indices, split: Indices, stop: Indices, bits: Floats) -> bool:
    """Whether a cut saves more bits than it takes to describe."""
    gain, price = _cost(start, stop, bits), _least_price(start, stop, bits)
    for low, high in ((start, split), (split, stop)):
        gain -= _cost(low, high, bits)
        price += _classes(low, high) * _cost(low, high, bits) / _count(low, high)
    return gain > price


@inline
def _least_price(start: Indices, stop: Indices, bits: Floats) -> float:
    """``log2(N - 1) + log2(3^k - 2) - k H``: the price of a cut that leaves both parts pure."""
    rows, k = _count(start, stop), _classes(start, stop)
    ways = k * math.log2(3) + math.log2(1 - 2 * math.exp(-k * math.log(3)))
    return math.log2(rows - 1) + ways - k * _cost(start, stop, bits) / rows


@inline
def _cost(low: Indices, high: Indices, bits: Floats) -> float:
    """The rows between two positions times their class entropy."""
    cost = bits[_count(low, high)]
    for c in range(len(low)):
        cost -= bits[high[c] - low[c]]
    return cost


@inline
def _count(low: Indices, high: Indices) -> int:
    count = 0
    for c in range(len(low)):
        count += high[c] - low[c]
    return count


@inline
def _classes(low: Indices, high: Indices) -> int:
    present = 0
    for c in range(len(low)):
        present += high[c] > low[c]
    return present


@inline
def _copy(position: Indices, out: Indices) -> None:
    for c in range(len(out)):
        out[c] = position[c]


@inline
def _seek(values: Floats, low: Indices, high: Indices, pivot: float, out: Indices) -> None:
    """Find the position past every value up to `pivot`."""
    for c in range(len(low)):
        place, size = low[c], high[c] - low[c]
        while size:
            half = size // 2
            place += (size - half) * (values[place + half] <= pivot)
            size = half
        out[c] = place


@inline
def _lowest(values: Floats, low: Indices, high: Indices) -> float:
    lowest = np.inf
    for c in range(len(low)):
        if low[c] < high[c]:
            lowest = min(lowest, values[low[c]])
    return lowest


@inline
def _highest(values: Floats, low: Indices, high: Indices) -> float:
    highest = -np.inf
    for c in range(len(low)):
        if low[c] < high[c]:
            highest = max(highest, values[high[c] - 1])
    return highest


@inline
def _midpoint(below: float, above: float) -> float:
    """A cut that parts two values, even neighbouring floats."""
    middle = (below + above) / 2
    return middle if middle < above else below

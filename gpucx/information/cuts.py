"""Fayyad and Irani's cuts for one column, found by branch and bound instead of a scan.

A column arrives as one sorted run of values per class, laid end to end. A *position* holds, for
each class, where its run crosses some value, so the rows between two positions are counted by
subtraction. With f(x) = x log2 x, cutting N rows with class totals T into l and T - l costs

    f(sum l) + f(N - sum l) - sum over classes of (f(l) + f(T - l))    bits.

The first two terms are convex in ``sum l``, so they lie above any tangent. With a tangent in their
place the cost is a sum of one concave term per class, each least at an end of its range. That
bounds every cut between two positions, and rules out all but about sqrt(N) of them unseen.
"""

import math

import numpy as np

from gpucx.backends.cpu.jit import inline, kernel
from gpucx.backends.protocol import Floats, Indices

FEW_VALUES = 10  # a column with no more than these keeps each as a bin
_TIE = 1e-12  # bits per row


def bits_table(rows: int) -> Floats:
    """``x log2 x`` for every count x up to `rows`."""
    counts = np.arange(rows + 1.0)
    return counts * np.log2(np.maximum(counts, 1))


@kernel
def column_cuts(values: Floats, runs: Indices, bits: Floats) -> Floats:
    """The cuts, in no order. Class c owns ``values[runs[c]:runs[c + 1]]``, sorted with NaN last."""
    first, last = runs[:-1].copy(), runs[1:].copy()
    last = _after(values, first, last, np.inf)
    cuts = [0.0 for _ in range(0)]

    position = first
    while len(cuts) < FEW_VALUES:
        value = _lowest(values, position, last)
        position = _after(values, position, last, value)
        if _count(position, last) == 0:
            return np.array(cuts)
        cuts.append(_midpoint(value, _lowest(values, position, last)))

    cuts.clear()
    segments = [(first, last)]
    while segments:
        start, stop = segments.pop()
        split = _best_split(values, start, stop, bits)
        if _count(start, split) > 0 and _pays(start, split, stop, bits):
            cuts.append(_midpoint(_highest(values, start, split), _lowest(values, split, stop)))
            segments.append((start, split))
            segments.append((split, stop))
    return np.array(cuts)


@inline
def _best_split(values: Floats, start: Indices, stop: Indices, bits: Floats) -> Indices:
    """The cheapest position, the lowest among ties, or `start` if none gains."""
    tie = _TIE * _count(start, stop)
    best, least = start, _cost(start, stop, bits)
    if least == 0:
        return best
    pending = [(start, stop)]
    while pending:
        low, high = pending.pop()
        if _bound(start, low, high, stop, bits) > least + tie:
            continue
        middle = _halve(values, low, high)
        if _count(low, middle) == 0:
            continue
        cost = _cost(start, middle, bits) + _cost(middle, stop, bits)
        if cost < least - tie or (cost <= least + tie and _count(middle, best) > 0):
            best, least = middle, min(cost, least)
        pending.append((middle, high))
        pending.append((low, middle))
    return best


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
def _halve(values: Floats, low: Indices, high: Indices) -> Indices:
    """A position strictly between two others, or `low` if all the values between are equal."""
    widest = 0
    for c in range(len(low)):
        if high[c] - low[c] > high[widest] - low[widest]:
            widest = c
    pivot = values[(low[widest] + high[widest] - 1) // 2]
    middle = _after(values, low, high, pivot)
    if _count(middle, high) == 0:
        return _after(values, low, high, np.nextafter(pivot, -np.inf))
    return middle


@inline
def _pays(start: Indices, split: Indices, stop: Indices, bits: Floats) -> bool:
    """Whether a cut saves more bits than it takes to describe."""
    gain, price = 0.0, math.log2(_count(start, stop) - 1)
    for sign, low, high in ((1, start, stop), (-1, start, split), (-1, split, stop)):
        cost, classes = _cost(low, high, bits), 0
        for c in range(len(low)):
            classes += high[c] > low[c]
        gain += sign * cost
        price -= sign * classes * cost / _count(low, high)
        if sign > 0:  # log2(3^k - 2), safe for any k
            price += classes * math.log2(3) + math.log2(1 - 2 * math.exp(-classes * math.log(3)))
    return gain > price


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
def _after(values: Floats, low: Indices, high: Indices, pivot: float) -> Indices:
    """The position past every value up to `pivot`."""
    position = np.empty_like(low)
    for c in range(len(low)):
        below, above = low[c], high[c]
        while below < above:
            middle = (below + above) // 2
            below, above = (middle + 1, above) if values[middle] <= pivot else (below, middle)
        position[c] = below
    return position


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

"""Columns whose tail squashes their bulk into a sliver of their range, and how to compress them.

The *bulk* is the shortest interval with four fifths of a column's rows. A least or greatest value
that stands apart counts once, so that a code such as -999 stays outside the bulk even in a third of
the rows. A value that fills most of the rows, such as 0, counts once too, but is always inside.
"""

import math
from collections.abc import Iterable
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np

from gpucx.backends.arrays import namespace, to_host
from gpucx.backends.clock import host_work
from gpucx.backends.protocol import Array, Flags, Floats, Indices

_BULK = 0.8
_SLIVER = 1 / 6  # of the range; the bulk of a million normal values spans 1/4
_CROWD = 1 / 8  # half of the rows must also lie this close, unless a gap breaks the column
_CORE = 0.1  # the densest part of a long-tailed column, which stays linear
_MARGIN = 0.5  # how far wild values may lie from the others, as a share of those others' range
_MOST_LEVELS = 2**14  # distinct values that a tail is judged from


class Tail(NamedTuple):
    """A rising function that leaves most of a column's range to its bulk.

    Values are first *bent*: left as they are near `centre`, and made logarithmic far from it. Then
    those beyond `low` and `high`, which are the wild ones, are drawn in to just outside.
    """

    centre: Any  # a number, or in `stacked` tails an array with one for each column
    width: Any  # of the linear part, or 0 not to bend at all
    low: Any
    high: Any

    @classmethod
    def stacked(cls, tails: Iterable["Tail"], xp: ModuleType) -> Self:
        """Several columns' tails as one, for a matrix of those columns."""
        return cls._make(xp.asarray(np.array(list(tails)).T.copy()))

    def __call__(self, values: Array) -> Array:
        tame, excess = self._split(values)
        xp, margin = namespace(values), _MARGIN * (self.high - self.low)
        with np.errstate(over="ignore"):
            return tame + margin * xp.sign(excess) * (1 - 1 / (1 + abs(excess / margin)))

    def beyond(self, values: Array) -> Array:
        """How far each value lies outside the tame ones, as a multiple of their range."""
        with np.errstate(over="ignore"):
            return abs(self._split(values)[1]) / (self.high - self.low)

    def _split(self, values: Array) -> tuple[Array, Array]:
        xp, bent = namespace(values), _bent(values, self.centre, self.width)
        tame = xp.minimum(xp.maximum(bent, self.low), self.high)
        return tame, bent - tame


def may_have_tails(columns: Array) -> Flags:
    """A quick test of ascending columns (d, n), which spares most of them `find_tail`."""
    half, ranges = columns.shape[1] // 2, columns[:, -1] - columns[:, 0]
    if not half:
        return np.zeros(len(columns), bool)
    gaps = columns[:, 1:] - columns[:, :-1]
    crowded = (columns[:, half:] - columns[:, :-half]).min(axis=1) < _CROWD * ranges
    suspect = crowded | (3 * gaps.max(axis=1) > ranges)
    if suspect.any():
        suspect &= ((gaps > 0) & (gaps < _SLIVER * ranges[:, None])).any(axis=1)
    return to_host(suspect)


def find_tail(values: Array) -> Tail | None:
    """The compression that these ascending values need, if any."""
    levels, counts = _levels(values)
    with host_work():
        return _tail_of(levels, counts)


def _tail_of(levels: Floats, counts: Indices) -> Tail | None:
    prevailing = 2 * counts > counts.sum()
    weights = np.where(prevailing, 1, counts)
    gaps = np.diff(levels)
    weights[[0, -1]] = np.where(gaps[[0, -1]] > 2 * gaps.min(), 1, weights[[0, -1]])
    ends = [*_shortest(levels, weights, _BULK), *np.flatnonzero(prevailing)]
    first, last = min(ends), max(ends)
    bulk = levels[last] - levels[first]
    if bulk >= _SLIVER * (levels[-1] - levels[0]):
        return None
    # Going outwards, the wild values start at the first gap wider than all that was passed.
    above = np.flatnonzero(gaps[last:] > levels[last:-1] - levels[first])
    below = np.flatnonzero(gaps[:first] > levels[last] - levels[1 : first + 1])
    tame = slice(below[-1] + 1 if len(below) else 0, last + above[0] + 1 if len(above) else None)
    if 2 * counts[tame].sum() < counts.sum():
        return None
    levels, weights = levels[tame], weights[tame]
    centre = width = 0.0
    if bulk < _SLIVER * (levels[-1] - levels[0]):
        start, stop = levels[list(_shortest(levels, weights, _CORE))].tolist()
        centre, width = (start + stop) / 2, max(stop - start, 1e-100 * np.ptp(levels))
    return Tail(centre, float(width), *_bent(levels[[0, -1]], centre, width).tolist())


def _levels(values: Array) -> tuple[Floats, Indices]:
    """The distinct values and their counts, on the host.

    Of very many, close ones are merged: what stays is evenly spaced by row and by distinct value,
    and on both sides of every wide gap.
    """
    xp = namespace(values)
    starts = xp.concatenate([xp.zeros(1, np.int64), xp.flatnonzero(values[1:] != values[:-1]) + 1])
    if len(starts) > _MOST_LEVELS:
        part = _MOST_LEVELS // 4
        by_row = xp.searchsorted(starts, xp.arange(0, len(values), len(values) // part), "right")
        widest = xp.argsort(values[starts[:-1]] - values[starts[1:]], kind="stable")[: part // 2]
        by_level = xp.arange(0, len(starts), len(starts) // part)
        kept = xp.concatenate([by_row - 1, by_row, by_level, widest, widest + 1, by_row[:1] - 2])
        starts = starts[np.unique(to_host(kept) % len(starts))]
    return to_host(values[starts]), np.diff(to_host(starts), append=len(values))


def _shortest(levels: Floats, weights: Floats, share: float) -> tuple[int, int]:
    """The ends of the shortest run of two levels or more that has this share of the weight."""
    passed = np.concatenate([[0], np.cumsum(weights)])
    firsts = np.arange(len(levels))
    lasts = np.maximum(np.searchsorted(passed, passed[:-1] + share * passed[-1]) - 1, firsts + 1)
    fitting = lasts < len(levels)
    first = int((levels[lasts[fitting]] - levels[fitting]).argmin())
    return first, int(lasts[first])


def _bent(values: Array, centre: Any, width: Any) -> Array:
    xp, straight = namespace(values), width == 0
    with np.errstate(over="ignore"):
        return xp.where(
            xp.asarray(straight), values, width * _arcsinh((values - centre) / (width + straight))
        )


def _arcsinh(values: Array) -> Array:
    """From exactly rounded operations alone, since libraries' versions differ in the last bit.

    With ``|x| + sqrt(x^2 + 1) = m 2^e`` and ``z = (m - c) / (m + c)`` for c = sqrt(1/2), the
    logarithm is ``(e - 1/2) ln 2 + 2 (z + z^3 / 3 + ...)``.
    """
    xp = namespace(values)
    size = xp.minimum(abs(values), 1e300)
    root = xp.maximum(xp.sqrt(xp.square(xp.minimum(size, 1e8)) + 1), size)
    mantissa, exponent = xp.frexp(size + root)
    z = (mantissa - math.sqrt(0.5)) / (mantissa + math.sqrt(0.5))
    square = z * z
    series = square * (2 / 19)
    for power in range(17, 1, -2):
        series += 2 / power
        series *= square
    return xp.sign(values) * ((exponent - 0.5) * math.log(2) + z * (series + 2))

"""Columns whose tail squashes their bulk into a sliver of their range, and how to compress them.

The *bulk* is the shortest interval with four fifths of a column's rows. A least or greatest value
that stands apart counts once, so that a code such as -999 stays outside the bulk even in a third of
the rows. A value that fills most of the rows, such as 0, counts once too, but is always inside.
"""

from typing import NamedTuple

import numpy as np

from gpucx.backends.protocol import Flags, Floats

_BULK = 0.8
_SLIVER = 1 / 6  # of the range; the bulk of a million normal values spans 1/4
_CROWD = 1 / 8  # half of the rows must also lie this close, unless a gap breaks the column
_CORE = 0.1  # the densest part of a long-tailed column, which stays linear
_MARGIN = 0.5  # how far wild values may lie from the others, as a share of those others' range


class Tail(NamedTuple):
    """A rising function that leaves most of a column's range to its bulk.

    Values are first *bent*: left as they are near `centre`, and made logarithmic far from it. Then
    those beyond `low` and `high`, which are the wild ones, are drawn in to just outside.
    """

    centre: float
    width: float  # of the linear part, or 0 not to bend at all
    low: float
    high: float

    def __call__(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            bent = _bent(values, self.centre, self.width)
            tame, margin = np.clip(bent, self.low, self.high), _MARGIN * (self.high - self.low)
            excess = (bent - tame) / margin
        return tame + margin * np.sign(excess) * (1 - 1 / (1 + np.abs(excess)))

    def beyond(self, values: Floats) -> Floats:
        """How far each value lies outside the tame ones, as a multiple of their range."""
        with np.errstate(over="ignore"):
            bent = _bent(values, self.centre, self.width)
            return np.abs(bent - np.clip(bent, self.low, self.high)) / (self.high - self.low)


def may_have_tails(columns: Floats) -> Flags:
    """A quick test of ascending columns (d, n), which spares most of them `find_tail`."""
    half, ranges, gaps = columns.shape[1] // 2, columns[:, -1] - columns[:, 0], np.diff(columns)
    crowded = (columns[:, half:] - columns[:, : -half or None]).min(axis=1) < _CROWD * ranges
    broken = 3 * gaps.max(axis=1, initial=0) > ranges
    suspect = crowded | broken
    gaps = gaps[suspect]
    suspect[suspect] = ((gaps > 0) & (gaps < _SLIVER * ranges[suspect, None])).any(axis=1)
    return suspect


def find_tail(values: Floats) -> Tail | None:
    """The compression that these ascending values need, if any."""
    starts = np.flatnonzero(np.diff(values, prepend=-np.inf))
    levels, counts = values[starts], np.diff(starts, append=len(values))
    prevailing = 2 * counts > len(values)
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
    if 2 * counts[tame].sum() < len(values):
        return None
    levels, weights = levels[tame], weights[tame]
    centre = width = 0.0
    if bulk < _SLIVER * (levels[-1] - levels[0]):
        start, stop = levels[list(_shortest(levels, weights, _CORE))].tolist()
        centre, width = (start + stop) / 2, max(stop - start, 1e-100 * np.ptp(levels))
    return Tail(centre, float(width), *_bent(levels[[0, -1]], centre, width).tolist())


def _shortest(levels: Floats, weights: Floats, share: float) -> tuple[int, int]:
    """The ends of the shortest run of two levels or more that has this share of the weight."""
    passed = np.concatenate([[0], np.cumsum(weights)])
    firsts = np.arange(len(levels))
    lasts = np.maximum(np.searchsorted(passed, passed[:-1] + share * passed[-1]) - 1, firsts + 1)
    fitting = lasts < len(levels)
    first = int((levels[lasts[fitting]] - levels[fitting]).argmin())
    return first, int(lasts[first])


def _bent(values: Floats, centre: float, width: float) -> Floats:
    return width * np.arcsinh((values - centre) / width) if width else values

"""Compressing a column whose extreme values would squeeze the rest into a sliver of its range.

After min-max scaling, one entry of 99999999, or a log-normal tail, leaves all the ordinary values
nearly equal, so the column stops mattering in distances. `find_tail` detects this, and fits a
monotonic function that gives most of the range back to the ordinary values.

The *bulk* of a column is the shortest interval that holds four fifths of its rows. A column is
compressed if its bulk is a small part of its range. Values beyond a wide gap are then *outliers*,
and the others *inliers*.
"""

import math
from collections.abc import Iterable
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np

from gpucx.backends.arrays import namespace, to_host
from gpucx.backends.clock import host_work
from gpucx.backends.types import Array, Flags, Floats, Indices
from gpucx.data.settings import DATA_SETTINGS, DataSettings

# How far beyond the inliers an outlier can end up, as a share of their range. It is part of the
# saved model format.
_OUTLIER_MARGIN = 0.5


class Tail(NamedTuple):
    """An increasing function that compresses a column's extreme values, in two steps.

    1. ``width * arcsinh((x - centre) / width)``, which is linear near `centre` and logarithmic far
       from it, shortens a long tail. This step is skipped if `width` is 0.
    2. A result outside `low` to `high`, the inliers' range, is drawn in to just outside it.

    The fields are floats, or after `stacked` arrays with a value for each column.
    """

    centre: Any
    width: Any
    low: Any
    high: Any

    @classmethod
    def stacked(cls, tails: Iterable["Tail"], xp: ModuleType) -> Self:
        """Combine several columns' tails into one that applies to a matrix of those columns."""
        return cls._make(xp.asarray(np.array(list(tails)).T.copy()))

    def __call__(self, values: Array) -> Array:
        xp = namespace(values)
        clipped, excess = self._clip(values)
        margin = _OUTLIER_MARGIN * (self.high - self.low)
        # The excess is squashed by t / (1 + t), so it stays within the margin.
        with np.errstate(over="ignore"):
            return clipped + margin * xp.sign(excess) * (1 - 1 / (1 + abs(excess / margin)))

    def outlier_distance(self, values: Array) -> Array:
        """How far each value lies outside the inliers' range, as a multiple of that range."""
        with np.errstate(over="ignore"):
            return abs(self._clip(values)[1]) / (self.high - self.low)

    def _clip(self, values: Array) -> tuple[Array, Array]:
        """Apply step 1 and clip to the inliers' range. Also returns what was clipped off."""
        xp = namespace(values)
        transformed = _arcsinh_transform(values, self.centre, self.width)
        clipped = xp.minimum(xp.maximum(transformed, self.low), self.high)
        return clipped, transformed - clipped


def may_have_tails(columns: Array, settings: DataSettings = DATA_SETTINGS) -> Flags:
    """A cheap test of sorted columns (n_columns, n_rows), so that few of them need `find_tail`.

    A column passes if half of its rows are crowded together, or if one gap takes over a third of
    its range. It must also have two distinct values close enough to form a narrow bulk.
    """
    half = columns.shape[1] // 2
    if not half:
        return np.zeros(len(columns), bool)
    ranges = columns[:, -1] - columns[:, 0]
    gaps = columns[:, 1:] - columns[:, :-1]
    densest_half_widths = (columns[:, half:] - columns[:, :-half]).min(axis=1)
    is_crowded = densest_half_widths < settings.max_densest_half_width * ranges
    is_candidate = is_crowded | (3 * gaps.max(axis=1) > ranges)
    if is_candidate.any():
        is_narrow_gap = (gaps > 0) & (gaps < settings.min_bulk_width * ranges[:, None])
        is_candidate &= is_narrow_gap.any(axis=1)
    return to_host(is_candidate)


def find_tail(column: Array, settings: DataSettings = DATA_SETTINGS) -> Tail | None:
    """Fit the compression that a sorted column needs, or return None if it needs none."""
    values, counts = _distinct_values(column, settings.max_tail_values)
    with host_work():
        return _fit_tail(values, counts, settings)


def _fit_tail(values: Floats, counts: Indices, settings: DataSettings) -> Tail | None:
    """Fit a compression to ascending distinct values with these counts. None if none is needed."""
    # A value that fills most rows, such as 0, would be the bulk by itself. So it counts once, but
    # is always included in the bulk.
    is_majority = 2 * counts > counts.sum()
    weights = np.where(is_majority, 1, counts)
    # An isolated minimum or maximum also counts once, so that a sentinel such as -999 stays outside
    # the bulk even if a third of the rows have it.
    gaps = np.diff(values)
    is_isolated = gaps[[0, -1]] > 2 * gaps.min()
    weights[[0, -1]] = np.where(is_isolated, 1, weights[[0, -1]])

    in_bulk = [
        *_shortest_interval(values, weights, settings.bulk_share),
        *np.flatnonzero(is_majority),
    ]
    first, last = min(in_bulk), max(in_bulk)
    bulk_width = values[last] - values[first]
    if bulk_width >= settings.min_bulk_width * (values[-1] - values[0]):
        return None
    inliers = _inlier_slice(values, gaps, first, last)
    if 2 * counts[inliers].sum() < counts.sum():  # outliers must be a minority
        return None

    inlier_values = values[inliers]
    centre = width = 0.0
    has_long_tail = bulk_width < settings.min_bulk_width * (inlier_values[-1] - inlier_values[0])
    if has_long_tail:
        core = _shortest_interval(inlier_values, weights[inliers], settings.linear_core_share)
        start, stop = inlier_values[list(core)].tolist()
        centre = (start + stop) / 2
        width = max(stop - start, 1e-100 * np.ptp(inlier_values))  # or dividing could overflow
    low, high = _arcsinh_transform(inlier_values[[0, -1]], centre, width).tolist()
    return Tail(centre, float(width), low, high)


def _inlier_slice(values: Floats, gaps: Floats, first: int, last: int) -> slice:
    """Extend the bulk, ``values[first : last + 1]``, in both directions up to the outliers.

    They start at the first gap that is wider than the span from the far end of the bulk up to it.
    """
    gaps_above = np.flatnonzero(gaps[last:] > values[last:-1] - values[first])
    gaps_below = np.flatnonzero(gaps[:first] > values[last] - values[1 : first + 1])
    start = gaps_below[-1] + 1 if len(gaps_below) else 0
    stop = last + gaps_above[0] + 1 if len(gaps_above) else None
    return slice(start, stop)


def _distinct_values(column: Array, max_values: int) -> tuple[Floats, Indices]:
    """A sorted column's distinct values and their counts, on the host.

    If there are more than `max_values`, about that many are kept, and each absorbs the counts of
    those just above it.
    """
    xp = namespace(column)
    starts = xp.concatenate([xp.zeros(1, np.int64), xp.flatnonzero(column[1:] != column[:-1]) + 1])
    if len(starts) > max_values:
        # Keep the values at evenly spaced rows, each with the next so that a frequent one keeps its
        # count; evenly spaced distinct values; both sides of the widest gaps; and the maximum.
        quota = max_values // 4
        spaced_rows = xp.arange(0, len(column), len(column) // quota)
        after_rows = xp.searchsorted(starts, spaced_rows, "right")
        spaced_values = xp.arange(0, len(starts), len(starts) // quota)
        negated_gaps = column[starts[:-1]] - column[starts[1:]]
        widest = xp.argsort(negated_gaps, kind="stable")[: quota // 2]
        maximum = xp.full(1, -1)
        kept = xp.concatenate(
            [after_rows - 1, after_rows, spaced_values, widest, widest + 1, maximum]
        )
        starts = starts[np.unique(to_host(kept) % len(starts))]
    return to_host(column[starts]), np.diff(to_host(starts), append=len(column))


def _shortest_interval(values: Floats, weights: Floats, share: float) -> tuple[int, int]:
    """The end indices of the narrowest run of two or more values with this share of weight."""
    cumulative = np.concatenate([[0], np.cumsum(weights)])
    # For a run that starts at each value, the index at which it has enough weight.
    lasts = np.searchsorted(cumulative, cumulative[:-1] + share * cumulative[-1]) - 1
    lasts = np.maximum(lasts, np.arange(len(values)) + 1)
    fits = lasts < len(values)
    first = int((values[lasts[fits]] - values[fits]).argmin())
    return first, int(lasts[first])


def _arcsinh_transform(values: Array, centre: Any, width: Any) -> Array:
    """``width * arcsinh((values - centre) / width)``, or `values` where `width` is 0."""
    xp = namespace(values)
    is_skipped = width == 0
    with np.errstate(over="ignore"):
        transformed = width * _arcsinh((values - centre) / (width + is_skipped))  # never by 0
        return xp.where(xp.asarray(is_skipped), values, transformed)


def _arcsinh(values: Array) -> Array:
    """arcsinh from correctly rounded operations, so that all backends agree to the last bit.

    With ``|x| + sqrt(x^2 + 1) = m 2^e`` and ``z = (m - c) / (m + c)`` for c = sqrt(1/2), the
    logarithm is ``(e - 1/2) ln 2 + 2 (z + z^3 / 3 + ...)``.
    """
    xp = namespace(values)
    magnitude = xp.minimum(abs(values), 1e300)
    # From 1e8 on, sqrt(x^2 + 1) rounds to |x|, and squaring could overflow.
    root = xp.maximum(xp.sqrt(xp.square(xp.minimum(magnitude, 1e8)) + 1), magnitude)
    mantissa, exponent = xp.frexp(magnitude + root)
    z = (mantissa - math.sqrt(0.5)) / (mantissa + math.sqrt(0.5))
    square = z * z
    series = square * (2 / 19)
    for power in range(17, 1, -2):
        series += 2 / power
        series *= square
    return xp.sign(values) * ((exponent - 0.5) * math.log(2) + z * (series + 2))

"""Clusters so far apart that each can be searched alone.

A screen's error grows with the rows' distance from their centre, so across such clusters it drowns
the distances within one. Each *island* gets an index of its own, with its own centre.

Let c be an island's centre, and its *reach* the least length from c to any row outside it. By the
triangle inequality, every outside row is at least reach - |q - c| from a query q. Neighbours within
that are the query's neighbours in the whole table. This holds however the rows were divided.
"""

from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import spans, to_host
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Backend, Floats, Indices
from gpucx.backends.rows import Rows

_LEAST_ROWS = 4096
_SAMPLED_ROWS = 128, 512  # a 32nd of the table, within this range
_PROBES, _MOST_ISLANDS = 8, 64
_SEPARATION = 4  # how much further the other islands are than all of a row's own
_LARGEST_WORK = 0.75  # the islands' share of all pairs
_BLOCK_CELLS = 2**19
# Far above the error of a float64 sum from `pairwise`, and above the length of one that underflows.
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 2.0**-20, 1e-155


class Islands(NamedTuple):
    """A table's rows, divided by their nearest centre."""

    centres: Floats
    homes: Indices  # each row's island
    lengths: Floats  # from each row to its centre
    reaches: Floats

    def share_of_pairs(self) -> float:
        """Of all pairs of rows, those within an island."""
        return float(np.square(np.bincount(self.homes) / len(self.homes)).sum())

    def clearances(self, homes: Indices, lengths: Floats) -> Floats:
        """For queries that far from those centres, a length that every outside row exceeds."""
        with np.errstate(invalid="ignore"):
            reaches = self.reaches[homes] * (1 - _RELATIVE_ERROR) - _ABSOLUTE_ERROR
            return reaches - lengths * (1 + _RELATIVE_ERROR)


def find_islands(backend: Backend, rows: Rows, metric: Metric) -> Islands | None:
    """None unless a sample shows far-apart clusters."""
    if len(rows) < _LEAST_ROWS or metric.nominal:
        return None
    count = int(np.clip(len(rows) // 32, *_SAMPLED_ROWS))
    sample = to_host(rows[np.sort(np.random.default_rng(0).choice(len(rows), count, False))])
    with np.errstate(all="ignore"):
        width = _cluster_width(sample, metric)
        centres = None if width is None else _cover(sample, width, metric)
    if centres is None:
        return None
    islands = divide(backend, rows, centres, metric)
    overflowed = np.isnan(islands.reaches).any()
    return None if overflowed or islands.share_of_pairs() > _LARGEST_WORK else islands


def divide(backend: Backend, rows: Rows, centres: Floats, metric: Metric) -> Islands:
    """Give each of these rows to its nearest centre."""
    homes, lengths = np.empty(len(rows), np.int64), np.empty(len(rows))
    reaches = np.full(len(centres), np.inf)
    for part in spans(len(rows), _BLOCK_CELLS // max(centres.shape)):
        sums = backend.pairwise(rows[part], centres, metric.formula)
        sums[np.isinf(sums)] = np.nan  # an overflow proves nothing
        homes[part] = sums.argmin(axis=1)
        own = np.arange(len(sums)), homes[part]
        lengths[part] = metric.lengths(sums[own])
        sums[own] = np.inf
        reaches = np.minimum(reaches, sums.min(axis=0))
    return Islands(centres, homes, lengths, metric.lengths(reaches))


def _cluster_width(sample: Floats, metric: Metric) -> float | None:
    """A length that falls in a wide gap among most rows' lengths to the others, if there is one."""
    widths = []
    for tried, probe in enumerate(sample[:: len(sample) // _PROBES][:_PROBES], start=1):
        lengths = np.sort(_lengths(sample, probe, metric))
        lengths = lengths[lengths > 0][1:]  # the nearest of all may stand apart by chance
        gaps = np.flatnonzero(lengths[1:] > _SEPARATION * lengths[:-1])
        if len(gaps) and gaps[0] < _LARGEST_WORK * len(sample):
            widths.append(np.sqrt(lengths[gaps[0]]) * np.sqrt(lengths[gaps[0] + 1]))
        elif tried - len(widths) > _PROBES // 2:
            return None
    return float(np.median(widths))


def _cover(sample: Floats, width: float, metric: Metric) -> Floats | None:
    """Rows that have every other within `width` of one of them, unless that takes too many."""
    centres: list[Floats] = []
    while len(sample) and len(centres) < _MOST_ISLANDS:
        centres.append(sample[0])
        sample = sample[_lengths(sample, sample[0], metric) > width]
    return None if len(sample) else np.array(centres)


def _lengths(rows: Floats, point: Floats, metric: Metric) -> Floats:
    gaps = rows - point
    return metric.lengths(np.vecdot(gaps, gaps) if metric.power == 2 else np.abs(gaps).sum(axis=1))

"""Rows that repeat others, exactly or nearly, within a table and across two."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpucx.auditing.nearest import NearestPatterns
from gpucx.backends.protocol import Floats, Indices, Queries
from gpucx.data.table import Table
from gpucx.geometry.space import Points, Space

_MOST_RATIO = 0.1  # of a near duplicate's distance to the width of a neighbourhood
_CHANCE_PAIRS = 0.05  # in the whole table, that may lie so close by chance
_NARROWEST = 0.01  # of the usual width, for a neighbourhood that is all duplicates
_RADIUS_ROWS = 1000  # patterns come in a shuffled order


class Duplicates(NamedTuple):
    """Groups of patterns that are chained together by equal or nearly equal rows."""

    group: Indices  # of each pattern
    reach: Floats  # the length within which a row repeats each pattern

    @classmethod
    def of(cls, space: Space, nearest: NearestPatterns) -> Self:
        reach, site = _reach(space, nearest.lengths), space.copies.site
        either = np.minimum(reach[:, None], reach[nearest.patterns])
        owners, places = np.nonzero(nearest.lengths <= either)
        pairs = site[owners], site[nearest.patterns[owners, places]]
        graph = sparse.csr_array((np.ones(len(owners)), pairs), (space.copies.sites,) * 2)
        return cls(connected_components(graph, directed=False)[1][site].astype(np.int64), reach)

    def shared_with(self, space: Space, other: Table) -> Indices:
        """The pattern that each row of another table repeats, or -1."""
        own, count = space.pooled_table, len(self.group)
        cells = np.vstack([own.cells[space.copies.first], other.recoded(own.schema).cells])
        # Placed together, since an unseen category or a row of zeros can change the columns.
        both = replace(own, cells=cells, labels=np.zeros(len(cells), np.int64))
        rows, _, metric = Points.of(both, space.metric, space.scaling, np.arange(len(cells)))
        found = space.backend.index(rows[:count], metric).nearest(Queries(points=rows[count:]), 1)
        patterns = found.indices[:, 0]
        return np.where(metric.lengths(found.sums[:, 0]) <= self.reach[patterns], patterns, -1)


def _reach(space: Space, lengths: Floats) -> Floats:
    """Too near to be chance.

    In d dimensions, about ``k ratio^d`` of a row's k nearest lie within that ratio of the k-th's
    distance. d is Levina and Bickel's estimate (2004), but no more than the numeric columns.
    """
    widths = lengths[:, -1]
    further = lengths[:, 2:] / np.where(widths > 0, widths, 1)[:, None]  # past the duplicates
    numeric = np.count_nonzero(~space.table.schema.nominal)
    if not (numeric and further.any()):
        return np.zeros(len(lengths))
    dimensions = min(numeric, 1 / max(-np.log(further[further > 0]).mean(), 1e-9))
    ratio = min(_MOST_RATIO, (_CHANCE_PAIRS / lengths.size) ** (1 / dimensions))
    usual = min(float(np.median(widths)), _numeric_radius(space))
    return ratio * np.clip(widths, _NARROWEST * usual, usual)


def _numeric_radius(space: Space) -> float:
    """How far the numbers lie from their centre. Categories can make any neighbourhood wide."""
    points = space.points
    numbers = points.rows[:_RADIUS_ROWS, ~space.table.schema.nominal[points.sources]]
    sums = (np.abs(numbers - numbers.mean(axis=0)) ** points.metric.power).sum(axis=1)
    return float(np.median(points.metric.lengths(sums)))

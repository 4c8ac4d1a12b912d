"""Rows that repeat others, exactly or nearly, within a table and across two."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpucx.auditing.neighborhoods import Neighborhoods
from gpucx.backends.arrays import to_host
from gpucx.backends.protocol import Backend, Floats, Indices, Queries
from gpucx.data.table import Table
from gpucx.geometry.space import Space

_MOST_RATIO = 0.1  # of a near duplicate's distance to the width of a neighbourhood
_CHANCE_PAIRS = 0.05  # in the whole table, that may lie so close by chance
_NARROWEST = 0.01  # of the usual width, for a neighbourhood that is all duplicates
_RADIUS_ROWS, _DIMENSION_ROWS = 1000, 10_000  # patterns come in a shuffled order


class Duplicates(NamedTuple):
    """Groups of patterns that are chained together by equal or nearly equal rows."""

    group: Indices  # of each pattern
    reach: Floats  # the length within which a row repeats each pattern

    @classmethod
    def of(cls, neighborhoods: Neighborhoods) -> Self:
        space, depth = neighborhoods.space, neighborhoods.depth
        reach, site = _reach(neighborhoods), space.copies.site
        reaches = space.backend.asarray(reach)

        def close_pairs(backend: Backend, part: slice) -> Indices:
            lengths = neighborhoods.lengths(backend, part)
            others = backend.asarray(neighborhoods.lists.indices[part, :depth])
            owners, ranks = backend.xp.nonzero(lengths <= reaches[part, None])
            partners = others[owners, ranks]
            mutual = lengths[owners, ranks] <= reaches[partners]
            return to_host(backend.xp.stack([owners + part.start, partners])[:, mutual])

        found = space.backend.map_blocks(close_pairs, len(site), 8 * depth, "Finding duplicates")
        owners, partners = site[np.hstack(found)]
        if not len(owners):
            return cls(site, reach)
        links = np.ones(len(owners)), (owners, partners)
        graph = sparse.csr_array(links, (space.copies.sites,) * 2)
        return cls(connected_components(graph, directed=False)[1][site].astype(np.int64), reach)

    def shared_with(self, space: Space, other: Table) -> Indices:
        """The pattern that each row of another table repeats, or -1."""
        points = space.points.of_other(other.recoded(space.pooled_table.schema))
        found = space.pool.index.nearest(Queries(points=points), 1)
        patterns, lengths = found.indices[:, 0], space.metric.lengths(found.sums[:, 0])
        return np.where(lengths <= self.reach[patterns], patterns, -1)


def _reach(neighborhoods: Neighborhoods) -> Floats:
    """Too near to be chance.

    In d dimensions, about ``k ratio^d`` of a row's k nearest lie within that ratio of the k-th's
    distance. d is Levina and Bickel's estimate (2004), but no more than the numeric columns.
    """
    space, depth = neighborhoods.space, neighborhoods.depth
    widths = space.metric.lengths(to_host(neighborhoods.lists.sums[:, depth - 1]))
    few = to_host(neighborhoods.lengths(space.backend, slice(_DIMENSION_ROWS)))
    further = few[:, 2:] / np.where(few[:, -1:] > 0, few[:, -1:], 1)  # past the duplicates
    numeric = np.count_nonzero(~space.table.schema.nominal)
    if not (numeric and further.any()):
        return np.zeros(len(widths))
    dimensions = min(numeric, 1 / max(-np.log(further[further > 0]).mean(), 1e-9))
    ratio = min(_MOST_RATIO, (_CHANCE_PAIRS / (len(widths) * depth)) ** (1 / dimensions))
    usual = min(float(np.median(widths)), _numeric_radius(space))
    return ratio * np.clip(widths, _NARROWEST * usual, usual)


def _numeric_radius(space: Space) -> float:
    """How far the numbers lie from their centre. Categories can make any neighbourhood wide."""
    points = space.points
    numbers = points.rows[:_RADIUS_ROWS][
        :, np.flatnonzero(space.table.schema.numeric[points.sources])
    ]
    sums = (abs(numbers - numbers.mean(axis=0)) ** points.metric.power).sum(axis=1)
    return float(np.median(points.metric.lengths(to_host(sums))))

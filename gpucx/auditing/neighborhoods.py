"""The one search of an audit, which serves the votes, the duplicates and the outliers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gpucx.auditing.settings import AuditSettings
from gpucx.backends.arrays import like, namespace, to_host
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Array, Backend, Floats, Indices, Neighbors, Queries
from gpucx.data.target import Target
from gpucx.geometry.pool import Pool
from gpucx.geometry.space import Space
from gpucx.geometry.ties import Voters

MOST_SHOWN = 10  # neighbours that a user can ask for


@dataclass(frozen=True, eq=False)
class Neighborhoods:
    """Each pattern's nearest others, among all the patterns or among the first few.

    Patterns are in a shuffled order, so the first few are a random sample.
    """

    space: Space
    pool: Pool  # of the patterns that are searched
    lists: Neighbors  # resident, (m, depth or more)
    depth: int

    @classmethod
    def of(cls, space: Space, settings: AuditSettings) -> Self:
        count, k, searched = len(space.counts), settings.neighbors, settings.searched_rows
        if searched is None or searched >= count:
            return cls(space, space.pool, space.pool.resident_lists(k + 1), min(k, count - 1))
        first, rest = np.split(np.arange(count), [searched])
        pool = Pool(space.backend, space.points.at(first), space.counts[first], space.metric)
        inside = pool.resident_lists(k + 1)
        outside = pool.index.nearest_resident(Queries(points=space.points.at(rest)), k + 1)
        xp = namespace(outside.sums)
        joined = (
            xp.concatenate([like(a[:, : k + 1], b), b])
            for a, b in zip(inside, outside, strict=True)
        )
        return cls(space, pool, Neighbors(*joined), k)

    def vote(
        self, count: Callable[[Backend, Voters], None], votes: Indices, place_weights: Floats
    ) -> None:
        """See `Pool.vote`. `count` gets every pattern that has votes, as one of its `queries`."""
        searched = len(self.pool.rows)
        pool, voting = self.pool.among(votes[:searched]), np.flatnonzero(votes)

        def counted_as(patterns: Indices) -> Callable[[Backend, Voters], None]:
            return lambda on, voters: count(on, voters._replace(queries=patterns[voters.queries]))

        members = voting[voting < searched]
        list(pool.vote(counted_as(members), Queries(members), place_weights))
        if len(rest := np.arange(searched, len(votes))):
            outside = Queries(points=self.space.points.at(rest))
            listed = Neighbors._make(part[searched:] for part in self.lists)
            list(pool.vote(counted_as(rest), outside, place_weights, listed=listed))

    def lengths(self, backend: Backend, part: slice | Indices) -> Array:
        """From some patterns to their nearest, (q, depth), on the device."""
        return self.space.metric.lengths(backend.asarray(self.lists.sums[part, : self.depth]))


class NearestRows(NamedTuple):
    """What an audit keeps of its search, on the host."""

    target: Target
    numbers: Indices  # what the user calls each row
    pattern: Indices  # of each row
    nearest: Indices  # (m, k) patterns
    sums: Floats
    metric: Metric

    @classmethod
    def of(cls, neighborhoods: Neighborhoods, numbers: Indices) -> Self:
        space, depth = neighborhoods.space, min(MOST_SHOWN, neighborhoods.depth)
        sums, nearest = (part[:, :depth] for part in neighborhoods.lists)
        kept = to_host(nearest.astype(np.int32)), to_host(sums.copy())
        return cls(space.table.target, numbers, space.pattern, *kept, space.metric)

    def to(self, row: int, k: int) -> tuple[Indices, Floats]:
        """A row's k nearest rows, its copies first, and their distances."""
        own = self.pattern[row]
        patterns = np.append(own, self.nearest[own])
        wanted = np.zeros(len(self.nearest), bool)
        wanted[patterns] = True
        rows = np.setdiff1d(np.flatnonzero(wanted[self.pattern]), row)
        sums = np.append(0, self.sums[own])[pd.Index(patterns).get_indexer(self.pattern[rows])]
        order = np.argsort(sums, kind="stable")[:k]
        return rows[order], self.metric.distances(sums[order])

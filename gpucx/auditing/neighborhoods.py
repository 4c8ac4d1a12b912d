"""The audit's one nearest-neighbour search, which serves the votes, duplicates and outliers.

The search is among *patterns*, the distinct pairs of row values and label. It gives *sums*: the
distances before any root is taken, such as squared Euclidean distances.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gpucx.auditing.settings import AuditSettings
from gpucx.backends.arrays import namespace, same_kind_as, to_host
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Backend, Neighbors, Queries
from gpucx.backends.types import Array, Floats, Indices
from gpucx.data.target import Target
from gpucx.geometry.pool import Pool
from gpucx.geometry.space import Space
from gpucx.geometry.ties import VotingNeighbors

VoteCallback = Callable[[Backend, VotingNeighbors], None]


@dataclass(frozen=True, eq=False)
class Neighborhoods:
    """Each pattern's k nearest other patterns.

    To save time on a large table, `AuditSettings.searched_rows` may limit the possible neighbours
    to the first patterns. Patterns are in a shuffled order, so those are a random sample.
    """

    space: Space
    pool: Pool  # the patterns that can be neighbours
    nearest: Neighbors  # (n_patterns, k or more), left where the backend keeps them
    k: int

    @classmethod
    def search(cls, space: Space, settings: AuditSettings) -> Self:
        """Find every pattern's nearest neighbours."""
        n_patterns = len(space.counts)
        n_searched = settings.searched_rows
        k = settings.neighbors
        # One extra neighbour shows whether the k-th is tied with the next.
        if n_searched is None or n_searched >= n_patterns:
            return cls(space, space.pool, space.pool.resident_lists(k + 1), min(k, n_patterns - 1))

        # Only the first patterns can be neighbours. Search from them, then from the rest.
        searched, rest = np.split(np.arange(n_patterns), [n_searched])
        pool = Pool(space.backend, space.points.at(searched), space.counts[searched], space.metric)
        of_searched = pool.resident_lists(k + 1)
        of_rest = pool.index.nearest_resident(Queries(points=space.points.at(rest)), k + 1)
        xp = namespace(of_rest.sums)
        # Stack the two results, field by field. The first may have longer lists.
        joined = (
            xp.concatenate([same_kind_as(top[:, : k + 1], bottom), bottom])
            for top, bottom in zip(of_searched, of_rest, strict=True)
        )
        return cls(space, pool, Neighbors(*joined), k)

    def vote(self, callback: VoteCallback, n_votes: Indices, rank_weights: Floats) -> None:
        """Call `callback` with blocks of patterns and their weighted neighbours; see `Pool.vote`.

        A neighbour votes as often as `n_votes` says. Every pattern with a vote is passed once, in
        `VotingNeighbors.queries`; one without may be skipped.
        """
        n_searched = len(self.pool.rows)
        pool = self.pool.with_counts(n_votes[:n_searched])

        def with_pattern_indices(patterns: Indices) -> VoteCallback:
            """`Pool.vote` numbers its queries from 0, but `callback` needs their patterns."""
            return lambda backend, neighbors: callback(
                backend, neighbors._replace(queries=patterns[neighbors.queries])
            )

        # `Pool.vote` is lazy, so `list` runs it.
        in_pool = np.flatnonzero(n_votes[:n_searched])
        list(pool.vote(with_pattern_indices(in_pool), Queries(in_pool), rank_weights))
        rest = np.arange(n_searched, len(n_votes))
        if len(rest):
            queries = Queries(points=self.space.points.at(rest))
            nearest = Neighbors._make(array[n_searched:] for array in self.nearest)
            list(pool.vote(with_pattern_indices(rest), queries, rank_weights, listed=nearest))

    def distances(self, backend: Backend, patterns: slice | Indices) -> Array:
        """The distances from these patterns to their k nearest, on the device.

        They obey the triangle inequality, so for the cosine metric they are not what users see.
        """
        return self.space.metric.lengths(backend.asarray(self.nearest.sums[patterns, : self.k]))


class NearestRows(NamedTuple):
    """The few nearest neighbours that a finished audit keeps on the host, to show to the user."""

    target: Target  # of the rows
    row_numbers: Indices  # what the user calls each row
    pattern_of_row: Indices
    indices: Indices  # (n_patterns, k) each pattern's nearest patterns
    sums: Floats  # (n_patterns, k)
    metric: Metric

    @classmethod
    def from_neighborhoods(
        cls, neighborhoods: Neighborhoods, row_numbers: Indices, max_neighbors: int
    ) -> Self:
        """Keep at most `max_neighbors` of each pattern's neighbours."""
        space = neighborhoods.space
        k = min(max_neighbors, neighborhoods.k)
        # Copies, so that the longer lists can be freed.
        indices = to_host(neighborhoods.nearest.indices[:, :k].astype(np.int32))
        sums = to_host(neighborhoods.nearest.sums[:, :k].copy())
        return cls(space.table.target, row_numbers, space.pattern, indices, sums, space.metric)

    def query(self, row: int, k: int) -> tuple[Indices, Floats]:
        """A row's k nearest rows, starting with its exact copies, and their distances."""
        pattern = self.pattern_of_row[row]
        near_patterns = np.append(pattern, self.indices[pattern])
        near_sums = np.append(0, self.sums[pattern])
        # Expand those patterns into their rows, and give each row its pattern's sum.
        is_near = np.zeros(len(self.indices), bool)
        is_near[near_patterns] = True
        rows = np.setdiff1d(np.flatnonzero(is_near[self.pattern_of_row]), row)
        sums = near_sums[pd.Index(near_patterns).get_indexer(self.pattern_of_row[rows])]
        order = np.argsort(sums, kind="stable")[:k]
        return rows[order], self.metric.distances(sums[order])

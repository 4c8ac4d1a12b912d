"""Each pattern's nearest others, as duplicates, outliers and users see them."""

from typing import NamedTuple, Self

from gpucx.auditing.voters import NEIGHBOURS
from gpucx.backends.protocol import Floats, Indices
from gpucx.geometry.space import Space


class NearestPatterns(NamedTuple):
    """For m patterns, (m, k), nearest first."""

    patterns: Indices
    lengths: Floats

    @classmethod
    def of(cls, space: Space) -> Self:
        """From the search that the voters use too."""
        depth = min(NEIGHBOURS, len(space.counts) - 1)
        sums, patterns = space.pool.lists(depth + 1)
        return cls(patterns[:, :depth], space.metric.lengths(sums[:, :depth]))

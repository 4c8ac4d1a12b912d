"""Each pattern's nearest others, as duplicates, outliers and users see them."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gpucx.auditing.voters import NEIGHBOURS
from gpucx.backends.protocol import Floats, Indices
from gpucx.geometry.space import Space

MOST_NEIGHBORS = 10  # that a user is shown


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


def nearest_rows(
    pattern: Indices, row: int, nearest: Indices, distances: Floats, k: int
) -> tuple[Indices, Floats]:
    """A row's k nearest rows and their distances, from its pattern's `nearest` patterns."""
    patterns, apart = np.append(pattern[row], nearest), np.append(0, distances)
    rows = np.setdiff1d(np.flatnonzero(np.isin(pattern, patterns)), row)
    apart = apart[pd.Index(patterns).get_indexer(pattern[rows])]
    order = np.argsort(apart, kind="stable")[:k]
    return rows[order], apart[order]

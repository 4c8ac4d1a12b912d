"""What an audit judges: a table's patterns, each weighed by the observations that it stands for.

Patterns come in an order set by their cells, so sorting the table changes nothing.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpucx.backends.arrays import namespace
from gpucx.backends.protocol import Array, Floats, Indices
from gpucx.data.sampling import Random, sample_with_rare
from gpucx.data.table import Table
from gpucx.data.target import Target
from gpucx.geometry.space import Space


@dataclass(frozen=True, eq=False)
class Examples:
    """The m patterns of a space."""

    space: Space
    target: Target  # of the patterns
    votes: Indices  # (m,) each pattern's observations; 0 if it only copies another's cells
    voter: Indices  # (m,) the pattern with votes that is scored in its stead: mostly itself
    dates: Floats | None  # (m, any) the earliest of its rows, whatever their order

    @classmethod
    def of(cls, space: Space) -> Self:
        """Count copies once, or a mislabelled row would be its own nearest neighbour."""
        copies, target = space.copies, space.table.target.take(space.copies.first)
        rows = copies.shuffled()[0]
        is_first_copy = np.diff(space.pooled_table.observations[rows], prepend=-1) > 0
        votes = np.bincount(copies.pattern[rows[is_first_copy]], minlength=len(target))
        # Every class needs a vote, even if all its rows copy those of others.
        votes[[members[0] for members in target.members if not votes[members].any()]] = 1
        at_site = np.empty(copies.sites, np.int64)
        at_site[copies.site[votes > 0]] = np.flatnonzero(votes)
        voter = np.where(votes > 0, np.arange(len(votes)), at_site[copies.site])
        dates = None
        if space.table.dates is not None:
            dates = np.full((len(votes), space.table.dates.shape[1]), np.nan)
            np.fmin.at(dates, copies.pattern, space.table.dates)
        return cls(space, target, votes, voter, dates)

    def __len__(self) -> int:
        return len(self.votes)

    @property
    def labels(self) -> Indices:
        return self.target.labels

    @property
    def classes(self) -> int:
        return len(self.target.sizes)

    def sample(self, size: int, least: int, rng: Random) -> tuple[Indices, Floats]:
        """Some patterns that have votes, with `least` of a rare class; and their weights."""
        voting = np.flatnonzero(self.votes)
        chosen, weights = sample_with_rare(self.labels[voting], size, least, rng)
        return voting[chosen], weights * self.votes[voting[chosen]]

    def table_of(self, patterns: Indices, weights: Floats | None = None) -> Table:
        """A row for each, with `labels` as its class codes. Equal cells are one group."""
        table, copies = self.space.table, self.space.copies
        return replace(
            table,
            cells=table.cells[copies.first[patterns]],
            target=Target(np.arange(self.classes), self.labels[patterns]),
            weights=None if weights is None else weights / weights.mean(),
            groups=copies.site[patterns],
            times=None,
            dates=None if self.dates is None else self.dates[patterns],
        )

    def cells_with_dates(self, patterns: Indices) -> Array:
        """The cells of ``table_of(patterns).with_dates_as_numbers()``."""
        cells = self.space.table.cells[self.space.copies.first[patterns]]
        if self.dates is None:
            return cells
        xp = namespace(cells)
        return xp.hstack([cells, xp.asarray(self.dates[patterns])])

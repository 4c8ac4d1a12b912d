"""The data whose labels are judged: a table's patterns, each with a weight.

A *pattern* is a distinct pair of row values and label, and patterns with equal values share a
*site*. Patterns are ordered by a hash of their values, so sorting the table changes no result.

Equal rows may be copies of one observation, or independent observations that happen to agree;
`data.repeats` tells which. Copies count once, or a mislabelled row would be its own nearest
neighbour. If copies differ in label, one of them counts, and the other patterns get no weight.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpucx.backends.arrays import namespace
from gpucx.backends.types import Array, Floats, Indices
from gpucx.data.sampling import Random, sample_keeping_rare_classes
from gpucx.data.table import Table
from gpucx.data.target import Target
from gpucx.geometry.space import Space


@dataclass(frozen=True, eq=False)
class AuditDataset:
    """The patterns of a `Space`, which is a scaled table. Every array has an entry for each."""

    space: Space
    target: Target
    n_observations: Indices  # the pattern's weight in votes and in training; may be 0
    # The pattern whose predictions this one uses: itself or, without observations, one at its site.
    representative: Indices
    dates: Floats | None  # in each date column, the earliest over the pattern's rows

    @classmethod
    def from_space(cls, space: Space) -> Self:
        """Count each pattern's observations, and find a representative for those that have none."""
        copies = space.copies
        target = space.table.target.take(copies.first_rows)
        n_patterns = len(target)
        # In this order, copies are adjacent, and the observation ID rises at the first of them.
        rows = copies.rows_by_site()[0]
        is_first_copy = np.diff(space.merged_table.observation_ids[rows], prepend=-1) > 0
        n_observations = np.bincount(copies.pattern[rows[is_first_copy]], minlength=n_patterns)
        # The models need every class, even one whose rows are all copies of other classes' rows.
        for members in target.rows_by_label:
            if not n_observations[members].any():
                n_observations[members[0]] = 1

        is_observed = n_observations > 0
        observed_at_site = np.empty(copies.n_sites, np.int64)
        observed_at_site[copies.site[is_observed]] = np.flatnonzero(is_observed)
        representative = np.where(is_observed, np.arange(n_patterns), observed_at_site[copies.site])

        dates = None
        if space.table.dates is not None:
            dates = np.full((n_patterns, space.table.dates.shape[1]), np.nan)
            np.fmin.at(dates, copies.pattern, space.table.dates)
        return cls(space, target, n_observations, representative, dates)

    def __len__(self) -> int:
        return len(self.n_observations)

    @property
    def labels(self) -> Indices:
        """Each pattern's class, numbered from 0 among the classes that have rows."""
        return self.target.labels

    @property
    def n_classes(self) -> int:
        return len(self.target.class_sizes)

    def sample(self, size: int, min_class_rows: int, rng: Random) -> tuple[Indices, Floats]:
        """A stratified sample of the observed patterns, and their sample weights.

        Rare classes are oversampled up to `min_class_rows`, which the weights compensate for.
        """
        observed = np.flatnonzero(self.n_observations)
        chosen, weights = sample_keeping_rare_classes(
            self.labels[observed], size, min_class_rows, rng
        )
        patterns = observed[chosen]
        return patterns, weights * self.n_observations[patterns]

    def to_table(self, patterns: Indices, weights: Floats | None = None) -> Table:
        """A table with a row for each of these patterns, and with `labels` as its class codes.

        Each site is a group, so that cross-validation keeps equal rows in one fold.
        """
        table = self.space.table
        copies = self.space.copies
        return replace(
            table,
            matrix=table.matrix[copies.first_rows[patterns]],
            target=Target(np.arange(self.n_classes), self.labels[patterns]),
            weights=None if weights is None else weights / weights.mean(),
            groups=copies.site[patterns],
            times=None,
            dates=None if self.dates is None else self.dates[patterns],
        )

    def values_with_dates(self, patterns: Indices) -> Array:
        """These patterns' values, followed by their dates as numeric columns."""
        values = self.space.table.matrix[self.space.copies.first_rows[patterns]]
        if self.dates is None:
            return values
        xp = namespace(values)
        return xp.hstack([values, xp.asarray(self.dates[patterns])])

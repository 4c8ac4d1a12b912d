"""Prepare a labelled table for distance-based methods.

A `Space` merges duplicate rows, scales the columns for a metric, and builds the neighbour search.
Each step runs when it is first needed and is then cached, so methods that get the same space share
that work.

Rows with the same values and the same label are merged into one *pattern* (see
`gpucx.data.copies`). A method computes one result for each pattern, and ``result[space.pattern]``
then gives the result for each row.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Backend
from gpucx.backends.rows import Rows, SelectedRows
from gpucx.backends.types import Flags, Indices
from gpucx.data.copies import Copies
from gpucx.data.encoding import EncodedRows
from gpucx.data.scaling import Scaling
from gpucx.data.table import Table
from gpucx.geometry.points import MetricRows
from gpucx.geometry.pool import Pool
from gpucx.geometry.settings import DEFAULT_SETTINGS
from gpucx.geometry.ties import Links


class Points(NamedTuple):
    """Rows encoded for a metric: first the scaled numeric columns, then the category codes."""

    rows: Rows
    sources: Indices  # for each column here, the index of the user's column that it comes from
    metric: Metric

    @classmethod
    def from_table(cls, table: Table, metric: Metric, scaling: Scaling, rows: Indices) -> Self:
        """Encode these rows of a table lazily: the backend computes them as they are read."""
        encoded = EncodedRows(table.backend, table.matrix, table.encoding("codes", scaling))
        sources = encoded.encoding.sources
        nominal = table.schema.nominal[sources]
        if not metric.spherical:  # any metric but cosine
            # A column of two categories is treated as numeric, which is faster to search. Its codes
            # differ by 1, the same as a mismatch.
            has_over_two = [table.category_codes(column).max() > 1 for column in sources[nominal]]
            nominal[nominal] = has_over_two
        metric = metric.with_nominal(int(nominal.sum()))
        column_order = np.argsort(nominal, kind="stable") if nominal.any() else None
        numeric_sources = sources[~nominal]
        zero_row_column = metric.spherical and len(numeric_sources) > 0
        if zero_row_column:
            # Cosine adds a column (see `normalize_rows`), which is credited to the first one.
            numeric_sources = np.append(numeric_sources, numeric_sources[0])
        lazy_rows = MetricRows(table.backend, encoded, metric, zero_row_column, rows, column_order)
        return cls(lazy_rows, np.concatenate([numeric_sources, sources[nominal]]), metric)

    def at(self, indices: Indices) -> Rows:
        """A lazy view of these rows."""
        return SelectedRows(self.rows, indices)

    def encode_other(self, table: Table) -> Rows:
        """The rows of another table with the same schema, encoded and scaled as these are."""
        encoded = replace(self.rows.matrix, matrix=table.matrix)
        return replace(self.rows, matrix=encoded, picks=None)

    def on_host(self, indices: Indices | None = None) -> "Points":
        """Compute these rows (by default all) into a host array, for loops over single rows."""
        rows = self.rows if indices is None else self.at(indices)
        return self._replace(rows=self.rows.backend.materialize(rows, for_host=True))

    @property
    def nominal(self) -> Flags:
        """Which columns hold category codes."""
        return np.arange(len(self.sources)) >= len(self.sources) - self.metric.nominal

    def columns_from(self, sources: Indices) -> tuple[Indices, Metric]:
        """The columns that come from these of the user's columns, and the metric for them alone."""
        columns = np.flatnonzero(np.isin(self.sources, sources))
        return columns, self.metric.with_nominal(int(self.nominal[columns].sum()))


class Space:
    """A table's patterns, ready to be searched under one metric on one backend.

    A space made by `take` has a subset of the rows, but keeps its parent's patterns, scaling and
    search. Patterns outside the subset have a count of 0.
    """

    def __init__(self, backend: Backend, table: Table, metric: Metric, scale: str | None) -> None:
        self.backend = backend
        self.table = table.to_backend(backend)
        # Scaling the columns would change the angles that cosine measures, so "auto" does not.
        self.scale = None if metric.spherical and scale == "auto" else scale
        self.results: dict[tuple, Any] = {}  # filled by `cached_result`
        self._metric = metric
        self._parent: Space | None = None
        self._rows_in_parent: Indices | None = None

    @property
    def copies(self) -> Copies:
        """How the rows of the whole table group into patterns."""
        return self._parent.copies if self._parent else self.merged_table.copies

    @property
    def pattern(self) -> Indices:
        """The index of each row's pattern."""
        return self.copies.pattern[self._rows_in_parent] if self._parent else self.copies.pattern

    @property
    @cached_result
    def counts(self) -> Indices:
        """How many rows each pattern has."""
        return np.bincount(self.pattern, minlength=len(self.copies.first_rows))

    @property
    def present(self) -> Indices:
        """The patterns that have at least one row."""
        return np.flatnonzero(self.counts)

    @property
    @cached_result
    def labels(self) -> Indices:
        """Each pattern's class."""
        labels = np.zeros(len(self.copies.first_rows), np.int64)
        labels[self.pattern] = self.table.labels
        return labels

    @property
    @cached_result
    def points(self) -> Points:
        """One encoded row for each pattern."""
        if self._parent:
            return self._parent.points
        return Points.from_table(
            self.merged_table, self._metric, self.scaling, self.copies.first_rows
        )

    @property
    def scaling(self) -> Scaling:
        """How the numeric columns are scaled, as fitted on the whole table."""
        whole_table = self._parent.table if self._parent else self.table
        return whole_table.scaling(self.scale)

    @property
    def metric(self) -> Metric:
        """The metric, which now knows how many columns are nominal."""
        return self.points.metric

    @property
    @cached_result
    def pool(self) -> Pool:
        """The neighbour search over the patterns."""
        if self._parent:
            return self._parent.pool.with_counts(self.counts)
        return Pool(self.backend, self.points.rows, self.counts, self.metric)

    @property
    def compressed_columns(self) -> list[str]:
        """The names of the columns whose extreme values the scaling compressed."""
        return self.scaling.compressed_names(self.table.schema)

    def links(self, k: int) -> Iterator[Links]:
        """Yield the k nearest neighbours of every pattern that has rows, in batches."""
        return self.pool.member_links(self.present, k)

    def pool_of_rows(self, rows: Indices) -> Pool:
        """The same search, in which only these rows of the table can be neighbours."""
        return self.pool.with_counts(np.bincount(self.pattern[rows], minlength=len(self.counts)))

    def take(self, rows: Indices) -> Self:
        """A subset of the rows. This space must not be a subset itself."""
        subset = copy.copy(self)
        subset.table = self.table.training_subset(rows)
        subset.results = {}
        subset._parent = self
        subset._rows_in_parent = rows
        return subset

    def standalone(self) -> "Space":
        """A space of the same rows that shares nothing with a parent."""
        return Space(self.backend, self.table, self._metric, self.scale) if self._parent else self

    @property
    @cached_result
    def merged_table(self) -> Table:
        """The table that the patterns are found in: the user's, after `merge_unique_categories`."""
        return merge_unique_categories(self.table)


def merge_unique_categories(table: Table) -> Table:
    """In each column of very many categories, merge the categories that occur only once.

    Such a category matches no other row, so it would only add the same amount to every distance
    from its row, and create ties.
    """
    max_categories = DEFAULT_SETTINGS.max_unmerged_categories
    return table.keep_categories(lambda counts: (counts > 1) | (len(counts) <= max_categories))

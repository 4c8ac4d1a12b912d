"""A labelled table as distances see it."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Backend, Flags, Indices
from gpucx.backends.rows import PickedRows, Rows
from gpucx.data.copies import Copies
from gpucx.data.encoding import EncodedRows
from gpucx.data.scaling import Scaling
from gpucx.data.table import Table
from gpucx.geometry.points import MetricRows
from gpucx.geometry.pool import Pool
from gpucx.geometry.ties import Links

_VERY_MANY_CATEGORIES = 1000


class Points(NamedTuple):
    """Scaled rows for a metric: the numeric columns, and then the category numbers."""

    rows: Rows
    sources: Indices  # the user's column behind each of these
    metric: Metric

    @classmethod
    def of(cls, table: Table, metric: Metric, scaling: Scaling, rows: Indices) -> Self:
        """Some of a table's rows, which its backend computes as it needs them."""
        encoded = EncodedRows(table.backend, table.cells, table.encoding("codes", scaling))
        sources = encoded.encoding.sources
        nominal = table.schema.nominal[sources]
        if not metric.spherical:
            # Codes 0 and 1 already differ by a mismatch, and numbers are the faster to search.
            nominal[nominal] = [table.category_codes(c).max() > 1 for c in sources[nominal]]
        metric = metric.with_nominal(int(nominal.sum()))
        order = np.argsort(nominal, kind="stable") if nominal.any() else None
        numeric = sources[~nominal]
        spare = metric.spherical and len(numeric) > 0
        sources = np.concatenate([numeric, numeric[:1] if spare else numeric[:0], sources[nominal]])
        return cls(MetricRows(table.backend, encoded, metric, spare, rows, order), sources, metric)

    def at(self, chosen: Indices) -> Rows:
        """Some of the rows, still not computed."""
        return PickedRows(self.rows, chosen)

    def of_other(self, table: Table) -> Rows:
        """All the rows of another table with the same schema, placed as these are."""
        encoded = replace(self.rows.matrix, cells=table.cells)
        return replace(self.rows, matrix=encoded, picks=None)

    def on_host(self, chosen: Indices | None = None) -> "Points":
        """With the rows, or these, in a host array, for methods that read them one by one."""
        rows = self.rows if chosen is None else self.at(chosen)
        return self._replace(rows=self.rows.backend.computed(rows, for_host=True))

    @property
    def nominal(self) -> Flags:
        return np.arange(len(self.sources)) >= len(self.sources) - self.metric.nominal

    def standing_for(self, sources: Indices) -> tuple[Indices, Metric]:
        """The columns that stand for these of the user's, and the metric for them alone."""
        chosen = np.flatnonzero(np.isin(self.sources, sources))
        return chosen, self.metric.with_nominal(int(self.nominal[chosen].sum()))


class Space:
    """A table's patterns (see `Copies`), ready to be searched on one backend.

    Methods work on patterns, and `pattern` spreads their results over the rows.
    """

    def __init__(self, backend: Backend, table: Table, metric: Metric, scale: str | None) -> None:
        self.backend, self.table, self.scale = backend, table.on(backend), scale_for(metric, scale)
        self.results: dict[tuple, Any] = {}
        self._metric = metric
        self._taken: tuple[Space, Indices] | None = None  # the whole, and which of its rows

    @property
    def copies(self) -> Copies:
        """The patterns of the whole table."""
        return self._taken[0].copies if self._taken else self.pooled_table.copies

    @property
    def pattern(self) -> Indices:
        """Each row's pattern."""
        return self.copies.pattern[self._taken[1]] if self._taken else self.copies.pattern

    @property
    @cached_result
    def counts(self) -> Indices:
        """The rows of each pattern. After `take`, some have none."""
        return np.bincount(self.pattern, minlength=len(self.copies.site))

    @property
    def present(self) -> Indices:
        """The patterns that have rows."""
        return np.flatnonzero(self.counts)

    @property
    @cached_result
    def labels(self) -> Indices:
        """Each pattern's class."""
        labels = np.zeros(len(self.copies.site), np.int64)
        labels[self.pattern] = self.table.labels
        return labels

    @property
    @cached_result
    def points(self) -> Points:
        """A row for each pattern."""
        if self._taken:
            return self._taken[0].points
        return Points.of(self.pooled_table, self._metric, self.scaling, self.copies.first)

    @property
    def scaling(self) -> Scaling:
        whole = self._taken[0].table if self._taken else self.table
        return whole.scaling(self.scale)

    @property
    def metric(self) -> Metric:
        return self.points.metric

    @property
    @cached_result
    def pool(self) -> Pool:
        if self._taken:
            return self._taken[0].pool.among(self.counts)
        return Pool(self.backend, self.points.rows, self.counts, self.metric)

    @property
    def compressed(self) -> list[str]:
        """The names of the columns whose tails are compressed."""
        return self.scaling.compressed(self.table.schema)

    def links(self, k: int) -> Iterator[Links]:
        """The voters on every pattern that has rows."""
        return self.pool.member_links(self.present, k)

    def take(self, rows: Indices) -> Self:
        """These rows of a whole table, with its scaling and its searches."""
        part = copy.copy(self)
        part.table, part.results, part._taken = self.table.take(rows), {}, (self, rows)
        return part

    def standalone(self) -> "Space":
        """A space of these rows alone, if they were taken from a larger one."""
        return Space(self.backend, self.table, self._metric, self.scale) if self._taken else self

    @property
    @cached_result
    def pooled_table(self) -> Table:
        """The table without its one-off categories. The patterns are those of this one."""
        return without_identifiers(self.table)


def scale_for(metric: Metric, scale: str | None) -> str | None:
    """Scaling columns would change the angles that a cosine measures, so "auto" leaves them."""
    return None if metric.spherical and scale == "auto" else scale


def without_identifiers(table: Table) -> Table:
    """In a column of very many categories, pool those that occur once.

    They match no other row, so kept apart they would only make every row tie with every other.
    """
    return table.pooled(lambda counts: (counts > 1) | (len(counts) <= _VERY_MANY_CATEGORIES))

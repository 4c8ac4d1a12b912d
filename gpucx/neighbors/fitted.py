"""The rows that an estimator was fitted on, and the searches of them."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gpucx.backends import Backend
from gpucx.backends.arrays import to_host
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Array, Index, Indices, Queries
from gpucx.backends.rows import Rows
from gpucx.data.copies import Copies
from gpucx.geometry.points import MetricRows
from gpucx.geometry.pool import Pool

Search = TypeVar("Search", Index, Pool)


class FittedRows:
    """Training rows in their own precision, with their search structures.

    On the CPU those are cached between calls. On other backends they are rebuilt for each call, so
    that a fitted estimator holds no device or cluster memory. Rows that the user gave on a GPU do
    stay there, until the estimator is pickled.
    """

    def __init__(self, rows: Array, metric: Metric) -> None:
        self.metric = metric
        # A copy: if the user changed the rows later, a cached index would no longer match them.
        self.rows = rows.copy()
        self._cache: dict[tuple, Any] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def placed(self, backend: Backend, queries: Queries) -> Queries:
        """Queries as the metric's sum takes them."""
        if queries.points is None:
            return queries
        return Queries(points=self._placed(backend, queries.points))

    def index(self, backend: Backend) -> Index:
        """An index of every row, for listing neighbours."""
        rows = self._placed(backend, self.rows)
        return self._search(Index, backend, lambda: backend.index(rows, self.metric))

    def pool(self, backend: Backend, copies: Copies) -> Pool:
        """The rows with their copies merged, for voting."""
        rows = self._placed(backend, self.rows, copies.first)
        return self._search(Pool, backend, lambda: Pool(backend, rows, copies.counts, self.metric))

    def _placed(self, backend: Backend, rows: Array, picks: Indices | None = None) -> Rows:
        if picks is None and rows.dtype == np.float64 and not self.metric.spherical:
            return rows
        return MetricRows(backend, rows, self.metric, self.metric.spherical, picks)

    def _search(self, kind: type, backend: Backend, build: Callable[[], Search]) -> Search:
        if not backend.indexes_on_host:
            return build()
        if (key := (kind, backend.threads)) not in self._cache:
            self._cache[key] = build()
        return self._cache[key]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"rows": to_host(self.rows), "_cache": {}}

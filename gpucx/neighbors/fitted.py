"""An estimator's training rows, and the cache of search structures built on them."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gpucx.backends import Backend
from gpucx.backends.arrays import to_host
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Index, Queries
from gpucx.backends.rows import Rows
from gpucx.backends.types import Array, Indices
from gpucx.data.copies import Copies
from gpucx.geometry.points import MetricRows
from gpucx.geometry.pool import Pool

Search = TypeVar("Search", Index, Pool)


class FittedRows:
    """Training rows in the precision that they were given in, with their search structures.

    On the CPU the structures are cached between calls. Other backends rebuild them each time, so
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

    def prepare_queries(self, backend: Backend, queries: Queries) -> Queries:
        """The queries, converted in the same way as the training rows."""
        if queries.points is None:
            return queries
        return Queries(points=self._prepare(backend, queries.points))

    def index(self, backend: Backend) -> Index:
        """A search index over every row, for `kneighbors`."""
        rows = self._prepare(backend, self.rows)
        return self._cached(Index, backend, lambda: backend.index(rows, self.metric))

    def pool(self, backend: Backend, copies: Copies) -> Pool:
        """A search for `predict`: duplicates are merged, and tied neighbours divide their votes."""
        rows = self._prepare(backend, self.rows, copies.first_rows)
        return self._cached(Pool, backend, lambda: Pool(backend, rows, copies.counts, self.metric))

    def _prepare(self, backend: Backend, rows: Array, indices: Indices | None = None) -> Rows:
        """These rows, or all, converted lazily to float64, and to unit length for cosine."""
        if indices is None and rows.dtype == np.float64 and not self.metric.spherical:
            return rows
        is_cosine = self.metric.spherical
        return MetricRows(backend, rows, self.metric, zero_row_column=is_cosine, picks=indices)

    def _cached(self, kind: type, backend: Backend, build: Callable[[], Search]) -> Search:
        """Call `build`, or on the CPU reuse what it gave for this kind and number of threads."""
        if not backend.indexes_on_host:
            return build()
        key = kind, backend.threads
        if key not in self._cache:
            self._cache[key] = build()
        return self._cache[key]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"rows": to_host(self.rows), "_cache": {}}

"""The rows that an estimator was fitted on, and the searches of them."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gpucx.backends import Backend, CpuBackend
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Floats, Index
from gpucx.data.copies import Copies
from gpucx.geometry.points import directions
from gpucx.geometry.pool import Pool

Search = TypeVar("Search", Index, Pool)


class FittedRows:
    """Training rows, with their search structures.

    On the CPU those are cached between calls. On other backends they are rebuilt for each call, so
    that a fitted estimator holds no device or cluster memory.
    """

    def __init__(self, rows: Floats, metric: Metric) -> None:
        self.metric = metric
        # A copy: if the user changed the rows later, a cached index would no longer match them.
        self.rows = self.placed(rows) if metric.spherical else np.array(rows)
        self._cache: dict[tuple, Any] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def placed(self, rows: Floats) -> Floats:
        """Rows as the metric's sum takes them."""
        return directions(rows, spare_column=True) if self.metric.spherical else rows

    def index(self, backend: Backend) -> Index:
        """An index of every row, for listing neighbours."""
        return self._search(Index, backend, lambda: backend.index(self.rows, self.metric))

    def pool(self, backend: Backend, copies: Copies) -> Pool:
        """The rows with their copies merged, for voting."""
        first, counts = copies.first, copies.counts
        return self._search(
            Pool, backend, lambda: Pool(backend, self.rows[first], counts, self.metric)
        )

    def _search(self, kind: type, backend: Backend, build: Callable[[], Search]) -> Search:
        if backend.name != CpuBackend.name:  # a DaskBackend is a CpuBackend too
            return build()
        if (key := (kind, backend.threads)) not in self._cache:
            self._cache[key] = build()
        return self._cache[key]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}

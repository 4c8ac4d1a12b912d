"""Exact searches on a GPU."""

from gpucx.backends.clock import backend_work
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.neighbors import nearest
from gpucx.backends.cuda.probe import distrust
from gpucx.backends.cuda.proximity import proximity_edges
from gpucx.backends.cuda.radius import count_within, list_within
from gpucx.backends.cuda.recheck import answers_hold
from gpucx.backends.cuda.search import IndexedRows
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Floats, Graph, Index, Indices, Neighbors, Queries
from gpucx.backends.rows import Rows


class CudaIndex(Index):
    """Rows too large for the device stream through it."""

    def __init__(self, card: Card, rows: Rows, metric: Metric) -> None:
        self._run, self._indexed = card.shrinking, IndexedRows(card, card.resident(rows), metric)

    def nearest(self, queries: Queries, k: int, limits: Floats | None = None) -> Neighbors:
        return self._checked_nearest(queries, k, limits, resident=False)

    def nearest_resident(self, queries: Queries, k: int) -> Neighbors:
        return self._checked_nearest(queries, k, None, resident=True)

    @backend_work
    def count_within(
        self, queries: Queries, radii: Floats, row_radii: Floats | None = None
    ) -> Indices:
        return self._run(count_within, self._indexed, queries, radii, row_radii)

    @backend_work
    def list_within(self, queries: Queries, radii: Floats) -> tuple[Indices, Indices]:
        return self._run(list_within, self._indexed, queries, radii)

    @backend_work
    def proximity_edges(self, members: Indices, graph: Graph) -> Indices:
        return self._run(proximity_edges, self._indexed, members, graph)

    @backend_work
    def _checked_nearest(
        self, queries: Queries, k: int, limits: Floats | None, *, resident: bool
    ) -> Neighbors:
        indexed = self._indexed
        found = self._run(nearest, indexed, queries, k, limits, resident)
        if not self._run(answers_hold, indexed.rows, indexed.metric, queries, limits, found):
            raise distrust(indexed.card, "found neighbours that a second computation refutes")
        return found

"""Exact searches on a GPU."""

from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.neighbors import nearest
from gpucx.backends.cuda.probe import distrust
from gpucx.backends.cuda.proximity import proximity_edges
from gpucx.backends.cuda.radius import count_within, list_within
from gpucx.backends.cuda.recheck import answers_hold
from gpucx.backends.cuda.search import IndexedRows
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Array, Floats, Graph, Index, Indices, Neighbors, Queries


class CudaIndex(Index):
    """Rows too large for the device stream through it."""

    def __init__(self, card: Card, rows: Array, metric: Metric) -> None:
        self._run, self._indexed = card.shrinking, IndexedRows(card, card.resident(rows), metric)
        self._given = rows

    def nearest(self, queries: Queries, k: int, limits: Floats | None = None) -> Neighbors:
        found = self._run(nearest, self._indexed, queries, k, limits)
        if not answers_hold(self._given, self._indexed.metric, queries, limits, found):
            raise distrust(self._indexed.card, "found neighbours that the CPU shows to be wrong")
        return found

    def count_within(
        self, queries: Queries, radii: Floats, row_radii: Floats | None = None
    ) -> Indices:
        return self._run(count_within, self._indexed, queries, radii, row_radii)

    def list_within(self, queries: Queries, radii: Floats) -> tuple[Indices, Indices]:
        return self._run(list_within, self._indexed, queries, radii)

    def proximity_edges(self, members: Indices, graph: Graph) -> Indices:
        return self._run(proximity_edges, self._indexed, members, graph)

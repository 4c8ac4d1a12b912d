"""Exact neighbour, radius and proximity-graph searches on a GPU.

Each method calls the module that implements its search, and retries it if memory runs out.
"""

from gpucx.backends.clock import backend_work
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.neighbors import nearest
from gpucx.backends.cuda.probe import disable_device
from gpucx.backends.cuda.proximity import proximity_edges
from gpucx.backends.cuda.radius import count_within, list_within
from gpucx.backends.cuda.recheck import passes_spot_check
from gpucx.backends.cuda.search import IndexedRows
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Graph, Index, Neighbors, Queries
from gpucx.backends.rows import Rows
from gpucx.backends.types import Floats, Indices


class CudaIndex(Index):
    """Rows to search. If they do not fit on the GPU, they stay on the host and go in blocks."""

    def __init__(self, card: Card, rows: Rows, metric: Metric) -> None:
        self._card = card
        self._indexed = IndexedRows(card, card.resident(rows), metric)

    def nearest(self, queries: Queries, k: int, limits: Floats | None = None) -> Neighbors:
        return self._search_and_check(queries, k, limits, resident=False)

    def nearest_resident(self, queries: Queries, k: int) -> Neighbors:
        """The k nearest rows to each query, in arrays that stay on the GPU if there is room."""
        return self._search_and_check(queries, k, None, resident=True)

    @backend_work
    def count_within(
        self, queries: Queries, radii: Floats, row_radii: Floats | None = None
    ) -> Indices:
        return self._card.run_with_budget(count_within, self._indexed, queries, radii, row_radii)

    @backend_work
    def list_within(self, queries: Queries, radii: Floats) -> tuple[Indices, Indices]:
        return self._card.run_with_budget(list_within, self._indexed, queries, radii)

    @backend_work
    def proximity_edges(self, members: Indices, graph: Graph) -> Indices:
        return self._card.run_with_budget(proximity_edges, self._indexed, members, graph)

    @backend_work
    def _search_and_check(
        self, queries: Queries, k: int, limits: Floats | None, *, resident: bool
    ) -> Neighbors:
        """Find the neighbours. If a spot check finds them wrong, stop using this GPU, and raise."""
        card = self._card
        indexed = self._indexed
        neighbors = card.run_with_budget(nearest, indexed, queries, k, limits, resident)
        search = indexed.rows, indexed.metric, queries, limits
        if not card.run_with_budget(passes_spot_check, *search, neighbors, card.settings):
            raise disable_device(card, "returned wrong nearest neighbours, as a spot check showed")
        return neighbors

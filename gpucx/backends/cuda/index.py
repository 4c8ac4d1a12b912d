"""Exact searches on a GPU."""

import numpy as np

from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.neighbors import nearest
from gpucx.backends.cuda.proximity import proximity_edges
from gpucx.backends.cuda.radius import count_within, list_within
from gpucx.backends.cuda.search import Searched
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Array, Floats, Graph, Index, Indices, Neighbors, Queries


class CudaIndex(Index):
    """Compares every query with every row. Rows too large for the device stream through it."""

    def __init__(self, card: Card, rows: Array, metric: Metric) -> None:
        self._run, self._searched = card.shrinking, Searched(card, card.resident(rows), metric)

    def nearest(self, queries: Queries, k: int, limits: Floats | None = None) -> Neighbors:
        limits = np.full(len(queries), np.inf) if limits is None else limits
        return self._run(nearest, self._searched, queries, k, limits)

    def count_within(
        self, queries: Queries, radii: Floats, row_radii: Floats | None = None
    ) -> Indices:
        return self._run(count_within, self._searched, queries, radii, row_radii)

    def list_within(self, queries: Queries, radii: Floats) -> tuple[Indices, Indices]:
        return self._run(list_within, self._searched, queries, radii)

    def proximity_edges(self, members: Indices, graph: Graph) -> Indices:
        return self._run(proximity_edges, self._searched, members, graph)

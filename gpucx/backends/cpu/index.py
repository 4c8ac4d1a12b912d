"""Exact searches on the CPU: through the tree where it prunes, through the screen where not."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.clock import backend_work
from gpucx.backends.cpu import neighbors, packets, proximity, radius, tree
from gpucx.backends.cpu.heaps import sort_heaps
from gpucx.backends.cpu.screen import Screen
from gpucx.backends.cpu.sums import Terms
from gpucx.backends.jit import frozen
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Backend, Floats, Graph, Index, Indices, Neighbors, Queries
from gpucx.backends.rows import Rows
from gpucx.backends.threads import built_once, parallel

_TREE_COLUMNS = 6  # with no more than these the tree always wins
_TREE_WORK = 2e7  # and below this many terms the screen is not worth preparing
_SCREEN_DEPTH = 128  # a shortlist's upkeep is linear in k
_TREE_SLOWDOWN = 6  # a float64 difference, square and add against one float32 multiply-add


class CpuIndex(Index):
    """Builds the tree and the screen when they are first needed."""

    def __init__(self, backend: Backend, rows: Rows, metric: Metric) -> None:
        terms, threads = Terms.of(metric, rows.shape[1]), backend.threads
        self._backend, self._threads = backend, threads
        self._rows, self._nominal = rows, metric.nominal
        # The screen reads lazy rows in blocks. Only the tree needs them stored.
        self._stored = stored = built_once(lambda: frozen(backend.asarray(rows)))
        self._tree = built = built_once(lambda: tree.build(stored(), terms, threads))
        self._numbers = built_once(lambda: tree.attribute(built(), np.arange(len(rows))))
        self._screen = built_once(partial(Screen, rows, terms, threads))

    @backend_work
    def nearest(self, queries: Queries, k: int, limits: Floats | None = None) -> Neighbors:
        # Ties that overflow the first shortlist mostly fit the second.
        heaps = self._fill_heaps(queries, k, limits, depths=[k + 3, 2 * k + 64])
        parts = spans(len(queries), 2**17 // k)
        parallel(lambda p: sort_heaps(heaps, p.start, p.stop), parts, self._threads, "Sorting")
        return heaps

    @backend_work
    def count_within(
        self, queries: Queries, radii: Floats, row_radii: Floats | None = None
    ) -> Indices:
        return radius.count_within(self._walk(queries), radii, row_radii, self._threads)

    @backend_work
    def list_within(self, queries: Queries, radii: Floats) -> tuple[Indices, Indices]:
        return radius.list_within(self._walk(queries), radii, self._threads)

    @backend_work
    def proximity_edges(self, members: Indices, graph: Graph) -> Indices:
        if len(self._rows) == 1:
            return np.empty((0, 2), np.int64)
        members = np.sort(members).astype(np.int64)
        nearest = self.nearest(Queries(members), min(proximity.WITNESSES, len(self._rows) - 1))
        return proximity.edges(
            self._tree(),
            self._numbers(),
            self._stored(),
            members,
            nearest,
            graph == "gabriel",
            self._threads,
        )

    def _fill_heaps(
        self, queries: Queries, k: int, limits: Floats | None, depths: list[int]
    ) -> Neighbors:
        """Screen at each depth in turn; the tree takes the queries that are still not proven."""
        self_join = queries.is_self_join(len(self._rows))
        walk = cache(partial(self._walk, queries))
        if not (depths and self._screen_pays(walk, len(queries), k, limits, self_join)):
            return neighbors.fill_heaps(walk(), k, limits, self._threads)
        heaps, rest = self._screen().fill_heaps(queries, k, limits, depths[0], self_join)
        if len(rest):
            redone = self._fill_heaps(queries[rest], k, heaps.sums[rest, 0], depths[1:])
            heaps.sums[rest], heaps.indices[rest] = redone
        return heaps

    def _screen_pays(
        self,
        walk: Callable[[], packets.Walk],
        queries: int,
        k: int,
        limits: Floats | None,
        halved: bool,
    ) -> bool:
        count, columns = self._rows.shape
        small = queries * count * columns < _TREE_WORK
        # Once a query must look past its own category, boxes prune little however few the columns.
        narrow = columns <= _TREE_COLUMNS and not self._nominal
        if small or narrow or k > min(_SCREEN_DEPTH, count / 64):
            return False
        # Trying the tree costs more, and promises less, the wider the table.
        if queries < 16 * columns**2:
            return True
        visited = neighbors.rows_visited(walk(), k, limits)
        return _TREE_SLOWDOWN * visited > (count / 2 if halved else count)

    def _walk(self, queries: Queries) -> packets.Walk:
        if queries.points is not None:
            queries = replace(queries, points=self._backend.asarray(queries.points))
        return packets.plan(self._tree(), self._numbers(), self._stored(), queries)

"""Exact searches on the CPU: through the tree where it prunes, through the screen where not.

A table of far-apart clusters is screened by `islands`.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.clock import backend_work
from gpucx.backends.cpu import neighbors, packets, proximity, radius, tree
from gpucx.backends.cpu.heaps import new_heaps, sort_heaps
from gpucx.backends.cpu.islands import Islands, divide, find_islands
from gpucx.backends.cpu.screen import Screen
from gpucx.backends.cpu.screen_costs import Pass
from gpucx.backends.cpu.sums import Terms
from gpucx.backends.jit import frozen
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import (
    Backend,
    Floats,
    Graph,
    GroupMask,
    Index,
    Indices,
    Neighbors,
    Queries,
)
from gpucx.backends.rows import PickedRows, Rows
from gpucx.backends.threads import built_once, parallel

_TREE_COLUMNS = 6  # with no more than these the tree always wins
_TREE_WORK = 2e7  # and below this many terms the screen is not worth preparing
_SCREEN_DEPTH = 128  # a shortlist's upkeep is linear in k
_ISLAND_QUERIES = 512  # that repay looking for islands
_TREE_SLOWDOWN = 6  # a float64 difference, square and add against one float32 multiply-add


class CpuIndex(Index):
    """Builds the tree and the screen when they are first needed."""

    def __init__(self, backend: Backend, rows: Rows, metric: Metric) -> None:
        terms, threads = Terms.of(metric, rows.shape[1]), backend.threads
        self._backend, self._threads = backend, threads
        self._rows, self._metric = rows, metric
        # The screen reads lazy rows in blocks. Only the tree needs them stored.
        self._stored = stored = built_once(lambda: frozen(backend.asarray(rows)))
        self._tree = built = built_once(lambda: tree.build(stored(), terms, threads))
        self._numbers = built_once(lambda: tree.attribute(built(), np.arange(len(rows))))
        self._screen = built_once(partial(Screen, rows, terms, threads))
        self._islands = built_once(partial(find_islands, backend, rows, metric))
        self._island_indexes: dict[int, CpuIndex] = {}

    @backend_work
    def nearest(self, queries: Queries, k: int, limits: Floats | None = None) -> Neighbors:
        heaps = self._fill_heaps(queries, k, limits)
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
        self, queries: Queries, k: int, limits: Floats | None, by_island: bool = True
    ) -> Neighbors:
        self_join = queries.is_self_join(len(self._rows))
        walk = cache(partial(self._walk, queries))
        work = len(queries) * math.prod(self._rows.shape)
        if work < _TREE_WORK or not self._screen_pays(walk, len(queries), k, limits, self_join):
            return neighbors.fill_heaps(walk(), k, limits, self._threads)
        islands = self._islands() if by_island and len(queries) >= _ISLAND_QUERIES else None
        if islands is None:
            passes = self._screen().plan(queries, k, limits, self_join)
            return self._make_passes(queries, k, limits, passes, self_join)
        if work * islands.share_of_pairs() / len(islands.centres) < _TREE_WORK:
            # Each island alone would go to its tree, and one tree prunes the others as well.
            return neighbors.fill_heaps(walk(), k, limits, self._threads)
        return self._fill_by_island(islands, queries, k, limits)

    def _make_passes(
        self, queries: Queries, k: int, limits: Floats | None, passes: list[Pass], self_join: bool
    ) -> Neighbors:
        """Make each pass of the screen in turn; the tree takes the queries still not proven."""
        heaps, rest = self._screen().fill_heaps(queries, k, limits, passes[0], self_join)
        if not len(rest):
            return heaps
        queries, limits = queries[rest], heaps.sums[rest, 0]
        self_join = queries.is_self_join(len(self._rows))
        walk = cache(partial(self._walk, queries))
        if passes[1:] and self._screen_pays(walk, len(rest), k, limits, self_join):
            redone = self._make_passes(queries, k, limits, passes[1:], self_join)
        else:
            redone = neighbors.fill_heaps(walk(), k, limits, self._threads)
        heaps.sums[rest], heaps.indices[rest] = redone
        return heaps

    def _fill_by_island(
        self, islands: Islands, queries: Queries, k: int, limits: Floats | None
    ) -> Neighbors:
        """Search each query's own island, then the whole table if a nearer row may lie outside."""
        if queries.members is None:
            _, homes, lengths, _ = divide(
                self._backend, queries.points, islands.centres, self._metric
            )
        else:
            homes, lengths = islands.homes[queries.members], islands.lengths[queries.members]
        heaps = new_heaps(len(queries), k, limits)
        for island in np.intersect1d(homes, islands.homes):
            own, asking = np.flatnonzero(islands.homes == island), np.flatnonzero(homes == island)
            local = _among(own, queries, asking)
            index = self._island_index(island, own)
            sums, found = index._fill_heaps(local, k, heaps.sums[asking, 0])
            listed = found < len(own)  # the others are vacancies
            found[listed] = own[found[listed]]
            heaps.sums[asking], heaps.indices[asking] = sums, found
        proven = self._metric.lengths(heaps.sums[:, 0]) < islands.clearances(homes, lengths)
        if len(rest := np.flatnonzero(~proven)):
            redone = self._fill_heaps(queries[rest], k, heaps.sums[rest, 0], by_island=False)
            heaps.sums[rest], heaps.indices[rest] = redone
        return heaps

    def _island_index(self, island: int, own: Indices) -> "CpuIndex":
        if island not in self._island_indexes:
            rows = PickedRows(self._rows, own)
            self._island_indexes[island] = CpuIndex(self._backend, rows, self._metric)
        return self._island_indexes[island]

    def _screen_pays(
        self,
        walk: Callable[[], packets.Walk],
        queries: int,
        k: int,
        limits: Floats | None,
        halved: bool,
    ) -> bool:
        count, columns = self._rows.shape
        # Once a query must look past its own category, boxes prune little however few the columns.
        narrow = columns <= _TREE_COLUMNS and not self._metric.nominal
        if narrow or k > min(_SCREEN_DEPTH, count / 64):
            return False
        # Trying the tree costs more, and promises less, the wider the table.
        if queries < max(16 * columns**2, tree.LEAF):
            return True
        visited = neighbors.rows_visited(walk(), k, limits)
        return _TREE_SLOWDOWN * visited > (count / 2 if halved else count)

    def _walk(self, queries: Queries) -> packets.Walk:
        if queries.points is not None:
            queries = replace(queries, points=self._backend.asarray(queries.points))
        return packets.plan(self._tree(), self._numbers(), self._stored(), queries)


def _among(rows: Indices, queries: Queries, chosen: Indices) -> Queries:
    """Some of the queries, for an index of only these ascending rows, which hold their members."""
    mask = queries.mask and GroupMask(
        queries.mask.rows[rows], queries.mask.queries[chosen], queries.mask.same
    )
    if queries.members is None:
        return Queries(points=PickedRows(queries.points, chosen), mask=mask)
    return Queries(np.searchsorted(rows, queries.members[chosen]), mask=mask)

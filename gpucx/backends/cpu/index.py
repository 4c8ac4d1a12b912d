"""Exact searches on the CPU, and the choice of method for each.

Radius searches and proximity graphs always use the k-d tree. Nearest neighbours come from:

- the tree, where it can skip most rows;
- else the *screen*, a brute-force scan that shortlists rows by cheap lower bounds on their distance
  and then ranks the shortlist exactly;
- or a separate index for each *island*, if the table consists of far-apart clusters.

Every method gives the same neighbours. Distances are compared as *sums*, before any square root; a
*length* is the distance itself. A query's *limit* is the largest sum that a neighbour may have. In
a *self-join*, the queries are all the indexed rows.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from gpucx.backends.arrays import batch_slices
from gpucx.backends.clock import backend_work
from gpucx.backends.cpu import neighbors, packets, proximity, radius, tree
from gpucx.backends.cpu.heaps import new_heaps, sort_heaps
from gpucx.backends.cpu.islands import Islands, assign_to_centres, find_islands
from gpucx.backends.cpu.packets import TreeSearch
from gpucx.backends.cpu.screen import Screen
from gpucx.backends.cpu.screen_costs import ScreenPass
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.cpu.sums import Terms
from gpucx.backends.jit import read_only
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Backend, Graph, GroupMask, Index, Neighbors, Queries
from gpucx.backends.rows import Rows, SelectedRows
from gpucx.backends.threads import built_once, parallel
from gpucx.backends.types import Floats, Indices


class CpuIndex(Index):
    """Builds the tree, the screen and the islands when each is first needed."""

    def __init__(self, backend: Backend, rows: Rows, metric: Metric, settings: CpuSettings) -> None:
        self._backend = backend
        self._rows = rows
        self._metric = metric
        self._settings = settings
        self._threads = threads = backend.threads
        terms = Terms.from_metric(metric, rows.shape[1])
        # The builders use locals, as a reference to `self` would delay freeing the index.
        # The screen reads lazy rows in blocks. Only the tree needs them all stored.
        stored_rows = built_once(lambda: read_only(backend.asarray(rows)))
        kd_tree = built_once(lambda: tree.build(stored_rows(), terms, threads, settings))
        self._stored_rows = stored_rows
        self._tree = kd_tree
        self._row_indices = built_once(lambda: tree.arrange_values(kd_tree(), np.arange(len(rows))))
        self._screen = built_once(partial(Screen, rows, terms, threads, settings))
        self._islands = built_once(partial(find_islands, backend, rows, metric, settings))
        self._island_indexes: dict[int, CpuIndex] = {}

    @backend_work
    def nearest(self, queries: Queries, k: int, limits: Floats | None = None) -> Neighbors:
        heaps = self._fill_heaps(queries, k, limits)

        def sort(block: slice) -> None:
            sort_heaps(heaps, block.start, block.stop)

        blocks = batch_slices(len(queries), self._settings.task_values // k)
        parallel(sort, blocks, self._threads, "Sorting neighbours")
        return heaps

    @backend_work
    def count_within(
        self, queries: Queries, radii: Floats, row_radii: Floats | None = None
    ) -> Indices:
        search = self._tree_search(queries)
        return radius.count_within(search, radii, row_radii, self._threads, self._settings)

    @backend_work
    def list_within(self, queries: Queries, radii: Floats) -> tuple[Indices, Indices]:
        return radius.list_within(self._tree_search(queries), radii, self._threads, self._settings)

    @backend_work
    def proximity_edges(self, members: Indices, graph: Graph) -> Indices:
        if len(self._rows) == 1:
            return np.empty((0, 2), np.int64)
        members = np.sort(members).astype(np.int64)
        k = min(self._settings.proximity_neighbors, len(self._rows) - 1)
        nearest = self.nearest(Queries(members), k)
        return proximity.find_edges(
            self._tree(),
            self._row_indices(),
            self._stored_rows(),
            members,
            nearest,
            graph == "gabriel",
            self._threads,
            self._settings,
        )

    def _fill_heaps(
        self, queries: Queries, k: int, limits: Floats | None, use_islands: bool = True
    ) -> Neighbors:
        """Each query's neighbours as an unsorted max-heap, by the method that should be fastest."""
        settings = self._settings
        self_join = queries.is_self_join(len(self._rows))
        get_search = cache(partial(self._tree_search, queries))  # builds the tree only if called
        work = len(queries) * math.prod(self._rows.shape)
        is_small = work < settings.min_screen_work
        if is_small or not self._screen_beats_tree(get_search, len(queries), k, limits, self_join):
            return self._fill_by_tree(get_search(), k, limits)
        use_islands = use_islands and len(queries) >= settings.min_island_queries
        islands = self._islands() if use_islands else None
        if islands is None:
            passes = self._screen().plan(queries, k, limits, self_join)
            return self._fill_by_screen(queries, k, limits, passes, self_join)
        work_per_island = work * islands.share_of_pairs() / len(islands.centres)
        if work_per_island < settings.min_screen_work:
            # Each island's index would use a tree, and one tree over all rows prunes as well.
            return self._fill_by_tree(get_search(), k, limits)
        return self._fill_by_island(islands, queries, k, limits)

    def _fill_by_tree(self, search: TreeSearch, k: int, limits: Floats | None) -> Neighbors:
        return neighbors.fill_heaps(search, k, limits, self._threads, self._settings)

    def _fill_by_screen(
        self,
        queries: Queries,
        k: int,
        limits: Floats | None,
        passes: list[ScreenPass],
        self_join: bool,
    ) -> Neighbors:
        """Run the first pass. A query that may have missed a row goes to the next, or the tree."""
        heaps, unproven = self._screen().fill_heaps(queries, k, limits, passes[0], self_join)
        if not len(unproven):
            return heaps
        queries = queries[unproven]
        limits = heaps.sums[unproven, 0]  # the k-th sum so far is an upper bound on the true one
        self_join = queries.is_self_join(len(self._rows))
        get_search = cache(partial(self._tree_search, queries))
        if passes[1:] and self._screen_beats_tree(get_search, len(unproven), k, limits, self_join):
            redone = self._fill_by_screen(queries, k, limits, passes[1:], self_join)
        else:
            redone = self._fill_by_tree(get_search(), k, limits)
        heaps.sums[unproven], heaps.indices[unproven] = redone
        return heaps

    def _fill_by_island(
        self, islands: Islands, queries: Queries, k: int, limits: Floats | None
    ) -> Neighbors:
        """Search each query's island, and then the whole table if a nearer row may lie outside."""
        if queries.members is None:  # new points, not rows of the table
            _, labels, centre_lengths, _ = assign_to_centres(
                self._backend, queries.points, islands.centres, self._metric, self._settings
            )
        else:
            labels = islands.labels[queries.members]
            centre_lengths = islands.centre_lengths[queries.members]

        heaps = new_heaps(len(queries), k, limits)
        for island in np.intersect1d(labels, islands.labels):  # those with both queries and rows
            island_rows = np.flatnonzero(islands.labels == island)
            selected = np.flatnonzero(labels == island)
            island_queries = _restrict_queries(queries, selected, island_rows)
            index = self._island_index(island, island_rows)
            sums, indices = index._fill_heaps(island_queries, k, heaps.sums[selected, 0])
            is_filled = indices < len(island_rows)  # an empty heap slot has a huge index
            indices[is_filled] = island_rows[indices[is_filled]]
            heaps.sums[selected], heaps.indices[selected] = sums, indices

        kth_lengths = self._metric.lengths(heaps.sums[:, 0])
        is_proven = kth_lengths < islands.min_outside_lengths(labels, centre_lengths)
        unproven = np.flatnonzero(~is_proven)
        if len(unproven):
            limits = heaps.sums[unproven, 0]
            redone = self._fill_heaps(queries[unproven], k, limits, use_islands=False)
            heaps.sums[unproven], heaps.indices[unproven] = redone
        return heaps

    def _island_index(self, island: int, island_rows: Indices) -> "CpuIndex":
        if island not in self._island_indexes:
            rows = SelectedRows(self._rows, island_rows)
            index = CpuIndex(self._backend, rows, self._metric, self._settings)
            self._island_indexes[island] = index
        return self._island_indexes[island]

    def _screen_beats_tree(
        self,
        get_search: Callable[[], TreeSearch],
        n_queries: int,
        k: int,
        limits: Floats | None,
        self_join: bool,
    ) -> bool:
        """Whether the screen should be faster, by the table's shape or else by trying the tree."""
        settings = self._settings
        n_rows, n_columns = self._rows.shape
        # With nominal columns, bounding boxes may prune little even if the columns are few.
        if n_columns < settings.min_screen_columns and not self._metric.nominal:
            return False
        if k > min(settings.max_screen_k, n_rows / settings.min_screen_rows_per_neighbor):
            return False
        # The wider the table, the more the trial costs and the less likely the tree is to win.
        if n_queries < max(settings.tree_trial_queries * n_columns**2, tree.LEAF_SIZE):
            return True
        rows_visited = neighbors.estimate_rows_visited(get_search(), k, limits)
        rows_screened = n_rows / 2 if self_join else n_rows  # a self-join computes each pair once
        return settings.tree_term_cost * rows_visited > rows_screened

    def _tree_search(self, queries: Queries) -> TreeSearch:
        if queries.points is not None:
            queries = replace(queries, points=self._backend.asarray(queries.points))
        return packets.new_search(self._tree(), self._row_indices(), self._stored_rows(), queries)


def _restrict_queries(queries: Queries, selected: Indices, rows: Indices) -> Queries:
    """The selected queries, renumbered for an index of only these ascending rows.

    Queries that are rows of the table must be among `rows`.
    """
    mask = queries.mask
    if mask:
        mask = GroupMask(mask.rows[rows], mask.queries[selected], mask.same)
    if queries.members is None:
        return Queries(points=SelectedRows(queries.points, selected), mask=mask)
    return Queries(np.searchsorted(rows, queries.members[selected]), mask=mask)

"""Exact k nearest neighbours.

Neighbours are ordered by their *sum*, the squared Euclidean or the Manhattan distance in float64.
Each query has a *limit*, an upper bound on its k-th smallest sum, which falls as rows are found.

1. A cheap lower bound on the sum gives each query a *shortlist* of a few more than k candidates.
2. The candidates are ranked by their exact sums.
3. A result is *unproven* if a row that did not fit on the shortlist could still be nearer. Those
   queries are searched again with a longer shortlist or a tighter bound, and at last in float64.

A large search also uses a k-d tree, to skip the *panels* (groups of 128 rows) beyond the limits. A
*tile* is the queries of one thread block, and a *plan* lists the panels that each tile must visit.
In a *self-join*, the queries are all the rows. A *mask* restricts each query to certain rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpucx.backends.arrays import batch_slices, ceil_div
from gpucx.backends.cuda.launch import THREADS, WARPS, Kernel, c_type
from gpucx.backends.cuda.panels import PANEL, PackedRows
from gpucx.backends.cuda.screen import METRIC_TYPES
from gpucx.backends.cuda.search import IndexedRows, QueryBatch, RowBlock
from gpucx.backends.cuda.shortlists import (
    SHORTLIST,
    Float16Shortlister,
    Float32Shortlister,
    Float64Shortlister,
    Shortlister,
)
from gpucx.backends.cuda.symmetric import SymmetricShortlister, inbox_size
from gpucx.backends.cuda.tensor import tensor_core_problem
from gpucx.backends.cuda.tree import Tree, VisitLists, plan_full_scan, queries_per_plan
from gpucx.backends.protocol import GroupMask, Neighbors, Queries
from gpucx.backends.types import Array, Floats
from gpucx.progress import track

RANK_SHORTLISTS = {
    (real, power): Kernel("neighbors.cu", "rank_shortlists", (real, METRIC_TYPES[power]))
    for real, power in SHORTLIST
}
WRITE_NEIGHBORS = Kernel("neighbors.cu", "write_neighbors")

# Lists the panels to visit for a slice of the queries, in tiles of the given size.
_Planner = Callable[[slice, int], VisitLists]


class _Attempt(NamedTuple):
    """One way to search. The queries that it leaves unproven go on to the next attempt."""

    shortlister: type[Shortlister]
    shortlist_size: int


class _SearchState(NamedTuple):
    """Queries on the device, and their best neighbours so far."""

    queries: QueryBatch
    limits: Array  # (q,)
    sums: Array  # (q, k)
    neighbors: Array  # (q, k)
    unproven: Array  # (q,)

    def view(self, span: slice) -> "_SearchState":
        """The state of some consecutive queries. Writing to it changes this state."""
        return _SearchState(self.queries.select(span), *(array[span] for array in self[1:]))


def nearest(
    budget: int,
    indexed: IndexedRows,
    queries: Queries,
    k: int,
    limits: Floats | None,
    resident: bool = False,
) -> Neighbors:
    """The k nearest rows to each query, among those whose sum is at most its limit.

    With `resident`, the result stays on the device if there is room.
    """
    n_queries = len(queries)
    attempts = _choose_attempts(indexed, n_queries, k)
    search = _Search(indexed, queries.mask, k, budget, indexed.choose_tree(n_queries, budget))

    result_bytes = 16 * n_queries * k  # a float64 sum and an int64 index for each neighbour
    stays_on_device = resident and result_bytes <= budget / 4
    xp = indexed.card.xp if stays_on_device else np
    result = Neighbors(xp.empty((n_queries, k)), xp.empty((n_queries, k), np.int64))
    # In a batch, a neighbour takes 12 bytes in the state, 12 in a retry and 16 in the result.
    batches = batch_slices(n_queries, indexed.batch_size(budget, result_bytes=40 * k))
    for batch in track(batches, len(batches), "Finding neighbours"):
        batch_limits = None if limits is None else limits[batch]
        batch_result = search.run(queries[batch], batch_limits, attempts)
        for source, destination in zip(batch_result, result, strict=True):
            if stays_on_device:
                destination[batch] = source
            else:
                source.get(out=destination[batch])
    return result


def _choose_attempts(indexed: IndexedRows, n_queries: int, k: int) -> list[_Attempt]:
    """The ways to search, cheapest first. The last one always proves its result."""
    n_rows, n_columns = indexed.rows.shape
    # A shortlist with more slots than there are rows cannot leave any out.
    short = min(k + 8 + k // 4, n_rows + 1)
    # The long shortlist has room for most ties, so few queries need a slower shortlister.
    long = min(2 * k + 120, n_rows + 1)
    fallbacks = [_Attempt(Float32Shortlister, long), _Attempt(Float64Shortlister, k)]
    card = indexed.card
    is_large = n_queries * n_rows * n_columns >= card.settings.min_tensor_multiply_adds
    if indexed.is_numeric_euclidean and is_large and not tensor_core_problem(card, n_columns):
        return [_Attempt(Float16Shortlister, short), _Attempt(Float16Shortlister, long), *fallbacks]
    return [_Attempt(Float32Shortlister, short), *fallbacks]


@dataclass(frozen=True)
class _Search:
    """What all batches of one search have in common."""

    indexed: IndexedRows
    mask: GroupMask | None
    k: int
    budget: int
    tree: Tree | None

    def run(
        self, queries: Queries, limits: Floats | None, attempts: list[_Attempt]
    ) -> tuple[Array, Array]:
        """The sums and the neighbours of one batch of queries, on the device."""
        first, *retries = attempts
        is_pruned_self_join = self.tree is not None and queries.is_self_join(len(self.indexed.rows))
        state, order, homes = self._upload(queries, limits, is_pruned_self_join)
        if self.tree is not None:
            self._find_first_limits(state, first.shortlister, self.tree, homes)
        uses_tensor_cores = first.shortlister is Float16Shortlister
        if is_pruned_self_join and uses_tensor_cores and self._symmetry_pays(state):
            self._scan_symmetric(state, first.shortlist_size)
        else:
            self._scan(state, first.shortlister(self.indexed), first.shortlist_size)
        self._retry_unproven(state, retries)
        return self._write_result(state, order)

    def _upload(
        self, queries: Queries, limits: Floats | None, is_self_join: bool
    ) -> tuple[_SearchState, Array | None, Array | None]:
        """Upload the queries. Returns (state, order, homes); without a tree, the last two are None.

        A query's *home* is the panel nearest to it. The state has the queries sorted by home, and
        `order` is the permutation that sorted them.
        """
        card = self.indexed.card
        if limits is None:
            device_limits = card.xp.full(len(queries), np.inf)
        else:
            device_limits = card.upload(limits, np.float64)
        batch = self.indexed.upload_queries(queries)
        if self.tree is None:
            return self._new_state(batch, device_limits), None, None
        if is_self_join:
            order, homes = self.tree.sort_self_join()
        else:
            order, homes = self.tree.sort_queries(batch.points)
        return self._new_state(batch.select(order), device_limits[order]), order, homes

    def _new_state(self, queries: QueryBatch, limits: Array) -> _SearchState:
        xp = self.indexed.card.xp
        n_queries = len(limits)
        return _SearchState(
            queries,
            limits,
            sums=xp.empty((n_queries, self.k)),
            neighbors=xp.empty((n_queries, self.k), np.int32),
            unproven=xp.empty(n_queries, np.int32),
        )

    def _find_first_limits(
        self, state: _SearchState, shortlister_type: type[Shortlister], tree: Tree, homes: Array
    ) -> None:
        """Lower the limits by searching the rows near each query, so that the tree can prune."""
        shortlister = shortlister_type(self.indexed)

        def plan_home_branches(span: slice, tile_size: int) -> VisitLists:
            return tree.plan_home_branches(homes[span], tile_size)

        self._scan(state, shortlister, self.k, plan_home_branches)
        if self.mask is not None:  # it may exclude all of those rows
            one_in = self.indexed.card.settings.masked_sample_one_in
            self._scan(state, shortlister, self.k, partial(self._plan_sample, one_in))

    def _plan_sample(self, one_in: int, span: slice, tile_size: int) -> VisitLists:
        """A plan in which every tile visits an evenly spread sample, one panel in `one_in`."""
        n_tiles = ceil_div(span.stop - span.start, tile_size)
        return plan_full_scan(self.indexed.card, len(self.indexed.rows), n_tiles, one_in)

    def _symmetry_pays(self, state: _SearchState) -> bool:
        """Whether `_scan_symmetric` pays: the rows are wide, it fits, and little is pruned."""
        indexed = self.indexed
        card = indexed.card
        settings = card.settings
        n_rows, n_columns = indexed.rows.shape
        inbox_bytes = 8 * n_rows * inbox_size(settings, self.k)
        if n_columns < settings.min_symmetric_columns or inbox_bytes > self.budget / 4:
            return False

        # Measure the pruning on a few evenly spaced tiles of queries.
        tile_size = Float16Shortlister(indexed).tile_size
        tiles = np.arange(n_rows) // tile_size
        spacing = ceil_div(n_rows, tile_size * settings.visit_share_tiles)
        sample = card.upload(np.flatnonzero(tiles % spacing == 0))
        (block,) = indexed.blocks(self.mask, self.budget, tree=self.tree)
        radii = indexed.metric.lengths(state.limits[sample])
        visits = block.plan_visits(card, state.queries.select(sample), radii, tile_size)
        n_panels = visits.pitch
        return visits.host_counts.mean() >= settings.min_symmetric_visit_share * n_panels

    def _scan_symmetric(self, state: _SearchState, shortlist_size: int) -> None:
        """Search a self-join, computing each pair only once.

        A query scans only its own tile and the rows after it. Earlier rows add themselves to its
        *inbox*, a list of candidates that is ranked at the end.
        """
        indexed = self.indexed
        card = indexed.card
        # The limits must be tight from the start, or the inboxes would overflow.
        plan_sample = partial(self._plan_sample, card.settings.symmetric_sample_one_in)
        self._scan(state, Float16Shortlister(indexed), self.k, plan_sample)

        shortlister = SymmetricShortlister(indexed, state.limits, self.k)
        self._scan(state, shortlister, shortlist_size, shortlister.plan_upper_triangle)

        # Merge the inboxes into the result.
        inbox_cost = shortlister.inbox_size * Float64Shortlister(indexed).pair_cost
        for span in batch_slices(len(state.limits), card.items_per_launch(inbox_cost)):
            view = state.view(span)
            packed_queries = shortlister.pack(view.queries.points)
            keys, candidates = shortlister.inboxes(span)
            inboxes = _shortlist_arguments(view, shortlister, packed_queries, keys, candidates)
            self._rank(view, inboxes, indexed.rows, first_row=0, is_first=False)

    def _retry_unproven(self, state: _SearchState, attempts: list[_Attempt]) -> None:
        """Make each attempt in order, on the queries that are still unproven."""
        for attempt in attempts:
            unproven = np.flatnonzero(state.unproven.get())
            if not len(unproven):
                return
            indices = self.indexed.card.upload(unproven)
            retry = self._new_state(state.queries.select(indices), state.limits[indices])
            self._scan(retry, attempt.shortlister(self.indexed), attempt.shortlist_size)
            state.limits[indices] = retry.limits
            state.sums[indices] = retry.sums
            state.neighbors[indices] = retry.neighbors
            state.unproven[indices] = retry.unproven

    def _scan(
        self,
        state: _SearchState,
        shortlister: Shortlister,
        shortlist_size: int,
        planner: _Planner | None = None,
    ) -> None:
        """Search all rows within the limits, or only the panels that a `planner` lists.

        This replaces the neighbours found so far. Only the limits carry over from earlier scans.
        """
        indexed = self.indexed
        card = indexed.card
        tile_size = shortlister.tile_size
        query_bytes = shortlister.shortlist_bytes(shortlist_size)
        for block in indexed.blocks(self.mask, self.budget, tree=self.tree):
            packed_rows = shortlister.pack(block.rows, block.order)
            span_size = queries_per_plan(
                card, block.tree, len(block.rows), tile_size, self.budget, query_bytes
            )
            query_spans = batch_slices(len(state.limits), span_size)
            for span in track(query_spans, len(query_spans), "Comparing rows"):
                view = state.view(span)
                if planner:
                    visits = planner(span, tile_size)
                else:
                    # Only a tree reads the radii, so without one they are not worth a launch.
                    radii = indexed.metric.lengths(view.limits) if self.tree else view.limits
                    visits = block.plan_visits(card, view.queries, radii, tile_size)
                self._search_block(view, shortlister, shortlist_size, block, packed_rows, visits)
                del visits  # free them before the next are planned
            del packed_rows  # free them before the next block is packed

    def _search_block(
        self,
        state: _SearchState,
        shortlister: Shortlister,
        shortlist_size: int,
        block: RowBlock,
        packed_rows: PackedRows,
        visits: VisitLists,
    ) -> None:
        """Shortlist and rank the rows of the listed panels, in as many short launches as needed."""
        card = self.indexed.card
        n_queries = len(state.limits)
        # A *split* is the part of a tile's list of panels that one thread block takes.
        n_launches, n_splits = visits.count_launches_and_splits(
            card,
            shortlister.tile_size,
            pair_cost=shortlister.pair_cost + shortlist_size / 8,
            min_split_rows=max(PANEL, 16 * shortlist_size),
        )
        # Each split of a launch needs its own shortlist for every query.
        split_bytes = n_queries * shortlister.shortlist_bytes(shortlist_size)
        n_splits = max(1, min(n_splits, self.budget // 8 // split_bytes))

        packed_queries = shortlister.pack(state.queries.points)
        # A shortlist holds rows (`candidates`), and the `keys` that give their bounds.
        keys = card.xp.empty((n_splits, n_queries, shortlist_size), shortlister.key_dtype)
        candidates = card.xp.empty(keys.shape, np.int32)
        shortlists = _shortlist_arguments(state, shortlister, packed_queries, keys, candidates)
        visibility = block.visibility_arguments(state.queries)
        first_row = block.span.start
        for launch in track(range(n_launches), n_launches, "Screening rows"):
            shortlister.shortlist(
                packed_queries,
                packed_rows,
                **visits.launch_arguments(launch, n_launches, n_splits),
                **visibility,
                **shortlists,
            )
            is_first = first_row == 0 and launch == 0
            self._rank(state, shortlists, block.rows, first_row, is_first=is_first)

    def _rank(
        self,
        state: _SearchState,
        shortlists: dict[str, Any],
        rows: Array,
        first_row: int,
        *,
        is_first: bool,
    ) -> None:
        """Merge the shortlists into the state by exact sums, or replace it if `is_first`."""
        indexed = self.indexed
        keys = shortlists["keys"]
        n_queries = len(state.limits)
        RANK_SHORTLISTS[c_type(keys.dtype), indexed.metric.power](
            (ceil_div(n_queries, WARPS),),
            points=state.queries.points,
            rows=rows,
            n_queries=n_queries,
            **indexed.column_arguments,
            first_row=first_row,
            is_first=is_first,
            **shortlists,
            n_shortlists=len(keys),
            sums=state.sums,
            neighbors=state.neighbors,
            k=self.k,
            unproven=state.unproven,
        )
        indexed.card.wait()

    def _write_result(self, state: _SearchState, order: Array | None) -> tuple[Array, Array]:
        """The sums and int64 neighbours in the queries' original order, padded with (inf, -1)."""
        xp = self.indexed.card.xp
        sums = xp.empty(state.sums.shape)
        neighbors = xp.empty(state.sums.shape, np.int64)
        WRITE_NEIGHBORS(
            (ceil_div(sums.size, THREADS),),
            sums=state.sums,
            neighbors=state.neighbors,
            n_queries=len(sums),
            k=self.k,
            order=order,
            sums_out=sums,
            neighbors_out=neighbors,
        )
        return sums, neighbors


def _shortlist_arguments(
    state: _SearchState,
    shortlister: Shortlister,
    packed_queries: PackedRows,
    keys: Array,
    candidates: Array,
) -> dict[str, Any]:
    """The arguments shared by the kernel that fills the shortlists and the one that ranks them."""
    return {
        "query_biases": packed_queries.biases,
        "query_roundoffs": packed_queries.roundoffs,
        "sum_scale": shortlister.sum_scale,
        "limits": state.limits,
        "keys": keys,
        "candidates": candidates,
        "shortlist_size": keys.shape[2],
    }

"""The *screen*: exact nearest neighbours by brute force, for tables too wide for a k-d tree.

In one *pass*, every query computes a cheap lower bound on its distance to every row, and keeps a
*shortlist* of the rows with the lowest bounds. Only those rows get an exact distance. The query's
result is *proven* if its k-th exact distance is below the last bound on its shortlist, since every
row that was left out is at least that far away. The caller searches again for the other queries.

There are three kinds of bound: float32, float32 after a filter of low-dimensional *sketches*, and
int8. A large search first tries a few of its queries, and then takes the kind of bound and the
shortlist size that `CostModel` rates cheapest.

Distances are handled as *sums*, before any square root. In a *self-join*, the queries are all the
indexed rows.
"""

import math
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import batch_slices, round_up
from gpucx.backends.cpu.float32_bounds import Float32Bounds
from gpucx.backends.cpu.float32_rows import (
    PANEL_ROWS,
    Float32s,
    RowSubset,
    fit_scaling,
    to_float32_rows,
)
from gpucx.backends.cpu.heaps import new_heaps
from gpucx.backends.cpu.int8_bounds import Int8Bounds, can_quantize
from gpucx.backends.cpu.rerank import rerank
from gpucx.backends.cpu.screen_costs import CostModel, ScreenPass, ScreenPlan, default_passes
from gpucx.backends.cpu.settings import BoundKind, CpuSettings
from gpucx.backends.cpu.shortlists import (
    Scanner,
    Shortlists,
    are_hidden_by_mask,
    count_below,
    new_shortlists,
)
from gpucx.backends.cpu.sketches import Sketcher, principal_directions
from gpucx.backends.cpu.sums import Terms
from gpucx.backends.protocol import Neighbors, Queries
from gpucx.backends.rows import Rows, SelectedRows
from gpucx.backends.threads import built_once, parallel
from gpucx.backends.types import Floats, Indices


class _PassResult(NamedTuple):
    heaps: Neighbors
    unproven: Indices  # queries
    lists: Shortlists
    n_refined: int  # pairs that passed the sketches


class Screen:
    """Converts the indexed rows for each kind of bound when that kind is first needed."""

    def __init__(self, rows: Rows, terms: Terms, threads: int, settings: CpuSettings) -> None:
        # The builders use locals, as a reference to `self` would delay freeing the screen.
        scaling = fit_scaling(rows, terms, threads, settings)
        all_rows = RowSubset(rows, np.arange(len(rows)))
        float32_rows = built_once(partial(to_float32_rows, scaling, all_rows, threads, settings))
        sketch_directions = built_once(partial(principal_directions, rows, scaling, settings))

        def build_float32_bounds(sketched: bool) -> Float32Bounds:
            directions = sketch_directions() if sketched else None
            sketcher = None
            if directions is not None:
                sketcher = Sketcher(scaling, directions, all_rows, threads, settings)
            return Float32Bounds(scaling, float32_rows(), len(rows), sketcher, threads, settings)

        self._rows = all_rows
        self._scaling = scaling
        self._threads = threads
        self._settings = settings
        self._sketch_directions = sketch_directions
        self._bounds: dict[BoundKind, Callable[[], Float32Bounds | Int8Bounds]] = {
            "float32": built_once(partial(build_float32_bounds, False)),
            "sketched": built_once(partial(build_float32_bounds, True)),
            "int8": built_once(partial(Int8Bounds, scaling, all_rows, threads, settings)),
        }
        self._built_kinds: set[BoundKind] = set()
        self._last_chosen_kind: BoundKind = "float32"  # reused by searches too small for a trial

    def plan(
        self, queries: Queries, k: int, limits: Floats | None, self_join: bool
    ) -> list[ScreenPass]:
        """The passes to run in order, each on the queries that the one before leaves unproven."""
        if self._settings.forced_bound:
            return default_passes(self._settings.forced_bound, k)
        if len(queries) < self._settings.min_queries_to_choose_bound:
            return default_passes(self._last_chosen_kind, k)
        n_rows, n_columns = self._rows.matrix.shape
        model = CostModel(n_rows, n_columns, len(queries), k, self_join, self._settings)
        untried_costs = {kind: self._prior_cost(kind, model) for kind in self._usable_kinds(model)}
        trial = self._trial_indices(len(queries))
        trial_limits = None if limits is None else limits[trial]
        needs_int8_pilot = "int8" not in self._built_kinds

        # Try the most promising kind next, for as long as it might beat the best plan so far.
        best = ScreenPlan(math.inf, [])
        while untried_costs and min(untried_costs.values()) < best.cost:
            kind = min(untried_costs, key=untried_costs.__getitem__)
            if kind == "int8" and needs_int8_pilot:
                untried_costs[kind] = max(untried_costs[kind], self._int8_pilot_cost(model))
                needs_int8_pilot = False
                continue
            del untried_costs[kind]
            if kind != "sketched" or self._sketch_directions() is not None:
                best = min(best, self._plan_from_trial(kind, queries[trial], trial_limits, model))
        self._last_chosen_kind = best.passes[0].kind
        return best.passes

    def fill_heaps(
        self,
        queries: Queries,
        k: int,
        limits: Floats | None,
        screen_pass: ScreenPass,
        self_join: bool,
    ) -> tuple[Neighbors, Indices]:
        """Run a pass. Returns each query's best k rows as a heap, and the queries not proven."""
        result = self._run_pass(queries, k, limits, screen_pass, self_join)
        return result.heaps, result.unproven

    def _usable_kinds(self, model: CostModel) -> list[BoundKind]:
        is_large = model.total_work >= self._settings.min_int8_work
        if is_large and can_quantize(self._scaling.terms, model.n_columns):
            return ["float32", "sketched", "int8"]
        return ["float32", "sketched"]

    def _prior_cost(self, kind: BoundKind, model: CostModel) -> float:
        """The cost to expect before a trial, with that of converting the rows if still needed."""
        setup_cost = 0 if kind in self._built_kinds else model.setup_cost(kind)
        return model.typical_cost(kind) + setup_cost

    def _trial_indices(self, n_queries: int) -> Indices:
        return np.linspace(0, n_queries - 1, self._settings.trial_queries, dtype=np.int64)

    def _int8_pilot_cost(self, model: CostModel) -> float:
        """Estimate the int8 bound's cost on a sample of the rows, before quantising them all."""
        settings = self._settings
        rows = SelectedRows(self._rows.matrix, self._rows.indices[:: settings.int8_pilot_stride])
        pilot = Screen(rows, self._scaling.terms, 1, settings)
        queries = Queries(self._trial_indices(len(rows)))
        counts = pilot._count_candidates("int8", queries, None, model)
        surplus = np.maximum(counts - model.k, 0)
        extrapolated = counts + (settings.int8_pilot_crowding - 1) * surplus
        # Only a shortlist that really overflowed in the pilot is priced as overflowing.
        counts = np.maximum(counts, np.minimum(extrapolated, model.max_list_size - 1))
        return model.cheapest_plan("int8", counts).cost + model.setup_cost("int8")

    def _plan_from_trial(
        self, kind: BoundKind, queries: Queries, limits: Floats | None, model: CostModel
    ) -> ScreenPlan:
        """The best plan with one kind of bound, measured on a few queries."""
        passes = default_passes(kind, model.k)
        if kind == "sketched":
            n_refined = self._run_pass(queries, model.k, limits, passes[0], False).n_refined
            return model.sketched_plan(n_refined / len(queries))
        is_large = (
            model.total_work >= self._settings.min_work_to_choose_list_size
            and model.n_queries >= self._settings.min_queries_to_choose_list_size
        )
        if kind == "float32" and not is_large:
            return ScreenPlan(model.typical_cost(kind), passes)
        return model.cheapest_plan(kind, self._count_candidates(kind, queries, limits, model))

    def _count_candidates(
        self, kind: BoundKind, queries: Queries, limits: Floats | None, model: CostModel
    ) -> Indices:
        """How many rows have a bound below each query's k-th sum, up to the longest shortlist."""
        longest_pass = ScreenPass(kind, model.max_list_size)
        heaps, _, lists, _ = self._run_pass(queries, model.k, limits, longest_pass, False)
        kth_thresholds = self._scaling.thresholds(heaps.sums[:, 0])
        return count_below(lists.keys[:, : lists.list_size], kth_thresholds)

    def _run_pass(
        self,
        queries: Queries,
        k: int,
        limits: Floats | None,
        screen_pass: ScreenPass,
        self_join: bool,
    ) -> _PassResult:
        kind, list_size = screen_pass
        n_queries = len(queries)
        n_columns = self._rows.matrix.shape[1]
        scaling = self._scaling
        heaps = new_heaps(n_queries, k, limits)
        query_rows = self._query_rows(queries)

        scanner = self._bounds[kind]().scanner(None if self_join else query_rows)
        self._built_kinds.add(kind)
        lists = new_shortlists(scanner, queries, scaling.thresholds(heaps.sums[:, 0]), list_size)
        scan = _scan_self_join if self_join else scan_queries
        n_refined = scan(scanner, lists, n_columns, self._threads, self._settings)

        rerank_block = partial(rerank, scaling, scanner, lists, self._rows, query_rows, heaps)
        blocks = batch_slices(
            n_queries, self._settings.rerank_task_values // (list_size * n_columns)
        )
        parallel(rerank_block, blocks, self._threads, "Ranking neighbours")

        last_bounds = np.empty(n_queries, np.float32)
        last_bounds[scanner.query_order] = lists.thresholds[:n_queries]
        is_proven = scaling.thresholds(heaps.sums[:, 0]) <= last_bounds
        return _PassResult(heaps, np.flatnonzero(~is_proven), lists, n_refined)

    def _query_rows(self, queries: Queries) -> RowSubset:
        if queries.members is None:
            return RowSubset(queries.points, np.arange(len(queries)))
        return RowSubset(self._rows.matrix, queries.members.astype(np.int64))


def scan_queries(
    scanner: Scanner, lists: Shortlists, n_columns: int, threads: int, settings: CpuSettings
) -> int:
    """Fill the shortlists from all the rows. Returns how many pairs passed the sketches."""
    n_queries = len(scanner.query_order)
    n_padded_rows = round_up(len(scanner.row_order), PANEL_ROWS)

    def scan_block(block: slice) -> int:
        # Start where neighbours are likely and wrap around, so that the thresholds drop early.
        first_row = int(scanner.scan_starts[block.start]) // PANEL_ROWS * PANEL_ROWS
        tile = _new_tile()
        return sum(
            scanner.scan(lists, block.start, block.stop, row_start, row_stop, False, tile)
            for row_start, row_stop in ((first_row, n_padded_rows), (0, first_row))
        )

    max_block_size = 32 * settings.task_work // (n_padded_rows * n_columns)
    block_size = min(max_block_size, n_queries // (4 * threads))
    blocks = batch_slices(n_queries, max(4, block_size // 4 * 4))  # whole tiles of four queries
    return sum(parallel(scan_block, blocks, threads, "Finding neighbours"))


def _scan_self_join(
    scanner: Scanner, lists: Shortlists, n_columns: int, threads: int, settings: CpuSettings
) -> int:
    """Like `scan_queries`, but use each pair's bound for the shortlists of both of its rows.

    The rows are cut into blocks, each with a lock on its shortlists. A task scans one pair of
    blocks. First each block is paired with itself. The other pairs follow the schedule of a
    round-robin tournament, where no block appears twice in a round, so threads seldom wait.
    """
    n_panels = len(lists.thresholds) // PANEL_ROWS
    max_block_rows = min(
        settings.max_self_join_block_rows, math.sqrt(8 * settings.task_work / n_columns)
    )
    n_blocks = max(4 * threads, math.ceil(n_panels * PANEL_ROWS / max_block_rows))
    n_blocks |= 1  # the schedule needs an odd number
    offsets = [n_panels * block // n_blocks * PANEL_ROWS for block in range(n_blocks + 1)]
    locks = [threading.RLock() for _ in range(n_blocks)]

    def scan_block_pair(task: int) -> int:
        if task < n_blocks:
            a = b = task
        else:
            # With the blocks on a circle, each round pairs those equally far from its centre.
            centre, step = divmod(task - n_blocks, n_blocks // 2)
            # Locking in ascending order rules out deadlock.
            a, b = sorted([(centre - step - 1) % n_blocks, (centre + step + 1) % n_blocks])
        if are_hidden_by_mask(lists, slice(*offsets[a : a + 2]), slice(*offsets[b : b + 2])):
            return 0
        with locks[a], locks[b]:
            both_ways = a != b
            return scanner.scan(
                lists, *offsets[a : a + 2], *offsets[b : b + 2], both_ways, _new_tile()
            )

    n_tasks = n_blocks * (n_blocks + 1) // 2
    return sum(parallel(scan_block_pair, range(n_tasks), threads, "Finding neighbours"))


def _new_tile() -> Float32s:
    """Scratch space for the bounds of four queries against one panel of rows."""
    return np.empty((4, PANEL_ROWS), np.float32)

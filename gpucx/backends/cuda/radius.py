"""Counts or lists the rows within a radius of each query.

The search is cut into tasks, each of some queries against one block of rows, which fit the memory
budget. radius.cu does the comparisons, on rows laid out in *panels* of 128. It decides most pairs
by float32 bounds on their distance (the *screen*), and only the rest in float64.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpucx.backends.arrays import batch_slices, offsets_from_counts
from gpucx.backends.cuda.bitmasks import allocate_bitmask, list_set_bits
from gpucx.backends.cuda.launch import Kernel, prefixed
from gpucx.backends.cuda.panels import PANEL, count_tiles, floor_to_panels, pack_panels
from gpucx.backends.cuda.screen import METRIC_TYPES
from gpucx.backends.cuda.search import IndexedRows, QueryBatch, RowBlock
from gpucx.backends.cuda.tree import queries_per_plan
from gpucx.backends.protocol import Queries
from gpucx.backends.types import Array, Floats, Indices
from gpucx.progress import track

MARK_WITHIN = {
    power: Kernel("radius.cu", "mark_within", (metric,)) for power, metric in METRIC_TYPES.items()
}


class _Task(NamedTuple):
    """Some queries to compare with one block of rows."""

    query_indices: Indices  # in the whole search
    queries: QueryBatch
    block: RowBlock
    packed_queries: dict[str, Any]  # see `_pack`
    packed_rows: dict[str, Any]


def count_within(
    budget: int, indexed: IndexedRows, queries: Queries, radii: Floats, row_radii: Floats | None
) -> Indices:
    """For each query i, the number of rows j nearer than ``radii[i] + row_radii[j]``."""
    result = np.zeros(len(queries), np.int64)
    for task in _make_tasks(budget, indexed, queries, radii, row_radii, max_pairs=np.inf):
        counts = indexed.card.xp.zeros(len(task.query_indices), np.int32)
        _run_task(indexed, task, counts, None)
        result[task.query_indices] += counts.get()
        del task  # free its arrays before the next task's are allocated
    return result


def list_within(
    budget: int, indexed: IndexedRows, queries: Queries, radii: Floats
) -> tuple[Indices, Indices]:
    """The rows nearer than each query's radius, as CSR offsets and sorted indices."""
    card = indexed.card
    matches = [np.empty(0, np.int64)]  # each is query << 32 | row, so that one sort orders both
    # Every pair may match, and a match takes four bytes. Allow those a quarter of the budget.
    for task in _make_tasks(budget, indexed, queries, radii, None, max_pairs=budget / 16):
        counts, bitmask = allocate_bitmask(card, len(task.query_indices), len(task.block.rows))
        _run_task(indexed, task, counts, bitmask)
        in_task, in_block = list_set_bits(card, counts, bitmask, task.block.order)
        matches.append(task.query_indices[in_task] << 32 | (in_block + task.block.span.start))
        del task, counts, bitmask  # free them before the next task's are allocated
    pairs = np.sort(np.concatenate(matches))
    offsets = offsets_from_counts(np.bincount(pairs >> 32, minlength=len(queries)))
    return offsets, pairs & 0xFFFFFFFF


def _make_tasks(
    budget: int,
    indexed: IndexedRows,
    queries: Queries,
    radii: Floats,
    row_radii: Floats | None,
    max_pairs: float,
) -> Iterator[_Task]:
    """Yield tasks of at most `max_pairs` pairs each, which together cover the search."""
    card = indexed.card
    max_block_rows = max_pairs / PANEL  # a task has room for at least one panel of queries
    tree = None
    if len(indexed.rows) <= max_block_rows:  # a tree needs all rows in one block
        tree = indexed.choose_tree(len(queries), budget)
    batch_spans = batch_slices(len(queries), indexed.batch_size(budget, result_bytes=4 * PANEL))
    for batch_span in track(batch_spans, len(batch_spans), "Searching within radii"):
        batch = indexed.upload_queries(queries[batch_span])
        query_indices = np.arange(batch_span.start, batch_span.stop)
        if tree:  # put nearby queries together, so that they skip the same panels
            order, _ = tree.sort_queries(batch.points)
            batch = batch.select(order)
            query_indices = query_indices[order.get()]
        packed_queries = _pack(indexed, batch.points, radii[query_indices])
        for block in indexed.blocks(queries.mask, budget, max_block_rows, tree):
            block_radii = None if row_radii is None else row_radii[block.span]
            packed_rows = _pack(indexed, block.rows, block_radii, block.order)
            n_rows = len(block.rows)
            max_queries = queries_per_plan(card, tree, n_rows, PANEL, budget, query_bytes=4)
            task_size = floor_to_panels(max_queries, max_pairs / n_rows)
            task_spans = batch_slices(len(query_indices), task_size)
            for span in track(task_spans, len(task_spans), "Comparing rows"):
                yield _Task(
                    query_indices[span],
                    batch.select(span),
                    block,
                    _slice_packed(packed_queries, span),
                    packed_rows,
                )
            del packed_rows  # free them before the next block is packed


def _pack(
    indexed: IndexedRows, rows: Array, radii: Floats | None, order: Array | None = None
) -> dict[str, Any]:
    """The arguments of `mark_within` that describe its queries or its rows, in this `order`."""
    card = indexed.card
    centred = indexed.screen.centre_rows(rows, order)
    device_radii = card.upload(radii, np.float64)
    if device_radii is not None and order is not None:
        device_radii = device_radii.take(order)
    return {
        "centred": pack_panels(card, centred.rows),
        "panels": pack_panels(card, rows, order),
        "biases": centred.biases,
        "margins": centred.margins,
        "radii": device_radii,
    }


def _slice_packed(packed: dict[str, Any], span: slice) -> dict[str, Any]:
    """The packed queries of a span, which must begin at the start of a panel."""
    panels = slice(span.start // PANEL, None)
    # A 1-d array has an entry for each query. The others have one for each panel.
    return {name: array[span if array.ndim == 1 else panels] for name, array in packed.items()}


def _run_task(indexed: IndexedRows, task: _Task, counts: Array, bitmask: Array | None) -> None:
    """Add each query's matches to `counts`, and set their bits in `bitmask` if there is one."""
    card = indexed.card
    # List the panels that each group of queries cannot skip, and divide those among launches.
    visits = task.block.plan_visits(
        card, task.queries, task.packed_queries["radii"], PANEL, task.packed_rows["radii"]
    )
    pair_cost = 2 * indexed.rows.shape[1] + 32
    n_launches, n_splits = visits.count_launches_and_splits(card, PANEL, pair_cost)
    for launch in track(range(n_launches), n_launches, "Screening rows"):
        MARK_WITHIN[indexed.metric.power](
            (count_tiles(len(counts), np.float32), n_splits),
            **prefixed("query", task.packed_queries),
            **prefixed("row", task.packed_rows),
            **indexed.column_arguments,
            screen_mismatch=indexed.screen.column_arguments["mismatch"],
            scale=indexed.screen.scale,
            **visits.launch_arguments(launch, n_launches, n_splits),
            **task.block.visibility_arguments(task.queries),
            counts=counts,
            bitmask=bitmask,
        )
        card.wait()

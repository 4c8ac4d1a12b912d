"""Searches on a Dask cluster. Every worker indexes all the rows, and answers some queries."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from math import ceil, sqrt
from typing import Any, NamedTuple

import numpy as np

from gpucx.backends.arrays import batch_slices, offsets_from_counts
from gpucx.backends.clock import backend_work
from gpucx.backends.dask.tasks import Workers, unchanged
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Backend, Graph, GroupMask, Index, Neighbors, Queries
from gpucx.backends.types import Floats, Indices


class DaskIndex(Index):
    """An index whose rows are sent to the workers once.

    `get_workers` is called for each search, since workers come and go. `host` computes lazy query
    rows, and `on_cpus` tells whether the workers use their CPUs.
    """

    def __init__(
        self,
        get_workers: Callable[[], Workers],
        rows: Floats,
        metric: Metric,
        host: Backend,
        on_cpus: Callable[[], bool],
    ) -> None:
        workers = get_workers()
        self._get_workers = get_workers
        self._settings = workers.settings
        self._host = host
        self._on_cpus = on_cpus
        self._n_rows, self._n_columns = rows.shape
        self._table = workers.broadcast(_build_index, rows, metric)

    @backend_work
    def nearest(self, queries: Queries, k: int, limits: Floats | None = None) -> Neighbors:
        settings = self._settings
        is_unrestricted = queries.mask is None and limits is None
        is_wide = self._n_columns >= settings.min_block_join_columns
        is_large = self._n_rows**2 * self._n_columns >= settings.min_block_join_work
        suits_blocks = is_unrestricted and is_wide and is_large
        if suits_blocks and queries.is_self_join(self._n_rows) and self._on_cpus():
            return self._join_blocks(k)
        shards = self._search_in_shards("nearest", queries, {"limits": limits}, k=k)
        return Neighbors(*map(np.concatenate, zip(*shards, strict=True)))

    @backend_work
    def count_within(
        self, queries: Queries, radii: Floats, row_radii: Floats | None = None
    ) -> Indices:
        return np.concatenate(
            self._search_in_shards("count_within", queries, {"radii": radii}, row_radii=row_radii)
        )

    @backend_work
    def list_within(self, queries: Queries, radii: Floats) -> tuple[Indices, Indices]:
        shards = self._search_in_shards("list_within", queries, {"radii": radii})
        counts = np.concatenate([np.diff(offsets) for offsets, _ in shards])
        return offsets_from_counts(counts), np.concatenate([rows for _, rows in shards])

    @backend_work
    def proximity_edges(self, members: Indices, graph: Graph) -> Indices:
        members = np.sort(members)
        workers = self._get_workers()
        tasks = [(members[shard], graph) for shard in self._shards(workers, len(members))]
        return np.concatenate(list(workers.map(_edges, tasks, [self._table], "Building the graph")))

    def _shards(self, workers: Workers, n_queries: int) -> list[slice]:
        return workers.shards(n_queries, work_per_item=self._n_rows * self._n_columns)

    def _join_blocks(self, k: int) -> Neighbors:
        """Every row's k nearest, with a task for each pair of blocks of rows.

        This computes each distance once, where sharding the queries would compute it for both of
        its rows. Each block is searched within itself first. That bounds every row's k-th distance,
        so that the searches of the other blocks have few candidates to rank.
        """
        workers = self._get_workers()
        n_blocks = 4 * ceil(sqrt(workers.count / 2))  # about four pairs for each worker
        max_block_rows = sqrt(self._settings.max_task_work / self._n_columns)
        blocks = batch_slices(self._n_rows, ceil(min(self._n_rows / n_blocks, max_block_rows)))

        tasks: list[tuple] = [((block,), k, None) for block in blocks]
        within_blocks = workers.map(_join, tasks, [self._table], "Searching")
        best = Neighbors(*map(np.concatenate, zip(*within_blocks, strict=True)))

        pairs = list(combinations(blocks, 2))
        limits = best.sums[:, -1].copy()  # a sum is a distance before any square root
        tasks = [(pair, k, [limits[block] for block in pair]) for pair in pairs]
        across_blocks = workers.map(_join, tasks, [self._table], "Searching")
        for pair, result in zip(pairs, across_blocks, strict=True):
            _merge(best, np.r_[pair], result)
        return best

    def _search_in_shards(
        self, method: str, queries: Queries, per_query: dict[str, Any], **shared: Any
    ) -> list:
        """Call an `Index` method on each shard of the queries.

        The `per_query` arguments are cut up with the queries. The `shared` ones and the rows'
        groups, which may be as long as the table, travel only once.
        """
        if queries.points is not None:
            queries = replace(queries, points=self._host.asarray(queries.points))
        row_groups = None
        if queries.mask is not None:
            row_groups = queries.mask.rows
            # Empty them in the tasks. `_search` puts them back on the worker.
            queries = replace(queries, mask=replace(queries.mask, rows=row_groups[:0]))
        workers = self._get_workers()
        given = {name: values for name, values in per_query.items() if values is not None}
        tasks = [
            (queries[shard], {name: values[shard] for name, values in given.items()})
            for shard in self._shards(workers, len(queries))
        ]
        broadcasts = [self._table, workers.broadcast(unchanged, method, row_groups, shared)]
        return list(workers.map(_search, tasks, broadcasts, "Searching"))


def _merge(best: Neighbors, rows: Indices, found: Neighbors) -> None:
    """Update the best neighbours of these rows with those that were found for them."""
    sums = np.hstack([best.sums[rows], found.sums])
    indices = np.hstack([best.indices[rows], found.indices])
    nearest = np.lexsort((indices, sums))[:, : best.sums.shape[1]]
    best.sums[rows] = np.take_along_axis(sums, nearest, axis=1)
    best.indices[rows] = np.take_along_axis(indices, nearest, axis=1)


# What follows runs on the workers.


class _WorkerTable(NamedTuple):
    search: Index
    rows: Floats
    metric: Metric


def _build_index(backend: Backend, rows: Floats, metric: Metric) -> tuple[_WorkerTable]:
    return (_WorkerTable(backend.index(rows, metric), rows, metric),)


def _join(backend: Backend, task: tuple, table: _WorkerTable) -> Neighbors:
    """Each row's nearest within its block if there is one block, or in the other if two."""
    blocks, k, limits = task
    rows = np.r_[blocks]
    side = (rows >= blocks[0].stop).astype(np.int64)
    mask = GroupMask(side, side, same=False) if len(blocks) > 1 else None
    index = backend.index(table.rows[rows], table.metric)
    queries = Queries(np.arange(len(rows)), mask=mask)
    sums, indices = index.nearest(queries, k, np.concatenate(limits) if limits else None)
    return Neighbors(sums, np.where(indices < 0, -1, rows[indices]))


def _edges(backend: Backend, task: tuple[Indices, Graph], table: _WorkerTable) -> Indices:
    return table.search.proximity_edges(*task)


def _search(
    backend: Backend,
    task: tuple,
    table: _WorkerTable,
    method: str,
    row_groups: Indices,
    shared: dict,
) -> Any:
    """Call the `Index` method of this name on one shard of the queries."""
    queries, per_query = task
    if queries.mask is not None:
        queries = replace(queries, mask=replace(queries.mask, rows=row_groups))
    return getattr(table.search, method)(queries, **per_query, **shared)

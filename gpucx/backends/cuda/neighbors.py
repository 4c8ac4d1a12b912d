"""Exact k nearest neighbours: screen, settle, and search again wherever that left doubt."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpucx.backends.arrays import ceil_div, spans
from gpucx.backends.cuda.launch import THREADS, WARPS, Kernel, c_type
from gpucx.backends.cuda.panels import PANEL
from gpucx.backends.cuda.screen import NORMS
from gpucx.backends.cuda.search import Batch, Block, IndexedRows
from gpucx.backends.cuda.shortlists import SHORTLIST, Direct, Half, Lister, Single
from gpucx.backends.cuda.tensor import tensor_fault
from gpucx.backends.cuda.tree import Tree, Visits, queries_to_plan, visit_all
from gpucx.backends.protocol import Array, Floats, GroupMask, Neighbors, Queries
from gpucx.progress import track

SETTLE = {
    (real, power): Kernel("neighbors.cu", "settle", (real, NORMS[power]))
    for real, power in SHORTLIST
}
DELIVER = Kernel("neighbors.cu", "deliver")

TENSOR_TERMS = 2**32  # smaller searches are over before the tensor cores are tested
_SAMPLED_ONE_IN = 128

Plan = Callable[[slice, int], Visits]  # for these queries, in tiles of this size


class Attempt(NamedTuple):
    lister: type[Lister]
    size: int  # of a shortlist


class Pending(NamedTuple):
    """Queries on the device, and what is known of their neighbours. See `settle`."""

    points: Array
    selves: Array | None
    groups: Array | None
    limits: Array
    sums: Array
    neighbors: Array
    doubts: Array

    def part(self, span: slice) -> "Pending":
        return Pending._make(None if array is None else array[span] for array in self)


def nearest(
    budget: int,
    indexed: IndexedRows,
    queries: Queries,
    k: int,
    limits: Floats | None,
    resident: bool = False,
) -> Neighbors:
    count, (rows, columns), metric = len(queries), indexed.rows.shape, indexed.metric
    short, long = (min(size, rows + 1) for size in (k + 8 + k // 4, 2 * k + 120))
    # The longer shortlist gets past most ties, which spares the slower listers.
    attempts = [Attempt(Single, short), Attempt(Single, long), Attempt(Direct, k)]
    large = metric.power == 2 and not metric.nominal and count * rows * columns >= TENSOR_TERMS
    if large and not tensor_fault(indexed.card, columns):
        attempts[:1] = Attempt(Half, short), Attempt(Half, long)

    search = _Search(indexed, queries.mask, k, budget, indexed.tree_for(count, budget))
    stays = resident and 16 * count * k <= budget / 4
    xp = indexed.card.xp if stays else np
    result = Neighbors(xp.empty((count, k)), xp.empty((count, k), np.int64))
    batches = spans(count, indexed.batch_size(budget, 40 * k, 2**24))
    for part in track(batches, len(batches), "Finding neighbours"):
        found = search.answer(queries[part], None if limits is None else limits[part], attempts)
        for batch, whole in zip(found, result, strict=True):
            if stays:
                whole[part] = batch
            else:
                batch.get(out=whole[part])
    return result


@dataclass(frozen=True)
class _Search:
    indexed: IndexedRows
    mask: GroupMask | None
    k: int
    budget: int
    tree: Tree | None

    def answer(
        self, queries: Queries, limits: Floats | None, attempts: list[Attempt]
    ) -> list[Array]:
        """The sums and neighbours of one batch, on the device."""
        card, xp, shape = self.indexed.card, self.indexed.card.xp, (len(queries), self.k)
        limits = xp.full(len(queries), np.inf) if limits is None else card.upload(limits, "f8")
        asked, order = (*self.indexed.batch(queries), limits), None
        if tree := self.tree:
            homes = tree.homes(asked[0])
            order = homes.argsort()
            pending, homes = self._start(asked, order), homes.take(order)
            # These scans only lower the limits. A mask may hide all the rows around a query.
            first = attempts[0]._replace(size=self.k)
            self._scan(pending, first, lambda span, size: tree.visit_homes(homes[span], size))
            if self.mask is not None:
                self._scan(pending, first, self._visit_sample)
        else:
            pending = self._start(asked, None)
        del asked
        self._prove(pending, attempts)
        sums, neighbors = xp.empty(shape), xp.empty(shape, np.int64)
        DELIVER(
            (ceil_div(sums.size, THREADS),),
            sums=pending.sums,
            neighbors=pending.neighbors,
            queries=len(queries),
            k=self.k,
            order=order,
            sums_out=sums,
            neighbors_out=neighbors,
        )
        return [sums, neighbors]

    def _start(self, asked: tuple[Array, ...], picks: Array | None) -> Pending:
        """A fresh search for these points, selves, groups and limits, or for some of them."""
        xp = self.indexed.card.xp
        points, selves, groups, limits = (
            array if array is None or picks is None else array.take(picks, axis=0)
            for array in asked
        )
        shape = len(points), self.k
        answers = xp.empty(shape), xp.empty(shape, np.int32), xp.empty(len(points), np.int32)
        return Pending(points, selves, groups, limits, *answers)

    def _prove(self, pending: Pending, attempts: list[Attempt]) -> None:
        """Make each attempt in turn, on the queries that are still in doubt."""
        self._scan(pending, attempts[0])
        for attempt in attempts[1:]:
            doubtful = np.flatnonzero(pending.doubts.get())
            if not len(doubtful):
                return
            picks = self.indexed.card.upload(doubtful)
            again = self._start(pending[:4], picks)
            self._scan(again, attempt)
            for whole, part in zip(pending[3:], again[3:], strict=True):
                whole[picks] = part

    def _scan(self, pending: Pending, attempt: Attempt, plan: Plan | None = None) -> None:
        """Search afresh: every row that could matter, or only those that a `plan` lists."""
        indexed, lister = self.indexed, attempt.lister(self.indexed)
        card, size = indexed.card, lister.tile_size
        bytes_each = 12 * attempt.size + lister.scratch_bytes
        for block in indexed.blocks(self.mask, self.budget, tree=self.tree):
            prepared = lister.prepare(block.rows, block.order)
            at_once = queries_to_plan(card, len(block.rows), size, self.budget, bytes_each)
            todo = spans(len(pending.points), at_once)
            for span in track(todo, len(todo), "Comparing rows"):
                own = pending.part(span)
                if plan:
                    visits = plan(span, size)
                else:
                    # Only a tree reads the radii, so without one no launch is spent on them.
                    radii = indexed.metric.lengths(own.limits) if self.tree else own.limits
                    visits = block.visits(card, Batch(*own[:3]), radii, size)
                self._visit(own, lister, attempt.size, block, prepared, visits)
            del prepared  # before the next block's are made

    def _visit_sample(self, queries: slice, tile_size: int) -> Visits:
        tiles = ceil_div(queries.stop - queries.start, tile_size)
        return visit_all(self.indexed.card, len(self.indexed.rows), tiles, _SAMPLED_ONE_IN)

    def _visit(
        self, own: Pending, lister: Lister, size: int, block: Block, prepared: Any, visits: Visits
    ) -> None:
        """Shortlist and settle, in as many rounds as keep each launch short."""
        indexed, card, count = self.indexed, self.indexed.card, len(own.points)
        rounds, splits = visits.rounds_and_splits(
            card, lister.tile_size, lister.instructions + size / 8, max(PANEL, 16 * size)
        )
        fitting = self.budget // 8 // (count * (12 * size + lister.scratch_bytes))
        splits = max(1, min(splits, fitting))
        asking = lister.prepare(own.points)
        shared = {
            "query_lows": asking[1],
            "query_blurs": asking[2],
            "unit": lister.unit,
            "limits": own.limits,
            "keys": card.xp.empty((splits, count, size), lister.dtype),
            "listed": card.xp.empty((splits, count, size), np.int32),
            "size": size,
        }
        visibility = block.visibility(Batch(*own[:3]))
        for round_ in track(range(rounds), rounds, "Screening"):
            shares = visits.arguments(round_ * splits, rounds * splits)
            lister.shortlist(asking, prepared, **shares, **visibility, **shared)
            SETTLE[c_type(lister.dtype), indexed.metric.power](
                (ceil_div(count, WARPS),),
                points=own.points,
                block=block.rows,
                queries=count,
                **indexed.columns,
                first_row=block.span.start,
                fresh=block.span.start == round_ == 0,
                **shared,
                splits=splits,
                sums=own.sums,
                neighbors=own.neighbors,
                k=self.k,
                doubts=own.doubts,
            )
            card.wait()

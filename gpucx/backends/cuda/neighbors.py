"""Exact k nearest neighbours: screen, settle, and search again wherever that left doubt."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpucx.backends.arrays import ceil_div, spans
from gpucx.backends.cuda import mirror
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
# Testing each sum for both of its rows pays only beside this many columns of products, and if the
# tree leaves more of the panels than a sample and half of the pairs would cost.
MIRROR_COLUMNS, MIRROR_SHARE = 256, 0.8
_JUDGED_TILES = 16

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

    def part(self, picks: slice | Array) -> "Pending":
        return Pending._make(None if array is None else array[picks] for array in self)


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
        mirrored = False
        if tree := self.tree:
            self_join = queries.is_self_join(len(self.indexed.rows))
            order, homes = tree.line_up_rows() if self_join else tree.line_up(asked[0])
            pending = self._start(asked, order)
            self._lower_limits(pending, attempts[0].lister, tree, homes)
            mirrored = self_join and attempts[0].lister is Half and self._mirror_pays(pending, tree)
        else:
            pending = self._start(asked, None)
        del asked
        if mirrored:
            self._scan_mirrored(pending, attempts[0].size)
        else:
            self._scan(pending, attempts[0].lister(self.indexed), attempts[0].size)
        self._retry(pending, attempts[1:])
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

    def _lower_limits(self, pending: Pending, kind: type[Lister], tree: Tree, homes: Array) -> None:
        """To the k-th sum around each query's home, and in a sample if a mask may hide that."""
        lister = kind(self.indexed)
        self._scan(pending, lister, self.k, lambda span, size: tree.visit_homes(homes[span], size))
        if self.mask is not None:
            self._scan(pending, lister, self.k, partial(self._visit_sample, _SAMPLED_ONE_IN))

    def _mirror_pays(self, pending: Pending, tree: Tree) -> bool:
        """Whether this self-join is wide, has room for inboxes, and is hardly pruned."""
        card, (count, columns) = self.indexed.card, self.indexed.rows.shape
        if columns < MIRROR_COLUMNS or 8 * count * mirror.inbox_size(self.k) > self.budget / 4:
            return False
        size = Half(self.indexed).tile_size
        tiles = np.arange(count) // size
        judged = np.flatnonzero(tiles % ceil_div(count, size * _JUDGED_TILES) == 0)
        own = pending.part(card.upload(judged))
        (block,) = self.indexed.blocks(self.mask, self.budget, tree=tree)
        visits = block.visits(card, Batch(*own[:3]), self.indexed.metric.lengths(own.limits), size)
        return visits.lengths.mean() >= MIRROR_SHARE * visits.pitch

    def _scan_mirrored(self, pending: Pending, size: int) -> None:
        """Search afresh, computing each pair of a self-join once."""
        indexed, card = self.indexed, self.indexed.card
        sample = partial(self._visit_sample, mirror.SAMPLED_ONE_IN)
        self._scan(pending, Half(indexed), self.k, sample)
        lister = mirror.Mirrored(indexed, pending.limits, self.k)
        self._scan(pending, lister, size, lister.visit_later)
        exact_sum = Direct(indexed).instructions
        for span in spans(
            len(pending.points), card.per_launch(mirror.inbox_size(self.k) * exact_sum)
        ):
            own = pending.part(span)
            inboxes = _shortlists(own, lister, lister.prepare(own.points), *lister.inboxes(span))
            self._settle(own, inboxes, indexed.rows, 0, fresh=False)

    def _retry(self, pending: Pending, attempts: list[Attempt]) -> None:
        """Make each attempt in turn, on the queries that are still in doubt."""
        for attempt in attempts:
            doubtful = np.flatnonzero(pending.doubts.get())
            if not len(doubtful):
                return
            picks = self.indexed.card.upload(doubtful)
            again = self._start(pending[:4], picks)
            self._scan(again, attempt.lister(self.indexed), attempt.size)
            for whole, part in zip(pending[3:], again[3:], strict=True):
                whole[picks] = part

    def _scan(self, pending: Pending, lister: Lister, size: int, plan: Plan | None = None) -> None:
        """Search afresh: every row that could matter, or only those that a `plan` lists."""
        indexed, card, tile_size = self.indexed, self.indexed.card, lister.tile_size
        bytes_each = 12 * size + lister.scratch_bytes
        for block in indexed.blocks(self.mask, self.budget, tree=self.tree):
            prepared = lister.prepare(block.rows, block.order)
            at_once = queries_to_plan(card, len(block.rows), tile_size, self.budget, bytes_each)
            todo = spans(len(pending.points), at_once)
            for span in track(todo, len(todo), "Comparing rows"):
                own = pending.part(span)
                if plan:
                    visits = plan(span, tile_size)
                else:
                    # Only a tree reads the radii, so without one no launch is spent on them.
                    radii = indexed.metric.lengths(own.limits) if self.tree else own.limits
                    visits = block.visits(card, Batch(*own[:3]), radii, tile_size)
                self._visit(own, lister, size, block, prepared, visits)
            del prepared  # before the next block's are made

    def _visit_sample(self, one_in: int, queries: slice, tile_size: int) -> Visits:
        tiles = ceil_div(queries.stop - queries.start, tile_size)
        return visit_all(self.indexed.card, len(self.indexed.rows), tiles, one_in)

    def _visit(
        self, own: Pending, lister: Lister, size: int, block: Block, prepared: Any, visits: Visits
    ) -> None:
        """Shortlist and settle, in as many rounds as keep each launch short."""
        card, count = self.indexed.card, len(own.points)
        rounds, splits = visits.rounds_and_splits(
            card, lister.tile_size, lister.instructions + size / 8, max(PANEL, 16 * size)
        )
        fitting = self.budget // 8 // (count * (12 * size + lister.scratch_bytes))
        splits = max(1, min(splits, fitting))
        asking = lister.prepare(own.points)
        keys = card.xp.empty((splits, count, size), lister.dtype)
        shortlists = _shortlists(own, lister, asking, keys, card.xp.empty(keys.shape, np.int32))
        visibility, first_row = block.visibility(Batch(*own[:3])), block.span.start
        for round_ in track(range(rounds), rounds, "Screening"):
            shares = visits.arguments(round_ * splits, rounds * splits)
            lister.shortlist(asking, prepared, **shares, **visibility, **shortlists)
            self._settle(own, shortlists, block.rows, first_row, fresh=first_row == round_ == 0)

    def _settle(
        self, own: Pending, shortlists: dict[str, Any], rows: Array, first_row: int, *, fresh: bool
    ) -> None:
        indexed, keys = self.indexed, shortlists["keys"]
        SETTLE[c_type(keys.dtype), indexed.metric.power](
            (ceil_div(len(own.points), WARPS),),
            points=own.points,
            block=rows,
            queries=len(own.points),
            **indexed.columns,
            first_row=first_row,
            fresh=fresh,
            **shortlists,
            splits=len(keys),
            sums=own.sums,
            neighbors=own.neighbors,
            k=self.k,
            doubts=own.doubts,
        )
        indexed.card.wait()


def _shortlists(
    own: Pending, lister: Lister, asking: Any, keys: Array, listed: Array
) -> dict[str, Any]:
    """The arguments by which one kernel fills shortlists and `settle` reads them."""
    return {
        "query_lows": asking[1],
        "query_blurs": asking[2],
        "unit": lister.unit,
        "limits": own.limits,
        "keys": keys,
        "listed": listed,
        "size": keys.shape[2],
    }

"""What the neighbour and radius searches share: memory management, and the choice of a tree.

Queries are uploaded in batches. Each batch is compared with the rows one block at a time, so the
rows need not fit on the GPU. If they fit in one block, a large search is pruned by a k-d tree.

The kernels compare a *tile* of queries with a *panel* of 128 rows, by cheap bounds that need the
rows centred and scaled (the *screen*). A *plan* lists the panels that each tile must visit. For
wide rows, the tree may be built on *sketches*, their projections on a few principal directions.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpucx.backends.arrays import batch_slices, ceil_div, on_device
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.panels import floor_to_panels
from gpucx.backends.cuda.screen import Screen
from gpucx.backends.cuda.sketches import SKETCH_WIDTH, SketchTree, find_sketch_directions
from gpucx.backends.cuda.tensor import tensor_core_problem
from gpucx.backends.cuda.tree import DeviceMask, Tree, VisitLists, plan_full_scan
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import GroupMask, Queries
from gpucx.backends.rows import Rows
from gpucx.backends.types import Array, Floats
from gpucx.progress import track


class QueryBatch(NamedTuple):
    """Queries on the device."""

    points: Array
    self_indices: Array | None  # each query's own row, if the queries are rows of the index
    groups: Array | None  # if the search has a group mask

    def select(self, indices: slice | Array) -> "QueryBatch":
        return QueryBatch._make(None if array is None else array[indices] for array in self)


class RowBlock(NamedTuple):
    """Consecutive rows on the device. With a `tree`, the kernels take them in the tree's order."""

    span: slice  # of all the rows
    rows: Array  # in their original order
    tree: Tree | None
    groups: Array | None  # in the order that the kernels take, if the search has a group mask
    same_group: bool  # whether that mask allows a query's own group, or the others

    @property
    def order(self) -> Array | None:
        return None if self.tree is None else self.tree.order

    def plan_visits(
        self,
        card: Card,
        queries: QueryBatch,
        radii: Array,
        tile_size: int,
        row_radii: Array | None = None,
    ) -> VisitLists:
        """The panels that each tile of queries must visit to find the rows within these radii."""
        if self.tree is None:
            return plan_full_scan(card, len(self.rows), ceil_div(len(radii), tile_size))
        mask = DeviceMask(queries.groups, self.groups, self.same_group)
        return self.tree.plan_within(queries.points, radii, tile_size, mask, row_radii)

    def visibility_arguments(self, queries: QueryBatch) -> dict[str, Any]:
        """The kernel arguments that make up `Visibility` in visibility.cuh."""
        return {
            "n_queries": len(queries.points),
            "n_rows": len(self.rows),
            "first_row": self.span.start,
            "row_indices": self.order,
            "self_indices": queries.self_indices,
            "query_groups": queries.groups,
            "row_groups": self.groups,
            "same_group": self.same_group,
        }


@dataclass
class IndexedRows:
    """The rows to search, with the screen and the trees that are built for them on first use."""

    card: Card
    rows: Rows  # on the device if they fit, or else on the host or computed on demand
    metric: Metric
    _sketch_tree: SketchTree | None = field(default=None, init=False)

    @cached_property
    def screen(self) -> Screen:
        return Screen(self.card, self.rows, self.metric)

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.card, self.rows, self.screen)

    @cached_property
    def _sketch_directions(self) -> Floats | None:
        if tensor_core_problem(self.card, SKETCH_WIDTH):
            return None
        return find_sketch_directions(self.rows, self.card.settings)

    def sketch_tree(self, budget: int) -> SketchTree | None:
        """A tree on the sketches, or None if they fit the rows badly or tensor cores are off."""
        if self._sketch_directions is None:
            return None
        # The rows take up to half of the budget, the queries a quarter and the plans an eighth.
        spare_bytes = budget // 8
        if self._sketch_tree is None:
            self._sketch_tree = SketchTree(
                self.card, self.rows, self.screen, self._sketch_directions, spare_bytes
            )
        return self._sketch_tree.with_spare_bytes(spare_bytes)

    @property
    def is_numeric_euclidean(self) -> bool:
        """Whether distances follow from dot products, as tensor cores and sketches require."""
        return self.metric.power == 2 and not self.metric.nominal

    @property
    def column_arguments(self) -> dict[str, Any]:
        """The kernel arguments that make up `Columns` in sums.cuh, for exact distances."""
        n_columns = self.rows.shape[1]
        return {
            "n_columns": n_columns,
            "n_numeric": n_columns - self.metric.nominal,
            "mismatch": self.metric.mismatch,
        }

    @property
    def row_bytes(self) -> int:
        """The device memory of a row or a query: in float64 and float32, each also as panels."""
        return 24 * self.rows.shape[1] + 128

    def fits_one_block(self, budget: int) -> bool:
        return on_device(self.rows) and len(self.rows) * self.row_bytes <= budget / 2

    def choose_tree(self, n_queries: int, budget: int) -> Tree | None:
        """The tree that should prune a search of this many queries, or None if none would pay."""
        settings = self.card.settings
        n_rows, n_columns = self.rows.shape
        if (
            n_queries < settings.min_tree_queries
            or self.metric.nominal == n_columns
            or not self.fits_one_block(budget)
        ):
            return None
        min_multiply_adds = settings.min_sketch_multiply_adds * self.card.multiprocessors
        sketching_pays = (
            self.is_numeric_euclidean
            and n_columns >= settings.min_sketch_columns
            and n_rows >= settings.min_sketch_rows
            and n_queries * n_rows * n_columns >= min_multiply_adds
        )
        if sketching_pays and (sketch_tree := self.sketch_tree(budget)):
            return sketch_tree
        return self.tree if n_rows >= settings.min_tree_rows else None

    def batch_size(self, budget: int, result_bytes: int) -> int:
        """How many queries to upload at a time, if the result of each takes this many bytes."""
        n_fitting = budget / 4 / (self.row_bytes + result_bytes)
        return floor_to_panels(n_fitting, self.card.settings.max_batch_queries)

    def upload_queries(self, queries: Queries) -> QueryBatch:
        """Put queries on the device. They are new points, or else `members` of the rows."""
        card = self.card
        self_indices = card.upload(queries.members, np.int32)
        if self_indices is None:
            points = queries.points
        elif on_device(self.rows):
            points = self.rows.take(self_indices, axis=0)
        else:
            points = self.rows[queries.members]
        groups = None if queries.mask is None else card.upload(queries.mask.queries, np.int64)
        return QueryBatch(card.upload(points), self_indices, groups)

    def blocks(
        self,
        mask: GroupMask | None,
        budget: int,
        max_rows: float = np.inf,
        tree: Tree | None = None,
    ) -> Iterator[RowBlock]:
        """Yield all rows in blocks of at most `max_rows`. With a `tree` they must fit one block."""
        card = self.card
        n_rows = len(self.rows)
        if not self.fits_one_block(budget):
            # A block is uploaded while the previous one is still in memory, so each gets less.
            max_rows = min(max_rows, budget / 6 / self.row_bytes)
        block_size = n_rows if max_rows >= n_rows else floor_to_panels(max_rows)
        block_spans = batch_slices(n_rows, block_size)
        same_group = mask is not None and bool(mask.same)
        for span in track(block_spans, len(block_spans), "Scanning rows"):
            groups = None if mask is None else card.upload(mask.rows[span], np.int64)
            if groups is not None and tree is not None:
                groups = groups.take(tree.order)
            yield RowBlock(span, card.upload(self.rows[span]), tree, groups, same_group)
            card.wait()

"""What all searches share: queries go to the device in batches, and rows pass by in blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpucx.backends.arrays import ceil_div, on_device, spans
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.panels import whole_panels
from gpucx.backends.cuda.screen import Screen
from gpucx.backends.cuda.sketches import SKETCH_WIDTH, SketchTree, leading_directions
from gpucx.backends.cuda.tensor import tensor_fault
from gpucx.backends.cuda.tree import DeviceMask, Tree, Visits, visit_all
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Array, GroupMask, Queries
from gpucx.backends.rows import Rows
from gpucx.progress import track

# Smaller searches are over before the tree is built.
TREE_ROWS, TREE_QUERIES = 2**16, 2**13
# Sketches that prune nothing add at most an eighth to the products of this many columns, and the
# search around each query's home as much again to those of this many rows.
SKETCH_ROWS, SKETCH_COLUMNS = 2**15, 8 * SKETCH_WIDTH
SKETCH_TERMS = 2**36  # for each multiprocessor, to outweigh finding the directions on the host


class Batch(NamedTuple):
    """Queries on the device."""

    points: Array
    selves: Array | None
    groups: Array | None

    def part(self, picks: slice | Array) -> "Batch":
        return Batch._make(None if array is None else array[picks] for array in self)


class Block(NamedTuple):
    """Consecutive rows on the device, to be taken as they lie or in the order of a `tree`."""

    span: slice
    rows: Array
    tree: Tree | None
    groups: Array | None
    same: bool

    @property
    def order(self) -> Array | None:
        return None if self.tree is None else self.tree.order

    def visits(
        self, card: Card, batch: Batch, radii: Array, tile_size: int, row_radii: Array | None = None
    ) -> Visits:
        """The panels that each tile of queries must visit to find the rows within these radii."""
        if self.tree is None:
            return visit_all(card, len(self.rows), ceil_div(len(radii), tile_size))
        mask = DeviceMask(batch.groups, self.groups, self.same)
        return self.tree.visit_within(batch.points, radii, tile_size, mask, row_radii)

    def visibility(self, batch: Batch) -> dict[str, Any]:
        """The fields of `Visibility` in visibility.cuh."""
        return {
            "queries": len(batch.points),
            "rows": len(self.rows),
            "first_row": self.span.start,
            "row_numbers": self.order,
            "selves": batch.selves,
            "query_groups": batch.groups,
            "row_groups": self.groups,
            "same": self.same,
        }


@dataclass(frozen=True)
class IndexedRows:
    """The rows of an index: on the device if they fit, else on the host or lazy."""

    card: Card
    rows: Rows
    metric: Metric

    @cached_property
    def screen(self) -> Screen:
        return Screen(self.card, self.rows, self.metric)

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.card, self.rows, self.screen)

    @cached_property
    def sketch_tree(self) -> SketchTree | None:
        """None if the rows have too many directions, or the card no sound tensor cores."""
        if tensor_fault(self.card, SKETCH_WIDTH):
            return None
        directions = leading_directions(self.rows)
        if directions is None:
            return None
        return SketchTree(self.card, self.rows, self.screen, directions)

    @property
    def columns(self) -> dict[str, Any]:
        """The fields of `Columns` in sums.cuh, for the defining sum."""
        count, metric = self.rows.shape[1], self.metric
        return {"columns": count, "numeric": count - metric.nominal, "mismatch": metric.mismatch}

    @property
    def row_bytes(self) -> int:
        """What a row or a query takes on the device: itself, centred, and as panels."""
        return 24 * self.rows.shape[1] + 128

    def make_one_block(self, budget: int) -> bool:
        return on_device(self.rows) and len(self.rows) * self.row_bytes <= budget / 2

    def tree_for(self, queries: int, budget: int) -> Tree | None:
        """A tree, if a search of this many queries should be pruned."""
        (rows, columns), metric = self.rows.shape, self.metric
        if queries < TREE_QUERIES or metric.nominal == columns or not self.make_one_block(budget):
            return None
        wide = metric.power == 2 and not metric.nominal and columns >= SKETCH_COLUMNS
        large = queries * rows * columns >= SKETCH_TERMS * self.card.multiprocessors
        if wide and large and rows >= SKETCH_ROWS and self.sketch_tree:
            return self.sketch_tree
        return self.tree if rows >= TREE_ROWS else None

    def batch_size(self, budget: int, bytes_each: int, most: float) -> int:
        """How many queries to take at a time, if each needs this many bytes for its answer."""
        return whole_panels(budget / 4 / (self.row_bytes + bytes_each), most)

    def batch(self, queries: Queries) -> Batch:
        card, points = self.card, queries.points
        selves = card.upload(queries.members, np.int32)
        if selves is not None:
            resident = on_device(self.rows)
            points = self.rows.take(selves, axis=0) if resident else self.rows[queries.members]
        groups = None if queries.mask is None else card.upload(queries.mask.queries, np.int64)
        return Batch(card.upload(points), selves, groups)

    def blocks(
        self, mask: GroupMask | None, budget: int, most: float = np.inf, tree: Tree | None = None
    ) -> Iterator[Block]:
        """All rows, `most` at a time or fewer. With a `tree` they must `make_one_block`."""
        card, count = self.card, len(self.rows)
        # A block is uploaded while the previous one is still in memory.
        fitting = np.inf if self.make_one_block(budget) else budget / 6 / self.row_bytes
        todo = spans(count, count if min(fitting, most) >= count else whole_panels(fitting, most))
        for span in track(todo, len(todo), "Scanning rows"):
            groups = None if mask is None else card.upload(mask.rows[span], np.int64)
            if groups is not None and tree is not None:
                groups = groups.take(tree.order)
            same = mask is not None and bool(mask.same)
            yield Block(span, card.upload(self.rows[span]), tree, groups, same)
            card.wait()

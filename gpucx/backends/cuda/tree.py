"""Prunes searches with a k-d tree, by listing the panels that each tile of queries must visit.

A *panel* is 128 rows, and a *tile* is the queries of one thread block. The tree sorts the rows so
that each panel is compact, and keeps a bounding box for each panel and for each *branch* of 32
panels. A query's *home* is the panel nearest to it. Sorting the queries by home makes the tiles
compact too. tree.cu has the kernels.
"""

from math import gcd
from typing import Any, NamedTuple, Self

import numpy as np

from gpucx.backends.arrays import batch_slices, ceil_div
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import MAX_GRID_Y, THREADS, WARPS, Kernel, c_type
from gpucx.backends.cuda.panels import PANEL
from gpucx.backends.cuda.screen import Screen
from gpucx.backends.types import Array, Indices

PROJECT = Kernel("tree.cu", "project")
SPLIT_KEYS = Kernel("tree.cu", "split_keys")
FIND_BOXES = Kernel("tree.cu", "find_boxes")
FIND_PANEL_RANGES = {
    name: Kernel("tree.cu", "find_panel_ranges", (name,)) for name in ("i64", "double")
}
FIND_HOMES = Kernel("tree.cu", "find_homes")
PAD_RADII = Kernel("tree.cu", "pad_radii")
PLAN_VISITS = Kernel("tree.cu", "plan_visits")

_PANELS_PER_BRANCH = 32  # BRANCH in tree.cu
_MAX_TREE_COLUMNS = 16  # 4 * MAX_QUADS in tree.cu
_BOX_TEST_COST = 6 * _MAX_TREE_COLUMNS  # in float32 instructions


class VisitLists(NamedTuple):
    """For each tile of queries, the panels that it must visit."""

    panels: Array  # (tiles, pitch), or one list for all tiles if the pitch is 0
    counts: Array  # (tiles,) how many of its list's entries each tile visits
    pitch: int  # the distance between the starts of two lists
    host_counts: Indices  # a copy of `counts`

    @classmethod
    def from_device(cls, panels: Array, counts: Array) -> Self:
        """The lists that a kernel has filled, one for each tile."""
        return cls(panels, counts, panels.shape[1], counts.get().astype(np.int64))

    @classmethod
    def from_prefixes(cls, card: Card, panels: Indices, counts: Indices) -> Self:
        """Lists in which tile t visits ``panels[:counts[t]]``."""
        both = card.upload(np.append(panels, counts), np.int32)
        return cls(both[: len(panels)], both[len(panels) :], 0, counts)

    def count_launches_and_splits(
        self, card: Card, tile_size: int, pair_cost: float, min_split_rows: int = PANEL
    ) -> tuple[int, int]:
        """Divide the visits into (launches, splits).

        There are enough launches to keep each one short. Within a launch, a tile's list is shared
        among `splits` thread blocks, so that a few long lists still keep the GPU busy.
        """
        n_visits = max(1, int(self.host_counts.sum()))
        longest = int(self.host_counts.max())
        n_launches = ceil_div(n_visits * tile_size * PANEL, card.items_per_launch(pair_cost))
        # Split the longest list until its blocks are no slower than the rest, but keep them long.
        balanced_splits = card.full_grid * longest // n_visits
        max_splits = longest * PANEL // n_launches // min_split_rows
        return n_launches, max(1, min(balanced_splits, max_splits, MAX_GRID_Y))

    def launch_arguments(self, launch: int, n_launches: int, n_splits: int) -> dict[str, Any]:
        """The kernel arguments that make up `VisitLists` in visibility.cuh, for one launch."""
        return {
            "visits": self.panels,
            "visit_counts": self.counts,
            "pitch": self.pitch,
            "first_split": launch * n_splits,
            "n_splits": n_launches * n_splits,
        }


class DeviceMask(NamedTuple):
    """A `GroupMask` on the device, with the rows in the tree's order."""

    query_groups: Array | None = None
    row_groups: Array | None = None
    same_group: bool = False


NO_MASK = DeviceMask()


def queries_per_plan(
    card: Card, tree: "Tree | None", n_rows: int, tile_size: int, budget: int, query_bytes: int
) -> int:
    """How many queries to plan visits for at a time, if each also needs `query_bytes` of memory."""
    n_panels = ceil_div(n_rows, PANEL)
    plan_bytes = 4 * n_panels if tree is None else tree.plan_bytes(tile_size)
    # The limits are: enough to fill the GPU, an eighth of the budget, and one short launch.
    n_tiles = min(
        card.settings.planned_tiles_per_multiprocessor * card.multiprocessors,
        budget // 8 // (tile_size * query_bytes + plan_bytes),
        card.items_per_launch(_BOX_TEST_COST * tile_size * n_panels / 8),
        2**30 // n_panels,  # the kernels index the lists with 32 bits
    )
    return tile_size * max(1, n_tiles)


def plan_full_scan(card: Card, n_rows: int, n_tiles: int, one_in: int = 1) -> VisitLists:
    """Lists in which every tile visits all panels, or an evenly spread sample of them.

    The order is scattered. In sorted data each panel could otherwise be nearer than the last, and
    then nearly every row would enter the shortlists.
    """
    n_panels = ceil_div(n_rows, PANEL)
    n_visited = ceil_div(n_panels, one_in)
    scattered = np.arange(n_visited) * _scattering_stride(n_panels) % n_panels
    return VisitLists.from_prefixes(card, scattered, np.full(n_tiles, n_visited))


class Tree:
    """A k-d tree on the numeric columns that spread the most. `order` is its order of the rows.

    Leaving out the other columns only lowers the distances to its boxes, so no row is missed.
    """

    def __init__(self, card: Card, rows: Array, screen: Screen) -> None:
        self._card = card
        self._screen = screen
        n_rows = len(rows)
        self._n_panels = ceil_div(n_rows, PANEL)
        widest_first = np.argsort(-screen.column_spreads, kind="stable")
        columns = widest_first[:_MAX_TREE_COLUMNS]
        self._n_quads = ceil_div(len(columns), 4)  # the kernels load four columns at a time
        padding = [-1] * (4 * self._n_quads - len(columns))
        self._columns = card.upload(np.append(columns, padding), np.int32)
        points = {"points": self._project(rows), "n_quads": self._n_quads, "n_rows": n_rows}

        # From the root down, sort the rows of every node along that node's widest column.
        self.order = card.xp.arange(n_rows, dtype=np.int32)
        keys = card.xp.empty(n_rows, np.uint64)
        n_levels = (self._n_panels - 1).bit_length()  # log2, rounded up
        for level in range(n_levels, 0, -1):
            grid = (ceil_div(n_rows, THREADS),)
            SPLIT_KEYS(grid, **points, order=self.order, node_size=PANEL << level, keys=keys)
            self.order = self.order.take(keys.argsort())

        def find_boxes(node_size: int) -> Array:
            boxes = card.xp.empty((ceil_div(n_rows, node_size), 2, 4 * self._n_quads), np.float32)
            grid = (ceil_div(boxes.size // 2, WARPS),)
            FIND_BOXES(grid, **points, order=self.order, node_size=node_size, boxes=boxes)
            return boxes

        self._box_arguments = {
            "n_quads": self._n_quads,
            "power": screen.power,
            "panel_boxes": find_boxes(PANEL),
            "branch_boxes": find_boxes(_PANELS_PER_BRANCH * PANEL),
            "n_panels": self._n_panels,
        }
        card.wait()  # it may be used from another thread's stream

    def plan_bytes(self, tile_size: int) -> int:
        """The device memory that planning takes for each tile of queries."""
        return 4 * self._n_panels

    def sort_queries(self, queries: Array) -> tuple[Array, Array]:
        """The order that sorts the queries by their homes, and the homes in that order."""
        homes = self._card.xp.empty(len(queries), np.int32)
        # A query tests the box of every branch, and then those of one branch's panels.
        n_box_tests = self._n_panels / _PANELS_PER_BRANCH + _PANELS_PER_BRANCH
        batch_size = self._card.items_per_launch(_BOX_TEST_COST * n_box_tests)
        for span in batch_slices(len(queries), batch_size):
            points = self._project(queries[span])
            FIND_HOMES(
                (ceil_div(len(points), THREADS),),
                points=points,
                n_queries=len(points),
                **self._box_arguments,
                homes=homes[span],
            )
        order = homes.argsort()
        return order, homes.take(order)

    def sort_self_join(self) -> tuple[Array, Array]:
        """The (order, homes) of queries that are all the rows. A row's home is its own panel."""
        positions = self._card.xp.arange(len(self.order), dtype=np.int32)
        return self.order.astype(np.int64), positions // PANEL

    def plan_home_branches(self, homes: Array, tile_size: int) -> VisitLists:
        """List the branch around each query's home: 4,096 rows that are likely to be near it."""
        return self._plan(len(homes), tile_size, homes=homes)

    def plan_within(
        self,
        queries: Array,
        radii: Array,
        tile_size: int,
        mask: DeviceMask = NO_MASK,
        row_radii: Array | None = None,
    ) -> VisitLists:
        """List every panel that may hold a match.

        A match is a row that the mask allows, within the query's radius plus the row's.
        """
        n_queries = len(queries)
        points = self._project(queries)
        # The radii are scaled like the points, and padded for rounding errors.
        padded_radii = self._card.xp.empty(n_queries, np.float32)
        PAD_RADII(
            (ceil_div(n_queries, THREADS),),
            points=points,
            n_queries=n_queries,
            n_quads=self._n_quads,
            scale=self._screen.scale,
            radii=radii,
            padded_radii=padded_radii,
        )
        return self._plan(
            n_queries,
            tile_size,
            mask,
            points=points,
            padded_radii=padded_radii,
            radius_ranges=self._panel_ranges(row_radii),
        )

    def _panel_ranges(self, values: Array | None) -> Array | None:
        """The minimum and maximum over each panel of one value per row. None passes through."""
        if values is None:
            return None
        ranges = self._card.xp.empty((self._n_panels, 2), values.dtype)
        FIND_PANEL_RANGES[c_type(values.dtype)](
            (ceil_div(self._n_panels, WARPS),), values=values, n_rows=len(values), ranges=ranges
        )
        return ranges

    def _plan(
        self,
        n_queries: int,
        tile_size: int,
        mask: DeviceMask = NO_MASK,
        *,
        homes: Array | None = None,
        points: Array | None = None,
        padded_radii: Array | None = None,
        radius_ranges: Array | None = None,
    ) -> VisitLists:
        """List the panels of the branches around `homes`, or else those in range of `points`."""
        n_tiles = ceil_div(n_queries, tile_size)
        n_branches = ceil_div(self._n_panels, _PANELS_PER_BRANCH)
        visits = self._card.xp.empty((n_tiles, self._n_panels), np.int32)
        counts = self._card.xp.zeros(n_tiles, np.int32)
        PLAN_VISITS(
            (ceil_div(n_branches, WARPS), n_tiles),
            points=points,
            padded_radii=padded_radii,
            homes=homes,
            n_queries=n_queries,
            tile_size=tile_size,
            **self._box_arguments,
            query_groups=mask.query_groups,
            group_ranges=self._panel_ranges(mask.row_groups),
            same_group=mask.same_group,
            radius_ranges=radius_ranges,
            scale=self._screen.scale,
            stride=_scattering_stride(n_branches),
            visits=visits,
            counts=counts,
        )
        return VisitLists.from_device(visits, counts)

    def _project(self, rows: Array) -> Array:
        """The tree's columns of these rows, centred and scaled, in float32."""
        points = self._card.xp.empty((len(rows), 4 * self._n_quads), np.float32)
        PROJECT(
            (ceil_div(points.size, THREADS),),
            rows=rows,
            n_rows=len(rows),
            n_columns=rows.shape[1],
            tree_columns=self._columns,
            n_quads=self._n_quads,
            centre=self._screen.centre,
            scale=self._screen.scale,
            points=points,
        )
        return points


def _scattering_stride(count: int) -> int:
    """A stride that reaches each of `count` items once. The golden ratio spreads them evenly."""
    return next(step for step in range(int(0.618 * count), count + 1) if gcd(step, count) == 1)

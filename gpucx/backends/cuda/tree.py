"""The rows in the order of a k-d tree, and the panels that each tile of queries must visit."""

from math import gcd
from typing import Any, NamedTuple, Self

import numpy as np

from gpucx.backends.arrays import ceil_div, spans
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import MAX_GRID_Y, THREADS, WARPS, Kernel, c_type
from gpucx.backends.cuda.panels import PANEL
from gpucx.backends.cuda.screen import Screen
from gpucx.backends.protocol import Array, Indices

PROJECT = Kernel("tree.cu", "project")
SPLIT_KEYS = Kernel("tree.cu", "split_keys")
BOUND_RUNS = Kernel("tree.cu", "bound_runs")
BOUND_PANELS = {kind: Kernel("tree.cu", "bound_panels", (kind,)) for kind in ("i64", "double")}
FIND_HOMES = Kernel("tree.cu", "find_homes")
FIND_REACHES = Kernel("tree.cu", "find_reaches")
PLAN_VISITS = Kernel("tree.cu", "plan_visits")

_BRANCH, _MOST_COLUMNS = 32, 16  # as in tree.cu
_GAP_INSTRUCTIONS = 6 * _MOST_COLUMNS


class Visits(NamedTuple):
    """Lists of panels on the device: one for each tile of queries, or one for all."""

    panels: Array
    counts: Array
    pitch: int
    lengths: Indices  # of each tile's list, on the host

    @classmethod
    def prefixes(cls, card: Card, panels: Indices, lengths: Indices) -> Self:
        """Each tile takes the first so many of these panels."""
        both = card.upload(np.append(panels, lengths), np.int32)
        return cls(both[: len(panels)], both[len(panels) :], 0, lengths)

    def arguments(self, first_share: int, shares: int) -> dict[str, Any]:
        """The fields of `Visits` in visibility.cuh."""
        lists = {"visits": self.panels, "visit_counts": self.counts, "pitch": self.pitch}
        return lists | {"first_share": first_share, "shares": shares}

    def rounds_and_splits(
        self, card: Card, tile_size: int, instructions: float, least_rows: int = PANEL
    ) -> tuple[int, int]:
        """How many launches keep each short, and how many blocks of one launch share a list."""
        total = max(1, int(self.lengths.sum()))
        longest = int(self.lengths.max())
        rounds = ceil_div(total * tile_size * PANEL, card.per_launch(instructions))
        # Enough that the longest list is a fair share of the card's work, while each stays long.
        splits = min(card.full_grid * longest // total, longest * PANEL // rounds // least_rows)
        return rounds, max(1, min(splits, MAX_GRID_Y))


class DeviceMask(NamedTuple):
    """A `GroupMask` on the device, with the rows in the tree's order."""

    query_groups: Array | None = None
    row_groups: Array | None = None
    same: bool = False


UNMASKED = DeviceMask()


def queries_to_plan(card: Card, rows: int, tile_size: int, budget: int, bytes_each: int) -> int:
    """How many queries to list visits for at a time, if each needs this many bytes besides."""
    panels = ceil_div(rows, PANEL)
    fitting = budget // 8 // (tile_size * bytes_each + 4 * panels)
    planned = card.per_launch(_GAP_INSTRUCTIONS * tile_size * panels / 8)
    return tile_size * max(1, min(2 * card.full_grid, fitting, planned, 2**30 // panels))


def visit_all(card: Card, rows: int, tiles: int, one_in: int = 1) -> Visits:
    """Scattered, because in sorted data each panel would be nearer than the last."""
    panels = ceil_div(rows, PANEL)
    count = ceil_div(panels, one_in)
    scattered = np.arange(count) * _scattering_stride(panels) % panels
    return Visits.prefixes(card, scattered, np.full(tiles, count))


class Tree:
    """Over the numeric columns that spread the most. Leaving some out only weakens its bounds."""

    def __init__(self, card: Card, rows: Array, screen: Screen) -> None:
        self._card, self._screen, count = card, screen, len(rows)
        chosen = np.argsort(-screen.spreads, kind="stable")[:_MOST_COLUMNS]
        self._quads, self._panels = ceil_div(len(chosen), 4), ceil_div(count, PANEL)
        self._chosen = card.upload(np.append(chosen, [-1] * (-len(chosen) % 4)), np.int32)
        points = {"points": self._project(rows), "quads": self._quads, "count": count}

        self.order, keys = card.xp.arange(count, dtype=np.int32), card.xp.empty(count, np.uint64)
        for level in range((self._panels - 1).bit_length(), 0, -1):
            grid = (ceil_div(count, THREADS),)
            SPLIT_KEYS(grid, **points, order=self.order, node_size=PANEL << level, keys=keys)
            self.order = self.order.take(keys.argsort())

        def boxes(size: int) -> Array:
            result = card.xp.empty((ceil_div(count, size), 2, 4 * self._quads), np.float32)
            grid = (ceil_div(result.size // 2, WARPS),)
            BOUND_RUNS(grid, **points, order=self.order, size=size, boxes=result)
            return result

        self._space = {"quads": self._quads, "power": screen.power}
        self._boxes = {"panel_boxes": boxes(PANEL), "branch_boxes": boxes(_BRANCH * PANEL)}
        card.wait()  # it may be used from another thread's stream

    def line_up_rows(self) -> tuple[Array, Array]:
        """As `line_up`, for queries that are all the rows."""
        places = self._card.xp.arange(len(self.order), dtype=np.int32)
        return self.order.astype(np.int64), places // PANEL

    def line_up(self, queries: Array) -> tuple[Array, Array]:
        """An order of the queries that makes compact tiles, and in it their homes: near panels."""
        homes = self._card.xp.empty(len(queries), np.int32)
        at_once = self._card.per_launch(_GAP_INSTRUCTIONS * (self._panels / _BRANCH + _BRANCH))
        for part in spans(len(queries), at_once):
            points = self._project(queries[part])
            FIND_HOMES(
                (ceil_div(len(points), THREADS),),
                points=points,
                queries=len(points),
                **self._space,
                **self._boxes,
                panels=self._panels,
                homes=homes[part],
            )
        order = homes.argsort()
        return order, homes.take(order)

    def visit_homes(self, homes: Array, tile_size: int) -> Visits:
        """The few thousand rows around each query, which give it a first limit."""
        return self._plan(len(homes), tile_size, homes=homes)

    def visit_within(
        self,
        queries: Array,
        radii: Array,
        tile_size: int,
        mask: DeviceMask = UNMASKED,
        row_radii: Array | None = None,
    ) -> Visits:
        """Every panel that may hold a visible row at most its radius and the query's away."""
        points, count = self._project(queries), len(queries)
        reaches = self._card.xp.empty(count, np.float32)
        FIND_REACHES(
            (ceil_div(count, THREADS),),
            points=points,
            queries=count,
            quads=self._quads,
            scale=self._screen.scale,
            radii=radii,
            reaches=reaches,
        )
        return self._plan(
            count,
            tile_size,
            mask,
            points=points,
            reaches=reaches,
            radius_bounds=self._panel_bounds(row_radii),
        )

    def _panel_bounds(self, values: Array | None) -> Array | None:
        if values is None:
            return None
        bounds = self._card.xp.empty((self._panels, 2), values.dtype)
        grid = (ceil_div(self._panels, WARPS),)
        BOUND_PANELS[c_type(values.dtype)](grid, values=values, count=len(values), bounds=bounds)
        return bounds

    def _plan(
        self, queries: int, tile_size: int, mask: DeviceMask = UNMASKED, **wanted: Array
    ) -> Visits:
        xp, tiles, branches = (
            self._card.xp,
            ceil_div(queries, tile_size),
            ceil_div(self._panels, _BRANCH),
        )
        visits, counts = xp.empty((tiles, self._panels), np.int32), xp.zeros(tiles, np.int32)
        absent: dict[str, Any] = dict.fromkeys(["homes", "points", "reaches", "radius_bounds"])
        PLAN_VISITS(
            (ceil_div(branches, WARPS), tiles),
            **absent | wanted,
            query_groups=mask.query_groups,
            group_bounds=self._panel_bounds(mask.row_groups),
            same=mask.same,
            scale=self._screen.scale,
            queries=queries,
            tile_size=tile_size,
            **self._space,
            **self._boxes,
            panels=self._panels,
            stride=_scattering_stride(branches),
            visits=visits,
            counts=counts,
        )
        return Visits(visits, counts, self._panels, counts.get().astype(np.int64))

    def _project(self, rows: Array) -> Array:
        points = self._card.xp.empty((len(rows), 4 * self._quads), np.float32)
        PROJECT(
            (ceil_div(points.size, THREADS),),
            rows=rows,
            count=len(rows),
            columns=rows.shape[1],
            chosen=self._chosen,
            quads=self._quads,
            centre=self._screen.centre,
            scale=self._screen.scale,
            points=points,
        )
        return points


def _scattering_stride(count: int) -> int:
    """A step that visits every item once, and spreads early visits evenly: the golden section."""
    return next(step for step in range(int(0.618 * count), count + 1) if gcd(step, count) == 1)

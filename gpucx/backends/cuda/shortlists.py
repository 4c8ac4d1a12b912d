"""Three ways to shortlist the rows that may be nearest to each of a piece of queries."""

from math import gcd
from typing import Any

import numpy as np

from gpucx.backends.cuda.launch import WARPS, Kernel, c_type, parts
from gpucx.backends.cuda.panels import pack, query_tiles
from gpucx.backends.cuda.search import Searched
from gpucx.backends.protocol import Array

SHORTLIST = {
    ("double", 2): Kernel("neighbors.cu", "shortlist", ("double", "Squares")),
    ("double", 1): Kernel("neighbors.cu", "shortlist", ("double", "Absolutes")),
    ("float", 2): Kernel("neighbors.cu", "shortlist", ("float", "NegatedProducts")),
    ("float", 1): Kernel("neighbors.cu", "shortlist", ("float", "Absolutes")),
}
SHORTLIST_PRODUCTS = Kernel("neighbors.cu", "shortlist_products")

# A stored product costs 16 bytes of memory traffic, which by the data sheets takes as long as a few
# hundred multiply-adds. Only past that can cuBLAS and its float64 tensor cores beat the tile loop.
WIDE = 512


class Direct:
    """By the defining sums, in the tile loop. This leaves no doubt."""

    dtype: np.dtype = np.dtype(np.float64)  # of the keys
    most_queries = 2**31

    def __init__(self, searched: Searched, points: Array) -> None:
        self.searched, self.card = searched, searched.card
        self.count, self.columns = points.shape
        self.queries, self.lows = self.prepare(points)
        self.unit = 1.0 if self.lows is None else searched.screen.unit
        self.layout = searched.columns if self.lows is None else searched.screen.columns

    def prepare(self, rows: Array) -> tuple[Array, Array | None]:
        """Rows as `shortlist` needs them, and their part of the bound."""
        return pack(self.card, rows), None

    def pairs(self, budget: int, size: int) -> int:
        """How many pairs one launch may take. Longer shortlists take longer to keep in order."""
        return self.card.per_launch(self.card.float64_cost * 3 * self.columns + size)

    def grid_x(self) -> int:
        return query_tiles(self.count, self.dtype)

    def shortlist(self, splits: int, rows: Array, *arguments: Any) -> None:
        stride = _scattering_stride(len(rows))
        SHORTLIST[c_type(self.dtype), self.searched.metric.power](
            (self.grid_x(), splits), self.queries, rows, *self.layout, stride, *arguments
        )


class Screened(Direct):
    """By float32 lower bounds, in the same loop."""

    dtype = np.dtype(np.float32)

    def prepare(self, rows: Array) -> tuple[Array, Array]:
        centred = self.searched.screen.centred(rows)
        return pack(self.card, centred.rows), centred.lows

    def pairs(self, budget: int, size: int) -> int:
        return self.card.per_launch(2 * self.columns + size)


class Multiplied(Screened):
    """By lower bounds from a cuBLAS product. It is in float64, which CUPY_TF32 leaves alone."""

    most_queries = 8192

    def prepare(self, rows: Array) -> tuple[Array, Array]:
        centred = self.searched.screen.centred(rows, np.float64)
        return centred.rows, centred.lows

    def pairs(self, budget: int, size: int) -> int:
        return min(super().pairs(budget, size), budget // 64, 2**28)

    def grid_x(self) -> int:
        return parts(self.count, WARPS)

    def shortlist(self, splits: int, rows: Array, *arguments: Any) -> None:
        products = self.card.upload(self.card.xp.matmul(self.queries, rows.T))
        SHORTLIST_PRODUCTS((self.grid_x(), splits), products, *arguments)


def fastest_screen(searched: Searched) -> type[Direct]:
    metric = searched.metric
    wide = metric.power == 2 and not metric.nominal and searched.rows.shape[1] >= WIDE
    return Multiplied if wide and searched.card.float64_cost <= 2 else Screened


def _scattering_stride(panels: int) -> int:
    """A step that visits every panel once, and spreads early visits evenly: the golden section."""
    return next(step for step in range(int(0.618 * panels), panels + 1) if gcd(step, panels) == 1)

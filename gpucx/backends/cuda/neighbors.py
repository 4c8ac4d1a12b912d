"""Exact k nearest neighbours: screen, settle, and search again wherever that left doubt."""

from math import gcd
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import spans
from gpucx.backends.cuda.launch import WARPS, Kernel, parts
from gpucx.backends.cuda.panels import PANEL, pack, query_tiles
from gpucx.backends.cuda.search import Searched
from gpucx.backends.protocol import Array, Floats, Neighbors, Queries
from gpucx.progress import track

_EXACT = {"euclidean": "Squares", "manhattan": "Absolutes"}
_SUMS = {"float": {"euclidean": "NegatedProducts", "manhattan": "Absolutes"}, "double": _EXACT}
SHORTLIST = {
    (real, metric): Kernel("neighbors.cu", "shortlist", (real, sums[metric]))
    for real, sums in _SUMS.items()
    for metric in sums
}
SETTLE = {key: Kernel("neighbors.cu", "settle", (key[0], _EXACT[key[1]])) for key in SHORTLIST}
SHORTLIST_PRODUCTS = Kernel("neighbors.cu", "shortlist_products")

# A stored product costs 16 bytes of memory traffic, which by the data sheets takes as long as a few
# hundred multiply-adds. Only past that can cuBLAS and its float64 tensor cores beat the tile loop.
WIDE = 512


class Direct:
    """Shortlists a piece of queries by the defining sums, which leaves no doubt."""

    real, dtype = "double", np.dtype(np.float64)
    most_queries = np.inf

    def __init__(self, searched: Searched, points: Array) -> None:
        self.searched, self.card, self.count = searched, searched.card, len(points)
        self.queries, self.lows = self.prepare(points)
        self.unit = 1.0 if self.lows is None else searched.screen.unit

    def prepare(self, rows: Array) -> tuple[Array, Array | None]:
        """Rows as `shortlist` needs them, and their part of the bound."""
        return pack(self.card, rows), None

    def pairs(self, budget: int) -> int:
        """How many pairs one launch may take."""
        return self.card.per_launch(self.card.float64_cost * (3 * self.searched.rows.shape[1] + 8))

    def blocks(self) -> int:
        """The x of the grid."""
        return query_tiles(self.count, self.dtype)

    def shortlist(self, splits: int, panels: Array, *arguments: Any) -> None:
        columns, stride = self.searched.rows.shape[1], _scattering_stride(len(panels))
        SHORTLIST[self.real, self.searched.metric](
            (self.blocks(), splits), self.queries, panels, columns, stride, *arguments
        )


class Screened(Direct):
    """Shortlists by float32 lower bounds, in the same tile loop."""

    real, dtype = "float", np.dtype(np.float32)

    def prepare(self, rows: Array) -> tuple[Array, Array]:
        centred = self.searched.screen.centred(rows)
        return pack(self.card, centred.rows), centred.lows

    def pairs(self, budget: int) -> int:
        return self.card.per_launch(2 * self.searched.rows.shape[1] + 8)


class Multiplied(Screened):
    """Shortlists by lower bounds from a cuBLAS product: in float64, which CUPY_TF32 leaves alone."""

    most_queries = 8192

    def prepare(self, rows: Array) -> tuple[Array, Array]:
        centred = self.searched.screen.centred(rows, np.float64)
        return centred.rows, centred.lows

    def pairs(self, budget: int) -> int:
        return min(super().pairs(budget), budget // 8 // 8, 2**28)

    def blocks(self) -> int:
        return parts(self.count, WARPS)

    def shortlist(self, splits: int, panels: Array, *arguments: Any) -> None:
        products = self.card.upload(self.card.xp.matmul(self.queries, panels.T))
        SHORTLIST_PRODUCTS((self.blocks(), splits), products, *arguments)


def nearest(budget: int, searched: Searched, queries: Queries, k: int, limits: Floats) -> Neighbors:
    wide = searched.rows.shape[1] >= WIDE and searched.card.float64_cost <= 2
    screened = Multiplied if wide and searched.metric == "euclidean" else Screened
    found, doubts = search(budget, searched, queries, k, limits, screened, k + 8 + k // 4)
    # A longer shortlist gets past most ties, and spares a card with slow float64 the direct search.
    for method, size in [(screened, 2 * k + 120), (Direct, k)]:
        if len(again := np.flatnonzero(doubts)):
            so_far = found.sums[again, -1]
            better, doubts[again] = search(
                budget, searched, queries[again], k, so_far, method, size
            )
            found.sums[again], found.indices[again] = better
    found.sums[found.indices < 0] = np.inf
    return found


def search(
    budget: int,
    searched: Searched,
    queries: Queries,
    k: int,
    limits: Floats,
    method: type[Direct],
    size: int,
) -> tuple[Neighbors, NDArray[np.bool_]]:
    """The best of shortlists of `size` rows, padded with (limit, -1), and which are in doubt."""
    count = len(queries)
    found = Neighbors(np.empty((count, k)), np.empty((count, k), np.int64))
    doubts = np.empty(count, bool)
    pieces = spans(
        count, int(min(searched.piece_size(budget, 12 * (size + k)), method.most_queries))
    )
    for piece in track(pieces, len(pieces), "Finding neighbours"):
        found.sums[piece], found.indices[piece], doubts[piece] = _search_piece(
            budget, searched, queries[piece], k, limits[piece], method, size
        )
    return found, doubts


def _search_piece(
    budget: int,
    searched: Searched,
    queries: Queries,
    k: int,
    limits: Floats,
    method: type[Direct],
    size: int,
) -> tuple[NDArray, NDArray, NDArray]:
    card, xp, count = searched.card, searched.card.xp, len(queries)
    points, limits = searched.points(queries), card.upload(limits, np.float64)
    lister = method(searched, points)
    sums, neighbors = xp.empty((count, k)), xp.empty((count, k), np.int32)
    doubts = xp.empty(count, np.int32)
    most_splits = min(card.full_grid // lister.blocks(), budget // 8 // (12 * size * count))
    for block in searched.blocks(queries, budget, lister.pairs(budget)):
        splits = max(1, min(most_splits, len(block.rows) // max(PANEL, 8 * size)))
        shape = splits, count, size
        shortlists = xp.empty(shape, lister.dtype), xp.empty(shape, np.int32), size
        rows, lows = lister.prepare(block.rows)
        bounds = lister.lows, lows, lister.unit, limits
        lister.shortlist(splits, rows, *block.visibility, *bounds, *shortlists)
        SETTLE[lister.real, searched.metric](
            (parts(count, WARPS),),
            *(points, block.rows, *points.shape, block.span.start, lister.lows, lister.unit),
            *(*shortlists, splits, limits, sums, neighbors, k, doubts),
        )
        del shortlists, rows
    return sums.get(), neighbors.get(), doubts.get()


def _scattering_stride(panels: int) -> int:
    """A step that visits every panel once and spreads early visits evenly: near the golden ratio."""
    return next(step for step in range(int(0.618 * panels), panels + 1) if gcd(step, panels) == 1)

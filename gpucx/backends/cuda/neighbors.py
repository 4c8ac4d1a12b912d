"""Exact k nearest neighbours: screen, settle, and search again wherever that left doubt."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import spans
from gpucx.backends.cuda.launch import WARPS, Kernel, c_type, parts
from gpucx.backends.cuda.panels import PANEL
from gpucx.backends.cuda.screen import NORMS
from gpucx.backends.cuda.search import Searched
from gpucx.backends.cuda.shortlists import SHORTLIST, Direct, fastest_screen
from gpucx.backends.protocol import Floats, Neighbors, Queries
from gpucx.progress import track

SETTLE = {
    (real, power): Kernel("neighbors.cu", "settle", (real, NORMS[power]))
    for real, power in SHORTLIST
}


class Attempt(NamedTuple):
    """A search for the best k of shortlists that hold `size` rows."""

    method: type[Direct]
    size: int
    k: int


def nearest(budget: int, searched: Searched, queries: Queries, k: int, limits: Floats) -> Neighbors:
    count, screen = len(queries), fastest_screen(searched)
    sums, indices = np.empty((count, k)), np.empty((count, k), np.int64)
    doubtful, limits = np.arange(count), limits.astype(np.float64)
    # The longer shortlist gets past most ties, which spares slow float64 the direct search.
    methods: list[type[Direct]] = [screen, screen, Direct]
    for method, size in zip(methods, [k + 8 + k // 4, 2 * k + 120, k], strict=True):
        attempt = Attempt(method, min(size, len(searched.rows) + 1), k)
        at_once = min(searched.piece_size(budget, 12 * (attempt.size + k)), method.most_queries)
        pieces, doubts = spans(len(doubtful), at_once), np.empty(len(doubtful), bool)
        for piece in track(pieces, len(pieces), "Finding neighbours"):
            own = piece if len(doubtful) == count else doubtful[piece]
            found = _search(budget, searched, queries[own], limits[own], attempt)
            sums[own], indices[own], doubts[piece] = found
        doubtful = doubtful[doubts]
        limits[doubtful] = sums[doubtful, -1]
    sums[indices < 0] = np.inf
    return Neighbors(sums, indices)


def _search(
    budget: int, searched: Searched, queries: Queries, limits: Floats, attempt: Attempt
) -> tuple[Floats, NDArray[np.int32], NDArray[np.int32]]:
    """Each query's sums and neighbours, padded with (limit, -1), and whether they are in doubt."""
    card, xp, count, (method, size, k) = searched.card, searched.card.xp, len(queries), attempt
    points, limits = searched.points(queries), card.upload(limits)
    lister = method(searched, points)
    sums, neighbors = xp.empty((count, k)), xp.empty((count, k), np.int32)
    doubts = xp.empty(count, np.int32)
    most_splits = min(card.full_grid // lister.grid_x(), budget // 8 // (12 * size * count))
    for block in searched.blocks(queries, budget, lister.pairs(budget, size)):
        splits = max(1, min(most_splits, len(block.rows) // max(PANEL, 8 * size)))
        shape = splits, count, size
        shortlists = xp.empty(shape, lister.dtype), xp.empty(shape, np.int32), size
        rows, lows = lister.prepare(block.rows)
        bounds = lister.lows, lows, lister.unit, limits
        lister.shortlist(splits, rows, *block.visibility, *bounds, *shortlists)
        SETTLE[c_type(lister.dtype), searched.metric.power](
            (parts(count, WARPS),),
            *(points, block.rows, count, *searched.columns, block.span.start, lister.lows),
            *(lister.unit, *shortlists, splits, limits, sums, neighbors, k, doubts),
        )
        del shortlists, rows  # before the next block's are made
    return sums.get(), neighbors.get(), doubts.get()

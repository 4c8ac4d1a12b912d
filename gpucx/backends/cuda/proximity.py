"""Edges of the relative-neighbourhood and Gabriel graphs."""

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.cuda.launch import MAX_GRID_Y, WARPS, Kernel, parts
from gpucx.backends.cuda.marks import blank_marks, list_marks
from gpucx.backends.cuda.neighbors import nearest
from gpucx.backends.cuda.panels import PANEL, Symmetry, pack, query_tiles
from gpucx.backends.cuda.screen import NORMS
from gpucx.backends.cuda.search import Searched
from gpucx.backends.protocol import Graph, Indices, Queries
from gpucx.progress import track

DEFINING_SUMS = {
    power: Kernel("pairwise.cu", "pairwise", ("double", sums))
    for power, sums in [(1, "Absolutes"), (2, "Squares")]
}
MARK_EDGES = {power: Kernel("proximity.cu", "mark_edges", (norm,)) for power, norm in NORMS.items()}
_WITNESSES = 32


def proximity_edges(budget: int, searched: Searched, members: Indices, graph: Graph) -> Indices:
    card, metric, (count, columns) = searched.card, searched.metric, searched.rows.shape
    if count == 1:
        return np.empty((0, 2), np.int64)
    if count > MAX_GRID_Y * PANEL:
        raise ValueError(f"A proximity graph on a GPU takes at most {MAX_GRID_Y * PANEL:,} rows.")
    members, depth = np.sort(members), min(_WITNESSES, count - 1)
    near = nearest(budget, searched, Queries(members), depth, np.full(len(members), np.inf))
    rows = card.upload(searched.rows)  # any row may block any edge, so these cannot stream
    panels = pack(card, rows)

    def edges_of(piece: slice) -> Indices:
        own, size = card.upload(members[piece], np.int32), piece.stop - piece.start
        sums, marked = card.xp.empty((size, count)), blank_marks(card, size, count)
        DEFINING_SUMS[metric.power](
            (query_tiles(size, np.float64), len(panels)),
            *(pack(card, rows, own), size, panels, count, *searched.columns),
            *(metric.formula.kind, None, 0, Symmetry.ASYMMETRIC, 0, 0, sums, count),
        )
        MARK_EDGES[metric.power](
            (parts(parts(count, 32), WARPS), size),
            *(panels, count, *searched.columns, graph == "gabriel", own, sums),
            *(card.upload(near.indices[piece], np.int32), depth, *marked),
        )
        lines, others = list_marks(card, *marked)
        return np.column_stack([members[piece][lines], others])

    # A row has about 2^columns Gabriel edges, and each may need a pass over all rows.
    passes = _WITNESSES + (min(count, 2**columns) if graph == "gabriel" else 0)
    affordable = card.per_launch(4 * card.float64_cost * passes * count * columns)
    pieces = spans(len(members), min(affordable, budget // (32 * count), MAX_GRID_Y))
    found = [edges_of(piece) for piece in track(pieces, len(pieces), "Testing edges")]
    return np.concatenate([np.empty((0, 2), np.int64), *found])

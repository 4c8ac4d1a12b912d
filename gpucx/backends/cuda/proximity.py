"""Edges of the relative-neighbourhood and Gabriel graphs."""

import numpy as np

from gpucx.backends.arrays import ceil_div, spans
from gpucx.backends.cuda.launch import MAX_GRID_Y, WARPS, Kernel
from gpucx.backends.cuda.marks import blank_marks, list_marks
from gpucx.backends.cuda.neighbors import nearest
from gpucx.backends.cuda.panels import PANEL, Symmetry, pack, query_tiles
from gpucx.backends.cuda.screen import NORMS
from gpucx.backends.cuda.search import IndexedRows
from gpucx.backends.protocol import Graph, Indices, Queries
from gpucx.progress import track

DEFINING_SUMS = {
    power: Kernel("pairwise.cu", "pairwise", ("double", sums))
    for power, sums in [(1, "Absolutes"), (2, "Squares")]
}
MARK_EDGES = {power: Kernel("proximity.cu", "mark_edges", (norm,)) for power, norm in NORMS.items()}
_WITNESSES = 32


def proximity_edges(budget: int, indexed: IndexedRows, members: Indices, graph: Graph) -> Indices:
    card, metric, (count, columns) = indexed.card, indexed.metric, indexed.rows.shape
    if count == 1:
        return np.empty((0, 2), np.int64)
    if count > MAX_GRID_Y * PANEL:
        raise ValueError(f"A proximity graph on a GPU takes at most {MAX_GRID_Y * PANEL:,} rows.")
    members, depth = np.sort(members), min(_WITNESSES, count - 1)
    near = nearest(budget, indexed, Queries(members), depth, None)
    rows = card.upload(indexed.rows[:])  # any row may block any edge, so these cannot stream
    panels = pack(card, rows)

    def edges_of(piece: slice) -> Indices:
        own, size = card.upload(members[piece], np.int32), piece.stop - piece.start
        sums, (counts, marks) = card.xp.empty((size, count)), blank_marks(card, size, count)
        DEFINING_SUMS[metric.power](
            (query_tiles(size, np.float64), len(panels)),
            a_panels=pack(card, rows, own),
            a_count=size,
            b_panels=panels,
            b_count=count,
            **indexed.columns,
            kind=metric.formula.kind,
            terms=None,
            term_count=0,
            symmetry=Symmetry.ASYMMETRIC,
            first_a=0,
            first_b=0,
            out=sums,
            stride=count,
        )
        MARK_EDGES[metric.power](
            (ceil_div(ceil_div(count, 32), WARPS), size),
            panels=panels,
            rows=count,
            **indexed.columns,
            gabriel=graph == "gabriel",
            members=own,
            sums=sums,
            witnesses=card.upload(near.indices[piece], np.int32),
            depth=depth,
            counts=counts,
            marks=marks,
        )
        lines, others = list_marks(card, counts, marks)
        return np.column_stack([members[piece][lines], others])

    # A row has about 2^columns Gabriel edges, and each may need a pass over all rows.
    passes = _WITNESSES + (min(count, 2**columns) if graph == "gabriel" else 0)
    affordable = card.per_launch(4 * card.float64_cost * passes * count * columns)
    pieces = spans(len(members), min(affordable, budget // (32 * count), MAX_GRID_Y))
    found = [edges_of(piece) for piece in track(pieces, len(pieces), "Testing edges")]
    return np.concatenate([np.empty((0, 2), np.int64), *found])

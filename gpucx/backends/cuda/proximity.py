"""The edges of the relative-neighbourhood and Gabriel graphs.

An edge exists unless a third row blocks it. For a batch of rows, this file computes their exact
distances to all rows and finds their nearest neighbours, which block most edges. proximity.cu then
tests the edges.
"""

import numpy as np

from gpucx.backends.arrays import batch_slices, ceil_div
from gpucx.backends.cuda.bitmasks import allocate_bitmask, list_set_bits
from gpucx.backends.cuda.launch import MAX_GRID_Y, WARPS, Kernel
from gpucx.backends.cuda.neighbors import nearest
from gpucx.backends.cuda.panels import PANEL, Symmetry, count_tiles, pack_panels
from gpucx.backends.cuda.screen import METRIC_TYPES
from gpucx.backends.cuda.search import IndexedRows
from gpucx.backends.protocol import Graph, Queries
from gpucx.backends.types import Indices
from gpucx.progress import track

# Both are by `Metric.power`. A *sum* is a Manhattan (1) or a squared Euclidean (2) distance.
EXACT_SUMS = {
    1: Kernel("pairwise.cu", "pairwise", ("double", "Absolutes")),
    2: Kernel("pairwise.cu", "pairwise", ("double", "Squares")),
}
MARK_EDGES = {
    power: Kernel("proximity.cu", "mark_edges", (metric,)) for power, metric in METRIC_TYPES.items()
}


def proximity_edges(budget: int, indexed: IndexedRows, members: Indices, graph: Graph) -> Indices:
    """The edges (i, j) with i in `members` and i < j, sorted, in an array of shape (e, 2)."""
    card = indexed.card
    metric = indexed.metric
    n_rows, n_columns = indexed.rows.shape
    no_edges = np.empty((0, 2), np.int64)
    if n_rows == 1:
        return no_edges
    if n_rows > MAX_GRID_Y * PANEL:
        raise ValueError(
            f"A proximity graph on a GPU takes at most {MAX_GRID_Y * PANEL:,} rows. "
            "Use backend='cpu', or a sample of the rows."
        )
    members = np.sort(members)
    n_neighbors = min(card.settings.proximity_neighbors, n_rows - 1)
    neighbors = nearest(budget, indexed, Queries(members), n_neighbors, None)
    rows = card.upload(indexed.rows[:])  # any row may block any edge, so all must be on the GPU
    panels = pack_panels(card, rows)

    def find_edges(span: slice) -> Indices:
        """The edges of some members: compute their sums to all rows, then set a bit for each."""
        batch = card.upload(members[span], np.int32)
        sums = card.xp.empty((len(batch), n_rows))
        counts, bitmask = allocate_bitmask(card, len(batch), n_rows)
        EXACT_SUMS[metric.power](
            (count_tiles(len(batch), np.float64), len(panels)),
            a_panels=pack_panels(card, rows, batch),
            a_count=len(batch),
            b_panels=panels,
            b_count=n_rows,
            **indexed.column_arguments,
            kind=metric.formula.kind,
            terms=None,
            n_terms=0,
            symmetry=Symmetry.ASYMMETRIC,
            first_a=0,
            first_b=0,
            out=sums,
            stride=n_rows,
        )
        MARK_EDGES[metric.power](
            (ceil_div(ceil_div(n_rows, 32), WARPS), len(batch)),
            panels=panels,
            n_rows=n_rows,
            **indexed.column_arguments,
            gabriel=graph == "gabriel",
            members=batch,
            sums=sums,
            neighbors=card.upload(neighbors.indices[span], np.int32),
            n_neighbors=n_neighbors,
            counts=counts,
            bitmask=bitmask,
        )
        in_batch, other_ends = list_set_bits(card, counts, bitmask)
        return np.column_stack([members[span][in_batch], other_ends])

    # Size the batches by how many passes over all rows a member should need.
    n_passes = card.settings.proximity_neighbors
    if graph == "gabriel":
        n_passes += min(n_rows, 2**n_columns)  # a row has about that many edges, each a pass
    member_cost = 4 * card.float64_cost * n_passes * n_rows * n_columns
    batch_size = min(card.items_per_launch(member_cost), budget // (32 * n_rows), MAX_GRID_Y)
    batches = batch_slices(len(members), batch_size)
    edges = [find_edges(span) for span in track(batches, len(batches), "Testing edges")]
    return np.concatenate([no_edges, *edges])

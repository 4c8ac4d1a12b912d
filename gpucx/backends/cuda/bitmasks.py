"""Holds the result of a search that can match any number of rows.

A kernel cannot allocate memory for such a result. So it sets one bit for each matching pair of a
query and a row, and counts them. The bits are then turned into indices.
"""

import numpy as np

from gpucx.backends.arrays import ceil_div, offsets_from_counts
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import WARPS, Kernel
from gpucx.backends.types import Array, Indices

LIST_SET_BITS = Kernel("bitmasks.cu", "list_set_bits")


def allocate_bitmask(card: Card, n_queries: int, n_rows: int) -> tuple[Array, Array]:
    """Zeroed counts and a zeroed bitmask, for a kernel to fill."""
    counts = card.xp.zeros(n_queries, np.int32)
    bitmask = card.xp.zeros((n_queries, ceil_div(n_rows, 32)), np.uint32)
    return counts, bitmask


def list_set_bits(
    card: Card, counts: Array, bitmask: Array, order: Array | None = None
) -> tuple[Indices, Indices]:
    """The query and the row of every set bit, like `numpy.nonzero`.

    If the rows were searched in some `order`, their original indices are returned.
    """
    counts = counts.get()
    offsets = offsets_from_counts(counts)
    rows = card.xp.empty(offsets[-1], np.int32)
    n_queries, n_words = bitmask.shape
    LIST_SET_BITS(
        (ceil_div(n_queries, WARPS),),
        bitmask=bitmask,
        n_queries=n_queries,
        n_words=n_words,
        offsets=card.upload(offsets),
        rows=rows,
    )
    if order is not None:
        rows = order.take(rows)
    return np.repeat(np.arange(n_queries), counts), rows.get().astype(np.int64)

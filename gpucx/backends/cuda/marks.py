"""Answers of unknown length, kept as one bit for each pair until they are counted."""

import numpy as np

from gpucx.backends.arrays import ceil_div, offsets_of
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import WARPS, Kernel
from gpucx.backends.protocol import Array, Indices

LIST_MARKS = Kernel("marks.cu", "list_marks")


def blank_marks(card: Card, lines: int, rows: int) -> tuple[Array, Array]:
    """Counts and marks for a kernel to fill."""
    return card.xp.zeros(lines, np.int32), card.xp.zeros((lines, ceil_div(rows, 32)), np.uint32)


def list_marks(
    card: Card, counts: Array, marks: Array, order: Array | None = None
) -> tuple[Indices, Indices]:
    """The line and the row of every mark, in turn. The rows were marked in this `order`, if any."""
    counts = counts.get()
    offsets = offsets_of(counts)
    rows = card.xp.empty(offsets[-1], np.int32)
    lines, words = marks.shape
    grid, starts = (ceil_div(lines, WARPS),), card.upload(offsets)
    LIST_MARKS(grid, marks=marks, lines=lines, words=words, offsets=starts, rows=rows)
    if order is not None:
        rows = order.take(rows)
    return np.repeat(np.arange(len(counts)), counts), rows.get().astype(np.int64)

"""Lays out rows for the loop of tile.cuh, and cuts a large result into launches of that loop.

A *panel* is 128 rows stored column by column, padded with zeros. A *tile* is the group of queries
that one thread block compares with a panel.
"""

from collections.abc import Iterator
from enum import IntEnum
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpucx.backends.arrays import batch_slices, ceil_div, round_up
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import MAX_GRID_Y, Kernel, c_type
from gpucx.backends.types import Array
from gpucx.progress import track

PANEL = 128  # as in tile.cuh
FLOAT_TYPES = ("float", "double")
PACK_PANELS = {real: Kernel("panels.cu", "pack_panels", (real,)) for real in FLOAT_TYPES}


class Symmetry(IntEnum):
    """Where a block of a result lies, if that result is symmetric. As in tile.cuh."""

    ASYMMETRIC = 0
    ON_DIAGONAL = 1
    ABOVE_DIAGONAL = 2


class PackedRows(NamedTuple):
    """Rows in the layout of a search kernel, with any terms of a lower bound on their distances."""

    values: Array
    biases: Array | None = None  # each row's own part of the bound, less an allowance for error
    roundoffs: Array | None = None  # each row's allowance for the rounding to float16


def panels_shape(n_rows: int, n_columns: int, dtype: DTypeLike) -> tuple[int, int, int]:
    """The shape of a matrix as panels, whose columns are padded to a multiple of 32 bytes."""
    columns_per_chunk = 32 // np.dtype(dtype).itemsize
    return ceil_div(n_rows, PANEL), round_up(n_columns, columns_per_chunk), PANEL


def pack_panels(card: Card, rows: Array, indices: Array | None = None) -> Array:
    """Copy rows on the device into panels: all of them, or those at the int32 `indices`."""
    n_rows = len(rows if indices is None else indices)
    n_columns = rows.shape[1]
    panels = card.xp.empty(panels_shape(n_rows, n_columns, rows.dtype), rows.dtype)
    PACK_PANELS[c_type(rows.dtype)](
        (len(panels) * PANEL // 32,),
        rows=rows,
        indices=indices,
        n_rows=n_rows,
        n_columns=n_columns,
        panels=panels,
    )
    return panels


def count_tiles(n_queries: int, dtype: DTypeLike) -> int:
    """How many tiles the queries fill. One holds 128 queries of a 4-byte type, or 64 of float64."""
    return ceil_div(n_queries, 512 // np.dtype(dtype).itemsize)


def floor_to_panels(*max_rows: float) -> int:
    """The smallest of these row counts, rounded down to whole panels, but at least one panel."""
    n_panels = min(int(min(max_rows)) // PANEL, MAX_GRID_Y)
    return PANEL * max(1, n_panels)


def working_bytes(budget: int, result: Array) -> int:
    """The budget left beside a result. Never 0, as tiny blocks need millions of launches."""
    return max(budget - result.nbytes, budget // 16)


def block_side(a_count: int, b_count: int, max_pairs: int) -> int:
    """The side of blocks that cut an (a_count, b_count) result into at most `max_pairs` each.

    A narrow result clips the blocks in one direction, so they can be longer in the other.
    """
    return max(isqrt(max_pairs), max_pairs // max(1, min(a_count, b_count)))


def result_blocks(
    card: Card, a_count: int, b_count: int | None, side: int, description: str
) -> Iterator[tuple[slice, slice, Symmetry]]:
    """Yield (rows, columns, symmetry) for each block of a result, with a progress bar.

    ``b_count=None`` means a symmetric result, of which only the upper triangle is yielded.
    """
    a_spans = batch_slices(a_count, side)
    if b_count is None:
        blocks = [
            (a_span, b_span, Symmetry.ON_DIAGONAL if b_span is a_span else Symmetry.ABOVE_DIAGONAL)
            for i, a_span in enumerate(a_spans)
            for b_span in a_spans[i:]
        ]
    else:
        b_spans = batch_slices(b_count, side)
        blocks = [(a_span, b_span, Symmetry.ASYMMETRIC) for a_span in a_spans for b_span in b_spans]
    for block in track(blocks, len(blocks), description):
        yield block
        if len(blocks) > 1:
            card.wait()

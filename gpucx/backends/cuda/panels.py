"""The layout and the geometry of the tile loop in tile.cuh."""

from collections.abc import Iterator
from enum import IntEnum
from math import isqrt

import numpy as np
from numpy.typing import DTypeLike

from gpucx.backends.arrays import ceil_div, round_up, spans
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import MAX_GRID_Y, Kernel, c_type
from gpucx.backends.protocol import Array
from gpucx.progress import track

PANEL = 128
PACK = {real: Kernel("panels.cu", "pack", (real,)) for real in ("float", "double")}


class Symmetry(IntEnum):
    """Which part of a symmetric result a launch covers."""

    ASYMMETRIC = 0
    ON_DIAGONAL = 1
    ABOVE_DIAGONAL = 2


def panels_shape(count: int, columns: int, dtype: DTypeLike) -> tuple[int, int, int]:
    depth = 32 // np.dtype(dtype).itemsize
    return ceil_div(count, PANEL), round_up(columns, depth), PANEL


def pack(card: Card, rows: Array, picks: Array | None = None) -> Array:
    """Device rows, or those that int32 `picks` names, as panels."""
    count, columns = len(rows if picks is None else picks), rows.shape[1]
    panels = card.xp.empty(panels_shape(count, columns, rows.dtype), rows.dtype)
    grid = (len(panels) * PANEL // 32,)
    PACK[c_type(rows.dtype)](
        grid, rows=rows, picks=picks, count=count, columns=columns, panels=panels
    )
    return panels


def query_tiles(count: int, dtype: DTypeLike) -> int:
    """The x of a grid: a block takes 128 queries of 4-byte numbers, or 64 of float64."""
    return ceil_div(count, 512 // np.dtype(dtype).itemsize)


def whole_panels(*limits: float) -> int:
    """The most rows in whole panels within all these limits, but never less than one panel."""
    return PANEL * max(1, min(int(min(limits)) // PANEL, MAX_GRID_Y))


def room_beside(budget: int, result: Array) -> int:
    """Bytes to work with. Never none: tiny blocks would need millions of launches."""
    return max(budget - result.nbytes, budget // 16)


def block_side(a: int, b: int, pairs: int) -> int:
    """The side of the square blocks that cut an (a, b) result into at most `pairs` entries each."""
    return max(isqrt(pairs), pairs // max(1, min(a, b)))


def blocks(
    card: Card, a: int, b: int | None, side: int, description: str
) -> Iterator[tuple[slice, slice, Symmetry]]:
    """The blocks of an (a, b) result to compute, a launch each. ``b=None`` means symmetric."""
    lines = spans(a, side)
    if b is None:
        todo = [
            (line, other, Symmetry.ON_DIAGONAL if other is line else Symmetry.ABOVE_DIAGONAL)
            for at, line in enumerate(lines)
            for other in lines[at:]
        ]
    else:
        todo = [(line, other, Symmetry.ASYMMETRIC) for line in lines for other in spans(b, side)]
    for block in track(todo, len(todo), description):
        yield block
        if len(todo) > 1:
            card.wait()

"""Copying rows into panels.

A *panel* holds a few rows transposed, with shape (columns, rows). One vector load then fetches the
same column of all those rows, one row in each lane of the vector.
"""

from numpy.typing import NDArray

from gpucx.backends.cpu import simd
from gpucx.backends.jit import aligned, inline
from gpucx.backends.types import Floats, Indices


def to_panels(rows: NDArray, width: int) -> NDArray:
    """Copy rows (n, d) into panels (n / width, d, width). `width` must divide n."""
    transposed = rows.reshape(-1, width, rows.shape[1]).transpose(0, 2, 1)
    panels = aligned(transposed.shape, rows.dtype)
    panels[:] = transposed
    return panels


@inline
def pack_panel(rows: Floats, indices: Indices, panel: Floats) -> None:
    """Copy ``rows[indices]`` into a panel. Lanes that are left over repeat the last row."""
    for lane in range(0, panel.shape[1], 4):
        four_rows = take_four(indices, lane, len(indices))
        for column in range(rows.shape[1]):
            simd.store(panel, (column, lane), simd.gather(rows, four_rows, column))


@inline
def take_four(indices: Indices, start: int, stop: int) -> tuple[int, ...]:
    """``indices[start : start + 4]`` as a tuple, with ``indices[stop - 1]`` from `stop` onwards."""
    last = stop - 1
    return (
        indices[min(start, last)],
        indices[min(start + 1, last)],
        indices[min(start + 2, last)],
        indices[min(start + 3, last)],
    )

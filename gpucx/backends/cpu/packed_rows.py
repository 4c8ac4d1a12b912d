"""Whole rows of an SVM's kernel matrix, a few at a time.

The solver asks for tens of kernel rows in each round. BLAS would copy all the training rows into
its own layout for each such product, which takes longer than the multiplication. So they are stored
once as *panels*, in which one vector load fetches the same column of several rows.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import batch_slices, round_up
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.panels import take_four, to_panels
from gpucx.backends.cpu.products import ROW_PADDING, Side, apply_formula
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.cpu.simd import store
from gpucx.backends.cpu.tiles import TILE_ROWS, new_tile, sum_four_rows
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.jit import aligned, tight_loop
from gpucx.backends.threads import parallel
from gpucx.backends.types import Indices

# Called with a slice of the requested kernel rows, a slice of their columns, and those values.
BlockConsumer = Callable[[slice, slice, NDArray], None]


class PackedRows:
    """A centred copy of the training rows in panels, padded with rows of zeros."""

    def __init__(
        self, rows: NDArray, formula: Formula, threads: int, settings: CpuSettings
    ) -> None:
        n_rows, n_columns = rows.shape
        n_padded = round_up(n_rows, ROW_PADDING)
        self._rows = rows
        self._threads = threads
        self._settings = settings
        self._tile = new_tile(formula, 1, rows.dtype)  # it only carries the formula
        self._panel_rows = panel_rows = self._tile.panel.shape[1]
        # Centring makes distances more precise, but would change a linear kernel.
        self._centre = 0 if formula.kind == Kind.DOT else rows.mean(axis=0)
        self._panels = aligned((n_padded // panel_rows, n_columns, panel_rows), rows.dtype)
        self._squared_norms = np.empty(n_padded, rows.dtype)

        def pack(block: slice) -> None:
            centred = np.zeros((block.stop - block.start, n_columns), rows.dtype)
            np.subtract(rows[block], self._centre, out=centred[: n_rows - block.start])
            self._squared_norms[block] = np.vecdot(centred, centred)
            self._panels_of(block)[:] = to_panels(centred, panel_rows)

        parallel(pack, self._row_blocks(settings.task_values // n_columns), threads, "Solving")

    def compute_kernel_rows(self, indices: Indices, consume: BlockConsumer) -> None:
        """Compute these kernel rows, and pass them to `consume` a block at a time.

        It is called from several threads, but never for the same columns at once.
        """
        for batch in batch_slices(len(indices), TILE_ROWS):
            self._compute_batch(indices[batch], batch, consume)

    def _compute_batch(self, indices: Indices, batch: slice, consume: BlockConsumer) -> None:
        n_rows = len(self._rows)
        centred = self._rows[indices] - self._centre
        left = Side(self._rows, indices, self._squared_norms[indices])
        positions = np.arange(len(indices))

        def compute(block: slice) -> None:
            columns = slice(block.start, min(block.stop, n_rows))
            values = aligned((round_up(len(indices), 4), block.stop - block.start), centred.dtype)
            _multiply(centred, positions, self._panels_of(block), values)
            values = values[: len(indices)]
            if self._tile.kind != Kind.DOT:
                # The padding repeats the last index, in case a distance to it is recomputed.
                right_indices = np.arange(block.start, block.stop).clip(max=n_rows - 1)
                right = Side(self._rows, right_indices, self._squared_norms[block])
                apply_formula(self._tile, values, left, right)
            consume(batch, columns, values[:, : columns.stop - columns.start])

        block_rows = min(self._settings.task_values // len(indices), n_rows // (2 * self._threads))
        parallel(compute, self._row_blocks(block_rows), self._threads, "Computing kernel values")

    def _row_blocks(self, n_rows: int) -> list[slice]:
        """The padded rows, in blocks of about `n_rows` that hold whole panels."""
        return batch_slices(len(self._squared_norms), round_up(max(n_rows, 1), ROW_PADDING))

    def _panels_of(self, block: slice) -> NDArray:
        return self._panels[block.start // self._panel_rows : block.stop // self._panel_rows]


@tight_loop
def _multiply(rows: NDArray, indices: Indices, panels: NDArray, products: NDArray) -> None:
    """The dot products of ``rows[indices]`` with all the panels' rows, four rows at a time."""
    width = simd.width_of(rows, 1)
    for panel in range(len(panels)):
        for i in range(0, len(indices), 4):
            four_rows = take_four(indices, i, len(indices))
            sums = sum_four_rows(panels[panel], rows.shape[1], rows, four_rows, Kind.DOT)
            store(products, (i, panel * width), sums[0])
            store(products, (i + 1, panel * width), sums[1])
            store(products, (i + 2, panel * width), sums[2])
            store(products, (i + 3, panel * width), sums[3])

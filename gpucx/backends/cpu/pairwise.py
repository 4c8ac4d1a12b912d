"""Full matrices of distances or kernel values.

The matrix is cut into blocks, which threads fill independently: by a BLAS product if the rows are
wide (`products`), and else a tile at a time (`tiles`). For a symmetric matrix, only the blocks that
reach the upper triangle are computed, and their values are mirrored.
"""

from contextlib import nullcontext

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import batch_slices
from gpucx.backends.cpu import products
from gpucx.backends.cpu.panels import pack_panel
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.cpu.simd import cast_like, gather, load, store
from gpucx.backends.cpu.tiles import TILE_ROWS, Tile, evaluate_tile, new_tile
from gpucx.backends.formulas import Formula
from gpucx.backends.jit import WIDTH, inline, read_only, tight_loop
from gpucx.backends.threads import one_blas_thread, parallel
from gpucx.backends.types import Floats, Indices


def pairwise(
    A: NDArray, B: NDArray | None, formula: Formula, threads: int, settings: CpuSettings
) -> NDArray:
    """The formula for each row of A with each row of B, or of A itself if B is None.

    Float32 rows are summed in float64, and each result is rounded once.
    """
    symmetric = B is None
    n_features = A.shape[1]
    left = read_only(A.astype(np.float64, copy=False))
    right = left if B is None else read_only(B.astype(np.float64, copy=False))
    result = np.empty((len(left), len(right)), A.dtype)
    indices = np.arange(max(result.shape))

    def fill_by_product(block: tuple[slice, slice]) -> None:
        rows = indices[block[0]]
        # On the diagonal, passing the same array twice makes the block exactly symmetric.
        columns = rows if symmetric and block[0] == block[1] else indices[block[1]]
        operand = products.LeftOperand(new_tile(formula, 1), left, rows)
        values = operand.evaluate_with(right, columns)
        result[block] = values
        if symmetric:
            result[block[::-1]] = values.T

    def fill_by_tiles(block: tuple[slice, slice]) -> None:
        rows, columns = indices[block[0]], indices[block[1]]
        if symmetric:
            columns = columns[columns >= rows[0]]
        _fill_block(new_tile(formula, n_features), left, rows, right, columns, symmetric, result)

    use_products = products.beats_tiles(formula, n_features, min(result.shape), settings)
    if use_products:
        fill = fill_by_product
        height = width = settings.product_block_rows
    else:
        fill = fill_by_tiles
        width = TILE_ROWS * min(16, max(1, settings.task_work // (TILE_ROWS**2 * n_features)))
        # If B has few rows, taller blocks keep each task large enough to repay its set-up.
        height = TILE_ROWS * (1 if symmetric else max(1, width // max(1, len(right))))
    blocks = [
        (rows, columns)
        for rows in batch_slices(len(left), height)
        for columns in batch_slices(len(right), width)
        if not symmetric or columns.stop > rows.start
    ]
    with one_blas_thread() if use_products else nullcontext():
        parallel(fill, blocks, threads, "Comparing rows")
    return result


@tight_loop
def _fill_block(
    tile: Tile, A: Floats, rows: Indices, B: Floats, columns: Indices, mirror: bool, result: NDArray
) -> None:
    """Fill these consecutive rows and columns of `result`, and their transpose if `mirror`."""
    for start in range(0, len(rows), TILE_ROWS):
        _fill_band(tile, A, rows[start : start + TILE_ROWS], B, columns, mirror, result)


@inline
def _fill_band(
    tile: Tile, A: Floats, rows: Indices, B: Floats, columns: Indices, mirror: bool, result: NDArray
) -> None:
    """Like `_fill_block`, for at most TILE_ROWS rows."""
    for start in range(0, len(columns), WIDTH):
        tile_columns = columns[start : start + WIDTH]
        pack_panel(B, tile_columns, tile.panel)
        evaluate_tile(tile, A, rows)
        for i in range(len(rows)):
            if len(tile_columns) == WIDTH:
                position = rows[i], tile_columns[0]
                store(result, position, cast_like(load(tile.values, (i, 0), WIDTH), result))
                continue
            for lane in range(len(tile_columns)):
                result[rows[i], tile_columns[0] + lane] = tile.values[i, lane]
        if mirror and tile_columns[0] > rows[-1]:
            # This band has all TILE_ROWS rows: only the last is short, and no column lies past it.
            for lane in range(len(tile_columns)):
                for i in range(0, TILE_ROWS, 4):
                    values = gather(tile.values, (i, i + 1, i + 2, i + 3), lane)
                    store(result, (tile_columns[lane], rows[0] + i), cast_like(values, result))

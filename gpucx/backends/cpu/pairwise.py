"""Full matrices of distances or kernel values."""

from contextlib import nullcontext

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import spans
from gpucx.backends.cpu import products
from gpucx.backends.cpu.simd import gather, load, narrow, store
from gpucx.backends.cpu.tiles import HEIGHT, Tile, evaluate, new_tile, pack
from gpucx.backends.formulas import Formula
from gpucx.backends.jit import WIDTH, frozen, inline, tight_loop
from gpucx.backends.protocol import Floats, Indices
from gpucx.backends.threads import TASK_WORK, one_blas_thread, parallel


def pairwise(A: NDArray, B: NDArray | None, formula: Formula, threads: int) -> NDArray:
    """See `Backend.pairwise`. Float32 rows are summed in float64 and rounded once."""
    symmetric = B is None
    left = frozen(A.astype(np.float64, copy=False))
    right = left if B is None else frozen(B.astype(np.float64, copy=False))
    result = np.empty((len(left), len(right)), A.dtype)
    numbers = np.arange(max(result.shape))

    def multiply(block: tuple[slice, slice]) -> None:
        rows, columns = numbers[block[0]], numbers[block[1]]
        columns = rows if symmetric and block[0] == block[1] else columns
        own = products.Operand(new_tile(formula, 1), left, rows)
        result[block] = values = own.against(right, columns)
        if symmetric:
            result[block[::-1]] = values.T

    def fill(block: tuple[slice, slice]) -> None:
        rows, columns = numbers[block[0]], numbers[block[1]]
        if symmetric:
            columns = columns[columns >= rows[0]]
        _fill(new_tile(formula, A.shape[1]), left, rows, right, columns, symmetric, result)

    width = HEIGHT * min(16, max(1, TASK_WORK // (HEIGHT**2 * A.shape[1])))
    # A block with few columns is as much taller, so that it still pays for its set-up.
    job, height = fill, HEIGHT * (1 if symmetric else max(1, width // max(1, len(right))))
    if wide := products.pays(formula, A.shape[1], min(result.shape)):
        job, height, width = multiply, products.SIDE, products.SIDE
    blocks = [
        (rows, columns)
        for rows in spans(len(left), height)
        for columns in spans(len(right), width)
        if not symmetric or columns.stop > rows.start
    ]
    with one_blas_thread() if wide else nullcontext():
        parallel(job, blocks, threads, "Pairwise values")
    return result


@tight_loop
def _fill(
    tile: Tile, A: Floats, rows: Indices, B: Floats, columns: Indices, mirror: bool, result: NDArray
) -> None:
    """`rows` and `columns` are runs of consecutive numbers."""
    for top in range(0, len(rows), HEIGHT):
        _fill_band(tile, A, rows[top : top + HEIGHT], B, columns, mirror, result)


@inline
def _fill_band(
    tile: Tile, A: Floats, rows: Indices, B: Floats, columns: Indices, mirror: bool, result: NDArray
) -> None:
    for start in range(0, len(columns), WIDTH):
        chosen = columns[start : start + WIDTH]
        pack(B, chosen, tile.panel)
        evaluate(tile, A, rows)
        for at in range(len(rows)):
            if len(chosen) == WIDTH:
                store(
                    result, (rows[at], chosen[0]), narrow(load(tile.values, (at, 0), WIDTH), result)
                )
                continue
            for lane in range(len(chosen)):
                result[rows[at], chosen[0] + lane] = tile.values[at, lane]
        if mirror and chosen[0] > rows[-1]:
            # Only the last band is short, and no panel lies beyond that one.
            for lane in range(len(chosen)):
                for at in range(0, HEIGHT, 4):
                    values = gather(tile.values, (at, at + 1, at + 2, at + 3), lane)
                    store(result, (chosen[lane], rows[0] + at), narrow(values, result))

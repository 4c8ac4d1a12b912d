"""Each column's weighted sum of absolute differences over all pairs of rows."""

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.cpu.simd import fma, load, store, unless_equal
from gpucx.backends.cpu.tiles import pack
from gpucx.backends.jit import WIDTH, aligned, frozen, tight_kernel
from gpucx.backends.protocol import Floats, Indices
from gpucx.backends.threads import TASK_WORK, parallel

_HEIGHT = 64  # rows of weights that stay in the first-level cache


def difference_sums(A: Floats, B: Floats, weights: Floats, nominal: int, threads: int) -> Floats:
    """See `Backend.difference_sums`."""
    A, B, weights, columns = frozen(A), frozen(B), frozen(weights), A.shape[1]

    def add_up(part: slice) -> Floats:
        panel, totals = aligned((columns, WIDTH), np.float64), aligned((columns, WIDTH), np.float64)
        totals[:] = 0
        tile = aligned((_HEIGHT, WIDTH), np.float64)
        run = np.arange(part.start, part.stop)
        _add(A, B, weights, columns - nominal, run, panel, tile, totals)
        return totals.sum(axis=1)

    parts = spans(len(B), WIDTH * max(1, TASK_WORK // (WIDTH * A.size)))
    return np.sum(parallel(add_up, parts, threads, "Summing differences"), axis=0)


@tight_kernel
def _add(
    A: Floats,
    B: Floats,
    weights: Floats,
    numeric: int,
    run: Indices,
    panel: Floats,
    tile: Floats,
    totals: Floats,
) -> None:
    """Add every row of A against a run of consecutive rows of B to `totals`, lane by lane."""
    for start in range(0, len(run), WIDTH):
        chosen = run[start : start + WIDTH]
        pack(B, chosen, panel)
        for top in range(0, len(A), _HEIGHT):
            height = min(_HEIGHT, len(A) - top)
            for at in range(height):
                line = weights[top + at, chosen[0] :]
                for lane in range(WIDTH):
                    tile[at, lane] = line[lane] if lane < len(chosen) else 0.0
            for column in range(A.shape[1]):
                others, total = load(panel, (column, 0), WIDTH), load(totals, (column, 0), WIDTH)
                for at in range(height):
                    own = A[top + at, column]
                    gaps = abs(others - own) if column < numeric else unless_equal(1.0, others, own)
                    total = fma(gaps, load(tile, (at, 0), WIDTH), total)
                store(totals, (column, 0), total)

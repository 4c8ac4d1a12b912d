"""SMO on many working sets in one launch."""

from collections.abc import Callable

import numpy as np

from gpucx.backends.arrays import offsets_of, spans
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import THREADS, Kernel, parts
from gpucx.backends.protocol import Floats, Indices, WorkingSets

SMO = Kernel("smo.cu", "smo")
_OWNED = 4  # as in smo.cu
BLOCK_SIZE = _OWNED * THREADS


def solve(
    budget: int, card: Card, sets: WorkingSets, fill: Callable[..., None], row_bytes: int
) -> tuple[Floats, Indices]:
    """``fill(rows, offsets, matrix_offsets, matrices)`` writes the sets' squares of the kernel.

    A step reads two lines of a square, which unlike the whole matrix stays in the cache.
    """
    sizes = np.diff(sets.offsets)
    largest = int(sizes.max(initial=1))
    state = np.stack([sets.beta, sets.gradient, sets.lower, sets.upper, sets.ridge])
    beta, steps = np.empty(len(sets.beta)), np.empty(len(sizes), np.int64)

    def solve_batch(batch: slice) -> None:
        offsets = sets.offsets[batch.start : batch.stop + 1]
        own, matrix_offsets = slice(offsets[0], offsets[-1]), offsets_of(sizes[batch] ** 2)
        layout = card.upload(np.stack([offsets - offsets[0], matrix_offsets]), np.int64)
        matrices = card.xp.empty(matrix_offsets[-1])
        fill(card.upload(sets.rows[own], np.int32), *layout, matrices)
        result = card.xp.empty(own.stop - own.start + len(offsets) - 1)
        SMO(
            (len(offsets) - 1,),
            *(*layout, matrices, card.upload(state[:, own], np.float64)),
            *(card.upload(sets.tolerances[batch], np.float64), sets.max_steps, result),
            threads=32 * parts(largest, 32 * _OWNED),
        )
        beta[own], steps[batch] = np.split(result.get(), [own.stop - own.start])

    # A launch takes as many warps as the card can run at once, in a few rounds.
    at_once = card.full_grid * BLOCK_SIZE // max(largest, 32 * _OWNED)
    for batch in spans(
        len(sizes), min(at_once, budget // 2 // (largest * (8 * largest + row_bytes)))
    ):
        solve_batch(batch)
    return beta, steps

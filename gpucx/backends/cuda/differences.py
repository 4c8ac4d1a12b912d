"""Each column's weighted sum of absolute differences over all pairs of rows."""

from gpucx.backends.arrays import ceil_div
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import THREADS, WARPS, Kernel
from gpucx.backends.protocol import Array

GAP_SUMS = Kernel("differences.cu", "difference_sums", ("Gap",))
MISMATCH_SUMS = Kernel("differences.cu", "difference_sums", ("Mismatch",))
_HEIGHT = 128  # as in differences.cu


def difference_sums(card: Card, A: Array, B: Array, weights: Array, nominal: int) -> Array:
    A, B, weights = card.upload(A), card.upload(B), card.upload(weights)
    blocks = ceil_div(len(A), _HEIGHT) * ceil_div(len(B), THREADS)
    partial = card.xp.empty((blocks * WARPS, A.shape[1]))
    columns, numeric = A.shape[1], A.shape[1] - nominal
    sides = {"A": A, "a_count": len(A), "B": B, "b_count": len(B), "columns": columns}
    for kernel, start, stop in (GAP_SUMS, 0, numeric), (MISMATCH_SUMS, numeric, columns):
        if start < stop:
            kernel((blocks,), **sides, start=start, stop=stop, weights=weights, partial=partial)
    return partial.sum(axis=0)

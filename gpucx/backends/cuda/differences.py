"""Each column's weighted sum of absolute differences over all pairs of rows."""

from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import THREADS, WARPS, Kernel, parts
from gpucx.backends.protocol import Array

DIFFERENCE_SUMS = Kernel("differences.cu", "difference_sums")
_HEIGHT = 128  # as in differences.cu


def difference_sums(card: Card, A: Array, B: Array, weights: Array) -> Array:
    A, B, weights = card.upload(A), card.upload(B), card.upload(weights)
    blocks = parts(len(A), _HEIGHT) * parts(len(B), THREADS)
    partial = card.xp.empty((blocks * WARPS, A.shape[1]))
    DIFFERENCE_SUMS((blocks,), A, len(A), B, len(B), A.shape[1], weights, partial)
    return partial.sum(axis=0)

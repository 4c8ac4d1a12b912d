"""Each column's weighted sum of absolute differences over all pairs of rows, as Relief needs."""

from gpucx.backends.arrays import ceil_div
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import THREADS, WARPS, Kernel
from gpucx.backends.types import Array

NUMERIC_SUMS = Kernel("differences.cu", "difference_sums", ("AbsoluteDifference",))
NOMINAL_SUMS = Kernel("differences.cu", "difference_sums", ("Mismatch",))
_A_ROWS_PER_BLOCK = 128  # HEIGHT in differences.cu


def difference_sums(card: Card, A: Array, B: Array, weights: Array, n_nominal: int) -> Array:
    """For each column f, the sum of ``weights[i, j] * |A[i, f] - B[j, f]|``, on the device."""
    A = card.upload(A)
    B = card.upload(B)
    weights = card.upload(weights)
    n_columns = A.shape[1]
    n_numeric = n_columns - n_nominal  # in the columns after these, any difference counts 1
    n_blocks = ceil_div(len(A), _A_ROWS_PER_BLOCK) * ceil_div(len(B), THREADS)
    warp_sums = card.xp.empty((n_blocks * WARPS, n_columns))  # each warp's part of the result
    for kernel, start, stop in (NUMERIC_SUMS, 0, n_numeric), (NOMINAL_SUMS, n_numeric, n_columns):
        if start < stop:
            kernel(
                (n_blocks,),
                A=A,
                a_count=len(A),
                B=B,
                b_count=len(B),
                n_columns=n_columns,
                start=start,
                stop=stop,
                weights=weights,
                warp_sums=warp_sums,
            )
    return warp_sums.sum(axis=0)

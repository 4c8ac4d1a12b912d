"""The inverse of a positive definite matrix's Cholesky factor, through cuSOLVER and cuBLAS."""

import numpy as np

from gpucx.backends.cuda.card import Card
from gpucx.backends.types import Array


def inverse_cholesky(card: Card, matrix: Array) -> Array:
    """The inverse of the lower triangular L with ``L L' = matrix``, on the device."""
    from cupyx import errstate
    from cupyx.scipy.linalg import solve_triangular

    with errstate(linalg="raise"):  # by default CuPy returns a wrong factor without an error
        factor = card.xp.linalg.cholesky(card.upload(matrix, np.float64))
    return solve_triangular(factor, card.xp.eye(len(factor)), lower=True)

"""Exact kernel ridge regression on a small sample, from which column weights are learned.

With K the kernel matrix and A the inverse of ``K + ridge I``, the coefficients for targets y are
``A y``. Leaving out a set of rows B gives them the residuals ``inverse(A_BB) (A y)_B``, so one
factorisation also yields the cross-validated error.
"""

from typing import NamedTuple

import numpy as np

from gpucx.backends import Backend
from gpucx.backends.arrays import namespace, row_dots, to_host
from gpucx.backends.clock import host_work
from gpucx.backends.types import Array, Floats, Indices


class KernelRidge(NamedTuple):
    """A fitted kernel ridge regression. Its arrays are on the backend's device."""

    inverse_factor: Array  # the triangular R with A = R'R
    coefficients: Array  # (n, outputs)

    def left_out_residuals(self, groups: list[Indices]) -> Floats:
        """Each row's residual when it is left out, together with its group if it is in one."""
        factor = self.inverse_factor
        diagonal_of_A = row_dots(factor.T, factor.T)
        residuals = to_host(self.coefficients / diagonal_of_A[:, None])
        if groups:
            columns = to_host(factor).T
            coefficients = to_host(self.coefficients)
            with host_work():
                for rows in groups:
                    block = columns[rows] @ columns[rows].T
                    residuals[rows] = np.linalg.solve(block, coefficients[rows])
        return residuals


def fit_kernel_ridge(backend: Backend, kernel: Array, targets: Array, ridge: float) -> KernelRidge:
    """Fit to targets (n, outputs). This overwrites the kernel matrix."""
    xp = backend.xp
    kernel.ravel()[:: len(kernel) + 1] += ridge
    factor = backend.inverse_cholesky(kernel)
    return KernelRidge(factor, xp.matmul(factor.T, xp.matmul(factor, targets)))


def gradient_factors(kernel: Array, distances: Array) -> Array:
    """The kernel over the distance, or 0 for equal rows.

    The gradient of an exponential kernel ``k(x, z)`` in x is proportional to this times ``z - x``.
    """
    return kernel / namespace(kernel).where(distances > 0, distances, np.inf)

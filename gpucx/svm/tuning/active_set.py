"""Exact solutions of small duals with no upper bounds, by dense linear algebra.

The criteria differentiate through the solution, so they need its support set exactly, and the
factorisation that goes with it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from gpucx.backends.types import Floats, Indices

_MAX_PIVOT_ROUNDS = 200
_BLOCK_PIVOTS_WITHOUT_PROGRESS = 3
_FEASIBILITY_TOLERANCE = 1e-9


class BorderedSystem:
    """The matrix ``[[A, 1], [1', 0]]`` for a positive definite A, which it overwrites."""

    def __init__(self, A: Floats) -> None:
        self._factor, failed = lapack.dpotrf(A.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("The kernel matrix is not positive definite.")
        self._border = self._solve_with_A(np.ones(len(A)))

    def solve(self, right: Floats, total: float = 0.0) -> tuple[Floats, float]:
        """x and b such that ``A x + b = right`` and ``sum(x) = total``."""
        free = self._solve_with_A(right)
        b = (free.sum() - total) / self._border.sum()
        return free - b * self._border, b

    def inverse(self) -> Floats:
        """The block of the inverse that lies where A does."""
        lower, _ = lapack.dpotri(self._factor, lower=True)
        inverse = lower + lower.T
        np.fill_diagonal(inverse, lower.diagonal())
        inverse -= np.outer(self._border, self._border / self._border.sum())
        return inverse

    def _solve_with_A(self, right: Floats) -> Floats:
        return lapack.dpotrs(self._factor, right, lower=True)[0]


class Optimum(NamedTuple):
    """The support set, the solution on it, and the factorised system that it solves."""

    support: Indices
    beta: Floats
    intercept: float
    system: BorderedSystem


def maximize(
    K: Floats, linear: Floats, signs: Floats, total: float, active: NDArray[np.bool_]
) -> Optimum:
    """Maximise ``linear'beta - beta'K beta / 2`` with ``signs * beta >= 0, sum(beta) = total``.

    `active` is a guess at the support, and is left holding the true one. Each round solves the
    equations on the guess, then moves every row that violates the optimality conditions into or
    out of it. That can cycle, so while it makes no progress only the last such row moves. This is
    Júdice and Pires's block principal pivoting.
    """
    fewest_violators = len(K) + 1
    patience = _BLOCK_PIVOTS_WITHOUT_PROGRESS
    for _ in range(_MAX_PIVOT_ROUNDS):
        support = np.flatnonzero(active)
        columns = K[support]
        system = BorderedSystem(columns.take(support, axis=1))
        beta, intercept = system.solve(linear[support], total)
        violation = signs * (linear - beta @ columns - intercept)
        violation[support] = (
            -signs[support] * beta / max(np.abs(beta).max(), _FEASIBILITY_TOLERANCE)
        )
        violators = np.flatnonzero(violation > _FEASIBILITY_TOLERANCE)
        if not len(violators):
            return Optimum(support, beta, intercept, system)
        if len(violators) < fewest_violators:
            fewest_violators = len(violators)
            patience = _BLOCK_PIVOTS_WITHOUT_PROGRESS
        else:
            patience -= 1
        active[violators if patience >= 0 else violators[-1]] ^= True
    raise np.linalg.LinAlgError("The support set did not settle.")


def submatrix(A: Floats, rows: Indices, columns: Indices) -> Floats:
    """``A[np.ix_(rows, columns)]``, several times faster."""
    return A[rows].take(columns, axis=1)

"""Exact solutions of small SVM dual problems with no upper bounds, by dense linear algebra.

Tuning differentiates through the solution. So it needs the exact *support*, the rows whose
coefficient beta is not 0, and the factorised kernel matrix of those rows.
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
    """Factorises ``[[A, 1], [1', 0]]``: a positive definite A, bordered by ones. Overwrites A."""

    def __init__(self, A: Floats) -> None:
        self._factor, failed = lapack.dpotrf(A.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("The kernel matrix is not positive definite.")
        self._solved_ones = self._solve_with_A(np.ones(len(A)))

    def solve(self, right: Floats, total: float = 0.0) -> tuple[Floats, float]:
        """x and b such that ``A x + b = right`` and ``sum(x) = total``."""
        unconstrained = self._solve_with_A(right)
        b = (unconstrained.sum() - total) / self._solved_ones.sum()
        return unconstrained - b * self._solved_ones, b

    def inverse(self) -> Floats:
        """The inverse of the bordered matrix, without its last row and column."""
        lower, _ = lapack.dpotri(self._factor, lower=True)
        inverse = lower + lower.T
        np.fill_diagonal(inverse, lower.diagonal())
        inverse -= np.outer(self._solved_ones, self._solved_ones / self._solved_ones.sum())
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
        # A row should enter if that would raise the objective, and leave if beta's sign is wrong.
        violation = signs * (linear - beta @ columns - intercept)
        largest_beta = max(np.abs(beta).max(), _FEASIBILITY_TOLERANCE)
        violation[support] = -signs[support] * beta / largest_beta
        violators = np.flatnonzero(violation > _FEASIBILITY_TOLERANCE)
        if not len(violators):
            return Optimum(support, beta, intercept, system)
        if len(violators) < fewest_violators:
            fewest_violators = len(violators)
            patience = _BLOCK_PIVOTS_WITHOUT_PROGRESS
        else:
            patience -= 1
        moved = violators if patience >= 0 else violators[-1]
        active[moved] ^= True
    raise np.linalg.LinAlgError("The support set did not settle.")


def submatrix(A: Floats, rows: Indices, columns: Indices) -> Floats:
    """``A[np.ix_(rows, columns)]``, several times faster."""
    return A[rows].take(columns, axis=1)

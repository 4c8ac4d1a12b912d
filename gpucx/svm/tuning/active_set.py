"""Exact solutions of small duals with no upper bounds, by dense linear algebra.

The criteria differentiate through the solution, so they need its support set exactly, and the
factorisation that goes with it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from gpucx.backends.protocol import Floats, Indices

_MAX_ROUNDS = 200
_PATIENCE = 3
_SLACK = 1e-9


class Bordered:
    """The matrix ``[[A, 1], [1', 0]]`` for a positive definite A, which it overwrites."""

    def __init__(self, A: Floats) -> None:
        self._factor, failed = lapack.dpotrf(A.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("The kernel matrix is not positive definite.")
        self._border = self._divide(np.ones(len(A)))

    def solve(self, right: Floats, total: float = 0.0) -> tuple[Floats, float]:
        """x and b such that ``A x + b = right`` and ``sum(x) = total``."""
        free = self._divide(right)
        b = (free.sum() - total) / self._border.sum()
        return free - b * self._border, b

    def inverse(self) -> Floats:
        """The block of the inverse that lies where A does."""
        lower, _ = lapack.dpotri(self._factor, lower=True)
        inverse = lower + lower.T
        np.fill_diagonal(inverse, lower.diagonal())
        inverse -= np.outer(self._border, self._border / self._border.sum())
        return inverse

    def _divide(self, right: Floats) -> Floats:
        return lapack.dpotrs(self._factor, right, lower=True)[0]


class Optimum(NamedTuple):
    """Where the solution is not zero, its values there, and the system that they solve."""

    support: Indices
    beta: Floats
    intercept: float
    system: Bordered


def maximize(
    K: Floats, linear: Floats, signs: Floats, total: float, active: NDArray[np.bool_]
) -> Optimum:
    """Maximise ``linear'beta - beta'K beta / 2`` with ``signs * beta >= 0, sum(beta) = total``.

    `active` is a guess at the support, and is left holding the true one. Each round solves the
    equations on the guess, then moves every row that is on the wrong side: Newton's method. That
    can cycle, so while it makes no headway only the last such row moves (block principal pivoting,
    after Júdice and Pires).
    """
    fewest, patience = len(K) + 1, _PATIENCE
    for _ in range(_MAX_ROUNDS):
        support = np.flatnonzero(active)
        columns = K[support]
        system = Bordered(columns.take(support, axis=1))
        beta, intercept = system.solve(linear[support], total)
        violation = signs * (linear - beta @ columns - intercept)
        violation[support] = -signs[support] * beta / max(np.abs(beta).max(), _SLACK)
        wrong = np.flatnonzero(violation > _SLACK)
        if not len(wrong):
            return Optimum(support, beta, intercept, system)
        fewest, patience = (
            (len(wrong), _PATIENCE) if len(wrong) < fewest else (fewest, patience - 1)
        )
        active[wrong if patience >= 0 else wrong[-1]] ^= True
    raise np.linalg.LinAlgError("The support set did not settle.")


def submatrix(A: Floats, rows: Indices, columns: Indices) -> Floats:
    """``A[np.ix_(rows, columns)]``, several times faster."""
    return A[rows].take(columns, axis=1)

"""Smooth estimates T of a two-class machine's error, with their derivatives.

A criterion knows nothing of the kernel's parameters. It gives ``G = dT/dK``, from which the
gradient in any parameter is ``sum(G * dK/dtheta)``.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit

from gpucx.backends import Backend
from gpucx.backends.arrays import offsets_of
from gpucx.backends.protocol import Floats, Indices
from gpucx.data.sampling import Random, group_folds, stratified_folds
from gpucx.svm.solver import Duals, solve_duals
from gpucx.svm.training import Loss
from gpucx.svm.tuning.active_set import Bordered, Optimum, maximize, submatrix

_STEEPNESS = 5.0  # of the sigmoid that stands in for counting an error
_SPAN_SMOOTHING = 0.1
_FOLDS = 5


class Estimate(NamedTuple):
    """T and its derivatives. `by_kernel` is G among `rows`; elsewhere G is 0."""

    value: float
    rows: Indices
    by_kernel: Floats
    by_log_C: float


@dataclass(eq=False)
class Criterion(ABC):
    """T for one set of rows, whose signs are +1 or -1 and whose weights are positive."""

    loss: ClassVar[Loss]

    backend: Backend
    signs: Floats
    weights: Floats
    rng: Random
    groups: Indices | None = None

    @abstractmethod
    def __post_init__(self) -> None:
        """Set up what is kept from call to call."""

    @abstractmethod
    def __call__(self, K: Floats, C: float) -> Estimate:
        """Train on the kernel matrix, which may be overwritten, and judge the machine."""


class _SquaredHinge(Criterion):
    """The squared-hinge machine is the hard-margin one on ``K + diag(1 / (C weights))``."""

    loss = "squared hinge"

    def __post_init__(self) -> None:
        # Each call starts from the last one's support.
        self._active = np.ones(len(self.signs), bool)

    def __call__(self, K: Floats, C: float) -> Estimate:
        ridge = 1 / (C * self.weights)
        K.flat[:: len(K) + 1] += ridge
        value, rows, G = self._judge(K, maximize(K, self.signs, self.signs, 0.0, self._active))
        return Estimate(value, rows, G, -float(G.diagonal() @ ridge[rows]))

    @abstractmethod
    def _judge(self, K: Floats, machine: Optimum) -> tuple[float, Indices, Floats]:
        """T, and G among some rows."""


class Span(_SquaredHinge):
    """A smoothed, weighted count of leave-one-out errors.

    Left out, support vector p is misclassified if ``alpha_p s_p > 1``, where s_p is its squared
    distance from the span of the others. Adding ``D = smoothing / alpha`` to the diagonal lets a
    vector fade from that span as its alpha goes to 0. With N the inverse of the bordered
    ``K + diag(D)``, ``s_p = 1 / N_pp - D_p``.
    """

    def _judge(self, K: Floats, machine: Optimum) -> tuple[float, Indices, Floats]:
        rows, weights = machine.support, self.weights[machine.support]
        alpha = np.maximum(np.abs(machine.beta), 1e-10)
        D = _SPAN_SMOOTHING / alpha
        smoothed = submatrix(K, rows, rows)
        smoothed.flat[:: len(rows) + 1] += D
        N = Bordered(smoothed).inverse()
        span = 1 / N.diagonal() - D
        errors = expit(_STEEPNESS * (alpha * span - 1))

        slope = _STEEPNESS * weights * errors * (1 - errors)
        N *= np.sqrt(slope * alpha) / N.diagonal()
        G = N @ N.T  # through the spans, with alpha held
        by_alpha = slope * span - (G.diagonal() - slope * alpha) * D / alpha
        adjoint, _ = machine.system.solve(self.signs[rows] * by_alpha)
        G -= np.outer(adjoint, machine.beta)
        return weights @ errors, rows, G


class RadiusMargin(_SquaredHinge):
    """``R^2 ||w||^2``, R being the radius of the smallest ball round the rows in feature space."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._on_ball = np.ones(len(self.signs), bool)

    def _judge(self, K: Floats, machine: Optimum) -> tuple[float, Indices, Floats]:
        diagonal = K.diagonal()
        ball = maximize(K, diagonal / 2, np.ones(len(K)), 1.0, self._on_ball)
        radius_squared = ball.beta @ diagonal[ball.support] / 2 + ball.intercept
        norm_squared = np.abs(machine.beta).sum()

        rows = np.union1d(machine.support, ball.support)
        beta, mu = np.zeros((2, len(rows)))
        beta[rows.searchsorted(machine.support)] = machine.beta
        mu[rows.searchsorted(ball.support)] = ball.beta
        G = norm_squared * (np.diag(mu) - np.outer(mu, mu)) - radius_squared * np.outer(beta, beta)
        return radius_squared * norm_squared, rows, G


class CrossValidation(Criterion):
    """A smoothed, weighted count of the hinge machine's errors on held-out folds.

    Each class needs two rows, so that every fold trains on both. Groups stay in one fold, unless a
    class would then have but one. The other criteria leave out single rows, and ignore groups.
    """

    loss = "hinge"
    tol = 1e-4

    def __post_init__(self) -> None:
        signs, groups, rng = self.signs, self.groups, self.rng
        self._fold = np.unique(group_folds(signs, groups, _FOLDS, rng), return_inverse=True)[1]
        if any(np.ptp(self._fold[signs == sign]) == 0 for sign in (1, -1)):
            self._fold = stratified_folds(signs, _FOLDS, rng)

    def __call__(self, K: Floats, C: float) -> Estimate:
        fold, costs = self._fold, C * self.weights
        betas, intercepts = self._train(K, costs)
        scores = (betas @ K)[fold, np.arange(len(K))] + intercepts[fold]
        spread = scores.std() or 1.0
        errors = expit(-_STEEPNESS * self.signs * scores / spread)
        by_score = -_STEEPNESS * self.weights * errors * (1 - errors) * self.signs / spread
        by_score -= (by_score @ scores) * (scores - scores.mean()) / (len(K) * spread**2)

        # Row f of `pulls` is dT/d(fold f's output at each row), with its coefficients held. The
        # free vectors must stay on the margin, so they pull back.
        pulls = np.where(fold == np.arange(len(betas))[:, None], by_score, 0)
        by_log_C = 0.0
        for pull, beta in zip(pulls, betas, strict=True):
            bounded = np.abs(beta) >= costs
            free, shift = np.flatnonzero((beta != 0) & ~bounded), 0.0
            if len(free):
                system = Bordered(submatrix(K, free, free) + 1e-8 * np.eye(len(free)))
                adjoint, shift = system.solve(K[free] @ pull, pull.sum())
                pull[free] = -adjoint
            by_log_C += (pull @ K - shift) @ (beta * bounded)
        return Estimate(self.weights @ errors, np.arange(len(K)), pulls.T @ betas, by_log_C)

    def _train(self, K: Floats, costs: Floats) -> tuple[Floats, Floats]:
        """Each fold's coefficient for every row, 0 for those it holds out, and its intercept."""
        trains = self._fold != np.arange(self._fold.max() + 1)[:, None]
        rows = np.nonzero(trains)[1].copy()
        offsets = offsets_of(trains.sum(axis=1))
        duals = Duals(offsets, rows, self.signs[rows], costs[rows], np.zeros(len(rows)))
        solution = solve_duals(self.backend, K, None, duals, tol=self.tol)
        betas = np.zeros(trains.shape)
        betas[trains] = solution.beta
        return betas, solution.intercepts


CRITERIA: dict[str, type[Criterion]] = {
    "span": Span,
    "radius-margin": RadiusMargin,
    "cv": CrossValidation,
}

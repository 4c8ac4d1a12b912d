"""Criteria for tuning: smooth estimates T of a two-class SVM's error, with their derivatives.

A criterion sees only the kernel matrix K. It gives the matrix ``G = dT/dK``, from which the
derivative by any parameter theta of the kernel is ``sum(G * dK/dtheta)``.

A name ``by_x`` is the derivative of T by x. A row's dual coefficient is alpha, and beta is alpha
times its label, +1 or -1. An *adjoint* carries a derivative back through a linear system.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit

from gpucx.backends import Backend
from gpucx.backends.arrays import offsets_from_counts
from gpucx.backends.types import Floats, Indices
from gpucx.data.sampling import Random, group_folds, stratified_folds
from gpucx.svm.settings import TuningSettings
from gpucx.svm.solver import Duals, solve_duals
from gpucx.svm.training import Loss
from gpucx.svm.tuning.active_set import BorderedSystem, Optimum, maximize, submatrix


class Estimate(NamedTuple):
    """The estimate T of the error, and its derivatives."""

    value: float
    rows: Indices  # those that affect T; G is 0 for the others
    by_kernel: Floats  # G among those rows
    by_log_C: float


@dataclass(eq=False)
class Criterion(ABC):
    """Estimates the error on one set of rows. `signs` are their labels; `weights` are positive."""

    loss: ClassVar[Loss]

    backend: Backend
    signs: Floats
    weights: Floats
    rng: Random
    groups: Indices | None = None
    settings: TuningSettings = TuningSettings()

    @abstractmethod
    def __post_init__(self) -> None:
        """Set up what is kept from call to call."""

    @abstractmethod
    def __call__(self, K: Floats, C: float) -> Estimate:
        """Train on the kernel matrix, which may be overwritten, and estimate the error."""


class _SquaredHinge(Criterion):
    """The squared-hinge machine is the hard-margin one on ``K + diag(1 / (C weights))``."""

    loss = "squared hinge"

    def __post_init__(self) -> None:
        # Each call starts from the last one's support.
        self._support = np.ones(len(self.signs), bool)

    def __call__(self, K: Floats, C: float) -> Estimate:
        ridge = 1 / (C * self.weights)
        K.flat[:: len(K) + 1] += ridge
        machine = maximize(K, linear=self.signs, signs=self.signs, total=0.0, active=self._support)
        value, rows, G = self._evaluate(K, machine)
        by_log_C = -float(G.diagonal() @ ridge[rows])  # C acts only through the ridge
        return Estimate(value, rows, G, by_log_C)

    @abstractmethod
    def _evaluate(self, K: Floats, machine: Optimum) -> tuple[float, Indices, Floats]:
        """T for this trained SVM, the rows that affect T, and G among those rows."""


class Span(_SquaredHinge):
    """A smoothed, weighted count of leave-one-out errors.

    Left out, support vector p is misclassified if ``alpha_p s_p > 1``, where s_p is its squared
    distance from the span of the others. Adding ``D = smoothing / alpha`` to the diagonal lets a
    vector fade from that span as its alpha goes to 0. With N the inverse of the bordered
    ``K + diag(D)``, ``s_p = 1 / N_pp - D_p``.
    """

    def _evaluate(self, K: Floats, machine: Optimum) -> tuple[float, Indices, Floats]:
        steepness = self.settings.sigmoid_steepness
        rows = machine.support
        weights = self.weights[rows]
        alpha = np.maximum(np.abs(machine.beta), 1e-10)
        D = self.settings.span_smoothing / alpha
        smoothed = submatrix(K, rows, rows)
        smoothed.flat[:: len(rows) + 1] += D
        N = BorderedSystem(smoothed).inverse()
        span = 1 / N.diagonal() - D
        errors = expit(steepness * (alpha * span - 1))

        # First the part of G that acts through the spans, with alpha held fixed.
        error_slope = steepness * weights * errors * (1 - errors)
        N *= np.sqrt(error_slope * alpha) / N.diagonal()
        G = N @ N.T
        # Then the part that acts through alpha, which itself moves with K.
        by_alpha = error_slope * span - (G.diagonal() - error_slope * alpha) * D / alpha
        adjoint, _ = machine.system.solve(self.signs[rows] * by_alpha)
        G -= np.outer(adjoint, machine.beta)
        return weights @ errors, rows, G


class RadiusMargin(_SquaredHinge):
    """``R^2 ||w||^2``, R being the radius of the smallest ball around the rows in feature space."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._on_ball = np.ones(len(self.signs), bool)

    def _evaluate(self, K: Floats, machine: Optimum) -> tuple[float, Indices, Floats]:
        diagonal = K.diagonal()
        # The ball's centre is a mean of the rows on its surface, with the weights mu.
        ball = maximize(K, diagonal / 2, signs=np.ones(len(K)), total=1.0, active=self._on_ball)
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

    Each class needs two rows, so that every fold trains on both. A group is never split, unless a
    class would then lie in one fold. The other criteria leave out single rows, and ignore groups.
    """

    loss = "hinge"

    def __post_init__(self) -> None:
        n_folds = self.settings.n_folds
        fold = group_folds(self.signs, self.groups, n_folds, self.rng)
        _, self._fold = np.unique(fold, return_inverse=True)
        if any(np.ptp(self._fold[self.signs == sign]) == 0 for sign in (1, -1)):
            self._fold = stratified_folds(self.signs, n_folds, self.rng)

    def __call__(self, K: Floats, C: float) -> Estimate:
        steepness = self.settings.sigmoid_steepness
        fold = self._fold
        costs = C * self.weights
        betas, intercepts = self._train(K, costs)
        # Each row is scored by the fold that holds it out, in units of the scores' deviation.
        scores = (betas @ K)[fold, np.arange(len(K))] + intercepts[fold]
        deviation = scores.std() or 1.0
        errors = expit(-steepness * self.signs * scores / deviation)
        by_score = -steepness * self.weights * errors * (1 - errors) * self.signs / deviation
        # Each score also moves the deviation.
        by_score -= (by_score @ scores) * (scores - scores.mean()) / (len(K) * deviation**2)

        # Row f of `output_gradients` is dT/d(fold f's output at each row), with its coefficients
        # held fixed. Support vectors with alpha below its bound are *free*: their coefficients
        # move so as to keep them on the margin, which adds an adjoint term. The others move with C.
        output_gradients = np.where(fold == np.arange(len(betas))[:, None], by_score, 0)
        by_log_C = 0.0
        for gradient, beta in zip(output_gradients, betas, strict=True):
            bounded = np.abs(beta) >= costs
            free = np.flatnonzero((beta != 0) & ~bounded)
            intercept_adjoint = 0.0
            if len(free):
                system = BorderedSystem(submatrix(K, free, free) + 1e-8 * np.eye(len(free)))
                adjoint, intercept_adjoint = system.solve(K[free] @ gradient, gradient.sum())
                gradient[free] = -adjoint
            by_log_C += (gradient @ K - intercept_adjoint) @ (beta * bounded)
        G = output_gradients.T @ betas
        return Estimate(self.weights @ errors, np.arange(len(K)), G, by_log_C)

    def _train(self, K: Floats, costs: Floats) -> tuple[Floats, Floats]:
        """Each fold's coefficient for every row, 0 for those it holds out, and its intercept."""
        is_training = self._fold != np.arange(self._fold.max() + 1)[:, None]
        rows = np.nonzero(is_training)[1].copy()
        offsets = offsets_from_counts(is_training.sum(axis=1))
        duals = Duals(offsets, rows, self.signs[rows], costs[rows], np.zeros(len(rows)))
        solution = solve_duals(self.backend, K, None, duals, tol=self.settings.fold_tolerance)
        betas = np.zeros(is_training.shape)
        betas[is_training] = solution.beta
        return betas, solution.intercepts


CRITERIA: dict[str, type[Criterion]] = {
    "span": Span,
    "radius-margin": RadiusMargin,
    "cv": CrossValidation,
}

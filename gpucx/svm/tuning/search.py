"""Bounded quasi-Newton descent on a criterion, over a kernel's parameters and ln C."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import squareform

from gpucx.backends import Backend
from gpucx.backends.formulas import Formula
from gpucx.backends.threads import one_blas_thread
from gpucx.backends.types import Floats
from gpucx.data.sampling import Random
from gpucx.progress import track
from gpucx.svm.settings import TuningSettings
from gpucx.svm.tuning.active_set import submatrix
from gpucx.svm.tuning.criteria import Criterion
from gpucx.svm.tuning.families import Family
from gpucx.svm.tuning.pairs import PairSample

# Stands in for ln 0: the kernel there is 1 and its derivatives 0, to rounding.
_LOG_OF_ZERO = -150.0


class Tuning(NamedTuple):
    """The best kernel, its parameters with C by name, and every point that was tried."""

    formula: Formula
    parameters: dict[str, Any]
    path: list[dict[str, Any]]


class Objective:
    """The criterion summed over pairs of classes, as a function of ``(*theta, ln C)``."""

    def __init__(
        self,
        backend: Backend,
        pairs: list[PairSample],
        family: Family,
        criterion: type[Criterion],
        rng: Random,
        settings: TuningSettings = TuningSettings(),
    ) -> None:
        self.family = family
        self.settings = settings
        distances_apart = np.concatenate([[], *(_upper_triangle(pair.distances) for pair in pairs)])
        distances_apart = distances_apart[distances_apart > 0]
        self.unit = float(np.median(distances_apart)) if len(distances_apart) else 1.0
        self.problems = []
        for signs, weights, distances, groups in pairs:
            with np.errstate(divide="ignore"):
                log_distances = np.maximum(np.log(distances / self.unit), _LOG_OF_ZERO)
            self.problems.append(
                (
                    criterion(backend, signs, weights, rng, groups, settings),
                    _upper_triangle(log_distances),
                    log_distances,
                )
            )

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The criterion T and its gradient."""
        theta = point[:-1]
        C = np.exp(point[-1])
        total = 0.0
        gradient = np.zeros(len(point))
        for criterion, log_distances, log_matrix in track(
            self.problems, len(self.problems), "Tuning"
        ):
            K = squareform(self.family.values(theta, log_distances))
            np.fill_diagonal(K, 1)
            value, rows, G, by_log_C = criterion(K, C)
            # dK is symmetric with a zero diagonal, so one triangle will do.
            support_logs = _upper_triangle(submatrix(log_matrix, rows, rows))
            gradient += [
                *self.family.gradient(theta, support_logs, _upper_triangle(G + G.T)),
                by_log_C,
            ]
            total += value
        return total, gradient

    def describe(self, point: Floats) -> dict[str, Any]:
        """The parameters at a point, by name."""
        return {"C": float(np.exp(point[-1])), **self.family.describe(point[:-1], self.unit)}


def search(objective: Objective) -> Tuning:
    """Descend with every parameter free, then round those that must be whole and descend again."""
    family = objective.family
    integers = list(family.integer_parameters)
    best = np.array([*family.start, 0.0])
    bounds = np.array([*family.bounds, np.log(objective.settings.C_bounds)])
    path: list[dict[str, Any]] = []
    if objective.problems:
        with one_blas_thread():
            descent = _Descent(objective, bounds, path)
            best = descent.run(best)
            if descent.stalled():
                # A kernel that is far too wide makes the criterion flat, with no gradient.
                best = descent.run(np.array([*family.narrow_start, 0.0]))
            if (best[integers] % 1).any():
                best[integers] = best[integers].round()
                bounds[integers] = best[integers, None]
                best = _Descent(objective, bounds, path).run(best)
    return Tuning(family.formula(best[:-1], objective.unit), objective.describe(best), path)


class _Descent:
    """L-BFGS-B on ln T within bounds. Every point that it tries is added to `path`."""

    def __init__(self, objective: Objective, bounds: Floats, path: list[dict[str, Any]]) -> None:
        self._objective = objective
        self._settings = objective.settings
        self._bounds = bounds
        self._path = path
        self._points: list[Floats] = []
        self._values: list[float] = []

    def run(self, start: Floats) -> Floats:
        """Descend from `start`, unless an earlier run ended lower; return the best point so far."""
        settings = self._settings
        to_beat = min(self._values, default=np.inf)

        def step(point: Floats) -> tuple[float, Floats]:
            value, gradient = self._evaluate(point)
            if value > to_beat and np.array_equal(point, start):
                raise StopIteration
            return settings.objective_scale * np.log(
                value
            ), settings.objective_scale * gradient / value

        limits = {
            "ftol": settings.relative_tolerance,
            "maxiter": settings.max_iterations,
            "maxfun": settings.max_evaluations,
            "maxls": settings.max_line_search_steps,
        }
        with suppress(StopIteration):
            minimize(step, start, jac=True, method="L-BFGS-B", bounds=self._bounds, options=limits)
        return self._points[np.argmin(self._values)] if self._points else start

    def stalled(self) -> bool:
        """Whether T has hardly fallen."""
        return (
            not self._values or min(self._values) > self._settings.stalled_ratio * self._values[0]
        )

    def _evaluate(self, point: Floats) -> tuple[float, Floats]:
        # T jumps a little when the support set changes, and a line search would stall there.
        if any(np.abs(point - earlier).max() < self._settings.min_step for earlier in self._points):
            raise StopIteration
        try:
            value, gradient = self._objective(point)
        except np.linalg.LinAlgError:
            # With a fractional d the kernel can be slightly indefinite. A high value repels.
            value = 2 * max(self._values, default=1)
            gradient = np.zeros_like(point)
        else:
            self._points.append(point.copy())
            self._values.append(value)
            self._path.append({**self._objective.describe(point), "criterion": float(value)})
        return value, gradient


def _upper_triangle(square: Floats) -> Floats:
    return squareform(square, checks=False)

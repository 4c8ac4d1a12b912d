"""Tune a kernel and C by bounded quasi-Newton descent on a smooth estimate of the SVM's error.

That estimate is the *criterion*. A *point* of the search is ``(*theta, ln C)``, where theta holds
the parameters of a family of kernels.
"""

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
    """The criterion summed over samples of pairs of classes, as a function of a point."""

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
        # Distances are measured in units of their median, leaving out those between equal rows.
        pooled = np.concatenate([[], *(_upper_triangle(pair.distances) for pair in pairs)])
        pooled = pooled[pooled > 0]
        self.unit = float(np.median(pooled)) if len(pooled) else 1.0
        self.problems = []
        for signs, weights, distances, groups in pairs:
            with np.errstate(divide="ignore"):
                log_matrix = np.maximum(np.log(distances / self.unit), _LOG_OF_ZERO)
            pair_criterion = criterion(backend, signs, weights, rng, groups, settings)
            self.problems.append((pair_criterion, _upper_triangle(log_matrix), log_matrix))

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The summed criterion at this point, and its gradient."""
        theta = point[:-1]
        C = np.exp(point[-1])
        total = 0.0
        gradient = np.zeros(len(point))
        problems = track(self.problems, len(self.problems), "Tuning")
        for criterion, log_triangle, log_matrix in problems:
            K = squareform(self.family.values(theta, log_triangle))
            np.fill_diagonal(K, 1)
            # `by_kernel` is the criterion's derivative by each entry of K among `rows`, the only
            # rows that affect it. K is symmetric and its diagonal is constant, so the chain rule
            # needs only one triangle.
            value, rows, by_kernel, by_log_C = criterion(K, C)
            logs = _upper_triangle(submatrix(log_matrix, rows, rows))
            by_theta = self.family.gradient(theta, logs, _upper_triangle(by_kernel + by_kernel.T))
            gradient += [*by_theta, by_log_C]
            total += value
        return total, gradient

    def describe(self, point: Floats) -> dict[str, Any]:
        """The parameters at a point, by name."""
        return {"C": float(np.exp(point[-1])), **self.family.describe(point[:-1], self.unit)}


def search(objective: Objective) -> Tuning:
    """Minimise with every parameter free, then round those that must be whole and repeat."""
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
                bounds[integers] = best[integers, None]  # equal bounds hold them fixed
                best = _Descent(objective, bounds, path).run(best)
    return Tuning(family.formula(best[:-1], objective.unit), objective.describe(best), path)


class _Descent:
    """L-BFGS-B on the criterion's logarithm. Every point that it evaluates is added to `path`."""

    def __init__(self, objective: Objective, bounds: Floats, path: list[dict[str, Any]]) -> None:
        self._objective = objective
        self._settings = objective.settings
        self._bounds = bounds
        self._path = path
        self._points: list[Floats] = []
        self._values: list[float] = []

    def run(self, start: Floats) -> Floats:
        """Descend from `start`, and return the best point of this run and all earlier ones.

        The run is abandoned at once if `start` is worse than the best point of an earlier run.
        """
        settings = self._settings
        bounds = self._bounds
        earlier_best = min(self._values, default=np.inf)

        def log_criterion(point: Floats) -> tuple[float, Floats]:
            value, gradient = self._evaluate(point)
            if value > earlier_best and np.array_equal(point, start):
                raise StopIteration
            scale = settings.objective_scale
            return scale * np.log(value), scale * gradient / value

        limits = {
            "ftol": settings.relative_tolerance,
            "maxiter": settings.max_iterations,
            "maxfun": settings.max_evaluations,
            "maxls": settings.max_line_search_steps,
        }
        with suppress(StopIteration):  # which is how the objective ends a run early
            minimize(
                log_criterion, start, jac=True, method="L-BFGS-B", bounds=bounds, options=limits
            )
        return self._points[np.argmin(self._values)] if self._points else start

    def stalled(self) -> bool:
        """Whether the criterion has hardly fallen from its first value, or has none yet."""
        if not self._values:
            return True
        return min(self._values) > self._settings.stalled_ratio * self._values[0]

    def _evaluate(self, point: Floats) -> tuple[float, Floats]:
        """The criterion and its gradient. Raises StopIteration close to an earlier point."""
        # The criterion jumps when the support vectors change, and a line search would stall there.
        if any(np.abs(point - earlier).max() < self._settings.min_step for earlier in self._points):
            raise StopIteration
        try:
            value, gradient = self._objective(point)
        except np.linalg.LinAlgError:
            # A fractional degree can make the kernel indefinite. A high value steers away from it.
            value = 2 * max(self._values, default=1)
            gradient = np.zeros_like(point)
        else:
            self._points.append(point.copy())
            self._values.append(value)
            self._path.append({**self._objective.describe(point), "criterion": float(value)})
        return value, gradient


def _upper_triangle(square: Floats) -> Floats:
    """The entries above the diagonal, as a vector."""
    return squareform(square, checks=False)

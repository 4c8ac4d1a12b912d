"""Bounded quasi-Newton descent on a criterion, over a kernel's parameters and ln C."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import squareform

from gpucx.backends import Backend
from gpucx.backends.formulas import Formula
from gpucx.backends.protocol import Floats
from gpucx.backends.threads import one_blas_thread
from gpucx.data.sampling import Random
from gpucx.progress import track
from gpucx.svm.tuning.active_set import submatrix
from gpucx.svm.tuning.criteria import Criterion
from gpucx.svm.tuning.families import Family
from gpucx.svm.tuning.pairs import Pair

_LOG_C_BOUNDS = (np.log(1e-2), np.log(1e4))
_STOP = {"ftol": 1e-3, "maxiter": 20, "maxfun": 40, "maxls": 5}
_GAIN = 4.0  # the first step is the gradient itself: too timid, it would pass for convergence
_RESOLUTION = 0.03  # points closer than this in every parameter are as good as the same
_STALLED = 0.9
_COINCIDENT = -150.0  # stands in for ln 0: the kernel there is 1 and its derivatives 0, to rounding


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
        pairs: list[Pair],
        family: Family,
        criterion: type[Criterion],
        rng: Random,
    ) -> None:
        self.family = family
        apart = np.concatenate([[], *(_upper(pair.distances) for pair in pairs)])
        apart = apart[apart > 0]
        self.unit = float(np.median(apart)) if len(apart) else 1.0
        self.problems = []
        for signs, weights, distances, groups in pairs:
            with np.errstate(divide="ignore"):
                logs = np.maximum(np.log(distances / self.unit), _COINCIDENT)
            self.problems.append(
                (criterion(backend, signs, weights, rng, groups), _upper(logs), logs)
            )

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """T and its gradient."""
        theta, C = point[:-1], np.exp(point[-1])
        total, gradient = 0.0, np.zeros(len(point))
        for criterion, logs, square_logs in track(self.problems, len(self.problems), "Tuning"):
            K = squareform(self.family.values(theta, logs))
            np.fill_diagonal(K, 1)
            value, rows, G, by_log_C = criterion(K, C)
            # dK is symmetric with a zero diagonal, so one triangle will do.
            among = _upper(submatrix(square_logs, rows, rows))
            gradient += [*self.family.gradient(theta, among, _upper(G + G.T)), by_log_C]
            total += value
        return total, gradient

    def describe(self, point: Floats) -> dict[str, Any]:
        """The parameters at a point, by name."""
        return {"C": float(np.exp(point[-1])), **self.family.describe(point[:-1], self.unit)}


def search(objective: Objective) -> Tuning:
    """Descend with every parameter free, then round those that must be whole and descend again."""
    family, whole = objective.family, list(objective.family.whole)
    best = np.array([*family.start, 0.0])
    bounds = np.array([*family.bounds, _LOG_C_BOUNDS])
    path: list[dict[str, Any]] = []
    if objective.problems:
        with one_blas_thread():
            descent = _Descent(objective, bounds, path)
            best = descent.run(best)
            if descent.stalled():
                # A kernel that is far too wide makes the criterion flat, so no slope leads away.
                best = descent.run(np.array([*family.narrow, 0.0]))
            if (best[whole] % 1).any():
                best[whole] = best[whole].round()
                bounds[whole] = best[whole, None]
                best = _Descent(objective, bounds, path).run(best)
    return Tuning(family.formula(best[:-1], objective.unit), objective.describe(best), path)


class _Descent:
    """L-BFGS-B on ln T within bounds. Every point that it tries is added to `path`."""

    def __init__(self, objective: Objective, bounds: Floats, path: list[dict[str, Any]]) -> None:
        self._objective, self._bounds, self._path = objective, bounds, path
        self._points: list[Floats] = []
        self._values: list[float] = []

    def run(self, start: Floats) -> Floats:
        """Go down from `start`, unless an earlier run did better; return the best point so far."""
        to_beat = min(self._values, default=np.inf)

        def step(point: Floats) -> tuple[float, Floats]:
            value, gradient = self._try(point)
            if value > to_beat and np.array_equal(point, start):
                raise StopIteration
            return _GAIN * np.log(value), _GAIN * gradient / value

        with suppress(StopIteration):
            minimize(step, start, jac=True, method="L-BFGS-B", bounds=self._bounds, options=_STOP)
        return self._points[np.argmin(self._values)] if self._points else start

    def stalled(self) -> bool:
        """Whether T has hardly fallen."""
        return not self._values or min(self._values) > _STALLED * self._values[0]

    def _try(self, point: Floats) -> tuple[float, Floats]:
        # T jumps a little when the support set changes, and a line search would dither there.
        if any(np.abs(point - met).max() < _RESOLUTION for met in self._points):
            raise StopIteration
        try:
            value, gradient = self._objective(point)
        except np.linalg.LinAlgError:
            # With a fractional d the kernel can be slightly indefinite. Send the search back.
            value, gradient = 2 * max(self._values, default=1), 0 * point
        else:
            self._points.append(point.copy())
            self._values.append(value)
            self._path.append({**self._objective.describe(point), "criterion": float(value)})
        return value, gradient


def _upper(square: Floats) -> Floats:
    return squareform(square, checks=False)

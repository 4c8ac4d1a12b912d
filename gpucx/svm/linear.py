"""Linear hinge-loss SVMs with an unpenalised intercept, many of one size at a time.

The usual solver is in `interior_point.py`. Wide problems first get a short try by the dual solver,
and tall ones are cut down to the rows near the margin. Shapes are for p problems, each with d
columns and m rows; `positive` marks the rows of the class +1.

Reference: Park and Klabjan (2016), An aggregate and iterative disaggregate algorithm with proven
optimality.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gpucx.backends import Backend
from gpucx.backends.arrays import namespace, to_host, via_host
from gpucx.backends.clock import host_work
from gpucx.backends.formulas import DOT
from gpucx.backends.types import Array
from gpucx.errors import ConvergenceError
from gpucx.svm.interior_point import matvec, solve_primal_dual, vecmat
from gpucx.svm.settings import LinearSettings
from gpucx.svm.solver import Duals, solve_duals


class Planes(NamedTuple):
    """One decision function ``weights . x + intercept`` per problem, on the device."""

    weights: Array  # (p, d)
    intercepts: Array  # (p,)

    def __call__(self, columns: Array) -> Array:
        """The decision values (p, m) of each problem's rows, given as columns (p, d, m)."""
        return vecmat(self.weights, columns) + self.intercepts[:, None]


def fit_planes(
    backend: Backend,
    columns: Array,
    positive: Array,
    C: float,
    settings: LinearSettings = LinearSettings(),
) -> Planes:
    """Fit p hinge-loss SVMs to features (p, d, m) of moderate scale and labels (p, m).

    Both are on the device. Only matrices of d x d, or of m x m if that is less, go to the host.
    """
    _, n_columns, n_rows = columns.shape
    is_wide = min(n_columns, n_rows) >= settings.min_dual_size
    is_tall = n_rows >= max(settings.min_tall_rows, settings.min_tall_rows_per_column * n_columns)
    if is_wide or is_tall:
        fit = _fit_by_dual if is_wide else _fit_by_aggregation
        problems = zip(columns, positive, strict=True)
        weights = backend.xp.stack([fit(backend, *problem, C, settings) for problem in problems])
    else:
        weights = _fit_by_interior_point(backend, columns, positive, C, settings)
    return Planes(weights, _best_intercepts(vecmat(weights, columns), positive))


def _fit_by_dual(
    backend: Backend, columns: Array, positive: Array, C: float, settings: LinearSettings
) -> Array:
    """One problem's weights from the dual solver, or by interior point if that takes too long."""
    rows = backend.asarray(columns.T)
    n_rows = len(rows)
    duals = Duals(
        offsets=np.array([0, n_rows]),
        rows=np.arange(n_rows),
        signs=np.where(to_host(positive), 1.0, -1.0),
        costs=np.full(n_rows, C),
        ridge=np.zeros(n_rows),
    )
    max_steps = settings.dual_steps_per_row * n_rows
    small_cache = backend.with_host_budget(4 * rows.nbytes)
    with suppress(ConvergenceError):
        with host_work():  # the solver marks its own work on the device
            solution = solve_duals(
                small_cache, rows, DOT, duals, tol=settings.dual_tolerance, max_steps=max_steps
            )
        if solution.steps[0] < max_steps:
            return backend.xp.matmul(backend.asarray(solution.beta), rows)
    return _fit_by_interior_point(backend, columns[None], positive[None], C, settings)[0]


def _fit_by_aggregation(
    backend: Backend, columns: Array, positive: Array, C: float, settings: LinearSettings
) -> Array:
    """One problem's weights, from the rows near a pilot fit's margin and a summary of the rest.

    Rows well outside the margin are dropped. Those well inside are merged into one row a class,
    at their mean and with their total cost. That can only lower the loss, and leaves it as it is
    while they all stay on their sides. So once they do, the answer is that of the whole problem.
    """
    xp = backend.xp
    signs = xp.where(positive, 1.0, -1.0)
    class_masks = positive, ~positive

    def solve(some_columns: Array, labels: Array, costs: Array) -> tuple[Array, Array]:
        """The weights, and how far every row of the whole problem lies outside the margin."""
        plane = solve_primal_dual(backend, some_columns[None], labels[None], costs, settings)[0]
        return plane[:-1], signs * (xp.matmul(plane[:-1], columns) + plane[-1]) - 1

    # Fit the pilot on every few rows of each class, with costs that make up for the rest.
    samples = [xp.flatnonzero(mask)[:: settings.pilot_stride] for mask in class_masks]
    pilot = xp.concatenate(samples)
    pilot_costs = [
        xp.full(len(sample), C * int(mask.sum()) / len(sample))
        for mask, sample in zip(class_masks, samples, strict=True)
    ]
    _, excess = solve(columns[:, pilot], positive[pilot], xp.concatenate(pilot_costs))
    band = xp.sort(abs(excess[pilot]))[int(settings.near_margin_share * len(pilot))]
    is_near = abs(excess) <= band
    for sample in samples:
        is_near[sample[:1]] = True  # so that both classes take part
    is_inside = excess < 0

    # Solve, and add any row that changed sides to the near ones. Give up once half are near.
    while len(near := xp.flatnonzero(is_near)) < len(is_near) / 2:
        # For each class, a mask of the rows to merge. Index 0 is the positive class.
        merged = xp.stack([mask & is_inside & ~is_near for mask in class_masks]).astype(np.float64)
        sizes = merged.sum(axis=1)
        present = xp.flatnonzero(sizes)
        means = xp.matmul(columns, merged[present].T) / sizes[present]
        weights, excess = solve(
            xp.hstack([columns[:, near], means]),
            xp.concatenate([positive[near], present == 0]),
            C * xp.concatenate([xp.ones(len(near)), sizes[present]]),
        )
        crossed = ~is_near & xp.where(is_inside, excess > 0, excess < 0)
        if not crossed.any():
            return weights
        is_near |= crossed
    return _fit_by_interior_point(backend, columns[None], positive[None], C, settings)[0]


def _fit_by_interior_point(
    backend: Backend, columns: Array, positive: Array, C: float, settings: LinearSettings
) -> Array:
    """The weights of several problems at once."""
    if columns.shape[1] <= columns.shape[2]:
        return solve_primal_dual(backend, columns, positive, C, settings)[:, :-1]
    # The weights lie in the span of the rows, so solve in that smaller space.
    xp = backend.xp
    eigenvalues, eigenvectors = via_host(np.linalg.eigh, xp.matmul(columns.mT, columns))
    in_span = eigenvalues > settings.rank_tolerance * eigenvalues[:, -1:]
    singular_values = xp.sqrt(eigenvalues * in_span)
    coordinates = singular_values[..., None] * eigenvectors.mT
    weights = solve_primal_dual(backend, coordinates, positive, C, settings)[:, :-1]
    row_weights = matvec(eigenvectors, weights / xp.where(in_span, singular_values, np.inf))
    return matvec(columns, row_weights)


def _best_intercepts(scores: Array, positive: Array) -> Array:
    """The best intercepts for these scores; where a whole interval is best, its middle.

    The hinge loss falls in b until as many of its kinks are passed as there are positive rows.
    """
    xp = namespace(scores)
    kinks = xp.sort(xp.where(positive, 1.0, -1.0) - scores, axis=1)
    n_positive = positive.sum(axis=1, keepdims=True)
    interval_ends = xp.take_along_axis(kinks, n_positive - xp.arange(2), axis=1)
    return interval_ends.sum(axis=1) / 2

"""Linear SVMs by a primal-dual interior-point method, for a batch of problems of one size.

Each minimises ``|w|^2 / 2 + C sum(slack)`` subject to ``y (w.x + b) - 1 + slack = surplus``, with
slack and surplus non-negative and b unpenalised. With alpha the constraints' multipliers and
``nu = C - alpha``, the optimum has ``w = sum(alpha y x)``, ``sum(alpha y) = 0`` and
``alpha * surplus = nu * slack = 0``. Newton's method on these conditions reduces to one system in
(w, b), so a step costs rows x columns^2, and the number of steps barely grows with the rows.

Reference: Ferris and Munson (2002), Interior-point methods for massive support vector machines.
"""

from functools import partial

import numpy as np

from gpucx.backends import Backend
from gpucx.backends.arrays import batch_slices, namespace, row_dots, to_host, via_host
from gpucx.backends.threads import check_cancelled
from gpucx.backends.types import Array
from gpucx.errors import ConvergenceError
from gpucx.svm.settings import LinearSettings


def solve_primal_dual(
    backend: Backend, columns: Array, positive: Array, C: float | Array, settings: LinearSettings
) -> Array:
    """Each problem's weights followed by its intercept, (p, d + 1).

    There are p problems of d columns and m rows. `columns` is (p, d, m), and `positive` (p, m)
    marks the rows with y = +1. `C` may differ from row to row.
    """
    xp = backend.xp
    n_problems, n_columns, n_rows = columns.shape
    signed = xp.empty((n_problems, n_columns + 1, n_rows))  # y x, and y for the intercept
    signed[:, n_columns] = xp.where(positive, 1.0, -1.0)
    xp.multiply(columns, signed[:, n_columns:], out=signed[:, :n_columns])
    planes = xp.zeros((n_problems, n_columns + 1))  # w, then b
    duals = xp.zeros((2, n_problems, n_rows)) + C / 2  # alpha, nu
    primals = xp.full((2, n_problems, n_rows), 2.0)  # surplus, slack
    gaps = np.full(n_problems, np.inf)
    n_setbacks = np.zeros(n_problems)  # steps that did not cut the duality gap
    unsolved = np.arange(n_problems)
    solutions = xp.empty_like(planes)
    for step in range(settings.max_steps):
        check_cancelled()
        is_cautious = xp.asarray(n_setbacks[:, None] >= settings.max_setbacks)
        _step(backend, signed, planes, duals, primals, is_cautious, settings)
        objectives = xp.square(planes[:, :-1]).sum(axis=1) / 2 + (C * primals[1]).sum(axis=1)
        previous_gaps = gaps
        gaps = to_host(_duality_gaps(duals, primals))
        n_setbacks += gaps >= previous_gaps
        is_early = step < settings.max_steps // 2
        tolerance = settings.duality_gap if is_early else settings.stalled_duality_gap
        is_solved = gaps <= tolerance * to_host(objectives)
        if is_solved.any():
            solutions[unsolved[is_solved]] = planes[np.flatnonzero(is_solved)]
            if is_solved.all():
                return solutions
            rest = np.flatnonzero(~is_solved)  # the batch shrinks to these
            unsolved, signed, planes, gaps, n_setbacks = (
                array[rest] for array in (unsolved, signed, planes, gaps, n_setbacks)
            )
            duals = duals[:, rest]
            primals = primals[:, rest]
    raise ConvergenceError(f"The linear SVM did not converge in {settings.max_steps} steps.")


def vecmat(vectors: Array, matrices: Array) -> Array:
    """Each vector (p, d) times its matrix (p, d, m)."""
    return namespace(matrices).matmul(vectors[:, None], matrices)[:, 0]


def matvec(matrices: Array, vectors: Array) -> Array:
    """Each matrix (p, d, m) times its vector (p, m)."""
    return namespace(matrices).matmul(matrices, vectors[..., None])[..., 0]


def _step(
    backend: Backend,
    signed: Array,
    planes: Array,
    duals: Array,
    primals: Array,
    is_cautious: Array,
    settings: LinearSettings,
) -> None:
    """One of Mehrotra's predictor-corrector steps, in place.

    Such steps can cycle far from the central path, so a cautious problem takes a plain step to it.
    """
    xp = backend.xp
    is_penalised = np.append(np.ones(planes.shape[1] - 1), 0)
    ratios = primals / duals
    row_weights = 1 / (ratios[0] + ratios[1])
    system = to_host(_weighted_gram(backend, signed, row_weights)) + np.diag(is_penalised)
    # Collinear columns would make the system singular once the penalty is lost in rounding.
    diagonals = np.einsum("pii->pi", system)  # a view
    diagonals *= 1 + 1e-14
    dual_residual = matvec(signed, duals[0]) - xp.asarray(is_penalised) * planes
    primal_residual = 1 - vecmat(planes, signed) + primals[0] - primals[1]

    def newton_direction(free_change: Array) -> tuple[Array, Array, Array]:
        """The changes of the planes, duals and primals in a full Newton step.

        `free_change` is how the primals would change if the duals stayed fixed.
        """
        alpha_change = row_weights * (primal_residual + free_change[0] - free_change[1])
        right_side = (dual_residual + matvec(signed, alpha_change))[..., None]
        plane_change = via_host(partial(np.linalg.solve, system), right_side)[..., 0]
        alpha_change -= row_weights * vecmat(plane_change, signed)
        dual_change = xp.stack([alpha_change, -alpha_change])
        return plane_change, dual_change, free_change - ratios * dual_change

    def step_length(dual_change: Array, primal_change: Array) -> Array:
        """The longest step, up to 1, that keeps every variable positive."""
        steepest = -xp.minimum(dual_change / duals, primal_change / primals).min(axis=2).min(axis=0)
        return settings.step_to_boundary / xp.maximum(steepest, settings.step_to_boundary)[:, None]

    # The predictor aims at a gap of 0, and shows by what ratio the gap can fall.
    _, dual_change, primal_change = newton_direction(-primals)
    length = step_length(dual_change, primal_change)
    gaps = _duality_gaps(duals, primals)[:, None]
    second_order = dual_change * primal_change
    gap_ratio = 1 - length + length**2 * second_order.sum(axis=2).sum(axis=0)[:, None] / gaps

    # The corrector aims at a point on the central path.
    centring = xp.where(is_cautious, settings.cautious_centring, gap_ratio**3)
    target = centring * gaps / (2 * signed.shape[2])
    second_order *= ~is_cautious
    plane_change, dual_change, primal_change = newton_direction(
        (target - second_order) / duals - primals
    )
    length = step_length(dual_change, primal_change)
    planes += length * plane_change
    duals += length * dual_change
    primals += length * primal_change


def _weighted_gram(backend: Backend, columns: Array, weights: Array) -> Array:
    """``X diag(weights) X'`` for each problem's X (d, m), in blocks that fit the cache."""
    xp = backend.xp
    n_problems, n_columns, n_rows = columns.shape
    products = xp.zeros((n_problems, n_columns, n_columns))
    roots = xp.sqrt(weights)
    for rows in batch_slices(n_rows, max(backend.cache_bytes // (4 * n_columns), 4 * n_columns)):
        block = columns[:, :, rows] * roots[:, None, rows]
        products += xp.matmul(block, block.mT)
    return products


def _duality_gaps(duals: Array, primals: Array) -> Array:
    return row_dots(duals, primals).sum(axis=0)

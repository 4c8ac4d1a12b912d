"""Linear SVMs by a primal-dual interior-point method, many of one size at a time.

Each minimises ``|w|^2 / 2 + C sum(slack)`` subject to ``y (w.x + b) - 1 + slack = surplus``, with
slack and surplus non-negative and b unpenalised. With alpha the constraints' multipliers and
``room = C - alpha``, the optimum has ``w = sum(alpha y x)``, ``sum(alpha y) = 0`` and
``alpha * surplus = room * slack = 0``. Newton's method on these conditions reduces to one system in
(w, b), so a step costs rows x columns^2, and the number of steps barely grows with the rows. Wide
problems often have few support vectors, so the dual solver gets a short try at them first.

In a tall problem only the rows near the margin need a constraint of their own: see `_by_merging`.

References: Ferris and Munson (2002), Interior-point methods for massive support vector machines.
Park and Klabjan (2016), An aggregate and iterative disaggregate algorithm with proven optimality.
"""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from gpucx.backends import Backend
from gpucx.backends.arrays import dots, namespace, spans, to_host, via_host
from gpucx.backends.clock import host_work
from gpucx.backends.formulas import DOT
from gpucx.backends.protocol import Array
from gpucx.backends.threads import check_cancelled
from gpucx.errors import ConvergenceError
from gpucx.svm.solver import Duals, solve_duals

_GAP = 1e-11  # duality gap, as a share of the objective
_STALLED_GAP = 1e-5  # good enough for a problem that has used half of its steps
_MAX_STEPS = 300
_MOST_SETBACKS = 2
_CAUTIOUS_SHRINK = 0.3
_TO_BOUNDARY = 0.995
_RANK_TOLERANCE = 1e-14  # of the largest eigenvalue of a Gram matrix
_DUAL_WIDTH, _DUAL_STEPS_A_ROW, _DUAL_TOLERANCE = 256, 5, 1e-7
_TALL_ROWS, _TALL_ROWS_A_COLUMN, _PILOT_STRIDE, _NEAR_SHARE = 2**14, 250, 17, 1 / 12


class Planes(NamedTuple):
    """One decision function ``weights . x + intercept`` per problem, on the device."""

    weights: Array  # (p, d)
    intercepts: Array  # (p,)

    def __call__(self, columns: Array) -> Array:
        """The decision values (p, m) of each problem's rows, given as columns (p, d, m)."""
        return _scores(self.weights, columns) + self.intercepts[:, None]


def fit_planes(backend: Backend, columns: Array, positive: Array, C: float) -> Planes:
    """Fit p hinge-loss SVMs to features (p, d, m) of moderate scale and labels (p, m).

    Both are on the device. Only matrices of d x d, or of m x m if that is less, visit the host.
    """
    (_, width, rows), problems = columns.shape, zip(columns, positive, strict=True)
    if min(width, rows) >= _DUAL_WIDTH:
        weights = backend.xp.stack([_by_dual(backend, *problem, C) for problem in problems])
    elif rows >= max(_TALL_ROWS, _TALL_ROWS_A_COLUMN * width):
        weights = backend.xp.stack([_by_merging(backend, *problem, C) for problem in problems])
    else:
        weights = _by_newton(backend, columns, positive, C)
    return Planes(weights, _intercepts(_scores(weights, columns), positive))


def _by_dual(backend: Backend, columns: Array, positive: Array, C: float) -> Array:
    """One problem's weights from the dual solver or, if it does not find them soon, Newton's."""
    rows, count = backend.asarray(columns.T), len(positive)
    signs, costs = np.where(to_host(positive), 1.0, -1.0), np.full(count, C)
    duals = Duals(np.array([0, count]), np.arange(count), signs, costs, 0 * costs)
    frugal, most = backend.with_host_budget(4 * rows.nbytes), _DUAL_STEPS_A_ROW * count
    with suppress(ConvergenceError):
        with host_work():  # the solver marks its own work on the device
            found = solve_duals(frugal, rows, DOT, duals, tol=_DUAL_TOLERANCE, max_steps=most)
        if found.steps[0] < most:
            return backend.xp.matmul(backend.asarray(found.beta), rows)
    return _by_newton(backend, columns[None], positive[None], C)[0]


def _by_merging(backend: Backend, columns: Array, positive: Array, C: float) -> Array:
    """One problem's weights, from the rows near a pilot fit's margin and a summary of the rest.

    Rows well outside the margin are dropped. Those well inside are merged into one row a class,
    at their mean and with their total cost. That can only lower the loss, and leaves it as it is
    while they all stay on their sides. So once they do, the answer is that of the whole problem.
    """
    xp = backend.xp
    signs, sides = xp.where(positive, 1.0, -1.0), (positive, ~positive)

    def solve(rows: Array, labels: Array, costs: Array) -> tuple[Array, Array]:
        """The weights, and how far every row lies outside the margin."""
        plane = _solve(backend, rows[None], labels[None], costs)[0]
        return plane[:-1], signs * (xp.matmul(plane[:-1], columns) + plane[-1]) - 1

    samples = [xp.flatnonzero(side)[::_PILOT_STRIDE] for side in sides]
    pilot = xp.concatenate(samples)
    costs = [
        xp.full(len(own), C * int(side.sum()) / len(own))
        for side, own in zip(sides, samples, strict=True)
    ]
    _, excess = solve(columns[:, pilot], positive[pilot], xp.concatenate(costs))
    near = abs(excess) <= xp.sort(abs(excess[pilot]))[int(_NEAR_SHARE * len(pilot))]
    for own in samples:
        near[own[:1]] = True  # so that both classes take part
    inside = excess < 0
    while len(kept := xp.flatnonzero(near)) < len(near) / 2:
        groups = xp.stack([side & inside & ~near for side in sides]).astype(np.float64)
        sizes = groups.sum(axis=1)
        merged = xp.flatnonzero(sizes)
        means = xp.matmul(columns, groups[merged].T) / sizes[merged]
        weights, excess = solve(
            xp.hstack([columns[:, kept], means]),
            xp.concatenate([positive[kept], merged == 0]),
            C * xp.concatenate([xp.ones(len(kept)), sizes[merged]]),
        )
        crossed = ~near & xp.where(inside, excess > 0, excess < 0)
        if not crossed.any():
            return weights
        near |= crossed
    return _by_newton(backend, columns[None], positive[None], C)[0]


def _by_newton(backend: Backend, columns: Array, positive: Array, C: float) -> Array:
    if columns.shape[1] <= columns.shape[2]:
        return _solve(backend, columns, positive, C)[:, :-1]
    # The weights lie in the span of the rows, so solve in that smaller space.
    xp = backend.xp
    variances, directions = via_host(np.linalg.eigh, xp.matmul(columns.mT, columns))
    spanning = variances > _RANK_TOLERANCE * variances[:, -1:]
    lengths = xp.sqrt(variances * spanning)
    weights = _solve(backend, lengths[..., None] * directions.mT, positive, C)[:, :-1]
    return _totals(columns, _totals(directions, weights / xp.where(spanning, lengths, np.inf)))


def _solve(backend: Backend, columns: Array, positive: Array, C: float | Array) -> Array:
    """Each problem's weights and then its intercept. `C` may differ from row to row."""
    xp, (count, width, rows) = backend.xp, columns.shape
    signed = xp.empty((count, width + 1, rows))
    signed[:, width] = xp.where(positive, 1.0, -1.0)
    xp.multiply(columns, signed[:, width:], out=signed[:, :width])
    planes = xp.zeros((count, width + 1))
    duals = xp.zeros((2, count, rows)) + C / 2  # alpha, room
    primals = xp.full((2, count, rows), 2.0)  # surplus, slack
    found, unsolved = xp.empty((count, width + 1)), np.arange(count)
    gaps, setbacks = np.full(count, np.inf), np.zeros(count)
    for step in range(_MAX_STEPS):
        check_cancelled()
        cautious = xp.asarray(setbacks[:, None] >= _MOST_SETBACKS)
        _step(backend, signed, planes, duals, primals, cautious)
        objectives = xp.square(planes[:, :-1]).sum(axis=1) / 2 + (C * primals[1]).sum(axis=1)
        before, gaps = gaps, to_host(_gaps(duals, primals))
        setbacks += gaps >= before
        solved = gaps <= (_GAP if step < _MAX_STEPS // 2 else _STALLED_GAP) * to_host(objectives)
        if solved.any():
            found[unsolved[solved]] = planes[np.flatnonzero(solved)]
            if solved.all():
                return found
            rest = np.flatnonzero(~solved)
            unsolved, signed, planes = unsolved[rest], signed[rest], planes[rest]
            duals, primals = duals[:, rest], primals[:, rest]
            gaps, setbacks = gaps[rest], setbacks[rest]
    raise ConvergenceError(f"The linear SVM did not converge in {_MAX_STEPS} steps.")


def _step(
    backend: Backend, signed: Array, planes: Array, duals: Array, primals: Array, cautious: Array
) -> None:
    """One of Mehrotra's predictor-corrector steps, in place.

    They can cycle far from the central path. A `cautious` problem takes a plain step towards it.
    """
    xp = backend.xp
    penalised = np.append(np.ones(planes.shape[1] - 1), 0)
    ratios = primals / duals
    influence = 1 / (ratios[0] + ratios[1])
    system = to_host(_weighted_products(backend, signed, influence)) + np.diag(penalised)
    # Collinear columns would make the system singular once rounding swallows the penalty.
    np.einsum("pii->pi", system)[:] *= 1 + 1e-14
    imbalance = _totals(signed, duals[0]) - xp.asarray(penalised) * planes
    shortfall = 1 - _scores(planes, signed) + primals[0] - primals[1]

    def direction(drift: Array) -> tuple[Array, Array, Array]:
        # `drift` is how the primals would move if the duals stayed.
        push = influence * (shortfall + drift[0] - drift[1])
        right_side = (imbalance + _totals(signed, push))[..., None]
        move = via_host(partial(np.linalg.solve, system), right_side)[..., 0]
        push -= influence * _scores(move, signed)
        dual_move = xp.stack([push, -push])
        return move, dual_move, drift - ratios * dual_move

    def reach(dual_move: Array, primal_move: Array) -> Array:
        steepest = -xp.minimum(dual_move / duals, primal_move / primals).min(axis=2).min(axis=0)
        return _TO_BOUNDARY / xp.maximum(steepest, _TO_BOUNDARY)[:, None]

    _, dual_move, primal_move = direction(-primals)
    length, gaps = reach(dual_move, primal_move), _gaps(duals, primals)[:, None]
    second_order = dual_move * primal_move
    shrink = 1 - length + length**2 * second_order.sum(axis=2).sum(axis=0)[:, None] / gaps
    target = xp.where(cautious, _CAUTIOUS_SHRINK, shrink**3) * gaps / (2 * signed.shape[2])
    second_order *= ~cautious
    move, dual_move, primal_move = direction((target - second_order) / duals - primals)
    length = reach(dual_move, primal_move)
    planes += length * move
    duals += length * dual_move
    primals += length * primal_move


def _intercepts(scores: Array, positive: Array) -> Array:
    """The best intercepts for these scores; where a whole interval is best, its middle.

    The hinge loss falls in b until as many of its kinks are passed as there are positive rows.
    """
    xp = namespace(scores)
    kinks = xp.sort(xp.where(positive, 1.0, -1.0) - scores, axis=1)
    passed = positive.sum(axis=1, keepdims=True)
    return xp.take_along_axis(kinks, passed - xp.arange(2), axis=1).sum(axis=1) / 2


def _weighted_products(backend: Backend, columns: Array, weights: Array) -> Array:
    xp, (count, width, rows) = backend.xp, columns.shape
    products, roots = xp.zeros((count, width, width)), xp.sqrt(weights)
    for part in spans(rows, max(backend.cache_bytes // (4 * width), 4 * width)):
        block = columns[:, :, part] * roots[:, None, part]
        products += xp.matmul(block, block.mT)
    return products


def _gaps(duals: Array, primals: Array) -> Array:
    return dots(duals, primals).sum(axis=0)


def _scores(weights: Array, columns: Array) -> Array:
    return namespace(columns).matmul(weights[:, None], columns)[:, 0]


def _totals(columns: Array, row_weights: Array) -> Array:
    return namespace(columns).matmul(columns, row_weights[..., None])[..., 0]

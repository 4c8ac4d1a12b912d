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
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends import CpuBackend
from gpucx.backends.arrays import spans
from gpucx.backends.formulas import DOT
from gpucx.backends.protocol import Floats
from gpucx.backends.threads import check_cancelled
from gpucx.errors import ConvergenceError
from gpucx.svm.solver import Duals, solve_duals

_GAP = 1e-11  # duality gap, as a share of the objective
_STALLED_GAP = 1e-5  # good enough for a problem that has used half of its steps
_MAX_STEPS = 300
_MOST_SETBACKS = 2
_CAUTIOUS_SHRINK = 0.3
_TO_BOUNDARY = 0.995
_CACHED_CELLS = 2**16
_DUAL_WIDTH, _DUAL_STEPS_A_ROW, _DUAL_TOLERANCE = 256, 5, 1e-7
_TALL_ROWS, _TALL_ROWS_A_COLUMN, _PILOT_STRIDE, _NEAR_SHARE = 2**15, 1000, 17, 1 / 12


class Planes(NamedTuple):
    """One decision function ``weights . x + intercept`` per problem."""

    weights: Floats  # (p, d)
    intercepts: Floats  # (p,)

    def __call__(self, columns: Floats) -> Floats:
        """The decision values (p, m) of each problem's rows, given as columns (p, d, m)."""
        return _scores(self.weights, columns) + self.intercepts[:, None]


def fit_planes(columns: Floats, positive: NDArray[np.bool_], C: float) -> Planes:
    """Fit p hinge-loss SVMs to features (p, d, m) of moderate scale and labels (p, m)."""
    (_, width, rows), problems = columns.shape, zip(columns, positive, strict=True)
    if min(width, rows) >= _DUAL_WIDTH:
        weights = np.array([_by_dual(*problem, C) for problem in problems])
    elif rows >= max(_TALL_ROWS, _TALL_ROWS_A_COLUMN * width):
        weights = np.array([_by_merging(*problem, C) for problem in problems])
    else:
        weights = _by_newton(columns, positive, C)
    return Planes(weights, _intercepts(_scores(weights, columns), positive))


def _by_dual(columns: Floats, positive: NDArray[np.bool_], C: float) -> Floats:
    """One problem's weights from the dual solver or, if it does not find them soon, Newton's."""
    rows, count = np.ascontiguousarray(columns.T), len(positive)
    signs, costs = np.where(positive, 1.0, -1.0), np.full(count, C)
    duals = Duals(np.array([0, count]), np.arange(count), signs, costs, 0 * costs)
    backend, most = CpuBackend(1, 4 * rows.nbytes), _DUAL_STEPS_A_ROW * count
    with suppress(ConvergenceError):
        found = solve_duals(backend, rows, DOT, duals, tol=_DUAL_TOLERANCE, max_steps=most)
        if found.steps[0] < most:
            return found.beta @ rows
    return _by_newton(columns[None], positive[None], C)[0]


def _by_merging(columns: Floats, positive: NDArray[np.bool_], C: float) -> Floats:
    """One problem's weights, from the rows near a pilot fit's margin and a summary of the rest.

    Rows well outside the margin are dropped. Those well inside are merged into one row a class,
    at their mean and with their total cost. That can only lower the loss, and leaves it as it is
    while they all stay on their sides. So once they do, the answer is that of the whole problem.
    """
    signs, sides = np.where(positive, 1.0, -1.0), (positive, ~positive)
    samples = [np.flatnonzero(side)[::_PILOT_STRIDE] for side in sides]
    pilot = np.concatenate(samples)
    costs = np.repeat(
        [C * side.sum() / len(own) for side, own in zip(sides, samples, strict=True)],
        list(map(len, samples)),
    )
    plane = _solve(columns[None, :, pilot], positive[None, pilot], costs)[0]
    excess = signs * (plane[:-1] @ columns + plane[-1]) - 1
    near = np.abs(excess) <= np.quantile(np.abs(excess[pilot]), _NEAR_SHARE)
    near[[own[0] for own in samples]] = True  # so that both classes take part
    inside = excess < 0
    while near.mean() < 1 / 2:
        merged = [group for side in sides if (group := side & inside & ~near).any()]
        means = [columns @ (group / group.sum()) for group in merged]
        labels = np.append(positive[near], [positive[group.argmax()] for group in merged])
        costs = C * np.append(np.ones(near.sum()), [group.sum() for group in merged])
        plane = _solve(np.column_stack([columns[:, near], *means])[None], labels[None], costs)[0]
        excess = signs * (plane[:-1] @ columns + plane[-1]) - 1
        crossed = ~near & np.where(inside, excess > 0, excess < 0)
        if not crossed.any():
            return plane[:-1]
        near |= crossed
    return _by_newton(columns[None], positive[None], C)[0]


def _by_newton(columns: Floats, positive: NDArray[np.bool_], C: float) -> Floats:
    if columns.shape[1] <= columns.shape[2]:
        return _solve(columns, positive, C)[:, :-1]
    # The weights lie in the span of the rows, so solve in that smaller space.
    basis, coordinates = np.linalg.qr(columns)
    return _totals(basis, _solve(coordinates, positive, C)[:, :-1])


def _solve(columns: Floats, positive: NDArray[np.bool_], C: float | Floats) -> Floats:
    """Each problem's weights and then its intercept. `C` may differ from row to row."""
    count, width, rows = columns.shape
    signed = np.empty((count, width + 1, rows))
    signed[:, width] = np.where(positive, 1, -1)
    np.multiply(columns, signed[:, width:], out=signed[:, :width])
    planes = np.zeros((count, width + 1))
    duals = np.full((2, count, rows), C / 2)  # alpha, room
    primals = np.full((2, count, rows), 2.0)  # surplus, slack
    found, unsolved = np.empty((count, width + 1)), np.arange(count)
    gaps, setbacks = np.full(count, np.inf), np.zeros(count)
    for step in range(_MAX_STEPS):
        check_cancelled()
        _step(signed, planes, duals, primals, setbacks[:, None] >= _MOST_SETBACKS)
        objectives = np.square(planes[:, :-1]).sum(axis=1) / 2 + (C * primals[1]).sum(axis=1)
        before, gaps = gaps, _gaps(duals, primals)
        setbacks += gaps >= before
        solved = gaps <= (_GAP if step < _MAX_STEPS // 2 else _STALLED_GAP) * objectives
        if solved.any():
            found[unsolved[solved]] = planes[solved]
            if solved.all():
                return found
            unsolved, signed, planes = unsolved[~solved], signed[~solved], planes[~solved]
            duals, primals = duals[:, ~solved], primals[:, ~solved]
            gaps, setbacks = gaps[~solved], setbacks[~solved]
    raise ConvergenceError(f"The linear SVM did not converge in {_MAX_STEPS} steps.")


def _step(
    signed: Floats, planes: Floats, duals: Floats, primals: Floats, cautious: NDArray[np.bool_]
) -> None:
    """One of Mehrotra's predictor-corrector steps, in place.

    They can cycle far from the central path. A `cautious` problem takes a plain step towards it.
    """
    penalised = np.append(np.ones(planes.shape[1] - 1), 0)
    ratios = primals / duals
    influence = 1 / (ratios[0] + ratios[1])
    system = _weighted_products(signed, influence) + np.diag(penalised)
    # Collinear columns would make the system singular once rounding swallows the penalty.
    np.einsum("pii->pi", system)[:] *= 1 + 1e-14
    imbalance = _totals(signed, duals[0]) - penalised * planes
    shortfall = 1 - _scores(planes, signed) + primals[0] - primals[1]

    def direction(drift: Floats) -> tuple[Floats, Floats, Floats]:
        # `drift` is how the primals would move if the duals stayed.
        push = influence * (shortfall + drift[0] - drift[1])
        move = np.linalg.solve(system, (imbalance + _totals(signed, push))[..., None])[..., 0]
        push -= influence * _scores(move, signed)
        dual_move = np.stack([push, -push])
        return move, dual_move, drift - ratios * dual_move

    def reach(dual_move: Floats, primal_move: Floats) -> Floats:
        steepest = -np.minimum(dual_move / duals, primal_move / primals).min(axis=(0, 2))
        return _TO_BOUNDARY / np.maximum(steepest, _TO_BOUNDARY)[:, None]

    _, dual_move, primal_move = direction(-primals)
    length, gaps = reach(dual_move, primal_move), _gaps(duals, primals)[:, None]
    second_order = dual_move * primal_move
    shrink = 1 - length + length**2 * second_order.sum(axis=(0, 2))[:, None] / gaps
    target = np.where(cautious, _CAUTIOUS_SHRINK, shrink**3) * gaps / (2 * signed.shape[2])
    second_order *= ~cautious
    move, dual_move, primal_move = direction((target - second_order) / duals - primals)
    length = reach(dual_move, primal_move)
    planes += length * move
    duals += length * dual_move
    primals += length * primal_move


def _intercepts(scores: Floats, positive: NDArray[np.bool_]) -> Floats:
    """The best intercepts for these scores; where a whole interval is best, its middle.

    The hinge loss falls in b until as many of its kinks are passed as there are positive rows.
    """
    kinks = np.sort(np.where(positive, 1, -1) - scores, axis=1)
    passed = positive.sum(axis=1, keepdims=True)
    return np.take_along_axis(kinks, passed - np.arange(2), axis=1).mean(axis=1)


def _weighted_products(columns: Floats, weights: Floats) -> Floats:
    count, width, rows = columns.shape
    products, roots = np.zeros((count, width, width)), np.sqrt(weights)
    for part in spans(rows, max(_CACHED_CELLS // width, 4 * width)):
        block = columns[:, :, part] * roots[:, None, part]
        products += block @ block.mT
    return products


def _gaps(duals: Floats, primals: Floats) -> Floats:
    return np.vecdot(duals, primals).sum(axis=0)


def _scores(weights: Floats, columns: Floats) -> Floats:
    return (weights[:, None] @ columns)[:, 0]


def _totals(columns: Floats, row_weights: Floats) -> Floats:
    return (columns @ row_weights[..., None])[..., 0]

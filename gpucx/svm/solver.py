"""The SVM dual solver: many two-class problems at once, on any backend.

With beta = y alpha, each problem maximises ``y'beta - beta'(K + diag(ridge))beta / 2`` over a box,
keeping ``sum(beta) = 0``. It is optimal when no variable that can rise has a higher gradient than
one that can fall; the largest such difference is its *gap*.

One step serves every scale: take some of the variables, improve them with the rest held fixed, and
bring the rest's gradient up to date with the net change. If most variables sit at a bound with no
reason to leave it, "some" is the others, improved by the same procedure (shrinking). Otherwise it
is a working set of the worst offenders, improved in one of the backend's `Rounds`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpucx.backends import Backend
from gpucx.backends.arrays import ceil_div, spans
from gpucx.backends.formulas import Formula
from gpucx.backends.protocol import Array, Combinations, Flags, Floats, Gram, Indices
from gpucx.backends.variables import Variables
from gpucx.errors import ConvergenceError
from gpucx.progress import progress_reporter
from gpucx.svm.precision import in_single, single_error

_HOPELESS_STEPS = 10**8
_STEPS_PER_ROUND = 10**5
_VARIABLE_BYTES = 64  # of a backend's memory, during a round
_USUAL_GAP = 8.0  # at its highest, early in a solve
_GAP_CUT = 0.1  # a part is not worth solving much better than the whole
# `single_error` runs high. Float32 is used down to a hundredth of the drift that it predicts, and
# then checked; float64 does the rest.
_WORTH_TRYING, _HOPELESS_DRIFT, _CHECKED_ROWS = 100, 0.1, 64


class Duals(NamedTuple):
    """Two-class problems laid end to end; problem p owns ``offsets[p]:offsets[p + 1]``."""

    offsets: Indices
    rows: Indices
    signs: Floats  # +1 or -1; each problem has both
    costs: Floats  # the bound on each alpha, possibly infinite
    ridge: Floats


class Solution(NamedTuple):
    """Problem p decides by ``sum(beta * K[rows, x]) + intercepts[p]``."""

    beta: Floats
    intercepts: Floats
    steps: Indices


def solve_duals(
    backend: Backend,
    rows: Array,
    formula: Formula | None,
    duals: Duals,
    *,
    tol: float,
    max_steps: int | None = None,
) -> Solution:
    """Solve every problem to a gap below `tol`; ``formula=None`` means `rows` is the Gram matrix.

    A problem that reaches `max_steps` stops there. Without `max_steps`, one that cannot be solved
    raises ConvergenceError.
    """
    problems = len(duals.offsets) - 1
    fitting = backend.memory_budget // 4 // (_VARIABLE_BYTES * int(np.diff(duals.offsets).max()))
    parts = spans(problems, min(ceil_div(problems, backend.workers), fitting))
    batches = [_batch(duals, part) for part in parts]
    shared = rows, formula, tol, max_steps
    solved = list(backend.map(_solve_batch, batches, *shared, description="Training"))
    return Solution(*map(np.concatenate, zip(*solved, strict=True)))


def _batch(duals: Duals, part: slice) -> Duals:
    offsets = duals.offsets[part.start : part.stop + 1]
    own = slice(offsets[0], offsets[-1])
    return Duals._make([offsets - own.start, *(values[own] for values in duals[1:])])


def _solve_batch(
    backend: Backend,
    duals: Duals,
    rows: Array,
    formula: Formula | None,
    tol: float,
    max_steps: int | None,
) -> Solution:
    problems, bounds = len(duals.offsets) - 1, duals.signs * duals.costs
    variables = Variables(
        duals.offsets,
        duals.rows.astype(np.int64),
        beta=np.zeros(len(bounds)),
        gradient=duals.signs.astype(np.float64),
        lower=np.minimum(bounds, 0.0),
        upper=np.maximum(bounds, 0.0),
        ridge=duals.ridge.astype(np.float64),
    )
    # An error e in each kernel value moves a gradient by about e |beta|, and |beta| <= |costs|.
    # Under the squared hinge, the same holds of 1 / ridge.
    costs = np.minimum(duals.costs, 1 / np.maximum(duals.ridge, 1e-300))
    error = single_error(rows, formula) if len(rows) >= backend.single_rows else np.inf
    drift = error * np.hypot.reduceat(costs, duals.offsets[:-1]).max()
    single = drift < max(_WORTH_TRYING * tol, _HOPELESS_DRIFT)
    rough = max(tol, drift / _WORTH_TRYING) if single else tol
    solver = _Solver(
        backend.gram(in_single(rows) if single else rows, formula), problems, max_steps
    )
    with progress_reporter("Solving the SVM") as report:
        pace = _Pace(report, tol)
        solver.improve(variables, _Goals(np.arange(problems), np.full(problems, rough)), pace)
        if single and drift > tol / 4:
            solver.gram = backend.gram(rows, formula)
            _mend(solver.gram, variables, duals.signs, tol / 4)
            solver.improve(variables, _Goals(np.arange(problems), np.full(problems, tol)), pace)
    return Solution(variables.beta, _intercepts(variables), solver.steps)


class _Goals(NamedTuple):
    problems: Indices  # each one's number in the batch
    tolerances: Floats

    def next(self, gaps: Floats) -> Floats:
        """The tolerances for a part of each problem."""
        return np.maximum(self.tolerances, _GAP_CUT * gaps)


@dataclass
class _Pace:
    """Reports the share done, given that each tenfold cut in the gap takes about as long."""

    report: Callable[[float], None]
    tolerance: float
    done: float = 0.0

    def note(self, gaps: Floats) -> None:
        # Every problem starts at a gap of 2, before it rises.
        if self.tolerance < (gap := gaps.max()) < _USUAL_GAP and gap != 2:
            self.done = max(self.done, math.log(_USUAL_GAP / gap, _USUAL_GAP / self.tolerance))
        self.report(self.done)


class _Solver:
    def __init__(self, gram: Gram, problems: int, max_steps: int | None) -> None:
        self.gram, self._max_steps = gram, max_steps
        self.steps = np.zeros(problems, np.int64)

    def improve(self, variables: Variables, goals: _Goals, pace: _Pace | None = None) -> None:
        """Move `variables.beta` until each problem's gap is below its tolerance."""
        while True:
            extremes = variables.extremes()
            unsolved = self._unsolved(goals, extremes.gaps)
            if not unsolved.any():
                return
            places = np.flatnonzero(variables.movable(extremes) & variables.spread(unsolved))
            if self._should_shrink(variables, len(places)):
                part, present = variables.take(places)
                partial = _Goals(goals.problems[present], goals.next(extremes.gaps)[present])
                self.improve(part, partial, pace)
                variables.move(self.gram, places, part.beta)
            else:
                self._run_rounds(variables, goals, extremes.gaps, pace)

    def _should_shrink(self, variables: Variables, movable: int) -> bool:
        return variables.sizes.max() > self.gram.block_size and movable < len(variables.beta) / 2

    def _run_rounds(
        self, variables: Variables, goals: _Goals, gaps: Floats, pace: _Pace | None
    ) -> None:
        """One round or more, until the problems are solved or it is time to shrink them."""
        rounds, small = self.gram.rounds(variables), variables.sizes <= self.gram.block_size
        unsolved = self._unsolved(goals, gaps)
        while True:
            if pace:
                pace.note(gaps)
            allowed = _STEPS_PER_ROUND
            if self._max_steps is not None:
                taken = self.steps[goals.problems[unsolved]].max()
                allowed = min(allowed, int(self._max_steps - taken))
            tolerances = np.where(small, goals.tolerances, goals.next(gaps))
            survey = rounds.advance(np.where(unsolved, tolerances, np.inf), allowed)
            if not (survey.moved and (survey.gaps < np.inf).all()):
                raise ConvergenceError(
                    "The SVM solver can make no more progress in float64. Standardise the "
                    "features, lower C or raise tol, and check that a precomputed kernel is valid."
                )
            self.steps[goals.problems] += survey.steps
            gaps, unsolved = survey.gaps, self._unsolved(goals, survey.gaps)
            if not unsolved.any() or self._should_shrink(variables, survey.movable[unsolved].sum()):
                return rounds.finish()

    def _unsolved(self, goals: _Goals, gaps: Floats) -> Flags:
        unsolved, steps = ~(gaps < goals.tolerances), self.steps[goals.problems]
        if self._max_steps is not None:
            unsolved &= steps < self._max_steps
        elif (steps[unsolved] >= _HOPELESS_STEPS).any():
            raise ConvergenceError(
                f"The SVM solver did not converge in {_HOPELESS_STEPS:,} steps. Standardise the "
                "features, lower C or raise tol; or set max_iter to accept an unfinished model."
            )
        return unsolved


def _mend(exact: Gram, variables: Variables, signs: Floats, allowed: float) -> None:
    """Compute the gradients afresh, if some of each problem's show that they have drifted."""
    support = np.flatnonzero(variables.beta)
    sources = np.searchsorted(support, variables.offsets), variables.rows[support]

    def gradient(places: Indices) -> Floats:
        targets = np.searchsorted(places, variables.offsets), variables.rows[places]
        sums = exact.combine(Combinations(*sources, variables.beta[support], *targets))
        return signs[places] - sums - (variables.ridge * variables.beta)[places]

    everyone, strides = np.arange(len(signs)), ceil_div(variables.sizes, _CHECKED_ROWS)
    some = everyone[everyone % variables.spread(strides) == 0]
    if np.abs(gradient(some) - variables.gradient[some]).max() > allowed:
        variables.gradient[:] = gradient(everyone)


def _intercepts(variables: Variables) -> Floats:
    """The mean gradient of the free variables; without any, the middle of the range left open."""
    rising, falling, highest, lowest = variables.extremes()
    free, starts = rising == falling, variables.offsets[:-1]
    counts = np.add.reduceat(free, starts, dtype=np.int64)
    totals = np.add.reduceat(np.where(free, variables.gradient, 0.0), starts)
    return np.where(counts > 0, totals / np.maximum(counts, 1), (highest + lowest) / 2)

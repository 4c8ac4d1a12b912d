"""The SVM dual solver: many two-class problems at once, on any backend.

With beta = y alpha, each problem maximises ``y'beta - beta'(K + diag(ridge))beta / 2`` over a box,
keeping ``sum(beta) = 0``. It is optimal when no variable that can rise has a higher gradient than
one that can fall. The largest such difference is the problem's *gap*.

The solver repeats one move: pick some variables, improve them with the rest held fixed, and update
the rest's gradient by the net change. If most variables sit at a bound with no reason to leave it,
it picks the others and solves them recursively (shrinking). Otherwise it picks a working set of the
most violating variables, which the backend improves in one of its `Rounds`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpucx.backends import Backend
from gpucx.backends.arrays import batch_slices, ceil_div
from gpucx.backends.duals import Combinations, Gram, Variables
from gpucx.backends.formulas import Formula
from gpucx.backends.types import Array, Flags, Floats, Indices
from gpucx.errors import ConvergenceError
from gpucx.progress import progress_reporter
from gpucx.svm.precision import centred_float32, float32_error
from gpucx.svm.settings import SolverSettings

_BYTES_PER_VARIABLE = 64  # of a backend's memory, during a round
_INITIAL_GAP = 2.0  # of every problem, as its gradients start at +1 and -1
_TYPICAL_PEAK_GAP = 8.0  # early in a solve; where the progress bar starts


class Duals(NamedTuple):
    """Two-class problems, concatenated. Problem p has ``offsets[p]:offsets[p + 1]``."""

    offsets: Indices
    rows: Indices  # each variable's row of the kernel matrix
    signs: Floats  # +1 or -1; each problem has both
    costs: Floats  # the bound on each alpha, possibly infinite
    ridge: Floats

    def take(self, problems: slice) -> "Duals":
        """These consecutive problems, with offsets that start from 0 again."""
        offsets = self.offsets[problems.start : problems.stop + 1]
        variables = slice(offsets[0], offsets[-1])
        return Duals._make([offsets - offsets[0], *(values[variables] for values in self[1:])])


class Solution(NamedTuple):
    """The decision function of problem p is ``sum(beta * K[rows, x]) + intercepts[p]``."""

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
    settings: SolverSettings = SolverSettings(),
) -> Solution:
    """Solve every problem to a gap below `tol`; ``formula=None`` means `rows` is the Gram matrix.

    A problem that reaches `max_steps` stops there. Without `max_steps`, one that cannot be solved
    raises ConvergenceError.
    """
    n_problems = len(duals.offsets) - 1
    problem_bytes = _BYTES_PER_VARIABLE * int(np.diff(duals.offsets).max())
    n_fitting = backend.memory_budget // 4 // problem_bytes  # in a quarter of the budget
    batch_size = min(ceil_div(n_problems, backend.workers), n_fitting)
    batches = [duals.take(batch) for batch in batch_slices(n_problems, batch_size)]
    solutions = backend.map(
        _solve_batch, batches, rows, formula, tol, max_steps, settings, description="Training"
    )
    return Solution(*map(np.concatenate, zip(*solutions, strict=True)))


def _solve_batch(
    backend: Backend,
    duals: Duals,
    rows: Array,
    formula: Formula | None,
    tol: float,
    max_steps: int | None,
    settings: SolverSettings,
) -> Solution:
    """Solve with float32 kernel values while they are precise enough, then with float64."""
    bounds = duals.signs * duals.costs
    variables = Variables(
        duals.offsets,
        duals.rows.astype(np.int64),
        beta=np.zeros(len(bounds)),
        gradient=duals.signs.astype(np.float64),
        lower=np.minimum(bounds, 0.0),
        upper=np.maximum(bounds, 0.0),
        ridge=duals.ridge.astype(np.float64),
    )
    error = _float32_gradient_error(backend, duals, rows, formula)
    use_float32 = error < max(settings.float32_bound_slack * tol, settings.max_float32_error)
    first_tol = max(tol, error / settings.float32_bound_slack) if use_float32 else tol
    with progress_reporter("Solving the SVM") as report:
        solver = _Solver(
            backend.gram(centred_float32(rows) if use_float32 else rows, formula),
            steps=np.zeros(len(duals.offsets) - 1, np.int64),
            max_steps=max_steps,
            progress=GapProgress(report, tol),
            settings=settings,
        )
        solver.solve(variables, first_tol)
        max_drift = tol / 4  # of a gradient, that may be left uncorrected
        if use_float32 and error > max_drift:
            solver.gram = backend.gram(rows, formula)
            _correct_gradients(solver.gram, variables, duals.signs, max_drift, settings)
            solver.solve(variables, tol)
    return Solution(variables.beta, _intercepts(variables), solver.steps)


def _float32_gradient_error(
    backend: Backend, duals: Duals, rows: Array, formula: Formula | None
) -> float:
    """About the most that float32 would change a gradient; infinite if float32 would not pay."""
    if len(rows) < backend.min_float32_rows:
        return np.inf
    # An error e in each kernel value moves a gradient by about e |beta|, and |beta| <= |costs|.
    # Under the squared hinge, the same holds of 1 / ridge.
    costs = np.minimum(duals.costs, 1 / np.maximum(duals.ridge, 1e-300))
    cost_norms = np.hypot.reduceat(costs, duals.offsets[:-1])  # Euclidean, of each problem
    return float32_error(rows, formula) * cost_norms.max()


@dataclass
class GapProgress:
    """Reports the share done, given that each tenfold cut in the gap takes about as long."""

    report: Callable[[float], None]
    tolerance: float
    share_done: float = 0.0

    def update(self, gaps: Floats) -> None:
        gap = gaps.max()
        # The gap rises before it falls, so its first value says nothing.
        if self.tolerance < gap < _TYPICAL_PEAK_GAP and gap != _INITIAL_GAP:
            share = math.log(_TYPICAL_PEAK_GAP / gap, _TYPICAL_PEAK_GAP / self.tolerance)
            self.share_done = max(self.share_done, share)
        self.report(self.share_done)


class _Goals(NamedTuple):
    """The problems that some variables belong to, and the gap that each must reach."""

    problems: Indices  # each one's index in the batch
    tolerances: Floats


@dataclass
class _Solver:
    """The state of one batch of problems."""

    gram: Gram
    steps: Indices  # that each problem has taken
    max_steps: int | None
    progress: GapProgress
    settings: SolverSettings

    def solve(self, variables: Variables, tolerance: float) -> None:
        n_problems = len(self.steps)
        self._improve(variables, _Goals(np.arange(n_problems), np.full(n_problems, tolerance)))

    def _improve(self, variables: Variables, goals: _Goals) -> None:
        """Move `variables.beta` until each problem's gap is below its tolerance."""
        while True:
            extremes = variables.extremes()
            unsolved = self._unsolved(goals, extremes.gaps)
            if not unsolved.any():
                return
            active = np.flatnonzero(variables.movable(extremes) & variables.per_variable(unsolved))
            if self._should_shrink(variables, len(active)):
                shrunk, present = variables.take(active)
                tolerances = self._subproblem_tolerances(goals, extremes.gaps)
                self._improve(shrunk, _Goals(goals.problems[present], tolerances[present]))
                variables.move(self.gram, active, shrunk.beta)
            else:
                self._run_rounds(variables, goals, extremes.gaps)

    def _subproblem_tolerances(self, goals: _Goals, gaps: Floats) -> Floats:
        return np.maximum(goals.tolerances, self.settings.subproblem_gap_ratio * gaps)

    def _should_shrink(self, variables: Variables, n_active: int) -> bool:
        """Whether some problem exceeds a working set, and most variables have no reason to move."""
        return variables.sizes.max() > self.gram.block_size and n_active < len(variables.beta) / 2

    def _run_rounds(self, variables: Variables, goals: _Goals, gaps: Floats) -> None:
        """One round or more, until the problems are solved or it is time to shrink them."""
        rounds = self.gram.rounds(variables)
        fits_working_set = variables.sizes <= self.gram.block_size
        unsolved = self._unsolved(goals, gaps)
        while True:
            self.progress.update(gaps)
            max_steps = self.settings.max_steps_per_round
            if self.max_steps is not None:
                steps_taken = self.steps[goals.problems[unsolved]].max()
                max_steps = min(max_steps, int(self.max_steps - steps_taken))
            tolerances = np.where(
                fits_working_set, goals.tolerances, self._subproblem_tolerances(goals, gaps)
            )
            result = rounds.advance(np.where(unsolved, tolerances, np.inf), max_steps)
            if not (result.moved and (result.gaps < np.inf).all()):
                raise ConvergenceError(
                    "The SVM solver can make no more progress in float64. Standardise the "
                    "features, lower C or raise tol, and check that a precomputed kernel is valid."
                )
            self.steps[goals.problems] += result.steps
            gaps = result.gaps
            unsolved = self._unsolved(goals, gaps)
            if not unsolved.any() or self._should_shrink(variables, result.movable[unsolved].sum()):
                return rounds.finish()

    def _unsolved(self, goals: _Goals, gaps: Floats) -> Flags:
        """Which problems need more steps and may take them."""
        unsolved = ~(gaps < goals.tolerances)  # so that a NaN gap is unsolved
        steps = self.steps[goals.problems]
        if self.max_steps is not None:
            unsolved &= steps < self.max_steps
        elif (steps[unsolved] >= self.settings.max_steps).any():
            raise ConvergenceError(
                f"The SVM solver did not converge in {self.settings.max_steps:,} steps. "
                "Standardise the features, lower C or raise tol; or set max_iter to accept an "
                "unfinished model."
            )
        return unsolved


def _correct_gradients(
    exact: Gram, variables: Variables, signs: Floats, max_error: float, settings: SolverSettings
) -> None:
    """Recompute all the gradients in float64, if a sample shows that float32 made them drift."""
    support = np.flatnonzero(variables.beta)
    source_offsets = np.searchsorted(support, variables.offsets)

    def exact_gradient(indices: Indices) -> Floats:
        outputs = exact.combine(
            Combinations(
                source_offsets,
                sources=variables.rows[support],
                weights=variables.beta[support],
                target_offsets=np.searchsorted(indices, variables.offsets),
                targets=variables.rows[indices],
            )
        )
        return signs[indices] - outputs - (variables.ridge * variables.beta)[indices]

    indices = np.arange(len(signs))
    strides = ceil_div(variables.sizes, settings.n_checked_gradients)
    sample = indices[indices % variables.per_variable(strides) == 0]
    if np.abs(exact_gradient(sample) - variables.gradient[sample]).max() > max_error:
        variables.gradient[:] = exact_gradient(indices)


def _intercepts(variables: Variables) -> Floats:
    """The mean gradient of the free variables; without any, the middle of the feasible range."""
    rising, falling, highest, lowest = variables.extremes()
    is_free = rising == falling  # at a bound, one of the two is infinite
    starts = variables.offsets[:-1]
    counts = np.add.reduceat(is_free, starts, dtype=np.int64)
    totals = np.add.reduceat(np.where(is_free, variables.gradient, 0.0), starts)
    return np.where(counts > 0, totals / np.maximum(counts, 1), (highest + lowest) / 2)

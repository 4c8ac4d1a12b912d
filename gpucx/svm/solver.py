"""The SVM dual solver: many two-class problems at once, on any backend.

With beta = y alpha, each problem maximises ``y'beta - beta'(K + diag(ridge))beta / 2`` over a box,
keeping ``sum(beta) = 0``. It is optimal when no variable that can rise has a higher gradient than
one that can fall; the largest such difference is its *gap*.

One step serves every scale: take some of the variables, improve them with the rest held fixed, and
bring the rest's gradient up to date with the net change. If most variables sit at a bound with no
reason to leave it, "some" is the others, improved by the same procedure (shrinking). Otherwise it
is a working set of the worst offenders, improved by the backend's SMO kernel.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends import Backend
from gpucx.backends.arrays import offsets_of, spans
from gpucx.backends.formulas import Formula
from gpucx.backends.protocol import Array, Combinations, Floats, Indices, WorkingSets
from gpucx.errors import ConvergenceError
from gpucx.progress import gauge
from gpucx.svm.precision import in_single, single_error

Mask = NDArray[np.bool_]

_HOPELESS_STEPS = 10**8
_STEPS_PER_CALL = 10**5
_USUAL_GAP = 8.0  # at its highest, early in a solve
_GAP_CUT = 0.1  # a part is not worth solving much better than the whole
# `single_error` runs high. If it predicts a drift of under 100 tolerances, try float32 and measure.
_WORTH_TRYING, _CHECKED_ROWS = 100, 64
# The time for one kernel value, in columns of its sum, as measured on a CPU.
_EXP_COST, _FETCH_COST, _STORE_COST = 25, 60, 100
_LARGE_BYTES, _LARGE_PATIENCE = 2**30, 4  # such a matrix is stored only when long overdue
_WIDE = 72  # past about this many columns, a matrix product makes each cheaper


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
    batches = [_batch(duals, part) for part in spans(problems, -(-problems // backend.workers))]
    shared = rows, formula, tol, max_steps
    solved = list(backend.map(_solve_batch, batches, *shared, description="Training"))
    return Solution(*map(np.concatenate, zip(*solved, strict=True)))


def _batch(duals: Duals, part: slice) -> Duals:
    offsets = duals.offsets[part.start : part.stop + 1]
    own = slice(offsets[0], offsets[-1])
    return Duals._make([offsets - own.start, *(values[own] for values in duals[1:])])


@dataclass(frozen=True)
class _Variables:
    """Some variables of some problems, grouped by problem."""

    problems: Indices  # (p,) each one's number in the batch
    offsets: Indices  # (p + 1,)
    rows: Indices
    beta: Floats
    gradient: Floats
    lower: Floats
    upper: Floats
    ridge: Floats

    def spread(self, per_problem: NDArray) -> NDArray:
        return np.repeat(per_problem, np.diff(self.offsets))

    def take(self, places: Indices) -> tuple["_Variables", Mask]:
        """The variables at these ascending places, and which problems have any."""
        sizes = np.diff(np.searchsorted(places, self.offsets))
        present = sizes > 0
        columns = (getattr(self, field.name)[places] for field in fields(self)[2:])
        return _Variables(self.problems[present], offsets_of(sizes[present]), *columns), present

    def extremes(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The gradients that can rise, those that can fall, and each problem's extreme of both."""
        rising = np.where(self.beta < self.upper, self.gradient, -np.inf)
        falling = np.where(self.beta > self.lower, self.gradient, np.inf)
        starts = self.offsets[:-1]
        highest, lowest = np.maximum.reduceat(rising, starts), np.minimum.reduceat(falling, starts)
        return rising, falling, highest, lowest


def _solve_batch(
    backend: Backend,
    duals: Duals,
    rows: Array,
    formula: Formula | None,
    tol: float,
    max_steps: int | None,
) -> Solution:
    problems, bounds = len(duals.offsets) - 1, duals.signs * duals.costs
    variables = _Variables(
        np.arange(problems),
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
    drift = single_error(rows, formula) * np.hypot.reduceat(costs, duals.offsets[:-1]).max()
    single, tolerances = drift < _WORTH_TRYING * tol, np.full(problems, tol)
    solver = _Solver(backend, rows, formula, problems, max_steps, single=single)
    with gauge("Solving the SVM") as report:
        solver.improve(variables, tolerances, _Pace(report, tol))
    if single and drift > tol / 4 and solver.mend(variables, duals.signs, tol / 4):
        solver.improve(variables, tolerances)
    return Solution(variables.beta, _intercepts(variables), solver.steps)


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
    def __init__(
        self,
        backend: Backend,
        rows: Array,
        formula: Formula | None,
        problems: int,
        max_steps: int | None,
        *,
        single: bool,
    ) -> None:
        self._backend, self._rows, self._formula = backend, rows, formula
        self._gram = backend.gram(in_single(rows) if single else rows, formula)
        self._max_steps, self._overspent = max_steps, 0
        self.steps = np.zeros(problems, np.int64)

    def improve(self, variables: _Variables, tolerances: Floats, pace: _Pace | None = None) -> None:
        """Move `variables.beta` until each problem's gap is below its tolerance."""
        fresh = np.zeros(len(variables.beta), bool)
        while True:
            rising, falling, highest, lowest = variables.extremes()
            gaps = highest - lowest
            unsolved = self._unsolved(variables.problems, gaps, tolerances)
            if not unsolved.any():
                return
            if pace:
                pace.note(gaps)
            movable = (rising > variables.spread(lowest)) | (falling < variables.spread(highest))
            movable &= variables.spread(unsolved)
            goals = np.maximum(tolerances, _GAP_CUT * gaps)
            small = np.diff(variables.offsets) <= self._gram.block_size
            if not small.all() and movable.sum() < len(movable) / 2:
                places = np.flatnonzero(movable)
                part, present = variables.take(places)
                self.improve(part, goals[present], pace)
                beta = part.beta
            else:
                chosen = self._working_sets(variables, unsolved, rising, falling, fresh)
                places = np.flatnonzero(chosen)
                part, present = variables.take(places)
                beta = self._smo(part, np.where(small, tolerances, goals)[present])
                fresh = chosen & ~fresh
            self._move(variables, places, beta)

    def mend(self, variables: _Variables, signs: Floats, harmless: float) -> bool:
        """Go over to float64 if some of each problem's gradients show that they have drifted."""
        if self._formula is not None:
            self._gram = self._backend.gram(self._rows, self._formula)
        support, sizes = np.flatnonzero(variables.beta), np.diff(variables.offsets)
        sources = np.searchsorted(support, variables.offsets), variables.rows[support]

        def exact(places: Indices) -> Floats:
            targets = np.searchsorted(places, variables.offsets), variables.rows[places]
            sums = self._gram.combine(Combinations(*sources, variables.beta[support], *targets))
            return signs[places] - sums - (variables.ridge * variables.beta)[places]

        everyone, strides = np.arange(len(signs)), variables.spread(-(-sizes // _CHECKED_ROWS))
        some = everyone[everyone % strides == 0]
        if drifted := np.abs(exact(some) - variables.gradient[some]).max() > harmless:
            variables.gradient[:] = exact(everyone)
        return bool(drifted)

    def _unsolved(self, problems: Indices, gaps: Floats, tolerances: Floats) -> Mask:
        unsolved = ~(gaps < tolerances)
        if self._max_steps is not None:
            unsolved &= self.steps[problems] < self._max_steps
        elif (self.steps[problems][unsolved] >= _HOPELESS_STEPS).any():
            raise ConvergenceError(
                f"The SVM solver did not converge in {_HOPELESS_STEPS:,} steps. Standardise the "
                "features, lower C or raise tol; or set max_iter to accept an unfinished model."
            )
        return unsolved

    def _working_sets(
        self, variables: _Variables, unsolved: Mask, rising: Floats, falling: Floats, fresh: Mask
    ) -> Mask:
        """All of a small problem. Of a large one, the worst offenders from both ends, with the free
        variables that joined last time: keeping those stops the sets from oscillating."""
        size = self._gram.block_size
        chosen = variables.spread(unsolved)
        kept = fresh & np.isfinite(rising) & np.isfinite(falling)
        for problem in np.flatnonzero(unsolved & (np.diff(variables.offsets) > size)):
            own = slice(*variables.offsets[problem : problem + 2])
            keep = np.flatnonzero(kept[own])[: size // 2]
            half = (size - len(keep)) // 2
            chosen[own] = False
            chosen[own][keep] = True
            for badness in (-rising[own], falling[own].copy()):
                badness[keep] = np.inf
                chosen[own][np.argpartition(badness, half)[:half]] = True
        return chosen

    def _smo(self, part: _Variables, tolerances: Floats) -> Floats:
        allowed = _STEPS_PER_CALL
        if self._max_steps is not None:
            allowed = min(allowed, int(self._max_steps - self.steps[part.problems].max()))
        columns = {field.name: getattr(part, field.name) for field in fields(part)[1:]}
        sets = WorkingSets(**columns, tolerances=tolerances, max_steps=allowed)
        beta, steps = self._gram.solve(sets)
        if not np.isfinite(beta).all() or np.array_equal(beta, part.beta):
            raise ConvergenceError(
                "The SVM solver can make no more progress in float64. Standardise the features, "
                "lower C or raise tol, and check that a precomputed kernel is a valid one."
            )
        self.steps[part.problems] += steps
        return beta

    def _move(self, variables: _Variables, places: Indices, beta: Floats) -> None:
        change = beta - variables.beta[places]
        variables.beta[places] = beta
        places, change = places[change != 0], change[change != 0]
        offsets = np.searchsorted(places, variables.offsets)
        self._store_if_it_pays(int(np.diff(offsets) @ np.diff(variables.offsets)))
        moved = Combinations(
            offsets, variables.rows[places], change, variables.offsets, variables.rows
        )
        variables.gradient[:] -= self._gram.combine(moved)
        variables.gradient[places] -= variables.ridge[places] * change

    def _store_if_it_pays(self, evaluations: int) -> None:
        """Most solves are over before storing the matrix could pay, so wait until it would have."""
        if self._formula is None:
            return
        backend, (rows, columns) = self._backend, self._rows.shape
        cost = min(columns, _WIDE + columns / 4)
        cost += sum(_EXP_COST * (1 if term.r == 2 else 3) for term in self._formula.terms)
        self._overspent += evaluations * (cost - _FETCH_COST)
        fits = 8 * rows**2 < backend.memory_budget / 2
        patience = _LARGE_PATIENCE if 8 * rows**2 > _LARGE_BYTES else 1
        if fits and self._overspent > patience * rows**2 * (cost / 2 + _STORE_COST):
            self._gram = backend.gram(backend.pairwise(self._rows, None, self._formula), None)
            self._formula = None


def _intercepts(variables: _Variables) -> Floats:
    """The mean gradient of the free variables; without any, the middle of the range left open."""
    rising, falling, highest, lowest = variables.extremes()
    free, starts = rising == falling, variables.offsets[:-1]
    counts = np.add.reduceat(free, starts, dtype=np.int64)
    totals = np.add.reduceat(np.where(free, variables.gradient, 0.0), starts)
    return np.where(counts > 0, totals / np.maximum(counts, 1), (highest + lowest) / 2)

"""The SVM dual solver: many two-class problems at once, on any backend.

With beta = y alpha, each problem maximises ``y'beta - beta'(K + diag(ridge))beta / 2`` over a box,
keeping ``sum(beta) = 0``. It is optimal when no variable that can rise has a higher gradient than
one that can fall; the largest such difference is its *gap*.

One step serves every scale: take some of the variables, improve them with the rest held fixed, and
bring the rest's gradient up to date with the net change. If most variables sit at a bound with no
reason to leave it, "some" is the others, improved by the same procedure (shrinking). Otherwise it
is a working set of the worst offenders, improved by the backend's SMO kernel.
"""

import warnings
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends import Backend
from gpucx.backends.arrays import offsets_of, spans
from gpucx.backends.formulas import Formula
from gpucx.backends.protocol import Array, Combinations, Floats, Indices, WorkingSets
from gpucx.errors import ConvergenceError
from gpucx.svm.precision import cheapest_rows

Mask = NDArray[np.bool_]

_HOPELESS_STEPS = 10**8
_STEPS_PER_CALL = 10**5
_GAP_CUT = 0.1  # a part is not worth solving much better than the whole
# The time for one kernel value, in columns of its sum, as measured on a CPU.
_EXP_COST, _FETCH_COST, _STORE_COST = 25, 60, 100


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

    A problem that reaches `max_steps` stops with a ConvergenceWarning. Without `max_steps`, one
    that cannot be solved raises ConvergenceError.
    """
    problems = len(duals.offsets) - 1
    batches = [_batch(duals, part) for part in spans(problems, -(-problems // backend.workers))]
    shared = rows, formula, tol, max_steps
    solved = list(backend.map(_solve_batch, batches, *shared, description="Training"))
    solution = Solution(*map(np.concatenate, zip(*solved, strict=True)))
    if max_steps is not None and solution.steps.max() >= max_steps:
        from sklearn.exceptions import ConvergenceWarning

        message = f"The SVM solver stopped early, at its limit of {max_steps} steps."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return solution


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
    harmless = tol / 4 / np.hypot.reduceat(duals.costs, duals.offsets[:-1]).max()
    solver = _Solver(backend, rows, formula, harmless, problems, max_steps)
    solver.improve(variables, np.full(problems, tol))
    return Solution(variables.beta, _intercepts(variables), solver.steps)


class _Solver:
    def __init__(
        self,
        backend: Backend,
        rows: Array,
        formula: Formula | None,
        harmless: float,
        problems: int,
        max_steps: int | None,
    ) -> None:
        self._backend, self._rows, self._formula = backend, rows, formula
        self._gram = backend.gram(cheapest_rows(rows, formula, harmless), formula)
        self._max_steps, self._overspent = max_steps, 0
        self.steps = np.zeros(problems, np.int64)

    def improve(self, variables: _Variables, tolerances: Floats) -> None:
        """Move `variables.beta` until each problem's gap is below its tolerance."""
        fresh = np.zeros(len(variables.beta), bool)
        while True:
            rising, falling, highest, lowest = variables.extremes()
            gaps = highest - lowest
            unsolved = self._unsolved(variables.problems, gaps, tolerances)
            if not unsolved.any():
                return
            movable = (rising > variables.spread(lowest)) | (falling < variables.spread(highest))
            movable &= variables.spread(unsolved)
            goals = np.maximum(tolerances, _GAP_CUT * gaps)
            small = np.diff(variables.offsets) <= self._gram.block_size
            if not small.all() and movable.sum() < len(movable) / 2:
                places = np.flatnonzero(movable)
                part, present = variables.take(places)
                self.improve(part, goals[present])
                beta = part.beta
            else:
                chosen = self._working_sets(variables, unsolved, rising, falling, fresh)
                places = np.flatnonzero(chosen)
                part, present = variables.take(places)
                beta = self._smo(part, np.where(small, tolerances, goals)[present])
                fresh = chosen & ~fresh
            self._move(variables, places, beta)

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
        cost = columns + sum(_EXP_COST * (1 if term.r == 2 else 3) for term in self._formula.terms)
        self._overspent += evaluations * (cost - _FETCH_COST)
        fits = 8 * rows**2 < backend.memory_budget / 2
        if fits and self._overspent > rows**2 * (cost / 2 + _STORE_COST):
            self._gram = backend.gram(backend.pairwise(self._rows, None, self._formula), None)
            self._formula = None


def _intercepts(variables: _Variables) -> Floats:
    """The mean gradient of the free variables; without any, the middle of the range left open."""
    rising, falling, highest, lowest = variables.extremes()
    free, starts = rising == falling, variables.offsets[:-1]
    counts = np.add.reduceat(free, starts, dtype=np.int64)
    totals = np.add.reduceat(np.where(free, variables.gradient, 0.0), starts)
    return np.where(counts > 0, totals / np.maximum(counts, 1), (highest + lowest) / 2)

"""The outer loop of the SVM solver on the CPU.

Several dual problems are solved together. A *round* picks a *working set* of variables from each
unsolved problem, optimises each set while the other variables stay fixed, and then updates the
gradient of all variables.
"""

from collections.abc import Callable

import numpy as np

from gpucx.backends.clock import backend_work
from gpucx.backends.duals import Gram, RoundResult, Rounds, Variables
from gpucx.backends.types import Flags, Floats, Indices

# Given (working sets, tolerances, max_steps), it optimises the sets in place and counts the steps.
WorkingSetSolver = Callable[[Variables, Floats, int], Indices]


class CpuRounds(Rounds):
    """Rounds that change the given `Variables` in place."""

    def __init__(self, gram: Gram, solve: WorkingSetSolver, variables: Variables) -> None:
        self._gram = gram
        self._solve = solve
        self._variables = variables
        self._extremes = variables.extremes()
        self._joined_last_round = np.zeros(len(variables.beta), bool)

    @backend_work
    def advance(self, tolerances: Floats, max_steps: int) -> RoundResult:
        """Run one round on each problem whose tolerance is finite."""
        variables = self._variables
        selected = self._select_working_sets(tolerances < np.inf)
        # A variable that was kept for a second round does not count as having joined again.
        self._joined_last_round = selected & ~self._joined_last_round
        indices = np.flatnonzero(selected)
        sets, has_set = variables.take(indices)  # `has_set` has a flag for each problem
        steps = np.zeros(len(tolerances), np.int64)
        steps[has_set] = self._solve(sets, tolerances[has_set], max_steps)
        n_changed = np.count_nonzero(sets.beta != variables.beta[indices])

        # Where a set is all of its problem, SMO has kept the whole gradient up to date.
        is_whole = sets.per_variable(sets.sizes == variables.sizes[has_set])
        variables.beta[indices[is_whole]] = sets.beta[is_whole]
        variables.gradient[indices[is_whole]] = sets.gradient[is_whole]
        if not is_whole.all():  # elsewhere it must be updated from the kernel rows
            variables.move(self._gram, indices[~is_whole], sets.beta[~is_whole])

        # Measure how far each problem still is from its optimum.
        self._extremes = variables.extremes()
        movable = variables.movable(self._extremes)
        n_movable = np.add.reduceat(movable, variables.offsets[:-1], dtype=np.int64)
        return RoundResult(self._extremes.gaps, n_movable, steps, int(n_changed))

    def finish(self) -> None:
        """Nothing is left to copy back, as every round has changed the variables in place."""

    def _select_working_sets(self, unsolved: Flags) -> Flags:
        """A mask of the variables to optimise in this round, which is all those of a small problem.

        A large problem keeps the free variables (those at neither bound) that joined last round,
        which stops successive sets from oscillating. The rest of its set is split equally between
        the highest gradients that can rise and the lowest that can fall.
        """
        variables = self._variables
        set_size = self._gram.block_size
        selected = variables.per_variable(unsolved)
        for problem in np.flatnonzero(unsolved & (variables.sizes > set_size)):
            span = slice(*variables.offsets[problem : problem + 2])
            rising = self._extremes.rising[span]  # the gradient, or -inf at the upper bound
            falling = self._extremes.falling[span]  # the gradient, or inf at the lower bound
            joined = np.flatnonzero(self._joined_last_round[span])
            is_free = rising[joined] == falling[joined]
            kept = joined[is_free][: set_size // 2]
            n_each_way = (set_size - len(kept)) // 2
            selected[span] = False
            selected[span][kept] = True
            for sort_keys in (-rising, falling.copy()):  # the lowest keys are taken
                sort_keys[kept] = np.inf
                selected[span][np.argpartition(sort_keys, n_each_way)[:n_each_way]] = True
        return selected

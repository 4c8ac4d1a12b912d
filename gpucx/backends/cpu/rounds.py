"""Working-set rounds on the CPU, where the variables already are."""

from typing import TYPE_CHECKING

import numpy as np

from gpucx.backends.clock import backend_work
from gpucx.backends.protocol import Flags, Floats, Rounds, Survey
from gpucx.backends.variables import Variables

if TYPE_CHECKING:
    from gpucx.backends.cpu.gram import CpuGram


class CpuRounds(Rounds):
    def __init__(self, gram: "CpuGram", variables: Variables) -> None:
        self._gram, self._variables = gram, variables
        self._extremes, self._fresh = variables.extremes(), np.zeros(len(variables.beta), bool)

    @backend_work
    def advance(self, tolerances: Floats, max_steps: int) -> Survey:
        variables, steps = self._variables, np.zeros(len(tolerances), np.int64)
        chosen = self._working_sets(tolerances < np.inf)
        places, self._fresh = np.flatnonzero(chosen), chosen & ~self._fresh
        sets, present = variables.take(places)
        steps[present] = self._gram.solve(sets, tolerances[present], max_steps)
        moved = np.count_nonzero(sets.beta != variables.beta[places])
        # Where a set is all of its problem, SMO has kept the whole gradient up to date.
        is_whole = sets.spread(sets.sizes == variables.sizes[present])
        variables.beta[places[is_whole]] = sets.beta[is_whole]
        variables.gradient[places[is_whole]] = sets.gradient[is_whole]
        if not is_whole.all():
            variables.move(self._gram, places[~is_whole], sets.beta[~is_whole])
        self._extremes = variables.extremes()
        movable = variables.movable(self._extremes)
        counts = np.add.reduceat(movable, variables.offsets[:-1], dtype=np.int64)
        return Survey(self._extremes.gaps, counts, steps, int(moved))

    def finish(self) -> None:
        """Every round has changed the variables in place."""

    def _working_sets(self, unsolved: Flags) -> Flags:
        variables, size = self._variables, self._gram.block_size
        rising, falling = self._extremes[:2]
        chosen = variables.spread(unsolved)
        for problem in np.flatnonzero(unsolved & (variables.sizes > size)):
            own = slice(*variables.offsets[problem : problem + 2])
            fresh = np.flatnonzero(self._fresh[own])
            keep = fresh[rising[own][fresh] == falling[own][fresh]][: size // 2]
            half = (size - len(keep)) // 2
            chosen[own] = False
            chosen[own][keep] = True
            for badness in (-rising[own], falling[own].copy()):
                badness[keep] = np.inf
                chosen[own][np.argpartition(badness, half)[:half]] = True
        return chosen

"""Working-set rounds on a GPU. The variables stay there, and a round downloads only its survey."""

import numpy as np

from gpucx.backends.arrays import ceil_div, offsets_of, spans
from gpucx.backends.clock import backend_work
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.kernel_values import KernelValues, Runs
from gpucx.backends.cuda.launch import THREADS, WARPS, Kernel
from gpucx.backends.protocol import Array, Floats, Rounds, Survey
from gpucx.backends.variables import Variables

SMO = Kernel("smo.cu", "smo")
CHOOSE_SETS = Kernel("rounds.cu", "choose_sets")
SURVEY = Kernel("rounds.cu", "survey")

_OWNED, _BUCKETS = 4, 256  # as in smo.cu and rounds.cu
BLOCK_SIZE = _OWNED * THREADS
# A step waits on memory for a microsecond or two, or for ten where float64 is slow. This keeps a
# launch far from a display's watchdog.
MOST_STEPS = 2**14


class CudaRounds(Rounds):
    def __init__(self, budget: int, card: Card, values: KernelValues, variables: Variables) -> None:
        self._card, self._values, self._budget = card, values, budget
        # A launch takes a few waves of as many warps as the card can run, if their squares fit.
        largest = min(int(variables.sizes.max()), BLOCK_SIZE)
        at_once = min(
            card.full_grid * BLOCK_SIZE // max(largest, 32 * _OWNED),
            self._budget // 4 // (largest * (8 * largest + values.row_bytes)),
        )
        self._spans, self._sizes = spans(len(variables.sizes), at_once), variables.sizes
        self._groups = [_Group(card, variables, span) for span in self._spans]
        self._reports = card.xp.zeros((len(self._sizes), 4))

    @backend_work
    def advance(self, tolerances: Floats, max_steps: int) -> Survey:
        steps = min(max_steps, MOST_STEPS)
        with self._card.active():
            for group, own in zip(self._groups, self._spans, strict=True):
                group.advance(
                    self._budget, self._values, tolerances[own], steps, self._reports[own]
                )
            gaps, *counts = self._reports.get().T
            movable, steps_taken, moved = np.array(counts, np.int64)
            self._values.note(int(moved @ self._sizes))
        return Survey(gaps, movable, steps_taken, int(moved.sum()))

    def finish(self) -> None:
        with self._card.active():
            for group in self._groups:
                group.download()


class _Group:
    """Consecutive problems whose working sets share a launch."""

    def __init__(self, card: Card, variables: Variables, problems: slice) -> None:
        offsets, sizes = variables.offsets[problems.start : problems.stop + 1], variables.sizes
        own, sizes, offsets = slice(offsets[0], offsets[-1]), sizes[problems], offsets - offsets[0]
        self._card, self._host = card, (variables.beta[own], variables.gradient[own])
        bounds = variables.lower[own], variables.upper[own], variables.ridge[own]
        self._state = card.upload(np.stack([*self._host, *bounds]))
        self._on_state = {"state": self._state, "total": offsets[-1]}

        # A small problem's set is all of it, for good. Each large one's is chosen below.
        self._set_sizes = np.minimum(sizes, BLOCK_SIZE)
        starts, squares = offsets_of(self._set_sizes), offsets_of(self._set_sizes**2)
        self._set_starts, self._square_cells = starts[:-1], int(squares[-1])
        members = np.arange(starts[-1]) + np.repeat(offsets[:-1] - starts[:-1], self._set_sizes)
        rows = variables.rows[own]
        self._offsets, self._set_offsets, self._matrix_offsets = card.upload(
            np.stack([offsets, starts, squares])
        )
        self._members, self._member_rows, self._sources, self._fresh = card.upload(
            np.stack([members, rows[members], rows[members], 0 * members]), np.int32
        )
        self._rows = card.upload(rows, np.int32)
        self._large = card.upload(np.flatnonzero(sizes > BLOCK_SIZE), np.int32)
        self._choose()

    def advance(
        self, budget: int, values: KernelValues, tolerances: Floats, max_steps: int, reports: Array
    ) -> None:
        card, xp, problems = self._card, self._card.xp, len(tolerances)
        set_ends = card.upload(self._set_starts + self._set_sizes * (tolerances < np.inf))
        sets = Runs(self._member_rows, self._set_offsets, set_ends)
        matrices, weights = xp.empty(self._square_cells), xp.empty(len(self._members))
        moved, largest = (
            Runs(self._sources, self._set_offsets, xp.empty_like(set_ends)),
            self._set_sizes.max(),
        )
        wanted = card.upload(tolerances)
        values.fill_squares(sets, largest, self._matrix_offsets, matrices)
        SMO(
            (problems,),
            threads=32 * ceil_div(int(largest), 32 * _OWNED),
            set_offsets=self._set_offsets,
            set_ends=set_ends,
            members=self._members,
            member_rows=self._member_rows,
            matrix_offsets=self._matrix_offsets,
            matrices=matrices,
            **self._on_state,
            tolerances=wanted,
            max_steps=max_steps,
            sources=moved.rows,
            weights=weights,
            source_ends=moved.ends,
            reports=reports,
        )
        values.add(budget, moved, largest, weights, self._rows, self._offsets, self._state[1])
        self._choose()
        SURVEY(
            (problems,),
            offsets=self._offsets,
            set_offsets=self._set_offsets,
            members=self._members,
            **self._on_state,
            reports=reports,
        )

    def download(self) -> None:
        self._host[0][:], self._host[1][:] = self._state[:2].get()

    def _choose(self) -> None:
        CHOOSE_SETS(
            (_BUCKETS // WARPS, len(self._large)),
            problems=self._large,
            offsets=self._offsets,
            set_offsets=self._set_offsets,
            rows=self._rows,
            **self._on_state,
            members=self._members,
            member_rows=self._member_rows,
            fresh=self._fresh,
        )

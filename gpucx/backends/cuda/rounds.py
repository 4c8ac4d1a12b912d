"""The rounds of the SVM's working-set solver, on a GPU.

A *working set* is the variables of a dual problem that are optimised while the others stay fixed. A
round runs SMO on one set of each problem (smo.cu), updates the whole gradient (kernel_values.cu),
then chooses the next sets and measures the optimality gaps (rounds.cu).

The variables stay on the GPU. A round downloads only a *report* for each problem: its gap, and how
many variables could still improve it, SMO steps were taken, and variables changed.
"""

import numpy as np

from gpucx.backends.arrays import batch_slices, ceil_div, offsets_from_counts
from gpucx.backends.clock import backend_work
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.kernel_values import KernelValues, RowLists
from gpucx.backends.cuda.launch import THREADS, WARPS, Kernel
from gpucx.backends.duals import RoundResult, Rounds, Variables
from gpucx.backends.types import Array, Floats

SMO = Kernel("smo.cu", "smo")
CHOOSE_WORKING_SETS = Kernel("rounds.cu", "choose_working_sets")
MEASURE_GAPS = Kernel("rounds.cu", "measure_gaps")

_VARIABLES_PER_THREAD = 4  # PER_THREAD in smo.cu
_VARIABLES_PER_WARP = 32 * _VARIABLES_PER_THREAD
_BUCKETS = 256  # as in rounds.cu
_REPORT_SIZE = 4  # as in variables.cuh
MAX_WORKING_SET = _VARIABLES_PER_THREAD * THREADS


class CudaRounds(Rounds):
    """Rounds on several dual problems, which are solved in groups that share their launches."""

    def __init__(self, budget: int, card: Card, values: KernelValues, variables: Variables) -> None:
        self._card = card
        self._values = values
        self._budget = budget
        self._problem_sizes = variables.sizes
        # A group has enough warps to keep the GPU busy, if their submatrices fit the budget.
        max_set_size = min(int(variables.sizes.max()), MAX_WORKING_SET)
        set_bytes = max_set_size * (8 * max_set_size + values.row_bytes)
        group_size = min(
            card.full_grid * MAX_WORKING_SET // max(max_set_size, _VARIABLES_PER_WARP),
            budget // 4 // set_bytes,
        )
        self._spans = batch_slices(len(self._problem_sizes), group_size)
        self._groups = [_ProblemGroup(card, variables, span) for span in self._spans]
        self._reports = card.xp.zeros((len(self._problem_sizes), _REPORT_SIZE))

    @backend_work
    def advance(self, tolerances: Floats, max_steps: int) -> RoundResult:
        """Run one round on each problem whose tolerance is finite."""
        max_steps = min(max_steps, self._card.settings.max_smo_steps)
        with self._card.active():
            for group, span in zip(self._groups, self._spans, strict=True):
                group.run_round(
                    self._budget, self._values, tolerances[span], max_steps, self._reports[span]
                )
            gaps, *counts = self._reports.get().T
            n_movable, n_steps, n_changed = np.array(counts, np.int64)
            # Each changed variable needed one kernel value for every variable of its problem.
            self._values.record_use(int(n_changed @ self._problem_sizes))
        return RoundResult(gaps, n_movable, n_steps, int(n_changed.sum()))

    def finish(self) -> None:
        with self._card.active():
            for group in self._groups:
                group.download()


class _ProblemGroup:
    """The variables and the working sets of some consecutive problems, on the device."""

    def __init__(self, card: Card, variables: Variables, problems: slice) -> None:
        self._card = card
        offsets = variables.offsets[problems.start : problems.stop + 1]
        span = slice(offsets[0], offsets[-1])
        offsets = offsets - offsets[0]
        sizes = variables.sizes[problems]
        rows = variables.rows[span]

        # The order of the state's rows is that of `Variables` in variables.cuh.
        self._host_beta = variables.beta[span]
        self._host_gradient = variables.gradient[span]
        fixed = variables.lower[span], variables.upper[span], variables.ridge[span]
        self._state = card.upload(np.stack([self._host_beta, self._host_gradient, *fixed]))
        self._state_arguments = {"state": self._state, "n_variables": offsets[-1]}

        # Each working set starts as the problem's first variables. For a small problem that is all
        # of them, and it never changes.
        self._set_sizes = np.minimum(sizes, MAX_WORKING_SET)
        set_offsets = offsets_from_counts(self._set_sizes)
        matrix_offsets = offsets_from_counts(self._set_sizes**2)
        self._set_starts = set_offsets[:-1]
        self._n_matrix_values = int(matrix_offsets[-1])
        shifts = np.repeat(offsets[:-1] - self._set_starts, self._set_sizes)
        members = np.arange(set_offsets[-1]) + shifts  # the variable in each slot of the sets

        # Arrays of one length are stacked, so that they share an upload.
        self._offsets, self._set_offsets, self._matrix_offsets = card.upload(
            np.stack([offsets, set_offsets, matrix_offsets])
        )
        self._members, self._member_rows, self._changed_rows, self._is_new = card.upload(
            np.stack([members, rows[members], rows[members], np.zeros_like(members)]), np.int32
        )
        self._rows = card.upload(rows, np.int32)
        self._large_problems = card.upload(np.flatnonzero(sizes > MAX_WORKING_SET), np.int32)
        self._choose_working_sets()

    def run_round(
        self, budget: int, values: KernelValues, tolerances: Floats, max_steps: int, reports: Array
    ) -> None:
        """Queue one round, which fills `reports`. An infinite tolerance skips that problem."""
        card = self._card
        n_problems = len(tolerances)
        max_set_size = self._set_sizes.max()

        # Fill each working set's kernel matrix. A skipped problem gets an empty set.
        active_sizes = np.where(tolerances < np.inf, self._set_sizes, 0)
        sets = RowLists(
            self._member_rows, self._set_offsets, card.upload(self._set_starts + active_sizes)
        )
        matrices = card.xp.empty(self._n_matrix_values)
        device_tolerances = card.upload(tolerances)
        values.fill_submatrices(sets, max_set_size, self._matrix_offsets, matrices)

        # SMO lists the rows whose variables it changed, and the weights that update the gradient.
        changed = RowLists(self._changed_rows, self._set_offsets, card.xp.empty_like(sets.ends))
        weights = card.xp.empty(len(self._members))
        SMO(
            (n_problems,),
            threads=32 * ceil_div(int(max_set_size), _VARIABLES_PER_WARP),
            set_offsets=self._set_offsets,
            set_ends=sets.ends,
            members=self._members,
            member_rows=self._member_rows,
            matrix_offsets=self._matrix_offsets,
            matrices=matrices,
            **self._state_arguments,
            tolerances=device_tolerances,
            max_steps=max_steps,
            sources=changed.rows,
            weights=weights,
            source_ends=changed.ends,
            reports=reports,
        )
        gradient = self._state[1]
        values.add_weighted_rows(
            budget, changed, max_set_size, weights, self._rows, self._offsets, gradient
        )

        self._choose_working_sets()
        MEASURE_GAPS(
            (n_problems,),
            offsets=self._offsets,
            set_offsets=self._set_offsets,
            members=self._members,
            **self._state_arguments,
            reports=reports,
        )

    def download(self) -> None:
        """Copy beta and the gradient back into the host's `Variables`."""
        self._host_beta[:], self._host_gradient[:] = self._state[:2].get()

    def _choose_working_sets(self) -> None:
        """Choose the next set of each large problem, mostly from its worst violators."""
        CHOOSE_WORKING_SETS(
            (_BUCKETS // WARPS, len(self._large_problems)),
            problems=self._large_problems,
            offsets=self._offsets,
            set_offsets=self._set_offsets,
            rows=self._rows,
            **self._state_arguments,
            members=self._members,
            member_rows=self._member_rows,
            is_new=self._is_new,
        )

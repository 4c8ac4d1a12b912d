"""A cache of rows of the kernel matrix, for the SVM solver's gradient updates.

*Kernel row* i holds the kernel values of training row i with all n training rows. Storing one costs
time and memory, and most are needed only a few times. So the cache counts how many values of each
kernel row have been requested. It stores the row once the time spent computing those values would
have paid for storing it. A row that must be computed whole costs little more to store, so it is
stored at once. Nothing is ever evicted: when the cache is full, it stops growing.

A request is a `Combinations`. For each of several SVM problems, it asks for a weighted sum of the
kernel rows of some training rows, the *sources*, at the columns of others, the *targets*.
"""

from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import batch_slices
from gpucx.backends.cpu.packed_rows import PackedRows
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.duals import Combinations
from gpucx.backends.formulas import Formula
from gpucx.backends.jit import tight_loop
from gpucx.backends.threads import one_blas_thread, parallel
from gpucx.backends.types import Floats, Indices


class KernelCache:
    """Stores kernel rows in up to half of `budget` bytes, counting a copy of the training rows.

    Kernel row i is stored if ``slots[i] < count``, and it is then ``kernel_rows[slots[i]]``.
    """

    def __init__(
        self, rows: NDArray, formula: Formula, threads: int, budget: int, settings: CpuSettings
    ) -> None:
        n_rows, n_columns = rows.shape
        self._rows = rows
        self._formula = formula
        self._threads = threads
        self._settings = settings
        self._kernel_row_bytes = n_rows * rows.itemsize
        self._capacity = min(n_rows, int((budget / 2 - rows.nbytes) // self._kernel_row_bytes))
        self._break_even = _break_even_requests(formula, n_rows, n_columns, settings)
        self._n_requested = np.zeros(n_rows)  # values of each kernel row, so far
        self._max_share_read = 0.0  # the largest share of a kernel row that one problem has read
        self.kernel_rows = np.empty((0, n_rows), rows.dtype)
        self.slots = np.full(n_rows, n_rows)
        self.count = 0

    def record_request(self, request: Combinations) -> None:
        """Count the values that a request needs, and store the kernel rows now worth storing."""
        if self._break_even == np.inf or self.count >= self._capacity:
            return
        # Each source's kernel row is read at every target of that source's problem.
        n_targets = np.repeat(np.diff(request.target_offsets), np.diff(request.source_offsets))
        np.add.at(self._n_requested, request.sources, n_targets)
        share_read = n_targets.max(initial=1) / len(self._rows)
        self._max_share_read = max(self._max_share_read, share_read)
        uncached = np.unique(request.sources[self.slots[request.sources] >= self.count])
        # A larger request than a working set's is a one-off check of the gradient.
        at_once = (
            share_read >= self._settings.min_whole_row_share
            and len(uncached) <= self._settings.working_set_size
        )
        requests_needed = self._requests_to_store(len(uncached), at_once)
        to_store = uncached[self._n_requested[uncached] >= requests_needed]
        to_store = to_store[: self._capacity - self.count]
        if len(to_store):
            self._store(to_store)

    def combine_dense_problems(self, request: Combinations, result: Floats) -> Combinations:
        """Add to `result` the sums of the problems with many targets; return the other problems.

        The request's sources must be slots of stored rows. Once a problem needs an eighth of a
        kernel row, reading the whole row in order is faster than picking those values out.
        """
        n_rows = len(self._rows)
        n_sources = np.diff(request.source_offsets)
        is_dense = (np.diff(request.target_offsets) > n_rows / 8) & (n_sources > 0)
        problems = np.flatnonzero(is_dense)
        totals = np.zeros((len(problems), n_rows))

        def add_columns(task: tuple[int, slice]) -> None:
            i, columns = task
            span = request.source_span(problems[i])
            slots = request.sources[span]
            weights = request.weights[span]
            _add_weighted_rows(self.kernel_rows, slots, weights, columns.start, totals[i, columns])

        # About one task for each thread, of at least 4096 columns.
        column_blocks = batch_slices(n_rows, max(4096, n_rows * len(problems) // self._threads + 1))
        tasks = list(product(range(len(problems)), column_blocks))
        parallel(add_columns, tasks, self._threads, "Updating the gradient")
        for problem, total in zip(problems, totals, strict=True):
            target_span = request.target_span(problem)
            result[target_span] += total[request.targets[target_span]]
        return request.with_sources(np.repeat(~is_dense, n_sources))

    def combine_by_whole_rows(self, request: Combinations, result: Floats) -> Combinations:
        """Add to `result` the sums of the problems with nearly all targets; return the others.

        The sources are training rows. Their kernel rows are computed whole but not stored, which
        is faster than gathering the targets.
        """
        n_rows = len(self._rows)
        n_sources = np.diff(request.source_offsets)
        min_targets = self._settings.min_whole_row_share * n_rows
        is_whole = (np.diff(request.target_offsets) >= min_targets) & (n_sources > 0)
        for problem in np.flatnonzero(is_whole):
            source_span = request.source_span(problem)
            target_span = request.target_span(problem)
            total = self._weighted_sum(request.sources[source_span], request.weights[source_span])
            result[target_span] += total[request.targets[target_span]]
        return request.with_sources(np.repeat(~is_whole, n_sources))

    def fill_submatrix(self, indices: Indices, positions: Indices, K: Floats) -> None:
        """Fill some rows of K, the kernel matrix of the training rows at `indices`.

        Those are the rows at `positions` in K, whose kernel rows must all be stored.
        """

        def fill(batch: slice) -> None:
            slots = self.slots[indices[positions[batch]]]
            _gather_columns(self.kernel_rows, slots, indices, positions[batch], K)

        parallel(fill, batch_slices(len(positions), 128), self._threads, "Solving")

    def _requests_to_store(self, n_uncached: int, at_once: bool) -> Floats:
        """For each of the next kernel rows to be stored, how many requested values justify it.

        Below a soft limit on the cache's size, that is the break-even number, or 0 if `at_once`.
        Beyond the limit it is several times more. With many classes, each one-against-one problem
        reads only a small share of a kernel row, so the row deserves less memory. The smaller that
        share, the lower the soft limit, and the more requests a row needs beyond it.
        """
        share = self._max_share_read
        soft_capacity = share * self._settings.kernel_cache_soft_bytes / self._kernel_row_bytes
        within_soft_limit = np.arange(n_uncached) + self.count < soft_capacity
        factor_beyond_limit = self._settings.kernel_cache_overflow_factor / share
        factors = np.where(within_soft_limit, 0 if at_once else 1, factor_beyond_limit)
        return factors * self._break_even

    def _weighted_sum(self, indices: Indices, weights: Floats) -> Floats:
        """The weighted sum of these kernel rows, which are computed afresh."""
        total = np.zeros(len(self._rows))

        def add(batch: slice, columns: slice, values: NDArray) -> None:
            total[columns] += weights[batch] @ values

        with one_blas_thread():
            self._packed_rows.compute_kernel_rows(indices, add)
        return total

    def _store(self, indices: Indices) -> None:
        """Compute and store these kernel rows."""
        if not self.count:
            # Reserved memory is not used until it is written to.
            self.kernel_rows = np.empty((self._capacity, len(self._rows)), self._rows.dtype)
        new_rows = self.kernel_rows[self.count : self.count + len(indices)]

        def keep(batch: slice, columns: slice, values: NDArray) -> None:
            new_rows[batch, columns] = values

        self._packed_rows.compute_kernel_rows(indices, keep)
        self.slots[indices] = np.arange(len(indices)) + self.count
        self.count += len(indices)

    @cached_property
    def _packed_rows(self) -> PackedRows:
        return PackedRows(self._rows, self._formula, self._threads, self._settings)


def _break_even_requests(
    formula: Formula, n_rows: int, n_columns: int, settings: CpuSettings
) -> float:
    """How many values of a kernel row must be read to repay storing it; inf if it never pays."""
    # A value takes a dot product, and for each term of the kernel, exp(-rate * distance^r).
    compute_time = settings.kernel_column_time * n_columns
    compute_time += sum(
        settings.kernel_exp_time + (0 if term.r == 2 else settings.kernel_power_time)
        for term in formula.terms
    )
    if compute_time <= 2 * settings.kernel_read_time or n_rows < settings.min_kernel_cache_rows:
        return np.inf
    time_to_store = n_rows * (compute_time + settings.kernel_store_time)
    return time_to_store / (compute_time - settings.kernel_read_time)


@tight_loop
def _add_weighted_rows(
    kernel_rows: NDArray, slots: Indices, weights: Floats, start: int, totals: Floats
) -> None:
    """``totals += weights @ kernel_rows[slots, start : start + len(totals)]``, with no copy."""
    unrolled_stop = len(slots) // 4 * 4  # four rows at a time need fewer passes over `totals`
    for i in range(0, unrolled_stop, 4):
        a = kernel_rows[slots[i], start:]
        b = kernel_rows[slots[i + 1], start:]
        c = kernel_rows[slots[i + 2], start:]
        d = kernel_rows[slots[i + 3], start:]
        wa, wb, wc, wd = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for column in range(len(totals)):
            totals[column] += wa * a[column] + wb * b[column] + (wc * c[column] + wd * d[column])
    for i in range(unrolled_stop, len(slots)):
        kernel_row = kernel_rows[slots[i], start:]
        weight = weights[i]
        for column in range(len(totals)):
            totals[column] += weight * kernel_row[column]


@tight_loop
def _gather_columns(
    kernel_rows: NDArray, slots: Indices, columns: Indices, positions: Indices, K: Floats
) -> None:
    """``K[positions, : len(columns)] = kernel_rows[slots][:, columns]``, with no copy."""
    for i, slot in enumerate(slots):
        kernel_row = kernel_rows[slot]
        out = K[positions[i]]
        for j, column in enumerate(columns):
            out[j] = kernel_row[np.uintp(column)]

"""The kernel (Gram) matrix of an SVM's training rows, which is computed only where it is needed.

The solver needs two things of it. One is the small square submatrix of a *working set*, the
variables that are optimised together. The other is weighted sums of kernel rows, to update the
gradient. In such a sum, the *sources* are the training rows whose kernel rows are added, and the
*targets* are the training rows at which the sum is wanted.

Kernel values come from a precomputed matrix, from `KernelCache`, from a BLAS product if the rows
are wide, or else from *tiles*: small blocks that a vectorised loop computes. A `Tile` object holds
the formula and that loop's scratch arrays.
"""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import numpy as np

from gpucx.backends.arrays import batch_slices, round_up
from gpucx.backends.clock import backend_work
from gpucx.backends.cpu import products, simd
from gpucx.backends.cpu.class_blocks import ClassBlocks
from gpucx.backends.cpu.kernel_cache import KernelCache
from gpucx.backends.cpu.panels import pack_panel
from gpucx.backends.cpu.rounds import CpuRounds
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.cpu.simd import Vector, load, store
from gpucx.backends.cpu.smo import BETA, GRADIENT, LOWER, N_STATE_ROWS, UPPER, smo
from gpucx.backends.cpu.tiles import TILE_ROWS, Tile, evaluate_tile, new_tile
from gpucx.backends.duals import Combinations, Gram, Rounds, Variables
from gpucx.backends.formulas import DOT, Formula
from gpucx.backends.jit import WIDTH, aligned, inline, read_only, tight_loop
from gpucx.backends.threads import check_cancelled, one_blas_thread, parallel
from gpucx.backends.types import Floats, Indices

_WORK_PER_KERNEL_VALUE = 16  # multiply-adds, besides one for each column


class CpuGram(Gram):
    """The kernel `formula` over `rows`. If the formula is None, `rows` is the kernel matrix."""

    def __init__(
        self,
        rows: Floats,
        formula: Formula | None,
        threads: int,
        budget: int,
        settings: CpuSettings,
    ) -> None:
        self.block_size = settings.working_set_size
        self._rows = read_only(rows)
        self._precomputed = formula is None
        self._formula = formula or DOT
        self._n_columns = 1 if self._precomputed else rows.shape[1]
        self._threads = threads
        self._budget = budget
        self._settings = settings
        self._cache: KernelCache | None = None
        if formula is not None:
            self._cache = KernelCache(self._rows, formula, threads, budget, settings)
        self._thread_local = threading.local()

    @backend_work
    def rounds(self, variables: Variables) -> Rounds:
        return CpuRounds(self, self._solve_working_sets, variables)

    @backend_work
    def combine(self, combinations: Combinations) -> Floats:
        """Each problem's weighted sum of its sources' kernel rows, at each of its targets."""
        result = np.zeros(len(combinations.targets))
        cache = self._cache
        if cache:
            cache.record_request(combinations)
        if cache and cache.count:
            # Add the stored sources, renumbered as rows of the cache, and leave the others.
            slots = cache.slots[combinations.sources]
            cached = combinations._replace(sources=slots).with_sources(slots < cache.count)
            with_few_targets = cache.combine_dense_problems(cached, result)
            stored = read_only(cache.kernel_rows)
            self._add_combinations(with_few_targets, stored, precomputed=True, result=result)
            uncached = combinations.with_sources(slots >= cache.count)
            combinations = cache.combine_by_whole_rows(uncached, result)
        self._add_combinations(combinations, self._rows, self._precomputed, result)
        return result

    def _solve_working_sets(self, sets: Variables, tolerances: Floats, max_steps: int) -> Indices:
        """Run SMO in place on sets of at most `block_size` variables; return each one's steps."""
        n_sets = len(tolerances)
        steps = np.empty(n_sets, np.int64)
        # One-against-one problems share each class's block of the matrix, about half a set wide.
        class_blocks = None
        if n_sets > 1 and self._use_products(self._n_columns, sets.sizes.mean() / 2):
            budget = self._budget // 4
            class_blocks = ClassBlocks(self._rows, self._formula, sets, self._threads, budget)

        def solve(problems: slice) -> None:
            tile, buffer = self._scratch()
            for problem in range(problems.start, problems.stop):
                check_cancelled()
                span = slice(sets.offsets[problem], sets.offsets[problem + 1])
                size = span.stop - span.start
                padded_size = round_up(size, 2 * WIDTH)  # whole vectors, even in float32
                workspace = buffer[: (N_STATE_ROWS + size) * padded_size].reshape(-1, padded_size)

                K = workspace[N_STATE_ROWS:]
                if not (class_blocks and class_blocks.try_fill_submatrix(tile, problem, K)):
                    self._fill_submatrix(tile, sets.rows[span], K)
                K[:, size:] = 0
                K.ravel()[:: padded_size + 1] += sets.ridge[span]  # the diagonal

                state = workspace[:N_STATE_ROWS]
                state[:] = 0
                state[BETA, :size] = sets.beta[span]
                state[GRADIENT, :size] = sets.gradient[span]
                state[LOWER, :size] = sets.lower[span]
                state[UPPER, :size] = sets.upper[span]
                steps[problem] = smo(K, state, size, tolerances[problem], max_steps)
                sets.beta[span] = state[BETA, :size]
                sets.gradient[span] = state[GRADIENT, :size]

        sets_per_task = self._settings.smo_task_values // max(WIDTH, sets.sizes.max()) ** 2
        self._run_tasks(solve, batch_slices(n_sets, sets_per_task), "Solving")
        return steps

    def _fill_submatrix(self, tile: Tile, indices: Indices, K: Floats) -> None:
        """Fill K with the kernel values among the training rows at `indices`."""
        to_compute = np.arange(len(indices))  # rows of K
        if self._cache:
            is_cached = self._cache.slots[indices] < self._cache.count
            if is_cached.any():
                self._cache.fill_submatrix(indices, to_compute[is_cached], K)
                to_compute = to_compute[~is_cached]
        if self._use_products(self._n_columns, len(to_compute)):
            # Passing the same array twice makes the product exactly symmetric.
            sources = indices if len(to_compute) == len(indices) else indices[to_compute]
            operand = products.LeftOperand(tile, self._rows, sources)
            K[to_compute, : len(indices)] = operand.evaluate_with(self._rows, indices)
        else:
            sources = indices[to_compute]
            _fill_by_tiles(tile, self._rows, self._precomputed, sources, indices, to_compute, K)

    def _add_combinations(
        self, request: Combinations, matrix: Floats, precomputed: bool, result: Floats
    ) -> None:
        """Add the weighted sums to `result`, with the targets shared among the threads.

        `matrix` holds kernel rows if `precomputed`, and else training rows.
        """
        if not len(request.sources):
            return
        n_columns = 1 if precomputed else self._n_columns
        # For each target, the number of sources in its problem.
        n_sources = np.repeat(np.diff(request.source_offsets), np.diff(request.target_offsets))
        targets_per_problem = len(n_sources) / len(request.target_offsets)
        # Here a product is used only from four times its usual minimum of rows.
        use_products = self._use_products(n_columns, targets_per_problem / 4)

        def add_targets(target_range: tuple[int, int]) -> None:
            tile, buffer = self._scratch()
            offsets_in_range = np.clip(request.target_offsets, *target_range)
            clipped = request._replace(target_offsets=offsets_in_range)
            if use_products:
                _combine_by_products(tile, matrix, clipped, result, self._settings)
            else:
                _combine_by_tiles(tile, buffer, matrix, precomputed, clipped, result)

        work_per_target = n_sources * (n_columns + _WORK_PER_KERNEL_VALUE)
        max_task_work = (32 if use_products else 4) * self._settings.task_work
        tasks = self._split_targets(work_per_target, max_task_work)
        self._run_tasks(add_targets, tasks, "Updating the gradient")

    def _split_targets(self, work_per_target: Indices, max_task_work: int) -> list[tuple[int, int]]:
        """(start, stop) ranges of about equal work: two for each thread, within the limits."""
        cumulative_work = np.cumsum(work_per_target)
        total_work = cumulative_work[-1]
        task_work = total_work // (2 * self._threads) + 1
        task_work = np.clip(task_work, self._settings.min_gradient_task_work, max_task_work)
        cuts = np.searchsorted(cumulative_work, np.arange(task_work, total_work, task_work))
        return list(pairwise([0, *cuts.tolist(), len(cumulative_work)]))

    def _use_products(self, n_columns: int, n_rows: float) -> bool:
        return products.beats_tiles(self._formula, n_columns, n_rows, self._settings)

    def _run_tasks(self, job: Callable[[Any], None], tasks: list, description: str) -> None:
        """Run the tasks in parallel, and keep BLAS from starting more threads inside them."""
        may_use_blas = self._use_products(self._n_columns, n_rows=np.inf)
        with one_blas_thread() if may_use_blas else nullcontext():
            parallel(job, tasks, self._threads, description)

    def _scratch(self) -> tuple[Tile, Floats]:
        """This thread's tile and buffer. Fresh memory in each round would cost page faults."""
        if not hasattr(self._thread_local, "scratch"):
            buffer = aligned((self.block_size * (self.block_size + N_STATE_ROWS),), np.float64)
            tile = new_tile(self._formula, self._n_columns, self._rows.dtype)
            self._thread_local.scratch = tile, buffer
        return self._thread_local.scratch


def _combine_by_products(
    tile: Tile, rows: Floats, request: Combinations, result: Floats, settings: CpuSettings
) -> None:
    """Add each problem's weighted sum of kernel rows to `result`, a BLAS block at a time."""
    for problem in np.flatnonzero(np.diff(request.target_offsets)):
        source_span = request.source_span(problem)
        target_span = request.target_span(problem)
        sources = request.sources[source_span]
        weights = request.weights[source_span]
        targets = request.targets[target_span]
        totals = result[target_span]
        for source_block in batch_slices(len(sources), settings.product_block_rows):
            operand = products.LeftOperand(tile, rows, sources[source_block])
            for target_block in batch_slices(len(targets), settings.product_block_rows):
                values = operand.evaluate_with(rows, targets[target_block])
                totals[target_block] += weights[source_block] @ values


@tight_loop
def _combine_by_tiles(
    tile: Tile,
    buffer: Floats,
    matrix: Floats,
    precomputed: bool,
    request: Combinations,
    result: Floats,
) -> None:
    """Add each problem's weighted sum of kernel rows to `result`, a tile at a time."""
    source_offsets, sources, weights, target_offsets, targets = request
    # A precomputed matrix is read along a few rows at a time, which the prefetcher can follow.
    height = 8 if precomputed else TILE_ROWS
    width = simd.width_of(matrix, 1)
    for problem in range(len(source_offsets) - 1):
        source_stop = source_offsets[problem + 1]
        target_stop = target_offsets[problem + 1]
        for top in range(source_offsets[problem], source_stop, height):
            tile_sources = sources[top : min(top + height, source_stop)]
            for left in range(target_offsets[problem], target_stop, width):
                tile_targets = targets[left : min(left + width, target_stop)]
                _load_tile(tile, matrix, precomputed, tile_sources, tile_targets)
                total = simd.full(width, 0.0)
                for i in range(len(tile_sources)):
                    total = simd.fma(_tile_row(tile, i), weights[top + i], total)
                store(buffer, (0,), total)
                for lane in range(len(tile_targets)):
                    result[left + lane] += buffer[lane]


@tight_loop
def _fill_by_tiles(
    tile: Tile,
    matrix: Floats,
    precomputed: bool,
    sources: Indices,
    targets: Indices,
    positions: Indices,
    K: Floats,
) -> None:
    """Fill row ``positions[i]`` of K with the kernel values of source i and all the targets."""
    width = simd.width_of(matrix, 1)
    for top in range(0, len(positions), TILE_ROWS):
        tile_positions = positions[top : top + TILE_ROWS]
        for left in range(0, len(targets), width):
            tile_sources = sources[top : top + TILE_ROWS]
            _load_tile(tile, matrix, precomputed, tile_sources, targets[left : left + width])
            for i, position in enumerate(tile_positions):
                store(K, (position, left), _tile_row(tile, i))


@inline
def _load_tile(
    tile: Tile, matrix: Floats, precomputed: bool, sources: Indices, targets: Indices
) -> None:
    """Read or compute one tile of kernel values, sources by targets, into `tile.values`."""
    if precomputed:
        for i, source in enumerate(sources):
            for lane in range(simd.width_of(matrix, 1)):
                tile.values[i, lane] = matrix[source, targets[min(lane, len(targets) - 1)]]
    else:
        pack_panel(matrix, targets, tile.panel)
        evaluate_tile(tile, matrix, sources)


@inline
def _tile_row(tile: Tile, i: int) -> Vector:
    return simd.to_float64(load(tile.values, (i, 0), simd.width_of(tile.values, 1)))

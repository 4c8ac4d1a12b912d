"""The kernel matrix as the SVM solver sees it, read from memory or computed a tile at a time."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import numpy as np

from gpucx.backends.arrays import round_up, spans
from gpucx.backends.clock import backend_work
from gpucx.backends.cpu import products, simd
from gpucx.backends.cpu.class_blocks import ClassBlocks
from gpucx.backends.cpu.kernel_cache import KernelCache
from gpucx.backends.cpu.rounds import CpuRounds
from gpucx.backends.cpu.simd import Vector, load, store
from gpucx.backends.cpu.smo import BETA, GRADIENT, LOWER, STATE_LINES, UPPER, smo
from gpucx.backends.cpu.tiles import HEIGHT, Tile, evaluate, new_tile, pack
from gpucx.backends.formulas import DOT, Formula
from gpucx.backends.jit import WIDTH, aligned, frozen, inline, tight_loop
from gpucx.backends.protocol import Combinations, Floats, Gram, Indices, Rounds
from gpucx.backends.threads import TASK_WORK, check_cancelled, one_blas_thread, parallel
from gpucx.backends.variables import Variables

_LEAST_TASK_WORK = 2**22


class CpuGram(Gram):
    block_size = 512  # its kernel values, 2 MB, stay in cache

    def __init__(self, rows: Floats, formula: Formula | None, threads: int, budget: int) -> None:
        self._rows, self._threads = frozen(rows), threads
        self._stored, self._formula = formula is None, formula or DOT
        self._columns = 1 if self._stored else rows.shape[1]
        self._cache = formula and KernelCache(self._rows, formula, threads, budget)
        self._budget = budget
        self._local = threading.local()

    @backend_work
    def rounds(self, variables: Variables) -> Rounds:
        return CpuRounds(self, variables)

    def solve(self, sets: Variables, tolerances: Floats, max_steps: int) -> Indices:
        """SMO in place, on problems of at most `block_size`. Returns the steps that each took."""
        steps, blocks = np.empty(len(tolerances), np.int64), None
        if len(steps) > 1 and products.pays(self._formula, self._columns, sets.sizes.mean() / 2):
            blocks = ClassBlocks(self._rows, self._formula, sets, self._threads, self._budget // 4)

        def solve_some(problems: slice) -> None:
            tile, buffer = self._scratch()
            for problem in range(problems.start, problems.stop):
                check_cancelled()
                own = slice(sets.offsets[problem], sets.offsets[problem + 1])
                size = own.stop - own.start
                width = round_up(size, 2 * WIDTH)  # whole panels, even of float32
                lines = buffer[: (STATE_LINES + size) * width].reshape(-1, width)
                state, K = lines[:STATE_LINES], lines[STATE_LINES:]
                if not (blocks and blocks.fill_square(tile, problem, K)):
                    self._fill_square(tile, sets.rows[own], K)
                K[:, size:] = 0
                K.ravel()[:: width + 1] += sets.ridge[own]
                state[:] = 0
                state[BETA, :size], state[GRADIENT, :size] = sets.beta[own], sets.gradient[own]
                state[LOWER, :size], state[UPPER, :size] = sets.lower[own], sets.upper[own]
                steps[problem] = smo(K, state, size, tolerances[problem], max_steps)
                sets.beta[own], sets.gradient[own] = state[BETA, :size], state[GRADIENT, :size]

        parts = spans(len(steps), 2**18 // max(WIDTH, np.diff(sets.offsets).max()) ** 2)
        self._parallel(solve_some, parts, "Solving")
        return steps

    @backend_work
    def combine(self, combinations: Combinations) -> Floats:
        cache, result = self._cache, np.zeros(len(combinations.targets))
        if cache:
            cache.note(combinations)
        if cache and cache.count:
            places = cache.places[combinations.sources]
            stored = combinations._replace(sources=places).among(places < cache.count)
            self._add(cache.add_whole_lines(stored, result), frozen(cache.lines), True, result)
            combinations = combinations.among(places >= cache.count)
        self._add(combinations, self._rows, self._stored, result)
        return result

    def _fill_square(self, tile: Tile, rows: Indices, K: Floats) -> None:
        cache, lines = self._cache, np.arange(len(rows))
        if cache and (known := cache.places[rows] < cache.count).any():
            cache.fill_square(rows, lines[known], K)
            lines = lines[~known]
        if products.pays(self._formula, self._columns, len(lines)):
            own = rows if len(lines) == len(rows) else rows[lines]
            K[lines, : len(rows)] = products.Operand(tile, self._rows, own).against(
                self._rows, rows
            )
        else:
            _gather(tile, self._rows, self._stored, rows[lines], rows, lines, K)

    def _add(self, asked: Combinations, table: Floats, stored: bool, result: Floats) -> None:
        """`table` holds the rows or, if they are `stored`, lines of kernel values."""
        if not len(asked.sources):
            return
        costs = np.repeat(np.diff(asked.source_offsets), np.diff(asked.target_offsets))
        columns, problems = 1 if stored else self._columns, len(asked.target_offsets)
        work = np.cumsum(costs * (columns + 16))
        wide = products.pays(self._formula, columns, len(costs) / problems / 4)
        most = (32 if wide else 4) * TASK_WORK
        share = np.clip(work[-1] // (2 * self._threads) + 1, _LEAST_TASK_WORK, most)
        cuts = [0, *np.searchsorted(work, np.arange(share, work[-1], share)).tolist(), len(work)]

        def add_up(part: tuple[int, int]) -> None:
            tile, buffer = self._scratch()
            own = asked._replace(target_offsets=np.clip(asked.target_offsets, *part))
            if wide:
                _combine_blocks(tile, table, own, result)
            else:
                _combine(tile, buffer, table, stored, own, result)

        self._parallel(add_up, list(pairwise(cuts)), "Updating the gradient")

    def _parallel(self, job: Callable[[Any], None], tasks: list, description: str) -> None:
        wide = products.pays(self._formula, self._columns, np.inf)
        with one_blas_thread() if wide else nullcontext():
            parallel(job, tasks, self._threads, description)

    def _scratch(self) -> tuple[Tile, Floats]:
        """This thread's tile and buffer. Fresh memory each round would cost page faults."""
        if not hasattr(self._local, "scratch"):
            buffer = aligned((self.block_size * (self.block_size + STATE_LINES),), np.float64)
            self._local.scratch = new_tile(self._formula, self._columns, self._rows.dtype), buffer
        return self._local.scratch


def _combine_blocks(tile: Tile, rows: Floats, asked: Combinations, result: Floats) -> None:
    source_offsets, sources, weights, target_offsets, targets = asked
    for problem in np.flatnonzero(np.diff(target_offsets)):
        own = slice(*source_offsets[problem : problem + 2])
        wanted = slice(*target_offsets[problem : problem + 2])
        for some in spans(own.stop - own.start, products.SIDE):
            block = products.Operand(tile, rows, sources[own][some])
            for part in spans(wanted.stop - wanted.start, products.SIDE):
                values = block.against(rows, targets[wanted][part])
                result[wanted][part] += weights[own][some] @ values


@inline
def _fetch(tile: Tile, rows: Floats, stored: bool, sources: Indices, targets: Indices) -> None:
    """Kernel values of at most HEIGHT sources with a panel of targets, into `tile.values`."""
    if stored:
        for at, source in enumerate(sources):
            for lane in range(simd.width_of(rows, 1)):
                tile.values[at, lane] = rows[source, targets[min(lane, len(targets) - 1)]]
    else:
        pack(rows, targets, tile.panel)
        evaluate(tile, rows, sources)


@inline
def _line(tile: Tile, at: int) -> Vector:
    return simd.widen(load(tile.values, (at, 0), simd.width_of(tile.values, 1)))


@tight_loop
def _gather(
    tile: Tile,
    rows: Floats,
    stored: bool,
    sources: Indices,
    targets: Indices,
    lines: Indices,
    K: Floats,
) -> None:
    """Fill a line of K for each source."""
    width = simd.width_of(rows, 1)
    for top in range(0, len(lines), HEIGHT):
        some = lines[top : top + HEIGHT]
        for left in range(0, len(targets), width):
            _fetch(tile, rows, stored, sources[top : top + HEIGHT], targets[left : left + width])
            for at, line in enumerate(some):
                store(K, (line, left), _line(tile, at))


@tight_loop
def _combine(
    tile: Tile, totals: Floats, rows: Floats, stored: bool, asked: Combinations, result: Floats
) -> None:
    source_offsets, sources, weights, target_offsets, targets = asked
    # A stored matrix is read along a few rows at a time, which the prefetcher can follow.
    height, width = 8 if stored else HEIGHT, simd.width_of(rows, 1)
    for problem in range(len(source_offsets) - 1):
        last_source, last_target = source_offsets[problem + 1], target_offsets[problem + 1]
        for top in range(source_offsets[problem], last_source, height):
            some = sources[top : min(top + height, last_source)]
            for left in range(target_offsets[problem], last_target, width):
                wanted = targets[left : min(left + width, last_target)]
                _fetch(tile, rows, stored, some, wanted)
                total = simd.full(width, 0.0)
                for at in range(len(some)):
                    total = simd.fma(_line(tile, at), weights[top + at], total)
                store(totals, (0,), total)
                for lane in range(len(wanted)):
                    result[left + lane] += totals[lane]

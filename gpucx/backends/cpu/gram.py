"""The kernel matrix as the SVM solver sees it, read from memory or computed a tile at a time."""

import itertools
import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.cpu import products, simd
from gpucx.backends.cpu.jit import aligned, frozen, inline, tight_kernel
from gpucx.backends.cpu.pairwise import pairwise
from gpucx.backends.cpu.rounds import CpuRounds
from gpucx.backends.cpu.simd import WIDTH, Vector, load, store
from gpucx.backends.cpu.smo import BETA, GRADIENT, LOWER, STATE_LINES, UPPER, smo
from gpucx.backends.cpu.tiles import HEIGHT, Tile, evaluate, new_tile, pack
from gpucx.backends.formulas import DOT, Formula
from gpucx.backends.protocol import Combinations, Floats, Gram, Indices, Rounds
from gpucx.backends.threads import TASK_WORK, check_cancelled, one_blas_thread, parallel
from gpucx.backends.variables import Variables

_LEAST_TASK_WORK = 2**22
# The time for one kernel value, in columns of its sum.
_EXP_COST, _FETCH_COST, _STORE_COST = 25, 60, 100
_LARGE_BYTES, _LARGE_PATIENCE = 2**30, 4  # such a matrix is stored only when long overdue
_WIDE = 72  # past about this many columns, a matrix product makes each cheaper


class CpuGram(Gram):
    block_size = 512  # its kernel values, 2 MB, stay in cache

    def __init__(self, rows: Floats, formula: Formula | None, threads: int, budget: int) -> None:
        self._threads, self._budget, self._overspent = threads, budget, 0.0
        self._use(rows, formula)

    def rounds(self, variables: Variables) -> Rounds:
        return CpuRounds(self, variables)

    def note(self, evaluations: int) -> None:
        """Most solves are over before storing the matrix could pay, so wait until it would have."""
        if self._stored:
            return
        cells, size = len(self._rows) ** 2, len(self._rows) ** 2 * self._rows.itemsize
        cost = min(self._columns, _WIDE + self._columns / 4)
        cost += sum(_EXP_COST * (1 if term.r == 2 else 3) for term in self._formula.terms)
        self._overspent += evaluations * (cost - _FETCH_COST)
        patience = _LARGE_PATIENCE if size > _LARGE_BYTES else 1
        if size < self._budget / 2 and self._overspent > patience * cells * (
            cost / 2 + _STORE_COST
        ):
            self._use(pairwise(self._rows, None, self._formula, self._threads), None)

    def _use(self, rows: Floats, formula: Formula | None) -> None:
        self._rows, self._stored, self._formula = frozen(rows), formula is None, formula or DOT
        self._columns = 1 if self._stored else rows.shape[1]
        self._local = threading.local()

    def solve(self, sets: Variables, tolerances: Floats, max_steps: int) -> tuple[Floats, Indices]:
        """SMO on problems of at most `block_size`: the new beta, and the steps that each took."""
        beta, steps = np.empty(len(sets.rows)), np.empty(len(tolerances), np.int64)

        def solve_some(problems: slice) -> None:
            tile, buffer = self._scratch()
            for problem in range(problems.start, problems.stop):
                check_cancelled()
                own = slice(sets.offsets[problem], sets.offsets[problem + 1])
                size = own.stop - own.start
                width = -(-size // WIDTH) * WIDTH
                lines = buffer[: (STATE_LINES + size) * width].reshape(-1, width)
                state, K = lines[:STATE_LINES], lines[STATE_LINES:]
                chosen, ridge = sets.rows[own], sets.ridge[own]
                if products.pays(self._formula, self._columns, size):
                    block = products.Block(tile, self._rows, chosen)
                    K[:, :size], K[:, size:] = block.against(self._rows, chosen), 0
                    K[range(size), range(size)] += ridge
                else:
                    _gather(tile, self._rows, self._stored, chosen, ridge, K)
                state[:] = 0
                state[BETA, :size], state[GRADIENT, :size] = sets.beta[own], sets.gradient[own]
                state[LOWER, :size], state[UPPER, :size] = sets.lower[own], sets.upper[own]
                steps[problem] = smo(K, state, size, tolerances[problem], max_steps)
                beta[own] = state[BETA, :size]

        parts = spans(len(steps), 2**18 // max(WIDTH, np.diff(sets.offsets).max()) ** 2)
        self._parallel(solve_some, parts, "Solving")
        return beta, steps

    def combine(self, combinations: Combinations) -> Floats:
        c = combinations
        result = np.zeros(len(c.targets))
        costs = np.repeat(np.diff(c.source_offsets), np.diff(c.target_offsets))
        work = np.cumsum(costs * (self._columns + 16))
        wide = products.pays(self._formula, self._columns, len(costs) / len(c.target_offsets) / 4)
        most = (32 if wide else 4) * TASK_WORK
        share = np.clip(work[-1] // (2 * self._threads) + 1, _LEAST_TASK_WORK, most)
        cuts = [0, *np.searchsorted(work, np.arange(share, work[-1], share)).tolist(), len(work)]

        def add_up(part: tuple[int, int]) -> None:
            tile, buffer = self._scratch()
            own = c._replace(target_offsets=np.clip(c.target_offsets, *part))
            if wide:
                _combine_blocks(tile, self._rows, own, result)
            else:
                _combine(tile, buffer, self._rows, self._stored, own, result)

        self._parallel(add_up, list(itertools.pairwise(cuts)), "Updating the gradient")
        return result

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
            block = products.Block(tile, rows, sources[own][some])
            for part in spans(wanted.stop - wanted.start, products.SIDE):
                values = block.against(rows, targets[wanted][part])
                result[wanted][part] += weights[own][some] @ values


@inline
def _fetch(tile: Tile, rows: Floats, stored: bool, sources: Indices, targets: Indices) -> None:
    """Kernel values of at most HEIGHT sources with at most WIDTH targets, into `tile.values`."""
    if stored:
        for at, source in enumerate(sources):
            for lane in range(WIDTH):
                tile.values[at, lane] = rows[source, targets[min(lane, len(targets) - 1)]]
    else:
        pack(rows, targets, tile.panel)
        evaluate(tile, rows, sources)


@inline
def _line(tile: Tile, at: int) -> Vector:
    return simd.widen(load(tile.values, (at, 0), WIDTH))


@tight_kernel
def _gather(tile: Tile, rows: Floats, stored: bool, own: Indices, ridge: Floats, K: Floats) -> None:
    for left in range(0, len(own), WIDTH):
        for top in range(0, len(own), HEIGHT):
            sources = own[top : top + HEIGHT]
            _fetch(tile, rows, stored, sources, own[left : left + WIDTH])
            for at in range(len(sources)):
                store(K, (top + at, left), _line(tile, at))
    for at in range(len(own)):
        K[at, at] += ridge[at]


@tight_kernel
def _combine(
    tile: Tile, totals: Floats, rows: Floats, stored: bool, asked: Combinations, result: Floats
) -> None:
    source_offsets, sources, weights, target_offsets, targets = asked
    # A stored matrix is read along a few rows at a time, which the prefetcher can follow.
    height = 8 if stored else HEIGHT
    for problem in range(len(source_offsets) - 1):
        last_source, last_target = source_offsets[problem + 1], target_offsets[problem + 1]
        for top in range(source_offsets[problem], last_source, height):
            some = sources[top : min(top + height, last_source)]
            for left in range(target_offsets[problem], last_target, WIDTH):
                wanted = targets[left : min(left + WIDTH, last_target)]
                _fetch(tile, rows, stored, some, wanted)
                total = simd.full(WIDTH, 0.0)
                for at in range(len(some)):
                    total = simd.fma(_line(tile, at), weights[top + at], total)
                store(totals, (0,), total)
                for lane in range(len(wanted)):
                    result[left + lane] += totals[lane]

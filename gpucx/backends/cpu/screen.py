"""Nearest rows by a float32 screen, for tables too wide for the tree to prune.

Rows are centred and scaled by a power of two. For such rows a and b, half of their sum is

    Euclidean:  |a|^2 / 2 + |b|^2 / 2 - sum(a b)            with size S = |a|^2 + |b|^2
    Manhattan:  -sum(a) / 2 - sum(b) / 2 + sum(max(a, b))   with size S = sum|a| + sum|b|

No partial result exceeds S, so with u = 2^-24 the d + 1 float32 additions err by at most
(d + 1) u S, and rounding the inputs, the products and the two leading terms by 3 u S more. Taking
(d + 8) u of each row's size off its leading term, its *base*, therefore gives a lower bound. A pair
is summed exactly, in float64, whenever that bound does not exceed the query's current k-th best, so
no neighbour can be missed.

Among ties, or in clusters far from the centre, the bound rejects little. A query that uses up its
allowance of exact sums *gives up*, and the caller sends it through the tree.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import spans, to_host
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.heaps import new_heaps, offer
from gpucx.backends.cpu.jit import aligned, frozen, inline, tight_kernel
from gpucx.backends.cpu.simd import Vector, load, pop_lane, store
from gpucx.backends.cpu.threads import TASK_WORK, parallel
from gpucx.backends.protocol import Floats, Indices, Neighbors, Queries
from gpucx.progress import track

LANES = 2 * simd.WIDTH
_CACHED_QUERIES = 256
_GIVEN_UP = np.float32(-np.inf)

Singles = NDArray[np.float32]


class Frame(NamedTuple):
    """The map from rows to float32, and from exact sums to bars that a bound must not exceed."""

    manhattan: bool
    centre: Floats
    scale: float
    bar_scale: float
    bar_slack: float


class Narrowed(NamedTuple):
    """Rows in a frame, padded to whole panels with a NaN base, which fails every comparison."""

    exact: Floats
    exact_rows: Indices  # each row's place in `exact`
    values: Singles  # (padded, d)
    bases: Singles  # (padded,)


class _Search(NamedTuple):
    frame: Frame
    rows: Narrowed
    panels: Singles  # (padded / LANES, d, LANES)
    queries: Narrowed
    selves: Indices
    row_groups: NDArray[np.int32]
    query_groups: NDArray[np.int32]
    same: bool
    heaps: Neighbors
    bars: Singles
    allowances: Indices


class Screen:
    """Indexed rows in float32."""

    def __init__(self, rows: Floats, manhattan: bool, threads: int) -> None:
        self._threads = threads
        self._frame = _frame_of(rows, manhattan)
        self._rows = self._narrow(rows, np.arange(len(rows)))
        by_panel = self._rows.values.reshape(-1, LANES, rows.shape[1]).transpose(0, 2, 1)
        self._panels = aligned(by_panel.shape, np.float32)
        self._panels[:] = by_panel

    def fill_heaps(
        self, queries: Queries, k: int, limits: Floats | None, self_join: bool
    ) -> tuple[Neighbors, Indices]:
        """Each query's heap, and the queries that gave up."""
        search = self._plan(queries, k, limits, self_join)
        rows, columns = self._rows.values.shape
        if self_join:
            rounds = _tournament(rows, columns, self._threads)
        else:
            size = min(32 * TASK_WORK // (rows * columns), len(queries) // (4 * self._threads))
            parts = spans(len(search.bars), max(4, size // 4 * 4))
            rounds = [[(part.start, part.stop, 0, rows, False) for part in parts]]
        for blocks in track(rounds, len(rounds), "Finding neighbours"):
            parallel(partial(_screen_block, search), blocks, self._threads, "Finding neighbours")
        return search.heaps, np.flatnonzero(search.bars[: len(queries)] == _GIVEN_UP)

    def _plan(self, queries: Queries, k: int, limits: Floats | None, self_join: bool) -> _Search:
        count, rows, mask = len(queries), self._rows, queries.mask
        if queries.members is None:
            askers = self._narrow(frozen(to_host(queries.points)), np.arange(count))
            selves = np.full(count, -1)
        else:
            selves = queries.members.astype(np.int64)
            askers = rows if self_join else self._narrow(rows.exact, selves)
        row_groups = np.zeros(len(rows.bases), np.int32)
        query_groups = np.zeros(count, np.int32)
        if mask is not None:
            row_groups[: len(mask.rows)], query_groups[:] = mask.rows, mask.queries
        heaps = new_heaps(count, k, limits)
        bars = np.full(len(askers.bases), _GIVEN_UP, np.float32)
        with np.errstate(over="ignore"):
            bars[:count] = heaps.sums[:, 0] * self._frame.bar_scale + self._frame.bar_slack
        bars[np.isnan(askers.bases)] = _GIVEN_UP
        # Rows in random order cost k log(n / k) sums; the tree costs about n / 64 of them.
        allowance = len(row_groups) // 64 + int(2 * k * math.log(len(row_groups)))
        same, allowances = mask is None or mask.same, np.full(count, allowance)
        return _Search(
            *(self._frame, rows, self._panels, askers, selves),
            *(row_groups, query_groups, same, heaps, bars, allowances),
        )

    def _narrow(self, exact: Floats, chosen: Indices) -> Narrowed:
        padded = -(-len(chosen) // LANES) * LANES
        values = np.zeros((padded, exact.shape[1]), np.float32)
        narrowed = Narrowed(exact, chosen, values, np.full(padded, np.nan, np.float32))
        parallel(
            lambda part: _narrow(self._frame, narrowed, part.start, part.stop),
            spans(len(chosen), 2**20 // exact.shape[1]),
            self._threads,
            "Preparing rows",
        )
        return narrowed


def _frame_of(rows: Floats, manhattan: bool) -> Frame:
    centre = np.median(rows[:: max(1, len(rows) // 128)], axis=0)
    reach = np.maximum(rows.max(axis=0) - centre, centre - rows.min(axis=0)).max()
    scale = math.ldexp(1.0, min(500, -math.frexp(reach)[1]))
    sum_scale = scale if manhattan else scale * scale
    # The slack covers underflow, in float32 here and in float64 in the exact sums.
    slack = rows.shape[1] * (1e-36 + 5e-324 * sum_scale)
    return Frame(manhattan, centre, scale, sum_scale * (0.5 + 2.0**-23), slack)


def _tournament(rows: int, columns: int, threads: int) -> list[list[tuple]]:
    """Every pair of blocks once, in rounds where no two pairs share a block, and so no heap."""
    largest = min(4096, math.sqrt(8 * TASK_WORK / columns))
    # An odd count with this many pairs a round keeps every thread equally busy.
    count = 2 * threads * max(2, math.ceil(rows / largest / (2 * threads))) + 1
    edges = [rows // LANES * block // count * LANES for block in range(count + 1)]
    blocks = [(edges[block], edges[block + 1]) for block in range(count)]
    rounds: list[list[tuple]] = [[(*block, *block, False) for block in blocks]]
    for total in range(count):
        pairs = [(a, (total - a) % count) for a in range(count)]
        rounds.append([(*blocks[a], *blocks[b], True) for a, b in pairs if a < b])
    return rounds


@tight_kernel
def _narrow(frame: Frame, narrowed: Narrowed, start: int, stop: int) -> None:
    columns = len(frame.centre)
    error = (columns + 8) * 2.0**-24
    error *= 1 + 2 * error  # second-order terms
    for at in range(start, stop):
        total = size = 0.0
        for column in range(columns):
            value = narrowed.exact[narrowed.exact_rows[at], column] - frame.centre[column]
            value *= frame.scale
            narrowed.values[at, column] = value
            total += value
            size += abs(value) if frame.manhattan else value * value
        base = (-total if frame.manhattan else size) / 2 - error * size
        narrowed.bases[at] = base if size < 1e30 else np.nan  # a query too far out for float32


def _screen_block(search: _Search, block: tuple) -> None:
    _screen(search, *block, aligned((4, LANES), np.float32))


@tight_kernel
def _screen(
    search: _Search, first: int, stop: int, first_row: int, stop_row: int, both: bool, tile: Singles
) -> None:
    """Screen queries against rows; if `both`, those rows are queries too and hear of every pair."""
    bars = search.bars
    for start in range(first, stop, _CACHED_QUERIES):
        for row in range(first_row, stop_row, LANES):
            for query in range(start, min(start + _CACHED_QUERIES, stop), 4):
                if search.frame.manhattan:
                    b0, b1, b2, b3 = _bounds(search, query, row, True)
                else:
                    b0, b1, b2, b3 = _bounds(search, query, row, False)
                row_bars = load(bars, (row,), LANES) if both else simd.full(LANES, _GIVEN_UP)
                if (
                    (b0 <= simd.maximum(row_bars, bars[query]))
                    | (b1 <= simd.maximum(row_bars, bars[query + 1]))
                    | (b2 <= simd.maximum(row_bars, bars[query + 2]))
                    | (b3 <= simd.maximum(row_bars, bars[query + 3]))
                ):
                    store(tile, (0, 0), b0)
                    store(tile, (1, 0), b1)
                    store(tile, (2, 0), b2)
                    store(tile, (3, 0), b3)
                    for line in range(min(4, len(search.selves) - query)):
                        _settle(search, query + line, row, both, tile, line)


@inline
def _bounds(search: _Search, query: int, row: int, manhattan: bool) -> tuple[Vector, ...]:
    values, bases = search.queries.values, search.queries.bases
    row_bases = load(search.rows.bases, (row,), LANES)
    b0, b1 = row_bases + bases[query], row_bases + bases[query + 1]
    b2, b3 = row_bases + bases[query + 2], row_bases + bases[query + 3]
    for column in range(values.shape[1]):
        others = load(search.panels, (row // LANES, column, 0), LANES)
        b0 = _add_term(b0, values[query, column], others, manhattan)
        b1 = _add_term(b1, values[query + 1, column], others, manhattan)
        b2 = _add_term(b2, values[query + 2, column], others, manhattan)
        b3 = _add_term(b3, values[query + 3, column], others, manhattan)
    return b0, b1, b2, b3


@inline
def _add_term(total: Vector, value: float, others: Vector, manhattan: bool) -> Vector:
    return total + simd.maximum(others, value) if manhattan else simd.fma(-others, value, total)


@inline
def _settle(search: _Search, query: int, first: int, both: bool, tile: Singles, line: int) -> None:
    """Take the exact sums that one query's bounds against a panel call for."""
    bars, bounds = search.bars, load(tile, (line, 0), LANES)
    theirs = bounds <= load(bars, (first,), LANES) if both else 0
    alike = load(search.row_groups, (first,), LANES) == search.query_groups[query]
    hits = ((bounds <= bars[query]) | theirs) & (alike if search.same else ~alike)
    while hits:
        lane, hits = pop_lane(hits)
        row = first + lane
        if row == search.selves[query]:
            continue
        total = _exact_sum(search, query, row)
        if tile[line, lane] <= bars[query]:
            _record(search, query, total, row)
            hits &= (bounds <= bars[query]) | theirs
        if theirs >> lane & 1:
            _record(search, row, total, query)


@inline
def _exact_sum(search: _Search, query: int, row: int) -> float:
    point, total = search.queries.exact_rows[query], 0.0
    for column in range(search.rows.exact.shape[1]):
        gap = search.rows.exact[row, column] - search.queries.exact[point, column]
        total += abs(gap) if search.frame.manhattan else gap * gap
    return total


@inline
def _record(search: _Search, query: int, total: float, row: int) -> None:
    offer(search.heaps, query, total, row)
    search.allowances[query] -= 1
    bar = search.heaps.sums[query, 0] * search.frame.bar_scale + search.frame.bar_slack
    search.bars[query] = bar if search.allowances[query] > 0 else _GIVEN_UP

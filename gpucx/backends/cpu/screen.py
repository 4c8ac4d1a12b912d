"""Nearest rows by a float32 screen and an exact rerank, for tables too wide for the tree to prune.

Rows are centred and scaled by a power of two. For such rows a and b, half of their sum is

    Euclidean:  |a|^2 / 2 + |b|^2 / 2 - sum(a b)            with size S = |a|^2 + |b|^2
    Manhattan:  -sum(a) / 2 - sum(b) / 2 + sum(max(a, b))   with size S = sum|a| + sum|b|

No partial result exceeds S, so with u = 2^-24 the d + 1 float32 additions err by at most
(d + 1) u S, and rounding the inputs, the products and the two leading terms by 3 u S more. Taking
(d + 8) u of each row's size off its leading term, its *base*, therefore gives a lower bound.
Nominal columns are compared, not multiplied, and S counts a whole mismatch for each of them.

Each query shortlists the rows of least bound, a few more than k, and those are summed exactly. Its
answer is *proven* if the k-th exact sum lies below the last bound, which no other row's undercuts.
"""

import math
import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import spans, to_host
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.heaps import new_heaps, offer
from gpucx.backends.cpu.jit import aligned, frozen, inline, tight_kernel
from gpucx.backends.cpu.simd import Vector, load, pop_lane, store
from gpucx.backends.cpu.sums import Terms, numeric_term
from gpucx.backends.protocol import Floats, Indices, Neighbors, Queries
from gpucx.backends.threads import TASK_WORK, parallel

_LANES = 2 * simd.WIDTH
_CACHED_QUERIES = 256
_CLOSED = np.float32(-np.inf)
_NO_ROW = 2**32 - 1

Singles = NDArray[np.float32]


class _Frame(NamedTuple):
    """The map from rows to float32, and from an exact sum to a bar above all bounds on it."""

    terms: Terms
    centre: Floats  # of the numeric columns
    scale: float
    mismatch: float  # half of one, scaled
    bar_scale: float
    bar_slack: float


class _Narrowed(NamedTuple):
    """Rows in a frame, padded to whole panels with a NaN base, which fails every comparison."""

    exact: Floats
    exact_rows: Indices  # each row's place in `exact`
    values: Singles  # (padded, d)
    bases: Singles  # (padded,)
    groups: NDArray[np.int32]  # (padded,)


class _Search(NamedTuple):
    terms: Terms
    mismatch: np.float32
    rows: _Narrowed
    panels: Singles  # (padded / _LANES, d, _LANES)
    queries: _Narrowed
    selves: Indices
    masked: bool
    same: bool
    shortlists: Indices  # (q, depth) ascending keys: a bound's bits above a row's number
    bars: Singles  # what a bound must be below to get on a shortlist


class Screen:
    """Indexed rows in float32."""

    def __init__(self, rows: Floats, terms: Terms, threads: int) -> None:
        self._threads, self._frame = threads, _frame_of(rows, terms)
        self._rows = self._narrow(rows, np.arange(len(rows)))
        by_panel = self._rows.values.reshape(-1, _LANES, rows.shape[1]).transpose(0, 2, 1)
        self._panels = aligned(by_panel.shape, np.float32)
        self._panels[:] = by_panel

    def fill_heaps(
        self, queries: Queries, k: int, limits: Floats | None, depth: int, self_join: bool
    ) -> tuple[Neighbors, Indices]:
        """Each query's best k of a shortlist of `depth`, and the queries that are not proven."""
        count, columns = len(queries), self._rows.values.shape[1]
        heaps = new_heaps(count, k, limits)
        search = self._plan(queries, self._bars(heaps), depth, self_join)
        (_screen_pairs_once if self_join else _screen_queries)(search, self._threads)
        parts = spans(count, 2**22 // (depth * columns))
        parallel(lambda p: _rerank(search, heaps, p.start, p.stop), parts, self._threads, "Ranking")
        return heaps, np.flatnonzero(~(self._bars(heaps) <= search.bars[:count]))

    def _bars(self, heaps: Neighbors) -> Singles:
        with np.errstate(over="ignore"):
            bars = heaps.sums[:, 0] * self._frame.bar_scale + self._frame.bar_slack
            return bars.astype(np.float32)

    def _plan(self, queries: Queries, limits: Singles, depth: int, self_join: bool) -> _Search:
        count, rows, mask = len(queries), self._rows, queries.mask
        if queries.members is None:
            askers = self._narrow(frozen(to_host(queries.points)), np.arange(count))
            selves = np.full(count, -1)
        else:
            selves = queries.members.astype(np.int64)
            askers = rows if self_join else self._narrow(rows.exact, selves)
        if mask is not None:
            rows, askers = _grouped(rows, mask.rows), _grouped(askers, mask.queries)
        shortlists = aligned((count, depth), np.int64)
        shortlists[:] = (limits.view(np.int32).astype(np.int64) << 32 | _NO_ROW)[:, None]
        bars = np.where(np.isnan(askers.bases), _CLOSED, np.resize(limits, len(askers.bases)))
        return _Search(
            terms=self._frame.terms,
            mismatch=np.float32(self._frame.mismatch),
            rows=rows,
            panels=self._panels,
            queries=askers,
            selves=selves,
            masked=mask is not None,
            same=mask is None or mask.same,
            shortlists=shortlists,
            bars=bars,
        )

    def _narrow(self, exact: Floats, chosen: Indices) -> _Narrowed:
        padded = -(-len(chosen) // _LANES) * _LANES
        values = np.zeros((padded, exact.shape[1]), np.float32)
        bases = np.full(padded, np.nan, np.float32)
        narrowed = _Narrowed(exact, chosen, values, bases, np.zeros(padded, np.int32))
        parallel(
            lambda part: _narrow(self._frame, narrowed, part.start, part.stop),
            spans(len(chosen), 2**18 // exact.shape[1]),
            self._threads,
            "Preparing rows",
        )
        return narrowed


def _frame_of(rows: Floats, terms: Terms) -> _Frame:
    numbers = rows[:, : terms.numeric]
    centre = np.median(numbers[:: max(1, len(rows) // 128)], axis=0)
    mismatch = terms.mismatch if terms.numeric < rows.shape[1] else 0.0
    reach = max(np.ptp(numbers) if terms.numeric else 0.0, mismatch)
    scale = math.ldexp(1.0, min(500, -math.frexp(reach)[1]))
    sum_scale = scale**terms.power
    # The slack covers underflow, in float32 here and in float64 in the exact sums.
    slack = rows.shape[1] * (1e-36 + 5e-324 * sum_scale)
    return _Frame(
        terms, centre, scale, mismatch * sum_scale / 2, sum_scale * (0.5 + 2.0**-23), slack
    )


def _grouped(rows: _Narrowed, groups: Indices) -> _Narrowed:
    return rows._replace(groups=np.resize(groups.astype(np.int32), len(rows.groups)))


def _screen_queries(search: _Search, threads: int) -> None:
    def screen(part: slice) -> None:
        _screen(search, part.start, part.stop, 0, len(search.rows.bases), False, _new_tile())

    size = min(32 * TASK_WORK // search.panels.size, len(search.selves) // (4 * threads))
    parallel(screen, spans(len(search.bars), max(4, size // 4 * 4)), threads, "Finding neighbours")


def _screen_pairs_once(search: _Search, threads: int) -> None:
    """Blocks meet themselves, then each other as in a round robin, where neighbouring matches
    share no block. So a thread seldom waits for the locks that guard two blocks' shortlists."""
    panels, columns, _ = search.panels.shape
    largest = min(4096, math.sqrt(8 * TASK_WORK / columns))
    count = max(4 * threads, math.ceil(panels * _LANES / largest)) | 1
    edges = [panels * block // count * _LANES for block in range(count + 1)]
    locks = [threading.RLock() for _ in range(count)]

    def screen(match: int) -> None:
        a = b = match
        if match >= count:
            centre, reach = divmod(match - count, count // 2)
            a, b = sorted([(centre - reach - 1) % count, (centre + reach + 1) % count])
        with locks[a], locks[b]:
            _screen(search, edges[a], edges[a + 1], edges[b], edges[b + 1], a != b, _new_tile())

    parallel(screen, range(count * (count + 1) // 2), threads, "Finding neighbours")


def _new_tile() -> Singles:
    return np.empty((4, _LANES), np.float32)


@tight_kernel
def _narrow(frame: _Frame, narrowed: _Narrowed, start: int, stop: int) -> None:
    (power, numeric, _), columns = frame.terms, narrowed.exact.shape[1]
    error = (columns + 8) * 2.0**-24
    error *= 1 + 2 * error  # second-order terms
    for at in range(start, stop):
        row, total, size = narrowed.exact[narrowed.exact_rows[at]], 0.0, 0.0
        for column in range(numeric):
            value = (row[column] - frame.centre[column]) * frame.scale
            narrowed.values[at, column] = value / 2 if power == 1 else value
            total += value
            size += numeric_term(value, power)
        for column in range(numeric, columns):
            narrowed.values[at, column] = row[column]  # codes that round alike only lower the bound
        base = (-total if power == 1 else size) / 2
        base -= error * (size + (columns - numeric) * frame.mismatch)
        narrowed.bases[at] = base if size < 1e30 else np.nan  # a query too far out for float32


@tight_kernel
def _screen(
    search: _Search, first: int, stop: int, first_row: int, stop_row: int, both: bool, tile: Singles
) -> None:
    """Screen queries against rows; if `both`, those rows are queries too and hear of every pair."""
    bars = search.bars
    for start in range(first, stop, _CACHED_QUERIES):
        for row in range(first_row, stop_row, _LANES):
            for query in range(start, min(start + _CACHED_QUERIES, stop), 4):
                if search.masked and not _any_allowed(search, query, row):
                    continue
                # One call per power, so that each inlined loop is free of branches.
                if search.terms.power == 1:
                    b0, b1, b2, b3 = _bounds(search, query, row, 1)
                else:
                    b0, b1, b2, b3 = _bounds(search, query, row, 2)
                row_bars = load(bars, (row,), _LANES) if both else simd.full(_LANES, _CLOSED)
                lines = (
                    ((b0 < simd.maximum(row_bars, bars[query])) != 0)
                    | ((b1 < simd.maximum(row_bars, bars[query + 1])) != 0) << 1
                    | ((b2 < simd.maximum(row_bars, bars[query + 2])) != 0) << 2
                    | ((b3 < simd.maximum(row_bars, bars[query + 3])) != 0) << 3
                )
                if lines:
                    store(tile, (0, 0), b0)
                    store(tile, (1, 0), b1)
                    store(tile, (2, 0), b2)
                    store(tile, (3, 0), b3)
                while lines:
                    line, lines = pop_lane(lines)
                    _take_hits(search, query + line, row, both, tile[line])


@inline
def _allowed(search: _Search, query: int, row: int) -> int:
    groups, own = load(search.rows.groups, (row,), _LANES), search.queries.groups[query]
    return groups == own if search.same else groups != own


@inline
def _any_allowed(search: _Search, query: int, row: int) -> int:
    first_two = _allowed(search, query, row) | _allowed(search, query + 1, row)
    return first_two | _allowed(search, query + 2, row) | _allowed(search, query + 3, row)


@inline
def _bounds(search: _Search, query: int, row: int, power: int) -> tuple[Vector, ...]:
    values, bases = search.queries.values, search.queries.bases
    row_bases = load(search.rows.bases, (row,), _LANES)
    b0, b1 = row_bases + bases[query], row_bases + bases[query + 1]
    b2, b3 = row_bases + bases[query + 2], row_bases + bases[query + 3]
    for column in range(search.terms.numeric):
        others = load(search.panels, (row // _LANES, column, 0), _LANES)
        b0 = _add_term(b0, values[query, column], others, power)
        b1 = _add_term(b1, values[query + 1, column], others, power)
        b2 = _add_term(b2, values[query + 2, column], others, power)
        b3 = _add_term(b3, values[query + 3, column], others, power)
    for column in range(search.terms.numeric, values.shape[1]):
        codes = load(search.panels, (row // _LANES, column, 0), _LANES)
        b0 = b0 + simd.unless_equal(search.mismatch, codes, values[query, column])
        b1 = b1 + simd.unless_equal(search.mismatch, codes, values[query + 1, column])
        b2 = b2 + simd.unless_equal(search.mismatch, codes, values[query + 2, column])
        b3 = b3 + simd.unless_equal(search.mismatch, codes, values[query + 3, column])
    return b0, b1, b2, b3


@inline
def _add_term(total: Vector, value: float, others: Vector, power: int) -> Vector:
    if power == 1:
        # Values are stored halved, so that the addition can go to the idle multiply-add units.
        return simd.fma(simd.maximum(others, value), 2.0, total)
    return simd.fma(-others, value, total)


@inline
def _take_hits(search: _Search, query: int, first: int, both: bool, line: Singles) -> None:
    """Shortlist what one query's bounds against a panel call for."""
    bounds = load(line, (0,), _LANES)
    allowed = _allowed(search, query, first) if search.masked else -1
    hits = (bounds < search.bars[query]) & allowed
    while hits:
        lane, hits = pop_lane(hits)
        if first + lane != search.selves[query]:
            _shortlist(search, query, line[lane], first + lane)
            if hits:
                hits &= bounds < search.bars[query]
    hits = (bounds < load(search.bars, (first,), _LANES)) & allowed if both else 0
    while hits:
        lane, hits = pop_lane(hits)
        _shortlist(search, first + lane, line[lane], query)


@inline
def _shortlist(search: _Search, query: int, bound: np.float32, row: int) -> None:
    """Insert without a branch: each slot keeps the lesser key and passes the greater along."""
    keys = search.shortlists[query]
    key = max(int(np.float32(bound).view(np.int32)), 0) << 32 | row
    for slot in range(len(keys)):
        keys[slot], key = min(keys[slot], key), max(keys[slot], key)
    bar = np.int32(keys[-1] >> 32).view(np.float32)
    # Skip queries whose last bound is already 0: no row can undercut it.
    search.bars[query] = bar if bar > 0 else _CLOSED


@tight_kernel
def _rerank(search: _Search, heaps: Neighbors, start: int, stop: int) -> None:
    """Sum the shortlisted rows exactly, four at a time, since each sum is one long chain."""
    rows, (power, numeric, mismatch) = search.rows.exact, search.terms
    for query in range(start, stop):
        point, keys = (
            search.queries.exact[search.queries.exact_rows[query]],
            search.shortlists[query],
        )
        count = len(keys)
        while count and keys[count - 1] & _NO_ROW == _NO_ROW:
            count -= 1
        for at in range(0, count, 4):
            r0, r1 = keys[at] & _NO_ROW, keys[min(at + 1, count - 1)] & _NO_ROW
            r2, r3 = keys[min(at + 2, count - 1)] & _NO_ROW, keys[min(at + 3, count - 1)] & _NO_ROW
            s0 = s1 = s2 = s3 = 0.0
            for column, value in enumerate(point[:numeric]):
                s0 += numeric_term(rows[r0, column] - value, power)
                s1 += numeric_term(rows[r1, column] - value, power)
                s2 += numeric_term(rows[r2, column] - value, power)
                s3 += numeric_term(rows[r3, column] - value, power)
            for column in range(numeric, len(point)):
                s0 += mismatch * (rows[r0, column] != point[column])
                s1 += mismatch * (rows[r1, column] != point[column])
                s2 += mismatch * (rows[r2, column] != point[column])
                s3 += mismatch * (rows[r3, column] != point[column])
            for lane in range(min(4, count - at)):
                offer(heaps, query, (s0, s1, s2, s3)[lane], keys[at + lane] & _NO_ROW)

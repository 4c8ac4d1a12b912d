"""Nearest rows by a float32 screen and an exact rerank, for tables too wide for the tree to prune.

Each query shortlists the rows of least bound, a few more than k, and those are summed exactly. Its
answer is *proven* if the k-th exact sum lies below the last bound, which no other row's undercuts.

If a sample shows that it pays, the rows' sketches are screened instead, and only a pair that passes
gets its bound from the whole rows. `frames` derives both bounds.
"""

import math
import threading
from functools import partial
from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import spans, to_host
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.frames import (
    LANES,
    Frame,
    Narrowed,
    Singles,
    directions_of,
    frame_of,
    narrow,
    sketch,
)
from gpucx.backends.cpu.heaps import new_heaps, offer
from gpucx.backends.cpu.simd import Vector, load, pop_lane, store
from gpucx.backends.cpu.sums import Terms, numeric_term
from gpucx.backends.jit import aligned, frozen, inline, tight_loop
from gpucx.backends.protocol import Floats, Indices, Neighbors, Queries
from gpucx.backends.threads import TASK_WORK, built_once, parallel

_CACHED_QUERIES = 256
_CLOSED = np.float32(-np.inf)
_NO_ROW = 2**32 - 1
_SAMPLED_QUERIES = 32
_REFINING_COST = 4  # of one pair's product alone, against the same in a panel


class _Search(NamedTuple):
    terms: Terms
    mismatch: np.float32
    rows: Narrowed  # or their sketches, as are the panels and the queries
    panels: Singles  # (padded / LANES, d, LANES)
    queries: Narrowed
    whole_rows: Narrowed
    whole_queries: Narrowed
    selves: Indices
    masked: bool
    same: bool
    shortlists: Indices  # (q, depth) ascending keys: a bound's bits above a row's number
    bars: Singles  # what a bound must be below to get on a shortlist


class Screen:
    """Indexed rows in float32."""

    def __init__(self, rows: Floats, terms: Terms, threads: int) -> None:
        self._threads, self._frame = threads, (frame := frame_of(rows, terms))
        self._rows = whole = narrow(frame, rows, np.arange(len(rows)), threads)
        self._panels = built_once(partial(_panels_of, whole))
        self._sketches = built_once(partial(_sketches_of, frame, whole, threads))

    def fill_heaps(
        self, queries: Queries, k: int, limits: Floats | None, depth: int, self_join: bool
    ) -> tuple[Neighbors, Indices]:
        """Each query's best k of a shortlist of `depth`, and the queries that are not proven."""
        count, columns = len(queries), self._rows.values.shape[1]
        heaps = new_heaps(count, k, limits)
        bars = self._bars(heaps)
        search = self._plan(
            queries, bars, depth, self_join, self._sketches_pay(queries, bars, depth)
        )
        (_screen_pairs_once if self_join else _screen_queries)(search, self._threads)
        parts = spans(count, 2**22 // (depth * columns))
        parallel(lambda p: _rerank(search, heaps, p.start, p.stop), parts, self._threads, "Ranking")
        return heaps, np.flatnonzero(~(self._bars(heaps) <= search.bars[:count]))

    def _bars(self, heaps: Neighbors) -> Singles:
        with np.errstate(over="ignore"):
            bars = heaps.sums[:, 0] * self._frame.bar_scale + self._frame.bar_slack
            return bars.astype(np.float32)

    def _sketches_pay(self, queries: Queries, limits: Singles, depth: int) -> bool:
        if len(queries) < 8 * _SAMPLED_QUERIES or self._sketches() is None:
            return False
        few = np.linspace(0, len(queries) - 1, _SAMPLED_QUERIES, dtype=np.int64)
        sampled, count = (
            self._plan(queries[few], limits[few], depth, False, True),
            len(self._rows.bases),
        )
        passed = _screen(sampled, 0, len(few), 0, count, False, _new_tile()) / len(few) / count
        return sampled.panels.shape[1] / self._rows.values.shape[1] + _REFINING_COST * passed < 0.7

    def _plan(
        self, queries: Queries, limits: Singles, depth: int, self_join: bool, sketched: bool
    ) -> _Search:
        count, rows, mask, frame = len(queries), self._rows, queries.mask, self._frame
        if queries.members is None:
            points, selves = frozen(to_host(queries.points)), np.full(count, -1)
            askers = whole = narrow(frame, points, np.arange(count), self._threads)
        else:
            selves = queries.members.astype(np.int64)
            askers = whole = rows if self_join else narrow(frame, rows.exact, selves, self._threads)
        if sketched and (sketches := self._sketches()):
            directions, rows, panels = sketches
            askers = rows if self_join else sketch(frame, directions, whole, self._threads)
        else:
            panels = self._panels()
        if mask is not None:
            rows, askers = _grouped(rows, mask.rows), _grouped(askers, mask.queries)
        shortlists = aligned((count, depth), np.int64)
        shortlists[:] = (limits.view(np.int32).astype(np.int64) << 32 | _NO_ROW)[:, None]
        bars = np.where(
            np.isnan(askers.bases + whole.bases), _CLOSED, np.resize(limits, len(askers.bases))
        )
        return _Search(
            terms=self._frame.terms,
            mismatch=np.float32(self._frame.mismatch),
            rows=rows,
            panels=panels,
            queries=askers,
            whole_rows=self._rows,
            whole_queries=whole,
            selves=selves,
            masked=mask is not None,
            same=mask is None or mask.same,
            shortlists=shortlists,
            bars=bars,
        )


def _panels_of(rows: Narrowed) -> Singles:
    by_panel = rows.values.reshape(-1, LANES, rows.values.shape[1]).transpose(0, 2, 1)
    panels = aligned(by_panel.shape, np.float32)
    panels[:] = by_panel
    return panels


def _sketches_of(
    frame: Frame, rows: Narrowed, threads: int
) -> tuple[Floats, Narrowed, Singles] | None:
    """The directions, the rows' sketches and their panels, if the rows have few directions."""
    if (directions := directions_of(rows.exact, frame)) is None:
        return None
    sketches = sketch(frame, directions, rows, threads)
    return directions, sketches, _panels_of(sketches)


def _grouped(rows: Narrowed, groups: Indices) -> Narrowed:
    return rows._replace(groups=np.resize(groups.astype(np.int32), len(rows.groups)))


def _screen_queries(search: _Search, threads: int) -> None:
    def screen(part: slice) -> None:
        _screen(search, part.start, part.stop, 0, len(search.rows.bases), False, _new_tile())

    size = min(32 * TASK_WORK // search.panels.size, len(search.selves) // (4 * threads))
    parallel(screen, spans(len(search.bars), max(4, size // 4 * 4)), threads, "Finding neighbours")


def _screen_pairs_once(search: _Search, threads: int) -> None:
    """Blocks meet themselves, then each other as in a round robin, where neighbouring matches
    share no block. So a thread seldom waits for the locks that guard two blocks' shortlists."""
    panels, columns = len(search.panels), search.whole_rows.values.shape[1]
    largest = min(4096, math.sqrt(8 * TASK_WORK / columns))
    count = max(4 * threads, math.ceil(panels * LANES / largest)) | 1
    edges = [panels * block // count * LANES for block in range(count + 1)]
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
    return np.empty((4, LANES), np.float32)


@tight_loop
def _screen(
    search: _Search, first: int, stop: int, first_row: int, stop_row: int, both: bool, tile: Singles
) -> int:
    """Screen queries against rows; if `both`, those rows are queries too and hear of every pair.

    Returns how many pairs of sketches passed.
    """
    bars, passed = search.bars, 0
    sketched = search.rows.values.shape[1] < search.whole_rows.values.shape[1]
    for start in range(first, stop, _CACHED_QUERIES):
        for row in range(first_row, stop_row, LANES):
            for query in range(start, min(start + _CACHED_QUERIES, stop), 4):
                if search.masked and not _any_allowed(search, query, row):
                    continue
                # One call per power, so that each inlined loop is free of branches.
                if search.terms.power == 1:
                    b0, b1, b2, b3 = _bounds(search, query, row, 1)
                else:
                    b0, b1, b2, b3 = _bounds(search, query, row, 2)
                row_bars = load(bars, (row,), LANES) if both else simd.full(LANES, _CLOSED)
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
                    if sketched:
                        passed += _refine(search, query + line, row, both, tile[line])
                    _take_hits(search, query + line, row, both, tile[line])
    return passed


@inline
def _allowed(search: _Search, query: int, row: int) -> int:
    groups, own = load(search.rows.groups, (row,), LANES), search.queries.groups[query]
    return groups == own if search.same else groups != own


@inline
def _any_allowed(search: _Search, query: int, row: int) -> int:
    first_two = _allowed(search, query, row) | _allowed(search, query + 1, row)
    return first_two | _allowed(search, query + 2, row) | _allowed(search, query + 3, row)


@inline
def _bounds(search: _Search, query: int, row: int, power: int) -> tuple[Vector, ...]:
    values, bases = search.queries.values, search.queries.bases
    row_bases = load(search.rows.bases, (row,), LANES)
    b0, b1 = row_bases + bases[query], row_bases + bases[query + 1]
    b2, b3 = row_bases + bases[query + 2], row_bases + bases[query + 3]
    for column in range(min(search.terms.numeric, values.shape[1])):
        others = load(search.panels, (row // LANES, column, 0), LANES)
        b0 = _add_term(b0, values[query, column], others, power)
        b1 = _add_term(b1, values[query + 1, column], others, power)
        b2 = _add_term(b2, values[query + 2, column], others, power)
        b3 = _add_term(b3, values[query + 3, column], others, power)
    for column in range(search.terms.numeric, values.shape[1]):
        codes = load(search.panels, (row // LANES, column, 0), LANES)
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
def _refine(search: _Search, query: int, first: int, both: bool, line: Singles) -> int:
    """Put the whole rows' bounds in place of the sketches' that pass; return how many did."""
    rows, queries, bounds = search.whole_rows, search.whole_queries, load(line, (0,), LANES)
    hits = bounds < search.bars[query]
    if both:
        hits |= bounds < load(search.bars, (first,), LANES)
    hits &= _allowed(search, query, first) if search.masked else -1
    passed = simd.count_lanes(hits)
    while hits:
        lane, hits = pop_lane(hits)
        product = _product(queries.values[query], rows.values[first + lane])
        line[lane] = queries.bases[query] + rows.bases[first + lane] - product
    return passed


@inline
def _product(a: Singles, b: Singles) -> np.float32:
    long, short = simd.full(32, np.float32(0)), simd.full(4, np.float32(0))
    for column in range(0, len(a) // 32 * 32, 32):
        long = simd.fma(load(a, (column,), 32), load(b, (column,), 32), long)
    for column in range(len(a) // 32 * 32, len(a) // 4 * 4, 4):
        short = simd.fma(load(a, (column,), 4), load(b, (column,), 4), short)
    product = simd.total(long) + simd.total(short)
    for column in range(len(a) // 4 * 4, len(a)):
        product += a[column] * b[column]
    return product


@inline
def _take_hits(search: _Search, query: int, first: int, both: bool, line: Singles) -> None:
    """Shortlist what one query's bounds against a panel call for."""
    bounds = load(line, (0,), LANES)
    allowed = _allowed(search, query, first) if search.masked else -1
    hits = (bounds < search.bars[query]) & allowed
    while hits:
        lane, hits = pop_lane(hits)
        if first + lane != search.selves[query]:
            _shortlist(search, query, line[lane], first + lane)
            if hits:
                hits &= bounds < search.bars[query]
    hits = (bounds < load(search.bars, (first,), LANES)) & allowed if both else 0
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


@tight_loop
def _rerank(search: _Search, heaps: Neighbors, start: int, stop: int) -> None:
    """Sum the shortlisted rows exactly, four at a time, since each sum is one long chain."""
    rows, (power, numeric, mismatch) = search.whole_rows.exact, search.terms
    for query in range(start, stop):
        point = search.whole_queries.exact[search.whole_queries.exact_rows[query]]
        keys = search.shortlists[query]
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

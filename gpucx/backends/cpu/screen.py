"""Nearest rows by a float32 screen and an exact rerank, for tables too wide for the tree to prune.

Each query shortlists the rows of least bound, a few more than k, and those are summed exactly. Its
answer is *proven* if the k-th exact sum lies below the last bound, which no other row's undercuts.

If a sample shows that it pays, the rows' `sketches` are screened first, and only a pair that passes
gets its bound from the whole rows. `frames` derives the bounds.
"""

import math
import threading
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import spans
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.frames import LANES, Exact, Frame, Narrowed, Singles, frame_of, narrow
from gpucx.backends.cpu.heaps import new_heaps, offer
from gpucx.backends.cpu.simd import Vector, load, pop_lane, store
from gpucx.backends.cpu.sketches import Lineup, Sketcher, directions_of
from gpucx.backends.cpu.sums import Terms, numeric_term
from gpucx.backends.jit import aligned, inline, tight_loop
from gpucx.backends.protocol import Floats, Indices, Neighbors, Queries
from gpucx.backends.rows import Rows
from gpucx.backends.threads import TASK_WORK, built_once, parallel

_CACHED_QUERIES = 256
_CLOSED = np.float32(-np.inf)
_NO_ROW = 2**32 - 1
_NO_GROUPS = np.empty(0, np.int32)
_SAMPLED_QUERIES, _WORTH_SAMPLING = 32, 256
_REFINING_COST = 4  # of one pair's product alone, against the same in a panel
_WORTH_SKETCHING = 0.7  # of the cost without sketches


class _Operands(NamedTuple):
    """What one kind of bound is computed from, by place in the line-ups."""

    panels: Singles  # (padded / LANES, d, LANES) of the rows
    row_bases: Singles
    queries: Singles
    query_bases: Singles


class _Search(NamedTuple):
    terms: Terms
    mismatch: np.float32
    rows: Narrowed  # whole, and by number
    queries: Narrowed
    # The rest goes by place in the line-ups.
    row_numbers: Indices
    query_numbers: Indices
    starts: Indices  # the place from which each query is best screened
    coarse: _Operands
    fine: _Operands  # of the whole rows, if they are not sketched
    selves: Indices  # the place of the row that each query must not see
    masked: bool
    same: bool
    row_groups: NDArray[np.int32]
    query_groups: NDArray[np.int32]
    shortlists: Indices  # (q, depth) ascending keys: a bound's bits above a row's place
    bars: Singles  # what a bound must be below to get on a shortlist


class _Indexed(NamedTuple):
    lineup: Lineup
    places: Indices  # of each row in it
    coarse: Singles  # its panels
    fine: Singles
    sketcher: Sketcher | None


class Screen:
    """Indexed rows in float32."""

    def __init__(self, rows: Rows, terms: Terms, threads: int) -> None:
        self._threads = threads
        self._frame = frame_of(rows, terms, threads)
        self._exact = Exact(rows, np.arange(len(rows)))
        self._rows = narrow(self._frame, self._exact, threads)
        self._unsketched = built_once(partial(_unsketched, self._rows, len(rows)))
        self._sketched = built_once(partial(_sketched, self._frame, self._exact, threads))
        self._paid = False  # whether sketches did, in the last search large enough to sample

    def fill_heaps(
        self, queries: Queries, k: int, limits: Floats | None, depth: int, self_join: bool
    ) -> tuple[Neighbors, Indices]:
        """Each query's best k of a shortlist of `depth`, and the queries that are not proven."""
        count, columns = len(queries), self._rows.values.shape[1]
        heaps = new_heaps(count, k, limits)
        bars = self._bars(heaps)
        sketched = self._sketches_pay(queries, bars, depth) and self._sketched()
        search = self._plan(queries, bars, depth, self_join, sketched or self._unsketched())
        (_screen_pairs_once if self_join else _screen_queries)(search, self._threads)
        rerank = partial(_rerank, search, self._exact, self._exact_queries(queries), heaps)
        parallel(rerank, spans(count, 2**21 // (depth * columns)), self._threads, "Ranking")
        bars[search.query_numbers] = search.bars[:count]
        return heaps, np.flatnonzero(~(self._bars(heaps) <= bars))

    def _bars(self, heaps: Neighbors) -> Singles:
        with np.errstate(over="ignore"):
            bars = heaps.sums[:, 0] * self._frame.bar_scale + self._frame.bar_slack
            return bars.astype(np.float32)

    def _sketches_pay(self, queries: Queries, bars: Singles, depth: int) -> bool:
        if len(queries) >= _WORTH_SAMPLING and (sketched := self._sketched()):
            few = np.linspace(0, len(queries) - 1, _SAMPLED_QUERIES, dtype=np.int64)
            search = self._plan(queries[few], bars[few], depth, False, sketched)
            passed = sum(_screen_part(search, part) for part in spans(len(few), 4))
            count, columns = self._exact.matrix.shape
            cost = (sketched.coarse.shape[1] + sketched.fine.shape[1]) / columns
            self._paid = cost + _REFINING_COST * passed / len(few) / count < _WORTH_SKETCHING
        return self._paid

    def _exact_queries(self, queries: Queries) -> Exact:
        if queries.members is None:
            return Exact(queries.points, np.arange(len(queries)))
        return Exact(self._exact.matrix, queries.members.astype(np.int64))

    def _plan(
        self, queries: Queries, bars: Singles, depth: int, self_join: bool, indexed: _Indexed
    ) -> _Search:
        count, frame, rows, mask = len(queries), self._frame, indexed.lineup, queries.mask
        selves = np.full(count, -1) if queries.members is None else indexed.places[queries.members]
        if self_join:
            whole, askers = self._rows, rows
        else:
            exact, sketcher = self._exact_queries(queries), indexed.sketcher
            whole = narrow(frame, exact, self._threads)
            askers = sketcher.line_up(exact) if sketcher else Lineup.unsketched(whole, count)
        bars = _by_place(bars, askers)
        shortlists = aligned((count, depth), np.int64)
        shortlists[:] = (bars[:count].view(np.int32).astype(np.int64) << 32 | _NO_ROW)[:, None]
        bases = askers.coarse.bases + askers.fine.bases + _by_place(whole.bases, askers)
        return _Search(
            terms=frame.terms,
            mismatch=np.float32(frame.mismatch),
            rows=self._rows,
            queries=whole,
            row_numbers=rows.order,
            query_numbers=askers.order,
            starts=askers.starts,
            coarse=_operands(indexed.coarse, rows.coarse, askers.coarse),
            fine=_operands(indexed.fine, rows.fine, askers.fine),
            selves=selves[askers.order],
            masked=mask is not None,
            same=mask is None or mask.same,
            row_groups=_by_place(mask.rows.astype(np.int32), rows) if mask else _NO_GROUPS,
            query_groups=_by_place(mask.queries.astype(np.int32), askers) if mask else _NO_GROUPS,
            shortlists=shortlists,
            bars=np.where(np.isnan(bases), _CLOSED, bars),
        )


def _unsketched(rows: Narrowed, count: int) -> _Indexed:
    lineup, panels = Lineup.unsketched(rows, count), _panels_of(rows)
    return _Indexed(lineup, lineup.order, panels, panels, None)


def _sketched(frame: Frame, rows: Exact, threads: int) -> _Indexed | None:
    """None unless the rows have few directions."""
    if (directions := directions_of(rows.matrix, frame)) is None:
        return None
    sketcher = Sketcher(frame, directions, rows, threads)
    lineup = sketcher.rows
    panels = _panels_of(lineup.coarse), _panels_of(lineup.fine)
    return _Indexed(lineup, np.argsort(lineup.order), *panels, sketcher)


def _panels_of(rows: Narrowed) -> Singles:
    by_panel = rows.values.reshape(-1, LANES, rows.values.shape[1]).transpose(0, 2, 1)
    panels = aligned(by_panel.shape, np.float32)
    panels[:] = by_panel
    return panels


def _operands(panels: Singles, rows: Narrowed, queries: Narrowed) -> _Operands:
    return _Operands(panels, rows.bases, queries.values, queries.bases)


def _by_place(values: NDArray, lineup: Lineup) -> NDArray:
    """Values by number, put in the line-up's order and padded like it."""
    return np.resize(values[lineup.order], len(lineup.fine.bases))


def _screen_queries(search: _Search, threads: int) -> None:
    size = min(32 * TASK_WORK // search.fine.panels.size, len(search.selves) // (4 * threads))
    parts = spans(len(search.selves), max(4, size // 4 * 4))
    parallel(partial(_screen_part, search), parts, threads, "Finding neighbours")


def _screen_part(search: _Search, part: slice) -> int:
    """Screen some queries against every row, the likeliest first, so that their bars drop early."""
    start, tile = int(search.starts[part.start]) // LANES * LANES, _new_tile()
    runs = (start, len(search.rows.bases)), (0, start)
    return sum(_screen(search, part.start, part.stop, *run, False, tile) for run in runs)


def _screen_pairs_once(search: _Search, threads: int) -> None:
    """Blocks meet themselves, then each other as in a round robin, where neighbouring matches
    share no block. So a thread seldom waits for the locks that guard two blocks' shortlists."""
    panels, columns = len(search.fine.panels), search.rows.values.shape[1]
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
    sketched, passed = search.fine.queries.shape[1] < search.rows.values.shape[1], 0
    for start in range(first, stop, _CACHED_QUERIES):
        for row in range(first_row, stop_row, LANES):
            for query in range(start, min(start + _CACHED_QUERIES, stop), 4):
                if search.masked and not _any_allowed(search, query, row):
                    continue
                if sketched:
                    bounds = _bounds(search, search.coarse, query, row, 2)
                    if not _lines_that_pass(search.bars, bounds, query, row, both):
                        continue
                # One call per power, so that each inlined loop is free of branches.
                if search.terms.power == 1:
                    bounds = _bounds(search, search.fine, query, row, 1)
                else:
                    bounds = _bounds(search, search.fine, query, row, 2)
                lines = _lines_that_pass(search.bars, bounds, query, row, both)
                if lines:
                    store(tile, (0, 0), bounds[0])
                    store(tile, (1, 0), bounds[1])
                    store(tile, (2, 0), bounds[2])
                    store(tile, (3, 0), bounds[3])
                while lines:
                    line, lines = pop_lane(lines)
                    if sketched:
                        passed += _refine(search, query + line, row, both, tile[line])
                    _take_hits(search, query + line, row, both, tile[line])
    return passed


@inline
def _lines_that_pass(
    bars: Singles, bounds: tuple[Vector, ...], query: int, row: int, both: bool
) -> int:
    """A bit for each of a tile's four queries that has a bound below its own bar or the row's."""
    row_bars = load(bars, (row,), LANES) if both else simd.full(LANES, _CLOSED)
    return (
        ((bounds[0] < simd.maximum(row_bars, bars[query])) != 0)
        | ((bounds[1] < simd.maximum(row_bars, bars[query + 1])) != 0) << 1
        | ((bounds[2] < simd.maximum(row_bars, bars[query + 2])) != 0) << 2
        | ((bounds[3] < simd.maximum(row_bars, bars[query + 3])) != 0) << 3
    )


@inline
def _allowed(search: _Search, query: int, row: int) -> int:
    groups, own = load(search.row_groups, (row,), LANES), search.query_groups[query]
    return groups == own if search.same else groups != own


@inline
def _any_allowed(search: _Search, query: int, row: int) -> int:
    first_two = _allowed(search, query, row) | _allowed(search, query + 1, row)
    return first_two | _allowed(search, query + 2, row) | _allowed(search, query + 3, row)


@inline
def _bounds(
    search: _Search, operands: _Operands, query: int, row: int, power: int
) -> tuple[Vector, ...]:
    panels, values, bases = operands.panels, operands.queries, operands.query_bases
    row_bases = load(operands.row_bases, (row,), LANES)
    b0, b1 = row_bases + bases[query], row_bases + bases[query + 1]
    b2, b3 = row_bases + bases[query + 2], row_bases + bases[query + 3]
    for column in range(min(search.terms.numeric, values.shape[1])):
        others = load(panels, (row // LANES, column, 0), LANES)
        b0 = _add_term(b0, values[query, column], others, power)
        b1 = _add_term(b1, values[query + 1, column], others, power)
        b2 = _add_term(b2, values[query + 2, column], others, power)
        b3 = _add_term(b3, values[query + 3, column], others, power)
    for column in range(search.terms.numeric, values.shape[1]):
        codes = load(panels, (row // LANES, column, 0), LANES)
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
    rows, queries, bounds = search.rows, search.queries, load(line, (0,), LANES)
    hits = bounds < search.bars[query]
    if both:
        hits |= bounds < load(search.bars, (first,), LANES)
    hits &= _allowed(search, query, first) if search.masked else -1
    passed = simd.count_lanes(hits)
    while hits:
        lane, hits = pop_lane(hits)
        own, other = search.query_numbers[query], search.row_numbers[first + lane]
        product = _product(queries.values[own], rows.values[other])
        line[lane] = queries.bases[own] + rows.bases[other] - product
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


def _rerank(search: _Search, rows: Exact, queries: Exact, heaps: Neighbors, part: slice) -> None:
    """Offer the shortlisted rows of some queries to their heaps, by their exact sums."""
    places = search.shortlists[part] & _NO_ROW
    listed = places != _NO_ROW
    numbers = search.row_numbers[places * listed]
    asking = search.query_numbers[part]
    matrix, candidates = rows.fetch(numbers.ravel())
    _offer_exact_sums(
        search.terms,
        heaps,
        asking,
        *queries.fetch(asking),
        numbers,
        np.count_nonzero(listed, axis=1),
        matrix,
        candidates.reshape(numbers.shape),
    )


@tight_loop
def _offer_exact_sums(
    terms: Terms,
    heaps: Neighbors,
    queries: Indices,
    points: Floats,
    point_of: Indices,
    numbers: Indices,
    counts: Indices,
    rows: Floats,
    row_of: Indices,
) -> None:
    """Four rows at a time, since each sum is one long chain."""
    power, numeric, mismatch = terms
    for place, query in enumerate(queries):
        point, keys, count = points[point_of[place]], row_of[place], counts[place]
        for at in range(0, count, 4):
            r0, r1 = keys[at], keys[min(at + 1, count - 1)]
            r2, r3 = keys[min(at + 2, count - 1)], keys[min(at + 3, count - 1)]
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
                offer(heaps, query, (s0, s1, s2, s3)[lane], numbers[place, at + lane])

"""Each query's rows of least bound, and their ranking by exact sums."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import round_up
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.frames import LANES, Exact, Frame, Singles
from gpucx.backends.cpu.heaps import offer
from gpucx.backends.cpu.simd import Vector, load, pop_lane, store
from gpucx.backends.cpu.sums import Terms, numeric_term
from gpucx.backends.cpu.tiles import four_from
from gpucx.backends.jit import aligned, inline, tight_loop
from gpucx.backends.protocol import Floats, Indices, Neighbors, Queries

_CHUNK = 8  # keys that an insertion moves at once
_LINE = 8  # float64 in a cache line
_CLOSED = np.float32(-np.inf)
_NO_ROW = 2**32 - 1
_NO_GROUPS = np.empty(0, np.int32)


class Pairing(NamedTuple):
    """Rows and queries, lined up for one kind of bound. Its loop knows them by their places."""

    # Called with (shortlists, first, stop, first_row, stop_row, both, tile), it screens a run of
    # queries against a run of rows. If `both`, those rows are queries too and hear of every pair.
    scan: Callable[..., int]
    row_numbers: Indices  # of the one in each place
    query_numbers: Indices
    row_places: Indices  # of each row
    starts: Indices  # the place from which each query is best screened
    unbounded: NDArray[np.bool_]  # padding, and the queries too far out for a bound


class Shortlists(NamedTuple):
    """The state of one pass, by place in a `Pairing`."""

    selves: Indices  # the place of the row that each query must not see
    masked: bool
    same: bool
    row_groups: NDArray[np.int32]
    query_groups: NDArray[np.int32]
    depth: int
    keys: Indices  # (q, depth in whole chunks) ascending: a bound's bits above a row's place
    bars: Singles  # what a bound must be below to get on a shortlist


def new_shortlists(pairing: Pairing, queries: Queries, bars: Singles, depth: int) -> Shortlists:
    """Vacancies stand at each query's bar."""
    count, mask = len(queries), queries.mask
    selves = np.full(count, -1) if queries.members is None else pairing.row_places[queries.members]
    bars = _by_place(bars, pairing.query_numbers)
    keys = aligned((count, round_up(depth, _CHUNK)), np.int64)
    keys[:] = (bars[:count].view(np.int32).astype(np.int64) << 32 | _NO_ROW)[:, None]
    row_groups = query_groups = _NO_GROUPS
    if mask:
        row_groups = _by_place(mask.rows.astype(np.int32), pairing.row_numbers)
        query_groups = _by_place(mask.queries.astype(np.int32), pairing.query_numbers)
    return Shortlists(
        selves=selves[pairing.query_numbers],
        masked=mask is not None,
        same=mask is None or mask.same,
        row_groups=row_groups,
        query_groups=query_groups,
        depth=depth,
        keys=keys,
        bars=np.where(pairing.unbounded, _CLOSED, bars),
    )


def _by_place(values: NDArray, numbers: Indices) -> NDArray:
    """Values by number, put in that order and padded to whole panels."""
    return np.resize(values[numbers], round_up(len(numbers), LANES))


@inline
def allowed(lists: Shortlists, query: int, row: int) -> int:
    """A bit for each row of a panel that the mask lets a query see."""
    if not lists.masked:
        return -1
    groups, own = load(lists.row_groups, (row,), LANES), lists.query_groups[query]
    return groups == own if lists.same else groups != own


@inline
def any_allowed(lists: Shortlists, query: int, row: int) -> int:
    """Whether any of a tile's four queries may see any of its rows."""
    first_two = allowed(lists, query, row) | allowed(lists, query + 1, row)
    return first_two | allowed(lists, query + 2, row) | allowed(lists, query + 3, row)


@inline
def lines_that_pass(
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
def store_tile(tile: Singles, bounds: tuple[Vector, ...]) -> None:
    store(tile, (0, 0), bounds[0])
    store(tile, (1, 0), bounds[1])
    store(tile, (2, 0), bounds[2])
    store(tile, (3, 0), bounds[3])


@inline
def take_hits(lists: Shortlists, query: int, first: int, both: bool, line: Singles) -> None:
    """Shortlist what one query's bounds against a panel call for."""
    bounds, visible = load(line, (0,), LANES), allowed(lists, query, first)
    hits = (bounds < lists.bars[query]) & visible
    while hits:
        lane, hits = pop_lane(hits)
        if first + lane != lists.selves[query]:
            _insert(lists, query, line[lane], first + lane)
            if hits:
                hits &= bounds < lists.bars[query]
    hits = (bounds < load(lists.bars, (first,), LANES)) & visible if both else 0
    while hits:
        lane, hits = pop_lane(hits)
        _insert(lists, first + lane, line[lane], query)


@inline
def _insert(lists: Shortlists, query: int, bound: np.float32, row: int) -> None:
    """Insert without a branch: a slot keeps its key, or takes the new one or its predecessor's."""
    keys = lists.keys
    key = max(int(np.float32(bound).view(np.int32)), 0) << 32 | row
    previous = key
    for slot in range(0, keys.shape[1], _CHUNK):
        chunk = load(keys, (query, slot), _CHUNK)
        predecessors = simd.shift_in(chunk, previous)
        previous = keys[query, slot + _CHUNK - 1]
        store(keys, (query, slot), simd.minimum(chunk, simd.maximum(predecessors, key)))
    bar = np.int32(keys[query, lists.depth - 1] >> 32).view(np.float32)
    # Skip queries whose last bound is already 0: no row can undercut it.
    lists.bars[query] = bar if bar > 0 else _CLOSED


def contenders(keys: Indices, bars: Singles) -> Indices:
    """How many rows of each shortlist have a bound below a bar."""
    below = keys < (bars.view(np.int32).astype(np.int64) << 32)[:, None]
    return np.count_nonzero(below & (keys & _NO_ROW != _NO_ROW), axis=1)


def rerank(
    frame: Frame,
    pairing: Pairing,
    lists: Shortlists,
    rows: Exact,
    queries: Exact,
    heaps: Neighbors,
    part: slice,
) -> None:
    """Offer the shortlisted rows of some queries to their heaps, by their exact sums.

    The first few rows give a k-th sum, which rules out most of the others by their bounds.
    """
    first = min(round_up(heaps.sums.shape[1], 4), lists.depth)
    asking = pairing.query_numbers[part]
    points, point_of = queries.fetch(asking)
    for keys in lists.keys[part, :first], lists.keys[part, first : lists.depth]:
        counts = contenders(keys, frame.bars(heaps.sums[asking, 0]))
        if not (longest := counts.max()):
            return
        listed = np.arange(longest) < counts[:, None]
        numbers = pairing.row_numbers[keys[:, :longest][listed] & _NO_ROW]
        candidates = numbers, *rows.fetch(numbers)
        _offer_exact_sums(frame.terms, heaps, asking, points, point_of, counts, *candidates)


@tight_loop
def _offer_exact_sums(
    terms: Terms,
    heaps: Neighbors,
    queries: Indices,
    points: Floats,
    point_of: Indices,
    counts: Indices,
    numbers: Indices,
    rows: Floats,
    row_of: Indices,
) -> None:
    """Each query takes the next `counts` rows, four at a time, since each sum is one long chain."""
    power, numeric, mismatch = terms
    stop = 0
    for place, query in enumerate(queries):
        point = points[point_of[place]]
        start, stop = stop, stop + counts[place]
        for at in range(start, stop, 4):
            four = four_from(row_of, at, stop)
            ahead = four_from(row_of, min(at + 4, stop), len(row_of))
            sums = simd.full(4, 0.0)
            for column in range(numeric):
                if column % _LINE == 0:  # rows lie all over memory, so the next four are fetched
                    for row in ahead:
                        simd.prefetch(rows, (row, column))
                sums = sums + numeric_term(simd.gather(rows, four, column) - point[column], power)
            for column in range(numeric, len(point)):
                codes = simd.gather(rows, four, column)
                sums = sums + simd.unless_equal(mismatch, codes, point[column])
            for lane in range(min(4, stop - at)):
                offer(heaps, query, simd.lane_of(sums, lane), numbers[at + lane])

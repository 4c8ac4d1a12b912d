"""Lower bounds on sums from float32 products, which `frames` derives.

With `sketches`, those are screened first, and only a pair that passes gets its bound from the whole
rows.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpucx.backends.cpu import simd
from gpucx.backends.cpu.frames import LANES, Exact, Frame, Narrowed, Singles, narrow, panels_of
from gpucx.backends.cpu.shortlists import (
    Pairing,
    Shortlists,
    allowed,
    any_allowed,
    lines_that_pass,
    store_tile,
    take_hits,
)
from gpucx.backends.cpu.simd import Vector, as_index, load, pop_lane
from gpucx.backends.cpu.sketches import Lineup, Sketcher
from gpucx.backends.cpu.sums import Terms
from gpucx.backends.jit import inline, tight_loop
from gpucx.backends.protocol import Indices

_CACHED_QUERIES = 256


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
    coarse: _Operands
    fine: _Operands  # of the whole rows, if they are not sketched


class Float32Bounds:
    """Indexed rows in float32, with or without their sketches."""

    def __init__(
        self, frame: Frame, rows: Narrowed, count: int, sketcher: Sketcher | None, threads: int
    ) -> None:
        self._frame, self._rows, self._sketcher, self._threads = frame, rows, sketcher, threads
        self._lineup = sketcher.rows if sketcher else Lineup.unsketched(rows, count)
        self._places = np.argsort(self._lineup.order, kind="stable")
        self._fine = panels_of(self._lineup.fine.values)
        self._coarse = panels_of(self._lineup.coarse.values) if sketcher else self._fine

    def pair_with(self, queries: Exact | None) -> Pairing:
        """With these queries, or with the rows themselves."""
        rows, sketcher = self._lineup, self._sketcher
        if queries is None:
            whole, askers = self._rows, rows
        else:
            whole = narrow(self._frame, queries, self._threads)
            count = len(queries.numbers)
            askers = sketcher.line_up(queries) if sketcher else Lineup.unsketched(whole, count)
        search = _Search(
            terms=self._frame.terms,
            mismatch=np.float32(self._frame.mismatch),
            rows=self._rows,
            queries=whole,
            row_numbers=rows.order,
            query_numbers=askers.order,
            coarse=_operands(self._coarse, rows.coarse, askers.coarse),
            fine=_operands(self._fine, rows.fine, askers.fine),
        )
        unbounded = np.isnan(askers.coarse.bases + askers.fine.bases)
        unbounded[: len(askers.order)] |= np.isnan(whole.bases[askers.order])
        scan = partial(_scan, search)
        return Pairing(scan, rows.order, askers.order, self._places, askers.starts, unbounded)


def _operands(panels: Singles, rows: Narrowed, queries: Narrowed) -> _Operands:
    return _Operands(panels, rows.bases, queries.values, queries.bases)


@tight_loop
def _scan(
    search: _Search,
    lists: Shortlists,
    first: int,
    stop: int,
    first_row: int,
    stop_row: int,
    both: bool,
    tile: Singles,
) -> int:
    """See `Pairing`. Returns how many pairs of sketches passed."""
    sketched = search.fine.queries.shape[1] < search.rows.values.shape[1]
    passed = 0
    for start in range(first, stop, _CACHED_QUERIES):
        for row in range(first_row, stop_row, LANES):
            for place in range(start, min(start + _CACHED_QUERIES, stop), 4):
                query = as_index(place)
                if lists.masked and not any_allowed(lists, query, row):
                    continue
                if sketched:
                    bounds = _bounds(search, search.coarse, query, row, 2)
                    if not lines_that_pass(lists.bars, bounds, query, row, both):
                        continue
                # One call per power, so that each inlined loop is free of branches.
                if search.terms.power == 1:
                    bounds = _bounds(search, search.fine, query, row, 1)
                else:
                    bounds = _bounds(search, search.fine, query, row, 2)
                lines = lines_that_pass(lists.bars, bounds, query, row, both)
                if lines:
                    store_tile(tile, bounds)
                while lines:
                    line, lines = pop_lane(lines)
                    if sketched:
                        passed += _refine(search, lists, query + line, row, both, tile[line])
                    take_hits(lists, query + line, row, both, tile[line])
    return passed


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
def _refine(
    search: _Search, lists: Shortlists, query: int, first: int, both: bool, line: Singles
) -> int:
    """Put the whole rows' bounds in place of the sketches' that pass; return how many did."""
    rows, queries, bounds = search.rows, search.queries, load(line, (0,), LANES)
    hits = bounds < lists.bars[query]
    if both:
        hits |= bounds < load(lists.bars, (first,), LANES)
    hits &= allowed(lists, query, first)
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

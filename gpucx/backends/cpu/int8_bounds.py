"""Lower bounds on Euclidean sums from products of int8 codes.

A row a, centred and scaled as in `frames`, is rounded to A = s c: a step s of its own times whole
codes c. Its *rounding error* is e = |a - A|. The triangle inequality gives, for any 0 < t < 1,

    |A - B|^2  <=  (|a - b| + e_a + e_b)^2  <=  |a - b|^2 / (1 - t) + 2 (e_a^2 + e_b^2) / t

by (x + y)^2 <= x^2 / (1 - t) + y^2 / t, first with that t and then with 1/2. So half of the sum is

    |a - b|^2 / 2  >=  base_a + base_b - factor_a factor_b (c_a . c_b)

with base = (1 - t) (|A|^2 / 2 - e^2 / t) and factor = s sqrt(1 - t). This needs no square root for
a pair, and is as tight as the triangle inequality where t = (e_a + e_b) / |A - B|.

The product of codes is exact; see `codes`. The rest is float32, with u = 2^-24. Let a row's *size*
be |A|^2 + e^2 / t, and S the sum of both. The last term is at most S / 2 and is rounded five times;
the bases, their sum and the result are each at most S and rounded once. That errs by 5.5 u S.
Taking 8 u of its size off each base covers it, and the far smaller float64 errors in a and e too.
A least step keeps the last term from underflowing, and the frame's slack covers the bases.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gpucx.backends.cpu import simd
from gpucx.backends.cpu.codes import MOST_COLUMNS, RUN_WORDS, Quantized, Words, quantize
from gpucx.backends.cpu.frames import LANES, Exact, Frame, Singles, panels_of
from gpucx.backends.cpu.shortlists import (
    Pairing,
    Shortlists,
    any_allowed,
    lines_that_pass,
    store_tile,
    take_hits,
)
from gpucx.backends.cpu.simd import (
    BYTE_DOT,
    Vector,
    as_index,
    complete_dots,
    dot_bytes,
    load,
    pop_lane,
)
from gpucx.backends.cpu.sums import Terms
from gpucx.backends.jit import inline, tight_loop

_LARGEST_SIZE = 1e30
_TANGENT_RANGE = 2.0**-8, 0.5  # a lesser t gains little, and ruins any row that rounds badly
_FLOAT32_ERROR = 8 * 2.0**-24
_CACHED_QUERIES = 256
_SEVERAL_RUNS = BYTE_DOT.short_sums


class _Operands(NamedTuple):
    panels: Words  # (padded / LANES, d / 4, LANES): four of a row's codes, each plus the offset
    row_bases: Singles
    row_factors: Singles
    queries: Words  # (padded, d / 4)
    query_bases: Singles
    query_factors: Singles
    corrections: Words  # (padded, runs)


def can_quantize(terms: Terms, columns: int) -> bool:
    """Whether these bounds hold for such sums."""
    return terms.power == 2 and terms.numeric == columns <= MOST_COLUMNS


class Int8Bounds:
    """Indexed rows in int8."""

    def __init__(self, frame: Frame, rows: Exact, threads: int) -> None:
        self._frame, self._threads = frame, threads
        self._rows = quantize(frame, rows, threads)
        self._numbers = np.arange(len(rows.numbers))
        self._tangent = _tangent_for(self._rows)
        self._terms = _bases_and_factors(self._rows, self._tangent)
        self._panels = panels_of(self._rows.with_offset())

    def pair_with(self, queries: Exact | None) -> Pairing:
        """With these queries, or with the rows themselves."""
        if queries is None:
            askers, numbers = self._rows, self._numbers
        else:
            askers = quantize(self._frame, queries, self._threads)
            numbers = np.arange(len(queries.numbers))
        bases, factors = _bases_and_factors(askers, self._tangent)
        operands = _Operands(
            self._panels, *self._terms, askers.words, bases, factors, askers.corrections
        )
        scan, starts = partial(_scan, operands), np.zeros_like(numbers)
        return Pairing(scan, self._numbers, numbers, self._numbers, starts, np.isnan(bases))


def _tangent_for(rows: Quantized) -> float:
    """The t that is tightest for two typical rows as far from each other as from the centre."""
    off_centre = rows.norms > 0
    shares = rows.errors[off_centre] / rows.norms[off_centre]
    return float(np.clip(2 * math.sqrt(shares.mean() if len(shares) else 0), *_TANGENT_RANGE))


def _bases_and_factors(rows: Quantized, tangent: float) -> tuple[Singles, Singles]:
    with np.errstate(over="ignore", invalid="ignore"):
        penalties = rows.errors / tangent
        sizes = rows.norms + penalties
        bases = (1 - tangent) * (rows.norms / 2 - penalties) - _FLOAT32_ERROR * sizes
        bases[~(sizes < _LARGEST_SIZE)] = np.nan  # a query too far out for float32
        return bases.astype(np.float32), (rows.steps * math.sqrt(1 - tangent)).astype(np.float32)


@tight_loop
def _scan(
    operands: _Operands,
    lists: Shortlists,
    first: int,
    stop: int,
    first_row: int,
    stop_row: int,
    both: bool,
    tile: Singles,
) -> int:
    """See `Pairing`."""
    for start in range(first, stop, _CACHED_QUERIES):
        for row in range(first_row, stop_row, LANES):
            for place in range(start, min(start + _CACHED_QUERIES, stop), 4):
                query = as_index(place)
                if lists.masked and not any_allowed(lists, query, row):
                    continue
                bounds = _bounds(operands, query, row)
                lines = lines_that_pass(lists.bars, bounds, query, row, both)
                if lines:
                    store_tile(tile, bounds)
                while lines:
                    line, lines = pop_lane(lines)
                    take_hits(lists, query + line, row, both, tile[line])
    return 0


@inline
def _bounds(operands: _Operands, query: int, row: int) -> tuple[Vector, ...]:
    words, corrections = operands.queries, operands.corrections
    t0 = t1 = t2 = t3 = simd.full(LANES, np.int32(0))
    # A constant count of one lets the compiler keep the totals and partial sums in one register.
    for run in range(corrections.shape[1] if _SEVERAL_RUNS else 1):
        p0 = simd.full(LANES, corrections[query, run])
        p1 = simd.full(LANES, corrections[query + 1, run])
        p2 = simd.full(LANES, corrections[query + 2, run])
        p3 = simd.full(LANES, corrections[query + 3, run])
        for place in range(run * RUN_WORDS, min((run + 1) * RUN_WORDS, words.shape[1])):
            word = as_index(place)
            others = load(operands.panels, (row // LANES, word, 0), LANES)
            p0 = dot_bytes(p0, others, words[query, word])
            p1 = dot_bytes(p1, others, words[query + 1, word])
            p2 = dot_bytes(p2, others, words[query + 2, word])
            p3 = dot_bytes(p3, others, words[query + 3, word])
        t0, t1 = t0 + complete_dots(p0), t1 + complete_dots(p1)
        t2, t3 = t2 + complete_dots(p2), t3 + complete_dots(p3)
    return (
        _line_of_bounds(operands, query, row, t0),
        _line_of_bounds(operands, query + 1, row, t1),
        _line_of_bounds(operands, query + 2, row, t2),
        _line_of_bounds(operands, query + 3, row, t3),
    )


@inline
def _line_of_bounds(operands: _Operands, query: int, row: int, products: Vector) -> Vector:
    scaled = simd.to_float32(products) * load(operands.row_factors, (row,), LANES)
    bases = load(operands.row_bases, (row,), LANES) + operands.query_bases[query]
    return simd.fma(-scaled, operands.query_factors[query], bases)

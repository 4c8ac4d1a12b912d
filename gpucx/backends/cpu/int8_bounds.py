"""The screen's scanning loop in int8, which shortlists rows by lower bounds on Euclidean distance.

A centred and scaled row a is rounded to A = s c, where s is the row's *step* and c are its integer
*codes*. Let e = |a - A| be its rounding error. For any 0 < t < 1, the triangle inequality gives

    |A - B|^2  <=  (|a - b| + e_a + e_b)^2  <=  |a - b|^2 / (1 - t) + 2 (e_a^2 + e_b^2) / t

by (x + y)^2 <= x^2 / (1 - t) + y^2 / t, applied first with that t and then with 1/2. So

    |a - b|^2 / 2  >=  base_a + base_b - factor_a factor_b (c_a . c_b)

with base = (1 - t) (|A|^2 / 2 - e^2 / t) and factor = s sqrt(1 - t). This needs no square root for
each pair. It touches the triangle inequality's own bound at t = (e_a + e_b) / |A - B|, so t is
called the *tangent*.

The product of codes is exact; see `int8_rows`. The rest is float32, with u = 2^-24. Let a row's
*magnitude* be |A|^2 + e^2 / t, and S the sum of the two rows' magnitudes. The last term is at most
S / 2 and is rounded five times. The bases, their sum and the result are each at most S and are
rounded once. That is an error of at most 5.5 u S. Subtracting 8 u times its magnitude from each
base covers it, and also the far smaller float64 errors in a and e. A minimum step keeps the last
term from underflowing, and `Float32Scaling.threshold_slack` covers underflow in the bases.

Bounds are computed a *tile* at a time, for four queries against a *panel* of rows, one row in each
lane of a vector.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gpucx.backends.cpu import simd
from gpucx.backends.cpu.float32_rows import (
    MAX_MAGNITUDE,
    PANEL_ROWS,
    Float32s,
    Float32Scaling,
    RowSubset,
)
from gpucx.backends.cpu.int8_rows import MAX_INT8_COLUMNS, WORDS_PER_RUN, Int8Rows, Words, quantize
from gpucx.backends.cpu.panels import to_panels
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.cpu.shortlists import (
    QUERY_BLOCK,
    Scanner,
    Shortlists,
    insert_hits,
    queries_with_hits,
    store_tile,
    tile_is_allowed,
)
from gpucx.backends.cpu.simd import (
    BYTE_DOT,
    Vector,
    assume_nonnegative,
    dot_bytes,
    finish_dots,
    load,
    pop_lane,
)
from gpucx.backends.cpu.sums import Terms
from gpucx.backends.jit import inline, tight_loop

_FLOAT32_ERROR = 8 * 2.0**-24  # of a row's magnitude
# Where the processor accumulates in int16, it takes only a short *run* of columns at a time.
_HAS_SEVERAL_RUNS = BYTE_DOT.int16_sums


class _Int8Operands(NamedTuple):
    """The arrays from which the bounds are computed. A *word* is an int32 that holds four codes."""

    row_panels: Words  # (padded / PANEL_ROWS, d / 4, PANEL_ROWS), with `BYTE_DOT.offset` added
    row_bases: Float32s
    row_factors: Float32s
    queries: Words  # (padded, d / 4)
    query_bases: Float32s
    query_factors: Float32s
    initial_sums: Words  # (padded, runs) the accumulators' starts, which cancel that offset


def can_quantize(terms: Terms, n_columns: int) -> bool:
    """Whether the int8 bound is valid: squared differences, numeric columns only, not too many."""
    return terms.power == 2 and terms.n_numeric == n_columns and n_columns <= MAX_INT8_COLUMNS


class Int8Bounds:
    """The indexed rows, quantised and laid out for scanning."""

    def __init__(
        self, scaling: Float32Scaling, rows: RowSubset, threads: int, settings: CpuSettings
    ) -> None:
        self._scaling = scaling
        self._threads = threads
        self._settings = settings
        self._rows = quantize(scaling, rows, threads, settings)
        self._row_order = np.arange(len(rows.indices))
        self._tangent = _choose_tangent(self._rows, settings)
        self._row_bases, self._row_factors = _bases_and_factors(self._rows, self._tangent)
        self._row_panels = to_panels(self._rows.with_offset(), PANEL_ROWS)

    def scanner(self, queries: RowSubset | None) -> Scanner:
        """Set up the loop for these queries, or for the rows themselves if None."""
        if queries is None:
            quantized = self._rows
            query_order = self._row_order
            query_bases, query_factors = self._row_bases, self._row_factors
        else:
            quantized = quantize(self._scaling, queries, self._threads, self._settings)
            query_order = np.arange(len(queries.indices))
            query_bases, query_factors = _bases_and_factors(quantized, self._tangent)
        operands = _Int8Operands(
            row_panels=self._row_panels,
            row_bases=self._row_bases,
            row_factors=self._row_factors,
            queries=quantized.words,
            query_bases=query_bases,
            query_factors=query_factors,
            initial_sums=quantized.initial_sums,
        )
        return Scanner(
            scan=partial(_scan, operands),
            row_order=self._row_order,
            query_order=query_order,
            row_positions=self._row_order,  # nothing is reordered
            scan_starts=np.zeros_like(query_order),
            has_no_bound=np.isnan(query_bases),
        )


def _choose_tangent(rows: Int8Rows, settings: CpuSettings) -> float:
    """The t that is tightest for two typical rows as far from each other as from the centre."""
    is_off_centre = rows.squared_norms > 0
    error_ratios = rows.squared_errors[is_off_centre] / rows.squared_norms[is_off_centre]
    relative_error = math.sqrt(error_ratios.mean()) if len(error_ratios) else 0.0
    return float(np.clip(2 * relative_error, *settings.int8_tangent_range))


def _bases_and_factors(rows: Int8Rows, tangent: float) -> tuple[Float32s, Float32s]:
    """Each row's base and factor. A row too large for float32 gets a NaN base, so no bound."""
    with np.errstate(over="ignore", invalid="ignore"):
        penalties = rows.squared_errors / tangent
        magnitudes = rows.squared_norms + penalties
        bases = (1 - tangent) * (rows.squared_norms / 2 - penalties) - _FLOAT32_ERROR * magnitudes
        bases[~(magnitudes < MAX_MAGNITUDE)] = np.nan
        factors = rows.steps * math.sqrt(1 - tangent)
        return bases.astype(np.float32), factors.astype(np.float32)


@tight_loop
def _scan(
    operands: _Int8Operands,
    lists: Shortlists,
    query_start: int,
    query_stop: int,
    row_start: int,
    row_stop: int,
    both_ways: bool,
    tile: Float32s,
) -> int:
    """Put rows of a range on the shortlists of a range of queries.

    If `both_ways`, those rows are queries too, and their shortlists are updated from the same
    bounds. `tile` is scratch space. Returns 0, as no pair is bounded a second time.
    """
    for block_start in range(query_start, query_stop, QUERY_BLOCK):
        for first_row in range(row_start, row_stop, PANEL_ROWS):
            for position in range(block_start, min(block_start + QUERY_BLOCK, query_stop), 4):
                query = assume_nonnegative(position)
                if lists.masked and not tile_is_allowed(lists, query, first_row):
                    continue
                bounds = _tile_bounds(operands, query, first_row)
                pending = queries_with_hits(lists.thresholds, bounds, query, first_row, both_ways)
                if pending:
                    store_tile(tile, bounds)
                while pending:  # a bit for each query with a bound low enough to be shortlisted
                    i, pending = pop_lane(pending)
                    insert_hits(lists, query + i, first_row, both_ways, tile[i])
    return 0


@inline
def _tile_bounds(operands: _Int8Operands, query: int, first_row: int) -> tuple[Vector, ...]:
    """The bounds from four queries, starting at `query`, to a panel of rows."""
    queries = operands.queries
    initial_sums = operands.initial_sums
    dots0 = dots1 = dots2 = dots3 = simd.full(PANEL_ROWS, np.int32(0))
    # A constant count of one run lets the compiler keep `dots` and `sums` in the same registers.
    for run in range(initial_sums.shape[1] if _HAS_SEVERAL_RUNS else 1):
        sums0 = simd.full(PANEL_ROWS, initial_sums[query, run])
        sums1 = simd.full(PANEL_ROWS, initial_sums[query + 1, run])
        sums2 = simd.full(PANEL_ROWS, initial_sums[query + 2, run])
        sums3 = simd.full(PANEL_ROWS, initial_sums[query + 3, run])
        for i in range(run * WORDS_PER_RUN, min((run + 1) * WORDS_PER_RUN, queries.shape[1])):
            word = assume_nonnegative(i)
            row_words = load(operands.row_panels, (first_row // PANEL_ROWS, word, 0), PANEL_ROWS)
            sums0 = dot_bytes(sums0, row_words, queries[query, word])
            sums1 = dot_bytes(sums1, row_words, queries[query + 1, word])
            sums2 = dot_bytes(sums2, row_words, queries[query + 2, word])
            sums3 = dot_bytes(sums3, row_words, queries[query + 3, word])
        dots0 = dots0 + finish_dots(sums0)
        dots1 = dots1 + finish_dots(sums1)
        dots2 = dots2 + finish_dots(sums2)
        dots3 = dots3 + finish_dots(sums3)
    return (
        _bounds_from_dots(operands, query, first_row, dots0),
        _bounds_from_dots(operands, query + 1, first_row, dots1),
        _bounds_from_dots(operands, query + 2, first_row, dots2),
        _bounds_from_dots(operands, query + 3, first_row, dots3),
    )


@inline
def _bounds_from_dots(operands: _Int8Operands, query: int, first_row: int, dots: Vector) -> Vector:
    scaled_dots = simd.to_float32(dots) * load(operands.row_factors, (first_row,), PANEL_ROWS)
    bases = load(operands.row_bases, (first_row,), PANEL_ROWS) + operands.query_bases[query]
    return simd.fma(-scaled_dots, operands.query_factors[query], bases)

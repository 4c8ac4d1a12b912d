"""The screen's scanning loop in float32, which shortlists rows by lower bounds on their distance.

A pair's bound is the sum of a precomputed *base* for each of its rows, and a term for each column.
`float32_rows` derives this. Bounds are computed a *tile* at a time, for four queries against a
*panel* of rows, one row in each lane of a vector. A bound *passes*, or is a *hit*, if it is below
the threshold for entering the query's shortlist.

If the rows have *sketches*, which are low-dimensional projections, a pair must first pass the bound
from its coarse sketches and then the one from its fine sketches. Only then is its bound *refined*,
that is, computed from the whole rows. Sketching reorders the rows and queries, so the loop knows
them by their *position* in that order.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpucx.backends.cpu import simd
from gpucx.backends.cpu.float32_rows import (
    PANEL_ROWS,
    Float32Rows,
    Float32s,
    Float32Scaling,
    RowSubset,
    to_float32_rows,
)
from gpucx.backends.cpu.panels import to_panels
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.cpu.shortlists import (
    QUERY_BLOCK,
    Scanner,
    Shortlists,
    allowed_rows,
    insert_hits,
    queries_with_hits,
    store_tile,
    tile_is_allowed,
)
from gpucx.backends.cpu.simd import Vector, assume_nonnegative, load, pop_lane
from gpucx.backends.cpu.sketches import OrderedSketches, Sketcher
from gpucx.backends.cpu.sums import Terms
from gpucx.backends.jit import inline, tight_loop
from gpucx.backends.types import Indices


class _Float32Operands(NamedTuple):
    """The arrays from which one level of bounds is computed, by position."""

    row_panels: Float32s  # (padded / PANEL_ROWS, d, PANEL_ROWS)
    row_bases: Float32s
    queries: Float32s
    query_bases: Float32s


class _ScanInputs(NamedTuple):
    terms: Terms  # its `power` is 1 for Manhattan distances and 2 for Euclidean ones
    mismatch: np.float32  # what two different categories add to a bound
    whole_rows: Float32Rows  # in their original order
    whole_queries: Float32Rows
    row_order: Indices  # the original index of the row at each position
    query_order: Indices
    coarse: _Float32Operands
    fine: _Float32Operands  # of the whole rows, if there are no sketches


class Float32Bounds:
    """The indexed rows, and their sketches if a `sketcher` is given, laid out for scanning."""

    def __init__(
        self,
        scaling: Float32Scaling,
        rows: Float32Rows,
        n_rows: int,
        sketcher: Sketcher | None,
        threads: int,
        settings: CpuSettings,
    ) -> None:
        self._scaling = scaling
        self._whole_rows = rows
        self._sketcher = sketcher
        self._threads = threads
        self._settings = settings
        if sketcher:
            self._sketches = sketcher.row_sketches
        else:
            self._sketches = OrderedSketches.from_whole_rows(rows, n_rows)
        self._row_positions = np.argsort(self._sketches.order, kind="stable")  # the inverse order
        self._fine_panels = to_panels(self._sketches.fine.values, PANEL_ROWS)
        self._coarse_panels = self._fine_panels
        if sketcher:
            self._coarse_panels = to_panels(self._sketches.coarse.values, PANEL_ROWS)

    def scanner(self, queries: RowSubset | None) -> Scanner:
        """Set up the loop for these queries, or for the rows themselves if None."""
        row_sketches = self._sketches
        if queries is None:
            whole_queries = self._whole_rows
            query_sketches = row_sketches
        else:
            whole_queries = to_float32_rows(self._scaling, queries, self._threads, self._settings)
            if self._sketcher:
                query_sketches = self._sketcher.sketch_queries(queries)
            else:
                n_queries = len(queries.indices)
                query_sketches = OrderedSketches.from_whole_rows(whole_queries, n_queries)
        query_order = query_sketches.order
        inputs = _ScanInputs(
            terms=self._scaling.terms,
            mismatch=np.float32(self._scaling.mismatch),
            whole_rows=self._whole_rows,
            whole_queries=whole_queries,
            row_order=row_sketches.order,
            query_order=query_order,
            coarse=_operands(self._coarse_panels, row_sketches.coarse, query_sketches.coarse),
            fine=_operands(self._fine_panels, row_sketches.fine, query_sketches.fine),
        )
        # A NaN base marks padding, or a query too large for float32.
        has_no_bound = np.isnan(query_sketches.coarse.bases + query_sketches.fine.bases)
        has_no_bound[: len(query_order)] |= np.isnan(whole_queries.bases[query_order])
        return Scanner(
            scan=partial(_scan, inputs),
            row_order=row_sketches.order,
            query_order=query_order,
            row_positions=self._row_positions,
            scan_starts=query_sketches.scan_starts,
            has_no_bound=has_no_bound,
        )


def _operands(row_panels: Float32s, rows: Float32Rows, queries: Float32Rows) -> _Float32Operands:
    return _Float32Operands(row_panels, rows.bases, queries.values, queries.bases)


@tight_loop
def _scan(
    inputs: _ScanInputs,
    lists: Shortlists,
    query_start: int,
    query_stop: int,
    row_start: int,
    row_stop: int,
    both_ways: bool,
    tile: Float32s,
) -> int:
    """Put rows of a range on the shortlists of a range of queries; count the refined pairs.

    If `both_ways`, those rows are queries too, and their shortlists are updated from the same
    bounds. `tile` is scratch space.
    """
    # Without sketches, the fine level holds the whole rows, and so is just as wide.
    is_sketched = inputs.fine.queries.shape[1] < inputs.whole_rows.values.shape[1]
    n_refined = 0
    for block_start in range(query_start, query_stop, QUERY_BLOCK):
        for first_row in range(row_start, row_stop, PANEL_ROWS):
            for position in range(block_start, min(block_start + QUERY_BLOCK, query_stop), 4):
                query = assume_nonnegative(position)
                if lists.masked and not tile_is_allowed(lists, query, first_row):
                    continue
                if is_sketched:  # only Euclidean distances, of power 2, are sketched
                    bounds = _tile_bounds(inputs, inputs.coarse, query, first_row, 2)
                    if not queries_with_hits(lists.thresholds, bounds, query, first_row, both_ways):
                        continue
                # The power is passed as a constant, so that each inlined loop is free of branches.
                if inputs.terms.power == 1:
                    bounds = _tile_bounds(inputs, inputs.fine, query, first_row, 1)
                else:
                    bounds = _tile_bounds(inputs, inputs.fine, query, first_row, 2)
                pending = queries_with_hits(lists.thresholds, bounds, query, first_row, both_ways)
                if pending:
                    store_tile(tile, bounds)
                while pending:  # a bit for each query with a hit
                    i, pending = pop_lane(pending)
                    if is_sketched:
                        n_refined += _refine(
                            inputs, lists, query + i, first_row, both_ways, tile[i]
                        )
                    insert_hits(lists, query + i, first_row, both_ways, tile[i])
    return n_refined


@inline
def _tile_bounds(
    inputs: _ScanInputs, operands: _Float32Operands, query: int, first_row: int, power: int
) -> tuple[Vector, ...]:
    """The bounds from four queries, starting at `query`, to a panel of rows."""
    panels = operands.row_panels
    queries = operands.queries
    query_bases = operands.query_bases
    row_bases = load(operands.row_bases, (first_row,), PANEL_ROWS)
    bounds0 = row_bases + query_bases[query]
    bounds1 = row_bases + query_bases[query + 1]
    bounds2 = row_bases + query_bases[query + 2]
    bounds3 = row_bases + query_bases[query + 3]
    for column in range(min(inputs.terms.n_numeric, queries.shape[1])):  # sketches are narrower
        row_values = load(panels, (first_row // PANEL_ROWS, column, 0), PANEL_ROWS)
        bounds0 = _add_term(bounds0, queries[query, column], row_values, power)
        bounds1 = _add_term(bounds1, queries[query + 1, column], row_values, power)
        bounds2 = _add_term(bounds2, queries[query + 2, column], row_values, power)
        bounds3 = _add_term(bounds3, queries[query + 3, column], row_values, power)
    for column in range(inputs.terms.n_numeric, queries.shape[1]):
        codes = load(panels, (first_row // PANEL_ROWS, column, 0), PANEL_ROWS)
        bounds0 = bounds0 + simd.where_unequal(inputs.mismatch, codes, queries[query, column])
        bounds1 = bounds1 + simd.where_unequal(inputs.mismatch, codes, queries[query + 1, column])
        bounds2 = bounds2 + simd.where_unequal(inputs.mismatch, codes, queries[query + 2, column])
        bounds3 = bounds3 + simd.where_unequal(inputs.mismatch, codes, queries[query + 3, column])
    return bounds0, bounds1, bounds2, bounds3


@inline
def _add_term(total: Vector, query_value: float, row_values: Vector, power: int) -> Vector:
    """Add the part of a column's term that depends on both rows. The bases hold the rest.

    That is max(a, b) of |a - b| / 2 = max(a, b) - a / 2 - b / 2, or -a b of (a - b)^2 / 2.
    """
    if power == 1:
        # Values are stored halved and doubled here, as a multiply-add runs beside the maximum.
        return simd.fma(simd.maximum(row_values, query_value), 2.0, total)
    return simd.fma(-row_values, query_value, total)


@inline
def _refine(
    inputs: _ScanInputs,
    lists: Shortlists,
    query: int,
    first_row: int,
    both_ways: bool,
    bounds: Float32s,
) -> int:
    """Replace the sketch `bounds` that pass by bounds from the whole rows; return how many."""
    rows = inputs.whole_rows
    queries = inputs.whole_queries
    sketch_bounds = load(bounds, (0,), PANEL_ROWS)
    hits = sketch_bounds < lists.thresholds[query]
    if both_ways:
        hits |= sketch_bounds < load(lists.thresholds, (first_row,), PANEL_ROWS)
    hits &= allowed_rows(lists, query, first_row)
    n_hits = simd.count_lanes(hits)
    while hits:
        lane, hits = pop_lane(hits)
        query_index = inputs.query_order[query]
        row_index = inputs.row_order[first_row + lane]
        product = _dot(queries.values[query_index], rows.values[row_index])
        bounds[lane] = queries.bases[query_index] + rows.bases[row_index] - product
    return n_hits


@inline
def _dot(a: Float32s, b: Float32s) -> np.float32:
    """The dot product, taken 32 columns at a time, then 4, and then one."""
    wide_sums = simd.full(32, np.float32(0))
    narrow_sums = simd.full(4, np.float32(0))
    for column in range(0, len(a) // 32 * 32, 32):
        wide_sums = simd.fma(load(a, (column,), 32), load(b, (column,), 32), wide_sums)
    for column in range(len(a) // 32 * 32, len(a) // 4 * 4, 4):
        narrow_sums = simd.fma(load(a, (column,), 4), load(b, (column,), 4), narrow_sums)
    product = simd.sum_lanes(wide_sums) + simd.sum_lanes(narrow_sums)
    for column in range(len(a) // 4 * 4, len(a)):
        product += a[column] * b[column]
    return product

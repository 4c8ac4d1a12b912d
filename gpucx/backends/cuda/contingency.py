"""Sums over the contingency tables of all pairs of discrete columns.

A column holds *codes* from 0, one for each of its *bins*. contingency.cu has two ways to count a
table. *Bit planes* one-hot encode each bin with a bit per row, which suits columns with few bins.
*Histograms* count row by row, in shared memory if the table fits and else in a hash table. This
file estimates which is cheaper, and runs it on blocks of columns.
"""

from typing import Any, NamedTuple

import numpy as np

from gpucx.backends.arrays import ceil_div, offsets_from_counts, to_host
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import MAX_GRID_Y, THREADS, Kernel, c_type, prefixed
from gpucx.backends.cuda.panels import (
    PANEL,
    Symmetry,
    block_side,
    count_tiles,
    panels_shape,
    result_blocks,
    working_bytes,
)
from gpucx.backends.types import Array, Indices

_CODE_TYPES = ("unsigned char", "int")
SET_PLANES = {code: Kernel("contingency.cu", "set_planes", (code,)) for code in _CODE_TYPES}
COUNT_PLANES = Kernel("contingency.cu", "count_planes")
COUNT_TABLES = {code: Kernel("contingency.cu", "count_tables", (code,)) for code in _CODE_TYPES}

_MAX_SHARED_CELLS = 8000  # as in contingency.cu


class _DiscreteColumns(NamedTuple):
    codes: Array  # (n_rows, n_columns)
    bins: Indices  # (n_columns,) how many bins each column has

    @classmethod
    def from_codes(cls, codes: Array) -> "_DiscreteColumns":
        return cls(codes, to_host(codes.max(axis=0)).astype(np.int64) + 1)

    def select(self, columns: slice) -> "_DiscreteColumns":
        return _DiscreteColumns(self.codes[:, columns], self.bins[columns])


def contingency_sums(
    budget: int, card: Card, A: Array, B: Array | None, cell_values: Indices
) -> Array:
    """``sum(cell_values[table])`` for the table of each column of A with each column of B.

    `cell_values` has an integer for each possible count. ``B=None`` means A.
    """
    a = _DiscreteColumns.from_codes(A)
    b = a if B is None else _DiscreteColumns.from_codes(B)
    out = card.xp.zeros((len(a.bins), len(b.bins)), np.int64)
    values = card.upload(cell_values, np.int64).view(np.uint64)

    # A block's side, in columns, is limited by a launch's duration, by memory and by CUDA's grid.
    plane_cost = _plane_cost(card, a.bins, b.bins)
    table_cost = _table_cost(card, a.bins, b.bins)
    pairs_per_launch = card.items_per_launch(min(plane_cost, table_cost) * len(A))
    max_planes = card.settings.max_planes_per_column
    column_bytes = (8 + max_planes // 8) * len(A)  # copies of its codes, and its bit planes
    side = min(
        block_side(len(a.bins), len(b.bins), pairs_per_launch),
        working_bytes(budget, out) // (2 * column_bytes),
        MAX_GRID_Y * PANEL // max_planes,
    )

    b_count = None if B is None else len(b.bins)
    blocks = result_blocks(card, len(a.bins), b_count, side, "Counting pairs")
    for a_span, b_span, symmetry in blocks:
        a_block = a.select(a_span)
        b_block = a_block if symmetry == Symmetry.ON_DIAGONAL else b.select(b_span)
        output_arguments = {
            "cell_values": values,
            "symmetry": symmetry,
            "first_a": a_span.start,
            "first_b": b_span.start,
            "out": out.view(np.uint64),
            "stride": len(b.bins),
        }
        if plane_cost <= table_cost:
            _count_planes(card, a_block, b_block, output_arguments)
        else:
            _count_tables(budget, card, a_block, b_block, output_arguments)
    return out


def _plane_cost(card: Card, a_bins: Indices, b_bins: Indices) -> float:
    """The mean cost of one row of one pair of columns, counted by bit planes."""
    if max(a_bins.max(), b_bins.max()) > card.settings.max_planes_per_column:
        return np.inf
    n_blocks = ceil_div(a_bins.sum(), PANEL) * ceil_div(b_bins.sum(), PANEL)
    # Each thread block reads all rows, so having fewer blocks than multiprocessors saves no time.
    n_blocks = max(n_blocks, card.multiprocessors)
    return card.settings.plane_pair_cost * n_blocks * PANEL**2 / (len(a_bins) * len(b_bins))


def _table_cost(card: Card, a_bins: Indices, b_bins: Indices) -> float:
    """The mean cost of one row of one pair of columns, counted by histograms."""
    # For each column of A, how many columns of B make a table that fits in shared memory.
    n_fitting = np.searchsorted(np.sort(b_bins), _MAX_SHARED_CELLS // a_bins, side="right")
    hashed_share = 1 - n_fitting.mean() / len(b_bins)
    return card.settings.shared_table_cost + card.settings.hashed_table_cost * hashed_share


def _count_planes(
    card: Card, a: _DiscreteColumns, b: _DiscreteColumns, output_arguments: dict[str, Any]
) -> None:
    """Add the sums of a block of columns to the output, counting by bit planes."""
    n_rows = len(a.codes)
    n_words = ceil_div(n_rows, 32)

    def make_planes(columns: _DiscreteColumns) -> dict[str, Any]:
        """Kernel arguments: the planes in panels of 128, each plane's column, and their number."""
        codes = card.upload(columns.codes)
        first_planes = offsets_from_counts(columns.bins)
        panels = card.xp.zeros(panels_shape(first_planes[-1], n_words, np.uint32), np.uint32)
        SET_PLANES[c_type(codes.dtype)](
            (ceil_div(n_words * codes.shape[1], THREADS),),
            codes=codes,
            n_rows=n_rows,
            n_columns=codes.shape[1],
            first_planes=card.upload(first_planes, np.int32),
            panels=panels,
        )
        plane_columns = np.repeat(np.arange(len(columns.bins)), columns.bins)
        return {
            "panels": panels,
            "columns": card.upload(plane_columns, np.int32),
            "planes": len(plane_columns),
        }

    a_planes = make_planes(a)
    b_planes = a_planes if b is a else make_planes(b)
    COUNT_PLANES(
        (count_tiles(a_planes["planes"], np.uint32), len(b_planes["panels"])),
        **prefixed("a", a_planes),
        **prefixed("b", b_planes),
        n_words=n_words,
        **output_arguments,
    )


def _count_tables(
    budget: int,
    card: Card,
    a: _DiscreteColumns,
    b: _DiscreteColumns,
    output_arguments: dict[str, Any],
) -> None:
    """Add the sums of a block of columns to the output, counting by histograms."""
    n_rows = len(a.codes)
    dtype = np.promote_types(a.codes.dtype, b.codes.dtype)

    def transpose(columns: _DiscreteColumns) -> dict[str, Any]:
        codes = card.upload(card.upload(columns.codes).T, dtype)
        return {"codes": codes, "bins": card.upload(columns.bins, np.int32), "count": len(codes)}

    a_columns = transpose(a)
    b_columns = a_columns if b is a else transpose(b)
    # Each thread block needs a hash table, at 12 bytes a slot, unless all tables fit shared memory.
    n_slots = 2 * n_rows if a.bins.max() * b.bins.max() > _MAX_SHARED_CELLS else 0
    max_blocks = budget // 4 // max(1, 12 * n_slots)
    n_blocks = max(1, min(len(a.bins) * len(b.bins), card.full_grid, max_blocks))
    COUNT_TABLES[c_type(dtype)](
        (n_blocks,),
        **prefixed("a", a_columns),
        **prefixed("b", b_columns),
        n_rows=n_rows,
        hashed_cells=card.xp.zeros((n_blocks, n_slots), np.uint64),
        hashed_counts=card.xp.zeros((n_blocks, n_slots), np.uint32),
        n_slots=n_slots,
        **output_arguments,
    )

"""Sums over the contingency tables of all pairs of columns."""

from typing import Any, NamedTuple

import numpy as np

from gpucx.backends.arrays import ceil_div, offsets_of, to_host
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import MAX_GRID_Y, THREADS, Kernel, c_type, prefixed
from gpucx.backends.cuda.panels import (
    PANEL,
    Symmetry,
    block_side,
    blocks,
    panels_shape,
    query_tiles,
    room_beside,
)
from gpucx.backends.protocol import Array, Indices

_CODES = ("unsigned char", "int")
SET_PLANES = {code: Kernel("contingency.cu", "set_planes", (code,)) for code in _CODES}
COUNT_PLANES = Kernel("contingency.cu", "count_planes")
COUNT_TABLES = {code: Kernel("contingency.cu", "count_tables", (code,)) for code in _CODES}

_SHARED_CELLS = 8000  # as in contingency.cu
# Estimates of what one row of one pair costs, in float32 instructions. A population count costs 8.
_PLANE_PAIR_COST, _SHARED_COST, _HASHED_COST = 8 / 32, 24, 2000
_MOST_PLANES = 256  # of one column


class _Columns(NamedTuple):
    codes: Array  # (n, columns)
    bins: Indices  # (columns,)

    def part(self, span: slice) -> "_Columns":
        return _Columns(self.codes[:, span], self.bins[span])


def contingency_sums(
    budget: int, card: Card, A: Array, B: Array | None, cell_values: Indices
) -> Array:
    a = _Columns(A, to_host(A.max(axis=0)).astype(np.int64) + 1)
    b = a if B is None else _Columns(B, to_host(B.max(axis=0)).astype(np.int64) + 1)
    out = card.xp.zeros((len(a.bins), len(b.bins)), np.int64)
    values = card.upload(cell_values, np.int64).view(np.uint64)
    target = {"cell_values": values, "out": out.view(np.uint64), "stride": len(b.bins)}

    plane_cost, table_cost = _plane_cost(card, a.bins, b.bins), _table_cost(a.bins, b.bins)
    count = _count_planes if plane_cost <= table_cost else _count_tables
    side = min(
        block_side(len(a.bins), len(b.bins), card.per_launch(min(plane_cost, table_cost) * len(A))),
        room_beside(budget, out) // (2 * (8 + _MOST_PLANES // 8) * len(A)),
        MAX_GRID_Y * PANEL // _MOST_PLANES,
    )
    others = None if B is None else len(b.bins)
    for lines, columns, symmetry in blocks(card, len(a.bins), others, side, "Counting pairs"):
        own = a.part(lines)
        other = own if symmetry == Symmetry.ON_DIAGONAL else b.part(columns)
        corner = {"symmetry": symmetry, "first_a": lines.start, "first_b": columns.start}
        count(budget, card, own, other, target | corner)
    return out


def _plane_cost(card: Card, a_bins: Indices, b_bins: Indices) -> float:
    if max(a_bins.max(), b_bins.max()) > _MOST_PLANES:
        return np.inf
    # One block goes through all rows of a tile, so fewer tiles than multiprocessors save no time.
    tiles = max(ceil_div(a_bins.sum(), PANEL) * ceil_div(b_bins.sum(), PANEL), card.multiprocessors)
    return _PLANE_PAIR_COST * tiles * PANEL**2 / (len(a_bins) * len(b_bins))


def _table_cost(a_bins: Indices, b_bins: Indices) -> float:
    fitting = np.searchsorted(np.sort(b_bins), _SHARED_CELLS // a_bins, side="right")
    return _SHARED_COST + _HASHED_COST * (1 - fitting.mean() / len(b_bins))


def _count_planes(_: int, card: Card, a: _Columns, b: _Columns, target: dict[str, Any]) -> None:
    rows = len(a.codes)
    words = ceil_div(rows, 32)

    def planes(columns: _Columns) -> dict[str, Any]:
        codes, firsts = card.upload(columns.codes), offsets_of(columns.bins)
        panels = card.xp.zeros(panels_shape(firsts[-1], words, np.uint32), np.uint32)
        SET_PLANES[c_type(codes.dtype)](
            (ceil_div(words * codes.shape[1], THREADS),),
            codes=codes,
            rows=rows,
            columns=codes.shape[1],
            first_planes=card.upload(firsts, np.int32),
            panels=panels,
        )
        owners = np.repeat(np.arange(len(columns.bins)), columns.bins)
        return {"panels": panels, "columns": card.upload(owners, np.int32), "planes": len(owners)}

    own = planes(a)
    other = own if b is a else planes(b)
    grid = query_tiles(own["planes"], np.uint32), len(other["panels"])
    COUNT_PLANES(grid, **prefixed("a", own), **prefixed("b", other), words=words, **target)


def _count_tables(
    budget: int, card: Card, a: _Columns, b: _Columns, target: dict[str, Any]
) -> None:
    rows, dtype = len(a.codes), np.promote_types(a.codes.dtype, b.codes.dtype)

    def by_column(columns: _Columns) -> dict[str, Any]:
        codes = card.upload(card.upload(columns.codes).T, dtype)
        return {"codes": codes, "bins": card.upload(columns.bins, np.int32), "count": len(codes)}

    own = by_column(a)
    other = own if b is a else by_column(b)
    slots = 2 * rows if a.bins.max() * b.bins.max() > _SHARED_CELLS else 0
    grid = max(1, min(len(a.bins) * len(b.bins), card.full_grid, budget // 4 // max(1, 12 * slots)))
    COUNT_TABLES[c_type(dtype)](
        (grid,),
        **prefixed("a", own),
        **prefixed("b", other),
        rows=rows,
        hashed_cells=card.xp.zeros((grid, slots), np.uint64),
        hashed_counts=card.xp.zeros((grid, slots), np.uint32),
        slots=slots,
        **target,
    )

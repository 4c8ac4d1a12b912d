"""Sums over the contingency tables of all pairs of discrete columns.

A column with few codes becomes one bit *plane* per code but 0. A cell is then the population count
of two planes ANDed, and the row and column of code 0 follow from the margins. Other columns are
counted row by row.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import ceil_div, spans
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.simd import load, popcount, store
from gpucx.backends.jit import aligned, frozen, inline, tight_loop
from gpucx.backends.protocol import Indices
from gpucx.backends.threads import TASK_WORK, parallel

_PLANES = 32  # in a block, which holds whole columns
_FEW_CODES = 17


class _Bits(NamedTuple):
    words: Indices  # (blocks, ceil(n / 64), _PLANES)
    margins: Indices  # (blocks, _PLANES) the bits set in each plane
    starts: Indices  # (blocks + 1,) into `layout`
    layout: Indices  # (packed columns, 3) the column, its first plane, and the plane after its last


def contingency_sums(A: NDArray, B: NDArray | None, cell_values: Indices, threads: int) -> Indices:
    """See `Backend.contingency_sums`."""
    symmetric, values = B is None, cell_values.astype(np.int64)
    a_codes, a_bits = _prepare(A, threads)
    B, (b_codes, b_bits) = (A, (a_codes, a_bits)) if B is None else (B, _prepare(B, threads))
    sums = np.empty((A.shape[1], B.shape[1]), np.int64)

    def count_bits(task: tuple[int, slice]) -> None:
        block, others = task
        first = max(block, others.start) if symmetric else others.start
        cells = np.empty((_PLANES + 1, _PLANES), np.int64)
        _bit_sums(a_bits, block, b_bits, first, others.stop, values, symmetric, cells, sums)

    parts = spans(len(b_bits.words), 2 * TASK_WORK // (_PLANES * len(A) // 2 + 4096))
    tasks = [(block, part) for block in range(len(a_bits.words)) for part in parts]
    parallel(count_bits, tasks, threads, "Counting pairs")

    a_many, b_many = a_codes > _FEW_CODES, b_codes > _FEW_CODES
    if not (a_many.any() or b_many.any()):
        return sums
    by_column = np.ascontiguousarray(B.T, dtype=np.int32)

    def count_rows(task: tuple[int, slice]) -> None:
        column, part = task
        others = np.arange(max(column, part.start) if symmetric else part.start, part.stop)
        others = others[a_many[column] | b_many[others]]
        if len(others):
            order = np.argsort(A[:, column], kind="stable")
            ends, counts = np.cumsum(np.bincount(A[:, column])), np.zeros(b_codes.max(), np.int64)
            _row_sums(order, ends, frozen(by_column), b_codes, others, values, counts, sums[column])
            if symmetric:
                sums[others, column] = sums[column, others]

    parts = spans(B.shape[1], TASK_WORK // len(A))
    tasks = [(column, part) for column in range(A.shape[1]) for part in parts]
    parallel(count_rows, tasks, threads, "Counting pairs")
    return sums


def _prepare(codes: NDArray, threads: int) -> tuple[Indices, _Bits]:
    """How many codes each column has, and the planes of the columns with few."""
    sizes = codes.max(axis=0).astype(np.int64) + 1
    layout: list[tuple[int, int, int]] = []
    starts, used = [], _PLANES
    for column in np.flatnonzero(sizes <= _FEW_CODES).tolist():
        planes = max(1, int(sizes[column]) - 1)
        if used + planes > _PLANES:
            starts.append(len(layout))
            used = 0
        layout.append((column, used, used + planes))
        used += planes
    bits = _Bits(
        aligned((len(starts), ceil_div(len(codes), 64), _PLANES), np.int64),
        np.zeros((len(starts), _PLANES), np.int64),
        np.array([*starts, len(layout)], np.int64),
        np.array(layout, np.int64).reshape(-1, 3),
    )
    parts = spans(len(starts), 2**19 // len(codes) + 4)
    parallel(lambda p: _pack(frozen(codes), bits, p.start, p.stop), parts, threads, "Packing bits")
    return sizes, bits


@tight_loop
def _pack(codes: NDArray, bits: _Bits, first: int, stop: int) -> None:
    for word in range(bits.words.shape[1]):
        rows = codes[64 * word : 64 * word + 64]
        for block in range(first, stop):
            planes = bits.words[block, word]
            planes[:] = 0
            for row in range(len(rows)):
                for at in range(bits.starts[block], bits.starts[block + 1]):
                    code = np.int64(rows[row, bits.layout[at, 0]])
                    planes[bits.layout[at, 1] + max(code - 1, 0)] |= np.int64(code > 0) << row
            margins = load(bits.margins, (block, 0), _PLANES) + popcount(
                load(planes, (0,), _PLANES)
            )
            store(bits.margins, (block, 0), margins)


@tight_loop
def _bit_sums(
    a: _Bits,
    block: int,
    b: _Bits,
    first: int,
    stop: int,
    values: Indices,
    mirror: bool,
    cells: Indices,
    sums: Indices,
) -> None:
    for other in range(first, stop):
        _count_cells(a.words[block], b.words[other], cells)
        for i in range(a.starts[block], a.starts[block + 1]):
            top, bottom = a.layout[i, 1], a.layout[i, 2]
            # The spare last line holds the cells where this column's code is 0.
            zero_cells, zeros = load(b.margins, (other, 0), _PLANES), len(values) - 1
            for plane in range(top, bottom):
                zero_cells = zero_cells - load(cells, (plane, 0), _PLANES)
                zeros -= a.margins[block, plane]
            store(cells, (_PLANES, 0), zero_cells)
            for j in range(b.starts[other], b.starts[other + 1]):
                left, right = b.layout[j, 1], b.layout[j, 2]
                total = _line_sum(cells[_PLANES, left:right], zeros, values)
                for plane in range(top, bottom):
                    total += _line_sum(cells[plane, left:right], a.margins[block, plane], values)
                sums[a.layout[i, 0], b.layout[j, 0]] = total
                if mirror:
                    sums[b.layout[j, 0], a.layout[i, 0]] = total


@inline
def _count_cells(a: Indices, b: Indices, cells: Indices) -> None:
    for plane in range(0, _PLANES, 2):
        c0 = c1 = simd.full(_PLANES, np.int64(0))
        for word in range(len(a)):
            others = load(b, (word, 0), _PLANES)
            c0 = c0 + popcount(others & a[word, plane])
            c1 = c1 + popcount(others & a[word, plane + 1])
        store(cells, (plane, 0), c0)
        store(cells, (plane + 1, 0), c1)


@inline
def _line_sum(cells: Indices, margin: int, values: Indices) -> int:
    """One line of a table, given all its cells but the one for code 0."""
    total = 0
    for count in cells:
        total += values[np.uint64(count)]
        margin -= count
    return total + values[np.uint64(margin)]


@tight_loop
def _row_sums(
    order: Indices,
    ends: Indices,
    by_column: NDArray[np.int32],
    sizes: Indices,
    others: Indices,
    values: Indices,
    counts: Indices,
    sums: Indices,
) -> None:
    """A table line by line, so that none is ever stored: `order` groups the rows by one column."""
    for other in others:
        codes, total, start = by_column[other], 0, 0
        for end in ends:
            rows, start = order[start:end], end
            for row in rows:
                counts[np.uint32(codes[np.uint64(row)])] += 1
            sweep = sizes[other] <= len(rows)
            for at in range(min(sizes[other], len(rows))):
                code = at if sweep else codes[rows[at]]
                total += values[counts[code]]
                counts[code] = 0
        sums[other] = total

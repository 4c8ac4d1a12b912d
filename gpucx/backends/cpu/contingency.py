"""Sums over the contingency tables of all pairs of discrete columns, as entropies need them.

A column holds category codes from 0. There are two ways to count a pair's table:

- A column with few codes is *packed*: one-hot encoded as *bit planes*, one for each code except 0,
  with a bit for each row. A cell of the table is then the number of set bits in the AND of two
  planes. The cells of code 0 follow by subtraction from the margins.
- If either column has many codes, the rows are counted one by one.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import batch_slices, ceil_div
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.cpu.simd import load, popcount, store
from gpucx.backends.jit import aligned, inline, read_only, tight_loop
from gpucx.backends.threads import parallel
from gpucx.backends.types import Indices

_BLOCK_PLANES = 32  # bit planes in a block, which is one vector. No column spans two blocks.
_MAX_PACKED_CODES = _BLOCK_PLANES // 2 + 1  # so that at least two columns fit in a block


class _BitPlanes(NamedTuple):
    """The bit planes of the columns with few codes, in blocks."""

    words: Indices  # (blocks, ceil(n / 64), _BLOCK_PLANES), with 64 rows in each word
    margins: Indices  # (blocks, _BLOCK_PLANES) the number of set bits in each plane
    offsets: Indices  # (blocks + 1,) where each block's columns start in `layout`
    layout: Indices  # (packed columns, 3) a column's index, and its start and stop plane


def contingency_sums(
    A: NDArray, B: NDArray | None, cell_values: Indices, threads: int, settings: CpuSettings
) -> Indices:
    """``sum(cell_values[table])`` for the table of each column of A with each column of B.

    `cell_values` has an integer for each possible count, from 0 to the number of rows. ``B=None``
    means A, and each pair of columns is then counted once.
    """
    symmetric = B is None
    cell_values = cell_values.astype(np.int64)
    a_n_codes, a_planes = _encode(A, threads, settings)
    if B is None:
        B = A
        b_n_codes, b_planes = a_n_codes, a_planes
    else:
        b_n_codes, b_planes = _encode(B, threads, settings)
    sums = np.empty((A.shape[1], B.shape[1]), np.int64)

    # First the pairs of packed columns.
    def count_by_bits(task: tuple[int, slice]) -> None:
        a_block, b_blocks = task
        start = max(a_block, b_blocks.start) if symmetric else b_blocks.start
        counts = np.empty((_BLOCK_PLANES + 1, _BLOCK_PLANES), np.int64)
        _sum_packed_tables(
            a_planes, a_block, b_planes, start, b_blocks.stop, cell_values, symmetric, counts, sums
        )

    work_per_block_pair = _BLOCK_PLANES * len(A) // 2 + 4096  # counting bits, then adding up cells
    b_spans = batch_slices(len(b_planes.words), 2 * settings.task_work // work_per_block_pair)
    tasks = [(a_block, span) for a_block in range(len(a_planes.words)) for span in b_spans]
    parallel(count_by_bits, tasks, threads, "Counting pairs")

    # Then the pairs in which either column has many codes.
    a_is_unpacked = a_n_codes > _MAX_PACKED_CODES
    b_is_unpacked = b_n_codes > _MAX_PACKED_CODES
    if not (a_is_unpacked.any() or b_is_unpacked.any()):
        return sums
    b_transposed = read_only(np.ascontiguousarray(B.T, dtype=np.int32))

    def count_by_rows(task: tuple[int, slice]) -> None:
        a_column, span = task
        start = max(a_column, span.start) if symmetric else span.start
        b_columns = np.arange(start, span.stop)
        b_columns = b_columns[a_is_unpacked[a_column] | b_is_unpacked[b_columns]]
        if not len(b_columns):
            return
        order = np.argsort(A[:, a_column], kind="stable")
        group_ends = np.cumsum(np.bincount(A[:, a_column]))
        counts = np.zeros(b_n_codes.max(), np.int64)
        _sum_unpacked_tables(
            order,
            group_ends,
            b_transposed,
            b_n_codes,
            b_columns,
            cell_values,
            counts,
            sums[a_column],
        )
        if symmetric:
            sums[b_columns, a_column] = sums[a_column, b_columns]

    b_spans = batch_slices(B.shape[1], settings.task_work // len(A))
    tasks = [(a_column, span) for a_column in range(A.shape[1]) for span in b_spans]
    parallel(count_by_rows, tasks, threads, "Counting pairs")
    return sums


def _encode(codes: NDArray, threads: int, settings: CpuSettings) -> tuple[Indices, _BitPlanes]:
    """How many codes each column has, and the bit planes of the columns with few."""
    n_codes = codes.max(axis=0).astype(np.int64) + 1
    layout: list[tuple[int, int, int]] = []
    block_starts = []
    planes_used = _BLOCK_PLANES  # so that the first column opens a block
    for column in np.flatnonzero(n_codes <= _MAX_PACKED_CODES).tolist():
        n_planes = max(1, int(n_codes[column]) - 1)
        if planes_used + n_planes > _BLOCK_PLANES:
            block_starts.append(len(layout))
            planes_used = 0
        layout.append((column, planes_used, planes_used + n_planes))
        planes_used += n_planes
    n_blocks = len(block_starts)
    planes = _BitPlanes(
        words=aligned((n_blocks, ceil_div(len(codes), 64), _BLOCK_PLANES), np.int64),
        margins=np.zeros((n_blocks, _BLOCK_PLANES), np.int64),
        offsets=np.array([*block_starts, len(layout)], np.int64),
        layout=np.array(layout, np.int64).reshape(-1, 3),
    )

    def pack(blocks: slice) -> None:
        _pack_bits(read_only(codes), planes, blocks.start, blocks.stop)

    blocks_per_task = settings.bit_packing_task_rows // len(codes) + 4
    parallel(pack, batch_slices(n_blocks, blocks_per_task), threads, "Preparing columns")
    return n_codes, planes


@tight_loop
def _pack_bits(codes: NDArray, planes: _BitPlanes, start: int, stop: int) -> None:
    """Fill the words and the margins of blocks ``start:stop``."""
    for word in range(planes.words.shape[1]):
        rows = codes[64 * word : 64 * word + 64]
        for block in range(start, stop):
            words = planes.words[block, word]
            words[:] = 0
            for row in range(len(rows)):
                for i in range(planes.offsets[block], planes.offsets[block + 1]):
                    code = np.int64(rows[row, planes.layout[i, 0]])
                    # Set the row's bit in the plane of its code. Code 0 sets nothing.
                    words[planes.layout[i, 1] + max(code - 1, 0)] |= np.int64(code > 0) << row
            margins = load(planes.margins, (block, 0), _BLOCK_PLANES)
            margins = margins + popcount(load(words, (0,), _BLOCK_PLANES))
            store(planes.margins, (block, 0), margins)


@tight_loop
def _sum_packed_tables(
    a: _BitPlanes,
    a_block: int,
    b: _BitPlanes,
    start: int,
    stop: int,
    cell_values: Indices,
    mirror: bool,  # whether to fill the transposed entries too
    counts: Indices,  # scratch space
    sums: Indices,
) -> None:
    """Fill `sums` for the columns of one block of `a` against blocks ``start:stop`` of `b`."""
    for b_block in range(start, stop):
        _count_common_bits(a.words[a_block], b.words[b_block], counts)
        for i in range(a.offsets[a_block], a.offsets[a_block + 1]):
            a_start, a_stop = a.layout[i, 1], a.layout[i, 2]
            # Code 0 has no plane. Its counts are what the other codes leave of the margins, and
            # they go in the extra last row of `counts`.
            code_0_counts = load(b.margins, (b_block, 0), _BLOCK_PLANES)
            code_0_margin = len(cell_values) - 1  # the number of rows
            for plane in range(a_start, a_stop):
                code_0_counts = code_0_counts - load(counts, (plane, 0), _BLOCK_PLANES)
                code_0_margin -= a.margins[a_block, plane]
            store(counts, (_BLOCK_PLANES, 0), code_0_counts)
            for j in range(b.offsets[b_block], b.offsets[b_block + 1]):
                b_start, b_stop = b.layout[j, 1], b.layout[j, 2]
                table_row = counts[_BLOCK_PLANES, b_start:b_stop]
                total = _sum_table_row(table_row, code_0_margin, cell_values)
                for plane in range(a_start, a_stop):
                    table_row = counts[plane, b_start:b_stop]
                    total += _sum_table_row(table_row, a.margins[a_block, plane], cell_values)
                sums[a.layout[i, 0], b.layout[j, 0]] = total
                if mirror:
                    sums[b.layout[j, 0], a.layout[i, 0]] = total


@inline
def _count_common_bits(a_words: Indices, b_words: Indices, counts: Indices) -> None:
    """Set ``counts[p, q]`` to the number of rows in both plane p of one block and q of another."""
    for plane in range(0, _BLOCK_PLANES, 2):
        counts0 = counts1 = simd.full(_BLOCK_PLANES, np.int64(0))
        for word in range(len(a_words)):
            b_bits = load(b_words, (word, 0), _BLOCK_PLANES)
            counts0 = counts0 + popcount(b_bits & a_words[word, plane])
            counts1 = counts1 + popcount(b_bits & a_words[word, plane + 1])
        store(counts, (plane, 0), counts0)
        store(counts, (plane + 1, 0), counts1)


@inline
def _sum_table_row(counts: Indices, margin: int, cell_values: Indices) -> int:
    """The sum of one table row's cell values. `counts` lacks code 0, which takes the remainder."""
    total = 0
    for count in counts:
        total += cell_values[np.uint64(count)]
        margin -= count
    return total + cell_values[np.uint64(margin)]


@tight_loop
def _sum_unpacked_tables(
    order: Indices,
    group_ends: Indices,
    b_transposed: NDArray[np.int32],
    b_n_codes: Indices,
    b_columns: Indices,
    cell_values: Indices,
    counts: Indices,
    sums: Indices,
) -> None:
    """Fill `sums` for one column of A with each of `b_columns`.

    `order` sorts the rows by A's code, and `group_ends` says where each code's rows end. Each group
    gives one row of the table, so a whole table, which may be huge, is never stored.
    """
    for column in b_columns:
        codes = b_transposed[column]
        total = 0
        start = 0
        for end in group_ends:
            rows = order[start:end]
            start = end
            for row in rows:
                counts[np.uint32(codes[np.uint64(row)])] += 1
            # Read and clear the counts by code or by row, whichever takes fewer steps.
            by_code = b_n_codes[column] <= len(rows)
            for i in range(min(b_n_codes[column], len(rows))):
                code = i if by_code else codes[rows[i]]
                total += cell_values[counts[code]]
                counts[code] = 0
        sums[column] = total

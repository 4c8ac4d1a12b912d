"""The neighbourhood graph behind Density, ClsCoef and Hubs, stored as one bit per pair of rows.

Two rows are joined if either is among the other's nearest 15% of the table, they are of one class,
and they are not equal. No edge crosses classes, so each class has its own adjacency matrix.

Rows that tie for the last of those 15% are taken in an order that depends only on the rows' values,
so that sorting the table cannot change the graph.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import batch_slices, round_up, to_host
from gpucx.backends.formulas import Formula
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Array, Indices
from gpucx.complexity.subject import Subject

WORD_BITS = 64
_NEAREST_PERCENT = 15  # part of the measures' definition
_WORKING_BYTES_PER_PAIR = 24  # while a block of distances is turned into bits

Bits = NDArray[np.uint8]


class ClassGraph(NamedTuple):
    """One class's part of the graph."""

    patterns: Indices  # each node's index in `Space.points`, which stores duplicate rows once
    bits: Bits  # bit j of row i is set if j > i and they are joined; rows are whole words long
    degrees: Indices


def require_adjacency(subject: Subject) -> None:
    """Refuse a graph that the memory budget cannot hold."""
    n_rows = len(subject.table)
    class_sizes = subject.table.class_sizes
    n_bytes = class_sizes @ _row_bytes(class_sizes) + _WORKING_BYTES_PER_PAIR * n_rows
    advice = (
        "Pass sample= (a number of rows) to measure a stratified subsample, or leave Density, "
        "ClsCoef and Hubs out of measures=."
    )
    subject.backend.require_memory(n_bytes, f"The graph of {n_rows:,} rows", advice)


def rows_per_block(subject: Subject) -> int:
    """How many rows' distances to compute at a time, in at most a quarter of the memory budget."""
    row_bytes = _WORKING_BYTES_PER_PAIR * len(subject.table)
    return min(WORD_BITS, subject.backend.memory_budget // (4 * row_bytes))


def unpack(bits: Bits, n_columns: int) -> NDArray[np.uint8]:
    """The first `n_columns` bits of each row, as a byte each."""
    return np.unpackbits(bits, axis=1, count=n_columns, bitorder="little")


@cached_result
def class_graphs(subject: Subject) -> list[ClassGraph]:
    """The graph of each class."""
    space = subject.space
    order, _ = space.copies.rows_by_site()  # the rows, in an order that their values decide
    patterns = space.pattern[order]
    labels = subject.table.labels[order]
    class_sizes = subject.table.class_sizes
    class_members = np.split(np.argsort(labels, kind="stable"), np.cumsum(class_sizes)[:-1])

    # Find the directed edges from each block of a class's rows, and then drop their directions.
    blocks = [
        (label, block)
        for label, size in enumerate(class_sizes)
        for block in batch_slices(size, rows_per_block(subject))
    ]
    k = len(patterns) * _NEAREST_PERCENT // 100
    neighbor_bits = subject.backend.map(
        _same_class_neighbor_bits,
        [(class_members[label], block) for label, block in blocks],
        subject.backend.asarray(space.points.at(patterns)),
        space.metric.formula,
        k,
        description="Graph",
    )
    matrices = [np.zeros((size, _row_bytes(size)), np.uint8) for size in class_sizes]
    for (label, block), bits in zip(blocks, neighbor_bits, strict=True):
        matrices[label][block, : bits.shape[1]] = bits
    return [
        ClassGraph(patterns[members], bits, degrees=_symmetrize(bits))
        for members, bits in zip(class_members, matrices, strict=True)
    ]


def _same_class_neighbor_bits(
    backend: Backend, task: tuple[Indices, slice], rows: Array, formula: Formula, k: int
) -> Bits:
    """For a block of a class's members, which of its members are among their k nearest rows."""
    members, block = task
    distances = backend.pairwise(rows[backend.asarray(members[block])], rows, formula)
    # A few rows at a time, so that the working copies stay in the cache.
    masks = [
        _k_nearest_mask(backend, distances[few], k)
        for few in batch_slices(len(distances), WORD_BITS // 4)
    ]
    return np.packbits(np.vstack(masks).take(members, axis=1), axis=1, bitorder="little")


def _k_nearest_mask(backend: Backend, distances: Array, k: int) -> NDArray[np.bool_]:
    """Which rows are among each query's k nearest, at a distance above 0."""
    # There are k + 1, since each query is its own nearest row.
    smallest = to_host(backend.xp.partition(distances, k, axis=1)[:, : k + 1])
    kth_distances = smallest[:, k:]
    limits = backend.asarray(kth_distances)
    mask = to_host((distances < limits) & (distances > 0))
    is_tied = to_host(distances == limits)
    # Rows at exactly the k-th distance fill the remaining places, from the lowest index up.
    n_tied_wanted = np.count_nonzero(smallest == kth_distances, axis=1)
    n_tied_wanted[kth_distances[:, 0] == 0] = 0
    if np.count_nonzero(is_tied) == n_tied_wanted.sum():  # there is room for them all
        return mask | is_tied
    for query, count in enumerate(n_tied_wanted):
        mask[query, np.flatnonzero(is_tied[query])[:count]] = True
    return mask


def _symmetrize(bits: Bits) -> Indices:
    """Turn a directed graph into an undirected one's upper triangle, in place. Returns degrees."""
    n_nodes = len(bits)
    degrees = np.zeros(n_nodes, np.int64)
    for block in batch_slices(n_nodes, WORD_BITS):
        start = block.start
        height = block.stop - start
        first_byte = start // 8
        # Merge the block's rows, from the diagonal on, with the transpose of its columns.
        strip = unpack(bits[block, first_byte:], n_nodes - start)
        strip |= unpack(bits[start:, first_byte : first_byte + WORD_BITS // 8], height).T
        strip[:, :height] = np.triu(strip[:, :height])
        packed = np.packbits(strip, axis=1, bitorder="little")
        bits[block] = 0
        bits[block, first_byte : first_byte + packed.shape[1]] = packed
        # An edge is stored once, and counts for both its row and its column.
        degrees[block] += np.bitwise_count(packed).sum(axis=1, dtype=np.int64)
        degrees[start:] += strip.sum(axis=0, dtype=np.uint8)
    return degrees


def _row_bytes(n_nodes: Array) -> Array:
    """The bytes in a row of an adjacency matrix: a bit for each node, padded to whole words."""
    return round_up(n_nodes, WORD_BITS) // 8

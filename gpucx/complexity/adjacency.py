"""The survey's graph, one bit per pair of rows of a class.

Two rows are joined if either is among the other's nearest 15% of the table, their classes agree
and they are not equal.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import require_memory, round_up, spans, to_host
from gpucx.backends.formulas import Formula
from gpucx.backends.protocol import Array, Backend, Indices
from gpucx.complexity.subject import Subject

WORD = 64
_NEAREST_PERCENT = 15
_BLOCK_BYTES_PER_PAIR = 24

Bits = NDArray[np.uint8]


class ClassGraph(NamedTuple):
    """One class's part of the graph."""

    members: Indices
    bits: Bits  # bit j of row i is set if j > i and they are joined; rows are whole words long
    degrees: Indices


def require_adjacency(subject: Subject) -> None:
    """Refuse a graph that the memory budget cannot hold."""
    size = subject.table.sizes @ _row_bytes(subject.table.sizes) + _BLOCK_BYTES_PER_PAIR * len(
        subject.table
    )
    cure = (
        "Pass sample= (a number of rows) to measure a stratified subsample, or leave Density, "
        "ClsCoef and Hubs out of measures=."
    )
    require_memory(subject.backend, size, f"The graph of {len(subject.table):,} rows", cure)


def block_rows(subject: Subject) -> int:
    """How many rows' distances to take at a time."""
    return min(
        WORD, subject.backend.memory_budget // (4 * _BLOCK_BYTES_PER_PAIR * len(subject.table))
    )


def unpack(bits: Bits, count: int) -> NDArray[np.uint8]:
    return np.unpackbits(bits, axis=1, count=count, bitorder="little")


@cached_result
def class_graphs(subject: Subject) -> list[ClassGraph]:
    matrices = [np.zeros((count, _row_bytes(count)), np.uint8) for count in subject.table.sizes]
    blocks = [
        (code, part)
        for code, count in enumerate(subject.table.sizes)
        for part in spans(count, block_rows(subject))
    ]
    tasks = [(subject.table.target.members[code], part) for code, part in blocks]
    space = subject.space
    k = len(subject.table) * _NEAREST_PERCENT // 100
    shared = subject.backend.asarray(space.points.at(space.pattern)), space.metric.formula, k
    chosen = subject.backend.map(_choose, tasks, *shared, description="Graph")
    for (code, part), bits in zip(blocks, chosen, strict=True):
        matrices[code][part, : bits.shape[1]] = bits
    return [
        ClassGraph(members, bits, _fold(bits))
        for members, bits in zip(subject.table.target.members, matrices, strict=True)
    ]


def _choose(
    backend: Backend, task: tuple[Indices, slice], rows: Array, formula: Formula, k: int
) -> Bits:
    """Which members of their class these rows have among their k nearest."""
    members, part = task
    distances = backend.pairwise(rows[backend.asarray(members[part])], rows, formula)
    # A few rows at a time, so that the working copies stay in the cache.
    pieces = [_nearest(backend, distances[few], k) for few in spans(len(distances), WORD // 4)]
    return np.packbits(np.vstack(pieces).take(members, axis=1), axis=1, bitorder="little")


def _nearest(backend: Backend, distances: Array, k: int) -> NDArray[np.bool_]:
    """Which rows are among each query's k nearest, at a distance above 0."""
    # Each row is first in its own list, at distance 0.
    nearest = to_host(backend.xp.partition(distances, k, axis=1)[:, : k + 1])
    last = nearest[:, k:]
    limits = backend.asarray(last)
    chosen = to_host((distances < limits) & (distances > 0))
    # Of the rows that tie for the last places, the lowest-numbered get them.
    places = np.count_nonzero(nearest == last, axis=1) * (last[:, 0] > 0)
    ties = to_host(distances == limits)
    if np.count_nonzero(ties) == places.sum():
        return chosen | ties
    for row, count in enumerate(places):
        chosen[row, ties[row].nonzero()[0][:count]] = True
    return chosen


def _fold(bits: Bits) -> Indices:
    """Fold a directed graph onto its upper triangle, in place, and return the degrees."""
    count = len(bits)
    degrees = np.zeros(count, np.int64)
    for part in spans(count, WORD):
        start, byte, height = part.start, part.start // 8, part.stop - part.start
        strip = unpack(bits[part, byte:], count - start)
        strip |= unpack(bits[start:, byte : byte + WORD // 8], height).T
        strip[:, :height] = np.triu(strip[:, :height])
        packed = np.packbits(strip, axis=1, bitorder="little")
        bits[part] = 0
        bits[part, byte : byte + packed.shape[1]] = packed
        degrees[part] += np.bitwise_count(packed).sum(axis=1, dtype=np.int64)
        degrees[start:] += strip.sum(axis=0, dtype=np.uint8)
    return degrees


def _row_bytes(count: Array) -> Array:
    return round_up(count, WORD) // 8

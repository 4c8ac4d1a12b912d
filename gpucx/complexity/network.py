"""Density, ClsCoef and Hubs: the shape of the graph that joins near rows of one class."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import namespace, spans, to_host
from gpucx.backends.cpu.jit import kernel
from gpucx.backends.cpu.simd import count_lanes, pop_lane
from gpucx.backends.formulas import MANHATTAN
from gpucx.backends.protocol import Array, Backend, Floats
from gpucx.complexity.adjacency import WORD, Bits, ClassGraph, block_rows, class_graphs, unpack
from gpucx.complexity.table import Table, points

_TRIANGLE_ROWS = 256
_KEPT_WEIGHT_BYTES = 2**27
_EIGEN_TOLERANCE = 1e-9


class _Strip(NamedTuple):
    """Some consecutive rows of a class's upper triangle, from its diagonal on."""

    start: int
    bits: Bits


def density(table: Table) -> float:
    ends = sum(graph.degrees.sum() for graph in class_graphs(table))
    return 1 - ends / (len(table) * (len(table) - 1))


def clustering(table: Table) -> float:
    graphs = class_graphs(table)
    wedges = sum(graph.degrees @ (graph.degrees - 1) // 2 for graph in graphs)
    tasks = [
        (code, part)
        for code, count in enumerate(table.counts)
        for part in spans(count, _TRIANGLE_ROWS)
    ]
    triangles = sum(table.backend.map(_triangles, tasks, graphs, description="Triangles"))
    return float(1 - 3 * triangles / wedges) if wedges else 1.0


def hubs(table: Table) -> float:
    """The leading eigenvector lives in one class, so each is solved alone and the largest wins."""
    largest, total = 0.0, 0.0
    for graph in class_graphs(table):
        if graph.degrees.any():
            value, vector = _leading_eigenpair(_multiplier(table, graph), len(graph.members))
            # Rounding must not choose between classes that tie.
            if value > largest * (1 + _EIGEN_TOLERANCE):
                largest, total = value, vector.sum() / vector.max()
    return 1 - total / len(table)


def _triangles(_: Backend, task: tuple[int, slice], graphs: list[ClassGraph]) -> int:
    code, part = task
    return _count_triangles(graphs[code].bits.view(np.int64), part.start, part.stop)


@kernel
def _count_triangles(upper: NDArray[np.int64], start: int, stop: int) -> int:
    """The triangles i < j < l with i from `start` to `stop`."""
    total, words = 0, upper.shape[1]
    # One word's rows j at a time, so that they stay in the cache for all the rows i.
    for word in range(start // WORD, words):
        for i in range(start, stop):
            own, pending = upper[i, word:], upper[i, word]
            while pending:
                bit, pending = pop_lane(pending)
                other = upper[word * WORD + bit, word:]
                for at in range(len(own)):
                    total += count_lanes(own[at] & other[at])
    return total


def _multiplier(table: Table, graph: ClassGraph) -> Callable[[Floats], Floats]:
    """The product with a class's adjacency matrix, weighted by distance.

    A small class keeps its weights. A large one computes them again for every product.
    """
    backend, rows = table.backend, points(table).rows[graph.members]
    parts = spans(len(rows), block_rows(table))
    strips = [_Strip(part.start, graph.bits[part]) for part in parts]

    def add_up(products: Iterable[Floats]) -> Floats:
        total = np.zeros(len(rows))
        for product in products:
            total[-len(product) :] += product
        return total

    if 4 * len(rows) ** 2 <= min(_KEPT_WEIGHT_BYTES, backend.memory_budget // 2):
        kept = list(backend.map(_host_weights, strips, rows, description="Hubs"))
        return lambda vector: add_up(_product(weights, vector) for weights in kept)
    return lambda vector: add_up(
        backend.map(_fresh_product, strips, rows, vector, description="Hubs")
    )


def _weights(backend: Backend, strip: _Strip, rows: Array) -> Array:
    later = rows[strip.start :]
    weights = backend.pairwise(later[: len(strip.bits)], later, MANHATTAN)
    weights *= backend.asarray(unpack(strip.bits, len(rows))[:, strip.start :])
    return weights


def _host_weights(backend: Backend, strip: _Strip, rows: Array) -> Floats:
    return to_host(_weights(backend, strip, rows))


def _fresh_product(backend: Backend, strip: _Strip, rows: Array, vector: Array) -> Floats:
    return _product(_weights(backend, strip, rows), vector)


def _product(weights: Array, vector: Array) -> Floats:
    """What a strip and its mirror image add to the product, from the strip's first row on."""
    xp, (height, width) = namespace(weights), weights.shape
    later = vector[-width:]
    product = to_host(xp.matmul(later[:height], weights))
    product[:height] += to_host(xp.matmul(weights, later))
    return product


def _leading_eigenpair(multiply: Callable[[Floats], Floats], size: int) -> tuple[float, Floats]:
    """Lanczos's method from a constant vector, with the eigenvector in absolute value.

    Unlike ARPACK it never restarts at random, so tied components give one answer, and it stops at
    the first product that suffices.
    """
    basis = np.full((1, size), size**-0.5)
    diagonal: list[float] = []
    beside: list[float] = []
    while True:
        step = multiply(basis[-1])
        diagonal.append(step @ basis[-1])
        for _ in range(2):
            step -= (basis @ step) @ basis
        values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside, -1))
        beside.append(float(np.linalg.norm(step)))
        if beside[-1] * abs(vectors[-1, -1]) <= _EIGEN_TOLERANCE * values[-1] or len(basis) == size:
            return values[-1], np.abs(vectors[:, -1] @ basis)
        basis = np.vstack([basis, step / beside[-1]])

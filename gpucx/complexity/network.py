"""Density, ClsCoef and Hubs: the shape of the graph that joins near rows of one class."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gpucx.backends.arrays import spans, to_host
from gpucx.backends.cpu.simd import count_lanes, pop_lane
from gpucx.backends.jit import loop
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Array, Backend, Floats
from gpucx.complexity.adjacency import WORD, Bits, ClassGraph, block_rows, class_graphs, unpack
from gpucx.complexity.subject import Subject
from gpucx.geometry.distances import distance_matrix

_TRIANGLE_ROWS = 256
_EDGE_BYTES = 12
_KEPT_WEIGHT_BYTES = 2**26
_EIGEN_TOLERANCE = 1e-9


class _Strip(NamedTuple):
    """Some consecutive rows of a class's upper triangle."""

    start: int
    bits: Bits


def density(subject: Subject) -> float:
    ends = sum(graph.degrees.sum() for graph in class_graphs(subject))
    return 1 - ends / (len(subject.table) * (len(subject.table) - 1))


def clustering(subject: Subject) -> float:
    graphs = class_graphs(subject)
    wedges = sum(graph.degrees @ (graph.degrees - 1) // 2 for graph in graphs)
    tasks = [
        (code, part)
        for code, count in enumerate(subject.table.sizes)
        for part in spans(count, _TRIANGLE_ROWS)
    ]
    triangles = sum(subject.backend.map_on_host(_triangles, tasks, graphs, description="Triangles"))
    return float(1 - 3 * triangles / wedges) if wedges else 1.0


def hubs(subject: Subject) -> float:
    """The leading eigenvector lives in one class, so each is solved alone and the largest wins."""
    largest, total = 0.0, 0.0
    for graph in class_graphs(subject):
        if graph.degrees.any():
            value, vector = _leading_eigenpair(_multiplier(subject, graph), len(graph.members))
            # Rounding must not choose between classes that tie.
            if value > largest * (1 + _EIGEN_TOLERANCE):
                largest, total = value, vector.sum() / vector.max()
    return 1 - total / len(subject.table)


def _triangles(task: tuple[int, slice], graphs: list[ClassGraph]) -> int:
    code, part = task
    return _count_triangles(graphs[code].bits.view(np.int64), part.start, part.stop)


@loop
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


def _multiplier(subject: Subject, graph: ClassGraph) -> Callable[[Floats], Floats]:
    """The product with a class's adjacency matrix, weighted by distance.

    A small class keeps its weights. A large one computes them again for every product.
    """
    backend, space = subject.backend, subject.space
    rows, metric = space.points.rows[space.pattern[graph.members]], space.metric
    parts = spans(len(rows), block_rows(subject))
    strips = [_Strip(part.start, graph.bits[part]) for part in parts]

    if graph.degrees.sum() * _EDGE_BYTES / 2 <= min(_KEPT_WEIGHT_BYTES, backend.memory_budget / 4):
        kept = backend.map(_sparse_weights, strips, rows, metric, description="Hubs")
        upper = sparse.vstack(list(kept), format="csr")
        return lambda vector: upper @ vector + upper.T @ vector

    def multiply(vector: Floats) -> Floats:
        total = np.zeros(len(rows))
        for product in backend.map(
            _strip_product, strips, rows, metric, vector, description="Hubs"
        ):
            total[-len(product) :] += product
        return total

    return multiply


def _distances(
    backend: Backend, strip: _Strip, rows: Array, metric: Metric
) -> tuple[Array, NDArray[np.bool_]]:
    """A strip's distances from its first row's column on, and which of them are edges."""
    later = rows[strip.start :]
    joined = unpack(strip.bits, len(rows))[:, strip.start :].view(np.bool_)
    return distance_matrix(backend, later[: len(strip.bits)], later, metric), joined


def _sparse_weights(
    backend: Backend, strip: _Strip, rows: Array, metric: Metric
) -> sparse.csr_array:
    distances, joined = _distances(backend, strip, rows, metric)
    height, width = joined.shape
    edges = np.flatnonzero(joined).astype(np.int32)
    offsets = np.searchsorted(edges, width * np.arange(height + 1)).astype(np.int32)
    parts = to_host(distances).take(edges), edges % width + strip.start, offsets
    return sparse.csr_array(parts, shape=(height, len(rows)))


def _strip_product(
    backend: Backend, strip: _Strip, rows: Array, metric: Metric, vector: Array
) -> Floats:
    """What a strip and its mirror image add to the product, from the strip's first row on."""
    weights, joined = _distances(backend, strip, rows, metric)
    weights *= backend.asarray(joined)
    later = vector[strip.start :]
    product = to_host(backend.xp.matmul(later[: len(joined)], weights))
    product[: len(joined)] += to_host(backend.xp.matmul(weights, later))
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

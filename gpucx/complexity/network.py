"""Density, ClsCoef and Hubs: statistics of the neighbourhood graph that `adjacency` builds.

The graph joins nearby rows of the same class. Each class has an adjacency matrix, of which only the
upper triangle is stored, as bits. Each measure is 1 minus the usual statistic, so that a higher
value means a harder table.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gpucx.backends.arrays import batch_slices, to_host
from gpucx.backends.cpu.simd import count_lanes, pop_lane
from gpucx.backends.jit import loop
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Array, Floats
from gpucx.complexity.adjacency import (
    WORD_BITS,
    Bits,
    ClassGraph,
    class_graphs,
    rows_per_block,
    unpack,
)
from gpucx.complexity.subject import Subject
from gpucx.geometry.distances import distance_matrix

_ROWS_PER_TRIANGLE_TASK = 256
_BYTES_PER_STORED_EDGE = 12
_EIGEN_TOLERANCE = 1e-9


class _Strip(NamedTuple):
    """Some consecutive rows of a class's upper triangle."""

    start: int
    bits: Bits


def density(subject: Subject) -> float:
    """1 minus the share of all pairs of rows that are joined."""
    n_rows = len(subject.table)
    total_degree = sum(graph.degrees.sum() for graph in class_graphs(subject))
    return 1 - total_degree / (n_rows * (n_rows - 1))


def clustering(subject: Subject) -> float:
    """1 minus the global clustering coefficient: the share of two-edge paths that are closed."""
    graphs = class_graphs(subject)
    n_paths = sum(graph.degrees @ (graph.degrees - 1) // 2 for graph in graphs)
    tasks = [
        (label, block)
        for label, count in enumerate(subject.table.class_sizes)
        for block in batch_slices(count, _ROWS_PER_TRIANGLE_TASK)
    ]
    triangles = sum(
        subject.backend.map_on_host(_triangles_in_block, tasks, graphs, description="Triangles")
    )
    return float(1 - 3 * triangles / n_paths) if n_paths else 1.0


def hubs(subject: Subject) -> float:
    """1 minus the mean hub score: the leading eigenvector, scaled to a maximum of 1.

    No edge crosses classes, so that vector is zero outside the class with the largest eigenvalue.
    """
    largest_eigenvalue = 0.0
    total_score = 0.0
    for graph in class_graphs(subject):
        if graph.degrees.any():
            multiply = _adjacency_product(subject, graph)
            eigenvalue, eigenvector = _leading_eigenpair(multiply, len(graph.patterns))
            score = eigenvector.sum() / eigenvector.max()
            # Of classes that tie, the higher score wins, so that their order plays no part.
            if eigenvalue > largest_eigenvalue * (1 + _EIGEN_TOLERANCE):
                largest_eigenvalue = eigenvalue
                total_score = score
            elif eigenvalue >= largest_eigenvalue * (1 - _EIGEN_TOLERANCE):
                total_score = max(total_score, score)
    return 1 - total_score / len(subject.table)


def _triangles_in_block(task: tuple[int, slice], graphs: list[ClassGraph]) -> int:
    label, block = task
    return _count_triangles(graphs[label].bits.view(np.int64), block.start, block.stop)


@loop
def _count_triangles(upper: NDArray[np.int64], start: int, stop: int) -> int:
    """Count the triangles i < j < l with i from `start` to `stop`.

    For each edge (i, j), the nodes l are the bits that rows i and j of `upper` have in common.
    """
    total = 0
    # One word's rows j at a time, so that they stay in the cache for all the rows i.
    for word in range(start // WORD_BITS, upper.shape[1]):
        for i in range(start, stop):
            neighbors_of_i = upper[i, word:]
            unvisited = upper[i, word]
            while unvisited:
                bit, unvisited = pop_lane(unvisited)  # a set bit's position, and the other bits
                neighbors_of_j = upper[word * WORD_BITS + bit, word:]
                for offset in range(len(neighbors_of_i)):
                    total += count_lanes(neighbors_of_i[offset] & neighbors_of_j[offset])
    return total


def _adjacency_product(subject: Subject, graph: ClassGraph) -> Callable[[Floats], Floats]:
    """A function that multiplies a vector by a class's adjacency matrix, weighted by distance.

    A small class stores its weights. A large one computes them again for every product.
    """
    backend = subject.backend
    metric = subject.space.metric
    rows = subject.space.points.rows[graph.patterns]
    blocks = batch_slices(len(rows), rows_per_block(subject))
    strips = [_Strip(block.start, graph.bits[block]) for block in blocks]

    weight_bytes = graph.degrees.sum() / 2 * _BYTES_PER_STORED_EDGE
    if weight_bytes <= min(subject.settings.max_stored_weight_bytes, backend.memory_budget / 4):
        weights = backend.map(_sparse_weights, strips, rows, metric, description="Hubs")
        upper = sparse.vstack(list(weights), format="csr")
        return lambda vector: upper @ vector + upper.T @ vector

    def multiply(vector: Floats) -> Floats:
        total = np.zeros(len(rows))
        for product in backend.map(
            _strip_product, strips, rows, metric, vector, description="Hubs"
        ):
            total[-len(product) :] += product
        return total

    return multiply


def _distances_and_edges(
    backend: Backend, strip: _Strip, rows: Array, metric: Metric
) -> tuple[Array, NDArray[np.bool_]]:
    """The distances from a strip's rows to themselves and all later rows, and which are edges."""
    later = rows[strip.start :]
    is_edge = unpack(strip.bits, len(rows))[:, strip.start :].view(np.bool_)
    return distance_matrix(backend, later[: len(strip.bits)], later, metric), is_edge


def _sparse_weights(
    backend: Backend, strip: _Strip, rows: Array, metric: Metric
) -> sparse.csr_array:
    """A strip's rows of the upper triangle, with each edge's distance as its weight."""
    distances, is_edge = _distances_and_edges(backend, strip, rows, metric)
    height, width = is_edge.shape
    edges = np.flatnonzero(is_edge).astype(np.int32)
    offsets = np.searchsorted(edges, width * np.arange(height + 1)).astype(np.int32)
    weights = to_host(distances).take(edges)
    columns = edges % width + strip.start
    return sparse.csr_array((weights, columns, offsets), shape=(height, len(rows)))


def _strip_product(
    backend: Backend, strip: _Strip, rows: Array, metric: Metric, vector: Array
) -> Floats:
    """What a strip and its transpose add to the product, from the strip's first row on."""
    weights, is_edge = _distances_and_edges(backend, strip, rows, metric)
    weights *= backend.asarray(is_edge)
    later = vector[strip.start :]
    product = to_host(backend.xp.matmul(later[: len(is_edge)], weights))
    product[: len(is_edge)] += to_host(backend.xp.matmul(weights, later))
    return product


def _leading_eigenpair(multiply: Callable[[Floats], Floats], size: int) -> tuple[float, Floats]:
    """The largest eigenvalue of a symmetric matrix, and its eigenvector in absolute value.

    This is Lanczos's method from a constant vector. Unlike ARPACK it never restarts at random, so
    tied components give one answer, and it stops at the first product that suffices.
    """
    basis = np.full((1, size), size**-0.5)
    diagonal: list[float] = []
    off_diagonal: list[float] = []
    while True:
        step = multiply(basis[-1])
        diagonal.append(step @ basis[-1])
        for _ in range(2):  # a second pass restores the orthogonality that rounding loses
            step -= (basis @ step) @ basis
        values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(off_diagonal, -1))
        off_diagonal.append(float(np.linalg.norm(step)))
        residual = off_diagonal[-1] * abs(vectors[-1, -1])
        if residual <= _EIGEN_TOLERANCE * values[-1] or len(basis) == size:
            return values[-1], np.abs(vectors[:, -1] @ basis)
        basis = np.vstack([basis, step / off_diagonal[-1]])

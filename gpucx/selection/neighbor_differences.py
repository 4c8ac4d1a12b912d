"""Each column's difference between rows and their k nearest hits or misses, for Relief and ReliefF.

A *hit* is a neighbour of the row's own class, and a *miss* is one of another class. The work is
done on a space's *patterns*: its distinct pairs of row values and label. Each public function
returns, for each column, the sum over patterns of the pattern's weight times its mean absolute
difference to those neighbours. In a nominal column, the difference is 0 or 1.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import batch_slices
from gpucx.backends.jit import tight_loop
from gpucx.backends.protocol import Backend, GroupMask, Queries
from gpucx.backends.threads import parallel
from gpucx.backends.types import Floats, Indices
from gpucx.geometry.pool import Pool
from gpucx.geometry.space import Space
from gpucx.progress import track
from gpucx.selection.blocks import class_slices

_MAX_DIFFERENCES_PER_TASK = 2**21


class _SortedPatterns(NamedTuple):
    """A space's patterns, sorted by class.

    Each class is then a slice, and a search that excludes a class can skip whole blocks of rows.
    """

    order: Indices  # each one's index in the space
    rows: Floats
    classes: list[slice]


def hit_differences(space: Space, k: int, weights: Floats) -> Floats:
    """The summed differences to the k nearest other rows of the same class."""
    order, rows, classes = _sort_by_class(space)
    total = np.zeros(rows.shape[1])
    for class_rows in track(classes, len(classes), "Finding hits"):
        pool = _build_pool(space, class_rows)
        queries = Queries(np.arange(len(pool.rows)))
        total += _sum_differences(space.backend, pool, queries, k, weights[order[class_rows]])
    return total


def pooled_miss_differences(space: Space, k: int, weights: Floats) -> Floats:
    """The summed differences to the k nearest rows of all other classes taken together."""
    order = _sort_by_class(space).order
    labels = space.labels[order]
    queries = Queries(np.arange(len(labels)), mask=GroupMask(labels, labels, same=False))
    pool = _build_pool(space, slice(None))
    return _sum_differences(space.backend, pool, queries, k, weights[order])


def per_class_miss_differences(space: Space, k: int, weights: Floats, priors: Floats) -> Floats:
    """The summed differences to the k nearest rows of each other class, averaged by `priors`."""
    order, rows, classes = _sort_by_class(space)
    # Dividing makes the priors of the classes other than a pattern's own add up to 1.
    weights = (weights / (1 - priors[space.labels]))[order]
    total = np.zeros(rows.shape[1])
    for class_rows, prior in track(
        zip(classes, priors, strict=True), len(priors), "Finding misses"
    ):
        queries = Queries(points=np.delete(rows, class_rows, axis=0))
        query_weights = np.delete(weights, class_rows)
        pool = _build_pool(space, class_rows)
        total += prior * _sum_differences(space.backend, pool, queries, k, query_weights)
    return total


@cached_result
def _sort_by_class(space: Space) -> _SortedPatterns:
    order = np.argsort(space.labels, kind="stable")
    return _SortedPatterns(order, space.points.on_host(order).rows, class_slices(space.labels))


def _build_pool(space: Space, span: slice) -> Pool:
    """A neighbour search among a slice of the sorted patterns."""
    order, rows, _ = _sort_by_class(space)
    return Pool(space.backend, rows[span], space.counts[order[span]], space.metric)


def _sum_differences(
    backend: Backend, pool: Pool, queries: Queries, k: int, query_weights: Floats
) -> Floats:
    """For each column, the weighted sum of each query's mean difference to its k neighbours.

    `queries` are either points outside the pool, or all the pool's rows in order.
    """
    query_rows = pool.rows if queries.points is None else queries.points
    n_columns = query_rows.shape[1]
    n_numeric = n_columns - pool.metric.nominal

    def sum_block(sources: Indices, neighbors: Indices, weights: Floats, block: slice) -> Floats:
        sums = np.zeros(n_columns)
        pairs = sources[block], neighbors[block], weights[block]
        _add_differences(query_rows, pool.rows, n_numeric, *pairs, sums)
        return sums

    total = np.zeros(n_columns)
    # A link joins a query to a neighbouring pattern, which may count as several of its k
    # neighbours (if the pattern has several rows) or as a fraction of one (in a tie).
    for links in pool.links(queries, k):
        n_neighbors = np.maximum(links.sum_by_query(links.weights), 1)
        weight_per_neighbor = query_weights[links.queries] / n_neighbors
        link_weights = links.weights * np.repeat(weight_per_neighbor, np.diff(links.offsets))
        job = partial(sum_block, links.query_of_link, links.rows, link_weights)
        blocks = batch_slices(len(link_weights), _MAX_DIFFERENCES_PER_TASK // n_columns)
        total += sum(parallel(job, blocks, backend.threads, "Scoring columns"))
    return total


@tight_loop
def _add_differences(
    query_rows: Floats,
    pool_rows: Floats,
    n_numeric: int,
    sources: Indices,
    neighbors: Indices,
    weights: Floats,
    total: Floats,
) -> None:
    """Add to `total` the weighted difference of each (source, neighbour) pair in each column."""
    for pair, weight in enumerate(weights):
        source = query_rows[sources[pair]]
        neighbor = pool_rows[neighbors[pair]]
        for column in range(n_numeric):
            total[column] += weight * abs(source[column] - neighbor[column])
        for column in range(n_numeric, len(total)):
            total[column] += weight * (source[column] != neighbor[column])

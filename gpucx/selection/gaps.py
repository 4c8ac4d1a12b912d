"""How far rows lie from their k nearest hits and misses, column by column.

Each function returns, per column, the sum over rows of the row's vote times its mean absolute
difference to those neighbours.
"""

from functools import partial

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.cpu.jit import tight_kernel
from gpucx.backends.protocol import Backend, Floats, GroupMask, Indices, Queries
from gpucx.backends.threads import parallel
from gpucx.progress import track
from gpucx.selection.base import class_slices
from gpucx.selection.ties import Distinct, Links, Pool

_TASK_CELLS = 2**21


def hit_gaps(backend: Backend, distinct: Distinct, k: int, votes: Floats) -> Floats:
    """To the other rows of its own class."""
    total, classes = np.zeros(distinct.rows.shape[1]), class_slices(distinct.labels)
    for own in track(classes, len(classes), "Finding hits"):
        pool = Pool(backend, distinct.rows[own], distinct.counts[own], "manhattan")
        total += _gaps(backend, pool, Queries(np.arange(len(pool.rows))), k, votes[own])
    return total


def miss_gaps(backend: Backend, distinct: Distinct, k: int, votes: Floats) -> Floats:
    """To the rows of all other classes together."""
    rows, labels, counts = distinct
    everyone = Queries(np.arange(len(rows)), mask=GroupMask(labels, labels, same=False))
    return _gaps(backend, Pool(backend, rows, counts, "manhattan"), everyone, k, votes)


def class_gaps(
    backend: Backend, distinct: Distinct, k: int, votes: Floats, shares: Floats
) -> Floats:
    """To k rows of each other class, averaged over those classes by their `shares`."""
    rows, labels, counts = distinct
    total, votes = np.zeros(rows.shape[1]), votes / (1 - shares[labels])
    for label, own in track(enumerate(class_slices(labels)), len(shares), "Finding misses"):
        pool = Pool(backend, rows[own], counts[own], "manhattan")
        for others in (slice(0, own.start), slice(own.stop, len(rows))):
            if len(queries := Queries(points=rows[others])):
                total += shares[label] * _gaps(backend, pool, queries, k, votes[others])
    return total


def _gaps(backend: Backend, pool: Pool, queries: Queries, k: int, votes: Floats) -> Floats:
    """`queries` are outside points, or else every member of the pool in order."""
    points = pool.rows if queries.points is None else queries.points

    def add_up(links: Links, part: slice) -> Floats:
        total = np.zeros(points.shape[1])
        starts, ends, weights = links.queries[part], links.rows[part], links.weights[part]
        _add(points, pool.rows, starts, ends, weights, votes, total)
        return total

    total = np.zeros(points.shape[1])
    for links in pool.neighbors(queries, k):
        parts = spans(len(links.rows), _TASK_CELLS // points.shape[1])
        total += sum(parallel(partial(add_up, links), parts, backend.threads, "Weighing"))
    return total


@tight_kernel
def _add(
    points: Floats,
    rows: Floats,
    starts: Indices,
    ends: Indices,
    weights: Floats,
    votes: Floats,
    total: Floats,
) -> None:
    for link in range(len(weights)):
        point, row = points[starts[link]], rows[ends[link]]
        weight = weights[link] * votes[starts[link]]
        for column in range(len(total)):
            total[column] += weight * abs(point[column] - row[column])

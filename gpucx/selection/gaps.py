"""How far rows lie from their k nearest hits and misses, column by column.

Each function returns, per column, the sum over patterns of the pattern's vote times its mean
absolute difference to those neighbours.
"""

from functools import partial

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.jit import tight_loop
from gpucx.backends.protocol import Backend, Flags, Floats, GroupMask, Indices, Queries
from gpucx.backends.threads import parallel
from gpucx.data.caching import once
from gpucx.geometry.pool import Pool
from gpucx.geometry.space import Space
from gpucx.progress import track

_TASK_CELLS = 2**21


def hit_gaps(space: Space, k: int, votes: Floats) -> Floats:
    """To the other rows of its own class."""
    total, classes = np.zeros(len(space.points.sources)), range(len(space.table.classes))
    for label in track(classes, len(classes), "Finding hits"):
        own = space.labels == label
        pool = _pool_of(space, own)
        total += _gaps(space.backend, pool, Queries(np.arange(len(pool.rows))), k, votes[own])
    return total


def miss_gaps(space: Space, k: int, votes: Floats) -> Floats:
    """To the rows of all other classes together."""
    order = np.argsort(space.labels, kind="stable")  # so that the mask hides whole panels
    labels = space.labels[order]
    everyone = Queries(np.arange(len(labels)), mask=GroupMask(labels, labels, same=False))
    return _gaps(space.backend, _pool_of(space, order), everyone, k, votes[order])


def class_gaps(space: Space, k: int, votes: Floats, shares: Floats) -> Floats:
    """To k rows of each other class, averaged over those classes by their `shares`."""
    total, votes = np.zeros(len(space.points.sources)), votes / (1 - shares[space.labels])
    for label, share in track(enumerate(shares), len(shares), "Finding misses"):
        own = space.labels == label
        others = Queries(points=_rows(space)[~own])
        total += share * _gaps(space.backend, _pool_of(space, own), others, k, votes[~own])
    return total


@once
def _rows(space: Space) -> Floats:
    return space.points.on_host().rows


def _pool_of(space: Space, chosen: Flags | Indices) -> Pool:
    return Pool(space.backend, _rows(space)[chosen], space.counts[chosen], space.metric)


def _gaps(backend: Backend, pool: Pool, queries: Queries, k: int, votes: Floats) -> Floats:
    """`queries` are outside points, or else every member of the pool in order."""
    points = pool.rows if queries.points is None else queries.points
    width = points.shape[1]

    def add_up(starts: Indices, ends: Indices, weights: Floats, part: slice) -> Floats:
        total, numeric = np.zeros(width), width - pool.metric.nominal
        _add(points, pool.rows, numeric, starts[part], ends[part], weights[part], total)
        return total

    total = np.zeros(width)
    for links in pool.links(queries, k):
        voters = np.maximum(links.totals(links.places), 1)
        weights = links.places * np.repeat(votes[links.queries] / voters, np.diff(links.offsets))
        job = partial(add_up, links.owners, links.rows, weights)
        total += sum(
            parallel(job, spans(len(weights), _TASK_CELLS // width), backend.threads, "Weighing")
        )
    return total


@tight_loop
def _add(
    points: Floats,
    rows: Floats,
    numeric: int,
    starts: Indices,
    ends: Indices,
    weights: Floats,
    total: Floats,
) -> None:
    for link, weight in enumerate(weights):
        point, row = points[starts[link]], rows[ends[link]]
        for column in range(numeric):
            total[column] += weight * abs(point[column] - row[column])
        for column in range(numeric, len(total)):
            total[column] += weight * (point[column] != row[column])

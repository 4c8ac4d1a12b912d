"""How far rows lie from their k nearest hits and misses, column by column.

Each function returns, per column, the sum over patterns of the pattern's vote times its mean
absolute difference to those neighbours.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import spans
from gpucx.backends.jit import tight_loop
from gpucx.backends.protocol import Backend, Floats, GroupMask, Indices, Queries
from gpucx.backends.threads import parallel
from gpucx.geometry.pool import Pool
from gpucx.geometry.space import Space
from gpucx.progress import track
from gpucx.selection.base import class_slices

_TASK_CELLS = 2**21


class _ByClass(NamedTuple):
    """A space's patterns, class after class: a class is a slice, and a mask hides whole panels."""

    order: Indices
    rows: Floats
    classes: list[slice]


def hit_gaps(space: Space, k: int, votes: Floats) -> Floats:
    """To the other rows of its own class."""
    order, rows, classes = _by_class(space)
    total = np.zeros(rows.shape[1])
    for own in track(classes, len(classes), "Finding hits"):
        pool = _pool_of(space, own)
        members = Queries(np.arange(len(pool.rows)))
        total += _gaps(space.backend, pool, members, k, votes[order[own]])
    return total


def miss_gaps(space: Space, k: int, votes: Floats) -> Floats:
    """To the rows of all other classes together."""
    order = _by_class(space).order
    labels = space.labels[order]
    everyone = Queries(np.arange(len(labels)), mask=GroupMask(labels, labels, same=False))
    return _gaps(space.backend, _pool_of(space, slice(None)), everyone, k, votes[order])


def class_gaps(space: Space, k: int, votes: Floats, shares: Floats) -> Floats:
    """To k rows of each other class, averaged over those classes by their `shares`."""
    order, rows, classes = _by_class(space)
    votes = (votes / (1 - shares[space.labels]))[order]
    total = np.zeros(rows.shape[1])
    for own, share in track(zip(classes, shares, strict=True), len(shares), "Finding misses"):
        others = Queries(points=np.delete(rows, own, axis=0))
        pool = _pool_of(space, own)
        total += share * _gaps(space.backend, pool, others, k, np.delete(votes, own))
    return total


@cached_result
def _by_class(space: Space) -> _ByClass:
    order = np.argsort(space.labels, kind="stable")
    return _ByClass(order, space.points.on_host(order).rows, class_slices(space.labels))


def _pool_of(space: Space, part: slice) -> Pool:
    order, rows, _ = _by_class(space)
    return Pool(space.backend, rows[part], space.counts[order[part]], space.metric)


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

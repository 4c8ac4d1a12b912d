"""N1 to N4 and LSC: who each row's neighbours are. One shallow self-join settles most rows.

Everything here is per pattern (see `Copies`), unless it says that it is per row.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import folded_sums, to_host
from gpucx.backends.protocol import (
    Array,
    Backend,
    Flags,
    Floats,
    GroupMask,
    Index,
    Indices,
    Neighbors,
    Queries,
)
from gpucx.complexity.subject import Subject
from gpucx.complexity.synthetic import synthetic_counts, synthetic_points
from gpucx.geometry.spanning_tree import boruvka
from gpucx.geometry.ties import Voters

DEPTH = 8
_DISAGREEMENT_K = 5


class Nearest(NamedTuple):
    """One neighbour for every pattern."""

    sums: Floats
    patterns: Indices


def n1(subject: Subject) -> float:
    return boundary(subject).mean()


def classic_n2(subject: Subject) -> float:
    near, far = _total_distances(subject)
    return near / far if far else np.inf


def survey_n2(subject: Subject) -> float:
    near, far = _total_distances(subject)
    return near / (near + far) if far else 1.0


def n3(subject: Subject) -> float:
    return (subject.space.counts * disagreement(subject, 1)).sum() / len(subject.table)


def n4(subject: Subject) -> float:
    space = subject.space
    votes: list[Floats] = []
    labels = subject.backend.asarray(space.labels)
    for label, block in synthetic_points(subject):
        count = partial(_votes_against, labels, label)
        votes += space.pool.vote(count, Queries(points=block), np.ones(1))
    # An exact sum, since the blocks differ between backends.
    return math.fsum(np.concatenate(votes)) / synthetic_counts(subject).sum()


def lsc(subject: Subject) -> float:
    return 1 - int(subject.space.counts @ local_sets(subject)) / len(subject.table) ** 2


def n1_rows(subject: Subject) -> dict[str, NDArray]:
    return {"boundary": boundary(subject)}


def n2_rows(subject: Subject) -> dict[str, NDArray]:
    metric, pattern = subject.space.metric, subject.space.pattern
    unit = subject.table.width if subject.convention.gower and metric.name == "manhattan" else 1
    return {
        f"{name}_distance": metric.distances(nearest(subject).sums)[pattern] / unit
        for name, nearest in (("friend", friends), ("enemy", enemies))
    }


def n3_rows(subject: Subject) -> dict[str, NDArray]:
    nearest, several = (
        disagreement(subject, k).round(9)[subject.space.pattern] for k in (1, _DISAGREEMENT_K)
    )
    return {"misclassified": nearest > 0.5, "disagreement": several}


def lsc_rows(subject: Subject) -> dict[str, NDArray]:
    return {"local_set": local_sets(subject)[subject.space.pattern]}


def neighbors(subject: Subject) -> Neighbors:
    """Each pattern's nearest others, padded if there are too few."""
    return subject.space.pool.lists(DEPTH)


@cached_result
def neighbor_lengths(subject: Subject) -> Floats:
    return subject.space.metric.lengths(neighbors(subject).sums)


@cached_result
def boundary(subject: Subject) -> Flags:
    """Which rows the spanning tree joins to a row of another class.

    Rows with the same cells may be joined in any order, so they form a shuffled chain. Other edges
    to them end at its first row.
    """
    copies, labels = subject.space.copies, subject.table.labels
    chain, starts = copies.shuffled()
    sites = copies.site[boruvka(subject.space.pool.index, neighbors(subject))[0]]
    inner = np.setdiff1d(np.arange(len(chain)), starts, assume_unique=True)
    places = np.vstack([starts[sites[sites[:, 0] != sites[:, 1]]], inner[:, None] - [1, 0]])
    edges = chain[places]
    crossing = edges[labels[edges[:, 0]] != labels[edges[:, 1]]]
    return np.bincount(crossing.ravel(), minlength=len(labels)) > 0


@cached_result
def disagreement(subject: Subject, k: int) -> Floats:
    """The share of each pattern's k nearest rows that have another class."""
    space, shares = subject.space, np.empty(len(subject.space.labels))
    labels = subject.backend.asarray(space.labels)
    neighbors(subject)  # so that the one search is deep enough for the other measures

    def count(backend: Backend, voters: Voters) -> None:
        own = labels.take(voters.rows[:, :1])
        against = folded_sums(voters.weights * (labels.take(voters.rows) != own))
        shares[voters.queries] = to_host(against)[:, 0] / min(k, len(subject.table) - 1)

    list(space.pool.vote(count, Queries(np.arange(len(shares))), np.ones(k)))
    return shares


@cached_result
def friends(subject: Subject) -> Nearest:
    """The nearest other row of its own class; a row alone in its class is 0 from it."""
    space = subject.space
    alone = subject.table.sizes[space.labels] == 1
    return _nearest(subject, same=True, asked=(space.counts == 1) & ~alone)


@cached_result
def enemies(subject: Subject) -> Nearest:
    """The nearest row of any other class."""
    return _nearest(subject, same=False, asked=np.ones(len(subject.space.counts), bool))


@cached_result
def local_sets(subject: Subject) -> Indices:
    """How many rows, itself included, are nearer than its nearest enemy."""
    return sphere_sizes(subject, subject.space.metric.lengths(enemies(subject).sums))


def sphere_sizes(subject: Subject, radii: Floats) -> Indices:
    """How many rows lie strictly within each pattern's radius, its own included."""
    space, inside = subject.space, neighbor_lengths(subject) < radii[:, None]
    sizes = (inside * space.counts[neighbors(subject).indices]).sum(axis=1)
    sizes += space.counts * (radii > 0)
    if len(deep := np.flatnonzero(inside[:, -1])):
        queries = Queries(points=space.points.at(deep))
        sizes[deep] = _every_row(subject).count_within(queries, radii[deep])
    return sizes


@cached_result
def _every_row(subject: Subject) -> Index:
    """An index with each pattern as often as it occurs."""
    space = subject.space
    if space.counts.max() == 1:
        return space.pool.index
    return subject.backend.index(space.points.at(space.pattern), space.metric)


def _votes_against(labels: Array, label: int, backend: Backend, voters: Voters) -> Floats:
    return to_host(folded_sums(voters.weights * (labels.take(voters.rows) != label)))[:, 0]


def _total_distances(subject: Subject) -> Floats:
    """From every row to its friend, and to its enemy."""
    counts, distances = subject.space.counts, subject.space.metric.distances
    return np.array([(counts * distances(of(subject).sums)).sum() for of in (friends, enemies)])


def _nearest(subject: Subject, same: bool, asked: Flags) -> Nearest:
    """A pattern that is not `asked` about is its own nearest."""
    listed, labels = neighbors(subject), subject.space.labels
    wanted = ((labels[listed.indices] == labels[:, None]) == same) & (listed.indices >= 0)
    first = np.arange(len(labels)), wanted.argmax(axis=1)
    sums, found = (
        np.where(asked, listed.sums[first], 0),
        np.where(asked, listed.indices[first], first[0]),
    )
    if len(deep := np.flatnonzero(asked & ~wanted[first])):
        queries = Queries(members=deep, mask=GroupMask(labels, labels[deep], same))
        sums[deep], found[deep] = (
            part[:, 0] for part in subject.space.pool.index.nearest(queries, 1)
        )
    return Nearest(sums, found)

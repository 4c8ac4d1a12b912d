"""N1 to N4 and LSC: measures of whether each row's neighbours have its label.

One search lists a few neighbours of every row. That is enough for most rows, and only the others
are searched again.

A row's *friend* is the nearest other row of its class, and its *enemy* is the nearest row of any
other class. Arrays have an entry for each *pattern* (a set of rows with equal values and label),
unless they are said to be per row. Searches return *sums*, which the metric converts to the
distances that users see, or to *lengths*, which obey the triangle inequality and serve as radii
(see `gpucx.backends.metrics`).
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import reproducible_row_sums, to_host
from gpucx.backends.protocol import Backend, GroupMask, Index, Neighbors, Queries
from gpucx.backends.types import Array, Flags, Floats, Indices
from gpucx.complexity.subject import Subject
from gpucx.complexity.synthetic import synthetic_counts, synthetic_points
from gpucx.geometry.spanning_tree import boruvka
from gpucx.geometry.ties import VotingNeighbors


class Nearest(NamedTuple):
    """One neighbour for every pattern."""

    sums: Floats
    patterns: Indices


def n1(subject: Subject) -> float:
    """The share of rows that the minimum spanning tree joins to a row of another class."""
    return is_on_boundary(subject).mean()


def classic_n2(subject: Subject) -> float:
    """The total distance from the rows to their friends, over the total to their enemies."""
    to_friends = _total_distance(subject, friends(subject))
    to_enemies = _total_distance(subject, enemies(subject))
    return to_friends / to_enemies if to_enemies else np.inf


def survey_n2(subject: Subject) -> float:
    """The classic ratio r, as r / (1 + r)."""
    to_friends = _total_distance(subject, friends(subject))
    to_enemies = _total_distance(subject, enemies(subject))
    return to_friends / (to_friends + to_enemies) if to_enemies else 1.0


def n3(subject: Subject) -> float:
    """The leave-one-out error rate of 1-NN."""
    return (subject.space.counts * disagreement(subject, 1)).sum() / len(subject.table)


def n4(subject: Subject) -> float:
    """The error rate of 1-NN on synthetic rows, each interpolated between two rows of one class."""
    labels = subject.backend.asarray(subject.space.labels)

    def count_errors(label: int, backend: Backend, voters: VotingNeighbors) -> Floats:
        return _weight_of_other_labels(voters, labels, label)

    errors: list[Floats] = []
    for label, rows in synthetic_points(subject):
        queries = Queries(points=rows)
        # One neighbour votes. If several tie for nearest, an error can be a fraction.
        errors += subject.space.pool.vote(partial(count_errors, label), queries, np.ones(1))
    # An exact sum, because the order of the blocks differs between backends.
    return math.fsum(np.concatenate(errors)) / synthetic_counts(subject).sum()


def lsc(subject: Subject) -> float:
    """1 minus the mean share of the table that is nearer to a row than its enemy is."""
    return 1 - int(subject.space.counts @ local_set_sizes(subject)) / len(subject.table) ** 2


def n1_per_row(subject: Subject) -> dict[str, NDArray]:
    return {"boundary": is_on_boundary(subject)}


def n2_per_row(subject: Subject) -> dict[str, NDArray]:
    """Each row's distances to its friend and enemy. Gower's distance is a mean over the columns."""
    space = subject.space
    is_gower = subject.convention.gower and space.metric.name == "manhattan"
    divisor = subject.table.n_columns if is_gower else 1
    return {
        "friend_distance": space.metric.distances(friends(subject).sums)[space.pattern] / divisor,
        "enemy_distance": space.metric.distances(enemies(subject).sums)[space.pattern] / divisor,
    }


def n3_per_row(subject: Subject) -> dict[str, NDArray]:
    """Whether 1-NN gets each row wrong, and the share of its few nearest with another label."""

    def row_disagreement(k: int) -> Floats:
        # Rounded, so that a tie that splits evenly comes to exactly one half.
        return disagreement(subject, k).round(9)[subject.space.pattern]

    return {
        "misclassified": row_disagreement(1) > 0.5,
        "disagreement": row_disagreement(subject.settings.disagreement_neighbors),
    }


def lsc_per_row(subject: Subject) -> dict[str, NDArray]:
    return {"local_set": local_set_sizes(subject)[subject.space.pattern]}


def neighbors(subject: Subject) -> Neighbors:
    """Each pattern's nearest other patterns, padded with the index -1 if there are too few."""
    return subject.space.pool.neighbor_lists(subject.settings.listed_neighbors)


@cached_result
def neighbor_lengths(subject: Subject) -> Floats:
    """The length from each pattern to each of its `neighbors`."""
    return subject.space.metric.lengths(neighbors(subject).sums)


@cached_result
def is_on_boundary(subject: Subject) -> Flags:
    """Per row, whether the minimum spanning tree joins it to a row of another class.

    Rows with equal values (a *site*) are at distance 0, so any tree among them is minimal. They
    are joined in a shuffled chain, and edges from other sites end at the chain's first row.
    """
    copies = subject.space.copies
    labels = subject.table.labels
    rows, site_starts = copies.rows_by_site()
    pattern_edges, _ = boruvka(subject.space.pool.index, neighbors(subject))
    site_edges = copies.site[pattern_edges]

    # Both kinds of edge are pairs of positions in `rows`.
    between_sites = site_starts[site_edges[site_edges[:, 0] != site_edges[:, 1]]]
    later_in_site = np.setdiff1d(np.arange(len(rows)), site_starts, assume_unique=True)
    within_sites = np.column_stack([later_in_site - 1, later_in_site])
    edges = rows[np.vstack([between_sites, within_sites])]

    between_classes = edges[labels[edges[:, 0]] != labels[edges[:, 1]]]
    return np.bincount(between_classes.ravel(), minlength=len(labels)) > 0


@cached_result
def disagreement(subject: Subject, k: int) -> Floats:
    """The share of each pattern's k nearest rows that have another label."""
    space = subject.space
    labels = subject.backend.asarray(space.labels)
    n_votes = min(k, len(subject.table) - 1)
    shares = np.empty(len(space.labels))
    neighbors(subject)  # search at full length now, so that other measures need not search again

    def count_votes(backend: Backend, voters: VotingNeighbors) -> None:
        query_labels = labels.take(voters.rows[:, :1])  # column 0 is the query's own pattern
        shares[voters.queries] = _weight_of_other_labels(voters, labels, query_labels) / n_votes

    all_patterns = Queries(np.arange(len(shares)))
    list(space.pool.vote(count_votes, all_patterns, np.ones(k)))  # `vote` is lazy, so exhaust it
    return shares


@cached_result
def friends(subject: Subject) -> Nearest:
    """The nearest other row of the same class.

    A pattern with duplicates is its own friend, at distance 0. So is the only row of a class.
    """
    space = subject.space
    is_only_row = subject.table.class_sizes[space.labels] == 1
    return _find_nearest(subject, same_class=True, needed=(space.counts == 1) & ~is_only_row)


@cached_result
def enemies(subject: Subject) -> Nearest:
    """The nearest row of any other class."""
    return _find_nearest(subject, same_class=False, needed=np.ones(len(subject.space.counts), bool))


@cached_result
def local_set_sizes(subject: Subject) -> Indices:
    """How many rows are nearer to each pattern than its enemy is, counting its own rows."""
    return sphere_sizes(subject, subject.space.metric.lengths(enemies(subject).sums))


def sphere_sizes(subject: Subject, radii: Floats) -> Indices:
    """How many rows lie strictly within each pattern's radius, counting its own rows."""
    space = subject.space
    is_inside = neighbor_lengths(subject) < radii[:, None]
    sizes = (is_inside * space.counts[neighbors(subject).indices]).sum(axis=1)
    sizes += space.counts * (radii > 0)
    # A sphere that holds its whole neighbour list may hold more rows than that.
    beyond_list = np.flatnonzero(is_inside[:, -1])
    if len(beyond_list):
        queries = Queries(points=space.points.at(beyond_list))
        sizes[beyond_list] = _index_of_all_rows(subject).count_within(queries, radii[beyond_list])
    return sizes


@cached_result
def _index_of_all_rows(subject: Subject) -> Index:
    """A search index that includes duplicate rows, so that its counts are counts of rows."""
    space = subject.space
    if space.counts.max() == 1:
        return space.pool.index
    return subject.backend.index(space.points.at(space.pattern), space.metric)


def _weight_of_other_labels(voters: VotingNeighbors, labels: Array, query_labels: Array) -> Floats:
    """For each query, the total weight of the voters whose label differs from its own."""
    disagrees = labels.take(voters.rows) != query_labels
    return to_host(reproducible_row_sums(voters.weights * disagrees))[:, 0]


def _total_distance(subject: Subject, nearest: Nearest) -> float:
    """The distances to these neighbours, added up over all the rows."""
    return (subject.space.counts * subject.space.metric.distances(nearest.sums)).sum()


def _find_nearest(subject: Subject, same_class: bool, needed: Flags) -> Nearest:
    """Each pattern's nearest of the same class, or of another. Where not `needed`, it is itself."""
    lists = neighbors(subject)
    labels = subject.space.labels
    patterns = np.arange(len(labels))
    has_same_label = labels[lists.indices] == labels[:, None]
    qualifies = (has_same_label == same_class) & (lists.indices >= 0)
    first_rank = qualifies.argmax(axis=1)
    sums = np.where(needed, lists.sums[patterns, first_rank], 0)
    nearest = np.where(needed, lists.indices[patterns, first_rank], patterns)

    # Where no listed neighbour qualifies, search again among only the patterns that do.
    beyond_list = np.flatnonzero(needed & ~qualifies[patterns, first_rank])
    if len(beyond_list):
        mask = GroupMask(labels, labels[beyond_list], same_class)
        searched = subject.space.pool.index.nearest(Queries(members=beyond_list, mask=mask), 1)
        sums[beyond_list] = searched.sums[:, 0]
        nearest[beyond_list] = searched.indices[:, 0]
    return Nearest(sums, nearest)

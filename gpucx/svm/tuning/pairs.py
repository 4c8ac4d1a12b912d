"""Small two-class samples to tune on, so that the search's cost does not grow with the table."""

from typing import NamedTuple

import numpy as np

from gpucx.backends import Backend
from gpucx.backends.arrays import to_host
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import Queries
from gpucx.backends.rows import Rows
from gpucx.backends.types import Floats, Indices
from gpucx.data.sampling import Random, number_by_first_appearance, stratified_sample
from gpucx.geometry.distances import distance_matrix
from gpucx.svm.settings import TuningSettings
from gpucx.svm.training import Targets


class PairSample(NamedTuple):
    """A sample of two classes."""

    signs: Floats  # (n,) each row's class, as +1 or -1
    weights: Floats  # (n,)
    distances: Floats  # (n, n)
    groups: Indices | None = None  # (n,) rows that must not predict each other


def sample_pairs(
    backend: Backend,
    rows: Rows,
    targets: Targets,
    groups: Indices | None,
    max_samples: int,
    rng: Random,
    settings: TuningSettings = TuningSettings(),
) -> list[PairSample]:
    """Sample the most easily confused pairs of classes, with about ``max_samples^2`` distances.

    A class of one row takes no part, as no SVM can be tested on it. A sample that is full of
    duplicate rows is listed a second time, without them.
    """
    eligible = np.flatnonzero(targets.weights > settings.min_row_weight)
    labels, _ = number_by_first_appearance(targets.codes[eligible])
    sizes = np.bincount(labels)
    pairs = np.column_stack(np.triu_indices(len(sizes), 1))
    pairs = pairs[(sizes[pairs] > 1).all(axis=1)]
    if len(pairs) > settings.min_pairs:
        # Keep the most confused pairs: `min_pairs` of them, and more if they are small.
        sample = stratified_sample(labels, settings.confusion_rows, rng)
        confusion = _neighbor_counts(
            backend, rows[eligible[sample]], labels[sample], settings.confusion_neighbors
        )
        most_confused_first = np.argsort(-confusion[tuple(pairs.T)], kind="stable")
        pairs = pairs[most_confused_first[: settings.max_pairs]]
        affordable = np.cumsum(sizes[pairs].sum(axis=1) ** 2.0) <= max_samples**2
        pairs = pairs[: max(settings.min_pairs, affordable.sum())]
    n_shares = np.clip(len(pairs), 1, settings.min_pairs)  # that the distances are divided into
    size = max(4, int(max_samples / np.sqrt(n_shares)))  # at least two rows of each class
    members = {c: eligible[labels == c] for c in np.unique(pairs)}
    samples = [
        _sample_pair(
            backend, rows, targets.weights, groups, [members[c] for c in pair], size, rng, settings
        )
        for pair in pairs
    ]
    return samples + [distinct for distinct in map(_without_duplicates, samples) if distinct]


def _neighbor_counts(backend: Backend, rows: Rows, labels: Indices, k: int) -> Indices:
    """For every two classes, how often a row of one has a row of the other in its k nearest."""
    classes = labels.max() + 1
    k = min(k, len(rows) - 1)
    queries = Queries(members=np.arange(len(rows)))
    neighbors = backend.index(rows, EUCLIDEAN).nearest(queries, k).indices
    class_pairs = labels[:, None] * classes + labels[neighbors]
    counts = np.bincount(class_pairs.ravel(), minlength=classes**2).reshape(classes, classes)
    return counts + counts.T


def _sample_pair(
    backend: Backend,
    rows: Rows,
    weights: Floats,
    groups: Indices | None,
    members: list[Indices],
    size: int,
    rng: Random,
    settings: TuningSettings,
) -> PairSample:
    """Draw at most `size` rows from two classes, given the indices of each one's `members`.

    Each class gets its share of the total weight, except that a rare class gets more: a large table
    could otherwise leave it with a row or two. The sample's weights restore the proportion.
    """
    rare, common = sorted(members, key=len)
    total = len(rare) + len(common)
    size = min(size, total)
    rare_share = weights[rare].sum() / weights[np.concatenate(members)].sum()
    rare_share = np.clip(rare_share, settings.min_class_share, 0.5)
    n_rare = min(len(rare), max(2, round(size * rare_share), size - len(common)))
    quotas = np.array([n_rare, size - n_rare])
    chosen = np.concatenate(
        [rng.choice(rare, n_rare, replace=False), rng.choice(common, size - n_rare, replace=False)]
    )
    corrections = np.array([len(rare), len(common)]) / total * size / quotas
    distances = to_host(distance_matrix(backend, rows[chosen], None, EUCLIDEAN))
    signs = np.repeat([1.0, -1.0], quotas)
    weights = weights[chosen] * np.repeat(corrections, quotas)
    return PairSample(signs, weights, distances, None if groups is None else groups[chosen])


def _without_duplicates(pair: PairSample) -> PairSample | None:
    """The sample without duplicate rows, if most rows of either class have any; otherwise None.

    A row left out is then recognised from its copy, as in oversampled data, so a kernel that only
    memorises would look perfect. This second problem shows how it does on unseen rows.
    """
    signs, weights, distances, groups = pair
    first_copy = ((distances == 0) & (signs[:, None] == signs)).argmax(axis=1)
    kept, n_copies = np.unique(first_copy, return_counts=True)
    labels = signs[kept] > 0
    # For each class, whether at least half of its rows have no duplicate.
    mostly_unique = 2 * np.bincount(labels, n_copies == 1) >= np.bincount(labels, n_copies)
    if groups is not None or mostly_unique.all() or np.bincount(labels).min() < 2:
        return None
    return PairSample(signs[kept], weights[kept], distances[np.ix_(kept, kept)])

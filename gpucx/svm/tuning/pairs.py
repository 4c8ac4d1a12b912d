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

    signs: Floats  # (n,)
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
    """The most easily confused pairs of classes, with about ``max_samples^2`` kernel values in all.

    A class of one row takes no part, as no machine can be tested on it.
    """
    eligible = np.flatnonzero(targets.weights > settings.min_row_weight)
    labels, _ = number_by_first_appearance(targets.codes[eligible])
    sizes = np.bincount(labels)
    pairs = np.column_stack(np.triu_indices(len(sizes), 1))
    pairs = pairs[(sizes[pairs] > 1).all(axis=1)]
    if len(pairs) > settings.min_pairs:
        sample = stratified_sample(labels, settings.confusion_rows, rng)
        confusion = _neighbor_counts(
            backend, rows[eligible[sample]], labels[sample], settings.confusion_neighbors
        )
        pairs = pairs[np.argsort(-confusion[tuple(pairs.T)], kind="stable")[: settings.max_pairs]]
        affordable = np.cumsum(sizes[pairs].sum(axis=1) ** 2.0) <= max_samples**2
        pairs = pairs[: max(settings.min_pairs, affordable.sum())]
    size = max(4, int(max_samples / np.sqrt(np.clip(len(pairs), 1, settings.min_pairs))))
    members = {c: eligible[labels == c] for c in np.unique(pairs)}
    samples = [
        _sample_pair(
            backend, rows, targets.weights, groups, [members[c] for c in pair], size, rng, settings
        )
        for pair in pairs
    ]
    return samples + [distinct for distinct in map(_without_duplicates, samples) if distinct]


def _neighbor_counts(backend: Backend, rows: Rows, labels: Indices, k: int) -> Indices:
    """How often rows of each two classes are near neighbours, (K, K)."""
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
    """At most `size` rows of two classes, by their weights, except that a rare class gets more.

    Otherwise a large table could leave it with a row or two. The weights restore the proportion.
    """
    rare, common = sorted(members, key=len)
    total = len(rare) + len(common)
    size = min(size, total)
    share = weights[rare].sum() / weights[np.concatenate(members)].sum()
    share = np.clip(share, settings.min_class_share, 0.5)
    quota = min(len(rare), max(2, round(size * share), size - len(common)))
    quotas = np.array([quota, size - quota])
    chosen = np.concatenate(
        [rng.choice(rare, quota, replace=False), rng.choice(common, size - quota, replace=False)]
    )
    corrections = np.array([len(rare), len(common)]) / total * size / quotas
    distances = to_host(distance_matrix(backend, rows[chosen], None, EUCLIDEAN))
    signs = np.repeat([1.0, -1.0], quotas)
    weights = weights[chosen] * np.repeat(corrections, quotas)
    return PairSample(signs, weights, distances, None if groups is None else groups[chosen])


def _without_duplicates(pair: PairSample) -> PairSample | None:
    """The same problem without duplicate rows, if most rows of either class have any.

    A row left out is then recognised from its copy, as in oversampled data, so a kernel that only
    memorises would look perfect. This second problem shows how it does on unseen rows.
    """
    signs, weights, distances, groups = pair
    original = ((distances == 0) & (signs[:, None] == signs)).argmax(axis=1)
    kept, copies = np.unique(original, return_counts=True)
    side = signs[kept] > 0
    mostly_single = 2 * np.bincount(side, copies == 1) >= np.bincount(side, copies)
    if groups is not None or mostly_single.all() or np.bincount(side).min() < 2:
        return None
    return PairSample(signs[kept], weights[kept], distances[np.ix_(kept, kept)])

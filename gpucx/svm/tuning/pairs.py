"""Which two-class problems the search looks at, so that its cost does not grow with the data."""

from typing import NamedTuple

import numpy as np

from gpucx.backends import Backend
from gpucx.backends.arrays import to_host
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import Floats, Indices, Queries
from gpucx.backends.rows import Rows
from gpucx.data.sampling import Random, by_first_appearance, stratified_sample
from gpucx.geometry.distances import distance_matrix
from gpucx.svm.training import Targets

_FEWEST_PAIRS, _MOST_PAIRS = 12, 45
_SURVEY_ROWS, _SURVEY_NEIGHBORS = 4000, 10
_NEGLIGIBLE = 1e-6  # of the mean weight: such rows would only spoil the conditioning
_RARE_SHARE = 0.1  # the least share of a sample that a class gets, if it has the rows


class Pair(NamedTuple):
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
) -> list[Pair]:
    """The most easily confused pairs of classes, with about ``max_samples^2`` kernel values in all.

    A class of one row takes no part, as no machine can be tested on it.
    """
    counted = np.flatnonzero(targets.weights > _NEGLIGIBLE)
    codes, _ = by_first_appearance(targets.codes[counted])
    sizes = np.bincount(codes)
    pairs = np.column_stack(np.triu_indices(len(sizes), 1))
    pairs = pairs[(sizes[pairs] > 1).all(axis=1)]
    if len(pairs) > _FEWEST_PAIRS:
        surveyed = stratified_sample(codes, _SURVEY_ROWS, rng)
        contacts = _contacts(backend, rows[counted[surveyed]], codes[surveyed])[tuple(pairs.T)]
        pairs = pairs[np.argsort(-contacts, kind="stable")[:_MOST_PAIRS]]
        affordable = np.cumsum(sizes[pairs].sum(axis=1) ** 2.0) <= max_samples**2
        pairs = pairs[: max(_FEWEST_PAIRS, affordable.sum())]
    size = max(4, int(max_samples / np.sqrt(np.clip(len(pairs), 1, _FEWEST_PAIRS))))
    members = {c: counted[codes == c] for c in np.unique(pairs)}
    samples = [
        _sample(backend, rows, targets.weights, groups, [members[c] for c in pair], size, rng)
        for pair in pairs
    ]
    return samples + [distinct for distinct in map(_without_copies, samples) if distinct]


def _contacts(backend: Backend, rows: Rows, codes: Indices) -> Indices:
    """How often rows of each two classes are near neighbours, (K, K)."""
    classes, k = codes.max() + 1, min(_SURVEY_NEIGHBORS, len(rows) - 1)
    everyone = Queries(members=np.arange(len(rows)))
    neighbors = backend.index(rows, EUCLIDEAN).nearest(everyone, k).indices
    links = codes[:, None] * classes + codes[neighbors]
    counts = np.bincount(links.ravel(), minlength=classes**2).reshape(classes, classes)
    return counts + counts.T


def _sample(
    backend: Backend,
    rows: Rows,
    weights: Floats,
    groups: Indices | None,
    members: list[Indices],
    size: int,
    rng: Random,
) -> Pair:
    """At most `size` rows of two classes, by their weights, except that a rare class gets more.

    Otherwise a large table could leave it with a row or two. The weights restore the proportion.
    """
    rare, common = sorted(members, key=len)
    total = len(rare) + len(common)
    size = min(size, total)
    share = min(0.5, max(weights[rare].sum() / weights[np.concatenate(members)].sum(), _RARE_SHARE))
    quota = min(len(rare), max(2, round(size * share), size - len(common)))
    quotas = np.array([quota, size - quota])
    chosen = np.concatenate(
        [rng.choice(rare, quota, replace=False), rng.choice(common, size - quota, replace=False)]
    )
    restoring = np.array([len(rare), len(common)]) / total * size / quotas
    distances = to_host(distance_matrix(backend, rows[chosen], None, EUCLIDEAN))
    signs = np.repeat([1.0, -1.0], quotas)
    weights = weights[chosen] * np.repeat(restoring, quotas)
    return Pair(signs, weights, distances, None if groups is None else groups[chosen])


def _without_copies(pair: Pair) -> Pair | None:
    """The same problem with one of each row, if most rows of either class have copies.

    A row left out is then recognised from its copy, as in oversampled data, so a kernel that only
    memorises would look perfect. This second problem shows how it does on rows it has not met.
    """
    signs, weights, distances, groups = pair
    original = ((distances == 0) & (signs[:, None] == signs)).argmax(axis=1)
    kept, copies = np.unique(original, return_counts=True)
    side = signs[kept] > 0
    mostly_single = 2 * np.bincount(side, copies == 1) >= np.bincount(side, copies)
    if groups is not None or mostly_single.all() or np.bincount(side).min() < 2:
        return None
    return Pair(signs[kept], weights[kept], distances[np.ix_(kept, kept)])

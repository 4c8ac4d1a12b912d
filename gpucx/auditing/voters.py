"""Score each pattern's class with several models, the *voters*, none of which sees its label.

A *pattern* is a distinct pair of row values and label. The voters here are its nearest neighbours,
kernel ridge regression, and any estimator or probabilities that the user gives. A score is the
logarithm of a smoothed probability.

With many classes, a score for each would take too much memory. Each pattern then keeps only its
likeliest few classes, its *candidates*, and one more score that stands for all the rest.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone

from gpucx.auditing.dataset import AuditDataset
from gpucx.auditing.hints import Hints
from gpucx.auditing.neighborhoods import Neighborhoods
from gpucx.auditing.ridge import RidgeVoter
from gpucx.auditing.settings import AuditSettings
from gpucx.backends.arrays import namespace
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Array, Floats, Indices
from gpucx.data.sampling import Random, Split, cross_validation_splits
from gpucx.filters.learners import clone_with_seed
from gpucx.geometry.ties import VotingNeighbors
from gpucx.stacking import ClassScores


def collect_scores(
    dataset: AuditDataset,
    neighborhoods: Neighborhoods,
    ridge: RidgeVoter,
    user_voters: list[Floats],
    settings: AuditSettings,
) -> ClassScores:
    """The scores of the neighbours, the ridge and the `user_probabilities`, on the device."""
    backend = dataset.space.backend
    xp = backend.xp
    n_classes = dataset.n_classes
    n_scores = min(n_classes, settings.max_candidates)
    labels = backend.asarray(dataset.labels)
    smoothing = [settings.vote_smoothing] * 2  # for the neighbours and the ridge
    smoothing += [settings.user_probability_smoothing] * len(user_voters)
    scores = xp.zeros((len(smoothing), n_scores, len(dataset)), np.float32)
    candidates = None if n_scores == n_classes else xp.zeros(scores.shape[1:], np.int32)

    def score_queries(backend: Backend, neighbors: VotingNeighbors) -> None:
        """Fill in every voter's scores for the patterns whose neighbours these are."""
        for block in backend.block_slices(len(neighbors.queries), ridge.row_bytes):
            patterns = neighbors.queries[block]
            neighbor_labels = labels.take(neighbors.rows[block])
            by_voter = [
                _vote_fractions(neighbor_labels, neighbors.weights[block], n_classes),
                xp.maximum(ridge.predict_left_out(backend, patterns), 0),
                *(backend.asarray(probabilities[patterns]) for probabilities in user_voters),
            ]
            if candidates is not None:
                # The voters choose the candidates together. Class `n_classes` stands for the rest.
                likeliest = xp.argpartition(-sum(by_voter), n_scores - 1, axis=1)[:, : n_scores - 1]
                likeliest = xp.sort(likeliest, axis=1)
                candidates[:-1, patterns] = likeliest.T
                candidates[-1, patterns] = n_classes
                by_voter = [keep_candidates(probabilities, likeliest) for probabilities in by_voter]
            for voter, probabilities in enumerate(by_voter):
                scores[voter][:, patterns] = xp.log(probabilities + smoothing[voter]).T

    rank_weights = _rank_weights(settings, int(dataset.n_observations.sum()))
    neighborhoods.vote(score_queries, dataset.n_observations, rank_weights)
    # A pattern that only copies another's values has no observations, and takes that one's scores.
    unobserved = np.flatnonzero(dataset.n_observations == 0)
    if len(unobserved):
        representatives = dataset.representative[unobserved]
        scores[..., unobserved] = scores[..., representatives]
        if candidates is not None:
            candidates[..., unobserved] = candidates[..., representatives]
    return ClassScores(scores, candidates)


def keep_candidates(probabilities: Array, candidates: Array) -> Array:
    """Each row's probabilities of its candidates, and then the highest of any other class.

    Both arrays have a row for each pattern. This overwrites `probabilities`.
    """
    xp = namespace(probabilities)
    rows = xp.arange(len(probabilities))[:, None]
    kept = probabilities[rows, candidates]
    probabilities[rows, candidates] = 0
    return xp.hstack([kept, probabilities.max(axis=1, keepdims=True)])


def user_probabilities(
    dataset: AuditDataset, hints: Hints, settings: AuditSettings, rng: Random
) -> list[Floats]:
    """An array (n_patterns, n_classes) for each voter that the user gave."""
    space = dataset.space
    by_voter = []
    if hints.estimator is not None:
        by_voter.append(
            _cross_val_predict(dataset, clone_with_seed(hints.estimator, rng), settings, rng)
        )
    if hints.probabilities is not None:
        # Average over each pattern's rows, and put the classes in the dataset's order.
        rows = np.arange(len(space.pattern))
        mean_by_pattern = sparse.csr_array((1 / space.counts[space.pattern], (space.pattern, rows)))
        by_voter.append((mean_by_pattern @ hints.probabilities)[:, dataset.target.code_by_label])
    return by_voter


def _rank_weights(settings: AuditSettings, n_rows: int) -> Floats:
    """The weight of the nearest neighbour's vote, then of the second nearest's, and so on.

    It blends votes with several values of k. Each spreads its weight evenly over the k nearest.
    """
    ranks = np.arange(min(settings.neighbors, n_rows))
    votes = [(min(k, len(ranks)), weight) for k, weight in settings.neighbor_votes]
    return np.sum([weight / k * (ranks < k) for k, weight in votes], axis=0)


def _vote_fractions(labels: Array, weights: Array, n_classes: int) -> Array:
    """Each class's fraction of the vote, from the neighbours' labels and weights (n_rows, k)."""
    xp = namespace(labels)
    n_rows = len(labels)
    flat_indices = labels + n_classes * xp.arange(n_rows)[:, None]
    votes = xp.bincount(flat_indices.ravel(), weights.ravel(), n_rows * n_classes)
    return votes.reshape(n_rows, n_classes) / xp.maximum(weights.sum(axis=1, keepdims=True), 1e-300)


def _cross_val_predict(
    dataset: AuditDataset, estimator: Any, settings: AuditSettings, rng: Random
) -> Floats:
    """A scikit-learn classifier's out-of-fold probabilities. Equal rows stay in one fold."""
    space = dataset.space
    table = dataset.to_table(np.arange(len(dataset)))
    X = space.backend.materialize(table.features(space.scaling), for_host=True)
    splits = cross_validation_splits(dataset.labels, table.groups, settings.estimator_folds, rng)
    # Not every estimator takes sample weights, so a pattern is repeated for each observation.
    splits = [
        Split(np.repeat(train, dataset.n_observations[train]), test) for train, test in splits
    ]
    class_names = dataset.target.classes[dataset.target.code_by_label]
    results = space.backend.map_on_host(
        _fit_and_predict, splits, estimator, X, dataset.labels, class_names, description="Training"
    )
    probabilities = np.empty((len(dataset), dataset.n_classes))
    for split, fold_probabilities in zip(splits, results, strict=True):
        probabilities[split.test] = fold_probabilities
    return probabilities


def _fit_and_predict(
    split: Split, estimator: Any, X: Floats, labels: Indices, class_names: NDArray
) -> Floats:
    """The test rows' probabilities; all 0 if the training rows have fewer than two classes.

    The estimator is given the user's own labels, which a parameter like `class_weight` may name.
    """
    train, test = split
    probabilities = np.zeros((len(test), len(class_names)))
    if len(train) and np.ptp(labels[train]):
        model = clone(estimator).fit(X[train], class_names[labels[train]])
        column_of = {name: column for column, name in enumerate(class_names.tolist())}
        columns = [column_of[name] for name in model.classes_.tolist()]
        probabilities[:, columns] = model.predict_proba(X[test])
    return probabilities

"""Boosted trees as one of the *voters*, the models that predict each row's class for the audit.

Unlike the distance-based voters, trees can use missing values, exact values and dates, and they
ignore irrelevant columns. They are also the slowest, so they vote only if a *pilot*, a quick model
on one fold of a small sample, improves on the others.

Scores are for *patterns*, the distinct pairs of row values and label. With many classes, a pattern
has scores only for its likeliest few, its *candidates*, and one for all the others.
"""

from typing import NamedTuple, Self

import numpy as np

from gpucx.auditing.dataset import AuditDataset
from gpucx.auditing.settings import AuditSettings
from gpucx.auditing.tree_folds import TreeFolds
from gpucx.auditing.voters import keep_candidates
from gpucx.backends.arrays import namespace
from gpucx.backends.types import Array, Floats, Indices
from gpucx.data.sampling import Random
from gpucx.stacking import ClassScores, Stack


class TreePilot(NamedTuple):
    """A quick trial of boosted trees on one fold, which shows whether they are worth their time.

    It is fitted on the host, so a GPU can run the other voters meanwhile.
    """

    folds: TreeFolds
    test_scores: Floats  # for the first fold's test rows

    @classmethod
    def fit(cls, dataset: AuditDataset, settings: AuditSettings, rng: Random) -> Self | None:
        """Run the trial, or return None if there are too many classes or too few rows for trees."""
        if dataset.n_classes > settings.max_tree_classes or len(dataset) < settings.min_tree_rows:
            return None
        folds = _sample_folds(dataset, settings.pilot_rows, 0, settings, rng)
        return cls(folds, folds.booster.fit(folds.splits[:1], settings.pilot_trees).held_out)


def add_tree_scores(
    dataset: AuditDataset,
    scored: ClassScores,
    pilot: TreePilot | None,
    settings: AuditSettings,
    rng: Random,
) -> ClassScores:
    """Append the trees' out-of-fold scores to the other voters', if the pilot shows a gain."""
    if pilot is None or not _lowers_log_loss(pilot, dataset, scored, settings):
        return scored

    observed = np.flatnonzero(dataset.n_observations)
    folds = pilot.folds
    if len(folds.sample) < len(observed):  # a larger sample than the pilot's is possible
        folds = _sample_folds(dataset, settings.tree_rows, settings.rare_class_rows, settings, rng)
    backend = dataset.space.backend
    tree_scores = backend.xp.empty(scored.scores.shape[1:], np.float32)

    def store(patterns: Indices, scores: Array) -> None:
        candidates = None if scored.candidates is None else scored.candidates[:, patterns]
        tree_scores[:, patterns] = _log_probabilities(backend.asarray(scores), candidates, settings)

    folds.predict_out_of_fold(
        backend,
        settings.trees,
        observed,
        get_values=dataset.values_with_dates,
        store=store,
        description="Predicting with trees",
    )
    # Patterns that only copy another's values were not scored, and take that one's scores.
    tree_scores = tree_scores.take(backend.asarray(dataset.representative), axis=1)
    return _append_voter(scored, tree_scores)


def _sample_folds(
    dataset: AuditDataset, size: int, min_class_rows: int, settings: AuditSettings, rng: Random
) -> TreeFolds:
    """Draw a stratified sample of about `size` patterns, and split it into folds."""
    sample, weights = dataset.sample(size, min_class_rows, rng)
    table = dataset.to_table(sample, weights).with_dates_as_numbers()
    return TreeFolds.split(sample, table, settings.tree_folds, rng)


def _append_voter(scored: ClassScores, scores: Array) -> ClassScores:
    return scored._replace(scores=namespace(scores).concatenate([scored.scores, scores[None]]))


def _log_probabilities(scores: Array, candidates: Array | None, settings: AuditSettings) -> Array:
    """Turn the trees' logits (n_rows, n_classes) into smoothed log probabilities, transposed."""
    xp = namespace(scores)
    probabilities = xp.exp(scores - scores.max(axis=1, keepdims=True))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    if candidates is not None:
        probabilities = keep_candidates(probabilities, candidates[:-1].T)
    return xp.log(probabilities + settings.vote_smoothing).T


def _lowers_log_loss(
    pilot: TreePilot, dataset: AuditDataset, scored: ClassScores, settings: AuditSettings
) -> bool:
    """Whether stacking the pilot with the other voters fits its test rows clearly better."""
    backend = dataset.space.backend
    patterns = pilot.folds.sample[pilot.folds.splits[0].test]
    others = scored.take(patterns)
    trees = _log_probabilities(backend.asarray(pilot.test_scores), others.candidates, settings)
    one_hot = others.one_hot(backend.asarray(dataset.labels[patterns]), dataset.n_classes)
    likelihoods = one_hot + settings.pilot_label_smoothing
    weights = backend.asarray(dataset.n_observations[patterns].astype(np.float64))

    def log_loss(voters: ClassScores) -> float:
        stack = Stack.uniform(voters, dataset.n_classes).fitted(voters, likelihoods, weights)
        return float((stack.log_losses(voters, likelihoods) * weights).sum())

    without_trees = log_loss(others)
    with_trees = log_loss(_append_voter(others, trees))
    return without_trees - with_trees > settings.min_tree_gain * without_trees

"""The classifiers that vote in the classifier filters."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import clone

from gpucx.backends import Backend
from gpucx.backends.protocol import Floats, GroupMask, Indices, Queries
from gpucx.filters import tree
from gpucx.filters.base import Sample
from gpucx.filters.pruning import prune
from gpucx.filters.votes import Ballots

Predictions: TypeAlias = tuple[Indices, Floats]  # a label for each test row, and how sure it is


class Split(NamedTuple):
    """Rows to learn from and rows to predict. They may overlap."""

    train: Indices
    test: Indices


class Learner(ABC):
    """A classifier that is trained afresh on each split."""

    @abstractmethod
    def predict(self, backend: Backend, sample: Sample, splits: list[Split]) -> list[Predictions]:
        """The predictions for each split's test rows."""


@dataclass(frozen=True)
class Nearest(Learner):
    """The plurality label of the k nearest training rows, other than the row itself."""

    k: int

    def predict(self, backend: Backend, sample: Sample, splits: list[Split]) -> list[Predictions]:
        index, predictions = backend.index(sample.rows, "euclidean"), []
        for train, test in splits:
            known = GroupMask(np.bincount(train, minlength=len(sample)), np.ones_like(test), True)
            k = max(1, min(self.k, len(train) - 1))
            found = index.nearest(Queries(test, mask=known), k)
            ballots = Ballots.of(found, sample.codes)
            labels = ballots.tally(sample.codes[test]).leader
            agreeing = ballots.confidence * (ballots.labels == labels[:, None])
            predictions.append((labels, agreeing.mean(axis=1)))
        return predictions


class HostLearner(Learner):
    """A classifier that runs on the host, with its splits side by side."""

    def predict(self, backend: Backend, sample: Sample, splits: list[Split]) -> list[Predictions]:
        return list(backend.map(_predict_split, splits, self, sample, description="Training"))

    @abstractmethod
    def predict_split(self, sample: Sample, train: Indices, test: Indices) -> Predictions:
        """Learn from rows of at least two classes, and predict."""


@dataclass(frozen=True)
class C45(HostLearner):
    """A pruned C4.5 tree. The lower the confidence, the harder it is pruned."""

    confidence: float = 0.25

    def predict_split(self, sample: Sample, train: Indices, test: Indices) -> Predictions:
        grown = tree.grow(sample.columns, sample.ranking, sample.codes, train)
        prune(grown, sample.rows, sample.codes, train, self.confidence)
        return tree.predict(grown, sample.rows, test)


class Discriminant(HostLearner):
    """Linear discriminant analysis, with a slight ridge so that any covariance will do."""

    RIDGE = 1e-4  # as a share of each column's variance

    def predict_split(self, sample: Sample, train: Indices, test: Indices) -> Predictions:
        present, codes, sizes = np.unique(
            sample.codes[train], return_inverse=True, return_counts=True
        )
        rows = sample.rows[train]
        center, spread = rows.mean(axis=0), np.where(np.ptp(rows, axis=0), rows.std(axis=0), np.inf)
        rows = (rows - center) / spread
        means = np.column_stack([np.bincount(codes, column) for column in rows.T]) / sizes[:, None]
        residuals = (rows - means[codes]) / np.sqrt(max(1, len(rows) - len(present)))
        if rows.shape[1] <= len(rows):
            weights = self._solve(residuals.T @ residuals, means.T)
        else:  # Woodbury's identity, so that a wide table needs no d x d matrix
            explained = residuals.T @ self._solve(residuals @ residuals.T, residuals @ means.T)
            weights = (means.T - explained) / self.RIDGE
        scores = (sample.rows[test] - center) / spread @ weights
        scores += np.log(sizes) - (means * weights.T).sum(axis=1) / 2
        return present[scores.argmax(axis=1)], softmax(scores, axis=1).max(axis=1)

    def _solve(self, scatter: Floats, targets: Floats) -> NDArray:
        return np.linalg.solve(scatter + self.RIDGE * np.eye(len(scatter)), targets)


@dataclass(frozen=True)
class Estimator(HostLearner):
    """Any scikit-learn classifier."""

    template: Any
    named: bool = True  # it sees the user's labels, which its class weights or priors refer to

    def predict_split(self, sample: Sample, train: Indices, test: Indices) -> Predictions:
        names = sample.classes if self.named else np.arange(len(sample.classes))
        model = clone(self.template).fit(sample.rows[train], names[sample.codes[train]])
        rows, order = sample.rows[test], names.argsort()
        labels = order[np.searchsorted(names, model.predict(rows), sorter=order)]
        if hasattr(model, "predict_proba"):
            return labels, model.predict_proba(rows).max(axis=1)
        return labels, np.ones(len(test))


def learner_for(estimator: Any, default: Learner, rng: np.random.Generator) -> Learner:
    """The user's estimator, seeded wherever they left it unseeded, or else the default."""
    if estimator is None:
        return default
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise ValueError(f"An estimator must be a scikit-learn classifier, not {estimator!r}.")
    template = clone(estimator)
    for name, value in template.get_params().items():
        if name.endswith("random_state") and value is None:
            template.set_params(**{name: int(rng.integers(2**31))})
    return Estimator(template)


def panel_for(
    estimators: Sequence[Any] | None, defaults: list[Learner], rng: np.random.Generator
) -> list[Learner]:
    """The user's estimators, or else the defaults."""
    if estimators is None:
        return defaults
    if not isinstance(estimators, list | tuple) or not estimators or None in estimators:
        raise ValueError(f"estimators must be a list of classifiers, not {estimators!r}.")
    return [learner_for(estimator, defaults[0], rng) for estimator in estimators]


def as_ballots(voters: Sequence[Predictions]) -> Ballots:
    """Several predictions of the same rows, side by side."""
    labels, confidence = zip(*voters, strict=True)
    return Ballots(np.column_stack(labels), np.column_stack(confidence))


def _predict_split(_: Backend, split: Split, learner: HostLearner, sample: Sample) -> Predictions:
    labels = sample.codes[split.train]
    if (labels == labels[0]).all():
        return np.full(len(split.test), labels[0]), np.ones(len(split.test))
    return learner.predict_split(sample, *split)

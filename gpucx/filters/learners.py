"""The classifiers that vote in the classifier filters."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import clone

from gpucx._utils.caching import cached_result
from gpucx._utils.memory import require_memory_to_build
from gpucx.backends.protocol import Floats, Indices
from gpucx.backends.threads import check_cancelled
from gpucx.data.sampling import Split
from gpucx.filters import tree
from gpucx.filters.pruning import prune
from gpucx.filters.votes import Ballots, Poll
from gpucx.geometry.space import Space

LabelsAndConfidence: TypeAlias = tuple[
    Indices, Floats
]  # a label for each test row, and how sure it is


@dataclass(frozen=True)
class Examples:
    """A table as the classifiers on the host see it."""

    rows: Floats
    labels: Indices
    classes: NDArray


class Learner(ABC):
    """A classifier that is trained afresh on each split."""

    @abstractmethod
    def predict(self, space: Space, splits: list[Split]) -> list[LabelsAndConfidence]:
        """The predictions for each split's test rows."""


@dataclass(frozen=True)
class KNN(Learner):
    """The plurality label of the k nearest training rows, other than the row itself."""

    k: int

    def predict(self, space: Space, splits: list[Split]) -> list[LabelsAndConfidence]:
        space.pool.lists(2 * self.k + 6)  # one search serves every split
        return [self._predict_split(space, *split) for split in splits]

    def _predict_split(self, space: Space, train: Indices, test: Indices) -> LabelsAndConfidence:
        pool = space.pool.among(np.bincount(space.pattern[train], minlength=len(space.counts)))
        labels, confidence = np.empty_like(test), np.empty(len(test))
        trained_on = np.isin(test, train, kind="table")
        for own_row in np.unique(trained_on):
            rows = trained_on == own_row
            patterns = space.pattern[test[rows]]
            asked = np.unique(patterns)
            poll = Poll.of(space, pool.member_links(asked, self.k, pool.counts[asked] - own_row))
            support = np.where(poll.counted.outvoted, poll.weighted.rival, poll.weighted.own)
            labels[rows], confidence[rows] = (
                poll.counted.leader[patterns],
                support[patterns] / self.k,
            )
        return labels, confidence


class HostLearner(Learner):
    """A classifier that runs on the host, with its splits side by side."""

    def predict(self, space: Space, splits: list[Split]) -> list[LabelsAndConfidence]:
        table = space.table
        examples = Examples(_features(space), table.labels, table.classes)
        shared = self, examples, *self.prepare(space)
        return list(
            space.backend.map_on_host(_predict_split, splits, *shared, description="Training")
        )

    def prepare(self, space: Space) -> tuple:
        """Whatever else every `predict_split` needs."""
        return ()

    @abstractmethod
    def predict_split(
        self, examples: Examples, split: Split, *prepared: Any
    ) -> LabelsAndConfidence:
        """Learn from rows of at least two classes, and predict."""


@dataclass(frozen=True)
class C45(HostLearner):
    """A pruned C4.5 tree. The lower the confidence, the harder it is pruned."""

    confidence: float = 0.25

    def prepare(self, space: Space) -> tuple:
        return _ranked_columns(space)

    def predict_split(
        self, examples: Examples, split: Split, *prepared: Any
    ) -> LabelsAndConfidence:
        columns, ranking = prepared
        grown = tree.grow(columns, ranking, examples.labels, split.train)
        prune(grown, examples.rows, examples.labels, split.train, self.confidence)
        return tree.predict(grown, examples.rows, split.test)


class Discriminant(HostLearner):
    """Linear discriminant analysis, with a slight ridge so that any covariance will do."""

    RIDGE = 1e-4  # as a share of each column's variance

    def predict_split(
        self, examples: Examples, split: Split, *prepared: Any
    ) -> LabelsAndConfidence:
        train, test = split
        present, codes, sizes = np.unique(
            examples.labels[train], return_inverse=True, return_counts=True
        )
        rows = examples.rows[train]
        center, spread = rows.mean(axis=0), np.where(np.ptp(rows, axis=0), rows.std(axis=0), np.inf)
        rows -= center
        rows /= spread
        means = np.column_stack([np.bincount(codes, column) for column in rows.T]) / sizes[:, None]
        residuals = np.subtract(rows, means[codes], out=rows)
        residuals /= np.sqrt(max(1, len(rows) - len(present)))
        if rows.shape[1] <= len(rows):
            weights = self._solve(residuals.T @ residuals, means.T)
        else:  # Woodbury's identity, so that a wide table needs no d x d matrix
            explained = residuals.T @ self._solve(residuals @ residuals.T, residuals @ means.T)
            weights = (means.T - explained) / self.RIDGE
        scores = (examples.rows[test] - center) / spread @ weights
        scores += np.log(sizes) - (means * weights.T).sum(axis=1) / 2
        return present[scores.argmax(axis=1)], softmax(scores, axis=1).max(axis=1)

    def _solve(self, scatter: Floats, targets: Floats) -> NDArray:
        scatter[np.diag_indices_from(scatter)] += self.RIDGE
        return np.linalg.solve(scatter, targets)


@dataclass(frozen=True)
class Estimator(HostLearner):
    """Any scikit-learn classifier."""

    template: Any
    named: bool = True  # it sees the user's labels, which its class weights or priors refer to

    def predict_split(
        self, examples: Examples, split: Split, *prepared: Any
    ) -> LabelsAndConfidence:
        train, test = split
        names = examples.classes if self.named else np.arange(len(examples.classes))
        model = clone(self.template).fit(examples.rows[train], names[examples.labels[train]])
        rows, order = examples.rows[test], names.argsort()
        labels = order[np.searchsorted(names, model.predict(rows), sorter=order)]
        if hasattr(model, "predict_proba"):
            return labels, model.predict_proba(rows).max(axis=1)
        return labels, np.ones(len(test))


def learner_for(estimator: Any, default: Learner, rng: np.random.Generator) -> Learner:
    """The user's estimator, `seeded`, or else the default."""
    if estimator is None:
        return default
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise ValueError(f"An estimator must be a scikit-learn classifier, not {estimator!r}.")
    return Estimator(seeded(estimator, rng))


def seeded(estimator: Any, rng: np.random.Generator) -> Any:
    """A copy of an estimator, with a seed wherever it had none."""
    template = clone(estimator)
    for name, value in template.get_params().items():
        if name.endswith("random_state") and value is None:
            template.set_params(**{name: int(rng.integers(2**31))})
    return template


def learners_for(
    estimators: Sequence[Any] | None, defaults: list[Learner], rng: np.random.Generator
) -> list[Learner]:
    """The user's estimators, or else the defaults."""
    if estimators is None:
        return defaults
    if not isinstance(estimators, list | tuple) or not estimators or None in estimators:
        raise ValueError(f"estimators must be a list of classifiers, not {estimators!r}.")
    return [learner_for(estimator, defaults[0], rng) for estimator in estimators]


def as_ballots(voters: Sequence[LabelsAndConfidence]) -> Ballots:
    """Several predictions of the same rows, side by side."""
    labels, confidence = zip(*voters, strict=True)
    return Ballots(np.column_stack(labels), np.column_stack(confidence))


@cached_result
def _features(space: Space) -> Floats:
    """The encoded rows, on the host where these learners run."""
    rows = space.table.features(space.scaling)
    if rows.shape[1] > space.table.width:
        what = "X with its categories spelled out"
        require_memory_to_build(rows.shape, what, backend=space.backend)
    return space.backend.computed(rows, for_host=True)


@cached_result
def _ranked_columns(space: Space) -> tuple[Floats, NDArray[np.int32]]:
    """The columns (d, n), and the rows in ascending order of each."""
    columns = np.ascontiguousarray(_features(space).T)
    ranking = np.empty(columns.shape, dtype=np.int32)
    for order, column in zip(ranking, columns, strict=True):
        check_cancelled()
        order[:] = column.argsort()
    return columns, ranking


def _predict_split(
    split: Split, learner: HostLearner, examples: Examples, *prepared: Any
) -> LabelsAndConfidence:
    labels = examples.labels[split.train]
    if (labels == labels[0]).all():
        return np.full(len(split.test), labels[0]), np.ones(len(split.test))
    return learner.predict_split(examples, split, *prepared)

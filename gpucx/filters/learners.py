"""The classifiers that vote in the classifier-based filters.

A `Learner` is trained on each of several train/test splits of one table, and predicts the test
rows. It gets all the splits at once, so that they can share work: one neighbour search for `KNN`,
and one sort of the columns for `C45`.
"""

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
from gpucx.backends.threads import check_cancelled
from gpucx.backends.types import Floats, Indices
from gpucx.data.sampling import Split
from gpucx.filters import tree
from gpucx.filters.pruning import prune
from gpucx.filters.settings import DEFAULT_SETTINGS
from gpucx.filters.votes import ClassifierVotes, Poll
from gpucx.geometry.space import Space

# The predicted label of each test row, and the confidence in it, from 0 to 1.
LabelsAndConfidence: TypeAlias = tuple[Indices, Floats]


@dataclass(frozen=True)
class HostData:
    """A table as NumPy arrays, for the classifiers that run on the CPU."""

    X: Floats
    labels: Indices  # indices into `classes`
    classes: NDArray  # the user's labels


class Learner(ABC):
    """A classifier that is trained anew on each split."""

    @abstractmethod
    def predict(self, space: Space, splits: list[Split]) -> list[LabelsAndConfidence]:
        """The predictions for each split's test rows."""


@dataclass(frozen=True)
class KNN(Learner):
    """The most frequent label of the k nearest training rows, not counting the row itself."""

    k: int

    def predict(self, space: Space, splits: list[Split]) -> list[LabelsAndConfidence]:
        # Lists this long still have k training rows after most splits, so one search serves all.
        space.pool.neighbor_lists(2 * self.k + 6)
        return [self._predict_split(space, *split) for split in splits]

    def _predict_split(self, space: Space, train: Indices, test: Indices) -> LabelsAndConfidence:
        """Count the votes once for each *pattern*: a set of rows with equal values and label."""
        pool = space.pool_of_rows(train)  # the shared search, limited to the training rows
        labels = np.empty_like(test)
        confidence = np.empty(len(test))
        # A test row that is also a training row must not vote on itself, though its duplicates do.
        # Such rows have one voting copy fewer, so they are handled apart from the others.
        in_train = np.isin(test, train, kind="table")
        for is_training_row in np.unique(in_train):
            selected = in_train == is_training_row
            patterns = space.pattern[test[selected]]
            queries = np.unique(patterns)
            voting_copies = pool.counts[queries] - is_training_row
            counted, weighted = Poll.of(space, pool.member_links(queries, self.k, voting_copies))
            winning_weight = np.where(counted.outvoted, weighted.best_other, weighted.own)
            labels[selected] = counted.winner[patterns]
            confidence[selected] = winning_weight[patterns] / self.k
        return labels, confidence


class HostLearner(Learner):
    """A classifier that runs on the CPU under any backend, with the splits in parallel."""

    def predict(self, space: Space, splits: list[Split]) -> list[LabelsAndConfidence]:
        data = HostData(_host_features(space), space.table.labels, space.table.classes)
        predictions = space.backend.map_on_host(
            _fit_and_predict, splits, self, data, *self.prepare(space), description="Training"
        )
        return list(predictions)

    def prepare(self, space: Space) -> tuple:
        """Extra arguments for `predict_split`, computed once for all the splits."""
        return ()

    @abstractmethod
    def predict_split(self, data: HostData, split: Split, *prepared: Any) -> LabelsAndConfidence:
        """Fit the training rows, which have at least two classes, and predict the test rows."""


@dataclass(frozen=True)
class C45(HostLearner):
    """A pruned C4.5 tree. The lower the confidence, the more it is pruned."""

    confidence: float = DEFAULT_SETTINGS.tree_confidence
    values_per_call: int = tree.VALUES_PER_CALL

    def prepare(self, space: Space) -> tuple:
        return _columns_and_sort_order(space)

    def predict_split(self, data: HostData, split: Split, *prepared: Any) -> LabelsAndConfidence:
        columns, sorted_rows = prepared
        nodes = tree.grow(columns, sorted_rows, data.labels, split.train, self.values_per_call)
        prune(nodes, data.X, data.labels, split.train, self.confidence, self.values_per_call)
        return tree.predict(nodes, data.X, split.test)


@dataclass(frozen=True)
class LinearDiscriminant(HostLearner):
    """Linear discriminant analysis, with a small ridge so that the covariance may be singular."""

    ridge: float = DEFAULT_SETTINGS.discriminant_ridge

    def predict_split(self, data: HostData, split: Split, *prepared: Any) -> LabelsAndConfidence:
        train, test = split
        classes, labels, class_sizes = np.unique(
            data.labels[train], return_inverse=True, return_counts=True
        )
        X = data.X[train]
        center = X.mean(axis=0)
        scale = np.where(np.ptp(X, axis=0), X.std(axis=0), np.inf)  # a constant column becomes 0
        X -= center
        X /= scale
        class_sums = np.column_stack([np.bincount(labels, column) for column in X.T])
        means = class_sums / class_sizes[:, None]

        # Scaled so that ``residuals.T @ residuals`` is the pooled covariance.
        residuals = np.subtract(X, means[labels], out=X)
        residuals /= np.sqrt(max(1, len(train) - len(classes)))
        if residuals.shape[1] <= len(residuals):
            weights = self._solve_with_ridge(residuals.T @ residuals, means.T)
        else:
            # Woodbury's identity, so that a wide table needs no (n_columns, n_columns) matrix.
            dual = self._solve_with_ridge(residuals @ residuals.T, residuals @ means.T)
            weights = (means.T - residuals.T @ dual) / self.ridge

        scores = (data.X[test] - center) / scale @ weights
        scores += np.log(class_sizes) - (means * weights.T).sum(axis=1) / 2
        return classes[scores.argmax(axis=1)], softmax(scores, axis=1).max(axis=1)

    def _solve_with_ridge(self, matrix: Floats, targets: Floats) -> NDArray:
        matrix[np.diag_indices_from(matrix)] += self.ridge
        return np.linalg.solve(matrix, targets)


@dataclass(frozen=True)
class SklearnLearner(HostLearner):
    """Any scikit-learn classifier, cloned for each split."""

    estimator: Any
    # Fit on the user's labels, not on class indices, since class weights or priors may name them.
    uses_user_labels: bool = True

    def predict_split(self, data: HostData, split: Split, *prepared: Any) -> LabelsAndConfidence:
        train, test = split
        names = data.classes if self.uses_user_labels else np.arange(len(data.classes))
        model = clone(self.estimator).fit(data.X[train], names[data.labels[train]])
        X_test = data.X[test]
        # Turn the predicted names back into class indices.
        name_order = names.argsort()
        labels = name_order[np.searchsorted(names, model.predict(X_test), sorter=name_order)]
        if hasattr(model, "predict_proba"):
            return labels, model.predict_proba(X_test).max(axis=1)
        return labels, np.ones(len(test))


def make_learner(estimator: Any, default: Learner, rng: np.random.Generator) -> Learner:
    """Validate, seed and wrap the user's estimator. If it is None, return the default."""
    if estimator is None:
        return default
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise ValueError(f"An estimator must be a scikit-learn classifier, not {estimator!r}.")
    return SklearnLearner(clone_with_seed(estimator, rng))


def make_learners(
    estimators: Sequence[Any] | None, defaults: list[Learner], rng: np.random.Generator
) -> list[Learner]:
    """Validate, seed and wrap the user's list of estimators. If it is None, return the defaults."""
    if estimators is None:
        return defaults
    if not isinstance(estimators, list | tuple) or not estimators or None in estimators:
        raise ValueError(f"estimators must be a list of classifiers, not {estimators!r}.")
    return [make_learner(estimator, defaults[0], rng) for estimator in estimators]


def clone_with_seed(estimator: Any, rng: np.random.Generator) -> Any:
    """A clone in which every `random_state` that was None, nested ones too, is drawn from `rng`."""
    copy = clone(estimator)
    for name, value in copy.get_params().items():
        if name.endswith("random_state") and value is None:
            copy.set_params(**{name: int(rng.integers(2**31))})
    return copy


def stack_predictions(predictions: Sequence[LabelsAndConfidence]) -> ClassifierVotes:
    """Several predictions of the same rows, with a column for each."""
    labels, confidence = zip(*predictions, strict=True)
    return ClassifierVotes(np.column_stack(labels), np.column_stack(confidence))


@cached_result
def _host_features(space: Space) -> Floats:
    """The table as a scaled numeric matrix, with its categories encoded, in a NumPy array."""
    features = space.table.features(space.scaling)
    if features.shape[1] > space.table.n_columns:
        what = "X with its categories one-hot encoded"
        require_memory_to_build(features.shape, what, backend=space.backend)
    return space.backend.materialize(features, for_host=True)


@cached_result
def _columns_and_sort_order(space: Space) -> tuple[Floats, NDArray[np.int32]]:
    """The features as (n_columns, n_rows), and the argsort of each column."""
    columns = np.ascontiguousarray(_host_features(space).T)
    sorted_rows = np.empty(columns.shape, dtype=np.int32)
    for order, column in zip(sorted_rows, columns, strict=True):
        check_cancelled()
        order[:] = column.argsort()
    return columns, sorted_rows


def _fit_and_predict(
    split: Split, learner: HostLearner, data: HostData, *prepared: Any
) -> LabelsAndConfidence:
    """Run a learner on one split. Many cannot fit a single class, so then predict that class."""
    labels = data.labels[split.train]
    if (labels == labels[0]).all():
        return np.full(len(split.test), labels[0]), np.ones(len(split.test))
    return learner.predict_split(data, split, *prepared)

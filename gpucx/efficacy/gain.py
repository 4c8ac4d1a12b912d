"""Measure by cross-validation how much a noise filter improves a 1-NN classifier.

In each fold, 1-NN is scored twice: with all the training rows, and with those that the filter
keeps. One neighbour search of the whole table serves every fold, for the filter and the classifier.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.stats import rankdata, wilcoxon
from sklearn.base import clone

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.types import Floats, Indices
from gpucx.data.sampling import check_random_state, stratified_folds
from gpucx.data.table import Table
from gpucx.data.validation import check_count
from gpucx.efficacy.settings import DEFAULT_SETTINGS, EfficacySettings
from gpucx.filters import FILTERS, NoiseFilter
from gpucx.filters.base import check_protect, fit_on_space
from gpucx.geometry.points import check_metric
from gpucx.geometry.space import Space
from gpucx.progress import track

# Lists this long seldom run out after a test fold and the filtered rows are taken from them. It
# affects only speed.
_SHARED_SEARCH_NEIGHBORS = 16


@dataclass(frozen=True, eq=False)
class Gain:
    """The effect of a filter on the balanced accuracy of 1-NN.

    Attributes
    ----------
    gain : float
        The mean score with the filter, minus the mean score without.
    p_value : float
        Of the two-sided Wilcoxon signed-rank test over the folds; 1 if no fold changed. Folds
        share training rows, so read it as a guide, not a guarantee.
    helps : bool
        Whether the test favours the filter at the 0.1 level.
    unfiltered, filtered : ndarray
        Each fold's score.
    backend : str
        Where it ran.
    """

    gain: float
    p_value: float
    helps: bool
    unfiltered: Floats = field(repr=False)
    filtered: Floats = field(repr=False)
    backend: str


def measure(
    X: Any,
    y: Any,
    filter: NoiseFilter | str,
    *,
    folds: int = DEFAULT_SETTINGS.folds,
    repeats: int = DEFAULT_SETTINGS.repeats,
    random_state: Any = 0,
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> Gain:
    """Measure what filtering the training rows does for 1-NN.

    The filter sees only the training folds, and every test row is scored. Columns are scaled once,
    as the filter's `scale` says, so that one search under its `metric` serves all the folds.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n, d)
        The features. It may have nominal columns and missing values.
    y : array-like of shape (n,)
        The labels, of two classes or more.
    filter : NoiseFilter or str
        A filter from `gpucx.filters`, which is not modified, or its name.
    folds, repeats : int
        The number of stratified folds, and how many times the cross-validation is repeated.
    random_state : int, Generator or None
        Seeds the folds.
    backend : {"auto", "cpu", "cuda"} or Backend
        Where the neighbour searches run. It overrides the filter's own backend.
    verbose : bool
        Whether to show progress.

    Returns
    -------
    Gain

    References
    ----------
    Sáez, Luengo and Herrera (2013), Predicting noise filtering efficacy with data complexity
    measures for nearest neighbor classification.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from gpucx.data import add_label_noise
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> result = measure(X, add_label_noise(y, 0.2, random_state=0), "ENN")
    >>> result.helps, result.gain > 0.03
    (True, True)
    """
    if not isinstance(filter, NoiseFilter):
        if not isinstance(filter, str) or filter not in FILTERS:
            raise ValueError(
                f"filter must be a filter from gpucx.filters or its name, not {filter!r}. The "
                f"names are {', '.join(FILTERS)}."
            )
        filter = FILTERS[filter]()
    table = Table.from_input(X, y).drop_unused_columns().to_dense(backend)
    metric = check_metric(filter.metric)
    test_folds = draw_test_folds(table.labels, folds, repeats, check_random_state(random_state))

    def job(backend: Backend) -> Gain:
        return GainEstimator(Space(backend, table, metric, filter.scale), test_folds).gain(filter)

    return run_on(backend, job, work=table.search_cost, verbose=verbose)


def draw_test_folds(
    labels: Indices, folds: int, repeats: int, rng: np.random.Generator
) -> list[Indices]:
    """The test rows of every fold of a repeated stratified cross-validation."""
    check_count(folds, "folds", 2, len(labels))
    repeats = check_count(repeats, "repeats")
    assignments = [stratified_folds(labels, folds, rng) for _ in range(repeats)]
    return [np.flatnonzero(assigned == fold) for assigned in assignments for fold in range(folds)]


class GainEstimator:
    """Measures the gains of any number of filters on one table, with the same folds and search."""

    def __init__(
        self, space: Space, test_folds: list[Indices], settings: EfficacySettings = DEFAULT_SETTINGS
    ) -> None:
        self._space = space
        self._table = space.table
        self._test_folds = test_folds
        self._settings = settings
        space.pool.neighbor_lists(_SHARED_SEARCH_NEIGHBORS)  # cached, for all the folds to use
        labels = space.table.labels
        self._unfiltered_scores = np.array(
            [self._score(self._training_rows(test), labels, test) for test in test_folds]
        )

    def gain(self, filter: NoiseFilter) -> Gain:
        """Cross-validate one filter, and test whether it changes the scores."""
        protected = check_protect(filter.protect, self._table.target.present_classes)
        filter = clone(filter)
        folds = track(self._test_folds, len(self._test_folds), "Folds")
        scores = np.array([self._filtered_score(filter, protected, test) for test in folds])

        # Rounded, so that equal changes tie in the test's ranking.
        changes = np.round(scores - self._unfiltered_scores, 12)
        p_value = float(wilcoxon(changes).pvalue) if changes.any() else 1.0
        # The test is two-sided, so the sum of the signed ranks gives the direction.
        nonzero = changes[changes != 0]
        is_improvement = bool(np.sign(nonzero) @ rankdata(np.abs(nonzero)) > 0)
        return Gain(
            gain=float(changes.mean()),
            p_value=p_value,
            helps=p_value < self._settings.significance_level and is_improvement,
            unfiltered=self._unfiltered_scores,
            filtered=scores,
            backend=self._space.backend.name,
        )

    def _training_rows(self, test: Indices) -> Indices:
        return np.delete(np.arange(len(self._table)), test)

    def _filtered_score(self, filter: NoiseFilter, protected: list, test: Indices) -> float:
        """Filter one fold's training rows, apply any new labels, and score the result."""
        train = self._training_rows(test)
        labels = self._table.labels.copy()
        if np.ptp(labels[train]):  # a filter needs at least two classes
            training_space = self._space.take(train)
            # A rare class can be missing from a fold, and the filter rejects an unknown label.
            training_classes = training_space.table.classes.tolist()
            filter.protect = [label for label in protected if label in training_classes]
            fit_on_space(filter, training_space)
            class_indices = {label: i for i, label in enumerate(self._table.classes.tolist())}
            for row in getattr(filter, "relabeled_indices_", []):
                labels[train[row]] = class_indices[filter.suggested_labels_[row]]
            train = train[filter.sample_indices_]
        return self._score(train, labels, test)

    def _score(self, train: Indices, new_labels: Indices, test: Indices) -> float:
        """The balanced accuracy on `test` of 1-NN trained on `train`, labelled by `new_labels`.

        Where several rows tie for nearest, a test row's credit is the share that have its label.
        The search, `pool`, works on *patterns*: sets of rows with equal values and label. Each of
        its *links* joins a test pattern to a nearest training pattern.
        """
        space = self._space
        pool = space.pool_of_rows(train)
        training_labels = space.labels.copy()
        training_labels[space.pattern[train]] = new_labels[train]  # duplicates are relabelled alike
        test_patterns = np.unique(space.pattern[test])
        credit = np.zeros(len(space.counts))
        # A test row is not in the pool, so all its duplicates among the training rows may vote.
        for links in pool.member_links(test_patterns, 1, voting_copies=pool.counts[test_patterns]):
            is_correct = training_labels[links.rows] == space.labels[links.query_of_link]
            credit[links.queries] = links.sum_by_query(links.weights * is_correct)

        y_test = self._table.labels[test]
        class_sizes = np.bincount(y_test)
        class_credit = np.bincount(y_test, credit[space.pattern[test]])
        return (class_credit[class_sizes > 0] / class_sizes[class_sizes > 0]).mean()

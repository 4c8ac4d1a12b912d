"""What a filter does for 1-NN, measured by cross-validation."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.stats import rankdata, wilcoxon
from sklearn.base import clone

from gpucx.backends import BackendLike, run_on
from gpucx.backends.protocol import Floats, Indices
from gpucx.data.sampling import check_random_state, stratified_folds
from gpucx.data.table import Table
from gpucx.data.validation import check_count, check_option
from gpucx.filters import FILTERS, NoiseFilter
from gpucx.filters.base import fit_in, protected_labels
from gpucx.geometry.points import check_metric
from gpucx.geometry.space import Space
from gpucx.progress import track

SIGNIFICANCE = 0.1
FOLDS, REPEATS = 10, 3
_LIST_DEPTH = 16


@dataclass(frozen=True, eq=False)
class Gain:
    """The effect of a filter on the balanced accuracy of 1-NN.

    Attributes
    ----------
    gain : float
        The mean score with the filter, less the mean score without.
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
    folds: int = FOLDS,
    repeats: int = REPEATS,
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
        The features. Nominal columns and missing cells are welcome.
    y : array-like of shape (n,)
        The labels, of two classes or more.
    filter : NoiseFilter or str
        A filter from `gpucx.filters`, which is not modified, or its name.
    folds, repeats : int
        Stratified folds, and how many times they are drawn afresh.
    random_state : int, Generator or None
        Seeds the folds.
    backend : {"auto", "cpu", "cuda"} or Backend
        Where the searches run, the filter's too.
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
        check_option(filter, "filter, unless it is a filter from gpucx.filters,", FILTERS)
        filter = FILTERS[filter]()
    table = Table.of(X, y).without_left_out().dense(backend)
    metric, scale = check_metric(filter.metric), filter.scale
    tests = draw_test_folds(table.labels, folds, repeats, check_random_state(random_state))
    return run_on(
        backend,
        lambda chosen: GainEstimator(Space(chosen, table, metric, scale), tests).gain(filter),
        work=table.work,
        verbose=verbose,
    )


def draw_test_folds(
    codes: Indices, folds: int, repeats: int, rng: np.random.Generator
) -> list[Indices]:
    """The test rows of every fold of every repeat."""
    check_count(folds, "folds", 2, len(codes))
    draws = [stratified_folds(codes, folds, rng) for _ in range(check_count(repeats, "repeats"))]
    return [np.flatnonzero(draw == fold) for draw in draws for fold in range(folds)]


class GainEstimator:
    """A table's space and its folds, searched once for any number of filters."""

    def __init__(self, space: Space, tests: list[Indices]) -> None:
        self._space, self._table, self._tests = space, space.table, tests
        space.pool.lists(_LIST_DEPTH)
        labels = space.table.labels
        self._unfiltered = np.array([self._score(self._train(t), labels, t) for t in tests])

    def gain(self, filter: NoiseFilter) -> Gain:
        protected = protected_labels(filter.protect, self._table.target.present_classes)
        filter = clone(filter)
        tests = track(self._tests, len(self._tests), "Folds")
        filtered = np.array([self._filtered_score(filter, protected, test) for test in tests])
        # Rounded, so that equal changes tie in the ranking.
        changes = np.round(filtered - self._unfiltered, 12)
        p_value = float(wilcoxon(changes).pvalue) if changes.any() else 1.0
        moved = changes[changes != 0]
        helps = p_value < SIGNIFICANCE and bool(np.sign(moved) @ rankdata(np.abs(moved)) > 0)
        gain = float(changes.mean())
        return Gain(gain, p_value, helps, self._unfiltered, filtered, self._space.backend.name)

    def _train(self, test: Indices) -> Indices:
        return np.delete(np.arange(len(self._table)), test)

    def _filtered_score(self, filter: NoiseFilter, protected: list, test: Indices) -> float:
        train, labels = self._train(test), self._table.labels.copy()
        if np.ptp(labels[train]):
            part = self._space.take(train)
            # A rare class can be missing from a fold, where the filter would refuse its name.
            filter.protect = [label for label in protected if label in part.table.classes.tolist()]
            fit_in(part, filter)
            numbers = {label: number for number, label in enumerate(self._table.classes.tolist())}
            for row in getattr(filter, "relabeled_indices_", []):
                labels[train[row]] = numbers[filter.suggested_labels_[row]]
            train = train[filter.sample_indices_]
        return self._score(train, labels, test)

    def _score(self, train: Indices, taught: Indices, test: Indices) -> float:
        """The mean recall of 1-NN, over the classes among the test rows."""
        space, truth = self._space, self._table.labels[test]
        pool = space.pool.among(np.bincount(space.pattern[train], minlength=len(space.counts)))
        lessons, right = space.labels.copy(), np.zeros(len(space.counts))
        lessons[space.pattern[train]] = taught[train]  # equal rows are relabelled alike
        asked = np.unique(space.pattern[test])
        for links in pool.member_links(asked, 1, pool.counts[asked]):
            agreeing = lessons[links.rows] == space.labels[links.owners]
            right[links.queries] = links.totals(links.places * agreeing)
        totals, hits = np.bincount(truth), np.bincount(truth, right[space.pattern[test]])
        return (hits[totals > 0] / totals[totals > 0]).mean()

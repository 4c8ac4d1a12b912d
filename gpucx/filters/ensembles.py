"""Filters that train classifiers on folds of the table, and remove the rows that they misclassify.

In CF and EF, a row is predicted only by classifiers that were not trained on it. In CVCF, the
classifier of every fold predicts every row.
"""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from gpucx.backends.types import Flags, Indices
from gpucx.data.sampling import Split, check_random_state, stratified_folds
from gpucx.data.validation import check_count, check_option
from gpucx.filters.base import NoiseFilter
from gpucx.filters.learners import (
    C45,
    KNN,
    Learner,
    LinearDiscriminant,
    make_learner,
    make_learners,
    stack_predictions,
)
from gpucx.filters.settings import DEFAULT_SETTINGS
from gpucx.filters.votes import ClassifierVotes, Verdict
from gpucx.geometry.space import Space

Voting: TypeAlias = Literal["consensus", "majority"]


@dataclass(repr=False, eq=False)
class CF(NoiseFilter):
    """Classification filter: remove the rows that one classifier gets wrong out of fold.

    Parameters
    ----------
    estimator : scikit-learn classifier, optional
        By default, the nearest neighbour.
    folds : int, default=10
        The number of stratified folds.
    random_state : int, Generator or None, default=0
        Seeds the folds, and the estimator if that has no seed.
    metric, scale, protect, backend, verbose
        See `NoiseFilter`, which also lists the attributes.

    References
    ----------
    Gamberger, Lavrač and Grošelj (1999). Experiments with noise filtering in a medical domain.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> len(CF(GaussianNB()).fit(*load_wine(return_X_y=True)).sample_indices_)
    173
    """

    estimator: Any = None
    folds: int = 10
    random_state: Any = 0

    def _judge(self, space: Space) -> Verdict:
        rng = check_random_state(self.random_state)
        labels = space.table.labels
        fold_of_row = draw_folds(labels, self.folds, rng)
        learner = make_learner(self.estimator, KNN(1), rng)
        return _predict_out_of_fold(space, [learner], fold_of_row).verdict(labels)


@dataclass(repr=False, eq=False)
class EF(NoiseFilter):
    """Ensemble filter: several kinds of classifier vote on each row, out of fold.

    Parameters
    ----------
    estimators : list of scikit-learn classifiers, optional
        By default a C4.5 tree, the nearest neighbour and a linear discriminant.
    folds : int, default=4
        The number of stratified folds.
    voting : {"consensus", "majority"}, default="consensus"
        Whether all the classifiers must get a row wrong, or more than half.
    random_state : int, Generator or None, default=0
        Seeds the folds, and any estimator that has no seed.
    metric, scale, protect, backend, verbose
        See `NoiseFilter`, which also lists the attributes.

    References
    ----------
    Brodley and Friedl (1999). Identifying mislabeled training data.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> y[5] = 2
    >>> int(EF().fit(X, y).noise_score_.argmax())
    5
    """

    estimators: Any = None
    folds: int = 4
    voting: Voting = "consensus"
    random_state: Any = 0

    def _judge(self, space: Space) -> Verdict:
        check_voting(self.voting)
        rng = check_random_state(self.random_state)
        labels = space.table.labels
        fold_of_row = draw_folds(labels, self.folds, rng)
        defaults = [KNN(1), C45(DEFAULT_SETTINGS.ef_tree_confidence), LinearDiscriminant()]
        learners = make_learners(self.estimators, defaults, rng)
        votes = _predict_out_of_fold(space, learners, fold_of_row)
        return votes.verdict(labels, is_misclassified(votes, labels, self.voting))


@dataclass(repr=False, eq=False)
class CVCF(NoiseFilter):
    """Cross-validated committees: one classifier per left-out fold, each voting on every row.

    Parameters
    ----------
    estimator : scikit-learn classifier, optional
        By default, a pruned C4.5 tree. One that fits its training rows exactly removes nothing.
    folds : int, default=4
        Stratified folds. The committee has one classifier for each.
    voting : {"consensus", "majority"}, default="consensus"
        Whether all the classifiers must get a row wrong, or more than half.
    random_state : int, Generator or None, default=0
        Seeds the folds, and the estimator if that has no seed.
    metric, scale, protect, backend, verbose
        See `NoiseFilter`, which also lists the attributes.

    References
    ----------
    Verbaeten and Van Assche (2003). Ensemble methods for noise elimination in classification
    problems.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> y[5] = 2
    >>> 5 in CVCF().fit(X, y).sample_indices_
    False
    """

    estimator: Any = None
    folds: int = 4
    voting: Voting = "consensus"
    random_state: Any = 0

    def _judge(self, space: Space) -> Verdict:
        check_voting(self.voting)
        rng = check_random_state(self.random_state)
        labels = space.table.labels
        fold_of_row = draw_folds(labels, self.folds, rng)
        learner = make_learner(self.estimator, C45(), rng)
        votes = committee_votes(space, learner, np.arange(len(space.table)), fold_of_row)
        return votes.verdict(labels, is_misclassified(votes, labels, self.voting))


def draw_folds(labels: Indices, folds: int, rng: np.random.Generator) -> Indices:
    """Each row's stratified fold. With fewer rows than `folds`, there is one fold for each row."""
    return stratified_folds(labels, min(check_count(folds, "folds", low=2), len(labels)), rng)


def committee_votes(
    space: Space, learner: Learner, rows: Indices, fold_of_row: Indices
) -> ClassifierVotes:
    """Predict all of `rows` once for each fold. Classifier i is trained on those outside fold i."""
    splits = [Split(rows[fold_of_row != fold], rows) for fold in range(fold_of_row.max() + 1)]
    return stack_predictions(learner.predict(space, splits))


def check_voting(voting: Voting) -> None:
    check_option(voting, "voting", ("consensus", "majority"))


def is_misclassified(votes: ClassifierVotes, labels: Indices, voting: Voting) -> Flags:
    """Whether each row is misclassified by all the classifiers, or by a majority of them."""
    share_wrong = (votes.labels != labels[:, None]).mean(axis=1)
    return share_wrong == 1 if voting == "consensus" else share_wrong > 0.5


def _predict_out_of_fold(
    space: Space, learners: list[Learner], fold_of_row: Indices
) -> ClassifierVotes:
    """Each learner's prediction for each row, when trained on the other folds."""
    splits = [
        Split(np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold))
        for fold in range(fold_of_row.max() + 1)
    ]
    shape = len(space.table), len(learners)
    votes = ClassifierVotes(np.empty(shape, dtype=np.int64), np.empty(shape))
    for column, learner in enumerate(learners):
        for split, (labels, confidence) in zip(splits, learner.predict(space, splits), strict=True):
            votes.labels[split.test, column] = labels
            votes.confidence[split.test, column] = confidence
    return votes

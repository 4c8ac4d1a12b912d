"""Filters that remove the rows which classifiers, trained on folds of the table, get wrong."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from gpucx.backends.protocol import Flags, Indices
from gpucx.data.sampling import Split, check_random_state, stratified_folds
from gpucx.data.validation import check_count, check_option
from gpucx.filters.base import NoiseFilter
from gpucx.filters.learners import (
    C45,
    KNN,
    Discriminant,
    Learner,
    as_ballots,
    learner_for,
    learners_for,
)
from gpucx.filters.votes import Ballots, Verdict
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
        Stratified folds.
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
        fold = draw_folds(labels, self.folds, rng)
        learner = learner_for(self.estimator, KNN(1), rng)
        return _out_of_fold(space, [learner], fold).verdict(labels)


@dataclass(repr=False, eq=False)
class EF(NoiseFilter):
    """Ensemble filter: several kinds of classifier vote on each row, out of fold.

    Parameters
    ----------
    estimators : list of scikit-learn classifiers, optional
        By default a C4.5 tree, the nearest neighbour and a linear discriminant.
    folds : int, default=4
        Stratified folds.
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
        fold = draw_folds(labels, self.folds, rng)
        learners = learners_for(self.estimators, [KNN(1), C45(confidence=0.1), Discriminant()], rng)
        ballots = _out_of_fold(space, learners, fold)
        return ballots.verdict(labels, condemned(ballots, labels, self.voting))


@dataclass(repr=False, eq=False)
class CVCF(NoiseFilter):
    """Cross-validated committees: one classifier per left-out fold, each voting on every row.

    Parameters
    ----------
    estimator : scikit-learn classifier, optional
        By default, a pruned C4.5 tree. One that fits its training rows exactly removes nothing.
    folds : int, default=4
        Stratified folds, and so members of the committee.
    voting : {"consensus", "majority"}, default="consensus"
        Whether all the members must get a row wrong, or more than half.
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
        fold = draw_folds(labels, self.folds, rng)
        learner = learner_for(self.estimator, C45(), rng)
        ballots = committee(space, learner, np.arange(len(space.table)), fold)
        return ballots.verdict(labels, condemned(ballots, labels, self.voting))


def draw_folds(codes: Indices, folds: int, rng: np.random.Generator) -> Indices:
    """Each row's stratified fold. No fold is empty, even with fewer rows than `folds`."""
    return stratified_folds(codes, min(check_count(folds, "folds", low=2), len(codes)), rng)


def committee(space: Space, learner: Learner, rows: Indices, fold: Indices) -> Ballots:
    """Votes on all of `rows`, where voter g is trained on those outside fold g."""
    splits = [Split(rows[fold != held], rows) for held in range(fold.max() + 1)]
    return as_ballots(learner.predict(space, splits))


def check_voting(voting: Voting) -> None:
    check_option(voting, "voting", ("consensus", "majority"))


def condemned(ballots: Ballots, own: Indices, voting: Voting) -> Flags:
    """The rows that all the voters, or more than half, get wrong."""
    wrong = (ballots.labels != own[:, None]).mean(axis=1)
    return wrong == 1 if voting == "consensus" else wrong > 0.5


def _out_of_fold(space: Space, learners: list[Learner], fold: Indices) -> Ballots:
    splits = [
        Split(np.flatnonzero(fold != held), np.flatnonzero(fold == held))
        for held in range(fold.max() + 1)
    ]
    shape = len(space.table), len(learners)
    ballots = Ballots(np.empty(shape, dtype=np.int64), np.empty(shape))
    for voter, learner in enumerate(learners):
        for split, votes in zip(splits, learner.predict(space, splits), strict=True):
            ballots.labels[split.test, voter], ballots.confidence[split.test, voter] = votes
    return ballots

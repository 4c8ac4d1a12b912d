"""Classifier filters that retrain on the survivors until little more is found."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucx.backends import Backend
from gpucx.backends.protocol import Floats, Indices, Queries
from gpucx.data.validation import check_count
from gpucx.filters.base import NoiseFilter, Sample, check_share
from gpucx.filters.ensembles import Voting, check_voting, committee, condemned, deal
from gpucx.filters.learners import (
    C45,
    Estimator,
    Learner,
    Nearest,
    Split,
    as_ballots,
    learner_for,
    panel_for,
)
from gpucx.filters.votes import Ballots, Flags, Verdict


@dataclass(repr=False, eq=False)
class IPF(NoiseFilter):
    """Iterative partitioning filter: repeat `CVCF` on the survivors, with fresh folds.

    A row goes only if the member that was not trained on it is among those that get it wrong.

    Parameters
    ----------
    estimator : scikit-learn classifier, optional
        By default, a pruned C4.5 tree. One that fits its training rows exactly removes nothing.
    folds : int, default=5
        Stratified folds, and so members of the committee.
    voting : {"consensus", "majority"}, default="consensus"
        Whether all the members must get a row wrong, or more than half.
    patience, tol : int and float, default=3 and 0.01
        Stop after `patience` rounds in a row that each remove under `tol` of the original rows.
    random_state : int, Generator or None, default=0
        Seeds the folds, and the estimator if that has no seed.
    scale, protect, backend, verbose
        See `NoiseFilter`, which also lists the attributes.

    References
    ----------
    Khoshgoftaar and Rebours (2007). Improving software quality prediction by noise filtering
    techniques.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> y[5] = 2
    >>> 5 in IPF().fit(X, y).sample_indices_
    False
    """

    estimator: Any = None
    folds: int = 5
    voting: Voting = "consensus"
    patience: int = 3
    tol: float = 0.01
    random_state: Any = 0

    def _judge(self, backend: Backend, sample: Sample) -> Verdict:
        check_voting(self.voting)
        rng = np.random.default_rng(self.random_state)
        learner = learner_for(self.estimator, C45(), rng)

        def judge_round(rows: Indices) -> Verdict:
            own = sample.codes[rows]
            fold = deal(own, self.folds, rng)
            ballots = committee(backend, sample, learner, rows, fold)
            wrong_unseen = ballots.labels[np.arange(len(rows)), fold] != own
            return ballots.verdict(own, condemned(ballots, own, self.voting) & wrong_unseen)

        return _repeat(judge_round, sample, self.patience, self.tol)


@dataclass(repr=False, eq=False)
class INFFC(NoiseFilter):
    """Iterative noise filter based on the fusion of classifiers.

    In each round the classifiers flag rows by majority, are retrained without those, and flag
    rows again. A flagged row goes only if its more trustworthy neighbours also contradict it.

    Parameters
    ----------
    estimators : list of scikit-learn classifiers, optional
        By default a C4.5 tree, the 3 nearest other rows and logistic regression. They vote on
        their own training rows, so one that fits those exactly flags nothing.
    k : int, default=5
        Neighbours that confirm or clear a flagged row.
    patience, tol : int and float, default=3 and 0.01
        Stop after `patience` rounds in a row that each remove under `tol` of the original rows.
    random_state : int, Generator or None, default=0
        Seeds any estimator that has no seed.
    scale, protect, backend, verbose
        See `NoiseFilter`, which also lists the attributes.

    References
    ----------
    Sáez, Galar, Luengo and Herrera (2016). INFFC: an iterative class noise filter based on the
    fusion of classifiers with noise sensitivity control.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> y[5] = 2
    >>> int(INFFC().fit(X, y).suggested_labels_[5])
    0
    """

    estimators: Any = None
    k: int = 5
    patience: int = 3
    tol: float = 0.01
    random_state: Any = 0

    def _judge(self, backend: Backend, sample: Sample) -> Verdict:
        k = check_count(self.k, "k")
        rng = np.random.default_rng(self.random_state)
        panel = panel_for(self.estimators, [Nearest(3), C45(), _logistic_regression()], rng)

        def poll(train: Indices, rows: Indices) -> tuple[Ballots, Flags]:
            splits = [Split(train, rows)]
            ballots = as_ballots([voter.predict(backend, sample, splits)[0] for voter in panel])
            return ballots, condemned(ballots, sample.codes[rows], "majority")

        def judge_round(rows: Indices) -> Verdict:
            own = sample.codes[rows]
            ballots, flagged = poll(rows, rows)
            if 2 <= np.count_nonzero(~flagged) < len(rows):
                ballots, flagged = poll(rows[~flagged], rows)
            index = backend.index(sample.rows[rows], "euclidean")
            neighbors = index.nearest(Queries(np.arange(len(rows))), min(k, len(rows) - 1)).indices
            return ballots.verdict(own, flagged & (_objection(neighbors, own, flagged) > 1e-12))

        return _repeat(judge_round, sample, self.patience, self.tol)


def _repeat(
    judge_round: Callable[[Indices], Verdict], sample: Sample, patience: int, tol: float
) -> Verdict:
    """Judge the survivors again and again. Each row keeps the verdict of its last round."""
    patience, tol = check_count(patience, "patience"), check_share(tol, "tol")
    verdict, rows, quiet = Verdict.blank(sample.codes), np.arange(len(sample)), 0
    while quiet < patience and len(rows) > 1:
        latest = judge_round(rows)
        verdict.revise(rows, latest)
        removed = latest.noisy & sample.editable[rows]
        rows = rows[~removed]
        quiet = quiet + 1 if removed.sum() < max(1, tol * len(sample)) else 0
    return verdict


def _objection(neighbors: Indices, codes: Indices, flagged: Flags) -> Floats:
    """INFFC's noise score: neighbours vote, and count for less the nearer they are to noise."""
    rows, k = neighbors.shape
    exposure = np.bincount(neighbors[flagged].ravel(), minlength=rows)
    noisy_share = flagged[neighbors].sum(axis=1) / (2 * k)
    trust = np.where(flagged, noisy_share, 1 - noisy_share) / np.sqrt(1 + exposure**2)
    return (np.where(codes[neighbors] != codes[:, None], 1, -1) * trust[neighbors]).sum(axis=1)


def _logistic_regression() -> Learner:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-3, max_iter=1000))
    return Estimator(model, named=False)

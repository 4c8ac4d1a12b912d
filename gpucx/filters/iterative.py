"""Classifier filters that retrain on the survivors until little more is found."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucx.backends.protocol import Flags, Floats, Indices
from gpucx.data.sampling import Split, check_random_state
from gpucx.data.table import Table
from gpucx.data.validation import check_count
from gpucx.filters.base import NoiseFilter, check_share
from gpucx.filters.ensembles import (
    Voting,
    check_voting,
    committee,
    condemned,
    draw_folds,
)
from gpucx.filters.learners import (
    C45,
    KNN,
    Estimator,
    Learner,
    as_ballots,
    learner_for,
    learners_for,
)
from gpucx.filters.votes import Ballots, Verdict
from gpucx.geometry.space import Space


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
    metric, scale, protect, backend, verbose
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

    def _judge(self, space: Space) -> Verdict:
        check_voting(self.voting)
        rng = check_random_state(self.random_state)
        learner = learner_for(self.estimator, C45(), rng)

        def judge_round(rows: Indices) -> Verdict:
            own = space.table.labels[rows]
            fold = draw_folds(own, self.folds, rng)
            ballots = committee(space, learner, rows, fold)
            wrong_unseen = ballots.labels[np.arange(len(rows)), fold] != own
            return ballots.verdict(own, condemned(ballots, own, self.voting) & wrong_unseen)

        return _repeat(
            judge_round, space.table, self._editable(space.table), self.patience, self.tol
        )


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
    metric, scale, protect, backend, verbose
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

    def _judge(self, space: Space) -> Verdict:
        k = check_count(self.k, "k")
        rng = check_random_state(self.random_state)
        learners = learners_for(self.estimators, [KNN(3), C45(), _logistic_regression()], rng)
        space.pool.lists(2 * k + 6)  # one search serves every round

        def poll(train: Indices, rows: Indices) -> tuple[Ballots, Flags]:
            splits = [Split(train, rows)]
            ballots = as_ballots([voter.predict(space, splits)[0] for voter in learners])
            return ballots, condemned(ballots, space.table.labels[rows], "majority")

        def judge_round(rows: Indices) -> Verdict:
            own = space.table.labels[rows]
            ballots, flagged = poll(rows, rows)
            if 2 <= np.count_nonzero(~flagged) < len(rows):
                ballots, flagged = poll(rows[~flagged], rows)
            objection = _objection(space, space.pattern[rows], flagged, min(k, len(rows) - 1))
            return ballots.verdict(own, flagged & (objection > 1e-12))

        return _repeat(
            judge_round, space.table, self._editable(space.table), self.patience, self.tol
        )


def _repeat(
    judge_round: Callable[[Indices], Verdict],
    table: Table,
    editable: Flags,
    patience: int,
    tol: float,
) -> Verdict:
    """Judge the survivors again and again. Each row keeps the verdict of its last round."""
    patience, tol = check_count(patience, "patience"), check_share(tol, "tol")
    verdict, rows, quiet = Verdict.blank(table.labels), np.arange(len(table)), 0
    while quiet < patience and len(rows) > 1:
        latest = judge_round(rows)
        verdict.revise(rows, latest)
        removed = latest.noisy & editable[table.labels[rows]]
        rows = rows[~removed]
        quiet = quiet + 1 if removed.sum() < max(1, tol * len(table)) else 0
    return verdict


def _objection(space: Space, patterns: Indices, flagged: Flags, k: int) -> Floats:
    """INFFC's noise score: neighbours vote, and count for less the nearer they are to noise."""
    size, labels = len(space.counts), space.labels
    pool = space.pool.among(np.bincount(patterns, minlength=size))
    members, counts = np.flatnonzero(pool.counts), np.maximum(pool.counts, 1)
    suspect = np.bincount(patterns, flagged, size) / counts
    exposure, noisy_share, objection = np.zeros((3, size))
    for links in pool.member_links(members, k):
        exposure += np.bincount(links.rows, links.places * (suspect * counts)[links.owners], size)
        noisy_share[links.queries] = links.totals(links.places * suspect[links.rows]) / (2 * k)
    trust = suspect * noisy_share + (1 - suspect) * (1 - noisy_share)
    trust /= np.hypot(1, exposure / counts)
    for links in pool.member_links(np.flatnonzero(suspect), k):
        signs = np.where(labels[links.rows] != labels[links.owners], 1, -1)
        objection[links.queries] = links.totals(signs * links.places * trust[links.rows])
    return objection[patterns]


def _logistic_regression() -> Learner:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-3, max_iter=1000))
    return Estimator(model, named=False)

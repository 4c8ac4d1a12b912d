"""Classifier-based filters that work in rounds.

Each round retrains the classifiers on the remaining rows and removes those that they flag. The
rounds stop once several in a row have removed almost nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucx.backends.types import Flags, Floats, Indices
from gpucx.data.sampling import Split, check_random_state
from gpucx.data.table import Table
from gpucx.data.validation import check_count
from gpucx.filters.base import NoiseFilter, check_share
from gpucx.filters.ensembles import (
    Voting,
    check_voting,
    committee_votes,
    draw_folds,
    is_misclassified,
)
from gpucx.filters.learners import (
    C45,
    KNN,
    Learner,
    SklearnLearner,
    make_learner,
    make_learners,
    stack_predictions,
)
from gpucx.filters.settings import DEFAULT_SETTINGS
from gpucx.filters.votes import ClassifierVotes, Verdict
from gpucx.geometry.space import Space


@dataclass(repr=False, eq=False)
class IPF(NoiseFilter):
    """Iterative partitioning filter: repeat `CVCF` on the remaining rows, with new folds.

    A row is removed only if the classifier that was not trained on it also gets it wrong.

    Parameters
    ----------
    estimator : scikit-learn classifier, optional
        By default, a pruned C4.5 tree. One that fits its training rows exactly removes nothing.
    folds : int, default=5
        Stratified folds. The committee has one classifier for each.
    voting : {"consensus", "majority"}, default="consensus"
        Whether all the classifiers must get a row wrong, or more than half.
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
        learner = make_learner(self.estimator, C45(), rng)

        def judge_round(rows: Indices) -> Verdict:
            labels = space.table.labels[rows]
            fold_of_row = draw_folds(labels, self.folds, rng)
            votes = committee_votes(space, learner, rows, fold_of_row)
            wrong_out_of_fold = votes.labels[np.arange(len(rows)), fold_of_row] != labels
            noisy = is_misclassified(votes, labels, self.voting) & wrong_out_of_fold
            return votes.verdict(labels, noisy)

        unprotected = self._unprotected_classes(space.table)
        return _run_rounds(judge_round, space.table, unprotected, self.patience, self.tol)


@dataclass(repr=False, eq=False)
class INFFC(NoiseFilter):
    """Iterative noise filter based on the fusion of classifiers.

    In each round the classifiers flag rows by majority, are retrained without those, and flag
    rows again. A flagged row is removed only if a vote of its neighbours also goes against its
    label. In that vote, neighbours that are near flagged rows count for less.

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
        defaults = [KNN(DEFAULT_SETTINGS.inffc_knn_neighbors), C45(), _logistic_regression()]
        learners = make_learners(self.estimators, defaults, rng)
        space.pool.neighbor_lists(2 * k + 6)  # long enough for one search to serve every round

        def vote_and_flag(train: Indices, rows: Indices) -> tuple[ClassifierVotes, Flags]:
            splits = [Split(train, rows)]
            votes = stack_predictions([learner.predict(space, splits)[0] for learner in learners])
            return votes, is_misclassified(votes, space.table.labels[rows], "majority")

        def judge_round(rows: Indices) -> Verdict:
            votes, flagged = vote_and_flag(rows, rows)
            # Retrain without the flagged rows, if there are any and at least two rows remain.
            if 2 <= np.count_nonzero(~flagged) < len(rows):
                votes, flagged = vote_and_flag(rows[~flagged], rows)
            scores = _inffc_noise_scores(space, rows, flagged, min(k, len(rows) - 1))
            noisy = flagged & (scores > DEFAULT_SETTINGS.inffc_score_threshold)
            return votes.verdict(space.table.labels[rows], noisy)

        unprotected = self._unprotected_classes(space.table)
        return _run_rounds(judge_round, space.table, unprotected, self.patience, self.tol)


def _run_rounds(
    judge_round: Callable[[Indices], Verdict],
    table: Table,
    unprotected_classes: Flags,
    patience: int,
    tol: float,
) -> Verdict:
    """Call `judge_round` on the remaining rows until few are removed.

    Each row keeps the verdict of the last round that it took part in.
    """
    patience = check_count(patience, "patience")
    min_removed = max(1, check_share(tol, "tol") * len(table))
    verdict = Verdict.initial(table.labels)
    rows = np.arange(len(table))
    rounds_without_progress = 0
    while rounds_without_progress < patience and len(rows) > 1:
        round_verdict = judge_round(rows)
        verdict.update(rows, round_verdict)
        removed = round_verdict.noisy & unprotected_classes[table.labels[rows]]
        rows = rows[~removed]
        rounds_without_progress = rounds_without_progress + 1 if removed.sum() < min_removed else 0
    return verdict


def _inffc_noise_scores(space: Space, rows: Indices, flagged: Flags, k: int) -> Floats:
    """The paper's noise score for the flagged ones among `rows`, without its division by k.

    Each of a row's k neighbours adds its weight if it has another label, and subtracts it if it
    has the same. The weight is the product of two of the paper's terms: `cleanness`, and
    ``1 / sqrt(1 + t**2)``, where t is how many flagged rows have that neighbour among their own.
    The arrays have an entry for each *pattern*, a set of rows with equal values and label.
    """
    labels = space.labels
    n_patterns = len(labels)
    patterns = space.pattern[rows]
    pool = space.pool_of_rows(rows)
    counts = np.maximum(pool.counts, 1)  # so that a pattern without rows does not divide by 0
    flagged_share = np.bincount(patterns, flagged, n_patterns) / counts

    # Weigh each pattern as a neighbour. A *link* joins a query pattern to one of its neighbours.
    votes_on_flagged = np.zeros(n_patterns)  # t, added up over the pattern's rows
    neighborhood_noise = np.zeros(n_patterns)  # half the share of its neighbours that are flagged
    for links in pool.member_links(np.flatnonzero(pool.counts), k):
        n_flagged_rows = (flagged_share * counts)[links.query_of_link]
        votes_on_flagged += np.bincount(links.rows, links.weights * n_flagged_rows, n_patterns)
        flagged_neighbors = links.sum_by_query(links.weights * flagged_share[links.rows])
        neighborhood_noise[links.queries] = flagged_neighbors / (2 * k)
    # An unflagged row is cleanest among unflagged rows. A flagged one is least clean there.
    cleanness = flagged_share * neighborhood_noise + (1 - flagged_share) * (1 - neighborhood_noise)
    weights = cleanness / np.hypot(1, votes_on_flagged / counts)

    # Add up the signed weights of each flagged pattern's neighbours.
    scores = np.zeros(n_patterns)
    for links in pool.member_links(np.flatnonzero(flagged_share), k):
        signs = np.where(labels[links.rows] != labels[links.query_of_link], 1, -1)
        scores[links.queries] = links.sum_by_query(signs * links.weights * weights[links.rows])
    return scores[patterns]


def _logistic_regression() -> Learner:
    """INFFC's third default classifier. The imports are slow, and only this filter needs them."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = LogisticRegression(
        tol=DEFAULT_SETTINGS.logistic_tol, max_iter=DEFAULT_SETTINGS.logistic_max_iter
    )
    return SklearnLearner(make_pipeline(StandardScaler(), model), uses_user_labels=False)

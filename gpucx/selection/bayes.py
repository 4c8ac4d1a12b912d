"""The Bayes error, estimated from leave-one-out posteriors, and selection by it."""

from typing import Any

import numpy as np

from gpucx.backends import BackendLike, run_on
from gpucx.backends.choice import host_of
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import Backend, Indices
from gpucx.data.sampling import check_random_state, stratified_sample
from gpucx.data.table import Table
from gpucx.data.validation import check_count, check_option
from gpucx.geometry.space import Points, without_identifiers
from gpucx.selection.base import Ranking, Selector
from gpucx.selection.posteriors import Estimates, Smoother

_SCALES = {"auto": "robust", "standard": "standard"}


def bayes_error(
    X: Any,
    y: Any,
    *,
    method: str = "parzen",
    estimate: str = "counting",
    bandwidth: float | None = None,
    n_neighbors: int | None = None,
    scale: str = "auto",
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> float:
    """Estimate the least error rate that any classifier could reach on these columns.

    Each row's class posterior is estimated from all the other rows, with numeric columns
    standardised and a nominal mismatch counting 1. The formulation is ours. Like every local
    estimate it errs high when there are many columns for the number of rows.

    Parameters
    ----------
    X : array, sparse matrix or DataFrame of shape (n, m)
    y : array-like of shape (n,)
    method : {"parzen", "knn"}
        Weigh rows by a Gaussian window, or count the k nearest, sharing out ties.
    estimate : {"counting", "plug_in", "soft"}
        The share of rows whose most probable class is wrong; the mean of one less the highest
        posterior; or the mean of one less the posterior of the row's own class, which is smooth
        but overstates the error.
    bandwidth : float, optional
        For "parzen". By default ``n^(-1/(m+4))``, where m leaves out constant columns.
    n_neighbors : int, optional
        For "knn". By default ``sqrt(n)``, rounded down, and 50 at most.
    scale : {"auto", "standard"}
        "auto" compresses any column whose tail squashes its bulk, before standardising.
    backend : {"auto", "cpu", "cuda"} or Backend
    verbose : bool
        Whether to show progress.

    References
    ----------
    Fukunaga and Hummels (1987). Bayes error estimation using Parzen and k-NN procedures. IEEE
    Transactions on Pattern Analysis and Machine Intelligence 9(5).

    Examples
    --------
    Unit Gaussians with means 2 apart have a Bayes error of 0.159.

    >>> y = np.arange(2000) % 2
    >>> X = np.random.default_rng(0).normal(size=(2000, 1)) + 2 * y[:, None]
    >>> round(bayes_error(X, y), 2)
    0.16
    """
    check_option(estimate, "estimate", Estimates._fields)
    smoother = Smoother(method, bandwidth, n_neighbors)
    table = Table.of(X, y, text=False).dense(backend).on(host_of(backend))
    points, _ = _standardised(table, scale, np.arange(len(table)))

    def job(backend: Backend) -> Estimates:
        return smoother.estimates(backend, points, table.labels, [_varying(points)])[0]

    return getattr(run_on(backend, job, work=table.all_pairs_work, verbose=verbose), estimate)


class BayesErrorSelector(Selector):
    """Add columns one at a time, each time the one that lowers the estimated Bayes error most.

    This is our formulation of the discriminative optimal criterion. The search follows the "soft"
    estimate of `bayes_error`. A step tries every column on every pair of rows, so this is the
    dearest of the selectors, and the only one that judges the chosen columns as a whole.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        How many columns to keep, or what share of them. By default the search stops when no column
        lowers the estimate.
    method, bandwidth, n_neighbors, scale
        As in `bayes_error`.
    max_samples : int or None
        A table with more rows is judged on a stratified sample of this many. None uses every row.
    random_state : int, Generator or None
        Draws that sample.
    backend : {"auto", "cpu", "cuda"} or Backend
    verbose : bool
        Whether to show progress.

    Attributes
    ----------
    selected_ : ndarray of int
        The columns kept, in the order in which they were added.
    errors_ : ndarray
        The soft estimate after each was added.
    bayes_error_ : float
        The counting estimate for them all. It errs low, as they were chosen on the same rows.
    feature_importances_ : ndarray of shape (n_features,)
        How far each column lowered the soft estimate when it was added; 0 for the rest.
    ranking_ : ndarray of shape (n_features,)
        Each column's place, from 1. Those not kept follow in the order of their last estimate.
    compressed_columns_ : list of str
        The columns that ``scale="auto"`` compressed.
    backend_ : str

    References
    ----------
    The criterion is from Yang and Hu (2012). Discriminative feature selection by nonparametric
    Bayes error minimization. IEEE Transactions on Knowledge and Data Engineering 24(8).

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 6))
    >>> BayesErrorSelector().fit(X, 2 * X[:, 4] + X[:, 1] > 0).selected_.tolist()
    [4, 1]
    """

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        method: str = "parzen",
        bandwidth: float | None = None,
        n_neighbors: int | None = None,
        scale: str = "auto",
        max_samples: int | None = 5000,
        random_state: Any = 0,
        backend: BackendLike = "auto",
        verbose: bool = False,
    ) -> None:
        super().__init__(n_features_to_select, backend=backend, verbose=verbose)
        self.method = method
        self.bandwidth = bandwidth
        self.n_neighbors = n_neighbors
        self.scale = scale
        self.max_samples = max_samples
        self.random_state = random_state

    def _rank(self, backend: Backend, table: Table, wanted: int | None) -> Ranking:
        sample = np.arange(len(table))
        if self.max_samples is not None:
            size = check_count(self.max_samples, "max_samples", low=2)
            sample = stratified_sample(table.labels, size, check_random_state(self.random_state))
        points, self.compressed_columns_ = _standardised(table, self.scale, sample)
        labels = table.labels[sample]
        smoother = Smoother(self.method, self.bandwidth, self.n_neighbors)

        chosen = np.empty(0, np.int64)
        path = smoother.estimates(backend, points, labels, [chosen])
        candidates = _varying(points)
        while len(candidates) and len(chosen) != wanted:
            subsets = [np.append(chosen, column) for column in candidates]
            estimates = smoother.estimates(backend, points, labels, subsets)
            order = np.lexsort((candidates, np.array([one.soft for one in estimates])))
            candidates, best = candidates[order], estimates[order[0]]
            if wanted is None and len(chosen) and best.soft >= path[-1].soft:
                break
            chosen, candidates = subsets[order[0]], candidates[1:]
            path.append(best)

        # Constant columns come last, and change nothing if they are asked for.
        order = np.concatenate([chosen, candidates])
        order = np.concatenate([order, np.setdiff1d(np.arange(len(table.schema)), order)])
        path += path[-1:] * ((wanted or 1) - len(chosen))
        soft = np.array([step.soft for step in path])
        self.errors_, self.bayes_error_ = soft[1:], path[-1].counting
        importances = np.zeros(len(table.schema))
        importances[order[: len(self.errors_)]] = soft[:-1] - soft[1:]
        return Ranking(importances, order, len(chosen) if soft[-1] < soft[0] else 0)


def _standardised(table: Table, scale: str, rows: Indices) -> tuple[Points, list[str]]:
    """Those rows, and the names of the columns that were compressed."""
    check_option(scale, "scale", _SCALES)
    scaling = table.scaling(_SCALES[scale])
    points = Points.of(without_identifiers(table), EUCLIDEAN, scaling, rows).on_host()
    return points, scaling.compressed(table.schema)


def _varying(points: Points) -> Indices:
    """The user's columns that are not constant."""
    return np.unique(points.sources[np.ptp(points.rows, axis=0) > 0])

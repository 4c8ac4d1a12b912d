"""Estimating the Bayes error, and selecting the columns that minimise that estimate."""

from typing import Any

import numpy as np

from gpucx.backends import BackendLike, run_on
from gpucx.backends.choice import host_of
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Indices
from gpucx.data.sampling import check_random_state, stratified_sample
from gpucx.data.table import Table
from gpucx.data.validation import check_count, check_option
from gpucx.geometry.space import Points, merge_unique_categories
from gpucx.selection.base import Ranking, Selector
from gpucx.selection.posteriors import ErrorEstimates, ErrorEstimator

# The values of the `scale` parameter, and the table scaling that each stands for.
_SCALINGS = {"auto": "robust", "standard": "standard"}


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
    """Estimate the lowest error rate that any classifier could reach on these columns.

    Each row's class posterior is estimated from all the other rows. Distances are Euclidean, with
    numeric columns standardised and a mismatch in a nominal column counting 1. The formulation is
    ours. Like every estimate from neighbours, it is too high when there are many columns for the
    number of rows.

    Parameters
    ----------
    X : array, sparse matrix or DataFrame of shape (n, m)
        The features.
    y : array-like of shape (n,)
        The class labels.
    method : {"parzen", "knn"}, default="parzen"
        "parzen" weights the other rows by a Gaussian window. "knn" counts the k nearest rows;
        those tied at the k-th distance share the remaining votes equally.
    estimate : {"counting", "plug_in", "soft"}, default="counting"
        "counting" is the fraction of rows whose most probable class is wrong. "plug_in" is the mean
        of 1 minus the highest posterior. "soft" is the mean of 1 minus the posterior of the row's
        own class, which is smooth but overstates the error.
    bandwidth : float, optional
        The window's standard deviation, for "parzen". By default ``n^(-1/(m+4))``, where m does
        not count constant columns.
    n_neighbors : int, optional
        k, for "knn". By default ``sqrt(n)``, rounded down, and at most 50.
    scale : {"auto", "standard"}, default="auto"
        "standard" only standardises. "auto" first compresses the tails of any column whose extreme
        values would squeeze the rest into a small part of its range.
    backend : {"auto", "cpu", "cuda"} or Backend, default="auto"
        Where to compute.
    verbose : bool, default=False
        Whether to show progress.

    Returns
    -------
    float
        The estimated error rate, from 0 to 1.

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
    check_option(estimate, "estimate", ErrorEstimates._fields)
    estimator = ErrorEstimator(method, bandwidth, n_neighbors)
    table = Table.from_input(X, y, text=False).to_dense(backend).to_backend(host_of(backend))
    points, _ = _standardize(table, scale, np.arange(len(table)))

    def job(backend: Backend) -> ErrorEstimates:
        columns = _non_constant_columns(points)
        if len(columns) == 0:
            return estimator.estimate_without_columns(table.labels)
        return estimator.estimate(backend, points, table.labels, [columns])[0]

    return getattr(run_on(backend, job, work=table.all_pairs_cost, verbose=verbose), estimate)


class BayesErrorSelector(Selector):
    """Forward selection: repeatedly add the column that lowers the estimated Bayes error most.

    This is our formulation of the discriminative optimal criterion. The search minimises the "soft"
    estimate of `bayes_error`. Each step tries every remaining column on every pair of rows, so this
    is the slowest selector. It is the only one that estimates the selected columns' error together.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        The number of columns to keep, or a fraction of them. By default, the search stops when no
        column lowers the estimate.
    method, bandwidth, n_neighbors, scale
        As in `bayes_error`.
    max_samples : int or None, default=5000
        If there are more rows, use a stratified sample of this size. None uses every row.
    random_state : int, Generator or None, default=0
        The seed for that sample.
    backend : {"auto", "cpu", "cuda"} or Backend, default="auto"
        Where to compute.
    verbose : bool, default=False
        Whether to show progress.

    Attributes
    ----------
    selected_ : ndarray of int
        The indices of the selected columns, in the order in which they were added.
    errors_ : ndarray
        The soft estimate after each column was added.
    bayes_error_ : float
        The counting estimate for the selected columns. It is optimistic, because they were chosen
        on the same rows.
    feature_importances_ : ndarray of shape (n_features,)
        How much each column lowered the soft estimate when it was added; 0 if it was not added.
    ranking_ : ndarray of shape (n_features,)
        Each column's rank; 1 is the best. Columns that were not selected are ranked by their
        estimate in the last step.
    compressed_columns_ : list of str
        The names of the columns that ``scale="auto"`` compressed.
    backend_ : str
        The name of the backend that `fit` used.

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

    def _rank(self, backend: Backend, table: Table, n_requested: int | None) -> Ranking:
        sample = np.arange(len(table))
        if self.max_samples is not None:
            size = check_count(self.max_samples, "max_samples", low=2)
            sample = stratified_sample(table.labels, size, check_random_state(self.random_state))
        points, self.compressed_columns_ = _standardize(table, self.scale, sample)
        labels = table.labels[sample]
        estimator = ErrorEstimator(self.method, self.bandwidth, self.n_neighbors, self._settings)

        selected = np.empty(0, np.int64)
        candidates = _non_constant_columns(points)
        history = [estimator.estimate_without_columns(labels)]  # and then after each step
        while len(candidates) and len(selected) != n_requested:
            subsets = [np.append(selected, column) for column in candidates]
            estimates = estimator.estimate(backend, points, labels, subsets)
            # Sort by the soft error. A tie goes to the lower column.
            by_error = np.lexsort((candidates, np.array([errors.soft for errors in estimates])))
            candidates = candidates[by_error]
            best = estimates[by_error[0]]
            may_stop = n_requested is None and len(selected) > 0
            if may_stop and best.soft >= history[-1].soft:
                break
            selected = np.append(selected, candidates[0])
            candidates = candidates[1:]
            history.append(best)

        # Constant columns rank last. If they are needed to make up the count, the error stays put.
        n_columns = len(table.schema)
        order = np.concatenate([selected, candidates])
        order = np.concatenate([order, np.setdiff1d(np.arange(n_columns), order)])
        n_constant_kept = (n_requested or 1) - len(selected)
        history += [history[-1]] * n_constant_kept

        soft_errors = np.array([errors.soft for errors in history])
        self.errors_ = soft_errors[1:]
        self.bayes_error_ = history[-1].counting
        importances = np.zeros(n_columns)
        importances[order[: len(self.errors_)]] = soft_errors[:-1] - soft_errors[1:]
        improved = soft_errors[-1] < soft_errors[0]
        return Ranking(importances, order, len(selected) if improved else 0)


def _standardize(table: Table, scale: str, rows: Indices) -> tuple[Points, list[str]]:
    """These rows of the table, standardised, and the names of the columns that were compressed."""
    check_option(scale, "scale", _SCALINGS)
    scaling = table.scaling(_SCALINGS[scale])
    points = Points.from_table(merge_unique_categories(table), EUCLIDEAN, scaling, rows).on_host()
    return points, scaling.compressed_names(table.schema)


def _non_constant_columns(points: Points) -> Indices:
    """The indices, in the user's table, of the columns that vary among these points."""
    return np.unique(points.sources[np.ptp(points.rows, axis=0) > 0])

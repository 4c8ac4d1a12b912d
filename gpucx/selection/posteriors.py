"""Leave-one-out class posteriors, and the estimates of the Bayes error that follow from them.

A row's posterior is the distribution of the labels of the other rows near it: of all of them under
a Gaussian (Parzen) window, or of the k nearest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt
from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import to_host
from gpucx.backends.formulas import Formula
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Array, Floats, Indices
from gpucx.data.copies import Copies
from gpucx.data.validation import check_count, check_option
from gpucx.geometry.pool import Pool
from gpucx.geometry.space import Points
from gpucx.progress import track
from gpucx.selection.blocks import class_slices, split_into_blocks, split_into_tasks
from gpucx.selection.parzen import check_bandwidth, exclude_self, to_gaussian_weights
from gpucx.selection.settings import DEFAULT_SETTINGS, SelectionSettings


class ErrorEstimates(NamedTuple):
    """Three estimates of the Bayes error from the same posteriors. Each is a mean over rows."""

    counting: float  # of whether the most probable class is wrong
    plug_in: float  # of 1 minus the highest posterior
    soft: float  # of 1 minus the posterior of the row's own class


@dataclass(frozen=True)
class ErrorEstimator:
    """Estimates the Bayes error of subsets of the columns. The fields are as in `bayes_error`."""

    method: str
    bandwidth: float | None
    n_neighbors: int | None
    settings: SelectionSettings = DEFAULT_SETTINGS

    def __post_init__(self) -> None:
        check_option(self.method, "method", ("parzen", "knn"))
        check_bandwidth(self.bandwidth)
        unused = "n_neighbors" if self.method == "parzen" else "bandwidth"
        if getattr(self, unused) is not None:
            raise ValueError(
                f"{unused} has no meaning with method={self.method!r}. Leave it as None."
            )

    def estimate(
        self, backend: Backend, points: Points, labels: Indices, subsets: Sequence[Indices]
    ) -> list[ErrorEstimates]:
        """The estimates for each subset of the user's columns. No subset may be empty."""
        sum_errors = self._parzen_error_sums if self.method == "parzen" else self._knn_error_sums
        error_sums = sum_errors(backend, points, labels, subsets)
        return [self._mean_errors(sums, len(labels)) for sums in error_sums]

    def estimate_without_columns(self, labels: Indices) -> ErrorEstimates:
        """The estimates when a row's posterior is just the class frequencies of the other rows."""
        class_sizes = np.bincount(labels)
        # Row c is the posterior of any row of class c, which leaves itself out.
        posteriors = (class_sizes - np.eye(len(class_sizes))) / (len(labels) - 1)
        errors = _row_errors(posteriors, np.arange(len(class_sizes)), self.settings)
        return self._mean_errors(errors @ class_sizes, len(labels))

    def _mean_errors(self, error_sums: Floats, n_rows: int) -> ErrorEstimates:
        return ErrorEstimates(*(error_sums / n_rows).round(self.settings.score_decimals).tolist())

    def _parzen_error_sums(
        self, backend: Backend, points: Points, labels: Indices, subsets: Sequence[Indices]
    ) -> list[Floats]:
        """For each subset, the three errors summed over all rows, with Parzen posteriors."""
        n_rows = len(labels)
        order = np.argsort(labels, kind="stable")
        rows = points.rows[order]
        labels = labels[order]

        tasks = []
        subset_of_task = []
        for subset_index, subset in enumerate(subsets):
            columns, metric = points.columns_from(subset)
            bandwidth = self.bandwidth or n_rows ** (-1 / (len(subset) + 4))  # Scott's rule
            for span in split_into_tasks(slice(0, n_rows), n_rows, len(columns), self.settings):
                tasks.append(_ParzenTask(span, labels[span], columns, metric.formula, bandwidth))
                subset_of_task.append(subset_index)
        shared = rows, class_slices(labels), self.settings
        task_sums = backend.map(_sum_parzen_errors, tasks, *shared, description="Estimating")
        error_sums = np.zeros((len(subsets), len(ErrorEstimates._fields)))
        np.add.at(error_sums, subset_of_task, list(task_sums))
        return list(error_sums)

    def _knn_error_sums(
        self, backend: Backend, points: Points, labels: Indices, subsets: Sequence[Indices]
    ) -> list[Floats]:
        n_rows = len(labels)
        if self.n_neighbors is None:
            k = min(isqrt(n_rows), self.settings.max_default_neighbors)
        else:
            k = check_count(self.n_neighbors, "n_neighbors", 1, n_rows - 1)
        return [
            _sum_knn_errors(backend, points, subset, labels, k, self.settings)
            for subset in track(subsets, len(subsets), "Estimating")
        ]


class _ParzenTask(NamedTuple):
    """Some rows whose posteriors are to be estimated, from some of the columns."""

    span: slice
    labels: Indices  # of the rows in `span`
    columns: Indices
    squared_distance: Formula
    bandwidth: float


def _sum_parzen_errors(
    backend: Backend,
    task: _ParzenTask,
    rows: Array,
    classes: list[slice],
    settings: SelectionSettings,
) -> Floats:
    """The three errors, summed over the task's rows. `rows` are sorted by class."""
    rows = rows.take(backend.asarray(task.columns), axis=1)
    block_sums = []
    for block in split_into_blocks(backend, task.span, len(rows)):
        weights = backend.pairwise(rows[block], rows, task.squared_distance)
        exclude_self(weights, block)
        to_gaussian_weights(weights, task.bandwidth)
        block_sums.append([to_host(weights[:, class_rows].sum(axis=1)) for class_rows in classes])
    class_weights = np.concatenate(block_sums, axis=1).T
    posteriors = class_weights / class_weights.sum(axis=1, keepdims=True)
    return _row_errors(posteriors, task.labels, settings).sum(axis=1)


def _sum_knn_errors(
    backend: Backend,
    points: Points,
    subset: Indices,
    labels: Indices,
    k: int,
    settings: SelectionSettings,
) -> Floats:
    """The three errors, summed over all rows, with k-NN posteriors from the columns `subset`."""
    columns, metric = points.columns_from(subset)
    rows = points.rows.take(columns, axis=1)
    # On a few columns many rows are equal, so search each distinct (row, label) pair only once.
    _, distinct, counts, _ = Copies.find(rows, labels)
    posteriors = np.zeros((len(distinct), labels.max() + 1))
    labels = labels[distinct]
    pool = Pool(backend, rows[distinct], counts, metric)
    # A link joins a row to one of its neighbours. The weights of a row's links add up to k.
    for links in pool.member_links(np.arange(len(distinct)), k):
        np.add.at(posteriors, (links.query_of_link, labels[links.rows]), links.weights / k)
    return _row_errors(posteriors, labels, settings) @ counts


def _row_errors(posteriors: Floats, labels: Indices, settings: SelectionSettings) -> Floats:
    """Each row's term in each of the `ErrorEstimates`, as an array of shape (3, n_rows).

    If a row's class is one of t classes tied for the highest posterior, it counts as 1/t correct.
    """
    true_posterior = posteriors[np.arange(len(labels)), labels]
    max_posterior = posteriors.max(axis=1)
    tie_threshold = max_posterior - settings.posterior_tolerance
    n_tied = (posteriors >= tie_threshold[:, None]).sum(axis=1)
    correct = (true_posterior >= tie_threshold) / n_tied
    return 1 - np.array([correct, max_posterior, true_posterior])

"""ParzenRelief, which averages over all rows under a Gaussian window where Relief takes one.

A row's *hits* are the other rows of its class, and its *misses* are the rows of other classes. Its
*margin* in a column is its mean difference from its misses, less that from its hits.
"""

import numpy as np

from gpucx.backends import BackendLike
from gpucx.backends.arrays import to_host
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Backend, Queries
from gpucx.backends.types import Array, Floats
from gpucx.geometry.space import Space
from gpucx.selection.blocks import class_slices, split_into_blocks, split_into_tasks
from gpucx.selection.parzen import check_bandwidth, exclude_self, to_gaussian_weights
from gpucx.selection.relief import MarginSelector, rows_sorted_by_class
from gpucx.selection.settings import SelectionSettings


class ParzenRelief(MarginSelector):
    """Weight columns by comparing each row with all other rows, under a Gaussian window.

    Like `Relief`, but the differences to the nearest hit and the nearest miss are replaced by
    weighted means over all rows of the same class, and over all rows of the other classes. The
    weights are ``exp(-distance^2 / (2 bandwidth^2))``. That makes it the most stable of the Relief
    family, and the slowest. This is our formulation of the idea, not a published equation.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        The number of columns to keep, or a fraction of them. By default, those of positive weight.
    bandwidth : float, optional
        The window's standard deviation. By default, half the mean distance from a row to its tenth
        nearest neighbour, or 1 if that is 0.
    scale : {"auto", "minmax"}, default="auto"
        As in `Relief`.
    backend : {"auto", "cpu", "cuda"} or Backend, default="auto"
        Where to compute.
    verbose : bool, default=False
        Whether to show progress.

    Attributes
    ----------
    bandwidth_ : float
        The bandwidth used.
    feature_importances_, selected_, ranking_, compressed_columns_, backend_
        As in `Relief`.

    References
    ----------
    The idea is from Yang and Hu (2012). Discriminative feature selection by nonparametric Bayes
    error minimization. IEEE Transactions on Knowledge and Data Engineering 24(8).

    Examples
    --------
    >>> X, y = [[0, 0], [0.1, 1], [0.3, 0.4], [0.8, 0.1], [1, 0.8]], [0, 0, 0, 1, 1]
    >>> ParzenRelief(bandwidth=0.5).fit(X, y).feature_importances_.round(4)
    array([ 0.514 , -0.3787])
    """

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        bandwidth: float | None = None,
        scale: str = "auto",
        backend: BackendLike = "auto",
        verbose: bool = False,
    ) -> None:
        super().__init__(n_features_to_select, scale=scale, backend=backend, verbose=verbose)
        self.bandwidth = bandwidth

    def _margin_sums(self, space: Space) -> Floats:
        check_bandwidth(self.bandwidth)
        backend = space.backend
        rows = rows_sorted_by_class(space)
        self.bandwidth_ = float(
            self.bandwidth or _default_bandwidth(backend, rows, space.metric, self._settings)
        )
        tasks = [
            (span, class_rows)
            for class_rows in class_slices(space.table.labels)
            if class_rows.stop - class_rows.start > 1  # the only row of a class has no hits
            for span in split_into_tasks(class_rows, len(rows), rows.shape[1], self._settings)
        ]
        shared = rows, space.metric, self.bandwidth_
        task_sums = backend.map(_sum_task_margins, tasks, *shared, description="Scoring columns")
        return sum(task_sums, np.zeros(rows.shape[1]))


def _default_bandwidth(
    backend: Backend, rows: Floats, metric: Metric, settings: SelectionSettings
) -> float:
    """Half the mean distance from a row to its k-th nearest neighbour, or 1 if that is 0."""
    k = min(settings.bandwidth_neighbor, len(rows) - 1)
    nearest = backend.index(rows, metric).nearest(Queries(np.arange(len(rows))), k)
    mean_distance = float(nearest.sums[:, -1].mean())  # Manhattan, so a sum is a distance
    return mean_distance / 2 or 1.0


def _sum_task_margins(
    backend: Backend, task: tuple[slice, slice], rows: Array, metric: Metric, bandwidth: float
) -> Floats:
    """Each column's margins, summed over some rows of one class.

    `rows` are sorted by class. `task` holds the slice of the rows to sum, and that of their class.
    """
    span, class_rows = task
    total = np.zeros(rows.shape[1])
    for block in split_into_blocks(backend, span, len(rows)):
        # One array holds the distances, then their squares, then the weights.
        weights = backend.pairwise(rows[block], rows, metric.formula)
        weights *= weights
        exclude_self(weights, block)
        # A row's misses get weights that sum to 1, and its hits get weights that sum to -1.
        hit_weights = weights[:, class_rows].copy()
        weights[:, class_rows] = np.inf
        for group in (hit_weights, weights):
            to_gaussian_weights(group, bandwidth)
            group /= group.sum(axis=1, keepdims=True)
        weights[:, class_rows] = -hit_weights
        total += to_host(backend.difference_sums(rows[block], rows, weights, metric.nominal))
    return total

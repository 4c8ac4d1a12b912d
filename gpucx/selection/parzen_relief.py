"""Relief with a Gaussian window over all rows in place of the nearest one."""

import numpy as np

from gpucx.backends import BackendLike
from gpucx.backends.arrays import to_host
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Array, Backend, Floats, Queries
from gpucx.geometry.space import Space
from gpucx.selection import windows
from gpucx.selection.base import class_slices
from gpucx.selection.relief import MarginSelector

_BANDWIDTH_NEIGHBOR = 10


class ParzenRelief(MarginSelector):
    """Weigh columns by each row's hits and misses under a Gaussian window.

    Like `Relief`, but a row's hit and miss are means over all rows of its own class and of the
    others, weighted by ``exp(-distance^2 / (2 bandwidth^2))``. That makes it the steadiest of the
    family, and the slowest. This is our formulation of the idea, not a published equation.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        How many columns to keep, or what share of them. By default, those of positive weight.
    bandwidth : float, optional
        By default, half the mean distance from a row to its tenth nearest, or 1 if that is 0.
    scale : {"auto", "minmax"}
        As in `Relief`.
    backend : {"auto", "cpu", "cuda"} or Backend
    verbose : bool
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

    def _margins(self, space: Space) -> Floats:
        windows.check_bandwidth(self.bandwidth)
        backend, table, metric = space.backend, space.table, space.metric
        rows = space.points.on_host().rows[space.pattern[np.concatenate(table.target.members)]]
        self.bandwidth_ = float(self.bandwidth or _default_bandwidth(backend, rows, metric))
        tasks = [
            (part, own)
            for own in class_slices(table.labels)
            if own.stop - own.start > 1
            for part in windows.tasks(own, *rows.shape)
        ]
        sums = backend.map(_margins, tasks, rows, metric, self.bandwidth_, description="Weighing")
        return sum(sums, np.zeros(rows.shape[1]))


def _default_bandwidth(backend: Backend, rows: Floats, metric: Metric) -> float:
    k = min(_BANDWIDTH_NEIGHBOR, len(rows) - 1)
    nearest = backend.index(rows, metric).nearest(Queries(np.arange(len(rows))), k)
    return float(nearest.sums[:, -1].mean()) / 2 or 1.0


def _margins(
    backend: Backend, task: tuple[slice, slice], rows: Array, metric: Metric, bandwidth: float
) -> Floats:
    """The summed margins of some rows of one class. `rows` lie class after class."""
    part, own = task
    total = np.zeros(rows.shape[1])
    for block in windows.blocks(backend, part, len(rows)):
        weights = backend.pairwise(rows[block], rows, metric.formula)
        weights *= weights
        windows.hide_self(weights, block)
        hits = weights[:, own].copy()
        weights[:, own] = np.inf
        for side in (hits, weights):
            windows.to_window(side, bandwidth)
            side /= side.sum(axis=1, keepdims=True)
        weights[:, own] = -hits
        total += to_host(backend.difference_sums(rows[block], rows, weights, metric.nominal))
    return total

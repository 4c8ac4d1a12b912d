"""Relief with a neighbourhood that each row's own distances set."""

import numpy as np

from gpucx.backends.arrays import to_host
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Array, Backend, Floats
from gpucx.geometry.space import Space
from gpucx.selection import windows
from gpucx.selection.base import class_slices
from gpucx.selection.relief import MarginSelector

_ROUNDING = 1e-9  # a row exactly on the radius is outside it, on every backend


class MultiSURF(MarginSelector):
    """Weigh columns by each row's near hits and near misses, with no k to choose.

    Like `Relief`, but a row's neighbours are all those nearer than the mean of its distances less
    half their standard deviation. A column's weight is the mean, over all rows, of its mean
    difference to the near misses less that to the near hits. Misses of all classes count alike.

    Parameters
    ----------
    n_features_to_select, scale, backend, verbose
        As in `Relief`.

    Attributes
    ----------
    feature_importances_, selected_, ranking_, compressed_columns_, backend_
        As in `Relief`.

    References
    ----------
    Urbanowicz, Olson, Schmitt, Meeker and Moore (2018). Benchmarking relief-based feature selection
    methods for bioinformatics data mining.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(200, 6))
    >>> MultiSURF(2).fit(X, X[:, 1] ^ X[:, 4]).get_support(indices=True).tolist()
    [1, 4]
    """

    def _margins(self, space: Space) -> Floats:
        table = space.table
        rows = space.points.on_host().rows[space.pattern[np.concatenate(table.target.members)]]
        classes = class_slices(table.labels)
        tasks = [(part, own) for own in classes for part in windows.tasks(own, *rows.shape)]
        sums = space.backend.map(_margins, tasks, rows, space.metric, description="Weighing")
        return sum(sums, np.zeros(rows.shape[1]))


def _margins(backend: Backend, task: tuple[slice, slice], rows: Array, metric: Metric) -> Floats:
    """The summed margins of some rows of one class. `rows` lie class after class."""
    (part, own), xp, others = task, backend.xp, len(rows) - 1
    total = np.zeros(rows.shape[1])
    for block in windows.blocks(backend, part, len(rows)):
        distances = backend.pairwise(rows[block], rows, metric.formula)
        means = distances.sum(axis=1, keepdims=True) / others
        distances -= means
        xp.fill_diagonal(distances[:, block], 0)
        deviations = xp.sqrt((distances * distances).sum(axis=1, keepdims=True) / others)
        near = distances < -deviations / 2 - _ROUNDING * means
        hits = near[:, own].sum(axis=1, keepdims=True)
        weights = near / xp.maximum(near.sum(axis=1, keepdims=True) - hits, 1)
        weights[:, own] = near[:, own] / -xp.maximum(hits, 1)
        total += to_host(backend.difference_sums(rows[block], rows, weights, metric.nominal))
    return total

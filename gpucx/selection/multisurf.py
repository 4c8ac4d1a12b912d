"""MultiSURF, the form of Relief in which each row's distances set the radius of its neighbourhood.

The distances between rows are turned into signed weights, positive for near misses and negative for
near hits. A column's summed margin is then the weighted sum of its differences over all pairs.
"""

import numpy as np

from gpucx.backends.arrays import namespace, on_device, row_dots, to_host
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Array, Floats
from gpucx.geometry.space import Space
from gpucx.selection.blocks import class_slices, split_into_blocks, split_into_tasks
from gpucx.selection.relief import MarginSelector, rows_sorted_by_class


class MultiSURF(MarginSelector):
    """Weight columns by comparing each row with all rows near it, with no k to choose.

    Like `Relief`, but a row's neighbours are all the rows nearer than the mean of its distances
    minus half their standard deviation. A column's weight is the mean, over all rows, of the mean
    difference to the near misses minus the mean difference to the near hits. The misses of all
    other classes are pooled.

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

    def _margin_sums(self, space: Space) -> Floats:
        backend = space.backend
        rows = rows_sorted_by_class(space)
        classes = class_slices(space.table.labels)
        tolerance = self._settings.radius_tolerance
        # A full matrix lets each distance be computed once, not twice. But on a cluster it is
        # faster to divide the rows among the workers.
        max_bytes = min(self._settings.max_distance_matrix_bytes, backend.memory_budget // 4)
        if backend.workers == 1 and 8 * len(rows) ** 2 <= max_bytes:
            device_rows = backend.asarray(rows)
            return _sum_all_margins(backend, classes, device_rows, space.metric, tolerance)
        tasks = [
            (span, class_rows)
            for class_rows in classes
            for span in split_into_tasks(class_rows, len(rows), rows.shape[1], self._settings)
        ]
        shared = rows, space.metric, tolerance
        task_sums = backend.map(_sum_task_margins, tasks, *shared, description="Scoring columns")
        return sum(task_sums, np.zeros(rows.shape[1]))


def _sum_all_margins(
    backend: Backend, classes: list[slice], rows: Array, metric: Metric, tolerance: float
) -> Floats:
    """Each column's margins, summed over all rows, from their full distance matrix.

    `rows` are sorted by class, and `classes` holds the slice of each class.
    """
    weights = backend.pairwise(rows, None, metric.formula)
    for class_rows in classes:
        _distances_to_weights(backend, weights[class_rows], class_rows.start, class_rows, tolerance)
    return to_host(backend.difference_sums(rows, rows, weights, metric.nominal))


def _sum_task_margins(
    backend: Backend, task: tuple[slice, slice], rows: Array, metric: Metric, tolerance: float
) -> Floats:
    """Each column's margins, summed over some rows of one class, a block of rows at a time.

    `rows` are sorted by class. `task` holds the slice of the rows to sum, and that of their class.
    """
    span, class_rows = task
    total = np.zeros(rows.shape[1])
    for block in split_into_blocks(backend, span, len(rows)):
        weights = backend.pairwise(rows[block], rows, metric.formula)
        _distances_to_weights(backend, weights, block.start, class_rows, tolerance)
        total += to_host(backend.difference_sums(rows[block], rows, weights, metric.nominal))
    return total


def _distances_to_weights(
    backend: Backend, distances: Array, first_row: int, class_rows: slice, tolerance: float
) -> None:
    """Turn distances into weights in place: a row's near misses share 1, and its near hits -1.

    `distances` go from consecutive rows of the class `class_rows`, starting with `first_row`, to
    all the rows.
    """

    def convert_block(_: Backend, block: slice) -> None:
        is_near = _find_near_rows(distances[block], first_row + block.start, tolerance)
        _write_weights(is_near, class_rows, out=distances[block])

    # The distances are changed in place, so the largest new array is a mask, except on a GPU.
    row_bytes = distances.shape[1] * (8 if on_device(distances) else 1)
    backend.map_blocks(convert_block, len(distances), row_bytes, "Finding neighbours")


def _find_near_rows(distances: Array, first_row: int, tolerance: float) -> Array:
    """Which distances are below their row's mean minus half its standard deviation.

    A row is not near itself, and its distance of 0 to itself adds nothing to the sums.
    """
    xp = namespace(distances)
    n_others = distances.shape[1] - 1
    means = distances.sum(axis=1) / n_others
    variances = xp.maximum(row_dots(distances, distances) / n_others - means**2, 0)
    radii = (1 - tolerance) * means - xp.sqrt(variances) / 2
    is_near = distances < radii[:, None]
    xp.fill_diagonal(is_near[:, first_row : first_row + len(is_near)], False)
    return is_near


def _write_weights(is_near: Array, class_rows: slice, out: Array) -> None:
    """Give each near hit the weight -1 / n_hits, each near miss 1 / n_misses, and the rest 0."""
    xp = namespace(out)
    n_hits = is_near[:, class_rows].sum(axis=1, dtype=np.int32, keepdims=True)
    n_misses = is_near.sum(axis=1, dtype=np.int32, keepdims=True) - n_hits
    miss_weights = 1 / xp.maximum(n_misses, 1)
    out[:] = is_near
    out[:, class_rows] *= -1 / xp.maximum(n_hits, 1)
    out[:, : class_rows.start] *= miss_weights
    out[:, class_rows.stop :] *= miss_weights

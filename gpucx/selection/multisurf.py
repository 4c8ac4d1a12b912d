"""Relief with a neighbourhood that each row's own distances set."""

import numpy as np

from gpucx.backends.arrays import dots, namespace, to_host
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Array, Backend, Floats
from gpucx.geometry.space import Space
from gpucx.selection import windows
from gpucx.selection.base import class_slices
from gpucx.selection.relief import MarginSelector

_ROUNDING = 1e-9  # a row exactly on the radius is outside it, on every backend
_STORED_BYTES = 2**28  # the most distances that are kept, so as to compute each only once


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
        backend, target = space.backend, space.table.target
        rows = space.points.on_host(space.pattern[np.concatenate(target.members)]).rows
        classes = class_slices(space.table.labels)
        # A cluster gains more by sharing out the rows than by meeting each pair once.
        room = min(_STORED_BYTES, backend.memory_budget // 4) if backend.workers == 1 else 0
        if 8 * len(rows) ** 2 <= room:
            return _all_margins(backend, classes, backend.asarray(rows), space.metric)
        tasks = [(part, own) for own in classes for part in windows.tasks(own, *rows.shape)]
        sums = backend.map(_some_margins, tasks, rows, space.metric, description="Weighing")
        return sum(sums, np.zeros(rows.shape[1]))


def _all_margins(backend: Backend, classes: list[slice], rows: Array, metric: Metric) -> Floats:
    """The summed margins of all rows, from one symmetric matrix. `rows` lie class after class."""
    pairs = backend.pairwise(rows, None, metric.formula)
    for own in classes:
        _weigh(backend, pairs[own], own.start, own)
    return to_host(backend.difference_sums(rows, rows, pairs, metric.nominal))


def _some_margins(
    backend: Backend, task: tuple[slice, slice], rows: Array, metric: Metric
) -> Floats:
    """The same for some rows of one class, a block at a time."""
    part, own = task
    total = np.zeros(rows.shape[1])
    for block in windows.blocks(backend, part, len(rows)):
        pairs = backend.pairwise(rows[block], rows, metric.formula)
        _weigh(backend, pairs, block.start, own)
        total += to_host(backend.difference_sums(rows[block], rows, pairs, metric.nominal))
    return total


def _weigh(backend: Backend, pairs: Array, first: int, own: slice) -> None:
    """Turn the distances of the rows from `first` on into weights, in place."""

    def job(_: Backend, part: slice) -> None:
        _to_weights(pairs[part], first + part.start, own)

    backend.map_blocks(job, len(pairs), 8 * pairs.shape[1], "Finding neighbours")


def _to_weights(pairs: Array, first: int, own: slice) -> None:
    """A row's near misses share 1, and its near hits -1."""
    xp, others = namespace(pairs), pairs.shape[1] - 1
    means = pairs.sum(axis=1, keepdims=True) / others
    pairs -= means
    xp.fill_diagonal(pairs[:, first : first + len(pairs)], 0)
    deviations = xp.sqrt(dots(pairs, pairs)[:, None] / others)
    near = pairs < -deviations / 2 - _ROUNDING * means
    before, hits, after = (
        near[:, side].sum(axis=1, dtype=np.int32, keepdims=True)
        for side in (slice(own.start), own, slice(own.stop, None))
    )
    pairs[:] = near
    pairs[:, own] *= -1 / xp.maximum(hits, 1)
    for misses in pairs[:, : own.start], pairs[:, own.stop :]:
        misses *= 1 / xp.maximum(before + after, 1)

"""A metric by its name, and rows of numbers as it wants them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucx.backends.arrays import folded_sums, namespace, on_device, spans
from gpucx.backends.metrics import METRICS, Metric
from gpucx.backends.protocol import Array, Backend, Indices
from gpucx.backends.rows import LazyRows, Rows
from gpucx.data.validation import check_option

_HOST_CELLS, _DEVICE_CELLS = 2**15, 2**24  # in a block


def check_metric(name: str) -> Metric:
    check_option(name, "metric", METRICS)
    return METRICS[name]


@dataclass(frozen=True, eq=False)
class MetricRows(LazyRows):
    """A matrix's rows as a metric's sum takes them: in float64, and for cosine at length 1."""

    backend: Backend
    matrix: Rows
    metric: Metric
    spare_column: bool = False  # see `directions`
    picks: Indices | None = None  # the rows of `matrix`, if not all in order
    columns: Indices | None = None  # likewise; the metric's nominal ones come last

    @property
    def shape(self) -> tuple[int, int]:
        rows = len(self.matrix if self.picks is None else self.picks)
        return rows, self.matrix.shape[1] + self.spare_column

    def __getitem__(self, rows: Any) -> Array:
        xp = self.backend.xp
        block = self.backend.asarray(self.matrix[rows if self.picks is None else self.picks[rows]])
        block = block.astype(np.float64, copy=False)
        if self.columns is not None:
            block = block.take(xp.asarray(self.columns), axis=1)
        numeric = block.shape[1] - self.metric.nominal
        if not (self.metric.spherical and numeric):
            return block
        numbers = directions(block[:, :numeric], self.spare_column)
        return xp.hstack([numbers, block[:, numeric:]]) if self.metric.nominal else numbers


def searchable(backend: Backend, metric: Metric, *matrices: Array | None) -> list[Rows | None]:
    """Matrices of finite numbers, ready to be indexed or to search each other."""
    spare = _needs_spare_column(metric, matrices)
    return [
        X
        if X is None or (X.dtype == np.float64 and not metric.spherical)
        else MetricRows(backend, X, metric, spare)
        for X in matrices
    ]


def placed(metric: Metric, X: Array, Y: Array | None) -> tuple[Array, Array | None]:
    """Both matrices ready for `Backend.pairwise`, in their own precision."""
    if not metric.spherical:
        return X, Y
    spare = _needs_spare_column(metric, (X, Y))
    return directions(X, spare), None if Y is None else directions(Y, spare)


def directions(rows: Array, spare_column: bool) -> Array:
    """The rows at length 1.

    A row of zeros has no direction, so it gets one of its own, at right angles to all the others:
    in a spare last column it has 1, and any other row 0.
    """
    xp, (count, columns) = namespace(rows), rows.shape
    result = xp.empty((count, columns + spare_column), rows.dtype)
    for part in spans(count, (_DEVICE_CELLS if on_device(rows) else _HOST_CELLS) // columns):
        block = rows[part].astype(xp.float64)
        largest = xp.abs(block).max(axis=1, keepdims=True)
        block /= largest + (largest == 0)  # so that no square overflows or vanishes
        result[part, :columns] = block / xp.maximum(xp.sqrt(folded_sums(block * block)), 1)
        if spare_column:
            result[part, columns:] = largest == 0
    return result


def _needs_spare_column(metric: Metric, matrices: tuple[Array | None, ...]) -> bool:
    return metric.spherical and any(not X.any(axis=1).all() for X in matrices if X is not None)

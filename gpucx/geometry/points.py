"""Look up a metric by name, and convert rows of numbers to the form that it needs.

Searches need float64 rows. Cosine distance (a `spherical` metric) is computed as a squared
Euclidean distance between rows of length 1, so for that metric the rows are also normalised.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucx.backends.arrays import batch_slices, namespace, on_device, reproducible_row_sums
from gpucx.backends.metrics import METRICS, Metric
from gpucx.backends.protocol import Backend
from gpucx.backends.rows import LazyRows, Rows
from gpucx.backends.types import Array, Indices
from gpucx.data.validation import check_option

# How many values are normalised at a time. A CPU is fastest on blocks that fit in its cache.
_HOST_NORMALIZE_BLOCK = 2**15
_DEVICE_NORMALIZE_BLOCK = 2**24


def check_metric(name: str) -> Metric:
    """The metric with this name, or a ValueError that lists the valid names."""
    check_option(name, "metric", METRICS)
    return METRICS[name]


@dataclass(frozen=True, eq=False)
class MetricRows(LazyRows):
    """A view that converts a matrix's rows as they are read: to float64, normalised for cosine."""

    backend: Backend
    matrix: Rows
    metric: Metric
    zero_row_column: bool = False  # see `normalize_rows`
    picks: Indices | None = None  # which rows of `matrix` to take; by default all, in order
    columns: Indices | None = None  # the order of the columns, which must put nominal ones last

    @property
    def shape(self) -> tuple[int, int]:
        n_rows = len(self.matrix if self.picks is None else self.picks)
        return n_rows, self.matrix.shape[1] + self.zero_row_column

    def __getitem__(self, rows: Any) -> Array:
        xp = self.backend.xp
        block = self.backend.asarray(self.matrix[rows if self.picks is None else self.picks[rows]])
        block = block.astype(np.float64, copy=False)
        if self.columns is not None:
            block = block.take(xp.asarray(self.columns), axis=1)
        n_numeric = block.shape[1] - self.metric.nominal  # `nominal` counts the category columns
        if not (self.metric.spherical and n_numeric):
            return block
        normalized = normalize_rows(block[:, :n_numeric], self.zero_row_column)
        return xp.hstack([normalized, block[:, n_numeric:]]) if self.metric.nominal else normalized


def prepare_for_search(
    backend: Backend, metric: Metric, *matrices: Array | None
) -> list[Rows | None]:
    """Matrices of finite numbers in a form that can be indexed, or used as queries."""
    zero_row_column = _needs_zero_row_column(metric, matrices)

    def prepare(X: Array) -> Rows:
        if X.dtype == np.float64 and not metric.spherical:
            return X
        return MetricRows(backend, X, metric, zero_row_column)

    return [None if X is None else prepare(X) for X in matrices]


def prepare_for_pairwise(metric: Metric, X: Array, Y: Array | None) -> tuple[Array, Array | None]:
    """Both matrices in the form that `Backend.pairwise` needs. They keep their precision."""
    if not metric.spherical:
        return X, Y
    zero_row_column = _needs_zero_row_column(metric, (X, Y))
    X = normalize_rows(X, zero_row_column)
    return X, None if Y is None else normalize_rows(Y, zero_row_column)


def normalize_rows(rows: Array, zero_row_column: bool) -> Array:
    """Scale each row to length 1.

    A row of zeros cannot be scaled. With `zero_row_column`, an extra last column holds 1 for such
    rows and 0 for all others. That gives them length 1, at right angles to every other row.
    """
    xp = namespace(rows)
    n_rows, n_columns = rows.shape
    block_size = _DEVICE_NORMALIZE_BLOCK if on_device(rows) else _HOST_NORMALIZE_BLOCK
    result = xp.empty((n_rows, n_columns + zero_row_column), rows.dtype)
    for span in batch_slices(n_rows, block_size // n_columns):
        block = rows[span].astype(xp.float64)
        largest = xp.abs(block).max(axis=1, keepdims=True)
        block /= largest + (largest == 0)  # so that no square overflows or underflows
        norms = xp.sqrt(reproducible_row_sums(block * block))
        result[span, :n_columns] = block / xp.maximum(norms, 1)  # only a row of zeros is below 1
        if zero_row_column:
            result[span, n_columns:] = largest == 0
    return result


def _needs_zero_row_column(metric: Metric, matrices: tuple[Array | None, ...]) -> bool:
    """Whether the metric normalises rows, and some matrix has a row of zeros."""
    return metric.spherical and any(not X.any(axis=1).all() for X in matrices if X is not None)

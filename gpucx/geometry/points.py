"""A metric by its name, and rows of numbers as it wants them."""

from gpucx.backends.arrays import namespace, on_device, spans
from gpucx.backends.metrics import METRICS, Metric
from gpucx.backends.protocol import Array
from gpucx.data.validation import check_option

_HOST_CELLS, _DEVICE_CELLS = 2**15, 2**24  # in a block


def check_metric(name: str) -> Metric:
    check_option(name, "metric", METRICS)
    return METRICS[name]


def placed(metric: Metric, X: Array, Y: Array | None) -> tuple[Array, Array | None]:
    """Both matrices ready for the metric's sum: for cosine, as rows of length 1.

    A row of zeros has no direction, so it gets one of its own, at right angles to all the others.
    """
    if not metric.spherical:
        return X, Y
    spare = any(not bool(rows.any(axis=1).all()) for rows in (X, Y) if rows is not None)
    return directions(X, spare), None if Y is None else directions(Y, spare)


def directions(rows: Array, spare_column: bool) -> Array:
    """The rows at length 1. In a spare last column, a row of zeros has 1 and any other 0."""
    xp, (count, columns) = namespace(rows), rows.shape
    result = xp.empty((count, columns + spare_column), rows.dtype)
    for part in spans(count, (_DEVICE_CELLS if on_device(rows) else _HOST_CELLS) // columns):
        block = rows[part].astype(xp.float64)
        largest = xp.abs(block).max(axis=1, keepdims=True)
        block /= largest + (largest == 0)  # so that no square overflows or vanishes
        result[part, :columns] = block / xp.maximum(xp.sqrt(_row_sums(block * block)), 1)
        if spare_column:
            result[part, columns:] = largest == 0
    return result


def _row_sums(terms: Array) -> Array:
    """By folding in half, so that NumPy and CuPy add in one order and agree to the last bit."""
    while (width := terms.shape[1]) > 1:
        half = width // 2
        terms[:, :half] += terms[:, width - half :]
        terms = terms[:, : width - half]
    return terms

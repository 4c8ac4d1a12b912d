"""Compute the full matrix of distances between all pairs of rows, if it fits in memory."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.arrays import same_kind_as
from gpucx.backends.effort import kernel_work, work_on
from gpucx.backends.formulas import Kind
from gpucx.backends.metrics import Metric
from gpucx.backends.types import Array
from gpucx.data.validation import check_matrix_pair
from gpucx.geometry.points import check_metric, prepare_for_pairwise


def pairwise_distances(
    X: Any,
    Y: Any = None,
    *,
    metric: str = "euclidean",
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> Array:
    """Distances from every row of X to every row of Y.

    Parameters
    ----------
    X : array of shape (n, d)
    Y : array of shape (m, d), optional
        By default X, and the result is exactly symmetric.
    metric : {"euclidean", "sqeuclidean", "manhattan", "cosine"}
        Cosine distance is 1 minus the cosine of the angle. A row of zeros is at distance 0 from
        another row of zeros, and 1 from any other row.
    backend : {"auto", "cpu", "cuda"} or Backend
    verbose : bool
        Show progress on a terminal.

    Returns
    -------
    array of shape (n, m)
        NumPy or CuPy, like X; float32 if the input is, else float64. Equal rows are exactly 0
        apart. A matrix beyond the backend's memory budget is refused with `MemoryBudgetError`.

    Examples
    --------
    >>> pairwise_distances([[0, 0], [3, 4]]).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    checked_metric = check_metric(metric)

    def distances(backend: Backend, A: Array, B: Array | None) -> Array:
        A, B = prepare_for_pairwise(checked_metric, A, B)
        return distance_matrix(backend, A, B, checked_metric)

    return full_matrix(X, Y, distances, backend, verbose)


def distance_matrix(backend: Backend, A: Array, B: Array | None, metric: Metric) -> Array:
    """The distances from each row of A to each row of B, or of A if B is None, on the device.

    The rows must already be in the form that the metric needs (see points.py).
    """
    # A metric's `formula` leaves out the last step: a square root, or a constant factor `unit`.
    formula = replace(metric.formula, kind=Kind.EUCLIDEAN) if metric.rooted else metric.formula
    distances = backend.pairwise(A, B, formula)
    if metric.unit != 1:
        distances *= metric.unit
    return distances


def full_matrix(
    X: Any, Y: Any, compute: Callable[..., Array], backend: BackendLike, verbose: bool
) -> Array:
    """Validate X and Y, check that the result can fit, and run ``compute(backend, X, Y)``."""
    X, Y = check_matrix_pair(X, Y, float32_sums=True)
    n_rows = len(X)
    n_columns = len(X if Y is None else Y)
    n_bytes = n_rows * n_columns * X.itemsize

    def job(backend: Backend) -> Array:
        what = f"A {n_rows:,} x {n_columns:,} {X.dtype} matrix"
        remedy = "Pass X in blocks of rows, or use kneighbors, which stores no matrix."
        backend.require_memory(n_bytes, what, remedy)
        return same_kind_as(compute(backend, X, Y), X)

    work = work_on(X, kernel_work(n_rows * n_columns, X.shape[1]))
    return run_on(backend, job, work=work, result_bytes=n_bytes, verbose=verbose)

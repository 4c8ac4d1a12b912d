"""Full matrices over all pairs of rows."""

from typing import Any

import numpy as np

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.arrays import like, on_device, require_memory
from gpucx.backends.formulas import EUCLIDEAN, MANHATTAN, SQEUCLIDEAN, Formula
from gpucx.backends.protocol import Array, Floats, Metric
from gpucx.data.validation import check_option, check_pair

FORMULAS = {"euclidean": EUCLIDEAN, "sqeuclidean": SQEUCLIDEAN, "manhattan": MANHATTAN}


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
    metric : {"euclidean", "sqeuclidean", "manhattan"}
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
    check_option(metric, "metric", FORMULAS)
    return full_matrix(X, Y, FORMULAS[metric], backend, verbose)


def full_matrix(X: Any, Y: Any, formula: Formula, backend: BackendLike, verbose: bool) -> Array:
    """Validate X and Y and evaluate a formula on all their pairs, if the result can fit."""
    X, Y = check_pair(X, Y, keep_float32=True)
    rows, columns = len(X), len(X if Y is None else Y)

    def job(backend: Backend) -> Array:
        what = f"A {rows:,} x {columns:,} {X.dtype} matrix"
        cure = "Pass X in blocks of rows, or use kneighbors, which stores no matrix."
        require_memory(backend, rows * columns * X.itemsize, what, cure)
        return like(backend.pairwise(X, Y, formula), X)

    return run_on(backend, job, work=work_on(X, columns), verbose=verbose)


def work_on(X: Array, others: int) -> float:
    """Multiply-adds to compare X with that many rows. Data already on a GPU should stay there."""
    return float("inf") if on_device(X) else float(X.size) * others


def searched_by(metric: str) -> Metric:
    """The index that orders rows as `metric` does."""
    check_option(metric, "metric", FORMULAS)
    return "manhattan" if metric == "manhattan" else "euclidean"


def distances_from(sums: Floats, metric: str) -> Floats:
    """An index's sums in the units of `metric`."""
    return np.sqrt(sums) if metric == "euclidean" else sums

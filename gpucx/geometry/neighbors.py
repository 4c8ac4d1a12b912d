"""The public search for exact nearest neighbours, which stores no distance matrix."""

from typing import Any

import numpy as np

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.arrays import on_device, same_kind_as
from gpucx.backends.choice import host_of
from gpucx.backends.effort import search_work, work_on
from gpucx.backends.protocol import Queries
from gpucx.backends.types import Array
from gpucx.data.validation import check_count, check_matrix_pair
from gpucx.geometry.points import check_metric, prepare_for_search


def kneighbors(
    X: Any,
    k: int,
    *,
    queries: Any = None,
    metric: str = "euclidean",
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> tuple[Array, Array]:
    """The k rows of X nearest to each query, exactly, in (distance, row index) order.

    Parameters
    ----------
    X : array of shape (n, d)
    k : int
    queries : array of shape (q, d), optional
        By default the rows of X. Each is then left out of its own answer by its index, so its
        duplicates are neighbours at distance 0.
    metric : {"euclidean", "sqeuclidean", "manhattan", "cosine"}
    backend : {"auto", "cpu", "cuda"} or Backend
    verbose : bool
        Show progress on a terminal.

    Returns
    -------
    distances : float64 array of shape (q, k)
    indices : int64 array of shape (q, k)
        NumPy or CuPy, like X, and the same to the last bit on every backend.

    Examples
    --------
    >>> distances, indices = kneighbors([[0], [1], [3]], 2)
    >>> indices.tolist()
    [[1, 2], [0, 2], [1, 0]]
    >>> distances[0].tolist()
    [1.0, 3.0]
    """
    checked_metric = check_metric(metric)
    X, queries = check_matrix_pair(X, queries, "queries")
    if queries is None and len(X) == 1:
        raise ValueError("X has only one row, which has no neighbours.")
    k = check_count(k, "k", high=len(X) - 1 if queries is None else len(X))
    n_queries = len(X if queries is None else queries)

    def job(backend: Backend) -> tuple[Any, Any]:
        rows, points = prepare_for_search(backend, checked_metric, X, queries)
        index = backend.index(rows, checked_metric)
        # Both return *sums*, such as squared Euclidean distances. The first can stay on a GPU.
        search = index.nearest_resident if on_device(X) else index.nearest
        if points is None:
            sums, indices = search(Queries(members=np.arange(n_queries)), k)
        else:
            sums, indices = search(Queries(points=points), k)
        return checked_metric.distances(sums), indices

    require_memory_for_lists(n_queries, k, backend)
    work = work_on(X, search_work(n_queries, *X.shape))
    distances, indices = run_on(backend, job, work=work, verbose=verbose)
    return same_kind_as(distances, X), same_kind_as(indices, X)


def require_memory_for_lists(n_queries: int, k: int, backend: BackendLike, name: str = "k") -> None:
    """Raise if the neighbour lists cannot fit in the host's memory, whichever backend finds them.

    `name` is what the user's call names k.
    """
    n_bytes = 16 * k * n_queries  # a float64 distance and an int64 index for each neighbour
    what = f"A list of {k:,} neighbours for each of {n_queries:,} rows"
    host_of(backend).require_memory(n_bytes, what, f"Lower {name}, or pass fewer queries.")

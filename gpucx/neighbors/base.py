"""The base class of both estimators: their parameters, validation and `kneighbors` methods."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.effort import search_work, work_on
from gpucx.backends.metrics import EUCLIDEAN, MANHATTAN, METRICS, Metric
from gpucx.backends.protocol import Neighbors, Queries
from gpucx.backends.types import Array, Floats, Indices
from gpucx.data.containers import as_pandas
from gpucx.data.sklearn_input import as_float_matrix, check_features_in
from gpucx.data.validation import check_count, check_matrix, check_option
from gpucx.geometry.neighbors import require_memory_for_lists
from gpucx.neighbors.fitted import FittedRows

Result = TypeVar("Result")

MODES = "connectivity", "distance"
_METRICS = METRICS | {"l2": EUCLIDEAN, "l1": MANHATTAN, "cityblock": MANHATTAN}


@dataclass(repr=False, eq=False)
class BaseNeighbors(BaseEstimator):
    """Stores the training rows, and finds their exact nearest neighbours."""

    n_neighbors: int = 5
    _: KW_ONLY
    metric: str = "minkowski"
    p: float = 2
    metric_params: None = None
    algorithm: str = "auto"
    leaf_size: int = 30
    n_jobs: int | None = None
    backend: BackendLike = "auto"
    verbose: bool = False

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Floats, Indices] | Indices:
        """The distances to each row's nearest training rows, and their indices.

        Both have shape (n_queries, n_neighbors), sorted by distance and then by index. Without X,
        the queries are the training rows, and a row is not its own neighbour.
        """
        distances, indices = self._search(self._as_queries(X), n_neighbors)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> sparse.csr_matrix:
        """`kneighbors` as a sparse (n_queries, n_samples_fit) matrix of ones or of distances."""
        check_option(mode, "mode", MODES)
        return self._to_graph(*self._search(self._as_queries(X), n_neighbors), mode)

    def _validate_for_fit(self, X: Any) -> Array:
        """Check the parameters, and return X as a matrix. This does not change the estimator."""
        check_count(self.n_neighbors, "n_neighbors")
        check_option(self.metric_params, "metric_params", (None, {}))
        self._resolve_metric()
        return check_matrix(as_float_matrix(X, self.backend))

    def _store(self, X: Any, rows: Array) -> None:
        """Set the fitted attributes from the user's X and its validated matrix."""
        check_features_in(self, X, rows, reset=True)
        self._fitted = FittedRows(rows, self._resolve_metric())
        self.effective_metric_params_: dict[str, Any] = {}
        self.effective_metric_ = self._fitted.metric.name
        self.n_samples_fit_ = len(rows)

    def _resolve_metric(self) -> Metric:
        check_option(self.metric, "metric", ["minkowski", *_METRICS])
        if self.metric != "minkowski":
            return _METRICS[self.metric]
        check_option(self.p, "p", (1, 2))
        return MANHATTAN if self.p == 1 else EUCLIDEAN

    def _as_queries(self, X: Any) -> Queries:
        """The validated rows of X; or for None, the indices of the training rows."""
        check_is_fitted(self)
        if X is None:
            return Queries(np.arange(len(self._fitted)))
        X = as_pandas(X)
        rows = as_float_matrix(X, self.backend)
        check_features_in(self, X, rows, reset=False)
        return Queries(points=check_matrix(rows))

    def _check_n_neighbors(self, queries: Queries, n_neighbors: int | None = None) -> int:
        """Return `n_neighbors`, by default the estimator's, if there are enough training rows."""
        k = check_count(self.n_neighbors if n_neighbors is None else n_neighbors, "n_neighbors")
        n_candidates = len(self._fitted)
        if queries.points is None:  # a training row is not its own neighbour
            n_candidates -= 1
        if k > n_candidates:
            raise ValueError(
                f"{k} neighbours are needed, but a query has only {n_candidates} to choose from "
                f"(n_samples_fit = {len(self._fitted)}). Lower n_neighbors."
            )
        return k

    def _run(self, job: Callable[[Backend], Result], queries: Queries) -> Result:
        """Run a search on the backend that suits its size and where its arrays are."""
        work = search_work(len(queries), *self._fitted.rows.shape)
        # If either array is already on a GPU, `work_on` raises the estimate so that it is used.
        work = work_on(self._fitted.rows, work_on(queries.points, work))
        return run_on(self.backend, job, work=work, verbose=self.verbose)

    def _search(self, queries: Queries, n_neighbors: int | None) -> tuple[Floats, Indices]:
        """The distances to each query's nearest training rows, and their indices."""
        k = self._check_n_neighbors(queries, n_neighbors)
        require_memory_for_lists(len(queries), k, self.backend, "n_neighbors")
        fitted = self._fitted

        def search(backend: Backend) -> Neighbors:
            return fitted.index(backend).nearest(fitted.prepare_queries(backend, queries), k)

        # The search ranks by a sum over columns, such as the squared Euclidean distance.
        sums, indices = self._run(search, queries)
        return fitted.metric.distances(sums), indices

    def _to_graph(self, distances: NDArray, indices: NDArray, mode: str) -> sparse.csr_matrix:
        n_queries, k = indices.shape
        values = distances.ravel() if mode == "distance" else np.ones(distances.size)
        indptr = np.arange(n_queries + 1) * k
        shape = n_queries, self.n_samples_fit_
        return sparse.csr_matrix((values, indices.ravel(), indptr), shape)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

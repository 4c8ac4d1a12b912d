"""What both estimators share: their parameters, and scikit-learn's neighbour queries."""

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
from gpucx.backends.protocol import Array, Floats, Indices, Neighbors, Queries
from gpucx.data.containers import as_pandas
from gpucx.data.numeric import as_numbers, check_columns
from gpucx.data.validation import check_count, check_matrix, check_option
from gpucx.geometry.neighbors import require_lists
from gpucx.neighbors.fitted import FittedRows

Result = TypeVar("Result")

MODES = "connectivity", "distance"
_METRICS = METRICS | {"l2": EUCLIDEAN, "l1": MANHATTAN, "cityblock": MANHATTAN}


@dataclass(repr=False, eq=False)
class BaseNeighbors(BaseEstimator):
    """Fitted rows, and exact searches of them."""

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
        """The distances and the positions of each row's nearest fitted rows, both (q, k).

        They are in (distance, position) order. Without X, the queries are the fitted rows, and each
        is left out of its own answer.
        """
        found = self._nearest(self._queries(X), n_neighbors)
        return found if return_distance else found[1]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> sparse.csr_matrix:
        """`kneighbors` as a sparse (q, n) matrix, of ones or of distances."""
        check_option(mode, "mode", MODES)
        return self._graph(*self._nearest(self._queries(X), n_neighbors), mode)

    def _fit_rows(self, X: Any) -> Array:
        """Check the parameters and X. `_keep` then makes the estimator fitted."""
        check_count(self.n_neighbors, "n_neighbors")
        check_option(self.metric_params, "metric_params", (None, {}))
        self._metric()
        return check_matrix(as_numbers(X, self.backend))

    def _keep(self, X: Any, rows: Array) -> None:
        check_columns(self, X, rows, reset=True)
        self._fitted = FittedRows(rows, self._metric())
        self.effective_metric_params_: dict[str, Any] = {}
        self.effective_metric_, self.n_samples_fit_ = self._fitted.metric.name, len(rows)

    def _metric(self) -> Metric:
        check_option(self.metric, "metric", ["minkowski", *_METRICS])
        if self.metric != "minkowski":
            return _METRICS[self.metric]
        check_option(self.p, "p", (1, 2))
        return MANHATTAN if self.p == 1 else EUCLIDEAN

    def _queries(self, X: Any) -> Queries:
        check_is_fitted(self)
        if X is None:
            return Queries(np.arange(len(self._fitted)))
        X = as_pandas(X)
        rows = as_numbers(X, self.backend)
        check_columns(self, X, rows, reset=False)
        return Queries(points=check_matrix(rows))

    def _count(self, queries: Queries, wanted: int | None = None) -> int:
        """How many neighbours to find."""
        k = check_count(self.n_neighbors if wanted is None else wanted, "n_neighbors")
        if k > (others := len(self._fitted) - (queries.points is None)):
            raise ValueError(
                f"{k} neighbours are needed, but a query has only {others} to choose from "
                f"(n_samples_fit = {len(self._fitted)}). Lower n_neighbors."
            )
        return k

    def _run(self, job: Callable[[Backend], Result], queries: Queries) -> Result:
        work = search_work(len(queries), *self._fitted.rows.shape)
        work = work_on(self._fitted.rows, work_on(queries.points, work))
        return run_on(self.backend, job, work=work, verbose=self.verbose)

    def _nearest(self, queries: Queries, wanted: int | None) -> tuple[Floats, Indices]:
        k, fitted = self._count(queries, wanted), self._fitted
        require_lists(len(queries), k, self.backend, "n_neighbors")

        def search(backend: Backend) -> Neighbors:
            return fitted.index(backend).nearest(fitted.placed(backend, queries), k)

        sums, indices = self._run(search, queries)
        return fitted.metric.distances(sums), indices

    def _graph(self, distances: NDArray, indices: NDArray, mode: str) -> sparse.csr_matrix:
        values = distances.ravel() if mode == "distance" else np.ones(distances.size)
        offsets = np.arange(len(indices) + 1) * indices.shape[1]
        return sparse.csr_matrix(
            (values, indices.ravel(), offsets), (len(indices), self.n_samples_fit_)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

"""The transformer that turns rows into a sparse graph of their nearest neighbours."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from gpucx.data.containers import as_pandas
from gpucx.data.validation import check_option
from gpucx.neighbors.base import MODES, BaseNeighbors


@dataclass(repr=False, eq=False)
class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseNeighbors):
    """Turn rows into the graph of their nearest training rows.

    It is a drop-in replacement for scikit-learn's. Put it before an estimator that accepts a sparse
    graph with ``metric="precomputed"``, such as ``TSNE``, ``DBSCAN`` or ``Isomap``.

    Parameters
    ----------
    n_neighbors : int, default=5
        In "distance" mode each row gets one more, because a training row is its own nearest.
    mode : {"distance", "connectivity"}
        Whether the graph holds distances, including explicit zeros, or ones.
    metric, p, metric_params, algorithm, leaf_size, n_jobs, backend, verbose
        As in `KNeighborsClassifier`.

    Attributes
    ----------
    effective_metric_ : str
    n_samples_fit_ : int

    Examples
    --------
    >>> from sklearn.cluster import DBSCAN
    >>> from sklearn.pipeline import make_pipeline
    >>> clusters = DBSCAN(eps=1.5, min_samples=2, metric="precomputed")
    >>> pipeline = make_pipeline(KNeighborsTransformer(2), clusters)
    >>> pipeline.fit_predict([[0], [1], [2], [10], [11], [30]]).tolist()
    [0, 0, 0, 1, 1, -1]
    """

    _: KW_ONLY
    mode: str = "distance"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the training rows. `y` is ignored."""
        check_option(self.mode, "mode", MODES)
        X = as_pandas(X)
        self._store(X, self._validate_for_fit(X))
        self._n_features_out = self.n_samples_fit_
        return self

    def transform(self, X: Any) -> sparse.csr_matrix:
        """A sparse (n_queries, n_samples_fit) matrix, with each row's nearest neighbour first."""
        return self.kneighbors_graph(X, self._entries_per_row, self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> sparse.csr_matrix:
        """``fit(X).transform(X)``, but faster, as each pair's distance is computed only once."""
        self.fit(X)
        k = self._entries_per_row
        if self.n_samples_fit_ <= k:
            return self.transform(X)
        distances, indices = self._search(self._as_queries(None), k)
        # That search excludes each row from its own list, while `transform` includes it. Insert it
        # in (distance, index) order, after its duplicates of lower index, and drop the last entry.
        rows = np.arange(len(indices))
        n_earlier_copies = np.count_nonzero((distances == 0) & (indices < rows[:, None]), axis=1)
        flat_positions = rows * k + n_earlier_copies

        def insert(lists: NDArray, values: NDArray | int) -> NDArray:
            return np.insert(lists.ravel(), flat_positions, values).reshape(len(rows), -1)[:, :-1]

        return self._to_graph(insert(distances, 0), insert(indices, rows), self.mode)

    @property
    def _entries_per_row(self) -> int:
        return self.n_neighbors + 1 if self.mode == "distance" else self.n_neighbors

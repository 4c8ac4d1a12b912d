"""Rows as a sparse graph of their nearest neighbours."""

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
    """Turn rows into the graph of their nearest fitted rows.

    It stands in for scikit-learn's, before any estimator that takes ``metric="precomputed"`` as a
    sparse graph, such as ``TSNE``, ``DBSCAN`` or ``Isomap``.

    Parameters
    ----------
    n_neighbors : int, default=5
        In "distance" mode each row gets one more, because a fitted row is its own nearest.
    mode : {"distance", "connectivity"}
        Whether the graph holds distances, with any 0 stored, or ones.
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
        """Remember the rows. `y` is unused."""
        check_option(self.mode, "mode", MODES)
        X = as_pandas(X)
        self._keep(X, self._fit_rows(X))
        self._n_features_out = self.n_samples_fit_
        return self

    def transform(self, X: Any) -> sparse.csr_matrix:
        """A sparse (q, n) matrix, with each row's entries from the nearest to the farthest."""
        return self.kneighbors_graph(X, self._entries, self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> sparse.csr_matrix:
        """``fit(X).transform(X)``, in a search that meets each pair of rows once."""
        if self.fit(X).n_samples_fit_ <= self._entries:
            return self.transform(X)
        distances, indices = self._nearest(self._queries(None), self._entries)
        # That search leaves each row out. It goes back in after its copies of lower position.
        rows = np.arange(len(indices))
        before = np.count_nonzero((distances == 0) & (indices < rows[:, None]), axis=1)
        places = rows * self._entries + before

        def with_own(found: NDArray, own: NDArray | int) -> NDArray:
            return np.insert(found.ravel(), places, own).reshape(len(rows), -1)[:, :-1]

        return self._graph(with_own(distances, 0), with_own(indices, rows), self.mode)

    @property
    def _entries(self) -> int:
        return self.n_neighbors + (self.mode == "distance")

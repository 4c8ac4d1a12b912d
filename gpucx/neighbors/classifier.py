"""Classification by the vote of the nearest rows."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin

from gpucx.backends import Backend, run_on
from gpucx.backends.arrays import on_device, spans
from gpucx.backends.protocol import Floats, Queries
from gpucx.data.containers import as_pandas
from gpucx.data.copies import Copies
from gpucx.data.labels import accuracy
from gpucx.data.target import Target
from gpucx.data.validation import check_option
from gpucx.geometry.ties import Links
from gpucx.neighbors.base import BaseNeighbors

_WEIGHTS = "uniform", "distance", None
_BLOCK_CELLS = 2**22  # of the votes by query and class


@dataclass(repr=False, eq=False)
class KNeighborsClassifier(ClassifierMixin, BaseNeighbors):
    """Give each row the label that leads among its k nearest training rows.

    It stands in for scikit-learn's, and like it takes numeric columns as they are. Rows tied at the
    k-th distance share the last places, so the order of the training rows changes no prediction.
    If classes tie, the first in `classes_` wins.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"}
        "distance" weighs each vote by the inverse of its distance. If some neighbours are at
        distance 0, they alone vote.
    metric : {"minkowski", "euclidean", "manhattan", "cosine", "sqeuclidean"}
        "l2", "l1" and "cityblock" are accepted too.
    p : {2, 1}
        The power of "minkowski".
    metric_params : None
        None of these metrics has any.
    algorithm, leaf_size, n_jobs
        Accepted and unused, as they change no answer. ``CpuBackend(threads=...)`` sets the threads.
    backend : {"auto", "cpu", "cuda"} or Backend
    verbose : bool
        Whether to show progress.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    effective_metric_ : str
    n_samples_fit_ : int

    References
    ----------
    Cover and Hart (1967). Nearest neighbor pattern classification.

    Examples
    --------
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    >>> model.predict([[1.1], [2.9]]).tolist()
    ['a', 'b']
    >>> model.predict_proba([[1.5]]).tolist()
    [[0.5, 0.5]]
    """

    _: KW_ONLY
    weights: str | None = "uniform"

    def fit(self, X: Any, y: Any) -> Self:
        """Remember the rows and their labels."""
        check_option(self.weights, "weights", _WEIGHTS)
        X = as_pandas(X)
        rows = self._fit_rows(X)
        target = Target.of(y, len(rows), any_integers=True)
        self.classes_, labels = target.classes, target.codes
        copies = partial(Copies.of, rows, labels)
        self._copies = run_on(self.backend if on_device(rows) else "cpu", copies, work=math.inf)
        self._labels = labels[self._copies.first]
        self.outputs_2d_ = False
        self._keep(X, rows)
        return self

    def predict(self, X: Any) -> NDArray:
        """The label of each row. With ``X=None``, that of each training row from the others."""
        # Rounded, so that the order of summation cannot break a tie.
        leaders = self._tally(X, lambda shares: shares.round(12).argmax(axis=1))
        return self.classes_[leaders]

    def predict_proba(self, X: Any) -> Floats:
        """Each class's share of the vote, in the order of `classes_`."""
        return self._tally(X, lambda shares: shares)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`, for labels of any type."""
        return accuracy(y, self.predict(X), self.classes_, sample_weight)

    def _tally(self, X: Any, summary: Callable[[Floats], NDArray]) -> NDArray:
        check_option(self.weights, "weights", _WEIGHTS)
        queries = self._queries(X)
        k, classes = self._count(queries), len(self.classes_)
        if X is None:
            queries = Queries(np.arange(len(self._labels)))

        def job(backend: Backend) -> NDArray:
            asked, found = [], []
            placed = self._fitted.placed(backend, queries)
            for links in self._fitted.pool(backend, self._copies).links(placed, k):
                layout = self._votes(links), self._labels[links.rows], links.offsets
                votes = sparse.csr_array(layout, (len(links.queries), classes))
                asked.append(links.queries)
                for block in spans(len(links.queries), _BLOCK_CELLS // classes):
                    counted = votes[block].toarray()
                    found.append(summary(counted / counted.sum(axis=1, keepdims=True)))
            return np.concatenate(found)[np.argsort(np.concatenate(asked))]

        found = self._run(job, queries)
        return found[self._copies.pattern] if X is None else found

    def _votes(self, links: Links) -> Floats:
        if self.weights != "distance":
            return links.places
        distances = self._fitted.metric.distances(links.sums)
        least = np.repeat(distances[links.offsets[:-1]], np.diff(links.offsets))
        ratios = np.divide(least, distances, out=np.ones_like(least), where=distances > 0)
        return links.places * ratios

"""The k-nearest-neighbours classifier.

Training rows with equal values and label are merged into one *pattern* with a count, so that many
duplicates cost no more than one row.
"""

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
from gpucx.backends.arrays import batch_slices, on_device
from gpucx.backends.protocol import Queries
from gpucx.backends.types import Floats
from gpucx.data.containers import as_pandas
from gpucx.data.copies import Copies
from gpucx.data.labels import accuracy
from gpucx.data.target import Target
from gpucx.data.validation import check_option
from gpucx.geometry.ties import Links
from gpucx.neighbors.base import BaseNeighbors

_WEIGHTS = "uniform", "distance", None
_VOTE_BLOCK_SIZE = 2**22  # the (queries, classes) votes are made dense in blocks of this size


@dataclass(repr=False, eq=False)
class KNeighborsClassifier(ClassifierMixin, BaseNeighbors):
    """Predict the most common label among each row's k nearest training rows.

    It is a drop-in replacement for scikit-learn's, and likewise does not scale the columns. Rows
    tied at the k-th distance share the remaining votes equally, so predictions do not depend on
    the order of the training rows. If classes tie, the first in `classes_` wins.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"}
        "distance" weighs each vote by the inverse of its distance. If some neighbours are at
        distance 0, they alone vote.
    metric : {"minkowski", "euclidean", "manhattan", "cosine", "sqeuclidean"}
        "l2", "l1" and "cityblock" are accepted too.
    p : {2, 1}
        The exponent of "minkowski": 2 is Euclidean, and 1 is Manhattan.
    metric_params : None
        Only None is accepted, as these metrics have no parameters.
    algorithm, leaf_size, n_jobs
        Accepted for compatibility, and ignored. ``CpuBackend(threads=...)`` sets the threads.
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
        """Store the training rows and their labels."""
        check_option(self.weights, "weights", _WEIGHTS)
        X = as_pandas(X)
        rows = self._validate_for_fit(X)
        target = Target.from_input(y, len(rows), any_integers=True)
        self.classes_ = target.classes
        # Find the patterns where the rows already are. Infinite work makes "auto" choose the GPU.
        backend = self.backend if on_device(rows) else "cpu"
        self._copies = run_on(backend, partial(Copies.find, rows, target.codes), work=math.inf)
        self._labels = target.codes[self._copies.first_rows]  # one for each pattern
        self.outputs_2d_ = False
        self._store(X, rows)
        return self

    def predict(self, X: Any) -> NDArray:
        """The label of each row. ``X=None`` gives the training rows' leave-one-out predictions."""
        # Round first, so that the order of summation cannot break a tie.
        codes = self._vote(X, lambda probabilities: probabilities.round(12).argmax(axis=1))
        return self.classes_[codes]

    def predict_proba(self, X: Any) -> Floats:
        """Each class's share of the vote, in the order of `classes_`."""
        return self._vote(X, lambda probabilities: probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`, for labels of any type."""
        return accuracy(y, self.predict(X), self.classes_, sample_weight)

    def _vote(self, X: Any, reduce: Callable[[Floats], NDArray]) -> NDArray:
        """Apply `reduce` to the class probabilities block by block, to bound the memory used."""
        check_option(self.weights, "weights", _WEIGHTS)
        queries = self._as_queries(X)
        k = self._check_n_neighbors(queries)
        n_classes = len(self.classes_)
        if X is None:  # one query for each pattern
            queries = Queries(np.arange(len(self._labels)))

        def job(backend: Backend) -> NDArray:
            query_indices = []
            results = []
            prepared = self._fitted.prepare_queries(backend, queries)
            # Each batch lists, in CSR form, the neighbours of some queries in no fixed order.
            for batch in self._fitted.pool(backend, self._copies).links(prepared, k):
                # With the neighbours' labels as column indices, votes for one class add up.
                csr = self._vote_weights(batch), self._labels[batch.rows], batch.offsets
                votes = sparse.csr_array(csr, (len(batch.queries), n_classes))
                query_indices.append(batch.queries)
                for block in batch_slices(len(batch.queries), _VOTE_BLOCK_SIZE // n_classes):
                    totals = votes[block].toarray()
                    results.append(reduce(totals / totals.sum(axis=1, keepdims=True)))
            query_order = np.argsort(np.concatenate(query_indices))
            return np.concatenate(results)[query_order]

        results = self._run(job, queries)
        return results[self._copies.pattern] if X is None else results

    def _vote_weights(self, batch: Links) -> Floats:
        """Each neighbour's share of its query's k votes, divided by its distance if asked."""
        if self.weights != "distance":
            return batch.weights
        # Relative to the nearest neighbour's, the weights cannot overflow. If that one is at
        # distance 0, all those farther away get weight 0.
        distances = self._fitted.metric.distances(batch.sums)
        nearest = np.repeat(distances[batch.offsets[:-1]], np.diff(batch.offsets))
        relative = np.divide(nearest, distances, out=np.ones_like(nearest), where=distances > 0)
        return batch.weights * relative

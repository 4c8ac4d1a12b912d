"""Supervised discretisation: from a table's columns to bin numbers."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpucx.backends import BackendLike, run_on
from gpucx.backends.arrays import like, offsets_of, spans, to_host
from gpucx.backends.jit import frozen, loop
from gpucx.backends.protocol import Backend, Floats, Indices
from gpucx.backends.threads import default_threads, parallel
from gpucx.data.encoder import table_as_fitted
from gpucx.data.table import Table
from gpucx.information.cuts import Cutter
from gpucx.information.scan import scan_columns

_TASK_CELLS = 2**21


class MDLDiscretizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Cut each numeric column wherever that shortens the description of the labels.

    A value equal to a cut goes to the lower bin. A column that says nothing about the labels gets
    no cut, so all of it falls in bin 0. Nominal columns, and numeric ones with at most 10 different
    values, keep each value as a bin. Missing numbers take no part in the search; they, and
    categories not seen in `fit`, get the number after the column's last bin.

    Parameters
    ----------
    backend : {"auto", "cpu", "cuda"} or Backend
        The search is sequential, so it runs on the host, a column to each of the backend's threads.
    verbose : bool
        Whether to show progress.

    Attributes
    ----------
    cuts_ : list of ndarray
        Each column's cuts, ascending. Those of a nominal column lie between its level numbers.
    n_bins_ : ndarray of int
        How many bins each column has, not counting the one for missing numbers.
    categories_ : list of list
        The levels of each nominal column, in bin order. Empty for a numeric column.
    backend_ : str

    References
    ----------
    Fayyad and Irani (1993). Multi-interval discretization of continuous-valued attributes for
    classification learning. IJCAI.

    Examples
    --------
    >>> X, y = np.arange(1, 13).reshape(-1, 1), np.repeat([0, 1, 2], 4)
    >>> discretizer = MDLDiscretizer().fit(X, y)
    >>> discretizer.cuts_
    [array([4.5, 8.5])]
    >>> discretizer.transform([[2], [8.5], [100], [np.nan]]).ravel().tolist()
    [0, 1, 2, 3]
    """

    def __init__(self, *, backend: BackendLike = "auto", verbose: bool = False) -> None:
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Learn each column's cuts from the labels."""
        table = Table.of(X, y, text=False)
        schema, cutter = table.schema, Cutter(table.sizes)

        def cut(column: int, values: Floats) -> Floats:
            return cutter.cuts(values, schema.nominal[column])

        def job(backend: Backend) -> tuple[list[Floats], str]:
            return scan_columns(
                to_host(table.cells), table.labels, cut, backend.threads
            ), backend.name

        self.cuts_, self.backend_ = run_on(self.backend, job, work=0, verbose=self.verbose)
        self.n_bins_ = np.array([len(cuts) + 1 for cuts in self.cuts_])
        self.categories_, self._schema = schema.categories, schema
        schema.stamp(self)
        return self

    def transform(self, X: Any) -> NDArray[np.int32]:
        """Each cell's bin number."""
        check_is_fitted(self)
        rows = to_host(table_as_fitted(self, self._schema, X).dense(self.backend).cells)
        # A backend's name is not resolved: a model fitted beside a GPU must work without one.
        threads = self.backend.threads if isinstance(self.backend, Backend) else default_threads()
        bins = assign_bins(rows, self.cuts_, threads)
        bins = bins.astype(np.int32, copy=False)
        nominal = self._schema.nominal
        bins[:, nominal] = rows[:, nominal]
        return like(bins, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def assign_bins(rows: Floats, cuts: Sequence[Floats], threads: int) -> NDArray:
    """The bin numbers of the cells, as uint8 if they fit and otherwise as int32."""
    counts = [len(own) for own in cuts]
    offsets, flat = offsets_of(counts), np.concatenate([np.empty(0), *cuts])
    bins = np.empty(rows.shape, np.uint8 if max(counts) < 255 else np.int32)

    def assign(part: slice) -> None:
        _assign(frozen(rows[part]), offsets, flat, bins[part])

    parallel(assign, spans(len(rows), _TASK_CELLS // len(cuts)), threads, "Binning")
    return bins


@loop
def _assign(rows: Floats, offsets: Indices, cuts: Floats, out: NDArray) -> None:
    # A strip of one column at a time, so that each comparison runs on whole vectors.
    strip, below = np.empty(64), np.empty(64, np.int64)
    for start in range(0, len(rows), len(strip)):
        size = min(len(strip), len(rows) - start)
        for j in range(rows.shape[1]):
            for i in range(size):
                strip[i] = rows[start + i, j]
                below[i] = np.isnan(strip[i])
            for k in range(offsets[j], offsets[j + 1]):
                cut = cuts[k]
                for i in range(size):
                    below[i] += not strip[i] <= cut
            for i in range(size):
                out[start + i, j] = below[i]

"""Supervised discretisation: from a table's columns to bin numbers."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpucx.backends import BackendLike, run_on
from gpucx.backends.arrays import batch_slices, offsets_from_counts, same_kind_as, to_host
from gpucx.backends.jit import loop, read_only
from gpucx.backends.protocol import Backend
from gpucx.backends.threads import default_threads, parallel
from gpucx.backends.types import Floats, Indices
from gpucx.data.encoder import read_for_estimator
from gpucx.data.table import Table
from gpucx.information.cuts import Cutter
from gpucx.information.scan import map_sorted_columns

_MAX_BINNED_VALUES_PER_TASK = 2**21
_STRIP_ROWS = 64  # compared with a cut point at once, so that the compiler can vectorise


class MDLDiscretizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Discretise columns by Fayyad and Irani's minimum description length (MDL) rule.

    Each numeric column is cut where that leaves the least class entropy. The cut is kept if it
    saves more bits than it takes to describe, and the same is then tried on both sides of it.

    A value equal to a cut point goes to the lower bin. A column that says nothing about the labels
    gets no cut, so all its values fall in bin 0. Nominal columns, and numeric ones with at most 10
    distinct values, get one bin for each value. `fit` ignores missing numbers. `transform` gives
    them, and categories that `fit` did not see, the number after the column's last bin.

    Parameters
    ----------
    backend : {"auto", "cpu", "cuda"} or Backend, default="auto"
        Sets only the number of threads. The search is sequential within a column, so it always
        runs on the CPU, several columns at a time.
    verbose : bool, default=False
        Whether to show progress.

    Attributes
    ----------
    cuts_ : list of ndarray
        Each column's cut points, ascending. Those of a nominal column lie between its codes.
    n_bins_ : ndarray of int
        How many bins each column has, not counting the one for missing numbers.
    categories_ : list of list
        The categories of each nominal column, in bin order. Empty for a numeric column.
    backend_ : str
        The name of the backend that `fit` used.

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
        """Learn each column's cut points from the labels."""
        table = Table.from_input(X, y, text=False)
        schema = table.schema
        cutter = Cutter(table.class_sizes)

        def find_cuts(column: int, values: Floats) -> Floats:
            return cutter.cuts(values, schema.nominal[column])

        def job(backend: Backend) -> tuple[list[Floats], str]:
            rows = to_host(table.matrix)
            return map_sorted_columns(rows, table.labels, find_cuts, backend.threads), backend.name

        self.cuts_, self.backend_ = run_on(self.backend, job, work=0, verbose=self.verbose)
        self.n_bins_ = np.array([len(cuts) + 1 for cuts in self.cuts_])
        self.categories_ = schema.categories
        self._schema = schema
        schema.set_features_in(self)
        return self

    def transform(self, X: Any) -> NDArray[np.int32]:
        """Replace each value of `X` by its bin number."""
        check_is_fitted(self)
        rows = to_host(read_for_estimator(self, self._schema, X).to_dense(self.backend).matrix)
        # Do not look up a backend by name: a model fitted with "cuda" must work without a GPU.
        threads = self.backend.threads if isinstance(self.backend, Backend) else default_threads()
        bins = assign_bins(rows, self.cuts_, threads).astype(np.int32, copy=False)
        # A category's code is its bin, which puts unseen categories after the last bin.
        nominal = self._schema.nominal
        bins[:, nominal] = rows[:, nominal]
        return same_kind_as(bins, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def assign_bins(rows: Floats, cuts: Sequence[Floats], threads: int) -> NDArray:
    """Each value's bin number, given each column's cut points: uint8 if they fit, else int32."""
    n_cuts = [len(column_cuts) for column_cuts in cuts]
    cut_offsets = offsets_from_counts(n_cuts)
    all_cuts = np.concatenate([np.empty(0), *cuts])
    bins = np.empty(rows.shape, np.uint8 if max(n_cuts) < 255 else np.int32)

    def assign_block(block: slice) -> None:
        _count_cuts_below(read_only(rows[block]), cut_offsets, all_cuts, bins[block])

    blocks = batch_slices(len(rows), _MAX_BINNED_VALUES_PER_TASK // len(cuts))
    parallel(assign_block, blocks, threads, "Binning")
    return bins


@loop
def _count_cuts_below(rows: Floats, cut_offsets: Indices, cuts: Floats, out: NDArray) -> None:
    """Write how many of its column's cuts lie below each value. NaN gets one more than the most."""
    strip = np.empty(_STRIP_ROWS)
    n_below = np.empty(_STRIP_ROWS, np.int64)
    for start in range(0, len(rows), len(strip)):
        size = min(len(strip), len(rows) - start)
        for column in range(rows.shape[1]):
            for i in range(size):
                strip[i] = rows[start + i, column]
                n_below[i] = np.isnan(strip[i])
            for cut_index in range(cut_offsets[column], cut_offsets[column + 1]):
                cut = cuts[cut_index]
                for i in range(size):
                    n_below[i] += not strip[i] <= cut  # unlike `>`, this counts NaN
            for i in range(size):
                out[start + i, column] = n_below[i]

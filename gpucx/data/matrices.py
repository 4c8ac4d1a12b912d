"""The numbers in any kind of table as one matrix, and statistics that skip its missing cells."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from gpucx.backends.arrays import spans, to_host
from gpucx.data.columns import numbers_of
from gpucx.data.memory import require_host_memory
from gpucx.data.validation import check_shape

BLOCK_CELLS = 2**21

Matrix = NDArray[np.float64]


def as_table(X: Any) -> Any:
    """A DataFrame, or an array of numbers, with at least one row and one column."""
    if sparse.issparse(X):
        require_host_memory(X.shape, "The sparse X as a dense matrix")
        X = X.astype(np.result_type(X.dtype, np.float64)).toarray()
    elif isinstance(X, list | tuple):
        # NumPy would turn every cell into text, None and NaN too, if one of them is.
        X = np.array(X, dtype=object)
    elif not isinstance(X, pd.DataFrame):
        X = np.asarray(to_host(X))
    if X.ndim != 2 or 0 in X.shape or (isinstance(X, np.ndarray) and X.dtype.kind == "c"):
        check_array(np.asarray(X), dtype=None, ensure_all_finite=False, input_name="X")
    check_shape(X.shape)
    if isinstance(X, np.ndarray) and not is_numeric(X):
        return pd.DataFrame(X).infer_objects()
    return X


def is_numeric(table: Any) -> bool:
    """Whether every column is of a plain NumPy number type."""
    if isinstance(table, np.ndarray):
        return table.dtype.kind in "biuf"
    return all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(table.dtypes))


def numeric_part(table: Any, numeric: NDArray[np.bool_]) -> Matrix:
    """The marked columns as float64, uncopied if they are that already."""
    if not numeric.all():
        table = pd.DataFrame(table, copy=False).iloc[:, numeric]
    if is_numeric(table):
        return np.asarray(table, dtype=np.float64)
    return np.array([numbers_of(column) for _, column in table.items()]).T


def column_bounds(numbers: Matrix) -> tuple[Matrix, Matrix, NDArray[np.bool_]]:
    """Each column's least and greatest number (0 if it has none), and whether any is missing."""
    low = numbers.min(axis=0)
    if (gaps := np.isnan(low)).any():
        low = np.fmin.reduce(numbers)
    empty = np.isnan(low)
    return np.where(empty, 0, low), np.where(empty, 0, np.fmax.reduce(numbers)), gaps


def column_medians(numbers: Matrix, wanted: NDArray[np.bool_]) -> Matrix:
    """The medians of the wanted columns (0 if one has no numbers), and NaN for the others."""
    medians, chosen = np.full(len(wanted), np.nan), np.flatnonzero(wanted)
    for block in spans(len(chosen), BLOCK_CELLS // len(numbers)):
        # A vectorised sort is several times faster than np.nanmedian, and puts NaN last.
        columns = np.ascontiguousarray(numbers.T[chosen[block]])
        columns.sort()
        present = len(numbers) - np.isnan(columns).sum(axis=1)
        middle = columns[np.arange(len(columns)), [(present - 1) // 2, present // 2]]
        medians[chosen[block]] = np.nan_to_num(middle.mean(axis=0))
    return medians

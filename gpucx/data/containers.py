"""Converting users' arrays and frames to NumPy or pandas, and indexing them in their own type.

Lists, sparse matrices, DLPack tensors and pandas, polars and Arrow tables are accepted. Frames and
series other than pandas' are handled through narwhals.
"""

import sys
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gpucx.backends.arrays import from_cuda_tensor, is_cuda_tensor, namespace, on_device
from gpucx.backends.types import Array


def as_array(X: Any, name: str = "X") -> Array:
    """Convert to a NumPy array, or to a CuPy array if X is on a GPU. Masked values become NaN."""
    if on_device(X):
        return namespace(X).asarray(X)
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        values = X.data if X.dtype.kind in "iufc" else X.data.astype(object)  # able to hold NaN
        return np.where(X.mask, np.nan, values)
    # Arrow's arrays have `__dlpack__` too, but it works only for plain numbers.
    if not hasattr(X, "__dlpack__") or isinstance(X, np.ndarray) or _is_arrow_array_or_batch(X):
        return np.asarray(X)
    try:
        return as_array(from_cuda_tensor(X)) if is_cuda_tensor(X) else np.from_dlpack(X)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(
            f"{name} is a {_type_name(X)} that cannot be read as an array ({error}). Pass a plain "
            "float32 or float64 tensor, on the CPU or a CUDA GPU."
        ) from error


def as_pandas(X: Any) -> Any:
    """Convert any library's frame or series to pandas. Other input is returned as it is.

    A column that holds lists of numbers is unpacked into a column for each component.
    """
    is_arrow = _is_arrow_array_or_batch(X)
    view = None if is_arrow else _narwhals_view(X)
    if isinstance(view, nw.LazyFrame):
        raise TypeError(f"X is a lazy {_type_name(X)}. Collect it first.")
    if view is None and not is_arrow and not nw.dependencies.is_pandas_dataframe(X):
        return X
    from gpucx.data import vectors  # imports pandas, which plain arrays should not wait for

    if isinstance(view, nw.DataFrame) and any(map(_is_list_dtype, view.schema.values())):
        X = vectors.from_arrow(view.to_arrow())
    elif view is not None:
        X = view.to_pandas()
    elif is_arrow:
        X = vectors.from_arrow(X) if hasattr(X, "columns") else X.to_pandas()
    return vectors.unpack_vectors(X) if X.ndim == 2 else X


def column_names(X: Any) -> list[str]:
    """Those of a frame's column names that are strings. An array has none."""
    names = getattr(X, "column_names", getattr(X, "columns", []))
    return [name for name in names if isinstance(name, str)]


def frame_like(frame: Any, original: Any) -> Any:
    """Convert a pandas DataFrame to the same type of frame as `original`."""
    if _is_arrow_array_or_batch(original):
        return type(original).from_pandas(frame)
    view = _narwhals_view(original)
    if view is None:
        return frame
    return nw.from_arrow(nw.from_native(frame), backend=view.implementation).to_native()


def take_rows(X: Any, rows: ArrayLike) -> Any:
    """Select rows of a table, or items of a label vector, by indices or by a boolean mask."""
    rows = _as_indices(rows)
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if _is_arrow_array_or_batch(X):
        return X.take(rows)
    if (view := _narwhals_view(X)) is not None:
        return view[rows].to_native()
    if sparse.issparse(X):
        return X.tocsr()[rows].asformat(X.format)
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return _as_indexable(X)[rows]


def take_columns(X: Any, columns: ArrayLike) -> Any:
    """Select columns of a table, by indices or by a boolean mask."""
    columns = _as_indices(columns)
    if hasattr(X, "iloc"):
        return X.iloc[:, columns]
    if metadata := getattr(getattr(X, "schema", None), "pandas_metadata", None):
        # An Arrow table may store a pandas index as columns. `as_pandas` turns those back into an
        # index, so `columns` does not count them.
        is_feature = [name not in metadata["index_columns"] for name in X.column_names]
        columns = np.flatnonzero(is_feature)[columns]
    if _is_arrow_array_or_batch(X):
        return X.select(columns.tolist())
    if (view := _narwhals_view(X)) is not None:
        return view[:, columns.tolist()].to_native()
    if sparse.issparse(X):
        return X.tocsc()[:, columns].asformat(X.format)
    if isinstance(X, list | tuple):
        return [[row[column] for column in columns] for row in X]
    return _as_indexable(X)[:, columns]


def _narwhals_view(X: Any) -> Any:
    """Wrap a frame or series of any library but pandas. None for anything else."""
    if nw.dependencies.is_pandas_dataframe(X) or nw.dependencies.is_pandas_series(X):
        return None
    view = nw.from_native(X, pass_through=True, allow_series=True)
    return view if isinstance(view, nw.DataFrame | nw.LazyFrame | nw.Series) else None


def _is_list_dtype(dtype: Any) -> bool:
    return dtype in (nw.List, nw.Array)


def _is_arrow_array_or_batch(X: Any) -> bool:
    """These are the two Arrow containers that narwhals does not support."""
    pa = sys.modules.get("pyarrow")  # if it is not imported, X cannot be one of its types
    return pa is not None and isinstance(X, pa.Array | pa.RecordBatch)


def _type_name(X: Any) -> str:
    return f"{type(X).__module__.partition('.')[0]}.{type(X).__name__}"


def _as_indices(selection: ArrayLike) -> np.ndarray:
    selection = np.asarray(selection)
    if selection.dtype == bool:
        return np.flatnonzero(selection)
    return selection.astype(np.intp, copy=False)


def _as_indexable(X: Any) -> Any:
    return X if hasattr(X, "__getitem__") and not on_device(X) else as_array(X)

"""The kinds of table that users bring: reading them, and handing parts back as the same kind.

Frames and series other than pandas' go through narwhals.
"""

import sys
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gpucx.backends.arrays import from_cuda_tensor, is_cuda_tensor, namespace, on_device
from gpucx.backends.protocol import Array


def as_array(X: Any, name: str = "X") -> Array:
    """A NumPy array, or a CuPy array on the current GPU. Masked cells become missing ones."""
    if on_device(X):
        return namespace(X).asarray(X)
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        return np.where(X.mask, np.nan, X.data if X.dtype.kind in "iufc" else X.data.astype(object))
    # Arrow's arrays export DLPack too, but only those of plain numbers.
    if not hasattr(X, "__dlpack__") or isinstance(X, np.ndarray) or _is_arrow(X):
        return np.asarray(X)
    try:
        return as_array(from_cuda_tensor(X)) if is_cuda_tensor(X) else np.from_dlpack(X)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(
            f"{name} is a {_type_name(X)} that cannot be read as an array ({error}). Pass a plain "
            "float32 or float64 tensor, on the CPU or a CUDA GPU."
        ) from error


def as_pandas(X: Any) -> Any:
    """Any library's frame as a pandas DataFrame, with its vectors unpacked. Others pass through."""
    frame = None if _is_arrow(X) else _foreign(X)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"X is a lazy {_type_name(X)}. Collect it first.")
    if not (frame is not None or _is_arrow(X) or nw.dependencies.is_pandas_dataframe(X)):
        return X
    from gpucx.data import vectors  # here, so that plain arrays do not wait for pandas

    if isinstance(frame, nw.DataFrame) and any(map(_is_list, frame.schema.values())):
        X = vectors.from_arrow(frame.to_arrow())
    elif frame is not None:
        X = frame.to_pandas()
    elif _is_arrow(X):
        X = vectors.from_arrow(X) if hasattr(X, "columns") else X.to_pandas()
    return vectors.with_vectors_unpacked(X) if X.ndim == 2 else X


def column_names(X: Any) -> list[str]:
    """A frame's column names that are text. An array has none."""
    names = getattr(X, "column_names", getattr(X, "columns", []))
    return [name for name in names if isinstance(name, str)]


def frame_like(frame: Any, given: Any) -> Any:
    """A pandas DataFrame as the kind of frame that the caller gave."""
    if _is_arrow(given):
        return type(given).from_pandas(frame)
    if (other := _foreign(given)) is None:
        return frame
    return nw.from_arrow(nw.from_native(frame), backend=other.implementation).to_native()


def take_rows(X: Any, rows: ArrayLike) -> Any:
    """The rows of a table, or the items of a label vector, at these positions or this mask."""
    rows = _positions(rows)
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if _is_arrow(X):
        return X.take(rows)
    if (frame := _foreign(X)) is not None:
        return frame[rows].to_native()
    if sparse.issparse(X):
        return X.tocsr()[rows].asformat(X.format)
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return _indexable(X)[rows]


def take_columns(X: Any, columns: ArrayLike) -> Any:
    """The columns of a table at these positions or this mask."""
    columns = _positions(columns)
    if hasattr(X, "iloc"):
        return X.iloc[:, columns]
    if metadata := getattr(getattr(X, "schema", None), "pandas_metadata", None):
        # `as_pandas` made an index of these, so positions do not count them.
        features = [name not in metadata["index_columns"] for name in X.column_names]
        columns = np.flatnonzero(features)[columns]
    if _is_arrow(X):
        return X.select(columns.tolist())
    if (frame := _foreign(X)) is not None:
        return frame[:, columns.tolist()].to_native()
    if sparse.issparse(X):
        return X.tocsc()[:, columns].asformat(X.format)
    if isinstance(X, list | tuple):
        return [[row[column] for column in columns] for row in X]
    return _indexable(X)[:, columns]


def _foreign(X: Any) -> Any:
    """A narwhals view of a frame or series that is not pandas', or else None."""
    if nw.dependencies.is_pandas_dataframe(X) or nw.dependencies.is_pandas_series(X):
        return None
    view = nw.from_native(X, pass_through=True, allow_series=True)
    return view if isinstance(view, nw.DataFrame | nw.LazyFrame | nw.Series) else None


def _is_list(dtype: Any) -> bool:
    return dtype in (nw.List, nw.Array)


def _is_arrow(X: Any) -> bool:
    """Whether this is one of the two Arrow containers that narwhals does not know."""
    pa = sys.modules.get("pyarrow")
    return pa is not None and isinstance(X, pa.Array | pa.RecordBatch)


def _type_name(X: Any) -> str:
    return f"{type(X).__module__.partition('.')[0]}.{type(X).__name__}"


def _positions(chosen: ArrayLike) -> np.ndarray:
    chosen = np.asarray(chosen)
    return np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.intp, copy=False)


def _indexable(X: Any) -> Any:
    if on_device(X):
        return as_array(X)
    return X if hasattr(X, "__getitem__") else as_array(X)

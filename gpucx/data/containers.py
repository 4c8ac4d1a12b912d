"""Taking rows and columns from a user's table without changing what kind of thing it is."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse


def take_rows(X: Any, rows: ArrayLike) -> Any:
    """The rows of a table, or the items of a label vector, at these positions or this mask."""
    rows = _positions(rows)
    if hasattr(X, "iloc"):
        return X.iloc[rows]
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
    if sparse.issparse(X):
        return X.tocsc()[:, columns].asformat(X.format)
    if isinstance(X, list | tuple):
        return [[row[column] for column in columns] for row in X]
    return _indexable(X)[:, columns]


def _positions(chosen: ArrayLike) -> np.ndarray:
    chosen = np.asarray(chosen)
    return np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.intp, copy=False)


def _indexable(X: Any) -> Any:
    return X if hasattr(X, "__getitem__") else np.asarray(X)

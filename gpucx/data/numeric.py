"""Tables of plain numbers, for the estimators that stand in for scikit-learn's."""

from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from gpucx._utils.memory import densify
from gpucx.backends import BackendLike
from gpucx.backends.arrays import on_device, to_host
from gpucx.backends.protocol import Array
from gpucx.data.containers import as_array
from gpucx.data.validation import check_shape


def as_numbers(X: Any, backend: BackendLike, *, finite: bool = False) -> Array:
    """An array, sparse matrix or pandas frame as dense float rows, on the host or device given."""
    X = densify(X, backend)
    X = X if hasattr(X, "columns") else as_array(X)
    if not on_device(X) or X.dtype.kind == "c":
        floats = [np.float64, np.float32]
        return check_array(
            to_host(X), dtype=floats, order="C", ensure_all_finite=finite, input_name="X"
        )
    check_shape(X.shape)
    if finite and not np.isfinite([float(X.min()), float(X.max())]).all():
        raise ValueError("X contains NaN or infinity.")
    return X


def check_columns(estimator: Any, X: Any, rows: Array, *, reset: bool) -> None:
    """Record the number and the names of X's columns, or compare them with those recorded."""
    named = X if hasattr(X, "columns") else np.empty((1, rows.shape[1]))
    validate_data(estimator, named, reset=reset, skip_check_array=True)

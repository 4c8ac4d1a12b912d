"""Tables of plain numbers, for the estimators that stand in for scikit-learn's."""

from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from gpucx.backends import BackendLike
from gpucx.backends.arrays import to_host
from gpucx.backends.protocol import Floats
from gpucx.data.containers import as_array
from gpucx.data.memory import dense


def as_numbers(X: Any, footprint: int, backend: BackendLike, *, finite: bool = False) -> Floats:
    """An array, sparse matrix or pandas frame as dense float64 rows on the host."""
    X = dense(X, footprint, backend)
    X = X if hasattr(X, "columns") else to_host(as_array(X))
    return check_array(X, dtype=np.float64, order="C", ensure_all_finite=finite, input_name="X")


def check_columns(estimator: Any, X: Any, rows: Floats, *, reset: bool) -> None:
    """Record the number and the names of X's columns, or compare them with those recorded."""
    named = X if hasattr(X, "columns") else rows
    validate_data(estimator, named, reset=reset, skip_check_array=True)

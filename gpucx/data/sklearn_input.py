"""Input checks for the drop-in replacements of scikit-learn's estimators, such as `SVC`.

Like the originals, those take only numbers, and infer nothing about the columns.
"""

from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from gpucx._utils.memory import densify
from gpucx.backends import BackendLike
from gpucx.backends.arrays import on_device, to_host
from gpucx.backends.types import Array
from gpucx.data.containers import as_array
from gpucx.data.validation import check_shape


def as_float_matrix(X: Any, backend: BackendLike, *, finite: bool = False) -> Array:
    """Convert an array, sparse matrix or DataFrame to a dense float matrix. GPU input stays there.

    With `finite`, NaN and infinity are refused.
    """
    X = densify(X, backend)
    X = X if hasattr(X, "columns") else as_array(X)
    if not on_device(X) or X.dtype.kind == "c":
        float_dtypes = [np.float64, np.float32]
        return check_array(
            to_host(X), dtype=float_dtypes, order="C", ensure_all_finite=finite, input_name="X"
        )
    check_shape(X.shape)
    if finite and not np.isfinite([float(X.min()), float(X.max())]).all():
        raise ValueError("X contains NaN or infinity.")
    return X


def check_features_in(estimator: Any, X: Any, rows: Array, *, reset: bool) -> None:
    """Set `n_features_in_` and `feature_names_in_` if `reset`, and otherwise check X against them.

    `rows` is X after `as_float_matrix`. It may be on a GPU, so scikit-learn sees only its width.
    """
    stand_in = X if hasattr(X, "columns") else np.empty((1, rows.shape[1]))
    validate_data(estimator, stand_in, reset=reset, skip_check_array=True)

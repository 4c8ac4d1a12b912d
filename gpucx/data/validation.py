"""Checks on numeric matrices, labels and parameters, with errors that name the cause."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import to_host
from gpucx.backends.types import Array, Indices
from gpucx.data.containers import as_array, column_names

MAX_TABLE_ROWS = 2**31 - 1  # the compiled code stores row indices in 32 bits
MAX_PAIRWISE_CLASSES = 1000  # for methods that work on every pair of classes

# If a matrix's largest magnitude is outside these, squared differences underflow or overflow.
MIN_MAGNITUDE = 1e-152
MAX_MAGNITUDE = 1e152
_MAGNITUDE_RANGES = {
    np.dtype(np.float64): (MIN_MAGNITUDE, MAX_MAGNITUDE),
    np.dtype(np.float32): (1e-16, 1e17),
}


def check_matrix(X: Any, name: str = "X", *, float32_sums: bool = False) -> Array:
    """Convert X to a finite, C-contiguous matrix of floats. GPU input stays there.

    Float32 stays float32, and types that it holds exactly become float32. A caller that sums
    squares in the matrix's own precision passes `float32_sums`: then all other types become
    float64, and the squares of float32 values must fit in float32.

    Nothing is copied if X needs no conversion, so callers must not write to the result.
    """
    if hasattr(X, "toarray"):
        raise TypeError(f"{name} is sparse, but dense data is required: pass {name}.toarray().")
    try:
        X = as_array(X, name)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular table: {error}") from error
    check_shape(X.shape, name)
    try:
        if X.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        use_float32 = X.dtype == np.float32 if float32_sums else np.can_cast(X.dtype, np.float32)
        X = X.astype(np.float32 if use_float32 else np.float64, order="C", copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers only: {error}.") from error
    low, high = float(X.min()), float(X.max())
    if not np.isfinite([low, high]).all():
        row, column = np.argwhere(~np.isfinite(to_host(X)))[0]
        problem = "NaN" if np.isnan(float(X[row, column])) else "infinity"
        raise ValueError(f"{name} contains {problem}, first in row {row}, column {column}.")
    sum_dtype = X.dtype if float32_sums else np.dtype(np.float64)
    min_allowed, max_allowed = _MAGNITUDE_RANGES[sum_dtype]
    magnitude = max(-low, high)
    if magnitude > max_allowed or 0 < magnitude < min_allowed:
        raise ValueError(
            f"The largest magnitude in {name} is {magnitude:.3g}. Squared distances fit "
            f"{sum_dtype} only if it is from {min_allowed:g} to {max_allowed:g}. Rescale the data."
        )
    return X


def check_shape(shape: tuple[int, ...], name: str = "X") -> None:
    """Refuse anything but a table with at least one row and one column."""
    if len(shape) != 2:
        raise ValueError(f"{name} must be a 2-D table of rows and columns, not {len(shape)}-D.")
    if 0 in shape:
        raise ValueError(f"{name} has no {'rows' if shape[0] == 0 else 'columns'}.")
    if shape[0] > MAX_TABLE_ROWS:
        raise ValueError(f"{name} has {shape[0]:,} rows, but the limit is {MAX_TABLE_ROWS:,}.")


def check_matrix_pair(
    X: Any, Y: Any, name: str = "Y", *, float32_sums: bool = False
) -> tuple[Array, Any]:
    """Convert two matrices with the same columns to finite floats of one dtype.

    `Y` may be None, and errors call it `name`. Each matrix goes through `check_matrix`.
    """
    x_names = column_names(X)
    y_names = column_names(Y)
    if x_names and y_names and x_names != y_names:
        raise ValueError(f"X and {name} must have the same columns in the same order.")
    X = check_matrix(X, float32_sums=float32_sums)
    if Y is None:
        return X, None
    Y = check_matrix(Y, name, float32_sums=float32_sums)
    if X.shape[1] != Y.shape[1]:
        raise ValueError(f"X has {X.shape[1]} columns but {name} has {Y.shape[1]}.")
    dtype = np.result_type(X.dtype, Y.dtype)
    return X.astype(dtype, copy=False), Y.astype(dtype, copy=False)


def encode_labels(y: Any, n_rows: int) -> tuple[NDArray, Indices]:
    """Validate `y`, and return the sorted classes and each row's index among them."""
    import pandas as pd
    from sklearn.utils.validation import column_or_1d

    if y is None:
        raise ValueError("This requires y to be passed, but the target y is None.")
    # NumPy would turn a NaN in a list of strings into the class "nan".
    if isinstance(y, list | tuple) and np.ndim(y) == 1:
        y = pd.Series(y)
    labels = to_host(as_array(y, "y"))
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(labels)} labels.")
    if labels.dtype == np.float16:  # pandas cannot factorise float16
        labels = labels.astype(np.float32)
    codes, classes = pd.factorize(labels, sort=True)
    if (codes < 0).any():
        raise ValueError(f"y has a missing label (NaN or None), first in row {codes.argmin()}.")
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        raise ValueError("y contains infinity.")
    if len(classes) < 2:
        raise ValueError(f"y has only one class ({classes[0]}), but at least two are needed.")
    return np.asarray(classes, dtype=labels.dtype), codes.astype(np.int64, copy=False)


def check_pairwise_class_count(
    n_classes: int, job: str, advice: str = "Is the target the right column?"
) -> None:
    """Refuse too many classes for a method that works on every pair. `job` names the method."""
    if n_classes > MAX_PAIRWISE_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes, but {job} works on every pair of them and takes "
            f"{MAX_PAIRWISE_CLASSES:,} at most. {advice}"
        )


def check_count(value: Any, name: str, low: int = 1, high: int | None = None) -> int:
    """Check that a parameter is an integer from `low` to `high` inclusive, and return it."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_integer or value < low or (high is not None and value > high):
        bounds = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}.")
    return int(value)


def check_row_numbers(row_numbers: Any, n_rows: int) -> Indices:
    """Validate the numbers by which results refer to the rows. The default is their positions."""
    numbers = np.arange(n_rows) if row_numbers is None else np.asarray(row_numbers)
    if numbers.shape != (n_rows,) or numbers.dtype.kind not in "iu":
        raise ValueError(f"row_numbers must be {n_rows} whole numbers, one for each row.")
    return numbers


def check_option(value: Any, name: str, options: Collection[Any]) -> None:
    """Check that a parameter is one of these options."""
    if value not in list(options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")

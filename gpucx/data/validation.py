"""Checks on numeric matrices, labels and parameters, with errors that name the cause."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import to_host
from gpucx.backends.protocol import Array, Indices
from gpucx.data.containers import as_array, column_names

MAX_ROWS = 2**31 - 1  # kernels number rows in 32 bits
MAX_PAIRED_CLASSES = 1000

# Beyond these, squared differences overflow or vanish in float64.
SMALLEST, LARGEST = 1e-152, 1e152
_MAGNITUDES = {np.dtype(np.float64): (SMALLEST, LARGEST), np.dtype(np.float32): (1e-16, 1e17)}


def check_matrix(X: Any, name: str = "X", *, float32_sums: bool = False) -> Array:
    """A finite, C-contiguous matrix of floats, on the host or the device as given.

    Float32 stays float32. Its squares must then fit float32 only if the caller has `float32_sums`.
    Nothing is copied if `X` already is one, so callers must not write to the result.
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
        single = X.dtype == np.float32 if float32_sums else np.can_cast(X.dtype, np.float32)
        X = X.astype(np.float32 if single else np.float64, order="C", copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers only: {error}.") from error
    low, high = float(X.min()), float(X.max())
    if not np.isfinite([low, high]).all():
        row, column = np.argwhere(~np.isfinite(to_host(X)))[0]
        found = "NaN" if np.isnan(float(X[row, column])) else "infinity"
        raise ValueError(f"{name} contains {found}, first in row {row}, column {column}.")
    sums = X.dtype if float32_sums else np.dtype(np.float64)
    smallest, largest = _MAGNITUDES[sums]
    magnitude = max(-low, high)
    if magnitude > largest or 0 < magnitude < smallest:
        raise ValueError(
            f"The largest magnitude in {name} is {magnitude:.3g}, outside {smallest:g} to "
            f"{largest:g}, where squared distances fit {sums}. Rescale the data."
        )
    return X


def check_shape(shape: tuple[int, ...], name: str = "X") -> None:
    """Refuse anything but a table with at least one row and one column."""
    if len(shape) != 2:
        raise ValueError(f"{name} must be a 2-D table of rows and columns, not {len(shape)}-D.")
    if 0 in shape:
        raise ValueError(f"{name} has no {'rows' if shape[0] == 0 else 'columns'}.")
    if shape[0] > MAX_ROWS:
        raise ValueError(f"{name} has {shape[0]:,} rows, but the most is {MAX_ROWS:,}.")


def check_pair(X: Any, Y: Any, name: str = "Y", *, float32_sums: bool = False) -> tuple[Array, Any]:
    """Two matrices of one width and dtype; `Y` may be None."""
    own, other = column_names(X), column_names(Y)
    if own and other and own != other:
        raise ValueError(f"X and {name} must have the same columns in the same order.")
    X = check_matrix(X, float32_sums=float32_sums)
    if Y is None:
        return X, None
    Y = check_matrix(Y, name, float32_sums=float32_sums)
    if X.shape[1] != Y.shape[1]:
        raise ValueError(f"X has {X.shape[1]} columns but {name} has {Y.shape[1]}.")
    dtype = np.result_type(X.dtype, Y.dtype)
    return X.astype(dtype, copy=False), Y.astype(dtype, copy=False)


def encode_labels(y: Any, rows: int) -> tuple[NDArray, Indices]:
    """The sorted classes, at least two, and each row's position among them."""
    import pandas as pd
    from sklearn.utils.validation import column_or_1d

    if y is None:
        raise ValueError("This requires y to be passed, but the target y is None.")
    # NumPy would turn a NaN in a list of strings into the class "nan".
    given = pd.Series(y) if isinstance(y, list | tuple) and np.ndim(y) == 1 else y
    labels = to_host(as_array(given, "y"))
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if len(labels) != rows:
        raise ValueError(f"X has {rows} rows but y has {len(labels)} labels.")
    if labels.dtype == np.float16:  # which pandas cannot index by
        labels = labels.astype(np.float32)
    codes, classes = pd.factorize(labels, sort=True)
    if (codes < 0).any():
        raise ValueError(f"y has a missing label (NaN or None), first in row {codes.argmin()}.")
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        raise ValueError("y contains infinity.")
    if len(classes) < 2:
        raise ValueError(f"y has only one class ({classes[0]}), but at least two are needed.")
    return np.asarray(classes, dtype=labels.dtype), codes.astype(np.int64, copy=False)


def check_pairable(classes: int, job: str, cure: str = "Is the target the right column?") -> None:
    """Refuse a job that takes every pair of classes, if there are too many."""
    if classes > MAX_PAIRED_CLASSES:
        raise ValueError(
            f"y has {classes:,} classes, but {job} works on every pair of them and takes "
            f"{MAX_PAIRED_CLASSES:,} at most. {cure}"
        )


def check_count(value: Any, name: str, low: int = 1, high: int | None = None) -> int:
    """A whole number from `low` to `high`."""
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or value < low or (high is not None and value > high):
        bounds = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}.")
    return int(value)


def check_row_numbers(row_numbers: Any, rows: int) -> Indices:
    """What a user calls each row: by default, its position."""
    numbers = np.arange(rows) if row_numbers is None else np.asarray(row_numbers)
    if numbers.shape != (rows,) or numbers.dtype.kind not in "iu":
        raise ValueError(f"row_numbers must be {rows} whole numbers, one for each row.")
    return numbers


def check_option(value: Any, name: str, options: Collection[Any]) -> None:
    """One of a few named choices."""
    if value not in list(options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")

"""Adding uniform random noise to labels or features, to test filters and measures on it."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpucx.backends.arrays import same_kind_as, to_host
from gpucx.data.containers import as_array, as_pandas, frame_like, take_rows
from gpucx.data.sampling import check_random_state, number_by_first_appearance
from gpucx.data.target import Target
from gpucx.data.validation import check_shape


def add_label_noise(y: Any, share: float, *, random_state: Any = None) -> Any:
    """Give a share of the rows another class, drawn uniformly from the other classes.

    Parameters
    ----------
    y : array-like of shape (n,)
        Class labels. They are not modified.
    share : float
        From 0 to 1. Exactly ``round(share * n)`` labels change.
    random_state : int, Generator or None
        Seeds the draws.

    Returns
    -------
    array-like of shape (n,)
        The noisy labels, in the same kind of container as `y`.

    Examples
    --------
    >>> y = np.repeat(["cat", "dog", "owl"], 10)
    >>> int((add_label_noise(y, 0.2, random_state=0) != y).sum())
    6
    """
    rng = check_random_state(random_state)
    classes, first_rows = number_by_first_appearance(Target.from_input(y, len(y)).codes)
    n_classes = len(first_rows)
    rows = _draw_rows(len(classes), share, rng)
    new_classes = (classes[rows] + rng.integers(1, n_classes, len(rows))) % n_classes
    # Copying each new label from a row that has it keeps the dtype and container of y.
    source_rows = np.arange(len(classes))
    source_rows[rows] = first_rows[new_classes]
    noisy = take_rows(y, source_rows)
    return noisy.set_axis(y.index) if hasattr(y, "iloc") else noisy


def add_feature_noise(X: Any, share: float, *, random_state: Any = None) -> Any:
    """In each column independently, replace a share of the cells with uniform random values.

    Parameters
    ----------
    X : array or DataFrame of shape (n, d)
        The table. It is not modified.
    share : float
        From 0 to 1. In each column ``round(share * n)`` cells are redrawn: numbers from the
        column's range, categories from those that it holds.
    random_state : int, Generator or None
        Seeds the draws.

    Returns
    -------
    array or DataFrame of shape (n, d)
        The noisy table, with numeric columns as float64.

    Examples
    --------
    >>> X = np.arange(40.0).reshape(20, 2)
    >>> (add_feature_noise(X, 0.1, random_state=0) != X).sum(axis=0).tolist()
    [2, 2]
    """
    rng = check_random_state(random_state)
    table = as_pandas(X)
    check_shape(np.shape(table))
    is_frame = isinstance(table, pd.DataFrame)
    if not is_frame:
        table = pd.DataFrame(X if isinstance(X, list | tuple) else to_host(as_array(X)))
    frame = table.infer_objects()
    columns = [_add_column_noise(column, share, rng) for _, column in frame.items()]
    noisy = pd.concat(columns, axis=1)
    return frame_like(noisy, X) if is_frame else same_kind_as(noisy.to_numpy(copy=True), X)


def _add_column_noise(column: pd.Series, share: float, rng: np.random.Generator) -> pd.Series:
    rows = _draw_rows(len(column), share, rng)
    if column.dtype.kind in "iuf":
        values = column.to_numpy(np.float64, na_value=np.nan, copy=True)
        fractions = rng.random(len(rows))
        # A weighted mean of the ends, since their difference could overflow.
        values[rows] = (1 - fractions) * np.fmin.reduce(values) + fractions * np.fmax.reduce(values)
        return pd.Series(values, column.index, name=column.name)
    _, first_rows = number_by_first_appearance(pd.factorize(column)[0])
    source_rows = np.arange(len(column))
    source_rows[rows] = rng.choice(first_rows, len(rows))
    return column.iloc[source_rows].set_axis(column.index)


def _draw_rows(n_rows: int, share: float, rng: np.random.Generator) -> NDArray:
    if not 0 <= share <= 1:
        raise ValueError(f"share must be from 0 to 1, not {share!r}.")
    return rng.choice(n_rows, round(share * n_rows), replace=False)

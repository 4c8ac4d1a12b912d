"""What a table's columns are, and its cells as numbers and category codes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from gpucx.backends.arrays import namespace, to_host
from gpucx.backends.protocol import Flags, Indices
from gpucx.data.columns import kind_of, levels_of, numbers_of, respelled
from gpucx.data.containers import as_array, as_pandas
from gpucx.data.memory import precision_of
from gpucx.data.text import listing
from gpucx.data.validation import check_shape

Levels: TypeAlias = list[str | None]  # sorted, then None if cells are missing
Reason: TypeAlias = Literal["dates", "identifier", "text", "empty"]
Cells: TypeAlias = Any  # (n, d) float32 or float64: a NumPy, CuPy or CSR array


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns of a table.

    In its *cells*, a missing number is NaN, a category is its place among the column's levels, any
    other category is the place after the last, and a column that is left out is 0.
    """

    names: list[str]
    named: bool  # whether those are the user's own
    categories: list[Levels]  # empty unless the column is nominal
    left_out: list[Reason | None]  # why nothing is learned from a column

    @classmethod
    def of(cls, X: Any) -> Self:
        """The schema of a table from `as_table`."""
        width = X.shape[1]
        names, named = [f"x{column}" for column in range(width)], False
        if isinstance(X, pd.DataFrame) and any(texts := [isinstance(n, str) for n in X.columns]):
            if not all(texts):
                raise ValueError("X has column names that are text and others that are not.")
            names, named = list(map(str, X.columns)), True
        categories: list[Levels] = [[]] * width
        left_out: list[Reason | None] = [None] * width
        for place, (_, column) in enumerate([] if _all_numbers(X) else X.items()):
            if (kind := kind_of(column)) == "dates":
                left_out[place] = "dates"
            elif kind == "categories":
                codes, levels = levels_of(column)
                categories[place] = [*sorted(set(levels)), *[None] * bool((codes < 0).any())]
        if all(left_out):
            raise ValueError(f"X has only dates, which are not learned from. {_DATE_CURE}")
        return cls(names, named, categories, left_out)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def nominal(self) -> Flags:
        return np.array([bool(levels) for levels in self.categories], bool)

    @cached_property
    def _codes(self) -> list[dict[str | None, int]]:
        return [{level: code for code, level in enumerate(own)} for own in self.categories]

    @cached_property
    def learned(self) -> Flags:
        return np.array([reason is None for reason in self.left_out], bool)

    @property
    def numeric(self) -> Flags:
        return self.learned & ~self.nominal

    @property
    def dates(self) -> Flags:
        return self.left_out_as("dates")

    def left_out_as(self, reason: Reason) -> Flags:
        return np.array([own == reason for own in self.left_out], bool)

    def names_of(self, columns: Sequence[int] | Indices) -> list[str]:
        return [self.names[column] for column in columns]

    def notes(self) -> list[str]:
        """What the user should be told of it."""
        dates = listing(self.names_of(np.flatnonzero(self.dates)))
        return [f"Not learned from (dates): {dates}. {_DATE_CURE}"] if dates else []

    def select(self, columns: Indices) -> Self:
        categories = [self.categories[column] for column in columns]
        names = self.names_of(columns)
        left_out = [self.left_out[column] for column in columns]
        return replace(self, names=names, categories=categories, left_out=left_out)

    def with_numeric(self, count: int) -> Self:
        """With that many more numeric columns."""
        names = [*self.names, *(f"x{len(self) + column}" for column in range(count))]
        categories = self.categories + [[]] * count
        left_out = self.left_out + [None] * count
        return replace(self, names=names, categories=categories, left_out=left_out)

    def stamp(self, estimator: Any) -> None:
        """Record on a scikit-learn estimator that it was fitted on these columns."""
        estimator.n_features_in_ = len(self)
        vars(estimator).pop("feature_names_in_", None)
        if self.named:
            estimator.feature_names_in_ = np.array(self.names, dtype=object)

    def read(self, X: Any) -> Cells:
        """The cells of a table from `as_table` with these columns.

        Float32 stays float32, and a C-contiguous matrix of floats is not copied.
        """
        if self.numeric.all() and _all_numbers(X):
            dtype = precision_of(*(set(X.dtypes) if isinstance(X, pd.DataFrame) else [X.dtype]))
            if sparse.issparse(X):
                cells = sparse.csr_array(X, dtype=dtype, copy=True)
                cells.sum_duplicates()
                return cells
            return namespace(X).ascontiguousarray(X, dtype)
        frame = pd.DataFrame(X.toarray() if sparse.issparse(X) else to_host(X), copy=False)
        columns = np.zeros(frame.shape[::-1])
        for place, (_, column) in enumerate(frame.items()):
            if self.categories[place]:
                codes, levels = levels_of(column)
                columns[place] = self.codes_of(
                    place, [*respelled(levels, self._codes[place]), None]
                )[codes]
            elif self.learned[place]:
                columns[place] = numbers_of(column)
        return np.ascontiguousarray(columns.T)

    def codes_of(self, column: int | np.integer, levels: Sequence[str | None]) -> Indices:
        """The codes that these categories have in a column."""
        places = self._codes[column]
        return np.array([places.get(level, len(places)) for level in levels], np.int64)


_DATE_CURE = "Convert a date to a number, or to a category, to learn from it."


def as_table(X: Any) -> Any:
    """A DataFrame, or a dense or sparse matrix of numbers, with at least one row and one column."""
    X = as_pandas(X)
    if isinstance(X, list | tuple):
        # NumPy would turn every cell into text, None and NaN too, if one of them is.
        X = np.array(X, dtype=object)
    elif not isinstance(X, pd.DataFrame) and not sparse.issparse(X):
        X = as_array(X)
    if X.ndim != 2 or 0 in X.shape or (not isinstance(X, pd.DataFrame) and X.dtype.kind == "c"):
        X = to_host(X)  # scikit-learn words the error
        check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False, input_name="X")
    check_shape(X.shape)
    if isinstance(X, np.ndarray) and not _all_numbers(X):
        return pd.DataFrame(X).infer_objects()
    return X


def _all_numbers(X: Any) -> bool:
    """Whether every column is of a plain NumPy number type."""
    if not isinstance(X, pd.DataFrame):
        return X.dtype.kind in "biuf"
    return all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(X.dtypes))

"""`Schema`: the name and type of each column, and how to read a table into a numeric matrix.

A schema is inferred from a training table, and then reads that table and any later one in the same
way. A column is numeric, nominal (it has categories), or left out (identifiers, dates, free text
and empty columns). *Derived* columns come after the user's own. A *recipe*, a small fitted
transformer, computes them from a *source* column of text or dates.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from gpucx._utils.memory import lossless_float_dtype
from gpucx._utils.text import quoted_list
from gpucx.backends.arrays import namespace, to_host
from gpucx.backends.types import Flags, Indices
from gpucx.data.columns import (
    NUMERIC_INFERRED_DTYPES,
    InferredColumns,
    factorize_as_text,
    infer_columns,
    is_numpy_number_dtype,
    read_numeric_columns,
)
from gpucx.data.containers import as_array, as_pandas
from gpucx.data.derived import Recipe
from gpucx.data.validation import check_shape
from gpucx.data.values import Conventions
from gpucx.data.values.categories import CategoryMatcher
from gpucx.data.values.roles import LeftOutReason, left_out_notes
from gpucx.data.vectors import vector_name

Categories: TypeAlias = list[str | None]  # sorted, then None if any cell was missing

# A table as an (n_rows, n_columns) matrix of float32 or float64: a NumPy, CuPy or CSR array. A
# missing number is NaN. A category is its index among the column's categories, and an unseen one is
# the index after the last. A column that is left out is all 0.
DataMatrix: TypeAlias = Any

# Each is appended to the note on the columns that were left out for that reason.
_LEFT_OUT_ADVICE = {
    "dates": ". Convert a date to a number, or to a category, to learn from it",
    "identifier": '; to keep one, list it in X.attrs["keep"]',
    "text": ". Only models, the audit, filters and profiles learn from free text",
}


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns of a table. Each list has an item for every column."""

    names: list[str]
    named: bool  # False if the user gave no names, and these are x0, x1 and so on
    categories: list[Categories]  # empty unless the column is nominal
    left_out: list[LeftOutReason | None]  # why a column is not learned from, or None if it is
    conventions: Conventions = field(default_factory=Conventions)
    column_notes: dict[str, str] = field(default_factory=dict)  # on how it was read, by name
    recipes: dict[str, Recipe] = field(default_factory=dict)  # by the name of their source column

    @classmethod
    def infer(cls, X: Any) -> Self:
        """Infer the schema of a table that `as_frame_or_matrix` returned."""
        columns = range(X.shape[1])
        is_frame = isinstance(X, pd.DataFrame)
        is_text = [isinstance(name, str) for name in X.columns] if is_frame else []
        named = any(is_text)
        if named and not all(is_text):
            raise ValueError(
                "X has column names that are text and others that are not. Make them all text, "
                "with X.columns = X.columns.astype(str)."
            )
        names = list(map(str, X.columns)) if named else [f"x{column}" for column in columns]
        inferred = infer_columns(X) if is_frame else InferredColumns()
        return cls(
            names,
            named,
            [inferred.categories.get(column, []) for column in columns],
            [inferred.left_out.get(column) for column in columns],
            Conventions(decimal=inferred.decimal),
            {names[column]: note for column, note in inferred.notes.items()},
        )

    def __len__(self) -> int:
        return len(self.names)

    # The types of the columns, as boolean masks.

    @cached_property
    def used(self) -> Flags:
        """Which columns are not left out."""
        return np.array([reason is None for reason in self.left_out], bool)

    @cached_property
    def nominal(self) -> Flags:
        return np.array([bool(categories) for categories in self.categories], bool)

    @property
    def numeric(self) -> Flags:
        return self.used & ~self.nominal

    @property
    def dates(self) -> Flags:
        return self.left_out_as("dates")

    def left_out_as(self, reason: LeftOutReason) -> Flags:
        return np.array([actual == reason for actual in self.left_out], bool)

    def nominal_columns(self, more_than: int = 0) -> list[int]:
        """The indices of the nominal columns that have over `more_than` categories."""
        nominal = np.flatnonzero(self.nominal).tolist()
        return [column for column in nominal if len(self.categories[column]) > more_than]

    # Derived columns and their sources.

    @cached_property
    def sources(self) -> list[str]:
        """For each column, the name of the column that it is derived from, or else its own name."""
        source_by_name = {
            name: source for source, recipe in self.recipes.items() for name in recipe.names(source)
        }
        return [source_by_name.get(name, name) for name in self.names]

    @cached_property
    def inputs(self) -> list[str]:
        """The names of the user's columns that `read` needs, in the order that it needs them."""
        pairs = zip(self.names, self.sources, strict=True)
        underived = [name for name, source in pairs if name == source]
        # A source that is no longer a column itself is still needed for its derived columns.
        only_sources = [
            name for name in self.recipes if name not in underived and name in self.sources
        ]
        return underived + only_sources

    @property
    def input_indices(self) -> Indices:
        """For each column, the index in `inputs` of the column that it is read from."""
        indices = [
            column if name == source else self.inputs.index(source)
            for column, (name, source) in enumerate(zip(self.names, self.sources, strict=True))
        ]
        return np.array(indices)

    # Vectors: runs of columns called name[0], name[1] and so on. See `gpucx.data.vectors`.

    @cached_property
    def vectors(self) -> dict[str, Indices]:
        """The column indices of each vector, by its name."""
        by_name = defaultdict(list)
        for column in np.flatnonzero(self.numeric).tolist():
            if name := vector_name(self.names[column]):
                by_name[name].append(column)
        return {name: np.array(columns) for name, columns in by_name.items() if len(columns) > 1}

    @cached_property
    def vector_starts(self) -> Indices:
        """For each column, the index of the first column of its vector, or else its own index."""
        starts = np.arange(len(self))
        for columns in self.vectors.values():
            starts[columns] = columns[0]
        return starts

    @property
    def in_vector(self) -> Flags:
        """Which columns are components of a vector."""
        return np.bincount(self.vector_starts)[self.vector_starts] > 1

    # Text for the user.

    def column_names(self, columns: Sequence[int] | Indices) -> list[str]:
        return [self.names[column] for column in columns]

    def display_names(self, columns: Sequence[int] | Indices) -> list[str]:
        """The names of these columns, with a vector listed once, under its own name."""
        vector_names = {
            self.vector_starts[members[0]]: name for name, members in self.vectors.items()
        }
        distinct = dict.fromkeys(self.vector_starts[np.asarray(columns, np.int64)].tolist())
        return [vector_names.get(column, self.names[column]) for column in distinct]

    def notes(self, *, dates: bool = True) -> list[str]:
        """Sentences on the columns that were hard to interpret, and on those that are left out.

        A method that does learn from date columns passes ``dates=False``, to omit those.
        """
        left_out = {
            name: reason
            for name, reason in zip(self.names, self.left_out, strict=True)
            if reason and name not in self.recipes and (dates or reason != "dates")
        }
        column_notes = [self.column_notes[name] for name in self.names if name in self.column_notes]
        return [*column_notes, *left_out_notes(left_out, _LEFT_OUT_ADVICE)]

    def set_features_in(self, estimator: Any) -> None:
        """Set scikit-learn's `n_features_in_` and `feature_names_in_` on an estimator."""
        estimator.n_features_in_ = len(self.inputs)
        vars(estimator).pop("feature_names_in_", None)
        if self.named:
            estimator.feature_names_in_ = np.array(self.inputs, dtype=object)

    # Selecting and adding columns.

    def select(self, columns: Indices) -> Self:
        categories = [self.categories[column] for column in columns]
        left_out = [self.left_out[column] for column in columns]
        return replace(
            self, names=self.column_names(columns), categories=categories, left_out=left_out
        )

    def with_numeric(self, count: int) -> Self:
        """Append this many numeric columns."""
        names = [f"x{len(self) + index}" for index in range(count)]
        return self._with_columns(names, [[]] * count)

    def with_derived(self, recipes: Mapping[str, Recipe]) -> Self:
        """Append the columns that these recipes derive."""
        names = [name for source, recipe in recipes.items() for name in recipe.names(source)]
        if clashes := sorted(set(names) & set(self.names)):
            raise ValueError(
                f"Rename the columns {quoted_list(clashes)}: gpucx gives those names to the "
                "columns that it derives from text or dates."
            )
        categories = [column for recipe in recipes.values() for column in recipe.categories()]
        return replace(self._with_columns(names, categories), recipes=self.recipes | dict(recipes))

    def _with_columns(self, names: list[str], categories: list[Categories]) -> Self:
        return replace(
            self,
            names=self.names + names,
            categories=self.categories + categories,
            left_out=self.left_out + [None] * len(names),
        )

    # Reading tables.

    def read(self, X: Any) -> DataMatrix:
        """Convert a table from `as_frame_or_matrix`, which has the columns `inputs`, to a matrix.

        Float32 stays float32, and a C-contiguous matrix of floats is not copied.
        """
        has_derived_columns = self.sources != self.names
        if has_derived_columns:
            return self._read_with_derived(pd.DataFrame(X, copy=False))
        if self.numeric.all() and _has_only_number_dtypes(X) and not self.conventions.missing:
            return _as_float_matrix(X)
        frame = pd.DataFrame(X.toarray() if sparse.issparse(X) else to_host(X), copy=False)
        transposed = np.zeros(frame.shape[::-1])
        numeric = {}
        for column, (_, series) in enumerate(frame.items()):
            if self.categories[column]:
                indices, categories = self._match_categories(series, column)
                transposed[column] = self.category_codes(column, categories)[indices]
            elif self.used[column]:
                numeric[column] = series
        for column, numbers in read_numeric_columns(numeric, self.conventions).items():
            transposed[column] = numbers
        return np.ascontiguousarray(transposed.T)

    def unseen_category_shares(self, X: pd.DataFrame) -> dict[str, float]:
        """The share of X's rows with an unseen category, for each column that has any."""
        shares = {}
        for column, matcher in self._matchers.items():
            if self.sources[column] != self.names[column]:  # derived, so not in X
                continue
            indices, categories = self._match_categories(X.iloc[:, column], column)
            is_unseen = [name is not None and name not in matcher.codes for name in categories]
            if share := float(np.array(is_unseen)[indices].mean()):
                shares[self.names[column]] = share
        return shares

    def category_codes(self, column: int | np.integer, categories: Sequence[str | None]) -> Indices:
        """The code of each of these categories in a column. Unseen ones share the last code."""
        codes = self._matchers[int(column)].codes
        return np.array([codes.get(category, len(codes)) for category in categories], np.int64)

    @cached_property
    def _matchers(self) -> dict[int, CategoryMatcher]:
        return {
            column: CategoryMatcher(self.categories[column], self.conventions)
            for column in self.nominal_columns()
        }

    def _match_categories(self, series: pd.Series, column: int) -> tuple[Indices, Categories]:
        """Each row's index among a column's distinct values, and those as spelled in training."""
        indices, values = factorize_as_text(series)
        # A missing cell has the index -1, which picks the None at the end.
        return indices, [self._matchers[column].match_cell(value) for value in [*values, None]]

    def _read_with_derived(self, X: pd.DataFrame) -> DataMatrix:
        """Read the user's own columns, which come first, and then append the derived ones."""
        underived = np.flatnonzero(np.equal(self.names, self.sources))
        blocks = []
        if len(underived):
            blocks.append(replace(self.select(underived), recipes={}).read(X.iloc[:, underived]))
        for source in dict.fromkeys(self.sources[len(underived) :]):
            blocks.append(self._derive(source, X.iloc[:, self.inputs.index(source)]))
        return np.hstack(blocks)

    def _derive(self, source: str, series: pd.Series) -> DataMatrix:
        """Apply a recipe, and adapt its output to this schema.

        Since the recipe was fitted, some of its columns or categories may have been dropped.
        """
        recipe = self.recipes[source]
        names = recipe.names(source)
        matrix = recipe.transform(series)
        column_by_name = {name: column for column, name in enumerate(self.names)}
        for output, (name, categories) in enumerate(zip(names, recipe.categories(), strict=True)):
            if categories and name in column_by_name:
                codes = self.category_codes(column_by_name[name], categories)
                matrix[:, output] = codes[matrix[:, output].astype(np.int64)]
        return matrix[:, [name in column_by_name for name in names]]


def as_frame_or_matrix(X: Any) -> Any:
    """Convert any input to a pandas DataFrame, or to a dense or sparse matrix of numbers.

    It must have at least one row and one column.
    """
    X = as_pandas(X)
    if isinstance(X, list | tuple):
        # Without a dtype, one string would make NumPy turn every cell into text, even None and NaN.
        X = np.array(X, dtype=object)
    elif not isinstance(X, pd.DataFrame) and not sparse.issparse(X):
        X = as_array(X)
    if X.ndim != 2 or 0 in X.shape or (not isinstance(X, pd.DataFrame) and X.dtype.kind == "c"):
        X = to_host(X)  # let scikit-learn raise the error, since its checks expect its wording
        check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False, input_name="X")
    check_shape(X.shape)
    if isinstance(X, np.ndarray) and not _has_only_number_dtypes(X):
        if pd.api.types.infer_dtype(X.ravel()) in NUMERIC_INFERRED_DTYPES:
            return np.where(pd.isna(X), np.nan, X).astype(np.float64)
        return pd.DataFrame(X).infer_objects()
    return X


def _has_only_number_dtypes(X: Any) -> bool:
    """Booleans count as numbers in an array, but in a DataFrame they are categories."""
    if not isinstance(X, pd.DataFrame):
        return X.dtype.kind in "biuf"
    return all(map(is_numpy_number_dtype, set(X.dtypes)))


def _as_float_matrix(X: Any) -> DataMatrix:
    dtypes = set(X.dtypes) if isinstance(X, pd.DataFrame) else {X.dtype}
    dtype = lossless_float_dtype(*dtypes)
    if not sparse.issparse(X):
        return namespace(X).ascontiguousarray(X, dtype)
    matrix = sparse.csr_array(X, dtype=dtype, copy=True)
    matrix.sum_duplicates()
    return matrix

"""What a table's columns are, and its cells as numbers and category codes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from gpucx._utils.memory import precision_of
from gpucx._utils.text import quoted_list
from gpucx.backends.arrays import namespace, to_host
from gpucx.backends.protocol import Flags, Indices
from gpucx.data.columns import (
    NUMBER_OBJECTS,
    Inferred,
    infer,
    is_plain_number,
    levels_of,
    numbers_of,
)
from gpucx.data.containers import as_array, as_pandas
from gpucx.data.derived import Recipe
from gpucx.data.validation import check_shape
from gpucx.data.values import Conventions
from gpucx.data.values.categories import KnownLevels
from gpucx.data.values.roles import Reason, left_out_notes
from gpucx.data.vectors import vector_name

Levels: TypeAlias = list[str | None]  # sorted, then None if cells are missing
Cells: TypeAlias = Any  # (n, d) float32 or float64: a NumPy, CuPy or CSR array

_CURES = {
    "dates": ". Convert a date to a number, or to a category, to learn from it",
    "identifier": '; to keep one, list it in X.attrs["keep"]',
    "text": ". Only models, the audit, filters and profiles learn from free text",
}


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
    conventions: Conventions = field(default_factory=Conventions)
    remarks: dict[str, str] = field(default_factory=dict)  # on how a column was read, by its name
    recipes: dict[str, Recipe] = field(default_factory=dict)  # by the column that each reads

    @classmethod
    def of(cls, X: Any) -> Self:
        """The schema of a table from `as_table`."""
        width = X.shape[1]
        names, named = [f"x{column}" for column in range(width)], False
        if isinstance(X, pd.DataFrame) and any(texts := [isinstance(n, str) for n in X.columns]):
            if not all(texts):
                raise ValueError("X has column names that are text and others that are not.")
            names, named = list(map(str, X.columns)), True
        found = infer(X) if isinstance(X, pd.DataFrame) else Inferred()
        return cls(
            names,
            named,
            [found.levels.get(place, []) for place in range(width)],
            [found.left_out.get(place) for place in range(width)],
            Conventions(decimal=found.decimal),
            {names[place]: note for place, note in found.notes.items()},
        )

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def nominal(self) -> Flags:
        return np.array([bool(levels) for levels in self.categories], bool)

    @cached_property
    def _known(self) -> dict[int, KnownLevels]:
        nominal = np.flatnonzero(self.nominal).tolist()
        return {place: KnownLevels(self.categories[place], self.conventions) for place in nominal}

    @cached_property
    def learned(self) -> Flags:
        return np.array([reason is None for reason in self.left_out], bool)

    @property
    def numeric(self) -> Flags:
        return self.learned & ~self.nominal

    @property
    def dates(self) -> Flags:
        return self.left_out_as("dates")

    @cached_property
    def sources(self) -> list[str]:
        """For each column, the user's column that it is or that it was derived from."""
        derived = {name: own for own, recipe in self.recipes.items() for name in recipe.names(own)}
        return [derived.get(name, name) for name in self.names]

    @cached_property
    def inputs(self) -> list[str]:
        """The user's columns that `read` needs."""
        pairs = list(zip(self.names, self.sources, strict=True))
        own = [name for name, source in pairs if name == source]
        return own + [name for name in self.recipes if name not in own and name in self.sources]

    @property
    def input_of(self) -> Indices:
        """For each column, the index of its source among the `inputs`."""
        pairs = enumerate(zip(self.names, self.sources, strict=True))
        return np.array(
            [at if name == own else self.inputs.index(own) for at, (name, own) in pairs]
        )

    @cached_property
    def vectors(self) -> dict[str, Indices]:
        """The columns of each vector, by its name. See `gpucx.data.vectors`."""
        found = defaultdict(list)
        for column in np.flatnonzero(self.numeric).tolist():
            if name := vector_name(self.names[column]):
                found[name].append(column)
        return {name: np.array(columns) for name, columns in found.items() if len(columns) > 1}

    @cached_property
    def leaders(self) -> Indices:
        """For each column, the first of its vector, or else itself."""
        leaders = np.arange(len(self))
        for columns in self.vectors.values():
            leaders[columns] = columns[0]
        return leaders

    @property
    def in_vector(self) -> Flags:
        return np.bincount(self.leaders)[self.leaders] > 1

    def titles_of(self, columns: Sequence[int] | Indices) -> list[str]:
        """The names of these columns for a reader, who sees each vector as one."""
        titles = {self.leaders[own[0]]: name for name, own in self.vectors.items()}
        leaders = dict.fromkeys(self.leaders[np.asarray(columns, np.int64)].tolist())
        return [titles.get(column, self.names[column]) for column in leaders]

    def left_out_as(self, reason: Reason) -> Flags:
        return np.array([own == reason for own in self.left_out], bool)

    def names_of(self, columns: Sequence[int] | Indices) -> list[str]:
        return [self.names[column] for column in columns]

    def notes(self, *, dates: bool = True) -> list[str]:
        """What the user should be told of it. A method that reads dates passes False."""
        left_out = {
            name: reason
            for name, reason in zip(self.names, self.left_out, strict=True)
            if reason and name not in self.recipes and (dates or reason != "dates")
        }
        remarks = [self.remarks[name] for name in self.names if name in self.remarks]
        return [*remarks, *left_out_notes(left_out, _CURES)]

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

    def with_derived(self, recipes: Mapping[str, Recipe]) -> Self:
        """With the columns that these recipes make, after the others."""
        names = [name for source, recipe in recipes.items() for name in recipe.names(source)]
        if taken := sorted(set(names) & set(self.names)):
            raise ValueError(f"gpucx needs these column names for itself: {quoted_list(taken)}.")
        levels = [own for recipe in recipes.values() for own in recipe.categories()]
        return replace(
            self,
            names=self.names + names,
            categories=self.categories + levels,
            left_out=self.left_out + [None] * len(names),
            recipes=self.recipes | dict(recipes),
        )

    def stamp(self, estimator: Any) -> None:
        """Record on a scikit-learn estimator that it was fitted on these columns."""
        estimator.n_features_in_ = len(self.inputs)
        vars(estimator).pop("feature_names_in_", None)
        if self.named:
            estimator.feature_names_in_ = np.array(self.inputs, dtype=object)

    def read(self, X: Any) -> Cells:
        """The cells of a table from `as_table` with the columns `inputs`.

        Float32 stays float32, and a C-contiguous matrix of floats is not copied.
        """
        if self.sources != self.names:
            return self._read_with_derived(pd.DataFrame(X, copy=False))
        if self.numeric.all() and _all_numbers(X) and not self.conventions.missing:
            dtype = precision_of(*(set(X.dtypes) if isinstance(X, pd.DataFrame) else [X.dtype]))
            if sparse.issparse(X):
                cells = sparse.csr_array(X, dtype=dtype, copy=True)
                cells.sum_duplicates()
                return cells
            return namespace(X).ascontiguousarray(X, dtype)
        frame = pd.DataFrame(X.toarray() if sparse.issparse(X) else to_host(X), copy=False)
        columns = np.zeros(frame.shape[::-1])
        numeric = {}
        for place, (_, column) in enumerate(frame.items()):
            if self.categories[place]:
                codes, levels = self._categories_in(column, place)
                columns[place] = self.codes_of(place, levels)[codes]
            elif self.learned[place]:
                numeric[place] = column
        for place, numbers in numbers_of(numeric, self.conventions).items():
            columns[place] = numbers
        return np.ascontiguousarray(columns.T)

    def unseen(self, X: pd.DataFrame) -> dict[str, float]:
        """For each nominal column in which X has other categories, their share of the rows."""
        shares = {}
        for place, known in self._known.items():
            if self.sources[place] != self.names[place]:
                continue
            codes, levels = self._categories_in(X.iloc[:, place], place)
            is_new = np.array([level is not None and level not in known.codes for level in levels])
            if share := float(is_new[codes].mean()):
                shares[self.names[place]] = share
        return shares

    def _read_with_derived(self, X: pd.DataFrame) -> Cells:
        """The user's own columns come first, both in X and in the cells."""
        own = np.flatnonzero(np.equal(self.names, self.sources))
        blocks = [replace(self.select(own), recipes={}).read(X.iloc[:, own])] if len(own) else []
        for source in dict.fromkeys(self.sources[len(own) :]):
            recipe = self.recipes[source]
            made = replace(self, names=[], categories=[], left_out=[], recipes={})
            made = made.with_derived({source: recipe})
            cells = recipe.cells(X.iloc[:, self.inputs.index(source)])
            blocks.append(self._picked(made, cells))
        return np.hstack(blocks)

    def _picked(self, made: "Schema", cells: Cells) -> Cells:
        """Those of a recipe's columns that this schema has, with its codes for their categories."""
        places = {name: place for place, name in enumerate(self.names)}
        for column in np.flatnonzero(made.nominal).tolist():
            if (place := places.get(made.names[column])) is not None:
                codes = self.codes_of(place, made.categories[column])
                cells[:, column] = codes[cells[:, column].astype(np.int64)]
        return cells[:, [name in places for name in made.names]]

    def _categories_in(self, column: pd.Series, place: int) -> tuple[Indices, Levels]:
        """A column's distinct cells in their known spelling, and each row's index among them."""
        codes, values = levels_of(column)
        return codes, [self._known[place].category(cell) for cell in [*values, None]]

    def codes_of(self, column: int | np.integer, levels: Sequence[str | None]) -> Indices:
        """The codes that these categories have in a column."""
        places = self._known[int(column)].codes
        return np.array([places.get(level, len(places)) for level in levels], np.int64)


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
        if pd.api.types.infer_dtype(X.ravel()) in NUMBER_OBJECTS:
            return np.where(pd.isna(X), np.nan, X).astype(np.float64)
        return pd.DataFrame(X).infer_objects()
    return X


def _all_numbers(X: Any) -> bool:
    """Whether every column is of a plain NumPy number type."""
    if not isinstance(X, pd.DataFrame):
        return X.dtype.kind in "biuf"
    return all(map(is_plain_number, set(X.dtypes)))

"""`Table`: a user's X and y in the one form that every method takes.

A public function converts its input once, with `Table.from_input`, and passes the result on. A
table holds a matrix of numbers and category codes, a `Schema` that describes its columns, and a
`Target` with the class labels. It is immutable, so what is computed from it, such as its scaling
and its groups of equal rows, is cached on it and shared by all the methods that use it.

A *recipe* is a fitted transformer that derives further columns from one of text or dates.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from gpucx._utils import memory
from gpucx._utils.caching import cached_result
from gpucx.backends import Backend, BackendLike, CpuBackend
from gpucx.backends.arrays import namespace, on_device, to_host
from gpucx.backends.effort import kernel_work, search_work, work_on
from gpucx.backends.types import Flags, Floats, Indices
from gpucx.data.alignment import align_columns
from gpucx.data.containers import as_pandas
from gpucx.data.copies import Copies
from gpucx.data.derived import Recipe
from gpucx.data.derived.text import TextProjection, stripped_texts
from gpucx.data.encoding import TARGET_STYLE, EncodedRows, Encoding, OutOfFoldValues
from gpucx.data.repeats import observation_ids
from gpucx.data.scaling import MAX_SCALABLE_MAGNITUDE, Scaling, check_magnitude
from gpucx.data.schema import DataMatrix, Schema, as_frame_or_matrix
from gpucx.data.target import Target
from gpucx.data.target_encoding.high_cardinality import TargetEncoding, fit_target_encodings
from gpucx.data.values.dates import possible_timestamps
from gpucx.errors import warn_about_data


@dataclass(frozen=True, eq=False)
class Table:
    """A data matrix and its labels. Do not write to the matrix: it may be the user's own array."""

    schema: Schema
    matrix: DataMatrix
    target: Target
    weights: Floats | None = None  # (n_rows,) sample weights, for the target encodings
    groups: Indices | None = None  # (n_rows,) a row must not be predicted from its own group
    times: Floats | None = None  # (n_rows,) a row must not be predicted from later ones
    dates: Floats | None = None  # (n_rows, any) date columns in seconds; see `with_dates`
    texts: NDArray | None = None  # (n_rows, any) the columns `text_names`, to show in reports
    backend: Backend = field(default_factory=CpuBackend)  # hashes, scales and encodes the matrix
    results: dict[tuple, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_input(cls, X: Any, y: Any, *, dates: bool = False, text: bool = True) -> "Table":
        """Validate and convert a user's table. A `Table` is returned as it is, and `y` ignored.

        With `dates`, date columns are read by `with_dates`. With `text`, each column of free text
        is turned into a vector, which follows the user's columns. Otherwise they are left out.
        """
        if isinstance(X, Table):
            return X
        X = as_frame_or_matrix(X)
        target = Target.from_input(y, X.shape[0])
        schema = _infer_schema_and_warn(X, dates=dates, text=text)
        table = replace(cls.unlabelled(X, schema), target=target)
        if schema.recipes:
            texts = [stripped_texts(X.iloc[:, schema.names.index(name)]) for name in schema.recipes]
            table = replace(table, texts=np.column_stack(texts))
        return table.with_dates(X) if dates else table

    @classmethod
    def unlabelled(cls, X: Any, schema: Schema | None = None) -> "Table":
        """Convert a table that has no labels. Without a `schema`, one is inferred."""
        if isinstance(X, Table):
            return X.recode_categories(schema or X.schema)
        X = as_frame_or_matrix(X)
        schema = schema or _infer_schema_and_warn(X, dates=False, text=False)
        matrix = schema.read(X)
        check_magnitude(matrix, MAX_SCALABLE_MAGNITUDE, schema.names)
        return cls(schema, matrix, Target.blank(X.shape[0]))

    @classmethod
    def from_second_input(
        cls, X: Any, schema: Schema, columns: Indices, other: Any, name: str
    ) -> "Table":
        """Read a second table, `other`, in the same way as X, whose `schema` this is.

        Only these `columns` are read. `name` is what error messages call the second table.
        """
        X = as_pandas(X)
        is_frame = isinstance(X, pd.DataFrame)
        input_names = X.columns.tolist() if is_frame else schema.inputs
        selected = schema.select(columns)
        positions = columns[columns < len(input_names)].tolist()
        # A derived column, such as a text's vector, needs the column that it is derived from.
        positions += [schema.names.index(source) for source in selected.inputs[len(positions) :]]
        wanted = [input_names[position] for position in positions]
        # Names may repeat, so frames with identical headers are matched by position.
        has_same_header = isinstance(other, pd.DataFrame) and other.columns.tolist() == input_names
        by_name = (is_frame or schema.named) and not has_same_header
        other = align_columns(other, wanted, positions, len(input_names), named=by_name, what=name)
        return cls.unlabelled(other, selected)

    def __len__(self) -> int:
        return len(self.target)

    @property
    def n_columns(self) -> int:
        """The number of columns, including derived ones and those that are left out."""
        return len(self.schema)

    @property
    def search_cost(self) -> float:
        """The estimated cost of finding every row's neighbours, in `backends.effort`'s units."""
        return work_on(self.matrix, search_work(len(self), len(self), self.n_columns))

    @property
    def all_pairs_cost(self) -> float:
        """The estimated cost of computing all pairwise distances, in the same units."""
        return work_on(self.matrix, kernel_work(len(self) ** 2 / 2, self.n_columns))

    @property
    def labels(self) -> Indices:
        """Each row's class, numbered from 0 in order of first appearance. See `Target`."""
        return self.target.labels

    @property
    def classes(self) -> NDArray:
        """The user's name for each class, indexed by the numbers in `labels`."""
        return self.target.classes[self.target.code_by_label]

    @property
    def class_sizes(self) -> Indices:
        """The number of rows in each class, indexed by the numbers in `labels`."""
        return self.target.class_sizes

    @property
    def y(self) -> NDArray:
        """Each row's class as the user gave it."""
        return self.target.y

    @property
    def text_names(self) -> list[str]:
        """The names of the free-text columns that were turned into vectors."""
        return [name for name, recipe in self.schema.recipes.items() if recipe.kind == "text"]

    @property
    @cached_result
    def copies(self) -> Copies:
        """The groups of equal rows."""
        return Copies.find(self.matrix, self.labels, self.backend)

    @property
    @cached_result
    def observation_ids(self) -> Indices:
        """An ID for each row, which only its copies share. Rows that are equal by chance do not."""
        return observation_ids(self.matrix, self.copies)

    @property
    @cached_result
    def missing_counts(self) -> Indices:
        """The number of NaNs in each column."""

        def count(backend: Backend, block: slice) -> Indices:
            missing = backend.xp.isnan(backend.asarray(self.matrix[block]))
            return to_host(missing.sum(axis=0)) if missing.any() else np.zeros(self.n_columns, int)

        return self.backend.sum_blocks(
            count, len(self), 4 * self.n_columns, "Finding missing cells"
        )

    def category_codes(self, column: int | np.integer) -> Indices:
        """A nominal column as integers, on the host."""
        return to_host(self.matrix[:, column]).astype(np.int64)

    # Storage.

    def to_backend(self, backend: Backend) -> Self:
        """The same table on another backend, with its matrix moved to that backend's memory."""
        matrix = self.matrix if sparse.issparse(self.matrix) else backend.resident(self.matrix)
        return self._sharing_cache(replace(self, matrix=matrix, backend=backend))

    def to_dense(self, backend: BackendLike) -> Self:
        """The table with a dense matrix. Raises an error if it is too large to work on."""
        if sparse.issparse(self.matrix):
            return replace(self, matrix=memory.densify(self.matrix, backend))
        if not on_device(self.matrix):
            memory.require_memory_to_work(self.matrix.shape, self.matrix.dtype)
        return self

    def _sharing_cache(self, changed: Self) -> Self:
        """Give a changed table this one's cache. The change must leave every result valid."""
        object.__setattr__(changed, "results", self.results)
        return changed

    # Rows and labels.

    def subset(self, rows: Indices) -> Self:
        """These rows, with the schema unchanged."""
        if len(rows) == len(self) and (np.diff(rows) > 0).all():
            return self

        def take(values: NDArray | None) -> NDArray | None:
            return None if values is None else values[rows]

        return replace(
            self,
            matrix=self.matrix[rows],
            target=self.target.take(rows),
            weights=take(self.weights),
            groups=take(self.groups),
            times=take(self.times),
            dates=take(self.dates),
            texts=take(self.texts),
        )

    def training_subset(self, rows: Indices) -> "Table":
        """These rows as a training set: categories that none of them has leave the schema."""
        return self.subset(rows).keep_categories(lambda counts: counts > 0)

    def rename_classes(self, target: Target) -> Self:
        """The table with its classes renamed. `target` must group the rows as before."""
        return self._sharing_cache(replace(self, target=target))

    def drop_empty_classes(self) -> Self:
        """Drop the classes without rows, and rename the others to their indices in `target`."""
        codes = np.sort(self.target.code_by_label)
        return self.rename_classes(Target(codes, np.searchsorted(codes, self.target.codes)))

    # Columns.

    def select_columns(self, columns: Indices) -> Self:
        """These columns, whose indices must be ascending."""
        if len(columns) == len(self.schema):
            return self
        matrix = select_columns(self.matrix, columns)
        return replace(self, schema=self.schema.select(columns), matrix=matrix)

    def drop_unused_columns(self) -> Self:
        """Drop the columns that are not learned from, such as identifiers."""
        return self.select_columns(np.flatnonzero(self.schema.used))

    def with_derived(self, recipes: Mapping[str, Recipe], columns: Mapping[str, pd.Series]) -> Self:
        """Append the columns that each recipe derives from the user's column of the same name."""
        if not recipes:
            return self
        derived = [recipe.transform(columns[name]) for name, recipe in recipes.items()]
        xp = namespace(self.matrix)
        matrix = xp.hstack([self.matrix, *map(xp.asarray, derived)])
        return replace(self, schema=self.schema.with_derived(recipes), matrix=matrix)

    def with_dates(self, X: Any) -> Self:
        """Fill `dates` from the date columns of X, the frame that this table was made from.

        They stay out of the matrix, and so out of all distances. Only trees use them.
        """
        if self.dates is not None or isinstance(X, Table) or not self.schema.dates.any():
            return self
        frame = as_frame_or_matrix(X)
        columns = (frame.iloc[:, column] for column in np.flatnonzero(self.schema.dates))
        return replace(self, dates=np.hstack([possible_timestamps(column) for column in columns]))

    def with_dates_as_numbers(self) -> Self:
        """Move `dates` into the matrix, as further numeric columns."""
        if self.dates is None:
            return self
        matrix = np.hstack([to_host(self.matrix), self.dates])
        schema = self.schema.with_numeric(self.dates.shape[1])
        return replace(self, schema=schema, matrix=matrix, dates=None)

    # Categories.

    def keep_categories(self, should_keep: Callable[[Indices], Flags]) -> "Table":
        """Keep only some categories of each nominal column, and treat the rest as unseen.

        `should_keep` takes the row counts of a column's categories, and flags those to keep.
        """
        categories = list(self.schema.categories)
        for column in self.schema.nominal_columns():
            n_categories = len(categories[column])
            counts = np.bincount(self.category_codes(column), minlength=n_categories)
            kept_codes = np.flatnonzero(should_keep(counts[:n_categories]))
            kept = [categories[column][code] for code in kept_codes]
            categories[column] = kept or [None]  # an empty list would mean a numeric column
        return self.recode_categories(replace(self.schema, categories=categories))

    def recode_categories(self, schema: Schema) -> "Table":
        """Renumber the categories to match `schema`, which must have the same columns."""
        current = self.schema.categories
        changed = [
            column
            for column in schema.nominal_columns()
            if schema.categories[column] != current[column]
        ]
        if not changed:
            return self
        matrix = self.matrix.copy()
        for column in changed:
            unseen_code = len(schema.categories[column])
            new_codes = np.append(schema.category_codes(column, current[column]), unseen_code)
            matrix[:, column] = namespace(matrix).asarray(new_codes[self.category_codes(column)])
        return replace(self, schema=schema, matrix=matrix)

    # Fitting encodings.

    @cached_result
    def scaling(self, scale: str | None) -> Scaling:
        """The imputation and scaling of the numeric columns, fitted for this `scale` option."""
        return Scaling.fit(self.backend, self.matrix, self.schema, scale)

    @property
    @cached_result
    def target_encodings(self) -> dict[int, TargetEncoding]:
        """The target encoding of each high-cardinality column, by column index."""
        return fit_target_encodings(
            self.schema, self.matrix, self.labels, self.weights, self.groups
        )

    def encoding(self, style: str, scaling: Scaling) -> Encoding:
        """An encoding fitted to this table. `style` is an option of `TableEncoder`'s `nominal`."""
        fitted = self.target_encodings if style == TARGET_STYLE else {}
        by_column = {column: encoding.by_category for column, encoding in fitted.items()}
        return Encoding(self.schema, style, scaling, by_column)

    def features(self, scaling: Scaling) -> EncodedRows:
        """The rows scaled and one-hot encoded, with out-of-fold target encodings where needed."""
        encoding = self.encoding(TARGET_STYLE, scaling)
        held_out = None
        if fitted := self.target_encodings:
            outputs = np.flatnonzero(np.isin(encoding.sources, list(fitted)))
            values = np.hstack([column.out_of_fold for column in fitted.values()])
            held_out = OutOfFoldValues(np.arange(len(self)), outputs, values)
        return EncodedRows(self.backend, self.matrix, encoding, held_out)


def select_columns(matrix: DataMatrix, columns: Indices) -> DataMatrix:
    """``matrix[:, columns]``, but C-contiguous if it is dense, which plain indexing is not."""
    if sparse.issparse(matrix):
        return matrix[:, columns]
    return matrix.take(namespace(matrix).asarray(columns), axis=1)


def _infer_schema_and_warn(X: Any, *, dates: bool, text: bool) -> Schema:
    """Infer a schema, and warn of each column that is left out or that was hard to interpret.

    `dates` and `text` say whether the caller learns from such columns, which then need no warning.
    """
    schema = Schema.infer(X)
    text_columns = np.flatnonzero(schema.left_out_as("text")).tolist() if text else []
    fitted = {
        schema.names[column]: TextProjection.fit(X.iloc[:, column]) for column in text_columns
    }
    schema = schema.with_derived({name: recipe for name, recipe in fitted.items() if recipe})
    if not schema.used.any():
        raise ValueError(" ".join(["X has no column to learn from.", *schema.notes()]))
    for note in schema.notes(dates=not dates):
        warn_about_data(note, stacklevel=4)
    return schema

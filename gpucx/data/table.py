"""The one form of a user's table that every method takes.

    any container --Table.of--> Table --features--> finite numbers, a block at a time
                                  |  take, select, pooled, on
                                  +--copies--> its equal rows, in an order of their own

A public call converts its input once, and passes the `Table` on.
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
from gpucx.backends.protocol import Flags, Floats, Indices
from gpucx.data.alignment import line_up
from gpucx.data.containers import as_pandas
from gpucx.data.copies import Copies
from gpucx.data.derived import Recipe
from gpucx.data.derived.prose import TextProjection, as_texts
from gpucx.data.encoding import EncodedRows, Encoding, HeldOut
from gpucx.data.evidence import Evidence, fit_evidence
from gpucx.data.repeats import observations
from gpucx.data.scaling import LARGEST_SCALED, Scaling, check_magnitude
from gpucx.data.schema import Cells, Schema, as_table
from gpucx.data.target import Target
from gpucx.data.times import readings
from gpucx.errors import warn_about_data

_BY_ROW = "cells", "weights", "groups", "times", "dates", "texts"


@dataclass(frozen=True, eq=False)
class Table:
    """Cells and their labels. Do not write to the cells: they may be the user's own."""

    schema: Schema
    cells: Cells
    target: Target
    weights: Floats | None = None  # (n,) of each row in the evidence
    groups: Indices | None = None  # (n,) rows of one group must not predict each other
    times: Floats | None = None  # (n,) a row must not predict an earlier one
    dates: Floats | None = None  # (n, any) columns that only trees see; see `with_dates`
    texts: NDArray | None = None  # (n, any) the cells of `text_names`, to show to a reader
    backend: Backend = field(default_factory=CpuBackend)  # hashes, scales and encodes the cells
    results: dict[tuple, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, X: Any, y: Any, *, dates: bool = False, text: bool = True) -> "Table":
        """Validate and convert a user's table, `with_dates` if the caller reads them.

        Free `text` becomes a vector, after the user's columns. A `Table` passes through,
        with its own labels.
        """
        if isinstance(X, Table):
            return X
        X = as_table(X)
        target = Target.of(y, X.shape[0])
        schema = _announced(X, dates=dates, text=text)
        table = replace(cls.unlabelled(X, schema), target=target)
        if schema.recipes:
            columns = (X.iloc[:, schema.names.index(name)] for name in schema.recipes)
            table = replace(table, texts=np.column_stack([as_texts(own) for own in columns]))
        return table.with_dates(X) if dates else table

    @classmethod
    def unlabelled(cls, X: Any, schema: Schema | None = None) -> "Table":
        """A table without labels: with columns of its own, or read as those of `schema`."""
        if isinstance(X, Table):
            return X.recoded(schema or X.schema)
        X = as_table(X)
        schema = schema or _announced(X, dates=False, text=False)
        cells = schema.read(X)
        check_magnitude(cells, LARGEST_SCALED, schema.names)
        return cls(schema, cells, Target.blank(X.shape[0]))

    @classmethod
    def like(cls, X: Any, schema: Schema, columns: Indices, other: Any, name: str) -> "Table":
        """Another table's cells in these columns of X's schema."""
        framed = isinstance(X := as_pandas(X), pd.DataFrame)
        titles = X.columns.tolist() if framed else schema.inputs
        selected = schema.select(columns)
        own = columns[columns < len(titles)].tolist()
        places = own + [schema.names.index(source) for source in selected.inputs[len(own) :]]
        wanted = [titles[place] for place in places]
        # Titles may repeat, so the same ones in the same order go by position.
        same = isinstance(other, pd.DataFrame) and other.columns.tolist() == titles
        named = (framed or schema.named) and not same
        other = line_up(other, wanted, places, len(titles), named=named, what=name)
        return cls.unlabelled(other, selected)

    def __len__(self) -> int:
        return len(self.target)

    @property
    def width(self) -> int:
        return len(self.schema)

    @property
    def work(self) -> float:
        """About what it takes to find every row's neighbours, as `backends.effort` counts."""
        return work_on(self.cells, search_work(len(self), len(self), self.width))

    @property
    def all_pairs_work(self) -> float:
        """The same for the distance from every row to every other."""
        return work_on(self.cells, kernel_work(len(self) ** 2 / 2, self.width))

    @property
    def labels(self) -> Indices:
        """See `Target.labels`. `classes` and `sizes` go by these numbers."""
        return self.target.labels

    @property
    def classes(self) -> NDArray:
        return self.target.classes[self.target.present]

    @property
    def sizes(self) -> Indices:
        return self.target.sizes

    @property
    def y(self) -> NDArray:
        return self.target.y

    @property
    @cached_result
    def copies(self) -> Copies:
        return Copies.of(self.cells, self.labels, self.backend)

    @property
    @cached_result
    def observations(self) -> Indices:
        """For each row, a number that only its copies share."""
        return observations(self.cells, self.copies)

    @property
    @cached_result
    def missing_cells(self) -> Indices:
        """How many cells of each column are missing numbers."""

        def count(backend: Backend, part: slice) -> Indices:
            missing = backend.xp.isnan(backend.asarray(self.cells[part]))
            return to_host(missing.sum(axis=0)) if missing.any() else np.zeros(self.width, int)

        return self.backend.sum_blocks(count, len(self), 4 * self.width, "Finding missing cells")

    def on(self, backend: Backend) -> Self:
        """The same table, with its cells resident on a backend."""
        cells = self.cells if sparse.issparse(self.cells) else backend.resident(self.cells)
        return self._keeping_results(cells=cells, backend=backend)

    def _keeping_results(self, **changes: Any) -> Self:
        """For changes that leave every cached result true, as they are on every backend."""
        changed = replace(self, **changes)
        object.__setattr__(changed, "results", self.results)
        return changed

    def at(self, rows: Indices) -> Self:
        """These rows, with the same schema."""
        if len(rows) == len(self) and (np.diff(rows) > 0).all():
            return self
        by_row = {name: getattr(self, name) for name in _BY_ROW}
        taken = {name: values[rows] for name, values in by_row.items() if values is not None}
        return replace(self, target=self.target.take(rows), **taken)

    def take(self, rows: Indices) -> "Table":
        """These rows, as if the others had never been seen: no category is left empty."""
        return self.at(rows).pooled(lambda counts: counts > 0)

    def relabelled(self, target: Target) -> Self:
        """With other names for the same classes."""
        return self._keeping_results(target=target)

    def with_classes_present(self) -> Self:
        """With the codes of the classes that have rows as their names."""
        codes = np.sort(self.target.present)
        return self.relabelled(Target(codes, np.searchsorted(codes, self.target.codes)))

    def with_derived(self, recipes: Mapping[str, Recipe], columns: Mapping[str, pd.Series]) -> Self:
        """With the columns that these recipes make of those, after its own."""
        if not recipes:
            return self
        added = [recipe.cells(columns[name]) for name, recipe in recipes.items()]
        xp = namespace(self.cells)
        cells = xp.hstack([self.cells, *map(xp.asarray, added)])
        return replace(self, schema=self.schema.with_derived(recipes), cells=cells)

    @property
    def text_names(self) -> list[str]:
        return [name for name, recipe in self.schema.recipes.items() if recipe.kind == "text"]

    def select(self, columns: Indices) -> Self:
        """These ascending columns."""
        if len(columns) == len(self.schema):
            return self
        return replace(
            self, schema=self.schema.select(columns), cells=columns_of(self.cells, columns)
        )

    def category_codes(self, column: int | np.integer) -> Indices:
        """A nominal column, on the host."""
        return to_host(self.cells[:, column]).astype(np.int64)

    def with_dates(self, X: Any) -> Self:
        """With the date columns of the frame that it was made from read into `dates`."""
        if self.dates is not None or isinstance(X, Table) or not self.schema.dates.any():
            return self
        frame = as_table(X)
        columns = (frame.iloc[:, column] for column in np.flatnonzero(self.schema.dates))
        return replace(self, dates=np.hstack([readings(column) for column in columns]))

    def with_dates_as_numbers(self) -> Self:
        """With `dates` as further numeric columns."""
        if self.dates is None:
            return self
        cells = np.hstack([to_host(self.cells), self.dates])
        schema = self.schema.with_numeric(self.dates.shape[1])
        return replace(self, schema=schema, cells=cells, dates=None)

    def without_left_out(self) -> Self:
        return self.select(np.flatnonzero(self.schema.learned))

    def pooled(self, kept: Callable[[Indices], Flags]) -> "Table":
        """Keep the categories that `kept` marks, given their counts. The others share one code."""
        categories = list(self.schema.categories)
        for column in np.flatnonzero(self.schema.nominal).tolist():
            levels = categories[column]
            counts = np.bincount(self.category_codes(column), minlength=len(levels))
            staying = [levels[code] for code in np.flatnonzero(kept(counts[: len(levels)]))]
            categories[column] = staying or [None]  # with no level it would pass for numeric
        return self.recoded(replace(self.schema, categories=categories))

    def recoded(self, schema: Schema) -> "Table":
        """The same columns, with their categories numbered as in `schema`."""
        own = self.schema.categories
        changed = [c for c in np.flatnonzero(schema.nominal) if schema.categories[c] != own[c]]
        if not changed:
            return self
        cells = self.cells.copy()
        for column in changed:
            other = len(schema.categories[column])
            codes = np.append(schema.codes_of(column, own[column]), other)
            cells[:, column] = namespace(cells).asarray(codes[self.category_codes(column)])
        return replace(self, schema=schema, cells=cells)

    def dense(self, backend: BackendLike) -> Self:
        """A sparse table with its zeros. Refuses any table that is too large to work on."""
        if sparse.issparse(self.cells):
            return replace(self, cells=memory.densify(self.cells, backend))
        if not on_device(self.cells):
            memory.require_memory_to_work(self.cells.shape, self.cells.dtype)
        return self

    @cached_result
    def scaling(self, scale: str | None) -> Scaling:
        """Each numeric column's median, and how `scale` treats it."""
        return Scaling.fit(self.backend, self.cells, self.schema, scale)

    @property
    @cached_result
    def evidence(self) -> dict[int, Evidence]:
        """What each column of many categories says about the labels."""
        return fit_evidence(self.schema, self.cells, self.labels, self.weights, self.groups)

    def encoding(self, style: str, scaling: Scaling) -> Encoding:
        learned = self.evidence if style == "evidence" else {}
        return Encoding(self.schema, style, scaling, {c: one.book for c, one in learned.items()})

    def features(self, scaling: Scaling) -> EncodedRows:
        """The rows as numbers, with many categories as their evidence."""
        encoding, held_out = self.encoding("evidence", scaling), None
        if self.evidence:
            outputs = np.flatnonzero(np.isin(encoding.sources, list(self.evidence)))
            values = np.hstack([one.held_out for one in self.evidence.values()])
            held_out = HeldOut(np.arange(len(self)), outputs, values)
        return EncodedRows(self.backend, self.cells, encoding, held_out)


def _announced(X: Any, *, dates: bool, text: bool) -> Schema:
    """A table's schema, with a warning of each choice that was made for the user."""
    schema = Schema.of(X)
    prose = np.flatnonzero(schema.left_out_as("text") & text).tolist()
    fitted = {schema.names[column]: TextProjection.fit(X.iloc[:, column]) for column in prose}
    schema = schema.with_derived({name: recipe for name, recipe in fitted.items() if recipe})
    if not schema.learned.any():
        raise ValueError(" ".join(["X has no column to learn from.", *schema.notes()]))
    for note in schema.notes(dates=not dates):
        warn_about_data(note, stacklevel=4)
    return schema


def columns_of(cells: Cells, columns: Indices) -> Cells:
    """Indexing a dense matrix's columns would leave it in column order."""
    if sparse.issparse(cells):
        return cells[:, columns]
    return cells.take(namespace(cells).asarray(columns), axis=1)

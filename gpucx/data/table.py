"""The one form of a user's table that every method takes.

    any container --Table.of--> Table --features--> a matrix of finite numbers
                                  |  take, select, pooled
                                  +--copies--> its equal rows, in an order of their own

A public call converts its input once, and passes the `Table` on.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from gpucx.backends import BackendLike
from gpucx.backends.arrays import offsets_of
from gpucx.backends.effort import kernel_work, search_work
from gpucx.backends.protocol import Flags, Floats, Indices
from gpucx.data import memory
from gpucx.data.copies import Copies
from gpucx.data.encoding import Encoding
from gpucx.data.evidence import Evidence, fit_evidence
from gpucx.data.sampling import by_first_appearance
from gpucx.data.scaling import LARGEST_SCALED, Scaling, check_magnitude
from gpucx.data.schema import Cells, Schema, as_table
from gpucx.data.text import listing
from gpucx.data.validation import encode_labels
from gpucx.errors import remark

Method = TypeVar("Method", bound=Callable[..., Any])


def once(method: Method) -> Method:
    """Compute a result when it is first asked for, and keep it in the owner's `results`.

    Keywords must not affect it. Not `cached_property`, which Python 3.11 locks class-wide.
    """

    @wraps(method)
    def remembered(owner: Any, *arguments: Any, **hints: Any) -> Any:
        if (key := (method, *arguments)) not in owner.results:
            owner.results[key] = method(owner, *arguments, **hints)
        return owner.results[key]

    return remembered  # type: ignore[return-value]


class Encoded(NamedTuple):
    """A table as finite numbers. Do not write to `rows`: they may be the user's own."""

    rows: Floats
    encoding: Encoding


@dataclass(frozen=True, eq=False)
class Table:
    """Cells and their labels.

    Classes are numbered by first appearance, so that no tie or draw can depend on their names.
    """

    schema: Schema
    cells: Cells
    classes: NDArray  # the label of each class number
    labels: Indices  # (n,) class numbers; all 0 if there is no y
    weights: Floats | None = None  # (n,) of each row in the evidence
    groups: Indices | None = None  # (n,) rows of one group must not predict each other
    times: Floats | None = None  # (n,) a row must not predict an earlier one
    results: dict[tuple, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, X: Any, y: Any) -> "Table":
        """Validate and convert a user's table. A `Table` passes through, with its own labels."""
        if isinstance(X, Table):
            return X
        table = cls.unlabelled(X)
        return table.labelled(*encode_labels(y, len(table)))

    @classmethod
    def unlabelled(cls, X: Any, schema: Schema | None = None) -> "Table":
        """A table without labels: with columns of its own, or read as those of `schema`."""
        if isinstance(X, Table):
            return X.recoded(schema or X.schema)
        X = as_table(X)
        if schema is None:
            schema = Schema.of(X)
            for note in schema.notes():
                remark(note, stacklevel=4)
        cells = schema.read(X)
        check_magnitude(cells, LARGEST_SCALED, schema.names)
        return cls(schema, cells, np.zeros(1), np.zeros(X.shape[0], np.int64))

    @classmethod
    def like(cls, X: Any, schema: Schema, columns: Indices, other: Any, name: str) -> "Table":
        """Another table's cells in these columns of X's schema. A frame's are found by name."""
        other = as_table(other)
        titles = list(X) if isinstance(X, pd.DataFrame) else schema.names * schema.named
        if titles and isinstance(other, pd.DataFrame) and list(other) != titles:
            wanted, present = [titles[column] for column in columns], Counter(list(other))
            if unclear := [title for title in wanted if present[title] != 1]:
                raise ValueError(
                    f"{name} needs one column of each of these names: {listing(unclear)}."
                )
            return cls.unlabelled(other[wanted], schema.select(columns))
        if other.shape[1] != len(schema):
            raise ValueError(f"X has {len(schema)} columns but {name} has {other.shape[1]}.")
        return cls.unlabelled(other, schema).select(columns)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def width(self) -> int:
        return len(self.schema)

    @property
    def work(self) -> float:
        """About what it takes to find every row's neighbours, as `backends.effort` counts."""
        return search_work(len(self), len(self), self.width)

    @property
    def all_pairs_work(self) -> float:
        """The same for the distance from every row to every other."""
        return kernel_work(len(self) ** 2 / 2, self.width)

    @property
    def y(self) -> NDArray:
        """The labels as the user spelled them."""
        return self.classes[self.labels]

    @property
    def class_order(self) -> Indices:
        """The class numbers in the order of their sorted labels."""
        return np.argsort(pd.factorize(self.classes, sort=True)[0])

    @property
    @once
    def sizes(self) -> Indices:
        """The rows in each class."""
        return np.bincount(self.labels)

    @property
    @once
    def members(self) -> list[Indices]:
        """Each class's ascending rows."""
        return np.split(np.argsort(self.labels, kind="stable"), offsets_of(self.sizes)[1:-1])

    @property
    @once
    def copies(self) -> Copies:
        return Copies.of(self.cells, self.labels)

    def labelled(self, classes: NDArray, codes: Indices) -> Self:
        """The same cells with the labels ``classes[codes]``."""
        labels, first = by_first_appearance(codes)
        return replace(self, classes=classes[codes[first]], labels=labels)

    def take(self, rows: Indices) -> "Table":
        """These rows, as if the others had never been seen: no class or category is left empty."""
        by_row = {name: getattr(self, name) for name in ("cells", "weights", "groups", "times")}
        part = replace(self, **{k: own[rows] for k, own in by_row.items() if own is not None})
        part = part.labelled(self.classes, self.labels[rows])
        return part.pooled(lambda counts: counts > 0)

    def select(self, columns: Indices) -> Self:
        """These ascending columns."""
        if len(columns) == len(self.schema):
            return self
        return replace(
            self, schema=self.schema.select(columns), cells=columns_of(self.cells, columns)
        )

    def without_dates(self) -> Self:
        return self.select(np.flatnonzero(~self.schema.dates))

    def pooled(self, kept: Callable[[Indices], Flags]) -> "Table":
        """Keep the categories that `kept` marks, given their counts. The others share one code."""
        categories = list(self.schema.categories)
        for column in np.flatnonzero(self.schema.nominal).tolist():
            levels = categories[column]
            counts = np.bincount(self.cells[:, column].astype(np.int64), minlength=len(levels))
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
            cells[:, column] = codes[cells[:, column].astype(np.int64)]
        return replace(self, schema=schema, cells=cells)

    def dense(self, footprint: int, backend: BackendLike) -> Self:
        """A sparse table with its zeros, if a job that takes `footprint` times as much can fit."""
        cells = memory.dense(self.cells, footprint, backend)
        return self if cells is self.cells else replace(self, cells=cells)

    @once
    def scaling(self, scale: str | None, *, threads: int = 1) -> Scaling:
        """Each numeric column's median, and how `scale` treats it."""
        return Scaling.fit(self.cells, self.schema, scale, threads)

    @property
    @once
    def evidence(self) -> dict[int, Evidence]:
        """What each column of many categories says about the labels."""
        return fit_evidence(self.schema, self.cells, self.labels, self.weights, self.groups)

    def encoding(self, style: str, scaling: Scaling) -> Encoding:
        learned = self.evidence if style == "evidence" else {}
        return Encoding(self.schema, style, scaling, {c: one.book for c, one in learned.items()})

    @once
    def features(self, scaling: Scaling) -> Encoded:
        """The rows for a model to learn from."""
        encoding = self.encoding("evidence", scaling)
        return Encoded(encoding.apply(self.cells, self.evidence), encoding)


def columns_of(cells: Cells, columns: Indices) -> Cells:
    """Indexing a dense matrix's columns would leave it in column order."""
    return cells[:, columns] if sparse.issparse(cells) else cells.take(columns, axis=1)

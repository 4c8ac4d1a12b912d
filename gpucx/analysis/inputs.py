"""What a user gives `analyze` or `train`, as one table with its groups, times and test rows."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpucx._utils.text import find_name, pluralize, quoted, quoted_list
from gpucx.analysis.splits import with_groups
from gpucx.analysis.subjects import Grouping
from gpucx.auditing.labels import Hints
from gpucx.backends import BackendLike
from gpucx.backends.arrays import to_host
from gpucx.data.columns import KEEP
from gpucx.data.containers import as_array, as_pandas
from gpucx.data.derived import Recipe
from gpucx.data.labels import codes_among
from gpucx.data.schema import Schema
from gpucx.data.table import Table
from gpucx.data.target import Target
from gpucx.data.times import EARLIEST_COMPACT, compact_dates, holds_compact_dates, instants
from gpucx.data.validation import check_pairable

_LEAST_DAYS = 4
_ROWS_TO_SCREEN = 1000


@dataclass(frozen=True)
class Inputs:
    """`table` has the columns that are learned from."""

    table: Table
    classes: NDArray  # of y; those that only a test table has follow them in the table's target
    hints: Hints  # on the rows of X
    rows: int  # of X; those of any test table come after them
    schema: Schema  # of all the user's columns
    target: str | None
    dates: dict[str, pd.Series]  # for every row; a test table must have a column for it to be here
    split_named: bool
    identifiers: dict[str, pd.Series]  # the columns that are left out as such
    infers_groups: bool
    kept: list[str]  # columns to learn from although they look like identifiers
    apart: list[str]  # the columns that were named as groups or times
    notes: list[str]

    @classmethod
    def of(
        cls, X: Any, y: Any, groups: Any, time: Any, test: Any, backend: BackendLike, **checks: Any
    ) -> Self:
        X = as_pandas(X)
        given = Table.of(X, y).with_dates(X)
        check_pairable(len(given.classes), "the analysis")
        schema = given.schema
        if repeated := [name for name, count in Counter(schema.names).items() if count > 1]:
            raise ValueError(
                f"Columns need different names, but these repeat: {quoted_list(repeated)}."
            )

        names = [find_name(v, schema.names, "column") for v in (groups, time) if isinstance(v, str)]
        apart = np.isin(schema.sources, names)
        if not len(used := np.flatnonzero(schema.learned & ~apart)):
            raise ValueError(f"There is no column to learn from besides {quoted_list(names)}.")
        table = given.select(used).dense(backend)
        table, parts = replace(table, schema=replace(table.schema, named=True)), [X]
        hints = Hints.of(given, backend, **checks)
        if test is not None:
            if not (isinstance(test, tuple | list) and len(test) == 2):
                raise ValueError("test must be a pair: (X, y).")
            parts.append(as_pandas(test[0]))
            other = Table.like(X, schema, used, parts[1], "test").dense(backend)
            table = _joined(table, other, test[1])

        infers_groups = groups is None and time is None
        left_out = np.flatnonzero(schema.left_out_as("identifier")).tolist()
        identifiers = {schema.names[column]: _of_all_rows(parts, column) for column in left_out}
        groups = None if groups is False else groups
        split_named = any(one is not None for one in (groups, time, test))
        notes = _split_note(groups, "keeps each group's rows together")
        notes += _split_note(time, "tests on later rows than it trains on")
        groups = _values(groups, "groups", parts, schema, len(table))
        time = _values(time, "time", parts, schema, len(table))
        table = with_groups(table, None if groups is None else pd.factorize(groups)[0])
        table = replace(table, times=None if time is None else instants(time, "time"))
        return cls(
            table=table,
            classes=given.target.classes,
            hints=hints,
            rows=len(given),
            schema=schema,
            target=None if (name := getattr(y, "name", None)) in (None, "") else str(name),
            dates=_date_columns(parts, given),
            split_named=split_named,
            identifiers=identifiers,
            infers_groups=infers_groups,
            kept=list(X.attrs.get(KEEP, ())) if isinstance(X, pd.DataFrame) else [],
            apart=names,
            notes=notes,
        )

    def grouped_by(self, grouping: Grouping) -> Self:
        """With those groups, and without a column that only names them."""
        kept = np.flatnonzero(~np.isin(self.table.schema.names, grouping.unlearned))
        return replace(self, table=with_groups(self.table.select(kept), grouping.groups))

    def with_date_parts(self, recipes: Mapping[str, Recipe]) -> Self:
        return replace(self, table=self.table.with_derived(recipes, self.dates))

    def notes_on_columns(self, derived: Mapping[str, Recipe]) -> list[str]:
        """What is not learned from, but for the columns of which a model reads `derived` ones."""
        columns = np.flatnonzero(~np.isin(self.schema.names, [*self.apart, *derived]))
        return self.schema.select(columns).notes()

    def calendar(self) -> tuple[pd.Series | None, list[str]]:
        """The times in the date column that is latest on the whole, and why any is unreadable.

        That column is the likeliest to say when a row happened: an order follows a birth.
        """
        readable, notes = [], []
        for column in self.dates.values():
            try:
                times = pd.Series(
                    instants(column, f"Column {quoted(column.name)}"), name=column.name
                )
            except ValueError as error:
                notes.append(f"{error} It gives no score on the latest rows.")
            else:
                readable += [times] * ((times // 86_400).nunique() >= _LEAST_DAYS)
        return max(readable, key=pd.Series.median, default=None), notes


def _joined(table: Table, other: Table, y: Any) -> Table:
    """The table with another's rows after its own. Only its own have `dates` and `texts`."""
    classes = table.target.classes
    labels = to_host(as_array(y, "y")).ravel()
    if len(labels) != len(other) or pd.isna(labels).any():
        raise ValueError(f"test needs a label for each of its {pluralize(len(other), 'row')}.")
    codes, new_classes = codes_among(labels, classes)
    if codes.min() >= len(classes):
        raise ValueError(f"None of the labels of test is a class of y: {quoted_list(new_classes)}.")
    if new_classes:
        classes = pd.Series([*pd.Series(classes).tolist(), *new_classes], dtype=object).to_numpy()
    dates = table.dates
    if dates is not None:
        dates = np.pad(dates, ((0, len(other)), (0, 0)), constant_values=np.nan)
    texts = table.texts
    if texts is not None:
        texts = np.vstack([texts, np.full((len(other), texts.shape[1]), None)])
    cells = np.vstack([to_host(table.cells), to_host(other.cells)])
    target = Target(classes, np.append(table.target.codes, codes))
    return replace(table, cells=cells, target=target, dates=dates, texts=texts)


def _date_columns(parts: list[Any], table: Table) -> dict[str, pd.Series]:
    """Those that are left out as dates, and numbers such as 20200131."""
    schema, found = table.schema, {}
    may_be_compact = np.zeros(table.width, bool)
    if schema.named:
        may_be_compact |= to_host(table.cells[:_ROWS_TO_SCREEN] >= EARLIEST_COMPACT).any(axis=0)
    for column in np.flatnonzero(schema.dates | may_be_compact).tolist():
        name, cells = schema.names[column], _of_all_rows(parts, column).rename(schema.names[column])
        if len(parts) > 1 and cells[len(table) :].isna().all():
            continue
        if schema.dates[column]:
            found[name] = cells
        elif holds_compact_dates(numbers := pd.to_numeric(cells, errors="coerce").to_numpy(float)):
            found[name] = compact_dates(pd.Series(numbers, name=name))
    return found


def _of_all_rows(parts: list[Any], column: int) -> pd.Series:
    """A column of X, and then of any test table, in which it is missing if that lacks it."""
    first, *others = (pd.DataFrame(part, copy=False) for part in parts)
    title = first.columns[column]
    tested = (other.get(title, pd.Series([None] * len(other))) for other in others)
    return pd.concat([first.iloc[:, column], *tested], ignore_index=True)


def _column(X: Any, place: int) -> pd.Series:
    return pd.DataFrame(X).iloc[:, place]


def _split_note(given: Any, effect: str) -> list[str]:
    name = given if isinstance(given, str) else getattr(given, "name", None)
    source = "" if name is None else f", going by {quoted(name)}"
    return [] if given is None else [f"Every split {effect}{source}."]


def _values(given: Any, name: str, parts: list[Any], schema: Schema, rows: int) -> pd.Series | None:
    """A value for each row of X and any test table: those given, or the column that is named."""
    if given is None:
        return None
    if isinstance(given, str):
        first = _column(parts[0], schema.names.index(find_name(given, schema.names, "column")))
        if any(first.name not in pd.DataFrame(part) for part in parts[1:]):
            raise ValueError(f"test needs the column {quoted(given)} too.")
        given = pd.concat([first, *(pd.DataFrame(part)[first.name] for part in parts[1:])])
    if np.shape(given) != (rows,):
        where = " of X and then of test" * (len(parts) > 1)
        raise ValueError(
            f"{name} must be a column's name, or a value for each of the {rows} rows{where}."
        )
    values = given if isinstance(given, pd.Series) else pd.Series(as_array(given, name))
    if (missing := values.isna().to_numpy()).any():
        raise ValueError(f"{name} has a missing value, first in row {missing.argmax()}.")
    return values

"""Checking the arguments of `analyze` and `train`, and converting them to one table.

If the user gives a test table, its rows are appended to those of X. Groups, times and dates then
have a value for every row of both.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpucx._utils.text import find_name, pluralize, quoted, quoted_list
from gpucx.analysis.settings import AnalysisSettings
from gpucx.analysis.splits import with_groups
from gpucx.analysis.subjects import Grouping
from gpucx.auditing.hints import Hints
from gpucx.backends import BackendLike
from gpucx.backends.arrays import to_host
from gpucx.data.columns import KEEP_ATTR
from gpucx.data.containers import as_array, as_pandas
from gpucx.data.derived import Recipe
from gpucx.data.labels import match_labels
from gpucx.data.schema import Schema
from gpucx.data.table import Table
from gpucx.data.target import Target
from gpucx.data.validation import check_pairwise_class_count
from gpucx.data.values.dates import (
    MIN_COMPACT_DATE,
    holds_compact_dates,
    parse_compact_dates,
    to_time_values,
)

_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class Inputs:
    """The validated data of an analysis."""

    table: Table  # only the columns to learn from; the rows of X, then those of any test table
    n_rows_of_X: int
    classes: NDArray  # of y; the table's target lists any that only the test table has after these
    target_name: str | None
    schema: Schema  # of every column of X, including those that are not learned from
    hints: Hints  # for the audit: which rows of X a person has checked
    dates: dict[str, pd.Series]  # the date columns that X and any test table both have
    identifiers: dict[str, pd.Series]  # the columns that are left out for looking like identifiers
    forced_columns: list[str]  # that the user wants learned from, though they look like identifiers
    split_columns: list[str]  # that the user named as `groups` or `time`
    has_custom_split: bool  # whether the user gave groups, times or a test table
    infers_groups: bool  # whether to search the table for rows that belong together
    split_notes: list[str]  # sentences on what `groups` and `time` do

    @classmethod
    def from_arguments(
        cls,
        X: Any,
        y: Any,
        groups: Any,
        time: Any,
        test: Any,
        backend: BackendLike,
        settings: AnalysisSettings,
        verified: Any = None,
        original: Any = None,
    ) -> Self:
        """Validate the arguments of `analyze`, and join X and any `test` pair into one table.

        `groups` and `time` are a column's name, or a value for each row. `verified` marks the rows
        that a person has checked, and `original` has the labels from before that check.
        """
        X = as_pandas(X)
        full_table = Table.from_input(X, y).with_dates(X)
        check_pairwise_class_count(len(full_table.classes), "the analysis")
        schema = full_table.schema
        _check_unique_names(schema)

        # Learn from every usable column, except one that is named as `groups` or `time`.
        split_columns = [
            find_name(name, schema.names, "column")
            for name in (groups, time)
            if isinstance(name, str)
        ]
        features = np.flatnonzero(schema.used & ~np.isin(schema.sources, split_columns))
        if not len(features):
            raise ValueError(
                f"There is no column to learn from besides {quoted_list(split_columns)}."
            )
        table = full_table.select_columns(features).to_dense(backend)
        # Treat even an array's made-up names (x0, x1, ...) as real, so that the model saves them.
        table = replace(table, schema=replace(table.schema, named=True))
        hints = Hints.from_arguments(full_table, backend, verified=verified, original=original)

        frames = [X]  # and then the X of any test table
        if test is not None:
            if not (isinstance(test, tuple | list) and len(test) == 2):
                raise ValueError("test must be a pair: (X, y).")
            X_test, y_test = test
            frames.append(as_pandas(X_test))
            test_table = Table.from_second_input(X, schema, features, frames[1], "test")
            test_table = test_table.to_dense(backend)
            table = _append_test_rows(table, test_table, y_test)

        identifiers = {
            schema.names[column]: _concatenated_column(frames, column)
            for column in np.flatnonzero(schema.left_out_as("identifier")).tolist()
        }
        infers_groups = groups is None and time is None
        if groups is False:  # the user gives no groups, and wants none inferred
            groups = None

        split_notes = []
        group_codes = times = None
        if groups is not None:
            split_notes.append(_split_note("keeps each group's rows together", groups))
            group_codes = pd.factorize(_row_values(groups, "groups", frames, schema, len(table)))[0]
        if time is not None:
            split_notes.append(_split_note("tests on later rows than it trains on", time))
            times = to_time_values(_row_values(time, "time", frames, schema, len(table)), "time")

        target_name = getattr(y, "name", None)
        return cls(
            table=replace(with_groups(table, group_codes), times=times),
            n_rows_of_X=len(full_table),
            classes=full_table.target.classes,
            target_name=None if target_name in (None, "") else str(target_name),
            schema=schema,
            hints=hints,
            dates=_date_columns(frames, full_table, settings),
            identifiers=identifiers,
            forced_columns=list(X.attrs.get(KEEP_ATTR, ())) if isinstance(X, pd.DataFrame) else [],
            split_columns=split_columns,
            has_custom_split=any(argument is not None for argument in (groups, time, test)),
            infers_groups=infers_groups,
            split_notes=split_notes,
        )

    @property
    def has_test_table(self) -> bool:
        return self.n_rows_of_X < len(self.table)

    def grouped_by(self, grouping: Grouping) -> Self:
        """With these inferred groups, and without any column that only identifies them."""
        columns = np.flatnonzero(~np.isin(self.table.schema.names, grouping.excluded_columns))
        return replace(self, table=with_groups(self.table.select_columns(columns), grouping.groups))

    def with_date_parts(self, recipes: Mapping[str, Recipe]) -> Self:
        """With further columns, such as the weekday, that the recipes compute from the dates."""
        return replace(self, table=self.table.with_derived(recipes, self.dates))

    def column_notes(self, recipes: Mapping[str, Recipe]) -> list[str]:
        """Notes on how the columns were read, and on which are not learned from.

        Columns that split the rows, or that the model's `recipes` derive features from, need none.
        """
        is_used = np.isin(self.schema.names, [*self.split_columns, *recipes])
        return self.schema.select(np.flatnonzero(~is_used)).notes()

    def event_times(self, settings: AnalysisSettings) -> tuple[pd.Series | None, list[str]]:
        """The times at which the rows probably happened, and a note for each unreadable column.

        They come from the date column with the latest median. For example, a customer's order
        date is later than their date of birth.
        """
        candidates = []
        notes = []
        for column in self.dates.values():
            try:
                seconds = to_time_values(column, f"Column {quoted(column.name)}")
            except ValueError as error:
                notes.append(f"{error} So it is not used to test the model on the latest rows.")
                continue
            times = pd.Series(seconds, name=column.name)
            if (times // _SECONDS_PER_DAY).nunique() >= settings.min_distinct_days:
                candidates.append(times)
        return max(candidates, key=pd.Series.median, default=None), notes


def _check_unique_names(schema: Schema) -> None:
    if repeated := [name for name, count in Counter(schema.names).items() if count > 1]:
        raise ValueError(
            f"Columns need different names, but these repeat: {quoted_list(repeated)}."
        )


def _append_test_rows(table: Table, test_table: Table, y_test: Any) -> Table:
    """The table followed by the test rows, with any class that only they have added at the end."""
    n_test_rows = len(test_table)
    labels = to_host(as_array(y_test, "y")).ravel()
    if len(labels) != n_test_rows or pd.isna(labels).any():
        raise ValueError(f"test needs a label for each of its {pluralize(n_test_rows, 'row')}.")
    classes = table.target.classes
    codes, new_classes = match_labels(labels, classes)
    if codes.min() >= len(classes):  # new classes are numbered after the known ones
        raise ValueError(f"None of the labels of test is a class of y: {quoted_list(new_classes)}.")
    if new_classes:
        classes = pd.Series([*pd.Series(classes).tolist(), *new_classes], dtype=object).to_numpy()

    # Only the audit reads `dates` and `texts`, and it never sees the test rows.
    dates = table.dates
    if dates is not None:
        dates = np.pad(dates, ((0, n_test_rows), (0, 0)), constant_values=np.nan)
    texts = table.texts
    if texts is not None:
        texts = np.vstack([texts, np.full((n_test_rows, texts.shape[1]), None)])
    matrix = np.vstack([to_host(table.matrix), to_host(test_table.matrix)])
    target = Target(classes, np.append(table.target.codes, codes))
    return replace(table, matrix=matrix, target=target, dates=dates, texts=texts)


def _date_columns(
    frames: list[Any], table: Table, settings: AnalysisSettings
) -> dict[str, pd.Series]:
    """The columns of dates, including those written as compact numbers such as 20200131."""
    schema = table.schema
    may_be_compact = np.zeros(table.n_columns, bool)
    if schema.named:  # an unnamed array's numbers are never taken for dates
        first_rows = table.matrix[: settings.compact_date_screen_rows]
        may_be_compact |= to_host(first_rows >= MIN_COMPACT_DATE).any(axis=0)
    dates = {}
    for column in np.flatnonzero(schema.dates | may_be_compact).tolist():
        name = schema.names[column]
        values = _concatenated_column(frames, column).rename(name)
        if len(frames) > 1 and values[len(table) :].isna().all():
            continue  # the test table lacks this column
        if schema.dates[column]:
            dates[name] = values
            continue
        numbers = pd.to_numeric(values, errors="coerce").to_numpy(float)
        if holds_compact_dates(numbers):
            dates[name] = parse_compact_dates(pd.Series(numbers, name=name))
    return dates


def _concatenated_column(frames: list[Any], column: int) -> pd.Series:
    """A column of X, followed by that of any test table, or by missing values if it has none."""
    X, *test_frames = (pd.DataFrame(frame, copy=False) for frame in frames)
    name = X.columns[column]
    test_values = (frame.get(name, pd.Series([None] * len(frame))) for frame in test_frames)
    return pd.concat([X.iloc[:, column], *test_values], ignore_index=True)


def _split_note(effect: str, argument: Any) -> str:
    """A sentence on what `groups` or `time` does, naming its column if it has one."""
    name = argument if isinstance(argument, str) else getattr(argument, "name", None)
    source = "" if name is None else f", going by {quoted(name)}"
    return f"Every split {effect}{source}."


def _row_values(
    argument: Any, parameter: str, frames: list[Any], schema: Schema, n_rows: int
) -> pd.Series:
    """`groups` or `time`, which may be a column's name, as one value for each row."""
    if isinstance(argument, str):
        X, *test_frames = map(pd.DataFrame, frames)
        column = X.iloc[:, schema.names.index(find_name(argument, schema.names, "column"))]
        if any(column.name not in frame for frame in test_frames):
            raise ValueError(f"test needs the column {quoted(argument)} too.")
        argument = pd.concat([column, *(frame[column.name] for frame in test_frames)])
    if np.shape(argument) != (n_rows,):
        rows = f"{n_rows} rows of X and then of test" if len(frames) > 1 else f"{n_rows} rows"
        raise ValueError(f"{parameter} must be a column's name, or a value for each of the {rows}.")
    values = argument
    if not isinstance(values, pd.Series):
        values = pd.Series(as_array(argument, parameter))
    is_missing = values.isna().to_numpy()
    if is_missing.any():
        raise ValueError(f"{parameter} has a missing value, first in row {is_missing.argmax()}.")
    return values

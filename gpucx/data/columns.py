"""Inferring the type of each column of a DataFrame, and parsing its numeric columns.

A column's dtype is not enough: text may spell numbers or dates, and integers may be row IDs. The
rules are in `gpucx.data.values`, so that a frame and a file with the same contents are read alike.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from gpucx._utils.text import quoted, quoted_list
from gpucx.backends.types import Indices
from gpucx.data.settings import DATA_SETTINGS
from gpucx.data.values import Conventions, roles
from gpucx.data.values.categories import (
    MISSING_MARKERS,
    NOMINAL_MISSING_MARKERS,
    category_name,
    merge_cases,
    normalize_categories,
)
from gpucx.data.values.numbers import (
    AmbiguousNumber,
    NonNumbers,
    Numbers,
    booleans_as_digits,
    parse_numbers,
    sentinels_to_nan,
)
from gpucx.data.values.strings import text_column
from gpucx.data.vectors import vector_name
from gpucx.errors import warn_about_data

# `X.attrs["keep"]` lists columns to learn from although they look like identifiers.
KEEP_ATTR = "keep"
# What `pandas.api.types.infer_dtype` returns for objects that are all numbers.
NUMERIC_INFERRED_DTYPES = {"floating", "integer", "mixed-integer-float", "decimal", "empty"}


@dataclass
class InferredColumns:
    """A training frame's column types, by index. Any that is not listed is numeric."""

    categories: dict[int, list[str | None]] = field(default_factory=dict)
    left_out: dict[int, roles.LeftOutReason] = field(default_factory=dict)
    notes: dict[int, str] = field(default_factory=dict)  # warnings about how a column was read
    decimal: str | None = None  # the decimal mark of numbers written as text


class _TextColumn(NamedTuple):
    """A column of text or of mixed objects, factorised so that each value is parsed only once."""

    name: Any
    codes: Indices  # each row's index into `values`, or -1 if it is missing
    values: list[str]
    # The values that were numbers already, by index. They are not parsed, since a decimal comma in
    # the other cells would misread them.
    number_objects: dict[int, float]

    @classmethod
    def from_series(cls, column: pd.Series) -> "_TextColumn":
        codes, distinct = _factorize(column)
        numbers = {index: float(value) for index, value in enumerate(distinct) if _is_number(value)}
        return cls(column.name, codes, list(map(category_name, distinct)), numbers)

    @property
    def counts(self) -> Indices:
        """The number of rows that have each of `values`."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.values))

    def values_to_parse(self) -> pa.ChunkedArray:
        """`values`, with the `number_objects` blanked."""
        pairs = enumerate(self.values)
        return text_column(["" if index in self.number_objects else text for index, text in pairs])

    def values_by_row(self, parsed: Numbers) -> Numbers:
        """Each row's numeric value, given the result of parsing `values_to_parse`."""
        distinct = np.append(parsed, np.nan)  # the code -1 picks the NaN
        distinct[list(self.number_objects)] = list(self.number_objects.values())
        return distinct[self.codes]

    def ambiguity_note(self, ambiguous: AmbiguousNumber) -> str:
        return (
            f"In column {quoted(self.name)}, {quoted(self.values[ambiguous.position])} is read as "
            f"{ambiguous.with_point:.12g}. If it is {ambiguous.with_comma:.12g}, convert the "
            "column to numbers."
        )

    def non_number_error(self, non_numbers: NonNumbers) -> ValueError:
        """An error that names the first cell that is not a number."""
        row = int(np.append(non_numbers.flags, False)[self.codes].argmax())
        return ValueError(
            f"Column {quoted(self.name)} holds numbers, but row {row} has "
            f"{quoted(self.values[self.codes[row]])}. Correct that cell, or mark a column of "
            'categories with astype("category").'
        )


def infer_columns(X: pd.DataFrame) -> InferredColumns:
    """Infer each column's type from its dtype, its name and its values."""
    inferred = InferredColumns()
    kept_names = set(X.attrs.get(KEEP_ATTR, ()))
    numbers: dict[int, Numbers] = {}
    texts: dict[int, _TextColumn] = {}
    for index in _columns_to_inspect(X):
        column = X.iloc[:, index]
        if is_categorical(column) or column.dtype.kind == "b":
            codes, values = factorize_as_text(column)
            inferred.categories[index] = _sorted_categories(
                normalize_categories(values, [""]), codes
            )
        elif column.name not in kept_names and _is_named_identifier(column):
            inferred.left_out[index] = "identifier"
        elif holds_dates(column):
            inferred.left_out[index] = "dates"
        elif _needs_parsing(column):
            texts[index] = _TextColumn.from_series(column)
        else:
            numbers[index] = _to_float64(column)

    # The text columns are parsed together, since one may settle the decimal mark for the others.
    to_parse = {index: text.values_to_parse() for index, text in texts.items()}
    parsed = parse_numbers(to_parse, Conventions())
    inferred.decimal = "." if parsed.ambiguous else parsed.decimal
    for ambiguous in parsed.ambiguous:
        inferred.notes[ambiguous.column] = texts[ambiguous.column].ambiguity_note(ambiguous)
    for index, text in texts.items():
        if index in parsed.values:
            numbers[index] = text.values_by_row(parsed.values[index])
        else:
            _infer_non_numeric(inferred, index, text, keep=text.name in kept_names)

    # Leave out numeric columns that are empty, or that hold row numbers beside other features.
    has_other_columns = X.shape[1] - len(inferred.left_out) > 1
    for index, column_numbers in numbers.items():
        if X.columns[index] in kept_names or vector_name(str(X.columns[index])):
            continue
        if np.isnan(column_numbers).all():
            inferred.left_out[index] = "empty"
        elif has_other_columns and roles.holds_row_numbers(column_numbers, is_first=index == 0):
            inferred.left_out[index] = "identifier"
    return inferred


def read_numeric_columns(
    columns: Mapping[int, pd.Series], conventions: Conventions
) -> dict[int, Numbers]:
    """Convert columns that are known to be numeric to float64, with NaN for missing values."""
    texts = {
        index: _TextColumn.from_series(column)
        for index, column in columns.items()
        if _needs_parsing(column)
    }
    numbers = {
        index: _to_float64(column) for index, column in columns.items() if index not in texts
    }
    if texts:
        strings = {
            index: booleans_as_digits(text.values_to_parse()) for index, text in texts.items()
        }
        parsed = parse_numbers(strings, conventions, doubt_points=conventions.decimal == ",")
        for index, text in texts.items():
            if index not in parsed.values:
                values = strings[index].to_pylist()
                raise text.non_number_error(
                    NonNumbers.find(values, text.counts, conventions.missing)
                )
            numbers[index] = text.values_by_row(parsed.values[index])
        for ambiguous in parsed.ambiguous:
            warn_about_data(texts[ambiguous.column].ambiguity_note(ambiguous), stacklevel=5)
    return {
        index: sentinels_to_nan(column, conventions.missing) for index, column in numbers.items()
    }


def factorize_as_text(column: pd.Series) -> tuple[Indices, list[str]]:
    """Each row's index among the distinct values (-1 if missing), and those values as text."""
    codes, distinct = _factorize(column)
    return codes, list(map(category_name, distinct))


def is_categorical(column: Any) -> bool:
    """Whether a column has the categorical type of pandas, polars or Arrow."""
    dtype = getattr(column, "dtype", getattr(column, "type", None))
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    return type(dtype).__name__ in ("CategoricalDtype", "DictionaryType", "Categorical", "Enum")


def holds_dates(column: pd.Series) -> bool:
    """Whether a column holds dates or times. Text and objects are judged by their first values."""
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return True
    if column.dtype.kind in "biufcm" or is_categorical(column):
        return False
    first_values = column.dropna().iloc[: DATA_SETTINGS.role_sample_cells].tolist()
    return roles.are_mostly_dates(map(str, first_values))


def is_numpy_number_dtype(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _columns_to_inspect(X: pd.DataFrame) -> list[int]:
    """The indices of all columns but the plainly numeric features, so a wide table reads quickly.

    A plain one has a number dtype and an ordinary name, and its first rows show that it is neither
    empty nor row numbers.
    """
    numeric = np.flatnonzero([is_numpy_number_dtype(dtype) for dtype in X.dtypes])
    first_rows = X.iloc[: DATA_SETTINGS.min_role_rows]
    if len(numeric) < X.shape[1]:  # pandas is slow to pick thousands of columns
        first_rows = first_rows.iloc[:, numeric]
    head = np.sort(first_rows.to_numpy(np.float64), axis=0)
    are_integers = (head == np.floor(head)).all(axis=0)
    are_distinct = (head[1:] > head[:-1]).all(axis=0)
    may_be_row_numbers = are_integers & are_distinct & (head[-1] - head[0] < 2 * len(X))
    may_be_empty = np.isnan(head[0])  # NaN sorts last
    features = set(numeric[~may_be_row_numbers & ~may_be_empty].tolist())
    return [
        index
        for index, name in enumerate(X.columns)
        if index not in features or roles.identifier_threshold(str(name)) is not None
    ]


def _is_named_identifier(column: pd.Series) -> bool:
    """Whether a column's name suggests an identifier, and its values agree."""
    min_distinct_share = roles.identifier_threshold(str(column.name))
    if min_distinct_share is None:
        return False
    if column.dtype.kind in "iuf":
        arrow_column = pa.chunked_array([pa.array(column)])
    else:
        codes, values = factorize_as_text(column)
        arrow_column = text_column(values).take(pa.array(codes, mask=codes < 0))
    return roles.is_identifier(arrow_column, min_distinct_share)


def _infer_non_numeric(
    inferred: InferredColumns, index: int, text: _TextColumn, *, keep: bool
) -> None:
    """Record a column that did not parse as numbers: its categories, or why it is left out.

    Raises an error if it looks like numbers with a few mistakes. With `keep`, an identifier is
    read as categories, but free text is not.
    """
    counts = text.counts
    normalized = normalize_categories(text.values, MISSING_MARKERS | NOMINAL_MISSING_MARKERS)
    names, merged_spellings = merge_cases(normalized, counts, match_case=None)
    codes, distinct = pd.factorize(np.array(names, object), sort=True)
    categories = distinct.tolist()
    category_counts = np.bincount(codes + 1, counts)[1:].astype(np.int64)  # without the missing

    non_numbers = NonNumbers.find(text.values, counts, ())
    reason: roles.LeftOutReason | None
    if roles.holds_serial_codes(categories, category_counts):
        reason = "identifier"
    elif non_numbers.are_mistakes:
        raise text.non_number_error(non_numbers)
    else:
        reason = roles.left_out_reason(categories, category_counts)
    if reason == "text" or (reason and not keep):
        inferred.left_out[index] = reason
        return

    inferred.categories[index] = _sorted_categories(names, text.codes)
    if non_numbers.have_units:
        inferred.notes[index] = (
            f"Column {quoted(text.name)} is read as categories, although its cells look like "
            "numbers with units. Convert it to numbers to learn from their order."
        )
    elif merged_spellings:
        inferred.notes[index] = (
            f"In column {quoted(text.name)}, {quoted_list(merged_spellings[0])} are read as one "
            'category. To keep them apart, convert the column with astype("category").'
        )


def _sorted_categories(names: list[str | None], codes: Indices) -> list[str | None]:
    """The distinct names in order, followed by None if any cell is missing."""
    categories: list[str | None] = [*sorted({name for name in names if name is not None})]
    if None in names or (codes < 0).any():
        categories.append(None)
    return categories


def _factorize(column: pd.Series) -> tuple[Indices, list[Any]]:
    try:
        codes, distinct = pd.factorize(column)
    except TypeError as error:  # scikit-learn's checks expect the words of this message
        raise TypeError(
            f"In column {quoted(column.name)}, each argument must be a string or a number: {error}."
        ) from error
    return codes, distinct.tolist()


def _is_number(value: Any) -> bool:
    """Booleans do not count, because a column of them is nominal."""
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def _needs_parsing(column: pd.Series) -> bool:
    """Whether a column holds text or mixed objects, rather than numbers, booleans or times."""
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) not in NUMERIC_INFERRED_DTYPES
    return column.dtype.kind not in "biufcmM"


def _to_float64(column: pd.Series) -> Numbers:
    """Convert a column that needs no parsing. A duration becomes seconds."""
    name = quoted(column.name)
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but column {name} holds it.")
    if column.dtype.kind == "M":
        raise ValueError(f"Column {name} held numbers in training, but holds dates here.")
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    return column.to_numpy(np.float64, na_value=np.nan)

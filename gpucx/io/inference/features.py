"""Turning a file's columns into a DataFrame of features: numbers, categories, text and vectors.

`infer_features` decides each column's type for training, and leaves out identifiers and dates.
`read_model_features` reads columns in the types that a fitted model expects.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from gpucx._utils.text import quoted
from gpucx.data.alignment import find_columns
from gpucx.data.columns import KEEP_ATTR
from gpucx.data.settings import DATA_SETTINGS
from gpucx.data.values import roles
from gpucx.data.values.numbers import NonNumbers, Numbers, booleans_as_digits, is_missing
from gpucx.data.values.strings import is_text
from gpucx.data.vectors import (
    from_arrow,
    match_training_vectors,
    unpack_vectors,
    vector_size,
    vector_sizes,
)
from gpucx.io.cells import NESTED, Options, RawTable
from gpucx.io.inference.categories import factorize, match_categories, read_categories
from gpucx.io.inference.numbers import read_numbers
from gpucx.io.settings import ReadSettings

# Column name -> its training categories, or [] if it is numeric, or None if it is text or dates.
ModelColumns: TypeAlias = Mapping[str, Sequence[str | None] | None]


def infer_features(
    raw: RawTable, names: list[str], options: Options
) -> tuple[pd.DataFrame, dict[str, str], str | None]:
    """Choose the features among these columns, and read them.

    Returns the features, the reason why each other column is left out, and any decimal mark seen.
    """
    # Leave out what the column types and titles rule out, and parse the numbers among the rest.
    forced = {*options.keep, *options.nominal}  # the user wants these used
    vectors = {name for name in names if name not in raw.nominal and vector_size(raw.table[name])}
    left_out = {}
    for name in names:
        if name not in forced and name not in vectors and (reason := _reason_to_skip(raw, name)):
            left_out[name] = reason
    candidates = [name for name in names if name not in left_out]
    to_parse = [name for name in candidates if name not in vectors and name not in raw.nominal]
    parsed = read_numbers(raw, to_parse, options)
    numbers = parsed.values

    # Read each column. Its values may give a `reason` not to use it as numbers or categories.
    first_name = raw.table.field(0).name
    columns: dict[str, Any] = {}
    for name in candidates:
        n_notes = len(raw.notes)
        reason = None
        if name in vectors:
            column = pd.arrays.ArrowExtensionArray(raw.table[name])
        elif name in numbers:
            column = _check_finite(raw, name, numbers[name])
            # If it is the only candidate, even a run of integers is kept.
            if len(candidates) > 1 and roles.holds_row_numbers(column, name == first_name):
                reason = "identifier"
            elif name == first_name and raw.lacks_header and name not in forced:
                _note_if_serial_numbers(raw, name, column, options.settings)
        else:
            column, reason = _read_nominal(raw, name, options)

        if reason == "text" and name not in raw.nominal:
            columns[name] = _read_verbatim(raw, name, options)
        elif reason and (name not in forced or column is None):  # None is for dates
            left_out[name] = reason
        else:
            columns[name] = column
            continue
        del raw.notes[n_notes:]  # they describe categories that are not used after all

    X = unpack_vectors(pd.DataFrame(columns, raw.row_numbers, copy=False))
    # Methods look for identifiers in X again. Exempt the columns named by --keep, and a column
    # that would look like a row number only because it is now first.
    exempt = [
        name
        for index, name in enumerate(columns)
        if name in options.keep
        or (index == 0 and name in numbers and roles.holds_row_numbers(numbers[name], True))
    ]
    if exempt:
        X.attrs[KEEP_ATTR] = exempt
    return X, left_out, parsed.decimal


def read_model_features(
    raw: RawTable, needed: ModelColumns, options: Options, training_decimal: str | None
) -> pd.DataFrame:
    """The columns that a model needs, matched by name and read in their training types.

    `training_decimal` is the decimal mark to assume if this file's numbers do not show one.
    """
    raw = _add_vector_components(raw, needed)
    names = raw.names
    absent_is_zero = raw.sparse and all(re.fullmatch(r"x\d+", name) for name in needed)  # LIBSVM
    indices = find_columns(list(needed), names, "It", optional=needed if absent_is_zero else ())
    file_names = {name: names[index] for name, index in indices.items()}

    numeric = [file_name for name, file_name in file_names.items() if needed[name] == []]
    numbers = read_numbers(raw, numeric, options, training_decimal).values
    if unparsed := [name for name in numeric if name not in numbers]:  # retry true/false as 1/0
        digits = pa.table({name: booleans_as_digits(raw.table[name]) for name in unparsed})
        numbers |= read_numbers(replace(raw, table=digits), unparsed, options).values

    columns: dict[str, Any] = dict.fromkeys(needed, np.zeros(len(raw.row_numbers)))
    for name, file_name in file_names.items():
        categories = needed[name]
        if categories is None:  # text or dates
            columns[name] = _read_verbatim(raw, file_name, options)
        elif categories:
            columns[name] = match_categories(raw, file_name, options, categories)
        elif file_name in numbers:
            columns[name] = _check_finite(raw, file_name, numbers[file_name], can_ignore=False)
        else:  # it should be numeric, so this raises an error
            _check_non_numbers(raw, file_name, options, must_be_numeric=True, can_ignore=False)
    return pd.DataFrame(columns, raw.row_numbers, copy=False)


def _reason_to_skip(raw: RawTable, name: str) -> str | None:
    """Why a column can be left out before it is parsed: its type, its role or its title."""
    column = raw.table[name]
    if pa.types.is_nested(column.type):
        return NESTED
    if name in raw.unused:
        return raw.unused[name]
    has_title = (raw.titles or {}).get(name, name).strip()
    min_distinct_share = roles.identifier_threshold(name if has_title else "")
    if min_distinct_share is not None and roles.is_identifier(column, min_distinct_share):
        return "identifier"
    return None


def _read_nominal(
    raw: RawTable, name: str, options: Options
) -> tuple[pd.Categorical | None, str | None]:
    """A non-numeric column's categories (None for dates), and any reason not to use them."""
    is_declared = name in raw.nominal
    if not is_declared and _holds_dates(raw.table[name]):
        return None, "dates"
    column = read_categories(raw, name, options)
    levels = list(column.categories)
    counts = np.bincount(column.codes[column.codes >= 0])
    if not is_declared and is_text(raw.table[name]):
        if roles.holds_serial_codes(levels, counts):
            return column, "identifier"
        _check_non_numbers(raw, name, options, must_be_numeric=name in raw.numeric)
    return column, roles.left_out_reason(levels, counts)


def _read_verbatim(raw: RawTable, name: str, options: Options) -> Any:
    """Free text or dates as they are written, with NaN for missing values."""
    column = raw.table[name]
    if not is_text(column):
        return column.to_pandas().array
    return column.to_pandas().mask(is_missing(column, options.missing)).array


def _add_vector_components(raw: RawTable, needed: ModelColumns) -> RawTable:
    """Add a column for each component of the needed vectors that the file stores as lists."""
    table = raw.table
    if names := [name for name in vector_sizes(needed) if name in table.column_names]:
        components = match_training_vectors(unpack_vectors(from_arrow(table.select(names))), needed)
        components = components.drop(columns=table.column_names, errors="ignore")
        matrix = np.ascontiguousarray(components.to_numpy().T)
        table = pa.table([*table.columns, *matrix], [*table.column_names, *components.columns])
    return replace(raw, table=table)


def _holds_dates(column: pa.ChunkedArray) -> bool:
    if not is_text(column):
        return pa.types.is_temporal(column.type) and not pa.types.is_duration(column.type)
    return roles.are_mostly_dates(column.drop_null()[: DATA_SETTINGS.role_sample_cells].to_pylist())


def _note_if_serial_numbers(
    raw: RawTable, name: str, values: Numbers, settings: ReadSettings
) -> None:
    """Note that an untitled column of long, nearly unique integers may be an identifier."""
    if (
        len(values) >= DATA_SETTINGS.min_role_rows
        and ((values >= settings.min_serial_number) & (values % 1 == 0)).all()
        and len(np.unique(values)) >= settings.min_serial_distinct_share * len(values)
    ):
        raw.notes.append(
            f"Column {quoted(name)} looks like an identifier. If it is, use --ignore {name}."
        )


def _check_finite(raw: RawTable, name: str, values: Numbers, *, can_ignore: bool = True) -> Numbers:
    is_infinite = np.isinf(values)
    if is_infinite.any():
        index = int(is_infinite.argmax())
        cell = str(raw.table[name][index].as_py()).strip()
        raise ValueError(
            f"{raw.describe_cell(name, index)}, which is infinity. Correct it, or read it as "
            f"missing with --missing {quoted(cell)}.{_ignore_advice(name, can_ignore)}"
        )
    return values


def _check_non_numbers(
    raw: RawTable, name: str, options: Options, *, must_be_numeric: bool, can_ignore: bool = True
) -> None:
    """Refuse a column whose non-numeric cells look like mistakes rather than categories."""
    codes, values = factorize(raw, name)
    non_numbers = NonNumbers.find(
        values, np.bincount(codes), options.missing, options.decimal or ".,"
    )
    index = int(non_numbers.flags[codes].argmax())
    if must_be_numeric or non_numbers.are_mistakes or non_numbers.have_units:
        as_nominal = f" To read the column as categories, use --nominal {quoted(name)}."
        raise ValueError(
            f"{raw.describe_cell(name, index)}, where a plain number is expected. Correct it, or "
            f"read it as missing with --missing {quoted(values[codes[index]].strip())}."
            f"{'' if must_be_numeric else as_nominal}{_ignore_advice(name, can_ignore)}"
        )
    if non_numbers.are_minority:
        raw.notes.append(
            f"{raw.describe_cell(name, index)}, so that column is read as categories, not numbers."
        )


def _ignore_advice(name: str, can_ignore: bool) -> str:
    """A fitted model needs all its columns, so --ignore is suggested only for training."""
    return f" To leave the column out, use --ignore {quoted(name)}." if can_ignore else ""

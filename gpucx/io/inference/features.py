"""From cells to a DataFrame of numeric and nominal columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from gpucx._utils.text import quoted
from gpucx.data.alignment import find_columns
from gpucx.data.columns import KEEP
from gpucx.data.values import roles
from gpucx.data.values.numbers import Numbers, Strays, booleans_as_digits, is_missing
from gpucx.data.values.strings import is_text
from gpucx.data.vectors import (
    from_arrow,
    like_training,
    sizes_among,
    vector_size,
    with_vectors_unpacked,
)
from gpucx.io.cells import Options, RawTable
from gpucx.io.inference.categories import distinct, match_categories, read_categories
from gpucx.io.inference.numbers import number_columns

# For each column: its known categories, none for a number, or None for text or dates as they are.
Wanted: TypeAlias = Mapping[str, Sequence[str | None] | None]


def discover_features(
    cells: RawTable, names: list[str], options: Options
) -> tuple[pd.DataFrame, dict[str, str], str | None]:
    """The columns worth learning from, why the others are left out, and any proven decimal mark."""
    asked = {*options.keep, *options.nominal}
    lists = [name for name in names if name not in cells.nominal and vector_size(cells.table[name])]
    left_out = {
        name: reason
        for name in names
        if name not in asked and name not in lists and (reason := _unfit(cells, name))
    }
    order = [name for name in names if name not in left_out]
    names = [name for name in order if name not in lists]
    found = number_columns(cells, [name for name in names if name not in cells.nominal], options)
    numbers = found.values
    first = cells.table.field(0).name
    columns: dict[str, Any] = {}
    for name in names:
        earlier_notes = len(cells.notes)
        if name in numbers:
            columns[name] = values = _finite(cells, name, numbers[name])
            # A lone column of numbers is all that there is to learn from.
            counting = len(order) > 1 and roles.counts_rows(values, name == first)
            reason = "identifier" if counting else None
            nameless = name == first and cells.titles == {} and name not in asked
            if nameless and not counting and _looks_like_serials(values):
                cells.notes.append(
                    f"Column {quoted(name)} looks like an identifier. If so, use --ignore {name}."
                )
        else:
            columns[name], reason = _nominal(cells, name, options)
        if reason == "text" and name not in cells.nominal:
            columns[name] = _prose(cells, name, options)
            del cells.notes[earlier_notes:]
        elif reason and (name not in asked or columns[name] is None):
            left_out[name] = reason
            del columns[name]
            del cells.notes[earlier_notes:]  # how it would have been read no longer matters
    columns |= {name: pd.arrays.ArrowExtensionArray(cells.table[name]) for name in lists}
    columns = {name: columns[name] for name in order if name in columns}
    X = with_vectors_unpacked(pd.DataFrame(columns, cells.rows, copy=False))
    # X is judged again as a frame, which must not undo a --keep, nor doubt its new first column.
    if kept := [
        name
        for place, name in enumerate(columns)
        if name in options.keep
        or (name in numbers and not place and roles.counts_rows(numbers[name], True))
    ]:
        X.attrs[KEEP] = kept
    return X, left_out, found.decimal


def _nominal(
    cells: RawTable, name: str, options: Options
) -> tuple[pd.Categorical | None, str | None]:
    """A column that is not all numbers as categories, and any reason not to learn from it."""
    if name not in cells.nominal and _holds_dates(cells.table[name]):
        return None, "dates"
    column = read_categories(cells, name, options)
    values, counts = list(column.categories), np.bincount(column.codes[column.codes >= 0])
    if name not in cells.nominal and is_text(cells.table[name]):
        if roles.holds_codes(values, counts):
            return column, "identifier"
        _refuse_strays(cells, name, options, declared=name in cells.numeric)
    return column, roles.why_not_categories(values, counts)


def _prose(cells: RawTable, name: str, options: Options) -> Any:
    """A column as it is written, but for the cells that mean "no value"."""
    column = cells.table[name]
    if not is_text(column):
        return column.to_pandas().array
    return column.to_pandas().mask(is_missing(column, options.missing)).array


def match_features(
    cells: RawTable, wanted: Wanted, options: Options, mark: str | None
) -> pd.DataFrame:
    """The columns that a model needs, by name.

    `mark` is the decimal mark that training proved, if any.
    """
    cells = _with_components(cells, wanted)
    names = cells.table.column_names
    zeros = cells.sparse and all(re.fullmatch(r"x\d+", name) for name in wanted)  # if absent
    places = find_columns(list(wanted), names, "It", optional=wanted if zeros else ())
    found = {name: names[place] for name, place in places.items()}
    numeric = [column for name, column in found.items() if wanted[name] == []]
    numbers = number_columns(cells, numeric, options, mark).values
    if others := [column for column in numeric if column not in numbers]:
        digits = {column: booleans_as_digits(cells.table[column]) for column in others}
        numbers |= number_columns(replace(cells, table=pa.table(digits)), others, options).values
    columns: dict[str, Any] = dict.fromkeys(wanted, np.zeros(len(cells.rows)))
    for name, column in found.items():
        if (known := wanted[name]) is None:
            columns[name] = _prose(cells, column, options)
        elif known:
            columns[name] = match_categories(cells, column, options, known)
        elif column in numbers:
            columns[name] = _finite(cells, column, numbers[column], training=False)
        else:
            _refuse_strays(cells, column, options, declared=True, training=False)
    return pd.DataFrame(columns, cells.rows, copy=False)


def _with_components(cells: RawTable, wanted: Wanted) -> RawTable:
    """With a column for each component of the wanted vectors, where the file has them as lists."""
    table = cells.table
    if names := [name for name in sizes_among(wanted) if name in table.column_names]:
        parts = like_training(with_vectors_unpacked(from_arrow(table.select(names))), wanted)
        parts = parts.drop(columns=table.column_names, errors="ignore")
        matrix = np.ascontiguousarray(parts.to_numpy().T)
        table = pa.table([*table.columns, *matrix], [*table.column_names, *parts.columns])
    return replace(cells, table=table)


def _unfit(cells: RawTable, name: str) -> str | None:
    column = cells.table[name]
    if pa.types.is_nested(column.type):
        return "nested"
    if name in cells.unused:
        return cells.unused[name]
    title = name if (cells.titles or {}).get(name, name).strip() else ""
    share = roles.identifier_share(title)
    return "identifier" if share is not None and roles.identifies_rows(column, share) else None


def _holds_dates(column: pa.ChunkedArray) -> bool:
    if not is_text(column):
        return pa.types.is_temporal(column.type) and not pa.types.is_duration(column.type)
    return roles.mostly_dates(column.drop_null()[: roles.GLIMPSE].to_pylist())


def _looks_like_serials(values: Numbers) -> bool:
    """Whether numbers are long, whole and nearly all different, as sample codes are."""
    if len(values) < roles.FEW_ROWS or not ((values >= 10**4) & (values % 1 == 0)).all():
        return False
    return len(np.unique(values)) >= 0.9 * len(values)


def _finite(cells: RawTable, name: str, values: Numbers, *, training: bool = True) -> Numbers:
    if (infinite := np.isinf(values)).any():
        row = int(infinite.argmax())
        cell = str(cells.table[name][row].as_py()).strip()
        raise ValueError(
            f"{cells.describe(name, row)}, which is infinity. Correct it, or read it as "
            f"missing with --missing {quoted(cell)}{_or_ignore(name, training)}."
        )
    return values


def _or_ignore(name: str, training: bool) -> str:
    """A model needs all its columns, so only training can leave one out."""
    return f". To leave the column out, use --ignore {quoted(name)}" if training else ""


def _refuse_strays(
    cells: RawTable, name: str, options: Options, *, declared: bool, training: bool = True
) -> None:
    """Name the first cell that keeps a column of numbers from being read as one."""
    codes, values = distinct(cells, name)
    strays = Strays.among(values, np.bincount(codes), options.missing, options.decimal or ".,")
    row = int(strays.flags[codes].argmax())
    if declared or strays.are_mistakes or strays.have_units:
        cures = "" if declared else f", read categories with --nominal {quoted(name)}"
        raise ValueError(
            f"{cells.describe(name, row)}, where a plain number is expected. Correct it"
            f"{cures}, or read it as missing with --missing {quoted(values[codes[row]].strip())}"
            f"{_or_ignore(name, training)}."
        )
    if strays.are_minority:
        cells.notes.append(f"{cells.describe(name, row)}, so that column is nominal.")

"""From cells to a DataFrame of numeric and nominal columns."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpucx.data.columns import mostly_numbers
from gpucx.data.text import find_name, listing, quoted
from gpucx.io.cells import Cells, Options, is_text, matches
from gpucx.io.inference import roles
from gpucx.io.inference.categories import distinct, read_categories
from gpucx.io.inference.numbers import Numbers, is_missing, read_numbers, spelled

# A number with a unit or a bound, such as "12 kg" or "<0.5".
_QUANTITY = r"\s*[<>~]?=? ?[-+]?\d[\d.,]* ?[^\d]{0,8}"


def discover_features(
    cells: Cells, names: list[str], options: Options
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The columns worth learning from, and the reason for leaving out each of the others."""
    asked = {*options.keep, *options.nominal}
    left_out = {
        name: reason for name in names if name not in asked and (reason := _unfit(cells, name))
    }
    names = [name for name in names if name not in left_out]
    numbers = read_numbers(cells, [name for name in names if name not in cells.nominal], options)
    first = cells.table.field(0).name
    columns: dict[str, Any] = {}
    for name in names:
        if name in numbers:
            columns[name] = values = _finite(cells, name, numbers[name])
            # A lone column of numbers is all that there is to learn from.
            counting = len(names) > 1 and roles.counts_rows(values, name == first)
            reason = "identifier" if counting else None
            nameless = name == first and cells.titles == {} and name not in asked
            if nameless and not counting and roles.looks_like_serials(values):
                cells.notes.append(
                    f"Column {quoted(name)} looks like an identifier. If so, use --ignore {name}."
                )
        else:
            columns[name], reason = _nominal(cells, name, options)
        if reason and (name not in asked or columns[name] is None):
            left_out[name] = reason
            del columns[name]
    return pd.DataFrame(columns, cells.rows, copy=False), left_out


def _nominal(cells: Cells, name: str, options: Options) -> tuple[pd.Categorical | None, str | None]:
    """A column that is not all numbers as categories, and any reason not to learn from it."""
    if name not in cells.nominal and roles.holds_dates(cells.table[name]):
        return None, "dates"
    column = read_categories(cells, name, options)
    values, counts = list(column.categories), np.bincount(column.codes[column.codes >= 0])
    if name not in cells.nominal and is_text(cells.table[name]):
        if roles.holds_codes(values, counts):
            return column, "identifier"
        _refuse_strays(cells, name, options, declared=name in cells.numeric)
    return column, roles.why_not_categories(values, counts)


def match_features(
    cells: Cells, wanted: Mapping[str, Sequence[str | None]], options: Options
) -> pd.DataFrame:
    """The columns that a model needs, by name: numeric, or nominal with these known categories."""
    present = cells.table.column_names
    exact, found, absent = set(present), {}, []
    zeros = cells.sparse and all(re.fullmatch(r"x\d+", name) for name in wanted)  # if absent
    for name in wanted:
        try:
            found[name] = name if name in exact else find_name(name, present, "column")
        except ValueError:
            absent.append(name)
        if len(absent) > 20 and not zeros:
            break
    if absent and not (zeros and found):
        raise ValueError(
            f"These columns are needed, but are not here: {listing(absent[:6])}. The file has "
            f"{listing(present)}."
        )
    numbers = read_numbers(cells, [found[n] for n in found if not wanted[n]], options)
    columns: dict[str, Any] = dict.fromkeys(wanted, np.zeros(len(cells.rows)))
    for name, column in found.items():
        if wanted[name]:
            known = [level for level in wanted[name] if level is not None]
            columns[name] = read_categories(cells, column, options, known)
        elif column in numbers:
            columns[name] = _finite(cells, column, numbers[column], training=False)
        else:
            _refuse_strays(cells, column, options, declared=True, training=False)
    return pd.DataFrame(columns, cells.rows, copy=False)


def _unfit(cells: Cells, name: str) -> str | None:
    column = cells.table[name]
    if pa.types.is_nested(column.type):
        return "nested"
    if name in cells.unused:
        return cells.unused[name]
    if roles.is_named_identifier(cells, name):
        return "identifier"
    return None


def _finite(cells: Cells, name: str, values: Numbers, *, training: bool = True) -> Numbers:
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
    cells: Cells, name: str, options: Options, *, declared: bool, training: bool = True
) -> None:
    """Name the first cell that keeps a column of numbers from being read as one."""
    codes, values = distinct(cells, name)
    text, counts = pa.chunked_array([values], pa.string()), np.bincount(codes)
    present = ~is_missing(text, options.missing)
    numeric = max(
        (spelled(text, mark) & present for mark in options.decimal or ".,"),
        key=lambda found: counts[found].sum(),
    )
    quantities = matches(text, _QUANTITY) & present
    likely = numeric | quantities if quantities.sum() > 12 else numeric
    row = int((present & ~numeric)[codes].argmax())
    if declared or (likely.any() and mostly_numbers(likely[present], counts[present])):
        cures = "" if declared else f", read categories with --nominal {quoted(name)}"
        raise ValueError(
            f"{cells.describe(name, row)}, where a plain number is expected. Correct it"
            f"{cures}, or read it as missing with --missing {quoted(values[codes[row]].strip())}"
            f"{_or_ignore(name, training)}."
        )
    if 2 * counts[numeric].sum() >= counts[present].sum() > 0:
        cells.notes.append(f"{cells.describe(name, row)}, so that column is nominal.")

"""From cells to a DataFrame of numeric and nominal columns."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpucx.data.columns import mostly_numbers
from gpucx.data.files import roles
from gpucx.data.files.categories import distinct, read_categories
from gpucx.data.files.cells import Cells, Options, is_text, matches
from gpucx.data.files.numbers import Numbers, is_missing, read_numbers, spelled
from gpucx.data.text import find_name, listing, quoted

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
            columns[name] = _finite(cells, name, numbers[name])
            identifies = roles.counts_rows(numbers[name], name == first)
        elif name not in cells.nominal and roles.holds_dates(cells.table[name]):
            left_out[name] = "dates"
            continue
        else:
            if name not in cells.nominal and is_text(cells.table[name]):
                _refuse_strays(cells, name, options, declared=name in cells.numeric)
            columns[name] = read_categories(cells, name, options)
            codes = columns[name].codes
            identifies = roles.names_rows(np.bincount(codes[codes >= 0]))
        if identifies and name not in asked and len(names) > 1:
            left_out[name] = "identifier"
            del columns[name]
    return pd.DataFrame(columns, cells.rows, copy=False), left_out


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
            columns[name] = _finite(cells, column, numbers[column])
        else:
            _refuse_strays(cells, column, options, declared=True)
    return pd.DataFrame(columns, cells.rows, copy=False)


def _unfit(cells: Cells, name: str) -> str | None:
    column = cells.table[name]
    if pa.types.is_nested(column.type):
        return "nested"
    if name in cells.unused:
        return "not an input"
    if roles.is_named_identifier(cells, name):
        return "identifier"
    return None


def _finite(cells: Cells, name: str, values: Numbers) -> Numbers:
    if (infinite := np.isinf(values)).any():
        row = int(infinite.argmax())
        cell = str(cells.table[name][row].as_py()).strip()
        raise ValueError(
            f"{cells.describe(name, row)}, which is infinity. Correct it, or read it as "
            f"missing with --missing {quoted(cell)}."
        )
    return values


def _refuse_strays(cells: Cells, name: str, options: Options, *, declared: bool) -> None:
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
            f"{cures}, or read it as missing with --missing {quoted(values[codes[row]].strip())}."
        )
    if 2 * counts[numeric].sum() >= counts[present].sum() > 0:
        cells.notes.append(f"{cells.describe(name, row)}, so that column is nominal.")

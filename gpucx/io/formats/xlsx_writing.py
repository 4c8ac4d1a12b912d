"""Writing an xlsx workbook through openpyxl, so that no text becomes a formula or loses digits."""

import datetime
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from gpucx._utils.text import quoted
from gpucx.progress import track

Cell = tuple[Any, str]  # a value and its number format

_MAX_SHEET_ROWS = 1_048_576
_MAX_SHEET_COLUMNS = 16_384
_MAX_CELL_CHARS = 32_767
_MAX_EXACT_DIGITS = 15  # a spreadsheet rounds longer numbers
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?", re.ASCII)
# xlsx writes control characters as _x000D_, so literal text of that form is escaped too.
_NEEDS_ESCAPE = re.compile(r"[\0-\x08\x0b-\x1f]|_(?=x[0-9A-F]{4}_)")


def write_workbook(
    path: Path,
    rows: Iterable[Iterable[Cell]],
    shape: tuple[int, int],
    choices: dict[int, list[str]],
) -> None:
    """Save one sheet. Columns with `choices` get a drop-down list, under a frozen header."""
    n_rows, n_columns = shape
    if n_rows > _MAX_SHEET_ROWS or n_columns > _MAX_SHEET_COLUMNS:
        raise ValueError(
            f"An xlsx sheet holds at most {_MAX_SHEET_ROWS:,} rows and {_MAX_SHEET_COLUMNS:,} "
            f"columns, but this table has {n_rows:,} and {n_columns:,}. Write CSV or Parquet."
        )
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("data")
    for column, values in choices.items():
        _add_drop_down(workbook, sheet, column, n_rows, values)
    try:
        for row in track(rows, n_rows, "Writing"):
            sheet.append([_to_openpyxl(sheet, *cell) for cell in row])
    except BaseException:
        sheet.close()
        sheet._writer.cleanup()  # or the rows so far would stay in a temporary file
        raise
    workbook.save(path)


def to_cell(value: Any, *, parse_numbers: bool = False) -> Cell:
    """Pair a value with a number format.

    With `parse_numbers`, text becomes a number if a format can show it unchanged.
    """
    is_number = parse_numbers and value and _PLAIN_NUMBER.fullmatch(value)
    if not is_number or len(value) > _MAX_EXACT_DIGITS or value == "-0":
        return value, "General"
    n_decimals = len(value.partition(".")[2])
    return (float(value), "0." + "0" * n_decimals) if n_decimals else (int(value), "0")


def _add_drop_down(workbook: Any, sheet: Any, column: int, n_rows: int, values: list[str]) -> None:
    """Offer `values` in a column. They go on a hidden sheet, as inline ones cannot have commas."""
    hidden = workbook.create_sheet(f"choices{column}")
    hidden.sheet_state = "hidden"
    for value in values:
        hidden.append([_to_openpyxl(hidden, *to_cell(value, parse_numbers=True))])
    rule = DataValidation("list", f"{hidden.title}!$A$1:$A${len(values)}", allow_blank=True)
    letter = get_column_letter(column + 1)
    rule.add(f"{letter}2:{letter}{max(2, n_rows)}")
    sheet.data_validations.append(rule)
    sheet.freeze_panes = "A2"


def _to_openpyxl(sheet: Any, value: Any, number_format: str) -> Any:
    if value is None or value != value:  # NaN
        return None
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    if isinstance(value, bool) or (is_time and not getattr(value, "tzinfo", None)):
        cell = WriteOnlyCell(sheet, value)
    else:
        # Numbers are passed as text too, and then typed, since openpyxl would round to 16 digits.
        text = str(value)
        if len(text) > _MAX_CELL_CHARS:
            raise ValueError(
                f"xlsx cannot hold a cell as long as {quoted(text)}. Write CSV or Parquet."
            )
        cell = WriteOnlyCell(sheet, _NEEDS_ESCAPE.sub(lambda char: f"_x{ord(char[0]):04X}_", text))
        is_exact_integer = isinstance(value, int) and abs(value) < 10**_MAX_EXACT_DIGITS
        is_finite_float = isinstance(value, float) and math.isfinite(value)
        cell.data_type = "n" if is_exact_integer or is_finite_float else "s"
    if number_format != "General":
        cell.number_format = number_format
    return cell

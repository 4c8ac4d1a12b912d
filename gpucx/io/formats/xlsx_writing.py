"""Writing an xlsx workbook, through openpyxl."""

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

_MAX_ROWS, _MAX_COLUMNS, _MAX_TEXT = 1_048_576, 16_384, 32_767
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?", re.ASCII)
_TO_ESCAPE = re.compile(r"[\0-\x08\x0b-\x1f]|_(?=x[0-9A-F]{4}_)")


def write_workbook(
    path: Path,
    rows: Iterable[Iterable[Cell]],
    shape: tuple[int, int],
    choices: dict[int, list[str]],
) -> None:
    """Save one sheet, in which text is always text and never a formula.

    Columns with `choices` get a drop-down list, and the header is then frozen.
    """
    if shape[0] > _MAX_ROWS or shape[1] > _MAX_COLUMNS:
        raise ValueError(
            f"A sheet holds {_MAX_ROWS:,} rows and {_MAX_COLUMNS:,} columns at most, not "
            f"{shape[0]:,} and {shape[1]:,}. Write CSV or Parquet."
        )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("data")
    for column, values in choices.items():
        _add_choices(book, sheet, column, shape[0], values)
    try:
        for row in track(rows, shape[0], "Writing"):
            sheet.append([_written(sheet, *cell) for cell in row])
    except BaseException:
        sheet.close()
        sheet._writer.cleanup()  # or the rows so far would stay in the temporary folder
        raise
    book.save(path)


def _add_choices(book: Any, sheet: Any, column: int, rows: int, values: list[str]) -> None:
    """They stand on a hidden sheet, since a list within the rule could hold no comma."""
    listed = book.create_sheet(f"choices{column}")
    listed.sheet_state = "hidden"
    for value in values:
        listed.append([_written(listed, *cell_of(value, from_text=True))])
    rule = DataValidation("list", f"{listed.title}!$A$1:$A${len(values)}", allow_blank=True)
    letter = get_column_letter(column + 1)
    rule.add(f"{letter}2:{letter}{max(2, rows)}")
    sheet.data_validations.append(rule)
    sheet.freeze_panes = "A2"


def cell_of(value: Any, *, from_text: bool) -> Cell:
    """A value for a sheet. Text from a file becomes a number only if it would look the same."""
    if from_text and value and _PLAIN_NUMBER.fullmatch(value) and len(value) <= 15:
        decimals = len(value.partition(".")[2])
        if value != "-0":
            return (float(value), "0." + "0" * decimals) if decimals else (int(value), "0")
    return value, "General"


def _written(sheet: Any, value: Any, number_format: str) -> Any:
    if value is None or value != value:
        return None
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    if isinstance(value, bool) or (is_time and not getattr(value, "tzinfo", None)):
        cell = WriteOnlyCell(sheet, value)
    else:
        text = str(value)
        if len(text) > _MAX_TEXT:
            raise ValueError(f"A sheet cannot hold the cell {quoted(text)}. Write CSV or Parquet.")
        # Numbers go in as their own digits, because openpyxl would round them to 16.
        cell = WriteOnlyCell(sheet, _TO_ESCAPE.sub(lambda char: f"_x{ord(char[0]):04X}_", text))
        # A spreadsheet keeps only 15 digits of a whole number.
        exact = (
            abs(value) < 10**15
            if isinstance(value, int)
            else isinstance(value, float) and math.isfinite(value)
        )
        cell.data_type = "n" if exact else "s"
    if number_format != "General":
        cell.number_format = number_format
    return cell

"""Excel workbooks, through openpyxl."""

import datetime
import math
import re
import warnings
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
import pyarrow as pa
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from gpucx.data.files.cells import Cells, Options, parsing
from gpucx.data.files.layout import SAMPLE_ROWS, assemble, find_header, skipped_note
from gpucx.data.memory import require_host_memory
from gpucx.data.text import find_name, quoted
from gpucx.progress import track

Cell = tuple[Any, str]  # a value and its number format

_EMPTY: Cell = (None, "General")
_MAX_ROWS, _MAX_COLUMNS, _MAX_TEXT = 1_048_576, 16_384, 32_767
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?", re.ASCII)


def read_workbook(path: Path, options: Options) -> Cells:
    """The cells of one sheet. A formula gives the value that was saved with it."""
    with path.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl warns of every style and extension that it skips
        with parsing("an xlsx workbook"):
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            title = options.sheet or _first_table(sheets)
        title = find_name(title, list(sheets), "sheet")
        with parsing("an xlsx workbook"):
            grid = _grid(sheets[title])

    top = [
        [_text(value) or "" for value, _ in row]
        for row in grid[: SAMPLE_ROWS + (options.header or 0)]
    ]
    start, named = find_header(top, options.header, "row")
    first = start + named
    body = [[row[position] for row in grid[first:]] for position in range(len(top[0]))]
    columns = [pa.chunked_array([[_text(value) for value, _ in c]], pa.string()) for c in body]
    cells, used = assemble(columns, top[start] if named else None, first + 1, "row")
    cells.sheet = {
        name: [body[position][row - first - 1] for row in cells.rows]
        for name, position in zip(cells.table.column_names, used, strict=True)
    }
    cells.notes += skipped_note(top, start, "row")
    if len(sheets) > 1 and not options.sheet:
        cells.notes.append(f"Sheet {quoted(title)} was read; --sheet chooses another.")
    return cells


def write_workbook(path: Path, rows: Iterable[Iterable[Cell]], shape: tuple[int, int]) -> None:
    """Save one sheet, in which text is always text and never a formula."""
    if shape[0] > _MAX_ROWS or shape[1] > _MAX_COLUMNS:
        raise ValueError(
            f"A sheet holds {_MAX_ROWS:,} rows and {_MAX_COLUMNS:,} columns at most, not "
            f"{shape[0]:,} and {shape[1]:,}. Write CSV or Parquet."
        )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("data")
    try:
        for row in track(rows, shape[0], "Writing"):
            sheet.append([_written(sheet, *cell) for cell in row])
    except BaseException:
        sheet.close()
        sheet._writer.cleanup()  # or the rows so far would stay in the temporary folder
        raise
    book.save(path)


def cell_of(value: Any, *, from_text: bool) -> Cell:
    """A value for a sheet. Text from a file becomes a number only if it would look the same."""
    if from_text and value and _PLAIN_NUMBER.fullmatch(value) and len(value) <= 15:
        decimals = len(value.partition(".")[2])
        if value != "-0":
            return (float(value), "0." + "0" * decimals) if decimals else (int(value), "0")
    return value, "General"


def _first_table(sheets: dict[str, Any]) -> str:
    """The first visible sheet that is not dwarfed by another, as a page of notes would be."""
    sizes = {}
    for title, sheet in sheets.items():
        sheet.reset_dimensions()
        top = islice(sheet.values, 50) if sheet.sheet_state == "visible" else ()
        sizes[title] = sum(value is not None for row in top for value in row)
    return next(title for title, size in sizes.items() if 4 * size >= max(sizes.values()))


def _grid(sheet: Any) -> list[list[Cell]]:
    stated = sheet.max_row or 0
    sheet.reset_dimensions()  # Some programs state the wrong size.
    grid = []
    for row in track(sheet.iter_rows(), stated, "Reading"):
        cells = [_EMPTY if cell.value is None else (cell.value, cell.number_format) for cell in row]
        while cells and cells[-1] is _EMPTY:
            cells.pop()
        grid.append(cells)
    while grid and not grid[-1]:
        grid.pop()
    width = max(map(len, grid), default=0)
    require_host_memory((len(grid), width), "The used part of the sheet")
    return [row + [_EMPTY] * (width - len(row)) for row in grid]


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def _written(sheet: Any, value: Any, number_format: str) -> Any:
    if value is None or value != value:
        return None
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    if isinstance(value, bool) or (is_time and not getattr(value, "tzinfo", None)):
        cell = WriteOnlyCell(sheet, value)
    else:
        text = str(value)
        if len(text) > _MAX_TEXT or ILLEGAL_CHARACTERS_RE.search(text):
            raise ValueError(f"A sheet cannot hold the cell {quoted(text)}. Write CSV or Parquet.")
        # Numbers go in as their own digits, because openpyxl would round them to 16.
        cell = WriteOnlyCell(sheet, text)
        exact = isinstance(value, int | float) and math.isfinite(value) and float(value) == value
        cell.data_type = "n" if exact else "s"
    if number_format != "General":
        cell.number_format = number_format
    return cell

"""Excel workbooks, through openpyxl."""

import datetime
import math
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pyarrow as pa
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from gpucx.backends import CpuBackend
from gpucx.backends.arrays import require_memory
from gpucx.backends.protocol import Indices
from gpucx.data.memory import require_room_to_build
from gpucx.data.text import counted, find_name, quoted
from gpucx.io.cells import UNSAVED, Cells, Options, parsing, unzipped_size
from gpucx.io.formats.layout import SAMPLE_ROWS, assemble, find_header, skipped_note
from gpucx.progress import track

Cell = tuple[Any, str]  # a value and its number format

_EMPTY: Cell = (None, "General")
_MAX_ROWS, _MAX_COLUMNS, _MAX_TEXT = 1_048_576, 16_384, 32_767
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?", re.ASCII)
_TO_ESCAPE = re.compile(r"[\0-\x08\x0b-\x1f]|_(?=x[0-9A-F]{4}_)")
_MOST_GAPS = 5 * 10**7  # empty cells before a row's last, which openpyxl visits one by one


def read_workbook(path: Path, options: Options) -> Cells:
    """The cells of one sheet. A formula gives the value that was saved with it."""
    with _opened(path, data_only=True) as sheets:
        with parsing("an xlsx workbook"):
            title = options.sheet or _first_table(sheets)
        title = find_name(title, list(sheets), "sheet")
        grid = _grid(sheets[title])
    unsaved = set()
    if blanks := {(r, c) for r, row in grid.items() for c, cell in row.items() if cell[0] is None}:
        # Only a second pass can tell a styled blank from a formula that was never worked out.
        with _opened(path, data_only=False) as sheets:
            formulas = _grid(sheets[title])
        for r, c in blanks:
            if formula := formulas[r][c][0]:
                grid[r][c] = getattr(formula, "text", formula), "General"
                unsaved.add((r, c))
            else:
                del grid[r][c]

    places = sorted({place for row in grid.values() for place in row})
    filled = [number for number, row in grid.items() if row]
    require_room_to_build((len(filled), len(places)), "The used part of the sheet")
    top = [
        [_text(grid.get(number, {}).get(place, _EMPTY)[0]) or "" for place in places]
        for number in range(filled[0] + SAMPLE_ROWS + (options.header or 0) if filled else 0)
    ]
    start, named = find_header(top, options.header, "row")
    rows = np.array([number for number in filled if number >= start + named], np.int64)

    def column(place: int, numbers: Indices) -> list[Cell]:
        return [grid[number].get(place, _EMPTY) for number in numbers.tolist()]

    texts = [
        [_text(value, options.decimal) for value, _ in column(place, rows)] for place in places
    ]
    columns = [pa.chunked_array([text], pa.string()) for text in texts]
    cells, used = assemble(columns, top[start] if named else None, rows + 1, "row")
    where = {name: places[at] for name, at in zip(cells.table.column_names, used, strict=True)}
    cells.sheet = {name: column(place, cells.rows - 1) for name, place in where.items()}
    cells.has_blank_column = bool(used) and places[used[-1]] >= len(used)
    counts = Counter(place for number, place in unsaved if number >= start + named)
    cells.unused = {n: UNSAVED for n, place in where.items() if 2 * counts[place] > len(rows)}
    cells.unsaved = {name for name, place in where.items() if counts[place]}
    cells.notes += skipped_note(top, start, "row")
    if unsaved:
        cells.notes.append(
            f"{counted(len(unsaved), 'formula')} with no saved value read as text. Open and save "
            "the workbook in a spreadsheet to have them worked out."
        )
    if len(sheets) > 1 and not options.sheet:
        cells.notes.append(f"Sheet {quoted(title)} was read; --sheet chooses another.")
    return cells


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


def _first_table(sheets: dict[str, Any]) -> str:
    """The first visible sheet that is not dwarfed by another, as a page of notes would be."""
    sizes = {}
    for title, sheet in sheets.items():
        sheet.reset_dimensions()
        top = islice(sheet.values, 50) if sheet.sheet_state == "visible" else ()
        sizes[title] = sum(value is not None for row in top for value in row)
    return next(title for title, size in sizes.items() if 4 * size >= max(sizes.values()))


@contextmanager
def _opened(path: Path, *, data_only: bool) -> Iterator[dict[str, Any]]:
    with path.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl warns of every style and extension that it skips
        with parsing("an xlsx workbook"):
            size = unzipped_size(stream)
            require_memory(CpuBackend(), 4 * size, "The workbook", "Save it as CSV or Parquet.")
            book = openpyxl.load_workbook(stream, read_only=True, data_only=data_only)
        yield {sheet.title: sheet for sheet in book.worksheets}


def _grid(sheet: Any) -> dict[int, dict[int, Cell]]:
    """The cells that the file holds, by row and column from 0. Blank results are left out."""
    stated, grid, held, passed = sheet.max_row or 0, {}, 0, 0
    sheet.reset_dimensions()  # Some programs state the wrong size.
    with parsing("an xlsx workbook"):
        for number, row in enumerate(track(sheet.iter_rows(), stated, "Reading")):
            if cells := {
                place: (_decoded(cell.value), cell.number_format)
                for place, cell in enumerate(row)
                if cell is not EMPTY_CELL and cell.data_type != "str"
            }:
                grid[number] = cells
            held, passed = held + len(cells), passed + len(row)
            if passed > _MOST_GAPS + 100 * held or number >= _MAX_ROWS:
                raise ValueError("its few cells lie too far apart. Delete the stray ones.")
    return grid


def _decoded(value: Any) -> Any:
    """Excel stores a control character as _x000D_, and a "_" that could start that as _x005F_."""
    if not isinstance(value, str) or "_x" not in value:
        return value
    return re.sub("_x(00[01][0-9A-F]|005F)_", lambda code: chr(int(code[1], 16)), value)


def _text(value: Any, decimal: str | None = None) -> str | None:
    if isinstance(value, float) and decimal:
        return str(value).replace(".", decimal)
    return None if value is None else str(value)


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

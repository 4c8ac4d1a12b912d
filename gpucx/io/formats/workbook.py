"""The table in an xlsx, xls, xlsb or ods workbook, through calamine."""

import datetime
import re
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from gpucx._utils.memory import require_memory_to_build
from gpucx._utils.text import find_name, pluralize, quoted
from gpucx.backends import CpuBackend
from gpucx.backends.arrays import require_memory
from gpucx.backends.protocol import Indices
from gpucx.io.cells import UNSAVED, Options, RawTable, parsing, unzipped_size
from gpucx.io.formats import sheet_xml
from gpucx.io.formats.header import SAMPLE_ROWS, find_header, header_notes, read_header
from gpucx.io.formats.layout import assemble, blank_note
from gpucx.io.formats.sheet_xml import UNSAVED_MARK, Span

_JUDGED_ROWS = 50  # of each sheet, to choose among them
_CELL_BYTES = 32  # that calamine takes for each cell of a range
_CODEBOOK = re.compile(r"(?i)code[ _-]?book|dictionary|^(legend|meta ?data|read ?me|variables)$")
_CODEBOOK_HEADER = re.compile(
    r"(?i)'(variable|column|attribute|feature|field)( ?name)?'.*'(description|meaning|definition)'"
)


class _Unsaved(str):
    """The text of a formula that has no saved value."""


class _Sheet(NamedTuple):
    """The rows and columns that hold something, and where they stand, from 0.

    One blank column stands for each run of them.
    """

    values: NDArray[np.object_]
    rows: Indices
    columns: Indices
    merged: list[Span]

    def filled_in(self, first: int = 0) -> NDArray[np.object_]:
        """The values, with those of merged cells from the `first` row on all over their spans."""
        values = self.values.copy()
        for (top, left), (bottom, right) in self.merged:
            rows = slice(*np.searchsorted(self.rows, [top, bottom + 1]))
            columns = slice(*np.searchsorted(self.columns, [left, right + 1]))
            span = self.values[rows, columns]
            if top >= first and span.size > 1 and span[0, 0] is not None:
                # A title or a footnote has its row to itself, and is no value of those columns.
                alone = sum(value is not None for value in self.values[rows.start]) == 1
                if not (alone and span.shape[1] > 1):
                    values[rows, columns] = span[0, 0]
        # A column that is merged into its neighbour in every row would be a copy of it.
        values[:, (self.values == None).all(axis=0)] = None  # noqa: E711 (cell by cell)
        return values

    def top(self, values: NDArray[np.object_], count: int) -> list[list[str]]:
        """The first rows as text, blank ones too, up to this many after the first filled one."""
        grid: list[list[str]] = [[]] * min(self.rows[0] + count, self.rows[-1] + 1)
        for number, row in zip(self.rows[self.rows < len(grid)], values, strict=False):
            grid[number] = [_text(value) or "" for value in row]
        return grid


class _Workbook:
    """The sheets of a file, each checked against the memory budget before it is allocated."""

    def __init__(self, content: bytes) -> None:
        self._packings: dict[str, sheet_xml.Packing] = {}
        self._ods_merged: dict[str, list[Span]] | None = None
        self._loaded: dict[str, CalamineSheet] = {}
        copy = None
        if content.startswith(b"PK"):
            with ZipFile(BytesIO(content)) as archive:
                _require_bytes(4 * unzipped_size(archive))
                if "content.xml" in archive.namelist():
                    self._ods_merged, area = sheet_xml.survey_ods(archive)
                    _require_bytes(_CELL_BYTES * area)
                else:
                    copy, self._packings = sheet_xml.prepare_xlsx(archive)
        # Given bytes, calamine goes by what they are, and not by the name's extension.
        self._book = CalamineWorkbook.from_filelike(copy or BytesIO(content))
        sheets = [one for one in self._book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
        self.titles = [one.name for one in sheets]
        self.visible = [one.name for one in sheets if one.visible == SheetVisibleEnum.Visible]

    def read(self, title: str, height: int | None = None) -> _Sheet:
        """A sheet, or its first rows."""
        if packing := self._packings.get(title):
            _require_bytes(_CELL_BYTES * len(packing.rows) * len(packing.columns))
        if title not in self._loaded:
            merged = self._ods_merged is None
            self._loaded[title] = self._book.get_sheet_by_name(title, load_merged_cells=merged)
        sheet = self._loaded[title]
        shape = min(sheet.height, height or sheet.height), sheet.width
        require_memory_to_build(shape, "The used part of the sheet")
        cells = sheet.to_python(nrows=height, preserve_errors=True, empty_as_none=True)
        values = np.frompyfunc(_value, 1, 1)(np.array(cells, object).reshape(shape))
        filled = values != None  # noqa: E711 (cell by cell)
        rows, columns = (np.flatnonzero(filled.any(axis)) for axis in (1, 0))
        values = values[np.ix_(rows, columns)]
        top, left = sheet.start or (0, 0)
        rows, columns = top + rows, left + columns
        if packing:
            rows, columns = packing.rows[rows], packing.columns[columns]
        gaps = np.flatnonzero(np.diff(columns, prepend=-1) > 1)
        return _Sheet(
            np.insert(values, gaps, np.array(None), axis=1),
            rows,
            np.insert(columns, gaps, columns[gaps] - 1),
            sheet.merged_cell_ranges if self._ods_merged is None else self._ods_merged[title],
        )


def read_workbook(path: Path, options: Options) -> RawTable:
    """The cells of one sheet. A formula gives the value that was saved with it."""
    with parsing("a workbook", "It may be damaged, need a password, or be text under this name."):
        book = _Workbook(content := path.read_bytes())
        chosen = options.sheet or _first_table(book)
    title = find_name(chosen, book.titles, "sheet")
    with parsing("a workbook"):
        sheet = book.read(title)
    if not sheet.values.size:
        raise ValueError(f"Its sheet {quoted(title)} is empty.")

    sampled = SAMPLE_ROWS + (options.header or 0)
    start, named = find_header(sheet.top(sheet.values, sampled), options.header, "row")
    top = sheet.top(sheet.filled_in(), sampled)
    header = read_header(top, start, named, given=bool(options.header))
    values = sheet.filled_in(header.end)
    body = sheet.rows >= header.end
    texts = [[_text(value, options.decimal) for value in column] for column in values[body].T]
    columns = [pa.chunked_array([text], pa.string()) for text in texts]
    cells, used = assemble(columns, header.titles, sheet.rows[body] + 1, "row")
    names = cells.table.column_names
    values = values[np.ix_(np.searchsorted(sheet.rows, cells.rows - 1), np.array(used, int))]
    cells.sheet = dict(zip(names, values.T, strict=True))
    places = dict(zip(sheet.columns[used].tolist(), names, strict=True))
    cells.number_formats = partial(sheet_xml.number_formats, content, title, places)
    cells.notes += header_notes(top, header, "row") + blank_note(cells, header.end)
    _set_unsaved_aside(cells, values)
    if len(book.titles) > 1 and not options.sheet:
        cells.guess = f"Sheet {quoted(title)} was read; --sheet chooses another."
        cells.notes.append(cells.guess)
    return cells


def _first_table(book: _Workbook) -> str:
    """The first visible sheet that is no codebook, nor dwarfed by another as notes would be."""
    if len(titles := book.visible or book.titles) == 1:
        return titles[0]
    tops = {title: book.read(title, _JUDGED_ROWS).values for title in titles}
    sizes = {title: sum(value is not None for value in top.flat) for title, top in tops.items()}
    tables = {title: tops[title] for title in titles if 4 * sizes[title] >= max(sizes.values())}
    return min(tables, key=lambda title: _is_codebook(title, tables))


def _is_codebook(title: str, tops: dict[str, NDArray[np.object_]]) -> bool:
    """By its title and text, its header, or because a column lists the names of another sheet's."""
    own = tops[title]
    is_text = [isinstance(value, str) for value in own.flat if value is not None]
    if _CODEBOOK.search(title) and sum(is_text) > 0.75 * len(is_text):
        return True
    if any(_CODEBOOK_HEADER.search(str(list(row))) for row in own[:3]):
        return True
    lists = [_words(column) for column in own.T[:3]]
    headers = [{*_words(row)} for other in tops.keys() - {title} for row in tops[other][:3]]
    return any(
        len(words) == len({*words}) and len(names & {*words}) > max(2, len(names) / 2)
        for words in lists
        for names in headers
    )


def _words(values: NDArray[np.object_]) -> list[str]:
    return [value.strip().casefold() for value in values if isinstance(value, str)]


def _set_unsaved_aside(cells: RawTable, values: NDArray[np.object_]) -> None:
    """Name the formulas with no saved value, and leave out the columns that are mostly those."""
    counts = [list(map(type, column)).count(_Unsaved) for column in values.T]
    for name, count in zip(cells.table.column_names, counts, strict=True):
        if count:
            cells.unsaved.add(name)
        if 2 * count > len(values):
            cells.unused[name] = UNSAVED
    if total := sum(counts):
        cells.notes.append(
            f"{pluralize(total, 'formula')} with no saved value read as text. Open and save the "
            "workbook in a spreadsheet to have them worked out."
        )


def _require_bytes(size: int) -> None:
    cure = "Delete any stray cells in its sheets, or save it as CSV or Parquet."
    require_memory(CpuBackend(), size, "The workbook", cure)


def _value(cell: Any) -> Any:
    """A cell in one type for its kind, whichever format it came from."""
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < 1e16 else cell
    if type(cell) is str:
        return _Unsaved(cell[1:]) if cell.startswith(UNSAVED_MARK) else cell or None
    if type(cell) is datetime.date:  # which calamine makes of any time at midnight
        return datetime.datetime.combine(cell, datetime.time())
    return cell.value if isinstance(cell, CellError) else cell


def _text(value: Any, decimal: str | None = None) -> str | None:
    if isinstance(value, float) and decimal:
        return str(value).replace(".", decimal)
    return None if value is None else str(value)

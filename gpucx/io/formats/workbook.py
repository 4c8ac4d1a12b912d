"""Reading the table in an xlsx, xls, xlsb or ods workbook, through calamine.

The cells are turned into text, so that the header and the column types are inferred as for a CSV
file. Their typed values are kept too, for writing a workbook back. A *codebook* is a sheet that
describes the columns of another, and so is not the data.
"""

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
from gpucx.backends.types import Flags, Indices
from gpucx.io.cells import UNSAVED_FORMULAS, Options, RawTable
from gpucx.io.files import parsing_as, unzipped_size
from gpucx.io.formats import sheet_xml
from gpucx.io.formats.header import find_header, header_notes, read_header
from gpucx.io.formats.layout import blank_row_notes, table_from_grid
from gpucx.io.formats.sheet_xml import UNSAVED_FORMULA_PREFIX, CellRange
from gpucx.io.settings import ReadSettings

Values = NDArray[np.object_]  # with None for an empty cell

_CALAMINE_BYTES_PER_CELL = 32
_CODEBOOK_TITLE = re.compile(
    r"(?i)code[ _-]?book|dictionary|^(legend|meta ?data|read ?me|variables)$"
)
_CODEBOOK_HEADER = re.compile(  # matched against the row printed as a list
    r"(?i)'(variable|column|attribute|feature|field)( ?name)?'.*'(description|meaning|definition)'"
)


class _UnsavedFormula(str):
    """The text of a formula that has no saved value."""


class _Sheet(NamedTuple):
    """A sheet without its blank rows, and with each run of blank columns shortened to one."""

    values: Values
    rows: Indices  # the index in the whole sheet of each row of `values`
    columns: Indices  # likewise
    merged: list[CellRange]

    def fill_merged(self, first_row: int = 0) -> Values:
        """The values, with each merged cell from `first_row` down repeated over its range."""
        values = self.values.copy()
        for (top, left), (bottom, right) in self.merged:
            rows = slice(*np.searchsorted(self.rows, [top, bottom + 1]))
            columns = slice(*np.searchsorted(self.columns, [left, right + 1]))
            area = self.values[rows, columns]
            if top >= first_row and area.size > 1 and area[0, 0] is not None:
                is_alone_in_row = _is_filled(self.values[rows.start]).sum() == 1
                is_title_or_footnote = is_alone_in_row and area.shape[1] > 1
                if not is_title_or_footnote:
                    values[rows, columns] = area[0, 0]
        # A column that is merged into its neighbour in every row would become a copy of it.
        values[:, ~_is_filled(self.values).any(axis=0)] = None
        return values

    def head_as_text(self, values: Values, n_rows: int) -> list[list[str]]:
        """The top of the sheet, blank rows included, to `n_rows` after its first non-blank row."""
        grid: list[list[str]] = [[]] * min(self.rows[0] + n_rows, self.rows[-1] + 1)
        for index, row in zip(self.rows[self.rows < len(grid)], values, strict=False):
            grid[index] = [_to_text(value) or "" for value in row]
        return grid


class _Workbook:
    """Loads a file's sheets, checking each against the memory budget before calamine allocates."""

    def __init__(self, content: bytes) -> None:
        self._original_indices: dict[str, sheet_xml.OriginalIndices] = {}
        self._ods_merged: dict[str, list[CellRange]] | None = None
        self._loaded: dict[str, CalamineSheet] = {}
        rewritten = None
        if content.startswith(b"PK"):  # a zip archive: any format but xls
            with ZipFile(BytesIO(content)) as archive:
                _require_bytes(4 * unzipped_size(archive))
                if "content.xml" in archive.namelist():
                    self._ods_merged, n_cells = sheet_xml.scan_ods(archive)
                    _require_bytes(_CALAMINE_BYTES_PER_CELL * n_cells)
                else:
                    rewritten, self._original_indices = sheet_xml.rewrite_xlsx(archive)
        # Given bytes, calamine detects the format itself, so a wrong extension does no harm.
        self._calamine = CalamineWorkbook.from_filelike(rewritten or BytesIO(content))
        sheets = [s for s in self._calamine.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        self.titles = [sheet.name for sheet in sheets]
        self.visible_titles = [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible]

    def read(self, title: str, max_rows: int | None = None) -> _Sheet:
        original = self._original_indices.get(title)  # None unless `rewrite_xlsx` compacted it
        if original:
            _require_bytes(_CALAMINE_BYTES_PER_CELL * len(original.rows) * len(original.columns))
        if title not in self._loaded:
            self._loaded[title] = self._calamine.get_sheet_by_name(
                title, load_merged_cells=self._ods_merged is None
            )
        sheet = self._loaded[title]
        shape = min(sheet.height, max_rows or sheet.height), sheet.width
        require_memory_to_build(shape, "The used part of the sheet")
        cells = sheet.to_python(nrows=max_rows, preserve_errors=True, empty_as_none=True)
        values = np.frompyfunc(_normalise, 1, 1)(np.array(cells, object).reshape(shape))

        # Drop blank rows and columns, and find where the others stand in the user's sheet.
        is_filled = _is_filled(values)
        rows = np.flatnonzero(is_filled.any(axis=1))
        columns = np.flatnonzero(is_filled.any(axis=0))
        values = values[np.ix_(rows, columns)]
        top, left = sheet.start or (0, 0)
        rows, columns = top + rows, left + columns
        if original:
            rows, columns = original.rows[rows], original.columns[columns]
        # Put back one blank column for each gap, since it may separate the data from a summary.
        after_gap = np.flatnonzero(np.diff(columns, prepend=-1) > 1)
        return _Sheet(
            np.insert(values, after_gap, np.array(None), axis=1),
            rows,
            np.insert(columns, after_gap, columns[after_gap] - 1),
            sheet.merged_cell_ranges if self._ods_merged is None else self._ods_merged[title],
        )


def read_workbook(path: Path, options: Options) -> RawTable:
    """The cells of one sheet. A formula gives the value that was saved with it."""
    with parsing_as("a workbook", "It may be damaged, need a password, or be text or HTML."):
        content = path.read_bytes()
        workbook = _Workbook(content)
        title = options.sheet or _choose_sheet(workbook, options.settings)
    title = find_name(title, workbook.titles, "sheet")
    with parsing_as("a workbook"):
        sheet = workbook.read(title)
    if not sheet.values.size:
        raise ValueError(f"Its sheet {quoted(title)} is empty.")

    # Merged cells stay unfilled while the header is located, or a title would look like one.
    n_sampled = options.settings.layout_sample_rows + (options.header or 0)
    start, has_header = find_header(sheet.head_as_text(sheet.values, n_sampled), "row", options)
    head = sheet.head_as_text(sheet.fill_merged(), n_sampled)
    header = read_header(head, start, has_header, options)

    # Build the table of text.
    values = sheet.fill_merged(header.end)
    in_body = sheet.rows >= header.end
    texts = [[_to_text(value, options.decimal) for value in column] for column in values[in_body].T]
    columns = [pa.chunked_array([text], pa.string()) for text in texts]
    row_numbers = sheet.rows[in_body] + 1
    raw, kept = table_from_grid(columns, header.titles, row_numbers, "row", options.settings)

    # Keep the typed values and the number formats of the same cells.
    kept_rows = np.searchsorted(sheet.rows, raw.row_numbers - 1)
    values = values[np.ix_(kept_rows, np.array(kept, int))]
    raw.sheet_values = dict(zip(raw.names, values.T, strict=True))
    name_by_column = dict(zip(sheet.columns[kept].tolist(), raw.names, strict=True))
    raw.read_number_formats = partial(sheet_xml.read_number_formats, content, title, name_by_column)
    raw.notes += header_notes(head, header, "row") + blank_row_notes(raw, header.end)
    _report_unsaved_formulas(raw, values)
    if len(workbook.titles) > 1 and not options.sheet:
        raw.sheet_note = f"Sheet {quoted(title)} was read; --sheet chooses another."
        raw.notes.append(raw.sheet_note)
    return raw


def _choose_sheet(workbook: _Workbook, settings: ReadSettings) -> str:
    """The first visible sheet that is not much smaller than another, preferring non-codebooks."""
    titles = workbook.visible_titles or workbook.titles
    if len(titles) == 1:
        return titles[0]
    heads = {title: workbook.read(title, settings.sheet_sample_rows).values for title in titles}
    sizes = {title: _is_filled(head).sum() for title, head in heads.items()}
    min_size = settings.min_sheet_size_share * max(sizes.values())
    heads = {title: head for title, head in heads.items() if sizes[title] >= min_size}
    return min(heads, key=lambda title: _is_codebook(title, heads, settings))


def _is_codebook(title: str, heads: dict[str, Values], settings: ReadSettings) -> bool:
    """Whether a sheet describes another's columns. `heads` holds each sheet's first rows."""
    head = heads[title]
    is_text = [isinstance(value, str) for value in head.flat if value is not None]
    is_mostly_text = sum(is_text) > settings.min_codebook_text_share * len(is_text)
    if is_mostly_text and _CODEBOOK_TITLE.search(title):
        return True
    if any(_CODEBOOK_HEADER.search(str(list(row))) for row in head[:3]):
        return True
    # A codebook has a column that lists most of the names in another sheet's header, once each.
    columns = [set(words) for words in map(_words, head.T[:3]) if len(set(words)) == len(words)]
    headers = [set(_words(row)) for other in heads.keys() - {title} for row in heads[other][:3]]
    return any(
        len(header & column) > max(2, len(header) / 2) for column in columns for header in headers
    )


def _words(values: Values) -> list[str]:
    return [value.strip().casefold() for value in values if isinstance(value, str)]


def _report_unsaved_formulas(raw: RawTable, values: Values) -> None:
    """Note the formulas with no saved value, and leave out the columns that are mostly those."""
    counts = [list(map(type, column)).count(_UnsavedFormula) for column in values.T]
    for name, count in zip(raw.names, counts, strict=True):
        if count:
            raw.unsaved_formulas.add(name)
        if 2 * count > len(values):
            raw.unused[name] = UNSAVED_FORMULAS
    if any(counts):
        raw.notes.append(
            f"The workbook has {pluralize(sum(counts), 'formula')} with no saved value, read as "
            "text. To calculate the values, open and save it in a spreadsheet program."
        )


def _require_bytes(size: int) -> None:
    advice = "Delete any cells far outside its tables, or save it as CSV or Parquet."
    CpuBackend().require_memory(size, "The workbook", advice)


def _is_filled(values: Values) -> Flags:
    return values != None  # noqa: E711 (elementwise)


def _normalise(cell: Any) -> Any:
    """Give a cell the same Python type, whichever workbook format it came from."""
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < 1e16 else cell
    if type(cell) is str:
        if cell.startswith(UNSAVED_FORMULA_PREFIX):
            return _UnsavedFormula(cell[1:])
        return cell or None
    if type(cell) is datetime.date:  # calamine returns a date for any time at midnight
        return datetime.datetime.combine(cell, datetime.time())
    return cell.value if isinstance(cell, CellError) else cell


def _to_text(value: Any, decimal: str | None = None) -> str | None:
    """A cell as text. A float gets the user's decimal mark, since it will be parsed with it."""
    if isinstance(value, float) and decimal:
        return str(value).replace(".", decimal)
    return None if value is None else str(value)

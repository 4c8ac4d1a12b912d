"""Writing selected rows and columns of a file, plus new columns, without changing any cell."""

import csv
import gzip
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from io import TextIOWrapper
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucx._utils.text import pluralize, quoted
from gpucx.backends.arrays import batch_slices
from gpucx.backends.types import Flags, Indices
from gpucx.data.values.strings import as_text, is_text, matches
from gpucx.errors import warn_about_data
from gpucx.io.cells import Dialect, Options, RawTable, unique_names
from gpucx.io.files import compression, extension
from gpucx.io.formats.lines import read_lines
from gpucx.progress import track

_WRITABLE_TEXT = (".csv", ".tsv")
_WRITABLE = (*_WRITABLE_TEXT, ".parquet", ".xlsx")
_CLOSEST_WRITABLE = {
    **dict.fromkeys((".arrow", ".feather", ".parq"), ".parquet"),
    **dict.fromkeys((".ods", ".xls", ".xlsb"), ".xlsx"),
}
_CSV_BATCH_CELLS = 200_000
_ROW_GROUP_CELLS = 2**23
_MIN_ROW_GROUP_ROWS = 2**16
# A spreadsheet runs a CSV cell that starts like a formula, unless it is a number or only signs.
_FORMULA = r"(?s)\s*[-+=@].*"
_NUMBER_OR_SIGNS = r"\s*(?:[-+=@]+|[-+][\d.,]+(?:[eE][-+]?\d+)?%?)\s*"


@dataclass
class Extract:
    """Some rows of a file, without its `dropped` columns, with new ones `before` and `after`."""

    raw: RawTable
    indices: Indices  # of the rows to write
    dropped: Collection[str] = ()
    before: Mapping[str, Any] = field(default_factory=dict)
    after: Mapping[str, Any] = field(default_factory=dict)
    choices: Mapping[str, list[str]] = field(default_factory=dict)  # drop-down lists, in xlsx

    def __post_init__(self) -> None:
        if self.raw.matrix is not None:
            self.raw = self.raw.materialize(self.indices)
            self.indices = np.arange(len(self.indices))
        kept = [name for name in self.raw.names if name not in self.dropped]
        # The output formats cannot declare a target, so it goes last, where readers expect it.
        kept.sort(key=lambda name: name == self.raw.target)
        titles = [(self.raw.titles or {}).get(name, name) for name in kept]
        # If titles clash, it is the new column that is renamed.
        new_titles = unique_names([*titles, *self.before, *self.after])[len(kept) :]
        self._titles = [*new_titles[: len(self.before)], *titles, *new_titles[len(self.before) :]]
        # The name in `raw` of each output column, or None for a new column.
        self._sources = [*(None for _ in self.before), *kept, *(None for _ in self.after)]
        # A file without a header gets one only if its columns have changed.
        self._has_header = not self.raw.lacks_header or self._sources != self.raw.names

    def write(self, path: Path) -> None:
        """Save in the format that the path's extension names."""
        kept = self.raw.table.select(list(filter(None, self._sources))).take(self.indices)
        columns = [*_to_arrow(self.before), *kept.columns, *_to_arrow(self.after)]
        for name in sorted(self.raw.literal_question_mark.intersection(self._sources)):
            warn_about_data(
                f"Column {quoted(name)} has a category '?', which will count as a missing value "
                f"when {path.name} is read."
            )
        writers = {".parquet": self._write_parquet, ".xlsx": self._write_workbook}
        writers.get(extension(path), self._write_delimited)(columns, path)

    def _write_delimited(self, columns: list[pa.ChunkedArray], path: Path) -> None:
        dialect = self.raw.dialect or Dialect()
        delimiter = "\t" if extension(path) == ".tsv" else dialect.delimiter.strip() or ","
        titles, texts = self._to_safe_text(columns, path)
        for index, column in enumerate(columns):
            if dialect.decimal_marks == {","} and pa.types.is_floating(column.type):
                texts[index] = pc.replace_substring(texts[index], ".", ",")
        # Python 3.11's minimal quoting misses a carriage return inside a cell.
        quote_all = "\r" not in dialect.newline and any(
            pc.any(pc.match_substring(text, "\r")).as_py() for text in [titles, *texts]
        )
        with _open_for_writing(path, dialect.encoding) as stream:
            quoting: Any = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
            writer = csv.writer(
                stream, delimiter=delimiter, lineterminator=dialect.newline, quoting=quoting
            )
            if self._has_header:
                writer.writerow(titles.to_pylist())
            batches = batch_slices(len(self.indices), _CSV_BATCH_CELLS // len(columns))
            for batch in track(batches, len(batches), "Writing"):
                writer.writerows(zip(*[text[batch].to_numpy() for text in texts], strict=True))

    def _to_safe_text(
        self, columns: list[pa.ChunkedArray], path: Path
    ) -> tuple[pa.ChunkedArray, list[pa.ChunkedArray]]:
        """The titles and the columns as text, escaped so that no spreadsheet runs them.

        Cells copied from a delimited file are left alone: the copy is no riskier than the original.
        """
        is_new_to_csv = np.array([not (name and self.raw.dialect) for name in self._sources])
        titles, n_escaped = _escape_formulas(pa.chunked_array([self._titles]), is_new_to_csv)
        texts = []
        for column, is_new in zip(columns, is_new_to_csv, strict=True):
            text = as_text(column)
            is_numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
            if is_new and not is_numeric:
                text, count = _escape_formulas(text)
                n_escaped += count
            texts.append(text)
        if n_escaped:
            warn_about_data(
                f"In {path.name}, an apostrophe was put before {pluralize(n_escaped, 'cell')} that "
                "a spreadsheet would run as a formula. Write xlsx or Parquet to avoid that."
            )
        return titles, texts

    def _write_parquet(self, columns: list[pa.ChunkedArray], path: Path) -> None:
        from pyarrow import parquet

        if self.raw.is_text_file or self.raw.sheet_values:
            columns = [_parse_if_lossless(c) for c in track(columns, len(columns), "Writing")]
        are_distinct = len(set(self._titles)) == len(self._titles)
        names = self._titles if are_distinct else unique_names(self._titles)
        table = pa.table(columns, names=names, metadata=self.raw.table.schema.metadata)
        group_rows = max(_MIN_ROW_GROUP_ROWS, _ROW_GROUP_CELLS // len(columns))
        batches = batch_slices(len(self.indices), group_rows)
        with parquet.ParquetWriter(path, table.schema) as writer:
            for batch in track(batches, len(batches), "Writing"):
                writer.write_table(table[batch])

    def _write_workbook(self, columns: list[pa.ChunkedArray], path: Path) -> None:
        from gpucx.io.formats.xlsx_writing import Cell, to_cell, write_workbook

        raw = self.raw
        number_formats = raw.read_number_formats()

        def to_cells(name: str | None, column: pa.ChunkedArray) -> Iterator[Cell]:
            if name and raw.sheet_values:
                row_numbers = raw.row_numbers[self.indices]
                formats = (number_formats.get((name, row), "General") for row in row_numbers)
                return zip(raw.sheet_values[name][self.indices], formats, strict=True)
            parse_numbers = raw.is_text_file and is_text(column)
            return (to_cell(cell.as_py(), parse_numbers=parse_numbers) for cell in column)

        header = [map(to_cell, self._titles)] if self._has_header else []
        body = zip(*map(to_cells, self._sources, columns), strict=True)
        choices = {self._titles.index(title): values for title, values in self.choices.items()}
        shape = len(header) + len(self.indices), len(columns)
        write_workbook(path, chain(header, body), shape, choices)


def default_extension(source: str | Path) -> str:
    """The default extension for output made from this file: the closest format, or else .csv."""
    path = Path(source)
    suffix = ".parquet" if path.is_dir() else extension(path)
    suffix = _CLOSEST_WRITABLE.get(suffix, suffix)
    if suffix not in _WRITABLE:
        suffix = ".csv"
    if compression(path) and suffix in _WRITABLE_TEXT:
        suffix += path.suffix.lower()
    return suffix


def related_path(path: Path, tag: str) -> Path:
    """The path for a related file, such as kept.removed.csv for kept.csv and "removed"."""
    return path.parent / f"{bare_name(path)}.{tag}{default_extension(path)}"


def bare_name(path: Path) -> str:
    """The file name without the extensions of its format and its compression."""
    return Path(path.stem).stem if compression(path) else path.stem


def check_formats(*paths: Path) -> None:
    """Refuse a path whose extension is not a format that `Extract` writes."""
    for path in paths:
        if extension(path) not in (_WRITABLE_TEXT if compression(path) else _WRITABLE):
            raise ValueError(
                f"The name {path} must end in .csv, .tsv, .csv.gz, .tsv.gz, .parquet or .xlsx."
            )


def copy_without_lines(source: str, line_numbers: Indices, path: Path, encoding: str) -> None:
    """Copy a text file, leaving out these lines, which count from 1."""
    dropped = set(line_numbers.tolist())
    lines = enumerate(read_lines(Path(source), Options(encoding=encoding)), 1)
    with _open_for_writing(path, encoding) as copy:
        copy.writelines(line for number, line in lines if number not in dropped)


def _to_arrow(columns: Mapping[str, Any]) -> list[pa.ChunkedArray]:
    return [pa.chunked_array([pa.array(values, from_pandas=True)]) for values in columns.values()]


def _open_for_writing(path: Path, encoding: str) -> IO[str]:
    codec = compression(path)
    if codec == "gzip":  # Arrow's gzip always uses the slowest level
        return gzip.open(path, "wt", compresslevel=6, encoding=encoding, newline="")
    file = path.open("wb")
    stream = pa.CompressedOutputStream(file, codec) if codec else file
    return TextIOWrapper(stream, encoding, newline="")


def _escape_formulas(
    text: pa.ChunkedArray, where: Flags | bool = True
) -> tuple[pa.ChunkedArray, int]:
    """Put an apostrophe before the cells that a spreadsheet would run, and count them."""
    is_formula = where & matches(text, _FORMULA) & ~matches(text, _NUMBER_OR_SIGNS)
    if is_formula.any():
        text = pc.if_else(is_formula, pc.replace_substring_regex(text, "(?s)^(.)", r"'\1"), text)
    return text, int(is_formula.sum())


def _parse_if_lossless(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert text to booleans, or to numbers if they print back as the same text."""
    if not is_text(column):
        return column
    with_nulls = pc.if_else(pc.equal(column, ""), None, column)
    n_booleans = matches(with_nulls, "(?i)true|false").sum()
    if n_booleans and n_booleans == len(column) - with_nulls.null_count:
        return with_nulls.cast(pa.bool_())
    for dtype in pa.int64(), pa.float64():
        try:
            numbers = column.cast(dtype)
        except pa.ArrowInvalid:
            continue
        if as_text(numbers).equals(pc.replace_substring_regex(column, r"\.0$", "")):
            return numbers
    return column

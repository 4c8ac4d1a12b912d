"""Writing some of a file's rows and columns, with every cell as it was."""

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
from gpucx.backends.arrays import spans
from gpucx.backends.protocol import Indices
from gpucx.data.values.strings import as_text, is_text, matches
from gpucx.errors import warn_about_data
from gpucx.io.cells import Dialect, RawTable, compression, extension, unique_names
from gpucx.io.formats.lines import read_lines
from gpucx.progress import track

_TEXT = (".csv", ".tsv")
_TABLES = (*_TEXT, ".parquet", ".xlsx")
_NEAREST = dict.fromkeys((".arrow", ".feather", ".parq"), ".parquet")
_NEAREST |= dict.fromkeys((".ods", ".xls", ".xlsb"), ".xlsx")
_BATCH_CELLS = 200_000
# A spreadsheet runs a CSV cell that starts like this, unless it is a mere number or signs.
_FORMULA, _INERT = r"(?s)\s*[-+=@].*", r"\s*(?:[-+=@]+|[-+][\d.,]+(?:[eE][-+]?\d+)?%?)\s*"


@dataclass
class Extract:
    """Some rows of a file, less some columns, with new columns before or after the rest."""

    cells: RawTable
    rows: Indices
    dropped: Collection[str] = ()
    before: Mapping[str, Any] = field(default_factory=dict)
    after: Mapping[str, Any] = field(default_factory=dict)
    choices: Mapping[str, list[str]] = field(default_factory=dict)  # a workbook's drop-down lists

    def __post_init__(self) -> None:
        if self.cells.matrix is not None:
            self.cells, self.rows = self.cells.in_one_table(self.rows), np.arange(len(self.rows))
        cells, every = self.cells, self.cells.table.column_names
        # These formats cannot declare a target, so it goes where readers look for it.
        names = sorted((n for n in every if n not in self.dropped), key=lambda n: n == cells.target)
        titles = [(cells.titles or {}).get(name, name) for name in names]
        added = unique_names([*titles, *self.before, *self.after])[len(names) :]
        self._titles = [*added[: len(self.before)], *titles, *added[len(self.before) :]]
        self._names = [*(None for _ in self.before), *names, *(None for _ in self.after)]
        self._has_header = cells.titles != {} or self._names != every

    def write(self, path: Path) -> None:
        """Save in the format that the path's extension names."""
        own = self.cells.table.select(list(filter(None, self._names))).take(self.rows).columns
        before, after = (
            [pa.chunked_array([pa.array(values, from_pandas=True)]) for values in added.values()]
            for added in (self.before, self.after)
        )
        for name in sorted(self.cells.questioning.intersection(self._names)):
            warn_about_data(
                f"In {path.name}, the value '?' of {quoted(name)} will read as missing."
            )
        writers = {".parquet": self._write_parquet, ".xlsx": self._write_workbook}
        writers.get(extension(path), self._write_delimited)([*before, *own, *after], path)

    def _write_delimited(self, columns: list[pa.ChunkedArray], path: Path) -> None:
        dialect = self.cells.dialect or Dialect()
        delimiter = "\t" if extension(path) == ".tsv" else dialect.delimiter.strip() or ","
        titles, texts = self._guarded(columns, path)
        for at, column in enumerate(columns):
            if dialect.marks == {","} and pa.types.is_floating(column.type):
                texts[at] = pc.replace_substring(texts[at], ".", ",")
        # Python 3.11's minimal quoting misses a carriage return inside a cell.
        hidden = "\r" not in dialect.newline and any(
            pc.any(pc.match_substring(column, "\r")).as_py()
            for column in [pa.array(titles), *texts]
        )
        with _create(path, dialect.encoding) as stream:
            quoting: Any = csv.QUOTE_ALL if hidden else csv.QUOTE_MINIMAL
            writer = csv.writer(
                stream, delimiter=delimiter, lineterminator=dialect.newline, quoting=quoting
            )
            if self._has_header:
                writer.writerow(titles)
            batches = spans(len(self.rows), _BATCH_CELLS // len(columns))
            for batch in track(batches, len(batches), "Writing"):
                cells = [column[batch].to_numpy() for column in texts]
                writer.writerows(zip(*cells, strict=True))

    def _guarded(self, columns: list[pa.ChunkedArray], path: Path) -> tuple[list[str], list]:
        """Titles and cells as text, with an apostrophe before any that would become a formula.

        What a delimited file already held is no more dangerous in the copy, and stays as it is.
        """
        foreign = np.array([not (name and self.cells.dialect) for name in self._names])
        wanted = [own and not _is_numeric(c.type) for own, c in zip(foreign, columns, strict=True)]
        texts, count = [], 0
        for column, guard in zip(
            [pa.chunked_array([self._titles]), *columns], [foreign, *wanted], strict=True
        ):
            text = as_text(column)
            if (
                np.any(guard)
                and (risky := guard & matches(text, _FORMULA) & ~matches(text, _INERT)).any()
            ):
                text = pc.if_else(risky, pc.replace_substring_regex(text, "(?s)^(.)", r"'\1"), text)
                count += int(risky.sum())
            texts.append(text)
        if count:
            warn_about_data(
                f"In {path.name}, an apostrophe was put before {pluralize(count, 'cell')} that a "
                "spreadsheet would run as a formula. Write xlsx or Parquet to keep them whole."
            )
        return texts[0].to_pylist(), texts[1:]

    def _write_parquet(self, columns: list[pa.ChunkedArray], path: Path) -> None:
        from pyarrow import parquet

        if self.cells.unit == "line" or self.cells.sheet:
            columns = [_typed(column) for column in track(columns, len(columns), "Writing")]
        distinct = len(set(self._titles)) == len(self._titles)
        names = self._titles if distinct else unique_names(self._titles)
        table = pa.table(columns, names=names, metadata=self.cells.table.schema.metadata)
        batches = spans(len(self.rows), max(2**16, 2**23 // len(columns)))
        with parquet.ParquetWriter(path, table.schema) as writer:
            for batch in track(batches, len(batches), "Writing"):
                writer.write_table(table[batch])

    def _write_workbook(self, columns: list[pa.ChunkedArray], path: Path) -> None:
        from gpucx.io.formats.xlsx_writing import Cell, cell_of, write_workbook

        sheet = self.cells.sheet
        formats = self.cells.number_formats()
        from_text = self.cells.unit == "line"

        def cells(name: str | None, column: pa.ChunkedArray) -> Iterator[Cell]:
            if name and sheet:
                styles = (formats.get((name, row), "General") for row in self.cells.rows[self.rows])
                return zip(sheet[name][self.rows], styles, strict=True)
            return (
                cell_of(cell.as_py(), from_text=from_text and is_text(column)) for cell in column
            )

        header = [[cell_of(title, from_text=False) for title in self._titles]] * self._has_header
        body = zip(*map(cells, self._names, columns), strict=True)
        choices = {self._titles.index(title): own for title, own in self.choices.items()}
        shape = len(header) + len(self.rows), len(columns)
        write_workbook(path, chain(header, body), shape, choices)


def usual_extension(source: str | Path) -> str:
    """The extension for a table made from this one: of its own kind if possible, else .csv."""
    path = Path(source)
    suffix = ".parquet" if path.is_dir() else _NEAREST.get(extension(path), extension(path))
    suffix = suffix if suffix in _TABLES else ".csv"
    return suffix + path.suffix.lower() if compression(path) and suffix in _TEXT else suffix


def companion(path: Path, word: str) -> Path:
    """A name beside this one: kept.removed.csv for kept.csv."""
    return path.parent / f"{bare_name(path)}.{word}{usual_extension(path)}"


def bare_name(path: Path) -> str:
    """A name without the extensions of its format and its compression."""
    return Path(path.stem).stem if compression(path) else path.stem


def check_formats(*paths: Path) -> None:
    """Refuse a name whose extension is not a format that `Extract` writes."""
    for path in paths:
        if extension(path) not in (_TEXT if compression(path) else _TABLES):
            raise ValueError(
                f"The name {path} must end in .csv, .tsv, .csv.gz, .tsv.gz, .parquet or .xlsx."
            )


def copy_without(source: str, lines: Indices, path: Path, encoding: str) -> None:
    """Copy a text file, less the lines with these numbers."""
    dropped = set(lines.tolist())
    numbered = enumerate(read_lines(Path(source), encoding), 1)
    with _create(path, encoding) as copy:
        copy.writelines(line for number, line in numbered if number not in dropped)


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _create(path: Path, encoding: str) -> IO[str]:
    if compression(path) == "gzip":  # Arrow's level is fixed at the slowest
        return gzip.open(path, "wt", compresslevel=6, encoding=encoding, newline="")
    stream = path.open("wb")
    codec = compression(path)
    return TextIOWrapper(
        pa.CompressedOutputStream(stream, codec) if codec else stream, encoding, newline=""
    )


def _typed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text as booleans, or as numbers if every cell would be written back the same."""
    if is_text(column):
        filled = pc.if_else(pc.equal(column, ""), None, column)
        if 0 < matches(filled, "(?i)true|false").sum() == len(filled) - filled.null_count:
            return filled.cast(pa.bool_())
    for kind in (pa.int64(), pa.float64()) if is_text(column) else ():
        try:
            numbers = column.cast(kind)
        except pa.ArrowInvalid:
            continue
        if as_text(numbers).equals(pc.replace_substring_regex(column, r"\.0$", "")):
            return numbers
    return column

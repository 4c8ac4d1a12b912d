"""Writing some of a file's rows and columns, with every cell as it was."""

import csv
import gzip
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from gpucx.backends.arrays import spans
from gpucx.backends.protocol import Indices
from gpucx.data.files.cells import (
    Cells,
    as_text,
    extension,
    is_gzipped,
    is_text,
    open_text,
    unique_names,
)
from gpucx.progress import track

TABLE_FORMATS = (".csv", ".tsv", ".parquet", ".xlsx")
_BATCH_CELLS = 200_000


@dataclass
class Extract:
    """Part of a file's cells, with new columns before or after them."""

    cells: Cells
    rows: Indices
    names: list[str]
    before: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    after: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def titles(self) -> list[str]:
        """The header, as it was written."""
        written = self.cells.titles or {}
        return [*self.before, *(written.get(name, name) for name in self.names), *self.after]

    def has_header(self) -> bool:
        """A file without a header stays so, unless its columns have changed places."""
        unmoved = self.names == self.cells.table.column_names and not self.before and not self.after
        return not (self.cells.titles == {} and unmoved)

    def columns(self) -> list[pa.ChunkedArray]:
        """The columns in order."""
        own = self.cells.table.select(self.names).take(self.rows).columns
        before, after = (
            [pa.chunked_array([pa.array(values, from_pandas=True)]) for values in added.values()]
            for added in (self.before, self.after)
        )
        return [*before, *own, *after]


def check_format(path: Path) -> None:
    """Refuse a name whose extension is not a format that `write_extract` writes."""
    suffix = extension(path)
    if suffix not in TABLE_FORMATS or (is_gzipped(path) and suffix not in (".csv", ".tsv")):
        raise ValueError(
            f"The name {path} must end in .csv, .tsv, .csv.gz, .tsv.gz, .parquet or .xlsx."
        )


def write_extract(extract: Extract, path: Path, suffix: str) -> None:
    """Write to `path` in the format that has this extension."""
    if suffix == ".parquet":
        _write_parquet(extract, path)
    elif suffix == ".xlsx":
        _write_workbook(extract, path)
    else:
        _write_delimited(extract, path, "\t" if suffix == ".tsv" else None)


def copy_without(source: Path, lines: Indices, path: Path, encoding: str) -> None:
    """Copy a text file that has a row to a line, less the lines with these numbers."""
    dropped = set(lines.tolist())
    with open_text(source, encoding) as old, _create(path, encoding) as new:
        new.writelines(line for number, line in enumerate(old, 1) if number not in dropped)


def _create(path: Path, encoding: str) -> IO[str]:
    if is_gzipped(path):
        return gzip.open(path, "wt", compresslevel=6, encoding=encoding, newline="")
    return path.open("w", encoding=encoding, newline="")


def _write_delimited(extract: Extract, path: Path, delimiter: str | None) -> None:
    dialect, columns = extract.cells.dialect, [as_text(column) for column in extract.columns()]
    with _create(path, dialect.encoding) as stream:
        writer = csv.writer(
            stream, delimiter=delimiter or dialect.delimiter, lineterminator=dialect.newline
        )
        if extract.has_header():
            writer.writerow(extract.titles())
        batches = spans(len(extract.rows), _BATCH_CELLS // len(columns))
        for batch in track(batches, len(batches), "Writing"):
            cells = [column[batch].to_numpy(zero_copy_only=False) for column in columns]
            writer.writerows(zip(*cells, strict=True))


def _write_parquet(extract: Extract, path: Path) -> None:
    from pyarrow import parquet

    columns = extract.columns()
    if extract.cells.unit == "line" or extract.cells.sheet:
        columns = [_typed(column) for column in columns]
    titles = extract.titles()
    names = titles if len(set(titles)) == len(titles) else unique_names(titles)
    metadata = extract.cells.table.schema.metadata
    parquet.write_table(pa.table(columns, names=names, metadata=metadata), path)


def _typed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text as numbers, if every cell would be written back the same."""
    for kind in (pa.int64(), pa.float64()) if is_text(column) else ():
        try:
            numbers = column.cast(kind)
        except pa.ArrowInvalid:
            continue
        if as_text(numbers).equals(pc.replace_substring_regex(column, r"\.0$", "")):
            return numbers
    return column


def _write_workbook(extract: Extract, path: Path) -> None:
    from gpucx.data.files.workbook import Cell, cell_of, write_workbook

    cells = extract.cells
    names = [*(None for _ in extract.before), *extract.names, *(None for _ in extract.after)]

    def values(name: str | None, column: pa.ChunkedArray) -> Iterator[Cell]:
        if name and cells.sheet:
            return (cells.sheet[name][row] for row in extract.rows)
        from_text = cells.unit == "line" and is_text(column)
        return (cell_of(value.as_py(), from_text=from_text) for value in column)

    header = [
        [cell_of(title, from_text=False) for title in extract.titles()]
    ] * extract.has_header()
    body = zip(*map(values, names, extract.columns()), strict=True)
    write_workbook(path, chain(header, body), (len(header) + len(extract.rows), len(names)))

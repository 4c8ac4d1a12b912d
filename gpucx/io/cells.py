"""A file's cells as they were written, before anything is made of them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpucx._utils.text import quoted
from gpucx.backends.arrays import spans
from gpucx.backends.protocol import Indices

_BLOCK_CELLS = 2**17
_CODECS = {
    ".br": "brotli",
    ".bz2": "bz2",
    ".gz": "gzip",
    ".gzip": "gzip",
    ".lz4": "lz4",
    ".zst": "zstd",
    ".zstd": "zstd",
}
NOT_INPUT, UNSAVED = "not an input", "formulas with no saved value"


@dataclass(frozen=True)
class Options:
    """What a user may say about a file. `read_table` describes each field."""

    target: str | None = None
    labels: str | None = None
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    nominal: Sequence[str] = ()
    missing: Sequence[str] = ()
    header: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    match_case: bool | None = None
    sheet: str | None = None
    encoding: str = "utf-8"


@dataclass(frozen=True)
class Dialect:
    """How a delimited file was saved, so that its rows can be saved the same way."""

    delimiter: str = ","
    newline: str = "\n"
    encoding: str = "utf-8"
    marks: set[str] = field(default_factory=set)  # the decimal ones, noted as columns are read


@dataclass
class RawTable:
    """What a reader returns: text where the format holds text, typed values where it does not."""

    table: pa.Table
    rows: Indices  # each row's number where the user would look for it, from 1
    unit: str = "row"  # what those numbers count
    titles: dict[str, str] | None = None  # header cells as written; empty if there is no header
    target: str | None = None
    numeric: set[str] = field(default_factory=set)  # as the format declares
    nominal: set[str] = field(default_factory=set)
    unused: dict[str, str] = field(default_factory=dict)  # and why, unless the user keeps them
    questioning: set[str] = field(default_factory=set)  # columns in which "?" is a value
    unsaved: set[str] = field(default_factory=set)  # columns with formulas but not their values
    sparse: bool = False  # whether a column that is absent is all zeros
    has_blank_column: bool = False  # that was dropped from before another
    dialect: Dialect | None = None  # of a delimited file
    sheet: dict[str, NDArray[np.object_]] | None = None  # a workbook's values, in their own types
    number_formats: Callable[[], dict[tuple[str, int], str]] = dict  # reads them by column and row
    matrix: NDArray | None = None  # a large file's columns x1, x2, ..., which come before `table`'s
    notes: list[str] = field(default_factory=list)
    guess: str = ""  # a note on a choice of the reader's, which any later complaint repeats

    def in_one_table(self, rows: Indices | None = None) -> "RawTable":
        """Some rows or all, with the columns of any `matrix` in `table` too."""
        table, numbers, matrix, sheet = self.table, self.rows, self.matrix, self.sheet
        if rows is not None:
            table, numbers = table.take(rows), numbers[rows]
            matrix = None if matrix is None else matrix[rows]
            sheet = sheet and {name: own[rows] for name, own in sheet.items()}
        if matrix is not None:
            columns = np.empty(matrix.shape[::-1], matrix.dtype)
            for part in spans(len(matrix), _BLOCK_CELLS // matrix.shape[1]):
                columns[:, part] = matrix[part].T
            names = unique_names([""] * len(columns) + table.column_names)
            table = pa.table([*columns, *table.columns], names=names)
        return replace(self, table=table, rows=numbers, matrix=None, sheet=sheet)

    def note_marks(self, marks: Iterable[str]) -> None:
        """Remember that some of its numbers have these decimal marks."""
        if self.dialect:
            self.dialect.marks.update(marks)

    @contextmanager
    def citing_guess(self) -> Iterator[None]:
        """End every complaint in this block with the reader's `guess`, which may be its cause."""
        try:
            yield
        except ValueError as error:
            if not self.guess:
                raise
            raise ValueError(f"{error} {self.guess}") from error

    def describe(self, name: str, position: int) -> str:
        """One cell, as the start of a message."""
        cell = quoted(self.table[name][position].as_py())
        return f"{self.unit.capitalize()} {self.rows[position]} has {cell} in column {quoted(name)}"


def numbered(table: pa.Table, **details: Any) -> RawTable:
    """The cells of a format that has no lines."""
    return RawTable(table, np.arange(1, table.num_rows + 1), **details)


def unique_names(titles: Sequence[str]) -> list[str]:
    """Column names: "x3" for a third column without one, "size (2)" for a second "size"."""
    names: dict[str, None] = {}
    seen: Counter[str] = Counter()
    for position, title in enumerate(titles, 1):
        name = base = " ".join(title.split()) or f"x{position}"
        while name in names:
            seen[base] += 1
            name = f"{base} ({seen[base] + 1})"
        names[name] = None
    return list(names)


def compression(path: Path) -> str | None:
    """Arrow's name for the compression that a file's name states, if any."""
    return _CODECS.get(path.suffix.lower())


def extension(path: Path) -> str:
    """The extension that names a file's format, in lower case."""
    return Path(path.stem if compression(path) else path.name).suffix.lower()


def signature(path: Path) -> bytes:
    """A file's first bytes."""
    with path.open("rb") as file:
        return file.read(8)


def unzipped_size(archive: ZipFile) -> int:
    """The bytes that a zip archive says it holds."""
    return sum(entry.file_size for entry in archive.infolist())


@contextmanager
def parsing(kind: str, cure: str = "") -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into one clear error."""
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        raise ValueError(
            f"It cannot be read as {kind}: {error}" + (f". {cure}" if cure else "")
        ) from error

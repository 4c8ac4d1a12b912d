"""What every format's reader takes, the user's `Options`, and what it returns, a `RawTable`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpucx._utils.text import quoted
from gpucx.backends.arrays import batch_slices
from gpucx.backends.types import Indices
from gpucx.io.settings import ReadSettings

# Reasons for leaving a column out, as they appear in the JSON output.
NOT_INPUT = "not an input"  # the file marks it as not a feature, or it lies outside the table
NESTED = "nested"  # it holds lists or records
UNSAVED_FORMULAS = "formulas with no saved value"

_TRANSPOSE_BLOCK_CELLS = 2**17  # a block this small is transposed within the processor's cache


@dataclass(frozen=True)
class Options:
    """How to read a file. `read_table` documents the fields that users can set."""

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
    settings: ReadSettings = field(default_factory=ReadSettings)


@dataclass(frozen=True)
class Dialect:
    """How a delimited file was saved, so that its rows can be saved the same way."""

    delimiter: str = ","
    newline: str = "\n"
    encoding: str = "utf-8"
    decimal_marks: set[str] = field(default_factory=set)  # filled in as numbers are parsed


@dataclass
class RawTable:
    """A file's cells as they were written: strings, unless the format stores types."""

    table: pa.Table
    row_numbers: Indices  # the number of each row as the user's editor shows it, from 1
    unit: str = "row"  # what those numbers count: "line" in a text file
    # Column name -> header cell. Empty if the file has no header, None if the format has none.
    titles: dict[str, str] | None = None
    notes: list[str] = field(default_factory=list)  # for the user, on how the file was read

    # What the file declares about its columns.
    target: str | None = None
    numeric: set[str] = field(default_factory=set)
    nominal: set[str] = field(default_factory=set)
    unused: dict[str, str] = field(default_factory=dict)  # name -> reason; --keep overrides it

    # Particular to some formats.
    dialect: Dialect | None = None  # delimited text
    dropped_blank_column: bool = False  # whether dropping one has shifted later columns
    literal_question_mark: set[str] = field(default_factory=set)  # ARFF: "?" is a category there
    sparse: bool = False  # LIBSVM: an absent column is all zeros
    matrix: NDArray | None = None  # a memory-mapped .npy: columns x1, x2, ..., before `table`'s

    # Workbooks.
    sheet_values: dict[str, NDArray[np.object_]] | None = None  # by column, with their types
    read_number_formats: Callable[[], dict[tuple[str, int], str]] = dict  # by column and row
    unsaved_formulas: set[str] = field(default_factory=set)  # the columns that have any
    sheet_note: str = ""  # names the sheet, if the reader chose among several

    @property
    def names(self) -> list[str]:
        """The names of `table`'s columns."""
        return self.table.column_names

    @property
    def is_text_file(self) -> bool:
        return self.unit == "line"

    @property
    def lacks_header(self) -> bool:
        """Whether the format allows a header row, and this file has none."""
        return self.titles == {}

    def materialize(self, indices: Indices | None = None) -> "RawTable":
        """These rows (or all), with any memory-mapped `matrix` copied into columns of `table`."""
        raw = self
        if indices is not None:
            raw = replace(
                self,
                table=self.table.take(indices),
                row_numbers=self.row_numbers[indices],
                matrix=None if self.matrix is None else self.matrix[indices],
                sheet_values=self._sheet_values_at(indices),
            )
        if raw.matrix is None:
            return raw
        columns = np.empty(raw.matrix.shape[::-1], raw.matrix.dtype)
        for block in batch_slices(len(raw.matrix), _TRANSPOSE_BLOCK_CELLS // len(columns)):
            columns[:, block] = raw.matrix[block].T
        names = unique_names([""] * len(columns) + raw.names)
        table = pa.table([*columns, *raw.table.columns], names=names)
        return replace(raw, table=table, matrix=None)

    def subset(self, indices: Indices) -> "RawTable":
        """A table of only these rows, which must be ascending, that shares this one's notes.

        A memory-mapped `matrix` is not cut, since that would copy it. So a caller that needs its
        rows must index it, or use `materialize`.
        """
        if len(indices) == len(self.row_numbers):
            return self
        keep = np.zeros(len(self.row_numbers), bool)
        keep[indices] = True
        values = self._sheet_values_at(indices)
        return replace(
            self,
            table=self.table.filter(keep),
            row_numbers=self.row_numbers[indices],
            sheet_values=values,
        )

    def _sheet_values_at(self, indices: Indices) -> dict[str, NDArray[np.object_]] | None:
        values = self.sheet_values
        return values and {name: column[indices] for name, column in values.items()}

    def record_decimal_marks(self, marks: Iterable[str]) -> None:
        """Remember the file's decimal marks, so that numbers added on writing can match them."""
        if self.dialect:
            self.dialect.decimal_marks.update(marks)

    @contextmanager
    def errors_naming_sheet(self) -> Iterator[None]:
        """Add `sheet_note` to any ValueError from this block, as the sheet may be the wrong one."""
        try:
            yield
        except ValueError as error:
            if not self.sheet_note:
                raise
            raise ValueError(f"{error} {self.sheet_note}") from error

    def describe_row(self, index: int) -> str:
        """The start of a message, such as "Line 7"."""
        return f"{self.unit.capitalize()} {self.row_numbers[index]}"

    def describe_cell(self, name: str, index: int) -> str:
        """The start of a message, such as "Line 7 has 'big' in column 'size'"."""
        cell = self.table[name][index].as_py()
        return f"{self.describe_row(index)} has {quoted(cell)} in column {quoted(name)}"


def with_row_numbers(table: pa.Table, **fields: Any) -> RawTable:
    """A `RawTable` with rows numbered 1, 2, 3, ..., for a format that has no line numbers."""
    return RawTable(table, np.arange(1, table.num_rows + 1), **fields)


def unique_names(titles: Sequence[str]) -> list[str]:
    """Distinct column names: "x3" for an untitled third column, "size (2)" for a second "size"."""
    names: dict[str, None] = {}  # an ordered set
    repeats: Counter[str] = Counter()
    for number, title in enumerate(titles, 1):
        name = base = " ".join(title.split()) or f"x{number}"
        while name in names:
            repeats[base] += 1
            name = f"{base} ({repeats[base] + 1})"
        names[name] = None
    return list(names)


def default_names(n_columns: int) -> list[str]:
    """The names x1, x2, ... of columns without a header."""
    return unique_names([""] * n_columns)

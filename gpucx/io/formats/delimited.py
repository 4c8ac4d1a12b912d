"""CSV, TSV and tables parted by spaces: which records are the header, comments and rows."""

import codecs
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from gpucx._utils.text import pluralize, quoted
from gpucx.io.cells import Dialect, Options, RawTable
from gpucx.io.formats.header import (
    SAMPLE_ROWS,
    find_header,
    header_notes,
    looks_like_units,
    read_header,
)
from gpucx.io.formats.layout import (
    assemble,
    blank_note,
    fits_numbers,
    looks_like_number,
    usual_width,
)
from gpucx.io.formats.lines import read_lines
from gpucx.io.formats.records import Records
from gpucx.io.formats.sniffing import SPACES, choose_delimiter

_JUDGED_ROWS = 30  # to find the columns of numbers


def read_delimited(path: Path, options: Options) -> RawTable:
    """Every cell of a delimited file, as text."""
    skipped = (options.header or 1) - 1
    preamble = takewhile(lambda line: line[0] == "#", read_lines(path, options.encoding))
    sampled = SAMPLE_ROWS + max(skipped, sum(1 for _ in preamble))
    if not (lines := list(islice(read_lines(path, options.encoding), sampled))):
        raise ValueError("It is empty.")
    delimiter = options.delimiter or choose_delimiter(lines[skipped:])
    records = Records(path, options.encoding, delimiter)
    top = records.top(sampled)
    grid = list(map(records.cells, top))
    typical = _TypicalRow.of(top, grid, delimiter)
    hashed = list(map(typical.is_hashed, top, grid))
    comments = list(map(typical.is_comment, top, grid))
    start, named = _find_header(grid, hashed, options.header, delimiter)
    header = read_header(grid, start, named, given=bool(options.header))
    first = header.end
    body = [row for row, comment in zip(grid[first:], comments[first:], strict=True) if not comment]
    width = usual_width(body) or len(grid[start])
    titles = header.titles and _titles(header.titles, body, width, start + 1)
    width = len(titles) if titles else width
    needed = min(width, max(map(len, map(_trimmed, [titles] if titles else body)), default=0))
    commented: list[int] = []

    def is_row(number: int, record: str) -> bool:
        """A row may differ from the table's width in its empty cells after the `needed`."""
        row = records.cells(record)
        if number <= first or not _trimmed(row):
            return False
        if typical.is_comment(record, row):
            commented.append(number)
            return False
        if len(_trimmed(row)) > width or len(row) < needed:
            raise ValueError(
                f"Line {number}, {quoted(record.rstrip())}, has {pluralize(len(row), 'cell')}, but "
                f"the table has {needed} columns. Correct it, or check --delimiter and --header."
            )
        return True

    columns = [column[first:] for column in records.columns(width, is_row)]
    cells, _ = assemble(columns, titles, first + 1 + np.arange(len(columns[0])), "line")
    cells.notes += header_notes(grid, header, "line") + blank_note(cells, first, commented)
    if named and comments[start] and not options.header:
        cells.notes.append(
            f"The comment in line {start + 1} names the columns; --header 0 skips it."
        )
    if commented:
        cells.notes.append(f"{pluralize(len(commented), 'line')} starting with # skipped.")
    newline = "\r\n" if lines[0].endswith("\r\n") else "\n"
    cells.dialect = Dialect(delimiter, newline, _saved_as(path, options.encoding))
    return cells


@dataclass(frozen=True)
class _TypicalRow:
    """What the table's rows look like, by which a line that starts with # is judged."""

    width: int
    numeric: list[int]
    spaced: bool

    @classmethod
    def of(cls, records: list[str], grid: list[list[str]], delimiter: str) -> "_TypicalRow":
        plain = [row for record, row in zip(records, grid, strict=True) if record[:1] != "#"][1:]
        rows = [row for row in plain[len(plain) // 2 :] or grid[-1:] if _trimmed(row)]
        width = usual_width(rows)
        columns = zip(*[row for row in rows if len(row) == width][:_JUDGED_ROWS], strict=True)
        numeric = [
            at
            for at, cells in enumerate(columns)
            if 2 * sum(map(looks_like_number, cells)) > len(cells)
        ]
        return cls(width, numeric, delimiter == SPACES)

    def is_hashed(self, record: str, row: list[str]) -> bool:
        """Whether a line starts with #, and does not look like a row."""
        if not record.startswith("#") or row[0] == "#N/A":
            return False
        numeric = [at for at in self.numeric if at < len(row)]
        return not (fits_numbers(row, numeric) and (numeric or len(row) == self.width))

    def is_comment(self, record: str, row: list[str]) -> bool:
        """Without a space after the #, a line that fits may be a header or a faulty row."""
        remark = row[0].lstrip("#").startswith(" ") or (self.spaced and not row[0].strip("#"))
        return self.is_hashed(record, row) and (len(row) != self.width or remark)


def _find_header(
    grid: list[list[str]], hashed: list[bool], header: int | None, delimiter: str
) -> tuple[int, bool]:
    """A line with a # is the header only if it fits and lies just above the rows or units."""
    if delimiter == SPACES:  # NumPy's savetxt writes "# x y"
        grid[:] = [
            row[row[0] == "#" :] if mark else row for row, mark in zip(grid, hashed, strict=False)
        ]
    if header:
        return find_header(grid, header, "line")
    plain = [[] if mark else row for row, mark in zip(grid, hashed, strict=False)]
    start, named = find_header(
        plain if any(plain) else grid, header, "line", spaced=delimiter == SPACES
    )
    if header == 0:
        return start, named

    width = max(len(_trimmed(row)) for row in plain[start:] + grid[start : start + 1])
    for at in (at for at in reversed(range(start)) if "".join(grid[at]).strip()):
        fits = hashed[at] and len(grid[at]) == len(grid[start])
        fits = fits and not looks_like_number(grid[at][0].lstrip("#"))
        if not fits or (named and not looks_like_units(grid[start][:width])):
            break
        start, named = at, True
    return start, named


def _titles(header: list[str], rows: list[list[str]], width: int, line: int) -> list[str]:
    """The header's cells, one for each column of the data."""
    if len(header) >= width:
        return header[: max(width, len(_trimmed(header)))]
    if all(len(_trimmed(row)) <= len(header) for row in rows):
        return header + [""] * (width - len(header))
    firsts = [row[0] for row in rows if len(row) == width]
    if len(header) == width - 1 and len(set(firsts)) == len(firsts):
        return ["", *header]  # R gives its row names no title.
    raise ValueError(
        f"The header in line {line} has {len(header)} cells, but the rows have {width}. Quote "
        "numbers that hold the delimiter, or name the header's line with --header."
    )


def _trimmed(row: list[str]) -> list[str]:
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return row[:end]


def _saved_as(path: Path, encoding: str) -> str:
    """The encoding to write with. Excel needs a UTF-8 file to keep its byte-order mark."""
    with path.open("rb") as stream:
        return "utf-8-sig" if stream.read(3) == codecs.BOM_UTF8 else encoding

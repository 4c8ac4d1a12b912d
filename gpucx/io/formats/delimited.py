"""Reading CSV, TSV and space-separated text.

A sample of the first lines decides the delimiter (`sniffing`), the header (`header`) and the
number of columns. `records` then parses the whole file. This module adds the rules for comment
lines, and for rows with too few or too many cells.

A *record* is the text of one row, and the *grid* is the sampled records split into cells.
"""

import codecs
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpucx._utils.text import pluralize, quoted
from gpucx.io.cells import Dialect, Options, RawTable
from gpucx.io.files import first_bytes
from gpucx.io.formats.header import find_header, header_notes, looks_like_units, read_header
from gpucx.io.formats.layout import (
    blank_row_notes,
    has_numbers_in,
    looks_like_number,
    most_common_width,
    mostly_numbers,
    table_from_grid,
)
from gpucx.io.formats.lines import read_lines
from gpucx.io.formats.records import RecordReader
from gpucx.io.formats.sniffing import SPACES, choose_delimiter


def read_delimited(path: Path, options: Options) -> RawTable:
    """Every cell of a delimited file, as text."""
    # Sample the first lines, reaching past any leading comments, and choose the delimiter.
    n_above_header = (options.header or 1) - 1
    n_comments = sum(1 for _ in takewhile(lambda line: line[0] == "#", read_lines(path, options)))
    n_sampled = options.settings.layout_sample_rows + max(n_above_header, n_comments)
    lines = list(islice(read_lines(path, options), n_sampled))
    if not lines:
        raise ValueError("It is empty.")
    delimiter = options.delimiter or choose_delimiter(lines[n_above_header:], options.settings)
    reader = RecordReader(path, options, delimiter)

    # Find the comments in the sample, and then the header and the number of columns.
    records = reader.head(n_sampled)
    grid = list(map(reader.split_cells, records))
    comment_rule = _CommentRule(records, grid, delimiter, options)
    may_be_comment = list(map(comment_rule.may_be_comment, records, grid))
    is_comment = list(map(comment_rule.is_comment, records, grid))
    if delimiter == SPACES:  # in the header "# x y" of NumPy's savetxt, the # is not a cell
        for index in np.flatnonzero(may_be_comment):
            grid[index] = grid[index][1:] if grid[index][0] == "#" else grid[index]
    start, has_header = _find_header_among_comments(grid, may_be_comment, delimiter, options)
    header = read_header(grid, start, has_header, options)
    body = [grid[index] for index in range(header.end, len(grid)) if not is_comment[index]]
    body_width = most_common_width(body) or len(grid[start])
    titles = header.titles and _one_title_per_column(header.titles, body, body_width, start + 1)
    width = len(titles) if titles else body_width
    # A row may omit trailing columns that are empty throughout.
    min_width = min(width, max(map(_filled_width, [titles] if titles else body), default=0))

    # Read the whole file, and tell the user what was skipped.
    columns, comment_lines = _read_body(reader, comment_rule, header.end, width, min_width)
    line_numbers = header.end + 1 + np.arange(len(columns[0]))
    raw, _ = table_from_grid(columns, titles, line_numbers, "line", options.settings)
    raw.notes += header_notes(grid, header, "line")
    raw.notes += blank_row_notes(raw, header.end, comment_lines)
    if has_header and is_comment[start] and not options.header:
        raw.notes.append(
            f"The comment in line {start + 1} is read as the header. Use --header 0 if it is not."
        )
    if comment_lines:
        raw.notes.append(f"{pluralize(len(comment_lines), 'line')} starting with # skipped.")
    newline = "\r\n" if lines[0].endswith("\r\n") else "\n"
    raw.dialect = Dialect(delimiter, newline, _encoding_for_output(path, options.encoding))
    return raw


class _CommentRule:
    """Tells comments from rows that start with #, such as "#ff0000,1,a", by their likeness to data.

    What data looks like is learned from the lower half of the sample, to avoid titles.
    """

    def __init__(
        self, records: list[str], grid: list[list[str]], delimiter: str, options: Options
    ) -> None:
        without_hash = [row for record, row in zip(records, grid, strict=True) if record[:1] != "#"]
        body = without_hash[1:]  # the first may be the header
        lower_half = body[len(body) // 2 :] or grid[-1:]
        rows = [row for row in lower_half if _filled_width(row)]
        self._width = most_common_width(rows)
        rows = [row for row in rows if len(row) == self._width]
        columns = zip(*rows[: options.settings.comment_sample_rows], strict=True)
        self._numeric_columns = [j for j, cells in enumerate(columns) if mostly_numbers(cells)]
        self._delimiter = delimiter

    def may_be_comment(self, record: str, row: list[str]) -> bool:
        """Whether the line starts with #, and does not look like a row of data."""
        if not record.startswith("#") or row[0] == "#N/A":
            return False
        if numeric_columns := [j for j in self._numeric_columns if j < len(row)]:
            return not has_numbers_in(row, numeric_columns)
        return len(row) != self._width

    def is_comment(self, record: str, row: list[str]) -> bool:
        """Whether the line is surely a comment, and not a header or a row with a mistake.

        It must be unlike data, and also have a space after its # or the wrong number of cells.
        """
        after_hash = row[0].lstrip("#")
        has_space = after_hash.startswith(" ") or (self._delimiter == SPACES and not after_hash)
        return self.may_be_comment(record, row) and (has_space or len(row) != self._width)


def _read_body(
    reader: RecordReader, comment_rule: _CommentRule, header_end: int, width: int, min_width: int
) -> tuple[list[pa.ChunkedArray], list[int]]:
    """The `width` columns below the header, and the line numbers of the comments among them.

    Raises an error for a row with fewer than `min_width` cells, or with text beyond `width`.
    """
    comment_lines: list[int] = []

    def is_data_row(number: int, record: str) -> bool:
        row = reader.split_cells(record)
        if number <= header_end or not _filled_width(row):
            return False
        if comment_rule.is_comment(record, row):
            comment_lines.append(number)
            return False
        if _filled_width(row) > width or len(row) < min_width:
            raise ValueError(
                f"Line {number}, {quoted(record.rstrip())}, has {pluralize(len(row), 'cell')}, but "
                f"the table has {min_width} columns. Correct it, or check --delimiter and --header."
            )
        return True

    columns = [column[header_end:] for column in reader.read_columns(width, is_data_row)]
    return columns, comment_lines


def _find_header_among_comments(
    grid: list[list[str]], may_be_comment: list[bool], delimiter: str, options: Options
) -> tuple[int, bool]:
    """The index of the table's first row in the grid, and whether that row is a header.

    A comment, such as "# x,y,class", is taken for the header if it is as wide as the table, and
    stands just above the data or a row of units.
    """
    if options.header:
        return find_header(grid, "line", options)
    # First look for the table with the comments blanked out.
    uncommented = [[] if skip else row for row, skip in zip(grid, may_be_comment, strict=True)]
    start, has_header = find_header(
        uncommented if any(uncommented) else grid, "line", options, by_spaces=delimiter == SPACES
    )
    if options.header == 0:
        return start, has_header

    # Then move up into the comments, for as long as no real header has been found.
    width = max(map(_filled_width, [grid[start], *uncommented[start:]]))
    non_blank_above = [index for index in range(start) if _filled_width(grid[index])]
    for index in reversed(non_blank_above):
        could_be_header = (
            may_be_comment[index]
            and len(grid[index]) == len(grid[start])
            and not looks_like_number(grid[index][0].lstrip("#"))
        )
        if not could_be_header or (has_header and not looks_like_units(grid[start][:width])):
            break
        start = index
        has_header = True
    return start, has_header


def _one_title_per_column(
    header: list[str], rows: list[list[str]], width: int, line_number: int
) -> list[str]:
    """Cut or pad the header to the width of the rows."""
    if len(header) >= width:
        return header[: max(width, _filled_width(header))]
    if all(_filled_width(row) <= len(header) for row in rows):
        return header + [""] * (width - len(header))
    first_cells = [row[0] for row in rows if len(row) == width]
    if len(header) == width - 1 and len(set(first_cells)) == len(first_cells):
        return ["", *header]  # R writes row names without a title
    raise ValueError(
        f"The header in line {line_number} has {len(header)} cells, but the rows have {width}. Put "
        "quotes around cells that contain the delimiter, or name the header's line with --header."
    )


def _filled_width(row: list[str]) -> int:
    """The number of cells, without the trailing blank ones."""
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width


def _encoding_for_output(path: Path, encoding: str) -> str:
    """Keep a UTF-8 byte-order mark, without which Excel misreads the file."""
    return "utf-8-sig" if first_bytes(path).startswith(codecs.BOM_UTF8) else encoding

"""CSV, TSV and tables parted by spaces: which records are the header, comments and rows."""

import codecs
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from gpucx.backends.protocol import Flags
from gpucx.data.text import counted, quoted
from gpucx.io.cells import Cells, Dialect, Options, matches
from gpucx.io.formats.layout import (
    SAMPLE_ROWS,
    assemble,
    find_header,
    looks_like_number,
    looks_like_units,
    skipped_note,
    usual_width,
)
from gpucx.io.formats.lines import read_lines
from gpucx.io.formats.records import Records
from gpucx.io.formats.sniffing import SPACES, choose_delimiter
from gpucx.io.inference.numbers import NO_NUMBER


def read_delimited(path: Path, options: Options) -> Cells:
    """Every cell of a delimited file, as text."""
    lines = read_lines(path, options.encoding)
    if not len(lines):
        raise ValueError("It is empty.")
    skipped = (options.header or 1) - 1
    sampled = SAMPLE_ROWS + max(skipped, int(np.argmin(pc.starts_with(lines, "#"))))
    top = lines[:sampled].to_pylist()
    delimiter = options.delimiter or choose_delimiter(top[skipped:])
    records = Records.of(lines, delimiter)
    grid = records.grid(sampled)
    hashed, comments = _comments(records, grid)
    start, named = _find_header(grid, hashed, options.header, delimiter)
    first = start + named
    body = [
        row for row, comment in zip(grid[first:], comments[first:], strict=False) if not comment
    ]
    width = usual_width(body) or len(grid[start])
    titles = _titles(grid[start], body, width, start + 1) if named else None
    width = len(titles) if titles else width
    needed = len(_trimmed(titles)) if titles else max(map(len, map(_trimmed, body)), default=0)

    kept = ~comments & (np.arange(len(comments)) >= first)
    numbers = np.flatnonzero(kept) + 1
    rows = _evened(records.part(kept), numbers, min(needed, width), width)
    cells, _ = assemble(rows.columns(width), titles, numbers, "line")
    cells.notes += skipped_note(grid, start, "line")
    if named and comments[start] and not options.header:
        cells.notes.append(
            f"The comment in line {start + 1} names the columns; --header 0 skips it."
        )
    if count := int(comments[first:].sum()):
        cells.notes.append(f"{counted(count, 'line')} starting with # skipped.")
    newline = "\r\n" if top[0].endswith("\r\n") else "\n"
    cells.dialect = Dialect(delimiter, newline, _saved_as(path, options.encoding))
    return cells


def _comments(records: Records, sample: list[list[str]]) -> tuple[Flags, Flags]:
    """The lines that start with # and do not look like rows; and of those, the sure comments.

    The others have the table's width and no space after the #, like a header or a faulty row.
    """
    hashed = np.array(pc.starts_with(records.text, "#"))
    plain = [row for row, mark in zip(sample, hashed, strict=False) if not mark][1:]
    rows = [row for row in plain[len(plain) // 2 :] or sample[-1:] if "".join(row).strip()]
    width = usual_width(rows)
    columns = zip(*(row for row in rows if len(row) == width), strict=True)
    numeric = [
        at
        for at, cells in enumerate(columns)
        if 2 * sum(map(looks_like_number, cells)) > len(cells)
    ]
    places, sure = np.flatnonzero(hashed), np.zeros_like(hashed)
    for place, row in zip(places, records.part(hashed).grid(len(places)), strict=True):
        cells = [row[at].strip().lower() for at in numeric if at < len(row)]
        fits = all(looks_like_number(cell) or cell in NO_NUMBER for cell in cells)
        hashed[place] = not (row[0] == "#N/A" or (fits and (cells or len(row) == width)))
        remark = row[0].lstrip("#").startswith(" ") or (
            records.delimiter == SPACES and not row[0].strip("#")
        )
        sure[place] = hashed[place] and (len(row) != width or remark)
    return hashed, sure


def _find_header(
    grid: list[list[str]], hashed: Flags, header: int | None, delimiter: str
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


def _evened(records: Records, numbers: np.ndarray, needed: int, width: int) -> Records:
    """All of one width. A row may be blank, or differ in its empty cells after the `needed`."""
    ragged = records.widths != width
    odd = records.part(ragged)
    trimmed = odd.trimmed()
    filled = ~matches(trimmed.text, r"[\s\p{Z}]*")
    if (wrong := (trimmed.widths > width) | (filled & (odd.widths < needed))).any():
        place = int(wrong.argmax())
        raise ValueError(
            f"Line {numbers[ragged][place]}, {quoted(odd.text[place].as_py().rstrip())}, has "
            f"{counted(odd.widths[place], 'cell')}, but the table has {needed} columns. "
            "Correct it, or check --delimiter and --header."
        )
    return records.padded(ragged, trimmed, width)


def _saved_as(path: Path, encoding: str) -> str:
    """The encoding to write with. Excel needs a UTF-8 file to keep its byte-order mark."""
    with path.open("rb") as stream:
        return "utf-8-sig" if stream.read(3) == codecs.BOM_UTF8 else encoding

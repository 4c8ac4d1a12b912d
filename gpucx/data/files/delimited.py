"""CSV, TSV and tables parted by spaces: which records are the header, comments and rows."""

import codecs
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from gpucx.backends.protocol import Flags
from gpucx.data.files.cells import Cells, Dialect, Options, matches
from gpucx.data.files.layout import SAMPLE_ROWS, assemble, find_header, skipped_note
from gpucx.data.files.lines import read_lines
from gpucx.data.files.records import Records
from gpucx.data.files.sniffing import COMMENT, SPACES, choose_delimiter
from gpucx.data.text import counted, quoted


def read_delimited(path: Path, options: Options) -> Cells:
    """Every cell of a delimited file, as text."""
    lines, sampled = read_lines(path, options.encoding), SAMPLE_ROWS + (options.header or 0)
    top = lines[:sampled].to_pylist()
    delimiter = options.delimiter or choose_delimiter(top[max(0, (options.header or 0) - 1) :])
    records = Records.of(lines, delimiter)
    grid, comments = records.grid(sampled), _comments(records)
    start, named = _find_header(grid, comments, options.header, delimiter)
    first = start + named
    body = [
        row for row, comment in zip(grid[first:], comments[first:], strict=False) if not comment
    ]
    width = _usual_width(body) or len(grid[start])
    titles = _titles(grid[start], body, width, start + 1) if named else None
    width = len(titles) if titles else width
    needed = len(_trimmed(titles)) if titles else max(map(len, map(_trimmed, body)), default=0)

    comments |= np.asarray(pc.starts_with(records.text, "#")) & (records.widths != width)
    kept = ~comments & (np.arange(len(comments)) >= first)
    numbers = np.flatnonzero(kept) + 1
    rows = _evened(records.part(kept), numbers, min(needed, width), width)
    cells, _ = assemble(rows.columns(width), titles, numbers, "line")
    cells.notes += skipped_note(grid, start, "line")
    if count := int(comments[first:].sum()):
        cells.notes.append(f"{counted(count, 'line')} starting with # skipped.")
    newline = "\r\n" if top[0].endswith("\r\n") else "\n"
    cells.dialect = Dialect(delimiter, newline, _saved_as(path, options.encoding))
    return cells


def _comments(records: Records) -> Flags:
    """The lines that start with "# ", unless most do: then that is how the first column looks."""
    found = np.array(pc.starts_with(records.text, "#"))
    found[found] = matches(records.text.filter(found), rf"(?s){COMMENT}")
    return found & (not found[-max(2, len(found) // 2) :].all())


def _find_header(
    grid: list[list[str]], comments: Flags, header: int | None, delimiter: str
) -> tuple[int, bool]:
    """A comment is the header only if the table has no other, and it lies just above and fits."""
    if delimiter == SPACES:  # NumPy's savetxt writes "# x y"
        grid[:] = [row[1:] if mark else row for row, mark in zip(grid, comments, strict=False)]
    if header:
        return find_header(grid, header, "line")
    plain = [[] if comment else row for row, comment in zip(grid, comments, strict=False)]
    start, named = find_header(plain, header, "line")
    above = start and comments[start - 1] and len(grid[start - 1]) == len(grid[start])
    if header is None and not named and above and not re.match(r"#* *[-+.\d]", grid[start - 1][0]):
        return start - 1, True
    return start, named


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    return max(widths, key=lambda width: (widths[width], width), default=0)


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

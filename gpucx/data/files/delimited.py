"""CSV and TSV. Arrow reads regular files; Python's reader takes the rest and names their faults."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from gpucx.data.files.cells import Cells, Dialect, Options, is_gzipped, matches, open_text
from gpucx.data.files.layout import (
    SAMPLE_ROWS,
    assemble,
    find_header,
    looks_like_number,
    skipped_note,
)
from gpucx.data.text import counted, quoted

_DELIMITERS = "\t;,|"
_BATCH_CELLS = 2**20


def read_delimited(path: Path, options: Options) -> Cells:
    """Every cell of a delimited file, as text."""
    with open_text(path, options.encoding) as stream:
        lines = list(islice(stream, SAMPLE_ROWS + (options.header or 0)))
    delimiter = options.delimiter or _choose_delimiter(lines)
    grid, ends = _split(lines, delimiter)
    start, named = find_header(grid, options.header, "line")
    first = start + named
    width = _usual_width(grid[first:])[0] or len(grid[start])
    titles = _titles(grid[start], grid[first:], width, start + 1) if named else None
    width = len(titles) if titles else width

    skip = ends[first - 1] if first else 0
    # Arrow would keep the quotes of a padded cell.
    padded = any(f'{delimiter} "' in line for line in lines)
    columns = None if padded else _read_fast(path, options.encoding, delimiter, width, skip, lines)
    if columns is None:
        needed = len(_trimmed(titles)) if titles else max(len(_trimmed(r)) for r in grid[first:])
        columns = _read_slowly(path, options.encoding, delimiter, min(needed, width), width, first)
    _check_quotes(columns, delimiter, first + 1)

    cells, _ = assemble(columns, titles, first + 1, "line")
    cells.notes += skipped_note(grid, start, "line")
    newline = "\r\n" if lines[0].endswith("\r\n") else "\n"
    cells.dialect = Dialect(delimiter, newline, _saved_as(path, options.encoding))
    return cells


def _split(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The rows in these lines, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:
        pass  # Reading the whole file meets the same fault, and names it.
    return rows, ends


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def _choose_delimiter(lines: list[str]) -> str:
    found = {}
    for delimiter in _DELIMITERS:
        if any(delimiter in line for line in lines):
            rows, _ = _split(lines[:60], delimiter)
            width, agreeing = _usual_width(rows)
            if width > 1:
                cells = [cell for row in rows[len(rows) // 2 :] for cell in row[:40]]
                found[delimiter] = sum(map(looks_like_number, cells)) / (len(cells) or 1), agreeing
    # Decimal commas split every row evenly too, but leave fewer numbers than the true delimiter.
    most = max((agreeing for _, agreeing in found.values()), default=0)
    regular = [delimiter for delimiter in found if 3 * found[delimiter][1] >= 2 * most]
    return max(regular, key=found.__getitem__, default=",")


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


def _read_fast(
    path: Path, encoding: str, delimiter: str, width: int, skip: int, sample: list[str]
) -> list[pa.ChunkedArray] | None:
    names = [str(position) for position in range(width)]
    block = min(max(2**22, 2000 * len(sample[-1])), 2**27)
    try:
        with pa.input_stream(path, compression="gzip" if is_gzipped(path) else None) as stream:
            return arrow_csv.read_csv(
                stream,
                arrow_csv.ReadOptions(
                    column_names=names, skip_rows=skip, encoding=encoding, block_size=block
                ),
                arrow_csv.ParseOptions(
                    delimiter=delimiter,
                    ignore_empty_lines=False,
                    newlines_in_values=any('"' in line for line in sample[skip:]),
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            ).columns
    except (ValueError, OSError):
        return None


def _read_slowly(
    path: Path, encoding: str, delimiter: str, needed: int, width: int, first: int
) -> list[pa.ChunkedArray]:
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    rows = _even_rows(path, encoding, delimiter, needed, width, first)
    while batch := list(islice(rows, _BATCH_CELLS // width + 1)):
        for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            column.append(pa.array([cell or None for cell in cells], pa.string()))
    return [pa.chunked_array(column, pa.string()) for column in chunks]


def _even_rows(
    path: Path, encoding: str, delimiter: str, needed: int, width: int, first: int
) -> Iterator[list[str]]:
    """The rows after the first few, each with `width` cells of which `needed` were in the file."""
    with open_text(path, encoding) as stream:
        padded = any(f'{delimiter} "' in line for line in islice(stream, SAMPLE_ROWS))
        stream.seek(0)
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=padded)
        line = first + 1
        try:
            for row in islice(reader, first, None):
                filled = len(_trimmed(row))
                if filled > width or (filled and len(row) < needed):
                    raise ValueError(
                        f"Line {line}, {quoted(delimiter.join(row))}, has "
                        f"{counted(len(row), 'cell')}, but the table has {needed} columns. "
                        "Correct it, or check --delimiter and --header."
                    )
                yield row[:width] + [""] * (width - len(row))
                line = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(f"Line {line} has a quote that is never closed: {error}.") from error


def _check_quotes(columns: list[pa.ChunkedArray], delimiter: str, first: int) -> None:
    """Refuse a cell that has swallowed whole rows, as one does after a stray quote."""
    mark, width = re.escape(delimiter), len(columns)
    swallowed = rf"(?s).*[\r\n](?:[^\r\n{mark}]*{mark}){{{min(max(width - 1, 1), 100)}}}.*"
    for column in columns:
        longest = pc.max(pc.binary_length(column)).as_py() or 0
        if longest >= width and (found := matches(column, swallowed)).any():
            raise ValueError(f"Line {first + found.argmax()} has a quote that is never closed.")


def _saved_as(path: Path, encoding: str) -> str:
    """The encoding to write with. Excel needs a UTF-8 file to keep its byte-order mark."""
    with path.open("rb") as stream:
        return "utf-8-sig" if stream.read(3) == codecs.BOM_UTF8 else encoding

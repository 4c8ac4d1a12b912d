"""From a grid of text to a table: its blank rows and columns, and what stands beside it."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucx._utils.text import pluralize
from gpucx.backends.protocol import Flags, Indices
from gpucx.data.values.numbers import NO_NUMBER
from gpucx.io.cells import NOT_INPUT, RawTable, unique_names

_NUMBER = re.compile(r"[-+\u2212($€£]*[.,]?\d[\d.,'\s\uff0e]*(?:[eE][-+]?\d+)?[-)%$€£]*")


def looks_like_number(cell: str) -> bool:
    """A loose test, in any country's spelling."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def fits_numbers(row: list[str], numeric: Sequence[int]) -> bool:
    """Whether a row has a number, or a word for none, in each of these columns."""
    return all(looks_like_number(row[at]) or row[at].strip().lower() in NO_NUMBER for at in numeric)


def usual_width(rows: list[list[str]]) -> int:
    """The commonest count of cells among rows that are not blank; of a tie, the greater."""
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    return max(widths, key=lambda width: (widths[width], width), default=0)


def assemble(
    columns: list[pa.ChunkedArray], titles: list[str] | None, numbers: Indices, unit: str
) -> tuple[RawTable, list[int]]:
    """The cells of a grid with these row numbers, less blank rows and nameless blank columns.

    Also returns which of the grid's columns they come from.
    """
    count = len(columns[0])
    used = [
        at
        for at, column in enumerate(columns)
        if (titles and titles[at].strip()) or _has_text(column)
    ]
    names = unique_names([titles[position] if titles else "" for position in used])
    table = pa.table([columns[position] for position in used], names=names)
    rows = np.arange(count)
    if len(blank := _blank(table.columns, count)):
        rows = np.delete(rows, blank)
        trailing = len(rows) == blank[0]
        table = table[: len(rows)] if trailing else table.filter(np.isin(np.arange(count), rows))
    written = {name: titles[at] for name, at in zip(names, used, strict=True)} if titles else {}
    gapped = bool(used) and used[-1] >= len(used)
    cells = RawTable(table, numbers[rows], unit, written, has_blank_column=gapped)
    if titles and used[-1] - used[0] >= len(used):
        named = [bool(title.strip()) for title in titles]
        beside = side_columns(np.vstack([named, ~np.transpose([*map(_is_blank, columns)])]))
        cells.unused = {name: NOT_INPUT for name, at in zip(names, used, strict=True) if beside[at]}
    return cells, used


def blank_note(cells: RawTable, above: int, comments: Sequence[int] = ()) -> list[str]:
    """A note on any blank rows between the first `above` and the table's last."""
    last = cells.rows.max(initial=above)
    count = last - above - len(cells.rows) - sum(number < last for number in comments)
    return [f"{pluralize(count, 'blank row')} skipped."] if count else []


def side_columns(filled: Flags) -> Flags:
    """Which columns lie past a blank one and end well above the table, as a summary does."""
    depths = np.where(filled.any(axis=0), len(filled) - filled[::-1].argmax(axis=0), 0)
    blocks = np.cumsum(depths == 0)
    deepest = np.zeros(blocks[-1] + 1, int)
    np.maximum.at(deepest, blocks, depths)
    short = deepest[blocks] < 0.75 * depths[filled.sum(axis=0).argmax()]
    # One column with a name is data, such as labels that have been given only so far.
    lone = (np.bincount(blocks, depths > 0)[blocks] == 1) & filled[0]
    return (depths > 0) & short & ~lone


def _has_text(column: pa.ChunkedArray) -> bool:
    return not all(_is_blank(part).all() for part in (column[:10], column))


def _blank(columns: list[pa.ChunkedArray], count: int) -> Indices:
    rows = np.arange(count)
    for column in columns:
        if len(rows):
            cells = column if len(rows) == count else column.take(rows)
            rows = rows[_is_blank(cells)]
    return rows


def _is_blank(column: pa.ChunkedArray) -> Flags:
    return np.asarray(pc.utf8_is_space(column).fill_null(True))

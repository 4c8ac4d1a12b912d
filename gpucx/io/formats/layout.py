"""Making a `RawTable` from a grid of text: dropping blank rows and columns, finding summaries."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucx._utils.text import pluralize
from gpucx.backends.types import Flags, Indices
from gpucx.data.values.numbers import NUMERIC_MISSING_MARKERS
from gpucx.io.cells import NOT_INPUT, RawTable, unique_names
from gpucx.io.settings import ReadSettings

_LOOSE_NUMBER = re.compile(r"[-+\u2212($€£]*[.,]?\d[\d.,'\s\uff0e]*(?:[eE][-+]?\d+)?[-)%$€£]*")


def looks_like_number(cell: str) -> bool:
    """A loose test that accepts any country's separators, for inferring the layout only."""
    return _LOOSE_NUMBER.fullmatch(cell.strip()) is not None


def mostly_numbers(cells: Sequence[str]) -> bool:
    return 2 * sum(map(looks_like_number, cells)) > len(cells)


def has_numbers_in(row: list[str], columns: Sequence[int]) -> bool:
    """Whether the row has a number or a missing value in each of these columns."""
    return all(
        looks_like_number(row[j]) or row[j].strip().lower() in NUMERIC_MISSING_MARKERS
        for j in columns
    )


def most_common_width(rows: list[list[str]]) -> int:
    """The most common number of cells among non-blank rows. A tie goes to the greater."""
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    return max(widths, key=lambda width: (widths[width], width), default=0)


def table_from_grid(
    columns: list[pa.ChunkedArray],
    titles: list[str] | None,
    row_numbers: Indices,
    unit: str,
    settings: ReadSettings,
) -> tuple[RawTable, list[int]]:
    """The table without blank rows and untitled blank columns, and the kept columns' indices.

    `unit` is what `row_numbers` count: "line" or "row".
    """
    has_title = [bool(title.strip()) for title in titles or [""] * len(columns)]
    kept = [j for j, column in enumerate(columns) if has_title[j] or _has_text(column)]
    kept_titles = [titles[j] if titles else "" for j in kept]
    names = unique_names(kept_titles)
    table = pa.table([columns[j] for j in kept], names=names)

    is_data = np.ones(len(row_numbers), bool)
    blank_rows = _find_blank_rows(table.columns, len(row_numbers))
    if len(blank_rows):
        is_data[blank_rows] = False
        all_trailing = blank_rows[0] == is_data.sum()  # then a slice avoids a copy
        table = table[: blank_rows[0]] if all_trailing else table.filter(is_data)

    raw = RawTable(
        table,
        row_numbers[is_data],
        unit,
        titles=dict(zip(names, kept_titles, strict=True)) if titles else {},
        dropped_blank_column=bool(kept) and kept[-1] >= len(kept),  # before the last kept one
    )
    if titles and kept[-1] - kept[0] >= len(kept):  # a blank column splits the grid
        is_filled = np.vstack([has_title, ~np.transpose([*map(_is_blank, columns)])])
        is_summary = find_summary_columns(is_filled, settings)
        raw.unused = {name: NOT_INPUT for name, j in zip(names, kept, strict=True) if is_summary[j]}
    return raw, kept


def blank_row_notes(raw: RawTable, header_end: int, comment_lines: Sequence[int] = ()) -> list[str]:
    """A note that counts any blank rows between the header and the last row of data."""
    last = raw.row_numbers.max(initial=header_end)
    n_comments = sum(number < last for number in comment_lines)
    n_blank = last - header_end - len(raw.row_numbers) - n_comments
    return [f"{pluralize(n_blank, 'blank row')} skipped."] if n_blank else []


def find_summary_columns(is_filled: Flags, settings: ReadSettings) -> Flags:
    """Which columns of a grid form a small summary table beside the data.

    Blank columns divide the grid into blocks. A block is a summary if it ends well above the end
    of the grid's fullest column.
    """
    # A column's length runs to its last filled cell.
    lengths = np.where(is_filled.any(axis=0), len(is_filled) - is_filled[::-1].argmax(axis=0), 0)
    block = np.cumsum(lengths == 0)
    block_lengths = np.zeros(block[-1] + 1, int)
    np.maximum.at(block_lengths, block, lengths)
    table_length = lengths[is_filled.sum(axis=0).argmax()]
    is_short = block_lengths[block] < settings.max_summary_length_share * table_length
    # A single titled column is data, such as labels that are only partly filled in.
    is_single_titled = (np.bincount(block, lengths > 0)[block] == 1) & is_filled[0]
    return (lengths > 0) & is_short & ~is_single_titled


def _has_text(column: pa.ChunkedArray) -> bool:
    """Whether any cell is filled. The first few nearly always decide, which saves a full scan."""
    return not (_is_blank(column[:10]).all() and _is_blank(column).all())


def _find_blank_rows(columns: list[pa.ChunkedArray], n_rows: int) -> Indices:
    """The indices of the blank rows. Each column is checked only in those still blank so far."""
    blank = np.arange(n_rows)
    for column in columns:
        if len(blank):
            blank = blank[_is_blank(column if len(blank) == n_rows else column.take(blank))]
    return blank


def _is_blank(column: pa.ChunkedArray) -> Flags:
    return np.asarray(pc.utf8_is_space(column).fill_null(True))

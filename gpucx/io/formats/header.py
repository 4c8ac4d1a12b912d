"""Finding the header in a grid of text, among titles, group names, units and data.

The lower half of the sample is assumed to be data. It shows which columns are numeric and which
hold repeated categories. Each of the first rows is then compared with those columns: data has
numbers and repeated categories there, and a header has words that occur nowhere else.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import compress, pairwise, zip_longest
from statistics import median
from typing import NamedTuple

import numpy as np

from gpucx._utils.text import pluralize
from gpucx.data.values.numbers import NUMERIC_MISSING_MARKERS
from gpucx.io.cells import Options
from gpucx.io.formats.layout import (
    find_summary_columns,
    has_numbers_in,
    looks_like_number,
    mostly_numbers,
)
from gpucx.io.settings import ReadSettings

_COLUMN_NUMBER = re.compile(r"[^\W\d]*[ (]?([0-9]{1,6})[).]?")  # "3", "(3)", "3." or "X3"


class Header(NamedTuple):
    """The header is ``grid[start:end]``, which may be empty, and the data starts at `end`."""

    start: int
    end: int
    titles: list[str] | None


@dataclass(frozen=True)
class _RowComparison:
    """How one row's cells compare with their columns. A nominal column is one of categories."""

    numbers: list[str]  # its numbers in numeric columns
    n_words: int  # its other cells in numeric columns
    n_repeated: int  # its cells in nominal columns that other rows have too
    n_unique: int  # its cells in nominal columns that no other row has

    @property
    def n_unlike_data(self) -> int:
        return self.n_words + self.n_unique

    @property
    def is_all_words(self) -> bool:
        return self.n_words > 0 and not (self.numbers or self.n_repeated)

    @property
    def could_be_header(self) -> bool:
        return self.is_all_words or (self.n_unique > 1 and not (self.numbers or self.n_repeated))

    @property
    def could_be_data(self) -> bool:
        n_like_data = len(self.numbers) + self.n_repeated
        return n_like_data > self.n_unlike_data or (bool(self.numbers) and not self.n_words)


def looks_like_units(row: list[str]) -> bool:
    """Whether a row holds units: all in brackets, mostly repeated, or none in the last column."""
    cells = [cell.strip() for cell in row]
    words = [
        cell for cell in cells if cell.strip("-=_") and cell.lower() not in NUMERIC_MISSING_MARKERS
    ]
    all_bracketed = all(word[0] in "[(" for word in words)
    return all_bracketed or 2 * len(set(words)) < len(cells) or cells[-1] not in words


def find_header(
    grid: list[list[str]], unit: str, options: Options, *, by_spaces: bool = False
) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row is a header.

    `unit` is "line" or "row", for messages. `by_spaces` says that the delimiter is a space.
    """
    # Blank rows are dropped below. This maps the index of each remaining row back to the grid.
    grid_index = [index for index, row in enumerate(grid) if _count_filled(row)]
    if not grid_index:
        raise ValueError("It is empty.")
    if options.header == 0:
        return grid_index[0], False
    if options.header:
        if options.header - 1 not in grid_index:
            raise ValueError(
                f"--header {options.header} names a {unit} that is blank or past the end."
            )
        return options.header - 1, True

    rows = [[cell.strip() for cell in grid[index]] for index in grid_index]
    rows = _drop_summary_columns(rows, options.settings)
    compared = _compare_first_rows(rows, options.settings)
    # A title fills few cells, so the candidates are the rows that are over half full.
    usual_filled = median(map(_count_filled, rows[len(rows) // 2 :]))
    candidates = [i for i in range(len(compared)) if 2 * _count_filled(rows[i]) > usual_filled]
    for upper, lower in pairwise(candidates[:4]):  # skip column numbers that stand above names
        has_names_below = compared[lower].could_be_header and not looks_like_units(rows[lower])
        if has_names_below and _is_column_numbering(rows[upper]):
            candidates = candidates[candidates.index(lower) :]

    # The header is normally one of the candidates above the first that looks like data.
    first_data = next((i for i in candidates if compared[i].could_be_data), len(compared))
    if above_data := [i for i in candidates if i < first_data]:
        if by_spaces:
            all_words = [grid_index[i] for i in above_data if compared[i].is_all_words]
            index = _choose_space_separated_header(grid, all_words, len(rows[-1]))
            if index is not None:
                return index, True
        # Group names and units repeat or leave gaps, so the header has the most distinct cells.
        # Its first cell counts even if blank, since an index column needs no title.
        best = max(above_data, key=lambda i: len({rows[i][0], *filter(None, rows[i])}))
        return grid_index[best], True
    if first_data == len(compared):  # there are no candidates
        return grid_index[0], True

    # Nothing stands above the first row that looks like data, but it may still be a header.
    first = compared[first_data]
    if _is_numeric_header(first, options.settings):
        return grid_index[first_data], True
    if first.n_unlike_data and first.n_unlike_data >= first.n_repeated:
        number = grid_index[first_data] + 1
        raise ValueError(
            f"{unit.capitalize()} {number} could be column names or data. Say which with "
            f"--header {number} or --header 0 (no header)."
        )
    return grid_index[next(i for i, row in enumerate(compared) if row.could_be_data)], False


def read_header(grid: list[list[str]], start: int, has_header: bool, options: Options) -> Header:
    """The header at row `start`, joined with any group names above it or names below it."""
    if not has_header:
        return Header(start, start, None)
    header = Header(start, start + 1, grid[start])
    if options.header or len(grid) < start + 3:
        return header
    row, second, third = grid[start : start + 3]
    # The group names may be in the row above, or this row may hold them.
    if start and (titles := _join_group_names(grid[start - 1], row)):
        return Header(start - 1, start + 1, titles)
    if titles := _join_group_names(row, second):
        # A cell that is merged across both rows appears in both.
        has_merged_cell = any(a.strip() and a == b for a, b in zip(row, second, strict=False))
        below = list(filter(_count_filled, grid[start + 1 :]))
        if has_merged_cell or not _compare_first_rows(below, options.settings)[0].could_be_data:
            return Header(start, start + 2, titles)
    # Official tables number their columns under the names. If the row after that is all numbers
    # too, then "1, 2, 3, 4" may be data.
    numbers = [cell.strip(" ()") for cell in second if cell.strip()]
    is_numbering = len(numbers) > 3 and numbers == [str(j + 1) for j in range(_count_filled(row))]
    if is_numbering and not has_numbers_in(third, range(len(third))):
        return header._replace(end=start + 2)
    return header


def header_notes(grid: list[list[str]], header: Header, unit: str) -> list[str]:
    """Notes on any titles above the table, and on a header of two rows."""
    notes = []
    if n_titles := sum(1 for row in grid[: header.start] if _count_filled(row)):
        notes.append(
            f"The table starts at {unit} {header.start + 1}; {pluralize(n_titles, unit)} above it "
            "skipped."
        )
    if header.end - header.start > 1:
        notes.append(
            f"{unit.capitalize()}s {header.start + 1} and {header.end} are read as one header. To "
            "use only one of them, give its number with --header."
        )
    return notes


def _compare_first_rows(rows: list[list[str]], settings: ReadSettings) -> list[_RowComparison]:
    """Compare the rows that may hold the header with the data, in the columns at both edges."""
    width = max(map(len, rows))
    edge = settings.header_edge_columns
    columns = [j for j in range(width) if j < edge or j >= width - edge]
    numeric = set()
    category_counts = {}  # for each nominal column, how often each cell occurs in it
    for j in columns:
        cells = [
            row[j] for row in rows if j < len(row) and row[j].lower() not in NUMERIC_MISSING_MARKERS
        ]
        lower_half = cells[len(cells) // 2 :]
        if mostly_numbers(lower_half):
            numeric.add(j)
        elif 2 * len(set(lower_half)) <= len(lower_half):
            category_counts[j] = Counter(cell.casefold() for cell in cells)

    def compare(row: list[str]) -> _RowComparison:
        cells = {
            j: row[j]
            for j in columns
            if j < len(row) and row[j].lower() not in NUMERIC_MISSING_MARKERS
        }
        in_numeric = [cell for j, cell in cells.items() if j in numeric]
        numbers = list(filter(looks_like_number, in_numeric))
        counts = [category_counts[j][cells[j].casefold()] for j in cells if j in category_counts]
        n_unique = counts.count(1)
        n_words = len(in_numeric) - len(numbers)
        return _RowComparison(numbers, n_words, len(counts) - n_unique, n_unique)

    return [compare(row) for row in rows[: settings.header_search_rows]]


def _join_group_names(upper: list[str], lower: list[str]) -> list[str] | None:
    """Titles such as "leaf width", from group names above names that are ambiguous alone.

    None if the two rows are not like that.
    """
    pairs = [(a.strip(), b.strip()) for a, b in zip_longest(upper, lower, fillvalue="")]
    name_counts = Counter(name for group, name in pairs if name and name != group)
    has_repeats = name_counts.total() > len(name_counts)
    # The first column may be an index, which needs no name.
    has_unnamed = any(group and name not in name_counts for group, name in pairs[1:])
    if not (name_counts and (has_unnamed or has_repeats)):
        return None
    # Without merged cells, as in a CSV file, a group's name stands only above its first column.
    groups = [group for group, _ in pairs]
    for j, (group, name) in enumerate(pairs[1:], 1):
        if not name or group:
            continue
        # The group continues if the name recurs, or if a later column is named in `upper` alone.
        if name_counts[name] > 1 or any(above and not below for above, below in pairs[j:]):
            groups[j] = groups[j - 1]
    some_group_spans_columns = any(a and a == b for a, b in pairwise(groups))
    if len(set(groups) - {""}) < 2 or not some_group_spans_columns:
        return None
    return [
        name if name == group else f"{group} {name}".strip()
        for group, (_, name) in zip(groups, pairs, strict=True)
    ]


def _is_column_numbering(row: list[str]) -> bool:
    """Whether a row is 1, 2, 3 or X1, X2, X3, or the same from 0, with at most one other cell."""
    matches = [_COLUMN_NUMBER.fullmatch(cell) for cell in row if cell]
    numbers = [int(match[1]) for match in matches if match]
    are_consecutive = all(after == before + 1 for before, after in pairwise(numbers))
    return len(numbers) >= max(2, len(matches) - 1) and numbers[0] <= 1 and are_consecutive


def _is_numeric_header(row: _RowComparison, settings: ReadSettings) -> bool:
    """Whether a row is a header of evenly spaced numbers: "0, 1, 2" or "2019, 2020, 2021, y"."""
    try:
        numbers = [float(cell) for cell in row.numbers]
    except ValueError:
        return False
    steps = [after - before for before, after in pairwise(numbers)]
    if row.n_repeated or len(steps) < 2:
        return False
    n_uneven = sum(abs(step - steps[0]) > abs(steps[0]) / 10 for step in steps)
    # Only the edges of a wide table are compared, so one step may jump over its middle.
    max_uneven = 1 if len(numbers) >= settings.header_edge_columns else 0
    is_even = steps[0] != 0 and n_uneven <= max_uneven
    return is_even and (row.n_unlike_data > 0 or row.numbers[:2] == ["0", "1"])


def _choose_space_separated_header(
    grid: list[list[str]], candidates: list[int], width: int
) -> int | None:
    """The candidate with a different word for each column, if any.

    Split at spaces, a title can have that form too, so two such lines are refused as ambiguous.
    """
    full = [i for i in candidates if len(grid[i]) == len(set(grid[i])) == width]
    headers = [i for i in full if not looks_like_units(grid[i])]
    for other in headers[1:]:
        if grid[other] != grid[headers[0]]:
            raise ValueError(
                f"Either line {headers[0] + 1} or line {other + 1} could be the column names. "
                f"Say which with --header {headers[0] + 1} or --header {other + 1}."
            )
    return headers[0] if headers else None


def _drop_summary_columns(rows: list[list[str]], settings: ReadSettings) -> list[list[str]]:
    """Remove any small table, such as one of totals, that stands beside the data."""
    if all(rows[-1]) and len(rows[-1]) == max(map(len, rows)):  # every column reaches the end
        return rows
    is_filled = np.array([list(map(bool, column)) for column in zip_longest(*rows)]).T
    keep = (~find_summary_columns(is_filled, settings)).tolist()
    return [list(compress(row, keep)) for row in rows]


def _count_filled(row: list[str]) -> int:
    return sum(1 for cell in row if cell and not cell.isspace())

"""Finding the table in a grid of text: its header, and the titles and blanks around it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, pairwise, zip_longest
from statistics import median
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpucx.backends.protocol import Flags, Indices
from gpucx.data.text import counted
from gpucx.data.values.numbers import NO_NUMBER
from gpucx.data.values.strings import matches
from gpucx.io.cells import NOT_INPUT, Cells, unique_names

SAMPLE_ROWS = 300
_TOP_ROWS, _EDGE_COLUMNS = 40, 20
_NUMBER = re.compile(r"[-+\u2212($€£]*[.,]?\d[\d.,'\s\uff0e]*(?:[eE][-+]?\d+)?[-)%$€£]*")


class Header(NamedTuple):
    """The rows of a grid that name the columns, from 0, and the names. There may be none."""

    start: int
    end: int  # where the data starts
    titles: list[str] | None


@dataclass(frozen=True)
class _Agreement:
    """How one row's cells compare with the rest of their columns."""

    numbers: list[str]  # in columns of numbers
    words: int  # in columns of numbers
    familiar: int  # categories that recur
    strange: int  # categories that do not

    @property
    def foreign(self) -> int:
        return self.words + self.strange

    @property
    def is_all_words(self) -> bool:
        return self.words > 0 and not (self.numbers or self.familiar)

    @property
    def could_be_data(self) -> bool:
        native = len(self.numbers) + self.familiar
        return native > self.foreign or (bool(self.numbers) and not self.words)


def looks_like_number(cell: str) -> bool:
    """A loose test, in any country's spelling."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def fits_numbers(row: list[str], numeric: list[int]) -> bool:
    """Whether a row has a number, or a word for none, in each of these columns."""
    return all(looks_like_number(row[at]) or row[at].strip().lower() in NO_NUMBER for at in numeric)


def looks_like_units(row: list[str]) -> bool:
    """Whether cells are all in brackets, mostly repeat, or leave the last column without a name."""
    cells = [cell.strip() for cell in row]
    words = [cell for cell in cells if cell.strip("-=_") and cell.lower() not in NO_NUMBER]
    bracketed = all(word[0] in "[(" for word in words)
    return bracketed or 2 * len(set(words)) < len(cells) or cells[-1] not in words


def usual_width(rows: list[list[str]]) -> int:
    """The commonest count of cells among rows that are not blank; of a tie, the greater."""
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    return max(widths, key=lambda width: (widths[width], width), default=0)


def find_header(
    grid: list[list[str]], header: int | None, unit: str, *, spaced: bool = False
) -> tuple[int, bool]:
    """Where in the grid's first rows the table starts, and whether it starts with a header."""
    positions = [position for position, row in enumerate(grid) if _filled(row)]
    if not positions:
        raise ValueError("It is empty.")
    if header is not None:
        if header and header - 1 not in positions:
            raise ValueError(f"--header {header} names a {unit} that is empty or too far down.")
        return (header - 1, True) if header else (positions[0], False)

    rows = _without_side_notes([[cell.strip() for cell in grid[at]] for at in positions])
    fits = _fits(rows)
    typical = median(map(_filled, rows[len(rows) // 2 :]))
    full = [row for row in range(len(fits)) if 2 * _filled(rows[row]) > typical]
    if len(full) > 1 and _counts_columns(rows[full[0]]):
        below = fits[full[1]]
        if below.foreign and not (below.could_be_data or looks_like_units(rows[full[1]])):
            full.pop(0)  # a row that numbers the columns, above their names
    data = next((row for row in full if fits[row].could_be_data), len(fits))
    if above := [row for row in full if row < data]:
        worded = [positions[row] for row in above if fits[row].is_all_words]
        if spaced and (found := _spaced_header(grid, worded, len(rows[-1]))) is not None:
            return found, True
        # Group names above a header, and units below it, repeat themselves or leave gaps.
        best = max(above, key=lambda row: len({rows[row][0], *filter(None, rows[row])}))
        return positions[best], True
    if data == len(fits):
        return positions[0], True

    fit = fits[data]
    if _names_are_numbers(fit):
        return positions[data], True
    if fit.foreign and fit.foreign >= fit.familiar:
        number = positions[data] + 1
        raise ValueError(
            f"{unit.capitalize()} {number} could be column names or data. Say which with "
            f"--header {number} or --header 0."
        )
    return positions[next(row for row, fit in enumerate(fits) if fit.could_be_data)], False


def read_header(grid: list[list[str]], start: int, named: bool, *, given: bool) -> Header:
    """The header that was found or `given` at this row, with any second row that it has."""
    if not named:
        return Header(start, start, None)
    header = Header(start, start + 1, grid[start])
    if given or len(grid) < start + 3:
        return header
    if start and (names := _joined_names(grid[start - 1], grid[start])):
        return Header(start - 1, start + 1, names)
    if names := _joined_names(grid[start], grid[start + 1]):
        spanned = any(a.strip() and a == b for a, b in zip(*grid[start : start + 2], strict=False))
        if spanned or not _fits(list(filter(_filled, grid[start + 1 :])))[0].could_be_data:
            return Header(start, start + 2, names)
    numbers = [cell.strip(" ()") for cell in grid[start + 1] if cell.strip()]
    if len(numbers) > 3 and numbers == [str(at + 1) for at in range(_filled(grid[start]))]:
        worded = not fits_numbers(grid[start + 2], list(range(len(grid[start + 2]))))
        return header._replace(end=start + 2) if worded else header
    return header


def assemble(
    columns: list[pa.ChunkedArray], titles: list[str] | None, numbers: Indices, unit: str
) -> tuple[Cells, list[int]]:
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
    cells = Cells(table, numbers[rows], unit, written, has_blank_column=gapped)
    if titles and gapped and len(rows) and used[-1] - used[0] >= len(used):
        filled = [np.append(at in used, ~_is_blank(column)) for at, column in enumerate(columns)]
        beside = _side_notes(np.transpose(filled))
        cells.unused = {name: NOT_INPUT for name, at in zip(names, used, strict=True) if beside[at]}
    return cells, used


def header_notes(grid: list[list[str]], header: Header, unit: str) -> list[str]:
    """Notes on any titles above the table, and on a header of two rows."""
    notes = []
    if count := sum(1 for row in grid[: header.start] if _filled(row)):
        notes.append(
            f"The table starts at {unit} {header.start + 1}; {counted(count, unit)} above it "
            "skipped."
        )
    if header.end - header.start > 1:
        notes.append(
            f"{unit.capitalize()}s {header.start + 1} and {header.end} are read as one header; "
            "--header takes just one."
        )
    return notes


def blank_note(cells: Cells, above: int, comments: Sequence[int] = ()) -> list[str]:
    """A note on any blank rows between the first `above` and the table's last."""
    last = cells.rows.max(initial=above)
    count = last - above - len(cells.rows) - sum(number < last for number in comments)
    return [f"{counted(count, 'blank row')} skipped."] if count else []


def _joined_names(upper: list[str], lower: list[str]) -> list[str] | None:
    """Names such as "leaf width", if the upper row has groups and the lower is not enough alone."""
    pairs = [(a.strip(), b.strip()) for a, b in zip_longest(upper, lower, fillvalue="")]
    repeats = Counter(below for above, below in pairs if below and below != above)
    # The first column may be an index, which needs no name.
    lacking = any(above and below not in repeats for above, below in pairs[1:])
    if not (repeats and (lacking or repeats.total() > len(repeats))):
        return None
    # Where cells are not merged, as in a CSV file, only a group's first column has its name.
    groups = [above for above, _ in pairs]
    for at, (above, below) in enumerate(pairs[1:], 1):
        if below and not above and (repeats[below] > 1 or any(a and not b for a, b in pairs[at:])):
            groups[at] = groups[at - 1]
    if len({*groups} - {""}) < 2 or not any(a and a == b for a, b in pairwise(groups)):
        return None
    parts = ((group, below) for group, (_, below) in zip(groups, pairs, strict=True))
    return [" ".join(filter(None, dict.fromkeys(part))) for part in parts]


def _counts_columns(row: list[str]) -> bool:
    """Whether a row is 1, 2, 3 and so on, or the same from 0, perhaps after a word."""
    cells = [cell.strip("().") for cell in row if cell]
    numbers = [int(cell) for cell in cells if re.fullmatch(r"[0-9]{1,6}", cell)]
    rising = all(after == before + 1 for before, after in pairwise(numbers))
    return len(numbers) >= max(2, len(cells) - 1) and numbers[0] <= 1 and rising


def _side_notes(filled: Flags) -> Flags:
    """Which columns lie past a blank one and end well above the table, as a summary does."""
    depths = np.where(filled.any(axis=0), len(filled) - filled[::-1].argmax(axis=0), 0)
    blocks = np.cumsum(depths == 0)
    deepest = np.zeros(blocks[-1] + 1, int)
    np.maximum.at(deepest, blocks, depths)
    return (depths > 0) & (deepest[blocks] < 0.75 * depths[filled.sum(axis=0).argmax()])


def _without_side_notes(rows: list[list[str]]) -> list[list[str]]:
    if all(rows[-1]) and len(rows[-1]) == max(map(len, rows)):
        return rows
    filled = np.array([list(map(bool, column)) for column in zip_longest(*rows)]).T
    kept = (~_side_notes(filled)).tolist()
    return [list(compress(row, kept)) for row in rows]


def _spaced_header(grid: list[list[str]], lines: list[int], width: int) -> int | None:
    """The one line, if any, with a different word for each column, as a title may have too."""
    fitting = [at for at in lines if len(grid[at]) == len(set(grid[at])) == width]
    found = [at for at in fitting if not looks_like_units(grid[at])]
    for other in (at for at in found if grid[at] != grid[found[0]]):
        raise ValueError(
            f"Either line {found[0] + 1} or line {other + 1} could be the column names. "
            f"Say which with --header {found[0] + 1} or --header {other + 1}."
        )
    return found[0] if found else None


def _filled(row: list[str]) -> int:
    return sum(1 for cell in row if cell and not cell.isspace())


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
    return matches(column.fill_null(""), r"[\s\p{Z}]*")


def _fits(rows: list[list[str]]) -> list[_Agreement]:
    width = max(map(len, rows))
    judged = [j for j in range(width) if j < _EDGE_COLUMNS or j >= width - _EDGE_COLUMNS]
    numeric, recurring = set(), {}
    for j in judged:
        cells = [row[j] for row in rows if j < len(row) and row[j].lower() not in NO_NUMBER]
        lower = cells[len(cells) // 2 :]
        if 2 * sum(map(looks_like_number, lower)) > len(lower):
            numeric.add(j)
        elif 2 * len(set(lower)) <= len(lower):
            recurring[j] = Counter(cell.casefold() for cell in cells)

    def fit(row: list[str]) -> _Agreement:
        cells = {j: row[j] for j in judged if j < len(row) and row[j].lower() not in NO_NUMBER}
        numbers = [cell for j, cell in cells.items() if j in numeric and looks_like_number(cell)]
        familiar = sum(recurring[j][cells[j].casefold()] > 1 for j in cells.keys() & recurring)
        words = len(cells.keys() & numeric) - len(numbers)
        return _Agreement(numbers, words, familiar, len(cells.keys() & recurring) - familiar)

    return [fit(row) for row in rows[:_TOP_ROWS]]


def _names_are_numbers(fit: _Agreement) -> bool:
    """Whether a row reads like "0, 1, 2, 3" or like "2019, 2020, 2021, class"."""
    try:
        numbers = [float(cell) for cell in fit.numbers]
    except ValueError:
        return False
    steps = [after - before for before, after in pairwise(numbers)]
    if fit.familiar or len(steps) < 2:
        return False
    # Only the edges of a wide table are judged, so one step may span its middle.
    uneven = sum(abs(step - steps[0]) > abs(steps[0]) / 10 for step in steps)
    even = steps[0] != 0 and uneven <= (len(numbers) >= _EDGE_COLUMNS)
    return even and (fit.foreign > 0 or fit.numbers[:2] == ["0", "1"])

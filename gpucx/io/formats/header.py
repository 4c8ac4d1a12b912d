"""Which rows of a grid of text name its columns, among titles, groups, units and data."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import compress, pairwise, zip_longest
from statistics import median
from typing import NamedTuple

import numpy as np

from gpucx._utils.text import pluralize
from gpucx.data.values.numbers import NO_NUMBER
from gpucx.io.formats.layout import fits_numbers, looks_like_number, side_columns

SAMPLE_ROWS = 300
_TOP_ROWS, _EDGE_COLUMNS = 40, 20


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
    def could_be_names(self) -> bool:
        return self.is_all_words or (self.strange > 1 and not (self.numbers or self.familiar))

    @property
    def could_be_data(self) -> bool:
        native = len(self.numbers) + self.familiar
        return native > self.foreign or (bool(self.numbers) and not self.words)


def looks_like_units(row: list[str]) -> bool:
    """Whether cells are all in brackets, mostly repeat, or leave the last column without a name."""
    cells = [cell.strip() for cell in row]
    words = [cell for cell in cells if cell.strip("-=_") and cell.lower() not in NO_NUMBER]
    bracketed = all(word[0] in "[(" for word in words)
    return bracketed or 2 * len(set(words)) < len(cells) or cells[-1] not in words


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

    rows = _without_side_columns([[cell.strip() for cell in grid[at]] for at in positions])
    fits = _fits(rows)
    typical = median(map(_filled, rows[len(rows) // 2 :]))
    full = [row for row in range(len(fits)) if 2 * _filled(rows[row]) > typical]
    for row, below in pairwise(full[:4]):  # a row that numbers the names below it is a title
        names = fits[below].could_be_names and not looks_like_units(rows[below])
        if names and _counts_columns(rows[row]):
            full = full[full.index(below) :]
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
    # Official tables number their columns under the names. Data would look like the next row.
    numbers = [cell.strip(" ()") for cell in grid[start + 1] if cell.strip()]
    numbered = len(numbers) > 3 and numbers == [str(at + 1) for at in range(_filled(grid[start]))]
    if numbered and not fits_numbers(grid[start + 2], range(len(grid[start + 2]))):
        return header._replace(end=start + 2)
    return header


def header_notes(grid: list[list[str]], header: Header, unit: str) -> list[str]:
    """Notes on any titles above the table, and on a header of two rows."""
    notes = []
    if count := sum(1 for row in grid[: header.start] if _filled(row)):
        notes.append(
            f"The table starts at {unit} {header.start + 1}; {pluralize(count, unit)} above it "
            "skipped."
        )
    if header.end - header.start > 1:
        notes.append(
            f"{unit.capitalize()}s {header.start + 1} and {header.end} are read as one header; "
            "--header takes just one."
        )
    return notes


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
    """Whether a row is 1, 2, 3 or X1, X2, X3, or the same from 0, with at most one other cell."""
    found = [re.fullmatch(r"[^\W\d]*[ (]?([0-9]{1,6})[).]?", cell) for cell in row if cell]
    numbers = [int(number[1]) for number in found if number]
    rising = all(after == before + 1 for before, after in pairwise(numbers))
    return len(numbers) >= max(2, len(found) - 1) and numbers[0] <= 1 and rising


def _without_side_columns(rows: list[list[str]]) -> list[list[str]]:
    if all(rows[-1]) and len(rows[-1]) == max(map(len, rows)):
        return rows
    filled = np.array([list(map(bool, column)) for column in zip_longest(*rows)]).T
    kept = (~side_columns(filled)).tolist()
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

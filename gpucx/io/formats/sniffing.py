"""Choosing a file's delimiter from its first lines.

The sample is split at each candidate, and the candidates that give rows of a consistent width are
compared. `csv.Sniffer` is not used, as titles, decimal commas and aligned columns mislead it.
"""

import re
from itertools import pairwise
from typing import NamedTuple

from gpucx._utils.text import quoted_list
from gpucx.io.formats.layout import looks_like_number, most_common_width
from gpucx.io.settings import ReadSettings

SPACES = " "  # as a delimiter, it stands for any run of spaces and tabs
COMMENT_PATTERN = r"#+(?: [^\r\n]*)?"

_CANDIDATES = "\t;,|" + SPACES
_QUOTED_CELL = re.compile(r'(^|[\s;,|])"(?:\\"(?![;,|\r\n])|[^"]|"")*+"')
_COMMAS_FIT_A_NUMBER = re.compile(r"[^,]+(,\d[^,]*|(,\d{3})+[^,]*)?")


class _Split(NamedTuple):
    """The sample, split at one candidate delimiter."""

    rows: list[list[str]]
    width: int  # the most common one
    max_cells_checked: int  # in each row, by `still_contains`

    @property
    def n_consistent(self) -> int:
        """The number of rows that have the most common width."""
        return sum(len(row) == self.width for row in self.rows)

    @property
    def table_start(self) -> int:
        """The index of the table's first row. A header may be one cell shorter or longer."""
        widths = [len(row) for row in self.rows]
        for index, (width, next_width) in enumerate(pairwise([*widths, self.width])):
            if width > 1 and abs(width - next_width) < 2 and next_width == self.width:
                return index
        return len(widths)

    def still_contains(self, delimiter: str) -> bool:
        """Whether most rows in the lower half have this other delimiter inside a cell."""
        rows = self.rows[len(self.rows) // 2 :]
        n_containing = sum(_contains(row[: self.max_cells_checked], delimiter) for row in rows)
        return 2 * n_containing > len(rows)


def choose_delimiter(lines: list[str], settings: ReadSettings) -> str:
    """The delimiter that gives consistent rows. Of several, the one that the header also uses."""
    text = "".join(line for line in lines if not re.fullmatch(COMMENT_PATTERN, line.strip()))
    text = _QUOTED_CELL.sub(r"\1q", text)  # a quoted cell may contain anything
    sample = [line for line in re.split(r"[\r\n]", text) if line.strip()]
    splits = {}
    for delimiter in _CANDIDATES:
        rows = [line.split(None if delimiter == SPACES else delimiter) for line in sample]
        if (width := most_common_width(rows)) > 1:
            splits[delimiter] = _Split(rows, width, settings.delimiter_sample_cells)

    by_spaces = splits.pop(SPACES, None)
    consistent = _most_consistent(splits)
    if by_spaces and _is_space_separated(by_spaces, consistent):
        return SPACES
    if not splits:
        return ","

    # Keep the consistent candidates. One that is in every line may be right too, if the file has
    # faulty rows.
    splits = {
        delimiter: split
        for delimiter, split in splits.items()
        if delimiter in consistent or min(map(len, split.rows)) > 1
    }
    # A candidate that is absent from the header finds the table's start later.
    earliest = min(split.table_start for split in splits.values())
    splits = _most_consistent({d: s for d, s in splits.items() if s.table_start == earliest})
    # Prefer one that leaves no other candidate inside the cells, and then one that recurs in a row.
    best = [d for d, split in splits.items() if not any(map(split.still_contains, {*splits} - {d}))]
    best = best or [delimiter for delimiter, split in splits.items() if split.width > 2]
    if len(best) == 1:
        return best[0]
    if "\t" in splits:  # nobody types a tab into a cell
        return "\t"
    raise ValueError(
        f"Its delimiter could be any of {quoted_list(splits)}. Say which with --delimiter."
    )


def _most_consistent(splits: dict[str, _Split]) -> dict[str, _Split]:
    """The splits with at least two thirds as many consistent rows as the best."""
    best = max((split.n_consistent for split in splits.values()), default=0)
    return {d: split for d, split in splits.items() if 3 * split.n_consistent >= 2 * best}


def _is_space_separated(by_spaces: _Split, rivals: dict[str, _Split]) -> bool:
    """Whether spaces separate the cells, rather than any of these consistent candidates."""
    if SPACES not in _most_consistent(rivals | {SPACES: by_spaces}):
        return False
    for delimiter in rivals.keys() - {"\t"}:
        rival = rivals[delimiter]
        if rival.width == 2 and rival.table_start <= by_spaces.table_start:  # as in "over 30,1"
            return False
        rival_header = by_spaces.rows[min(rival.table_start, len(by_spaces.rows) - 1)]
        if _contains(rival_header, delimiter):
            return False
    if any(map(by_spaces.still_contains, ";,|")):
        return False
    by_tabs = rivals.get("\t")
    if by_tabs is None:
        return True
    # Tabs win, unless they only align columns: some are doubled, or numbers are aligned by spaces.
    body = slice(by_tabs.table_start + 1, None)
    has_extra_tabs = any(
        cell.strip() for row in by_tabs.rows[body] for cell in row[by_tabs.width :]
    )
    is_aligned = all(re.match(r" *[-.\d]+  +[-.\d?]", row[0]) for row in by_tabs.rows[body])
    widths = {len(row) for row in by_spaces.rows[body]}
    return (has_extra_tabs or is_aligned) and widths == {by_spaces.width}


def _contains(cells: list[str], delimiter: str) -> bool:
    """Whether any cell contains the delimiter, other than as a comma within a number."""
    return any(
        delimiter in cell and not (looks_like_number(cell) and _COMMAS_FIT_A_NUMBER.fullmatch(cell))
        for cell in map(str.strip, cells)
    )

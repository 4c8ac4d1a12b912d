"""Which character parts the cells of a delimited file, judged from its first lines."""

import re
from collections import Counter
from typing import NamedTuple

from gpucx.data.files.layout import looks_like_number
from gpucx.data.text import listing

SPACES = " "  # as a delimiter: any run of spaces and tabs
COMMENT = r"#+(?:\s.*)?"

_MARKS = "\t;,|"
_QUOTED = re.compile(r'(^|[\s;,|])"(?:[^"]|"")*+"')
_JUDGED_CELLS = 40


class _Split(NamedTuple):
    """The sample, cut at one delimiter."""

    rows: list[list[str]]
    width: int  # the usual one

    @property
    def agreeing(self) -> int:
        return sum(len(row) == self.width for row in self.rows)

    @property
    def start(self) -> int:
        """The first row of the table. A header may lack a title, or a trailing delimiter."""
        first = next(at for at, row in enumerate(self.rows) if len(row) == self.width)
        above = len(self.rows[first - 1]) if first else 0
        return first - (above > 1 and abs(above - self.width) == 1)

    def leaves(self, rival: str) -> bool:
        """Whether most rows still hold a rival delimiter, other than as a decimal comma."""
        lower = self.rows[len(self.rows) // 2 :]
        cells = [[cell.strip() for cell in row[:_JUDGED_CELLS]] for row in lower]
        held = [any(rival in cell and not _is_number(cell) for cell in row) for row in cells]
        return 2 * sum(held) > len(held)


def choose_delimiter(lines: list[str]) -> str:
    """The one that cuts the rows evenly. Of several, the one that the header agrees with."""
    text = "".join(line for line in lines if not re.fullmatch(COMMENT, line.strip()))
    sample = [line for line in re.split(r"[\r\n]", _QUOTED.sub(r"\1q", text)) if line.strip()]
    splits = {mark: split for mark in _MARKS + SPACES if (split := _split(sample, mark)).width > 1}
    spaced = splits.pop(SPACES, None)
    even = _most_even(splits)
    if (
        spaced
        and _most_even(even | {SPACES: spaced}).get(SPACES)
        and _is_spaced(spaced, even.get("\t"))
    ):
        return SPACES
    if splits:
        # A delimiter that is in every line may be the true one, in a file with faulty rows.
        rivals = {m: s for m, s in splits.items() if m in even or min(map(len, s.rows)) > 1}
        first = min(split.start for split in rivals.values())
        splits = _most_even({mark: s for mark, s in rivals.items() if s.start == first})
    clean = [m for m, split in splits.items() if not any(map(split.leaves, splits.keys() - {m}))]
    if len(clean) == 1 or not splits:
        return clean[0] if clean else ","
    if "\t" in splits:  # which nobody types into a cell
        return "\t"
    raise ValueError(f"Its cells could be parted by {listing(splits)}. Say which with --delimiter.")


def _split(sample: list[str], mark: str) -> _Split:
    rows = [line.split(None if mark == SPACES else mark) for line in sample]
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    return _Split(rows, max(widths, key=lambda width: (widths[width], width), default=0))


def _most_even(splits: dict[str, _Split]) -> dict[str, _Split]:
    most = max((split.agreeing for split in splits.values()), default=0)
    return {mark: split for mark, split in splits.items() if 3 * split.agreeing >= 2 * most}


def _is_spaced(spaced: _Split, tabbed: _Split | None) -> bool:
    """Spaces part the cells if nothing else does, or if tabs do but are sometimes doubled."""
    if any(map(spaced.leaves, ";,|")):
        return False
    if tabbed is None:
        return True
    body = list(zip(tabbed.rows, spaced.rows, strict=True))[tabbed.start + 1 :]
    doubled = any(cell.strip() for tabs, _ in body for cell in tabs[tabbed.width :])
    return doubled and all(len(spaces) == spaced.width for _, spaces in body)


def _is_number(cell: str) -> bool:
    return looks_like_number(cell) and bool(re.fullmatch(r"[^,]+(,\d[^,]*|(,\d{3})+[^,]*)?", cell))

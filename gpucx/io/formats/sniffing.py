"""Which character parts the cells of a delimited file, judged from its first lines."""

import re
from itertools import pairwise
from typing import NamedTuple

from gpucx._utils.text import quoted_list
from gpucx.io.formats.layout import looks_like_number, usual_width

SPACES = " "  # as a delimiter: any run of spaces and tabs
COMMENT = r"#+(?: [^\r\n]*)?"

_MARKS = "\t;,|"
_QUOTED = re.compile(r'(^|[\s;,|])"(?:\\"(?![;,|\r\n])|[^"]|"")*+"')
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
        widths = [len(row) for row in self.rows]
        pairs = enumerate(pairwise([*widths, self.width]))
        fits = (
            at
            for at, (own, below) in pairs
            if own > 1 and abs(own - below) < 2 and below == self.width
        )
        return next(fits, len(widths))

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
    if spaced and _most_even(even | {SPACES: spaced}).get(SPACES) and _is_spaced(spaced, even):
        return SPACES
    if splits:
        # A delimiter that is in every line may be the true one, in a file with faulty rows.
        rivals = {m: s for m, s in splits.items() if m in even or min(map(len, s.rows)) > 1}
        first = min(split.start for split in rivals.values())
        splits = _most_even({mark: s for mark, s in rivals.items() if s.start == first})
    clean = [m for m, split in splits.items() if not any(map(split.leaves, splits.keys() - {m}))]
    clean = clean or [mark for mark, split in splits.items() if split.width > 2]
    if len(clean) == 1 or not splits:
        return clean[0] if clean else ","
    if "\t" in splits:  # which nobody types into a cell
        return "\t"
    raise ValueError(
        f"Its cells could be parted by {quoted_list(splits)}. Say which with --delimiter."
    )


def _split(sample: list[str], mark: str) -> _Split:
    rows = [line.split(None if mark == SPACES else mark) for line in sample]
    return _Split(rows, usual_width(rows))


def _most_even(splits: dict[str, _Split]) -> dict[str, _Split]:
    most = max((split.agreeing for split in splits.values()), default=0)
    return {mark: split for mark, split in splits.items() if 3 * split.agreeing >= 2 * most}


def _is_spaced(spaced: _Split, even: dict[str, _Split]) -> bool:
    """Spaces part the cells if nothing else does, or if tabs do only in part."""
    for mark in even.keys() - {"\t"}:
        top = spaced.rows[min(even[mark].start, len(spaced.rows) - 1)]
        if even[mark].width == 2 and even[mark].start <= spaced.start:
            return False
        if any(mark in cell and not _is_number(cell) for cell in top):
            return False
    if any(map(spaced.leaves, ";,|")):
        return False
    if (tabbed := even.get("\t")) is None:
        return True
    body = list(zip(tabbed.rows, spaced.rows, strict=True))[tabbed.start + 1 :]
    doubled = any(cell.strip() for tabs, _ in body for cell in tabs[tabbed.width :])
    aligned = all(re.match(r" *[-.\d]+  +[-.\d?]", tabs[0]) for tabs, _ in body)
    return bool(body) and (doubled or aligned) and all(len(row) == spaced.width for _, row in body)


def _is_number(cell: str) -> bool:
    return looks_like_number(cell) and bool(re.fullmatch(r"[^,]+(,\d[^,]*|(,\d{3})+[^,]*)?", cell))

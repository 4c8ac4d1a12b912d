"""Columns that are neither numbers nor categories: identifiers, free text, dates, empty ones."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucx._utils.text import quoted_list
from gpucx.backends.protocol import Indices
from gpucx.data.values.numbers import NO_NUMBER, Numbers
from gpucx.data.values.strings import as_text, matches, text_column

Reason: TypeAlias = Literal["dates", "identifier", "text", "empty"]

GLIMPSE = 200  # the cells that decide whether text is dates, or prose
FEW_ROWS = 12  # in fewer, any column may happen to have all its cells different
_PROSE_WORDS, _PHRASE_WORDS = 8, 3
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")  # Chinese has no spaces
_PLAIN_WORD = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)?[.,!?]?")
_ID_WORDS = {"id", "uuid", "guid", "identifier", "rowid", "rownames"}
_COUNTER_WORDS = {"#", "idx", "index", "key", "line", "no", "nr", "number", "row", "unnamed"}
_MONTH = r"[^\W\d_]{3,9}\.?"
_YEAR = r"(?:\d\d){1,2}"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]{_YEAR}"
    rf"|\d\d?[- ]{_MONTH}[- ]{_YEAR}|{_MONTH} \d\d?,? \d{{4}}"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[AaPp][Mm]|Z|UTC|[-+]\d\d:?\d*)?"
_DATE = re.compile(rf"\s*(?:(?:{_DAY})(?:[T ]{_TIME})?|{_TIME})\s*")


def identifier_share(title: str) -> float | None:
    """If a column's title suggests an identifier, the share of its cells that must differ."""
    words = re.findall(r"[a-z]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower())
    if words and {words[0], words[-1]} & _ID_WORDS:
        return 0.5 if len(words) > 1 else 0.0
    return 0.9 if not title.strip() or (words and words[-1] in _COUNTER_WORDS) else None


def identifies_rows(column: pa.ChunkedArray, share: float) -> bool:
    """Whether the cells agree with such a title: enough of them differ, and none is a fraction."""
    text = as_text(column)
    measured = matches(text[:1000], r"\s*-?\d*[.,]\d*[1-9]\d*\s*").any()
    return not measured and pc.count_distinct(text).as_py() >= share * len(text)


def counts_rows(values: Numbers, first: bool) -> bool:
    """Whether these are a run of whole numbers, shuffled or not; if `first`, it may have gaps."""
    if len(values) < FEW_ROWS or len(set(values[:FEW_ROWS])) < FEW_ROWS or values[0] % 1:
        return False
    span = np.ptp(values) + 1
    if not span <= 2 * len(values) or (values % 1).any():
        return False
    if span == len(values):
        return len(np.unique(values)) == len(values)
    return first and bool((np.diff(values) > 0).all())


def why_not_categories(values: Sequence[str], counts: Indices) -> Reason | None:
    """Why cells with these counts are no categories: each names its row, or they are prose."""
    if counts.sum() < FEW_ROWS:
        return None
    # By Good and Turing, so many new rows would have a category that training lacks.
    often_new = np.count_nonzero(counts == 1) >= max(FEW_ROWS, 0.1 * counts.sum())
    if (often_new or 2 * len(counts) >= counts.sum()) and is_prose(values):
        return "text"
    return "identifier" if len(counts) >= 0.9 * counts.sum() else None


def is_prose(values: Sequence[str]) -> bool:
    """Whether cells are long, or are phrases in small letters, unlike names and addresses."""
    cells = [_WORD.findall(value) for value in values[:: max(1, len(values) // GLIMPSE)]]
    length = median(map(len, cells))
    plain = sum(
        bool(_PLAIN_WORD.fullmatch(word)) and word == word.lower()
        for cell in cells
        for word in cell
    )
    return length >= _PROSE_WORDS or (length >= _PHRASE_WORDS and 2 * plain > sum(map(len, cells)))


def holds_codes(values: Sequence[str], counts: Indices) -> bool:
    """Whether these cells are mostly different codes, of which some happen to be all digits."""
    text = text_column(values)
    digits, mixed = matches(text, r"\s*\d{3,}\s*"), matches(text, r"\s*\pL.{0,15}\d.{0,15}")
    coded = digits.any() and counts[digits | mixed].sum() >= 0.8 * counts.sum()
    return bool(
        coded and mixed.sum() >= max(3, len(values) / 10) and 2 * len(values) > counts.sum()
    )


def mostly_dates(cells: Iterable[str]) -> bool:
    """Whether most of these are dates or times, in any of the usual spellings."""
    counts = Counter(cells)
    present = {cell: n for cell, n in counts.items() if cell.strip().lower() not in NO_NUMBER}
    dates = sum(count for cell, count in present.items() if _DATE.fullmatch(cell))
    return 2 * dates > sum(present.values())


def left_out_notes(left_out: Mapping[str, str], cures: Mapping[str, str]) -> Iterator[str]:
    """A sentence for each reason that columns are left out for, ending in any cure for it."""
    for reason in dict.fromkeys(left_out.values()):
        names = quoted_list(name for name, why in left_out.items() if why == reason)
        yield f"Not learned from ({reason}): {names}{cures.get(reason, '')}."

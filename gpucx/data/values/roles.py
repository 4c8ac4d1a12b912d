"""Recognising columns that are not ordinary features: identifiers, free text and dates.

An identifier would let a model memorise rows, or read the label from the order of a sorted table.
Free text and dates hardly ever repeat, so they are useless as categories. Such columns are *left
out* of the features, and the user is told.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucx._utils.text import quoted_list
from gpucx.backends.types import Indices
from gpucx.data.settings import DATA_SETTINGS, DataSettings
from gpucx.data.values.numbers import NUMERIC_MISSING_MARKERS, Numbers
from gpucx.data.values.strings import as_text, matches, text_column

LeftOutReason: TypeAlias = Literal["dates", "identifier", "text", "empty"]

# Words in a column's name that suggest an identifier: strongly, and weakly.
_ID_WORDS = {"id", "uuid", "guid", "identifier", "rowid", "rownames"}
_COUNTER_WORDS = {"#", "idx", "index", "key", "line", "no", "nr", "number", "row", "unnamed"}

# Chinese and Japanese have no spaces, so two of their characters count as a word.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")
_ALPHABETIC_WORD = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)?[.,!?]?")
_FRACTIONAL_NUMBER = r"\s*-?\d*[.,]\d*[1-9]\d*\s*"

_MONTH = r"[^\W\d_]{3,9}\.?"
_YEAR = r"(?:\d\d){1,2}"
_DATE = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]{_YEAR}"
    rf"|\d\d?[- ]{_MONTH}[- ]{_YEAR}|{_MONTH} \d\d?,? \d{{4}}"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[AaPp][Mm]|Z|UTC|[-+]\d\d:?\d*)?"
_DATE_OR_TIME = re.compile(rf"\s*(?:(?:{_DATE})(?:[T ]{_TIME})?|{_TIME})\s*")


def identifier_threshold(name: str, settings: DataSettings = DATA_SETTINGS) -> float | None:
    """The share of distinct values that a column of this name needs to count as an identifier.

    The more clearly the name says so, the lower it is. None if the name does not suggest one.
    """
    split_camel_case = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    words = re.findall(r"[a-z]+|#", split_camel_case.lower())
    if words and {words[0], words[-1]} & _ID_WORDS:
        return settings.min_named_id_distinct_share if len(words) > 1 else 0.0
    if not name.strip() or (words and words[-1] in _COUNTER_WORDS):
        return settings.min_identifier_distinct_share
    return None


def is_identifier(column: pa.ChunkedArray, min_distinct_share: float) -> bool:
    """Whether a column has enough distinct values for an identifier, and is no measurement."""
    text = as_text(column)
    if matches(text[:1000], _FRACTIONAL_NUMBER).any():
        return False
    return pc.count_distinct(text).as_py() >= min_distinct_share * len(text)


def holds_row_numbers(
    values: Numbers, is_first: bool, settings: DataSettings = DATA_SETTINGS
) -> bool:
    """Whether a column holds row numbers: consecutive integers, in any order.

    If it `is_first` in its table and is ascending, it may also skip up to half of the numbers.
    """
    min_rows = settings.min_role_rows
    if len(set(values[:min_rows])) < min_rows or values[0] % 1:  # settles most columns quickly
        return False
    span = np.ptp(values) + 1
    is_compact = span <= 2 * len(values)  # False if any value is NaN
    if not is_compact or (values % 1).any():
        return False
    if span == len(values):
        return len(np.unique(values)) == len(values)
    return is_first and bool((np.diff(values) > 0).all())


def left_out_reason(
    values: Sequence[str], counts: Indices, settings: DataSettings = DATA_SETTINGS
) -> LeftOutReason | None:
    """Whether distinct values with these counts are "text" or an "identifier". None if neither."""
    n_rows = counts.sum()
    if n_rows < settings.min_role_rows:
        return None
    min_singletons = max(settings.min_role_rows, settings.min_text_singleton_share * n_rows)
    rarely_repeats = np.count_nonzero(counts == 1) >= min_singletons or 2 * len(counts) >= n_rows
    if rarely_repeats and _is_free_text(values, settings):
        return "text"
    return "identifier" if len(counts) >= settings.min_identifier_distinct_share * n_rows else None


def holds_serial_codes(
    values: Sequence[str], counts: Indices, settings: DataSettings = DATA_SETTINGS
) -> bool:
    """Whether distinct values with these counts are serial codes, such as "A17599" and "113803".

    Some of those are all digits, so the column could be mistaken for numbers with typos.
    """
    text = text_column(values)
    is_digits = matches(text, r"\s*\d{3,}\s*")
    is_alphanumeric = matches(text, r"\s*\pL.{0,15}\d.{0,15}")
    n_rows = counts.sum()
    are_mostly_codes = counts[is_digits | is_alphanumeric].sum() >= settings.min_code_share * n_rows
    has_both_forms = is_digits.any() and is_alphanumeric.sum() >= max(3, len(values) / 10)
    return bool(are_mostly_codes and has_both_forms and 2 * len(values) > n_rows)


def are_mostly_dates(cells: Iterable[str]) -> bool:
    """Whether most of the cells that are not missing are dates or times, in a common format."""
    counts = Counter(cells)
    present = {
        cell: n for cell, n in counts.items() if cell.strip().lower() not in NUMERIC_MISSING_MARKERS
    }
    n_dates = sum(count for cell, count in present.items() if _DATE_OR_TIME.fullmatch(cell))
    return 2 * n_dates > sum(present.values())


def left_out_notes(left_out: Mapping[str, str], advice: Mapping[str, str]) -> Iterator[str]:
    """A sentence for each reason in `left_out`, naming its columns and ending in any `advice`."""
    for reason in dict.fromkeys(left_out.values()):
        names = quoted_list(name for name, why in left_out.items() if why == reason)
        yield f"Not learned from ({reason}): {names}{advice.get(reason, '')}."


def _is_free_text(values: Sequence[str], settings: DataSettings) -> bool:
    """Whether values are long, or are phrases in lower case, unlike names and addresses."""
    sample = values[:: max(1, len(values) // settings.role_sample_cells)]
    word_lists = [_WORD.findall(value) for value in sample]
    median_length = median(map(len, word_lists))
    if median_length >= settings.min_sentence_words:
        return True
    words = [word for word_list in word_lists for word in word_list]
    n_lower = sum(bool(_ALPHABETIC_WORD.fullmatch(word)) and word == word.lower() for word in words)
    return median_length >= settings.min_phrase_words and 2 * n_lower > len(words)

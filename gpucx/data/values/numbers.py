"""Parsing columns of numbers as people write them: "$58,138", "1.204,5", "(12.5)" or "7%".

A column is numeric only if every cell is a number or missing. The decimal mark may be a point or a
comma, and is inferred from all of a table's columns together. For a column that does not parse,
`NonNumbers` finds the cells at fault, and judges whether they are mistakes or categories.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpucx.backends.threads import default_threads, parallel
from gpucx.backends.types import Flags, Indices
from gpucx.data.settings import DATA_SETTINGS, DataSettings
from gpucx.data.values import Conventions
from gpucx.data.values.strings import as_text, is_text, matches, text_column

Numbers = NDArray[np.float64]
_ParsedByMark = dict[str, Numbers]  # a column's values under each decimal mark that it allows

# In a numeric column, these mean a missing value, in any case.
NUMERIC_MISSING_MARKERS = {
    "",
    "?",
    "<null>",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    r"\n",
}
_FAST_MISSING_MARKERS = "NA", "?", "<null>"  # the common ones, which the fast path handles

# Arrow is slow to fail on a long column of words, so its first cells are tried first.
_PROBE_CELLS = 64
_MIN_PROBED_LENGTH = 100 * _PROBE_CELLS
_MIN_THREADED_LENGTH = 10_000

_SENTINEL_NUMBER = r"(?i)[-+]?(\d+(\.\d*)?(e[-+]?\d+)?|inf|infinity)"
_CURRENCY_SIGN = r"\p{Sc}"
# In "$1,234" the comma separates thousands, since no price is given to a tenth of a cent.
_PRICE_WITH_THOUSANDS = r"\s*[-+(]?\s*[$£¥].*,\d{3}.*"
_NUMBER_WITH_UNIT = r"\s*[<>~]?=? ?[-+]?\d[\d.,]* ?[^\d]{0,8}"  # or with a bound: "12 kg", "<0.5"


class AmbiguousNumber(NamedTuple):
    """A column's first cell, such as "1,234", whose value depends on an unknown decimal mark."""

    column: Any
    position: int
    with_point: float
    with_comma: float


@dataclass
class NumberColumns:
    """The columns in which every cell is a number or missing."""

    values: dict[Any, Numbers]
    decimal: str | None = None  # the table's decimal mark, if one was needed and could be settled
    with_commas: set[Any] = field(default_factory=set)  # the columns read with a decimal comma
    ambiguous: list[AmbiguousNumber] = field(default_factory=list)  # read with a decimal point


def parse_numbers(
    columns: Mapping[Any, pa.ChunkedArray],
    conventions: Conventions,
    *,
    marks: str = ".,",
    doubt_points: bool = False,
) -> NumberColumns:
    """Parse those of a table's columns that hold numbers, allowing any of these decimal `marks`.

    A cell such as "1,234" is read with the mark that the table's other numbers require, or else
    with that of the `conventions`. A point, as in "1.234", is normally taken for the decimal mark.
    It is questioned too if the table may have decimal commas, or with `doubt_points`.
    """
    longest = max(map(len, columns.values()), default=0)
    n_threads = default_threads() if longest > _MIN_THREADED_LENGTH else 1

    def parse_each(names: list[Any], parse: Callable[[pa.ChunkedArray], Any]) -> dict[Any, Any]:
        """The results for those of the named columns that parse."""
        results = parallel(parse, [columns[name] for name in names], n_threads, "Reading numbers")
        pairs = zip(names, results, strict=True)
        return {name: result for name, result in pairs if result is not None}

    def parse_with_each_mark(column: pa.ChunkedArray) -> _ParsedByMark | None:
        results = {mark: _parse_formatted(column, mark, conventions.missing) for mark in marks}
        return {mark: values for mark, values in results.items() if values is not None} or None

    # Parse plain numbers by the fast path, and the other columns with each decimal mark.
    numbers = NumberColumns(parse_each(list(columns), _parse_plain) if "." in marks else {})
    remaining = [name for name in columns if name not in numbers.values]
    parsed = parse_each(remaining, parse_with_each_mark)

    if doubt_points or any(_may_use_decimal_comma(columns[name], parsed[name]) for name in parsed):
        # Settle the table's mark. The points in the plain columns might now separate thousands.
        plain_text = [name for name in numbers.values if is_text(columns[name])]
        parsed |= parse_each(plain_text, parse_with_each_mark)
        numbers.decimal = _infer_decimal_mark(columns, parsed, conventions.decimal)
        if not numbers.decimal:
            numbers.ambiguous = [
                _first_ambiguous(name, by_mark)
                for name, by_mark in parsed.items()
                if _depends_on_mark(by_mark)
            ]

    # Read each column with the first mark that fits it, or with the table's if that matters.
    for name, by_mark in parsed.items():
        mark = next(iter(by_mark))
        if numbers.decimal and _depends_on_mark(by_mark):
            mark = numbers.decimal
        numbers.values[name] = by_mark[mark]
        if mark == ",":
            numbers.with_commas.add(name)
    if conventions.missing:
        for name, values in numbers.values.items():
            numbers.values[name] = sentinels_to_nan(values, conventions.missing)
    return numbers


def sentinels_to_nan(values: Numbers, missing_markers: Sequence[str]) -> Numbers:
    """Replace by NaN any number, such as -999, that is among the markers for a missing value."""
    sentinels = [
        float(marker)
        for marker in missing_markers
        if re.fullmatch(_SENTINEL_NUMBER, marker.strip())
    ]
    return np.where(np.isin(values, sentinels), np.nan, values) if sentinels else values


def booleans_as_digits(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Replace true by "1" and false by "0", for a column that was numeric in training."""
    if not (is_text(column) or pa.types.is_boolean(column.type)):
        return column
    text = as_text(column)
    for word, digit in ("true", "1"), ("false", "0"):
        text = pc.replace_substring_regex(text, rf"(?i)^\s*{word}\s*$", digit)
    return text


def is_missing(text: pa.ChunkedArray, extra_markers: Sequence[str]) -> Flags:
    """Which cells would mean a missing value in a numeric column."""
    markers = sorted(NUMERIC_MISSING_MARKERS | {marker.strip().lower() for marker in extra_markers})
    normalized = pc.utf8_lower(pc.utf8_trim_whitespace(text.fill_null("")))
    return np.asarray(pc.is_in(normalized, pa.array(markers, text.type)))


class NonNumbers(NamedTuple):
    """The cells that keep a column from being numeric, and what they seem to be."""

    flags: Flags  # for each distinct value, whether it is neither a number nor missing
    are_mistakes: bool  # rather than categories, as "5 or more" is among "2", "3" and "4"
    are_minority: bool  # at least half of the cells that are not missing are numbers
    have_units: bool  # the column would be numeric without its units, as in "12 kg"

    @classmethod
    def find(
        cls,
        values: Sequence[str],
        counts: Indices,
        missing_markers: Sequence[str],
        marks: str = ".,",
        settings: DataSettings = DATA_SETTINGS,
    ) -> "NonNumbers":
        """Examine a column's distinct values, which have these counts."""
        text = text_column(values)
        is_present = ~is_missing(text, missing_markers)
        stripped = _strip_formatting(text)
        by_mark = (matches(stripped, _number_pattern(mark)) & is_present for mark in marks)
        is_number = max(by_mark, key=lambda flags: counts[flags].sum())  # under the better mark
        has_unit = matches(text, _NUMBER_WITH_UNIT) & is_present
        has_many_units = has_unit.sum() > settings.max_numeric_categories
        may_have_units = bool(has_many_units) and not _are_codes_with_letters(text)

        def dominate(flags: Flags) -> bool:
            return _is_mostly_numeric(flags[is_present], counts[is_present], settings)

        n_present = counts[is_present].sum()
        return cls(
            flags=is_present & ~is_number,
            are_mistakes=bool(is_number.any()) and dominate(is_number),
            are_minority=bool(n_present > 0 and 2 * counts[is_number].sum() >= n_present),
            have_units=may_have_units and dominate(is_number | has_unit),
        )


def _are_codes_with_letters(text: pa.ChunkedArray) -> bool:
    """Whether cells such as "21A" end in too many different letters for those to be units.

    K, M, G and T are not counted, since they are multipliers, as in "10K".
    """
    lettered = text.filter(matches(text, r"\d+[A-Z]"))
    return len({cell[-1] for cell in lettered.to_pylist()} - set("KMGT")) > 2


def _is_mostly_numeric(is_number: Flags, counts: Indices, settings: DataSettings) -> bool:
    """Whether a column's words are rare, or its distinct numbers too many to be categories."""
    n_numbers = counts[is_number].sum()
    n_words = counts[~is_number].sum()
    max_words = max(settings.max_mistaken_words, settings.max_mistaken_word_share * n_numbers)
    has_few_words = n_words <= max_words and n_words < n_numbers
    has_many_numbers = is_number.sum() > max(settings.max_numeric_categories, (~is_number).sum())
    return bool(n_words == 0 or has_few_words or has_many_numbers)


def _may_use_decimal_comma(column: pa.ChunkedArray, by_mark: _ParsedByMark) -> bool:
    """Whether a column parses only with a decimal comma, or has commas that could be decimal."""
    if list(by_mark) == [","]:
        return True
    return _depends_on_mark(by_mark) and bool(matches(column, ".*,.*").any())


def _infer_decimal_mark(
    columns: Mapping[Any, pa.ChunkedArray], parsed: dict[Any, _ParsedByMark], default: str | None
) -> str | None:
    """The mark that some columns require, or `default` if none does or if they disagree.

    With no requirement and no default, a price such as "$1,234" shows that the mark is a point.
    """
    required = {mark for by_mark in parsed.values() if len(by_mark) == 1 for mark in by_mark}
    if required:
        return required.pop() if len(required) == 1 else default
    ambiguous = (columns[name] for name, by_mark in parsed.items() if _depends_on_mark(by_mark))
    if not default and any(matches(column, _PRICE_WITH_THOUSANDS).any() for column in ambiguous):
        return "."
    return default


def _depends_on_mark(by_mark: _ParsedByMark) -> bool:
    """Whether a column parses with both decimal marks, but to different values."""
    return len(by_mark) == 2 and not np.array_equal(by_mark["."], by_mark[","], equal_nan=True)


def _first_ambiguous(name: Any, by_mark: _ParsedByMark) -> AmbiguousNumber:
    with_point, with_comma = by_mark.values()
    position = int((np.abs(with_point - with_comma) > 0).argmax())
    return AmbiguousNumber(name, position, with_point[position], with_comma[position])


def _parse_plain(column: pa.ChunkedArray) -> Numbers | None:
    """The fast path, for numbers as programs write them. None if any cell is something else."""
    values = _cast_to_float(column)
    if not is_text(column):
        return values
    for marker in _FAST_MISSING_MARKERS:  # one at a time, which is faster than `is_in`
        if values is not None:
            break
        is_marker = pc.equal(column, marker)
        if pc.any(is_marker).as_py():
            column = pc.if_else(is_marker, None, column)
            values = _cast_to_float(column)
    return values


def _cast_to_float(column: pa.ChunkedArray) -> Numbers | None:
    """Arrow's own conversion, or None if it fails. A duration becomes seconds."""
    dtype = column.type
    if pa.types.is_duration(dtype):
        return column.to_numpy() / np.timedelta64(1, "s")
    is_number = (
        pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_decimal(dtype)
    )
    if not (is_number or is_text(column) or pa.types.is_null(dtype)):
        return None
    try:
        if len(column) > _MIN_PROBED_LENGTH:
            column[:_PROBE_CELLS].cast(pa.float64(), safe=False)
        return column.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowInvalid:
        return None


def _parse_formatted(
    column: pa.ChunkedArray, mark: str, missing_markers: Sequence[str]
) -> Numbers | None:
    """Parse a column with this decimal mark, trying the cheapest ways first. None if it fails."""
    if not is_text(column):
        return _cast_to_float(column)
    is_long = len(column) > _MIN_PROBED_LENGTH
    if is_long and _parse_formatted(column[:_PROBE_CELLS], mark, missing_markers) is None:
        return None

    # Plain numbers, perhaps with a decimal comma.
    if mark == "." or not pc.any(pc.match_substring(column, ".")).as_py():
        values = _parse_plain(column if mark == "." else pc.replace_substring(column, ",", "."))
        if values is not None:
            return values

    # Plain numbers with padding, or with less common markers for missing values.
    text = pc.if_else(is_missing(column, missing_markers), None, pc.utf8_trim_whitespace(column))
    if mark == "." and (values := _cast_to_float(text)) is not None:
        return values

    # Currency signs, thousands separators, percentages and accountants' negatives.
    stripped = _strip_formatting(text)
    if not (matches(stripped, _number_pattern(mark)) | np.asarray(text.is_null())).all():
        return None
    digits = pc.replace_substring_regex(stripped, rf"^\+|[^-+\deE{mark}]", "")
    values = _cast_to_float(pc.replace_substring(digits, mark, "."))
    return None if values is None else values / np.where(matches(stripped, ".*%"), 100, 1)


def _strip_formatting(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Remove currency signs and padding, and rewrite "(12)" and "12-" as "-12"."""
    text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\u2212", "-")
    text = pc.replace_substring_regex(
        text, rf"^(\s*[-+(]?)\s*{_CURRENCY_SIGN}\s*|\s*{_CURRENCY_SIGN}\s*$", r"\1"
    )
    return pc.replace_substring_regex(
        pc.utf8_trim_whitespace(text), r"^\((.*)\)$|^(.+)-$", r"-\1\2"
    )


def _number_pattern(mark: str) -> str:
    """A regular expression for a number with this decimal mark, after `_strip_formatting`."""
    separator = rf"[{',' if mark == '.' else '.'} '\x{{2019}}]"
    in_thousands = rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+"  # 1,234,567
    in_lakhs = rf"[1-9]\d?(?:{separator}\d\d)+{separator}\d{{3}}"  # 12,34,567
    integer = rf"(?:\d+|{in_thousands}|{in_lakhs})"
    point = re.escape(mark)
    return rf"[-+]?(?:{integer}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?(?: ?%)?"

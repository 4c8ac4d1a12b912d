"""Numbers as people write them. A column of numbers is read right, or the odd cell is found."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpucx.backends.protocol import Flags, Indices
from gpucx.backends.threads import default_threads, parallel
from gpucx.data.values import Conventions
from gpucx.data.values.strings import as_text, is_text, matches, text_column

Numbers = NDArray[np.float64]
Readings = dict[str, Numbers]  # by decimal mark

NO_NUMBER = {"", "?", "<null>", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", r"\n"}
_CODE = r"(?i)[-+]?(\d+(\.\d*)?(e[-+]?\d+)?|inf|infinity)"  # such as -999, for "no value"
_USUAL_GAPS = "NA", "?", "<null>"
_GLIMPSE = 64
_CURRENCY = r"\p{Sc}"
_THOUSANDS_OF_MONEY = r"\s*[-+(]?\s*[$£¥].*,\d{3}.*"  # no price is given to a tenth of a cent
_QUANTITY = r"\s*[<>~]?=? ?[-+]?\d[\d.,]* ?[^\d]{0,8}"  # with a unit or a bound: "12 kg", "<0.5"


class Ambiguity(NamedTuple):
    """A cell such as "1,234", whose decimal mark nothing shows."""

    column: Any
    position: int
    by_point: float
    by_comma: float


@dataclass
class NumberColumns:
    """The columns in which every cell is a number or missing."""

    values: dict[Any, Numbers]
    decimal: str | None = None  # the mark that was shown, if the text needed one
    with_commas: set[Any] = field(default_factory=set)  # the columns that have decimal commas
    ambiguous: list[Ambiguity] = field(default_factory=list)  # these were read by the point


def parse_numbers(
    columns: Mapping[Any, pa.ChunkedArray],
    conventions: Conventions,
    *,
    marks: str = ".,",
    doubt_points: bool = False,
) -> NumberColumns:
    """Read those of a table's columns that hold numbers, with any of these decimal marks.

    "1,234" follows the mark that the other numbers prove, or else the conventions'. So does
    "1.234" if there are such commas, or under `doubt_points`.
    """
    threads = default_threads() if max(map(len, columns.values()), default=0) > 10_000 else 1

    def read(chosen: list[Any], job: Callable[[pa.ChunkedArray], Any]) -> dict[Any, Any]:
        found = parallel(job, [columns[name] for name in chosen], threads, "Reading numbers")
        return {name: one for name, one in zip(chosen, found, strict=True) if one is not None}

    def both_ways(column: pa.ChunkedArray) -> Readings | None:
        found = {mark: _parse(column, mark, conventions.missing) for mark in marks}
        return {mark: values for mark, values in found.items() if values is not None} or None

    numbers = NumberColumns(read(list(columns), _plain) if "." in marks else {})
    readings = read([name for name in columns if name not in numbers.values], both_ways)
    if doubt_points or any(
        list(found) == [","] or (_differ(found) and matches(columns[name], ".*,.*").any())
        for name, found in readings.items()
    ):
        readings |= read([name for name in numbers.values if is_text(columns[name])], both_ways)
        numbers.decimal = _decimal_mark(columns, readings, conventions.decimal)
        for name in (n for n, found in readings.items() if _differ(found) and not numbers.decimal):
            by_point, by_comma = readings[name].values()
            at = int((np.abs(by_point - by_comma) > 0).argmax())
            numbers.ambiguous.append(Ambiguity(name, at, by_point[at], by_comma[at]))
    for name, found in readings.items():
        mark = numbers.decimal if numbers.decimal and _differ(found) else next(iter(found))
        numbers.values[name] = found[mark]
        if mark == ",":
            numbers.with_commas.add(name)
    if conventions.missing:
        numbers.values = {
            name: without_codes(own, conventions.missing) for name, own in numbers.values.items()
        }
    return numbers


def without_codes(values: Numbers, missing: Sequence[str]) -> Numbers:
    """With NaN for any number, such as -999, that is among the words for "no value"."""
    codes = [float(word) for word in missing if re.fullmatch(_CODE, word.strip())]
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def booleans_as_digits(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column that a model knows as numbers, with 1 for true and 0 for false."""
    if not (is_text(column) or pa.types.is_boolean(column.type)):
        return column
    text = as_text(column)
    for word, digit in ("true", "1"), ("false", "0"):
        text = pc.replace_substring_regex(text, rf"(?i)^\s*{word}\s*$", digit)
    return text


def is_missing(text: pa.ChunkedArray, extra: Sequence[str]) -> Flags:
    """Which cells would mean "no value" in a column of numbers."""
    words = pa.array(sorted(NO_NUMBER | {word.strip().lower() for word in extra}), text.type)
    return np.asarray(pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(text.fill_null(""))), words))


class Strays(NamedTuple):
    """The words in a column that is not all numbers."""

    flags: Flags  # for each distinct cell
    are_mistakes: bool  # rather than categories, as "5 or more" is beside "2", "3" and "4"
    are_minority: bool
    have_units: bool  # so that the column would be numbers without them

    @classmethod
    def among(
        cls, values: Sequence[str], counts: Indices, missing: Sequence[str], marks: str = ".,"
    ) -> "Strays":
        """Of a column's distinct cells, with these counts."""
        text = text_column(values)
        present = ~is_missing(text, missing)
        bare = _undecorated(text)
        numeric = max(
            (matches(bare, _pattern(mark)) & present for mark in marks),
            key=lambda found: counts[found].sum(),
        )
        quantities = matches(text, _QUANTITY) & present
        has_units = quantities.sum() > 12 and not _are_lettered_codes(text)
        return cls(
            present & ~numeric,
            bool(numeric.any()) and _mostly_numbers(numeric[present], counts[present]),
            bool(2 * counts[numeric].sum() >= counts[present].sum() > 0),
            bool(has_units) and _mostly_numbers((numeric | quantities)[present], counts[present]),
        )


def _are_lettered_codes(text: pa.ChunkedArray) -> bool:
    """Whether cells such as "21A" end in too many different letters for a unit, or for "10K"."""
    coded = text.filter(matches(text, r"\d+[A-Z]"))
    return len({cell[-1] for cell in coded.to_pylist()} - set("KMGT")) > 2


def _mostly_numbers(numeric: Flags, counts: Indices) -> bool:
    numbers, words = counts[numeric].sum(), counts[~numeric].sum()
    rare_words = words <= max(2, 0.05 * numbers) and words < numbers
    return bool(words == 0 or rare_words or numeric.sum() > max(12, (~numeric).sum()))


def _decimal_mark(
    columns: Mapping[Any, pa.ChunkedArray], readings: dict[Any, Readings], usual: str | None
) -> str | None:
    """The one mark that some columns can be read with alone. Two such marks prove nothing."""
    proven = {mark for found in readings.values() if len(found) == 1 for mark in found}
    if proven:
        return proven.pop() if len(proven) == 1 else usual
    in_doubt = (columns[name] for name, found in readings.items() if _differ(found))
    if not usual and any(matches(column, _THOUSANDS_OF_MONEY).any() for column in in_doubt):
        return "."
    return usual


def _differ(found: Readings) -> bool:
    return len(found) == 2 and not np.array_equal(found["."], found[","], equal_nan=True)


def _plain(column: pa.ChunkedArray) -> Numbers | None:
    """The fast way, for a column of numbers and gaps as programs write them."""
    values = _cast(column)
    for word in _USUAL_GAPS if is_text(column) else ():  # in turn, which is faster than `is_in`
        if values is None and pc.any(gaps := pc.equal(column, word)).as_py():
            column = pc.if_else(gaps, None, column)
            values = _cast(column)
    return values


def _cast(column: pa.ChunkedArray) -> Numbers | None:
    kind = column.type
    if pa.types.is_duration(kind):
        return column.to_numpy() / np.timedelta64(1, "s")
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    if not (numeric or is_text(column) or pa.types.is_null(kind)):
        return None
    try:
        if len(column) > 100 * _GLIMPSE:  # Arrow is slow to give up on a long column of words.
            column[:_GLIMPSE].cast(pa.float64(), safe=False)
        return column.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowInvalid:
        return None


def _parse(column: pa.ChunkedArray, mark: str, missing: Sequence[str]) -> Numbers | None:
    if not is_text(column):
        return _cast(column)
    if len(column) > 100 * _GLIMPSE and _parse(column[:_GLIMPSE], mark, missing) is None:
        return None
    if mark == "." or not pc.any(pc.match_substring(column, ".")).as_py():
        values = _plain(column if mark == "." else pc.replace_substring(column, ",", "."))
        if values is not None:
            return values
    text = pc.if_else(is_missing(column, missing), None, pc.utf8_trim_whitespace(column))
    if mark == "." and (values := _cast(text)) is not None:
        return values

    bare = _undecorated(text)
    if not (matches(bare, _pattern(mark)) | np.asarray(text.is_null())).all():
        return None
    digits = pc.replace_substring_regex(bare, rf"^\+|[^-+\deE{mark}]", "")
    values = _cast(pc.replace_substring(digits, mark, "."))
    return None if values is None else values / np.where(matches(bare, ".*%"), 100, 1)


def _undecorated(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells without currency signs and padding, and with any minus as "-" in front."""
    text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\u2212", "-")
    text = pc.replace_substring_regex(
        text, rf"^(\s*[-+(]?)\s*{_CURRENCY}\s*|\s*{_CURRENCY}\s*$", r"\1"
    )
    return pc.replace_substring_regex(
        pc.utf8_trim_whitespace(text), r"^\((.*)\)$|^(.+)-$", r"-\1\2"
    )


def _pattern(mark: str) -> str:
    group = rf"[{',' if mark == '.' else '.'} '\x{{2019}}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
    point = re.escape(mark)
    return rf"[-+]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?(?: ?%)?"

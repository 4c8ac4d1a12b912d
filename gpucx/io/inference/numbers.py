"""Numbers as people write them. A column of numbers is read right, or the odd cell is named."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpucx.backends.threads import default_threads, parallel
from gpucx.data.text import quoted
from gpucx.io.cells import Cells, Options, is_text, matches

Numbers = NDArray[np.float64]
Readings = dict[str, Numbers]  # by decimal mark

NO_NUMBER = {"", "?", "<null>", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", r"\n"}
_CODE = r"(?i)[-+]?(\d+(\.\d*)?(e[-+]?\d+)?|inf|infinity)"  # such as -999, for "no value"
_USUAL_GAPS = pa.array(["?", "NA", "<null>"])
_GLIMPSE = 64
_CURRENCY = r"\p{Sc}"


def read_numbers(cells: Cells, names: list[str], options: Options) -> dict[str, Numbers]:
    """Those of these columns in which every cell is a number or missing.

    "1,234" and "1.234" follow the decimal mark that the file's other numbers prove. The cells
    are told of any decimal comma, and of any point beside it.
    """
    text = {name for name in names if is_text(cells.table[name])}
    threads = default_threads() if len(cells.rows) > 10_000 else 1

    def read(chosen: list[str], job: Callable[[pa.ChunkedArray], Any]) -> dict[str, Any]:
        found = parallel(job, [cells.table[name] for name in chosen], threads, "Reading numbers")
        return {name: one for name, one in zip(chosen, found, strict=True) if one is not None}

    def both_ways(column: pa.ChunkedArray) -> Readings | None:
        found = {mark: _parse(column, mark, options.missing) for mark in options.decimal or ".,"}
        return {mark: values for mark, values in found.items() if values is not None} or None

    numbers = {} if options.decimal == "," else read(names, _plain)
    readings = read([name for name in names if name not in numbers], both_ways)
    in_doubt = (cells.dialect and cells.dialect.delimiter == ";") or any(
        list(found) == [","] or (_differ(found) and matches(cells.table[name], ".*,.*").any())
        for name, found in readings.items()
    )
    if in_doubt:
        readings |= read([name for name in numbers if name in text], both_ways)
    proven = {mark for found in readings.values() if len(found) == 1 for mark in found}
    commas = set()
    for name, found in readings.items():
        mark = next(iter(found))
        if in_doubt and _differ(found):
            if len(proven) != 1:
                row = int((np.abs(found["."] - found[","]) > 0).argmax())
                raise _ambiguous(cells.describe(name, row), name, found["."][row], found[","][row])
            (mark,) = proven
        numbers[name] = found[mark]
        if mark == ",":
            commas.add(name)
    if commas:
        others = (numbers.keys() & text) - commas
        points = any(pc.any(pc.match_substring(cells.table[n], ".")).as_py() for n in others)
        cells.note_marks(",." if points else ",")
    if cells.sheet and not options.decimal:
        _refuse_typed_points(cells, list(numbers))
    if codes := [float(word) for word in options.missing if re.fullmatch(_CODE, word.strip())]:
        return {name: np.where(np.isin(v, codes), np.nan, v) for name, v in numbers.items()}
    return numbers


def spelled(text: pa.ChunkedArray, mark: str) -> NDArray[np.bool_]:
    """Which cells are numbers with this decimal mark."""
    return matches(_undecorated(text), _pattern(mark))


def is_missing(text: pa.ChunkedArray, extra: Sequence[str]) -> NDArray[np.bool_]:
    """Which cells would mean "no value" in a column of numbers."""
    words = pa.array(sorted(NO_NUMBER | {word.strip().lower() for word in extra}), text.type)
    return np.asarray(pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(text.fill_null(""))), words))


def _refuse_typed_points(cells: Cells, names: list[str]) -> None:
    """A sheet's true numbers do not show what the point means in one that was kept as text."""
    sheet = cells.sheet or {}
    typed = [(n, v) for n in names for v, _ in sheet[n] if isinstance(v, str) and "." in v]
    if typed and all(re.fullmatch(r"\s*-?[1-9]\d{0,2}\.\d{3}\s*", value) for _, value in typed):
        name, value = typed[0]
        where = cells.describe(name, cells.table[name].index(value).as_py())
        raise _ambiguous(where, name, float(value), float(value.replace(".", "")))


def _ambiguous(where: str, name: str, by_point: float, by_comma: float) -> ValueError:
    return ValueError(
        f"{where}, which could be {by_point:.12g} or {by_comma:.12g}. Say which with --decimal '.' "
        f"or --decimal ',', or leave it out with --ignore {quoted(name)}."
    )


def _differ(found: Readings) -> bool:
    return len(found) == 2 and not np.array_equal(found["."], found[","], equal_nan=True)


def _plain(column: pa.ChunkedArray) -> Numbers | None:
    """The fast way, for a column of numbers and gaps as programs write them."""
    values = _cast(column)
    if values is None and is_text(column):
        return _cast(pc.if_else(pc.is_in(column, _USUAL_GAPS), None, column))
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

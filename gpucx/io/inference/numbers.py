"""Parsing a file's numeric columns, and refusing numbers such as "1,234" that have two readings."""

import re

import pyarrow.compute as pc

from gpucx._utils.text import quoted
from gpucx.data.values import Conventions
from gpucx.data.values.numbers import NumberColumns, parse_numbers
from gpucx.data.values.strings import is_text
from gpucx.io.cells import Options, RawTable

_POINT_MAY_GROUP_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2}\.\d{3}\s*")


def read_numbers(
    raw: RawTable, names: list[str], options: Options, default_decimal: str | None = None
) -> NumberColumns:
    """Parse those of these columns in which every cell is a number or missing.

    `default_decimal` applies if the file's numbers do not show which decimal mark it uses.
    """
    numbers = parse_numbers(
        {name: raw.table[name] for name in names},
        Conventions(options.missing, decimal=default_decimal),
        marks=options.decimal or ".,",
        # Semicolons are the delimiter in countries that write a thousand as 1.000.
        doubt_points=bool(raw.dialect and raw.dialect.delimiter == ";"),
    )
    if numbers.ambiguous:
        raise _ambiguity_error(raw, *numbers.ambiguous[0])
    if numbers.with_commas:  # record the marks, so that numbers written later can match them
        others = (raw.table[name] for name in numbers.values.keys() - numbers.with_commas)
        has_points = any(
            pc.any(pc.match_substring(column, ".")).as_py() for column in filter(is_text, others)
        )
        raw.record_decimal_marks(",." if has_points else ",")
    if not options.decimal:
        _check_numbers_stored_as_text(raw, list(numbers.values))
    return numbers


def _check_numbers_stored_as_text(raw: RawTable, names: list[str]) -> None:
    """Refuse a workbook if its only text cells with a point are like "1.234".

    Its true numbers are stored without a mark, so they do not show what the point means.
    """
    if not raw.sheet_values:
        return
    with_points = [
        (name, value)
        for name in names
        for value in raw.sheet_values[name]
        if isinstance(value, str) and "." in value
    ]
    if with_points and all(_POINT_MAY_GROUP_THOUSANDS.fullmatch(text) for _, text in with_points):
        name, text = with_points[0]
        index = raw.table[name].index(text).as_py()
        raise _ambiguity_error(raw, name, index, float(text), float(text.replace(".", "")))


def _ambiguity_error(
    raw: RawTable, name: str, index: int, with_point: float, with_comma: float
) -> ValueError:
    return ValueError(
        f"{raw.describe_cell(name, index)}, which could be {with_point:.12g} or {with_comma:.12g}. "
        "Give the decimal mark with --decimal '.' or --decimal ',', or leave the column out with "
        f"--ignore {quoted(name)}."
    )

"""A file's columns of numbers. One that could be read in two ways is refused."""

import re

import pyarrow.compute as pc

from gpucx._utils.text import quoted
from gpucx.data.values import Conventions
from gpucx.data.values.numbers import NumberColumns, Numbers, parse_numbers
from gpucx.data.values.strings import is_text
from gpucx.io.cells import Options, RawTable


def read_numbers(cells: RawTable, names: list[str], options: Options) -> dict[str, Numbers]:
    """Those of these columns in which every cell is a number or missing."""
    return number_columns(cells, names, options).values


def number_columns(
    cells: RawTable, names: list[str], options: Options, usual_mark: str | None = None
) -> NumberColumns:
    """The cells are told of any decimal comma, and of any point beside it."""
    numbers = parse_numbers(
        {name: cells.table[name] for name in names},
        Conventions(options.missing, decimal=usual_mark),
        marks=options.decimal or ".,",
        doubt_points=bool(cells.dialect and cells.dialect.delimiter == ";"),
    )
    for name, position, by_point, by_comma in numbers.ambiguous:
        raise _ambiguous(cells.describe(name, position), name, by_point, by_comma)
    if numbers.with_commas:
        others = (cells.table[name] for name in numbers.values.keys() - numbers.with_commas)
        points = any(pc.any(pc.match_substring(c, ".")).as_py() for c in filter(is_text, others))
        cells.note_marks(",." if points else ",")
    if cells.sheet and not options.decimal:
        _refuse_typed_points(cells, list(numbers.values))
    return numbers


def _refuse_typed_points(cells: RawTable, names: list[str]) -> None:
    """A sheet's true numbers do not show what the point means in one that was kept as text."""
    sheet = cells.sheet or {}
    typed = [(n, v) for n in names for v in sheet[n] if isinstance(v, str) and "." in v]
    if typed and all(re.fullmatch(r"\s*-?[1-9]\d{0,2}\.\d{3}\s*", value) for _, value in typed):
        name, value = typed[0]
        where = cells.describe(name, cells.table[name].index(value).as_py())
        raise _ambiguous(where, name, float(value), float(value.replace(".", "")))


def _ambiguous(where: str, name: str, by_point: float, by_comma: float) -> ValueError:
    return ValueError(
        f"{where}, which could be {by_point:.12g} or {by_comma:.12g}. Say which with --decimal '.' "
        f"or --decimal ',', or leave it out with --ignore {quoted(name)}."
    )

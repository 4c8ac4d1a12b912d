"""Weka's ARFF and KEEL's dialect of it. SciPy's reader takes neither KEEL nor sparse rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpucx._utils.memory import require_memory_to_build
from gpucx._utils.text import find_name, pluralize, quoted
from gpucx.io.cells import NOT_INPUT, Options, RawTable, extension, unique_names
from gpucx.io.formats.lines import numbered_lines

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# Weka parts values at commas and at spaces. KEEL's hold spaces, so a list with its full count of
# commas is parted only at those.
_BY_COMMAS = re.compile(rf"""\s*+({_QUOTED}|(?!['"])[^,]*+)\s*+(,|$)""")
_BY_EITHER = re.compile(rf"""[\s,]*+({_QUOTED}|[^'"\s,][^\s,]*+)(?:[\s,]*+$|([\s,]))""")
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]++)\s*+(.*)")
_SPAN = (
    rf"""(?<![^\s,{{])(?:{_QUOTED}|['"].*)"""  # a quoted value, or all that follows an open quote
)
_COMMENT = re.compile(rf"({_SPAN})|(?!(?<=\d)%(?:[,}}]|$))%.*")  # but "5%," is a value
_CLASS_INDEX = re.compile(r"%\s*CLASSINDEX:\s*(first|[1-9]\d{0,8})\s*$", re.ASCII)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_ABSENT = {"?", "<null>", ""}
_NO_CLASS = {"<null>", "unlabeled"}  # in any case; KEEL's semi-supervised sets have the second


@dataclass
class _Header:
    titles: list[str] = field(default_factory=list)
    levels: dict[int, list[str]] = field(default_factory=dict)
    numeric: set[int] = field(default_factory=set)
    strings: set[int] = field(default_factory=set)
    dates: set[int] = field(default_factory=set)
    roles: dict[str, list[str]] = field(default_factory=dict)
    class_index: int = 0


def read_arff(path: Path, options: Options) -> RawTable:
    """The cells of an ARFF or KEEL file as text, with the kinds and the target that it declares."""
    lines = iter(numbered_lines(path, options.encoding))
    header = _read_header(lines)
    body = [(number, line) for number, line in lines if not line.startswith("%")]
    names = unique_names(header.titles)
    require_memory_to_build((len(body), len(names)), "The table")
    zeros = [header.levels.get(position, ["0"])[0] for position in range(len(names))]
    rows = [_row(_uncommented(line), number, zeros) for number, line in body]
    columns = list(zip(*rows, strict=True)) or [()] * len(names)
    questioning = {
        position for position, levels in header.levels.items() if {"'?'", '"?"'} & {*levels}
    }
    inputs, outputs = (
        [find_name(name, names, "@attribute") for name in header.roles.get(role, [])]
        for role in ("@input", "@output")
    )
    # Without @outputs, KEEL's is the last attribute.
    classes = outputs or (names[-1:] if header.roles or extension(path) == ".dat" else [])
    texts = [
        _texts(column, at in questioning, names[at] in classes) for at, column in enumerate(columns)
    ]
    cells = RawTable(
        pa.table(texts, names=names),
        np.array([number for number, _ in body], np.int64),
        "line",
        numeric={names[position] for position in header.numeric},
        nominal={names[position] for position in (*header.levels, *header.strings)},
        unused={names[position]: NOT_INPUT for position in header.dates},
        questioning={names[position] for position in questioning},
    )
    ignored = {name.casefold() for name in np.atleast_1d(options.ignore)}
    for position, levels in header.levels.items():
        listed = {*map(_unquoted, levels), *_ABSENT, None}
        strays = [cell for cell in texts[position].unique().to_pylist() if cell not in listed]
        if strays and (name := names[position]).casefold() not in ignored:
            raise ValueError(
                f"{cells.describe(name, texts[position].index(strays[0]).as_py())}, which its "
                f"@attribute line does not list. Correct it, or use --ignore {quoted(name)}."
            )

    cells.unused |= dict.fromkeys(
        [*outputs, *(set(names) - set(inputs) if inputs else ())], NOT_INPUT
    )
    if outputs:
        cells.target = outputs[-1]
    elif 0 < header.class_index <= len(names):
        cells.target = names[header.class_index - 1]
    return cells


def _read_header(lines: Iterator[tuple[int, str]]) -> _Header:
    header = _Header()
    for number, line in lines:
        if line.startswith("%"):
            # Weka's collections of data sets name the class in a comment.
            if found := _CLASS_INDEX.match(line):
                header.class_index = 1 if found[1] == "first" else int(found[1])
            continue
        keyword, *rest = _uncommented(line).split(maxsplit=1)
        keyword, declaration = keyword.lower(), "".join(rest)
        if keyword == "@data" and header.titles:
            return header
        if keyword == "@attribute":
            _declare(header, declaration, number)
        elif keyword in ("@input", "@inputs", "@output", "@outputs"):
            header.roles[keyword.rstrip("s")] = [
                _unquoted(name) for name in _values(declaration, number, 1) if name
            ]
        elif keyword != "@relation":
            raise ValueError(f"Line {number} has {quoted(line)} where @attribute was expected.")
    raise ValueError("It has no @data line.")


def _declare(header: _Header, declaration: str, number: int) -> None:
    found = _ATTRIBUTE.fullmatch(declaration)
    kind, position = found[2] if found else "", len(header.titles)
    if kind.startswith("{") and kind.endswith("}"):
        header.levels[position] = _values(kind[1:-1], number)
    elif kind.lower().startswith(("numeric", "real", "integer")):
        header.numeric.add(position)
    elif kind.lower().startswith("date"):
        header.dates.add(position)
    elif kind.lower().startswith("string"):
        header.strings.add(position)
    else:
        raise ValueError(
            f"Line {number} declares {quoted(declaration)}, but an attribute needs a name and then "
            "numeric, real, integer, string, date or {a, list}."
        )
    header.titles.append(_unquoted(found[1] if found else ""))


def _texts(column: tuple[str, ...], questioning: bool, keel_class: bool) -> pa.Array:
    """Values without their quotes. Where '?' is a value, a bare ? becomes an empty cell."""
    encoded = pa.array(column, pa.string()).dictionary_encode()
    empty = ({"?"} if questioning else set()) | (_NO_CLASS if keel_class else set())
    values = encoded.dictionary.to_pylist()
    texts = [None if value.lower() in empty else _unquoted(value) for value in values]
    return pa.array(texts, pa.string()).take(encoded.indices)


def _row(line: str, number: int, zeros: list[str]) -> list[str]:
    if line.endswith("}") and re.search(r"[\s,}]\{[\d.\s]++\}$", line):
        raise ValueError(f"Line {number} gives its row a weight, which gpucx cannot use.")
    if line.startswith("{"):
        return _sparse_row(line, number, zeros)
    values = _values(line, number, len(zeros))
    if len(values) == len(zeros) + 1 and not values[-1]:
        values.pop()
    if len(values) != len(zeros):
        raise ValueError(
            f"Line {number} has {pluralize(len(values), 'value')}, but the header declares "
            f"{pluralize(len(zeros), 'attribute')}."
        )
    return values


def _sparse_row(line: str, number: int, zeros: list[str]) -> list[str]:
    if not line.endswith("}"):
        raise ValueError(f"Line {number} opens a sparse row and does not close it.")
    row, inside = zeros.copy(), line[1:-1].strip(" \t,")
    items = _split(_BY_EITHER, inside, number) if inside else []
    if len(items) % 2 or not all(re.fullmatch(r"[0-9]{1,9}", index) for index in items[::2]):
        raise ValueError(f"Line {number} is a sparse row, but not of pairs 'index value'.")
    for index, value in zip(map(int, items[::2]), items[1::2], strict=True):
        if index >= len(row):
            raise ValueError(
                f"Line {number} has index {index}, but the last attribute is {len(row) - 1}."
            )
        row[index] = value
    return row


def _values(text: str, number: int, wanted: int = 2) -> list[str]:
    """The values of a list that should have at least this many, with their quotes."""
    quotes = "'" in text or '"' in text
    commas = (re.sub(_SPAN, "", text) if quotes else text).count(",")
    if commas + 1 < wanted and text.strip(" \t,"):
        return _split(_BY_EITHER, text, number)
    return _split(_BY_COMMAS, text, number) if quotes else list(map(str.strip, text.split(",")))


def _split(pattern: re.Pattern[str], text: str, number: int) -> list[str]:
    """The pattern's first group is a value, and its second says that another follows."""
    values, position = [], 0
    while item := pattern.match(text, position):
        values.append(item[1].strip())
        if not item[2]:
            return values
        position = item.end()
    raise ValueError(f"Line {number} cannot be read from {quoted(text[position:])} on.")


def _unquoted(value: str) -> str:
    if len(value) < 2 or value[0] not in "'\"" or value[-1] != value[0]:
        return value.strip()
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])


def _uncommented(line: str) -> str:
    return _COMMENT.sub(r"\1", line).strip() if "%" in line else line

"""Weka's ARFF and KEEL's dialect of it. SciPy's reader takes neither KEEL nor sparse rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpucx.data.files.cells import Cells, Options, open_text, unique_names
from gpucx.data.memory import require_host_memory
from gpucx.data.text import counted, find_name, quoted

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_VALUE = re.compile(rf"""\s*+({_QUOTED}|(?!['"])[^,]*+)\s*+(,|$)""")
_ENTRY = re.compile(rf"""\s*+(\d{{1,9}})\s++({_QUOTED}|(?!['"])[^,]*+)\s*+(,|$)""", re.ASCII)
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]++)\s*+(.*)")
_COMMENT = re.compile(rf"({_QUOTED})|\s%.*")
_CLASS_INDEX = re.compile(r"%\s*CLASSINDEX:\s*(first|[1-9]\d{0,8})\s*$", re.ASCII)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_ABSENT = {"?", "<null>", ""}


@dataclass
class _Header:
    titles: list[str] = field(default_factory=list)
    levels: dict[int, list[str]] = field(default_factory=dict)
    numeric: set[int] = field(default_factory=set)
    dates: set[int] = field(default_factory=set)
    roles: dict[str, list[str]] = field(default_factory=dict)
    class_index: int = 0


def read_arff(path: Path, options: Options) -> Cells:
    """The cells of an ARFF or KEEL file as text, with the kinds and the target that it declares."""
    with open_text(path, options.encoding) as stream:
        lines = ((number, text) for number, line in enumerate(stream, 1) if (text := line.strip()))
        header = _read_header(lines)
        body = [(number, line) for number, line in lines if not line.startswith("%")]
    names = unique_names(header.titles)
    require_host_memory((len(body), len(names)), "The table")
    zeros = [header.levels.get(position, ["0"])[0] for position in range(len(names))]
    rows = [_row(_uncommented(line), number, zeros) for number, line in body]
    columns = list(zip(*rows, strict=True)) or [()] * len(names)
    cells = Cells(
        pa.table([pa.array(column, pa.string()) for column in columns], names=names),
        np.array([number for number, _ in body], np.int64),
        "line",
        numeric={names[position] for position in header.numeric},
        nominal={names[position] for position in header.levels},
        unused={names[position] for position in header.dates},
    )
    for position, levels in header.levels.items():
        if strays := set(columns[position]) - {*levels, *_ABSENT}:
            row = next(row for row, cell in enumerate(columns[position]) if cell in strays)
            where = cells.describe(names[position], row)
            raise ValueError(f"{where}, which its @attribute line does not list.")

    inputs, outputs = (
        [find_name(name, names, "@attribute") for name in header.roles.get(role, [])]
        for role in ("@input", "@output")
    )
    cells.unused |= set(outputs) | (set(names) - set(inputs) if inputs else set())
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
            header.roles[keyword.rstrip("s")] = list(filter(None, _values(declaration, number)))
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
    elif kind.lower() != "string":
        raise ValueError(
            f"Line {number} declares {quoted(declaration)}, but an attribute needs a name and then "
            "numeric, real, integer, string, date or {a, list}."
        )
    header.titles.append(_unquoted(found[1] if found else ""))


def _row(line: str, number: int, zeros: list[str]) -> list[str]:
    if line.endswith("}") and re.search(r",\s*+\{[\d.\s]++\}$", line):
        raise ValueError(f"Line {number} gives its row a weight, which gpucx cannot use.")
    if line.startswith("{"):
        return _sparse_row(line, number, zeros)
    values = _values(line, number)
    if len(values) == len(zeros) + 1 and not values[-1]:
        values.pop()
    if len(values) != len(zeros):
        raise ValueError(
            f"Line {number} has {counted(len(values), 'value')}, but the header declares "
            f"{counted(len(zeros), 'attribute')}."
        )
    return values


def _sparse_row(line: str, number: int, zeros: list[str]) -> list[str]:
    if not line.endswith("}"):
        raise ValueError(f"Line {number} opens a sparse row and does not close it.")
    row, inside = zeros.copy(), line[1:-1].strip()
    for entry in _items(_ENTRY, inside, number) if inside else ():
        if int(entry[1]) >= len(row):
            raise ValueError(
                f"Line {number} has index {entry[1]}, but the last attribute is {len(row) - 1}."
            )
        row[int(entry[1])] = _unquoted(entry[2])
    return row


def _values(text: str, number: int) -> list[str]:
    if "'" not in text and '"' not in text:
        return [value.strip() for value in text.split("," if "," in text else "\t")]
    return [_unquoted(item[1]) for item in _items(_VALUE, text, number)]


def _items(pattern: re.Pattern[str], text: str, number: int) -> Iterator[re.Match[str]]:
    """Matches that cover a comma-separated list; each one's last group is its comma."""
    position = 0
    while item := pattern.match(text, position):
        yield item
        if not item[pattern.groups]:
            return
        position = item.end()
    raise ValueError(f"Line {number} cannot be read from {quoted(text[position:])} on.")


def _unquoted(value: str) -> str:
    if len(value) < 2 or value[0] not in "'\"" or value[-1] != value[0]:
        return value.strip()
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])


def _uncommented(line: str) -> str:
    return _COMMENT.sub(r"\1", line).strip() if "%" in line else line

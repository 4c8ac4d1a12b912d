"""Reading Weka's ARFF and KEEL's dialect of it. SciPy's reader supports no KEEL or sparse rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpucx._utils.memory import require_memory_to_build
from gpucx._utils.text import find_name, pluralize, quoted
from gpucx.io.cells import NOT_INPUT, Options, RawTable, unique_names
from gpucx.io.files import extension
from gpucx.io.formats.lines import numbered_lines

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_QUOTED_OR_UNCLOSED = rf"""(?<![^\s,{{])(?:{_QUOTED}|['"].*)"""
# In both, group 1 is a value, and group 2 is the separator if another value follows.
_VALUE_TO_COMMA = re.compile(rf"""\s*+({_QUOTED}|(?!['"])[^,]*+)\s*+(,|$)""")
_VALUE_TO_COMMA_OR_SPACE = re.compile(
    rf"""[\s,]*+({_QUOTED}|[^'"\s,][^\s,]*+)(?:[\s,]*+$|([\s,]))"""
)
_NAME_AND_TYPE = re.compile(rf"({_QUOTED}|[^\s{{]++)\s*+(.*)")
# A % starts a comment, except inside quotes (group 1) or at the end of a value such as "5%".
_COMMENT = re.compile(rf"({_QUOTED_OR_UNCLOSED})|(?!(?<=\d)%(?:[,}}]|$))%.*")
_CLASS_INDEX = re.compile(r"%\s*CLASSINDEX:\s*(first|[1-9]\d{0,8})\s*$", re.ASCII)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_MISSING = {"?", "<null>", "", None}
_KEEL_NO_LABEL = {"<null>", "unlabeled"}  # the second is in KEEL's semi-supervised sets


@dataclass
class _Declarations:
    """What precedes @data. Attributes are identified by their index."""

    titles: list[str] = field(default_factory=list)
    levels: dict[int, list[str]] = field(default_factory=dict)  # of nominal ones, still quoted
    numeric: set[int] = field(default_factory=set)
    strings: set[int] = field(default_factory=set)
    dates: set[int] = field(default_factory=set)
    keel_roles: dict[str, list[str]] = field(default_factory=dict)  # "@input" and "@output"
    class_number: int = 0  # from 1, if a comment gives it


def read_arff(path: Path, options: Options) -> RawTable:
    """The cells as text, with the column types and the target that the file declares."""
    lines = iter(numbered_lines(path, options))
    declared = _read_declarations(lines)
    body = [(number, line) for number, line in lines if not line.startswith("%")]
    names = unique_names(declared.titles)
    require_memory_to_build((len(body), len(names)), "The table")
    # A value that a sparse row omits is 0, or a nominal attribute's first level.
    defaults = [declared.levels.get(j, ["0"])[0] for j in range(len(names))]
    rows = [_parse_row(_strip_comment(line), number, defaults) for number, line in body]
    columns = list(zip(*rows, strict=True)) or [()] * len(names)

    # KEEL lists its input and output attributes. Its target is by default the last attribute.
    inputs, outputs = (
        [find_name(name, names, "@attribute") for name in declared.keel_roles.get(role, [])]
        for role in ("@input", "@output")
    )
    is_keel = declared.keel_roles or extension(path) == ".dat"
    keel_targets = (outputs or names[-1:]) if is_keel else []
    # A quoted '?' can be declared as a category. Only a bare ? is then missing.
    quoted_marks = {"'?'", '"?"'}
    literal = {names[j] for j, levels in declared.levels.items() if quoted_marks & set(levels)}
    texts = []
    for name, column in zip(names, columns, strict=True):
        nulls = {"?"} if name in literal else set()
        if name in keel_targets:
            nulls |= _KEEL_NO_LABEL
        texts.append(_unquote_column(column, nulls))

    unused = [names[j] for j in declared.dates] + outputs
    if inputs:
        unused += set(names) - set(inputs)
    raw = RawTable(
        pa.table(texts, names=names),
        np.array([number for number, _ in body], np.int64),
        "line",
        numeric={names[j] for j in declared.numeric},
        nominal={names[j] for j in (*declared.levels, *declared.strings)},
        unused=dict.fromkeys(unused, NOT_INPUT),
        literal_question_mark=literal,
    )
    if outputs:
        raw.target = outputs[-1]
    elif 0 < declared.class_number <= len(names):
        raw.target = names[declared.class_number - 1]
    _check_levels(raw, {names[j]: levels for j, levels in declared.levels.items()}, options)
    return raw


def _check_levels(raw: RawTable, levels: dict[str, list[str]], options: Options) -> None:
    """Refuse a nominal value that its attribute does not declare, unless the column is ignored."""
    ignored = {name.casefold() for name in np.atleast_1d(options.ignore)}
    for name, declared in levels.items():
        allowed = {*map(_unquote, declared), *_MISSING}
        column = raw.table[name]
        undeclared = [value for value in column.unique().to_pylist() if value not in allowed]
        if undeclared and name.casefold() not in ignored:
            raise ValueError(
                f"{raw.describe_cell(name, column.index(undeclared[0]).as_py())}, which its "
                f"@attribute line does not list. Correct it, or use --ignore {quoted(name)}."
            )


def _read_declarations(lines: Iterator[tuple[int, str]]) -> _Declarations:
    """Consume the lines up to and including @data."""
    declared = _Declarations()
    for number, line in lines:
        if line.startswith("%"):
            if match := _CLASS_INDEX.match(line):  # a convention in Weka's collections of data sets
                declared.class_number = 1 if match[1] == "first" else int(match[1])
            continue
        keyword, *rest = _strip_comment(line).split(maxsplit=1)
        keyword = keyword.lower()
        argument = "".join(rest)
        if keyword == "@data" and declared.titles:
            return declared
        if keyword == "@attribute":
            _add_attribute(declared, argument, number)
        elif keyword in ("@input", "@inputs", "@output", "@outputs"):
            names = _split_values(argument, number, min_values=1)
            declared.keel_roles[keyword.rstrip("s")] = [_unquote(name) for name in names if name]
        elif keyword != "@relation":
            raise ValueError(f"Line {number} has {quoted(line)} where @attribute was expected.")
    raise ValueError("It has no @data line.")


def _add_attribute(declared: _Declarations, text: str, line_number: int) -> None:
    match = _NAME_AND_TYPE.fullmatch(text)
    name, type_text = match.groups() if match else ("", "")
    index = len(declared.titles)
    if type_text.startswith("{") and type_text.endswith("}"):
        declared.levels[index] = _split_values(type_text[1:-1], line_number, min_values=2)
    elif type_text.lower().startswith(("numeric", "real", "integer")):
        declared.numeric.add(index)
    elif type_text.lower().startswith("date"):
        declared.dates.add(index)
    elif type_text.lower().startswith("string"):
        declared.strings.add(index)
    else:
        raise ValueError(
            f"Line {line_number} declares {quoted(text)}, but an attribute needs a name and then a "
            "type: numeric, real, integer, string, date, or a list such as {yes, no}."
        )
    declared.titles.append(_unquote(name))


def _unquote_column(column: tuple[str, ...], nulls: set[str]) -> pa.Array:
    """Unquote each distinct value once. The `nulls`, in any case, become empty cells."""
    encoded = pa.array(column, pa.string()).dictionary_encode()
    values = encoded.dictionary.to_pylist()
    texts = [None if value.lower() in nulls else _unquote(value) for value in values]
    return pa.array(texts, pa.string()).take(encoded.indices)


def _parse_row(line: str, line_number: int, defaults: list[str]) -> list[str]:
    """A row's values, still quoted. `defaults` has each attribute's value in a sparse row."""
    if line.endswith("}") and re.search(r"[\s,}]\{[\d.\s]++\}$", line):
        raise ValueError(f"Line {line_number} gives its row a weight, which gpucx cannot use.")
    if line.startswith("{"):
        return _parse_sparse_row(line, line_number, defaults)
    values = _split_values(line, line_number, min_values=len(defaults))
    if len(values) == len(defaults) + 1 and not values[-1]:  # a trailing comma
        values.pop()
    if len(values) != len(defaults):
        raise ValueError(
            f"Line {line_number} has {pluralize(len(values), 'value')}, but the header declares "
            f"{pluralize(len(defaults), 'attribute')}."
        )
    return values


def _parse_sparse_row(line: str, line_number: int, defaults: list[str]) -> list[str]:
    if not line.endswith("}"):
        raise ValueError(f"Line {line_number} starts a sparse row with {{, but has no closing }}.")
    content = line[1:-1].strip(" \t,")
    items = _tokenize(_VALUE_TO_COMMA_OR_SPACE, content, line_number) if content else []
    if len(items) % 2 or not all(re.fullmatch(r"[0-9]{1,9}", index) for index in items[::2]):
        raise ValueError(f"Line {line_number} is a sparse row, so it needs 'index value' pairs.")
    row = defaults.copy()
    for index, value in zip(map(int, items[::2]), items[1::2], strict=True):
        if index >= len(row):
            raise ValueError(
                f"Line {line_number} has index {index}, but indices go only up to {len(row) - 1}."
            )
        row[index] = value
    return row


def _split_values(text: str, line_number: int, min_values: int) -> list[str]:
    """Split a list, keeping its quotes.

    Weka separates values by commas or spaces, but KEEL's unquoted values may contain spaces. So
    spaces separate only if the commas alone give fewer than `min_values`.
    """
    has_quotes = "'" in text or '"' in text
    n_commas = (re.sub(_QUOTED_OR_UNCLOSED, "", text) if has_quotes else text).count(",")
    if n_commas + 1 < min_values and text.strip(" \t,"):
        return _tokenize(_VALUE_TO_COMMA_OR_SPACE, text, line_number)
    if has_quotes:
        return _tokenize(_VALUE_TO_COMMA, text, line_number)
    return list(map(str.strip, text.split(",")))


def _tokenize(value_pattern: re.Pattern[str], text: str, line_number: int) -> list[str]:
    """Match one value after another, until one has no separator (group 2) after it."""
    values = []
    position = 0
    while match := value_pattern.match(text, position):
        values.append(match[1].strip())
        if not match[2]:
            return values
        position = match.end()
    raise ValueError(
        f"Line {line_number} cannot be read from {quoted(text[position:])} on. Check its quotes."
    )


def _unquote(value: str) -> str:
    if len(value) < 2 or value[0] not in "'\"" or value[-1] != value[0]:
        return value.strip()
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])


def _strip_comment(line: str) -> str:
    return _COMMENT.sub(r"\1", line).strip() if "%" in line else line

"""A file's categories and class labels, with a note of the spellings that become one."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from gpucx._utils.text import quoted, quoted_list
from gpucx.backends.protocol import Indices
from gpucx.data.values import Conventions
from gpucx.data.values.categories import (
    ABSENT,
    NO_CATEGORY,
    SPREADSHEET_ERRORS,
    KnownLevels,
    merge_cases,
    respelled,
    tidied,
)
from gpucx.data.values.numbers import NO_NUMBER
from gpucx.data.values.strings import as_text, is_text, matches
from gpucx.io.cells import Options, RawTable

# 1,500 could be either of two numbers, and 1.000 need not be the same as 1.
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,14})(\.\d+|,(?!\d{3}$)\d+)?([eE][-+]?\d\d?)?", re.ASCII)
_TRAILING_ZEROS = re.compile(r"^\+|[.,](?!000$)0+$")


def distinct(cells: RawTable, name: str) -> tuple[Indices, list[str]]:
    """Each cell's position among a column's different cells, and those cells as text."""
    text = as_text(cells.table[name]).fill_null("")
    values = pc.unique(text)
    return pc.index_in(text, values).to_numpy(), values.to_pylist()


def read_categories(cells: RawTable, name: str, options: Options) -> pd.Categorical:
    """A nominal feature to learn from."""
    codes, values = distinct(cells, name)
    absent = _absent(cells, name, options)
    if name in cells.nominal:
        return pd.Categorical(tidied(values, absent)).take(codes)
    levels = _merge_cases(cells, name, tidied(values, absent | NO_CATEGORY), codes, options)
    return pd.Categorical(levels).take(codes)


def match_categories(
    cells: RawTable, name: str, options: Options, known: Collection[str | None]
) -> pd.Categorical:
    """A nominal feature that a model knows these categories of."""
    codes, values = distinct(cells, name)
    find = KnownLevels(known, Conventions(options.missing, options.match_case)).category
    return pd.Categorical([find(value) for value in values]).take(codes)


def read_labels(
    cells: RawTable, name: str, options: Options, known: Collection[str] = ()
) -> pd.Series:
    """Each row's class, if it has one: as a number if all are, else spelled as any `known` one."""
    codes, values = distinct(cells, name)
    absent = _absent(cells, name, options) | SPREADSHEET_ERRORS
    levels = respelled(tidied(values, absent), known, options.match_case)
    words = {level for level in levels if level and not _NUMBER.fullmatch(level)}
    doubtful = {word for word in words if word.lower() in NO_NUMBER} - set(known)
    literal = name in cells.nominal

    # Beside classes 1, 2 and 3, NA is a gap, but None may well be a fourth class.
    gaps = set() if literal else {word for word in doubtful if word.lower() != "none"}
    numbered = all(map(_NUMBER.fullmatch, known))
    if numbered and words == gaps and set(levels) - {None, *words}:
        numbers = [
            np.nan if v is None or v in words else float(v.replace(",", ".")) for v in levels
        ]
        # 1 and 1.0 are one class, but 1.1 and 1.10 or 1 and 1,000 may well be two.
        spellings = {
            level and (level if literal else _TRAILING_ZEROS.sub("", level)) for level in levels
        }
        if len(spellings - {None, *words}) == len({n for n in numbers if n == n}):
            _note_merges(cells, name, values, [None if n != n else n for n in numbers], known)
            cells.note_marks({".", ","} & set("".join(filter(None, levels))))
            return pd.Series(np.array(numbers)[codes], name=name)
    _note_merges(cells, name, values, levels, known)
    unclear = [] if literal or options.missing else sorted(doubtful)
    for word in (word for word in unclear if _marks_missing_numbers(cells, name, word)):
        raise ValueError(
            f"{quoted(word)} marks missing numbers in this file, and is also a label in column "
            f"{quoted(name)}. Use --missing {word} if those rows have no label, or --nominal "
            f"{quoted(name)} if it is a class."
        )
    if not (literal or known):
        levels = _merge_cases(cells, name, levels, codes, options)
        if options.match_case is None and (twins := _twins(levels)):
            raise ValueError(
                f"The labels {quoted_list(twins)} in column {quoted(name)} differ only by case. Use "
                "--ignore-case if they are one class, or --match-case if they are not."
            )
    return pd.Series(pd.Series(levels).array.take(codes), name=name)


def _absent(cells: RawTable, name: str, options: Options) -> frozenset[str]:
    return ABSENT - ({"?"} if name in cells.questioning else set()) | {*options.missing}


def _note_merges(
    cells: RawTable, name: str, values: list[str], labels: Sequence[object], known: Collection[str]
) -> None:
    """Say which cells, other than by their padding, differ in the file but are one label."""
    spellings: dict[object, dict[str, None]] = defaultdict(dict)
    for value, label in zip(values, labels, strict=True):
        if label is not None and not known:
            spellings[label][" ".join(unicodedata.normalize("NFC", value).split())] = None
    if merged := [quoted_list(found) for found in spellings.values() if len(found) > 1]:
        also = f", and likewise for {len(merged) - 1} more" if len(merged) > 1 else ""
        cells.notes.append(f"In column {quoted(name)}, {merged[0]} are read as one label{also}.")


def _marks_missing_numbers(cells: RawTable, target: str, word: str) -> bool:
    return any(
        pc.any(pc.equal(pc.utf8_trim_whitespace(column), word)).as_py()
        and matches(column, r"\s*-?[\d.,]+\s*").any()
        for column in filter(is_text, cells.table.drop_columns(target).columns)
    )


def _merge_cases(
    cells: RawTable, name: str, levels: list[str | None], codes: Indices, options: Options
) -> list[str | None]:
    counts = np.bincount(codes, minlength=len(levels))
    levels, merged = merge_cases(levels, counts, options.match_case)
    cells.notes.extend(
        f"In column {quoted(name)}, {quoted_list(spellings)} are read as one; --match-case keeps them "
        "apart."
        for spellings in merged
    )
    return levels


def _twins(levels: list[str | None]) -> list[str]:
    spellings = defaultdict(set)
    for level in filter(None, levels):
        spellings[level.casefold()].add(level)
    return next((sorted(found) for found in spellings.values() if len(found) > 1), [])

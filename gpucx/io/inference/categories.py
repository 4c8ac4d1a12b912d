"""Reading nominal columns and class labels, and telling the user which spellings were merged.

The work is done on a column's distinct `values`. Their cleaned forms are `levels`, with None for
a missing value, and `codes` gives each row's index into either list.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from gpucx._utils.text import quoted, quoted_list
from gpucx.backends.types import Indices
from gpucx.data.values import Conventions
from gpucx.data.values.categories import (
    MISSING_MARKERS,
    NOMINAL_MISSING_MARKERS,
    SPREADSHEET_ERRORS,
    CategoryMatcher,
    match_spellings,
    merge_cases,
    normalize_categories,
)
from gpucx.data.values.numbers import NUMERIC_MISSING_MARKERS
from gpucx.data.values.strings import as_text, is_text, matches
from gpucx.io.cells import Options, RawTable

# Both patterns exclude three digits after the mark: "1,500" and "1.000" may be thousands.
_NUMERIC_LABEL = re.compile(
    r"[-+]?(0|[1-9]\d{0,14})(\.\d+|,(?!\d{3}$)\d+)?([eE][-+]?\d\d?)?", re.ASCII
)
_PLUS_OR_ZERO_FRACTION = re.compile(r"^\+|[.,](?!000$)0+$")


def factorize(raw: RawTable, name: str) -> tuple[Indices, list[str]]:
    """Like `pandas.factorize`, for the column as text: the codes and the distinct values."""
    text = as_text(raw.table[name]).fill_null("")
    values = pc.unique(text)
    return pc.index_in(text, values).to_numpy(), values.to_pylist()


def read_categories(raw: RawTable, name: str, options: Options) -> pd.Categorical:
    """A nominal feature for training. One that is declared nominal is taken literally."""
    codes, values = factorize(raw, name)
    missing = _missing_markers(raw, name, options)
    if name in raw.nominal:
        return pd.Categorical(normalize_categories(values, missing)).take(codes)
    levels = _merge_cases(
        raw, name, normalize_categories(values, missing | NOMINAL_MISSING_MARKERS), codes, options
    )
    return pd.Categorical(levels).take(codes)


def match_categories(
    raw: RawTable, name: str, options: Options, known: Collection[str | None]
) -> pd.Categorical:
    """A nominal feature for a model, spelled as the `known` categories of its training."""
    codes, values = factorize(raw, name)
    training_levels = CategoryMatcher(known, Conventions(options.missing, options.match_case))
    return pd.Categorical([training_levels.match_cell(value) for value in values]).take(codes)


def read_labels(
    raw: RawTable, name: str, options: Options, known: Collection[str] = ()
) -> pd.Series:
    """Each row's label, or NaN: floats if all are numbers, and otherwise text.

    If a model's classes are `known`, labels take their spelling.
    """
    codes, values = factorize(raw, name)
    missing = _missing_markers(raw, name, options) | SPREADSHEET_ERRORS
    levels = match_spellings(normalize_categories(values, missing), known, options.match_case)
    is_literal = name in raw.nominal
    words = {level for level in levels if level and not _NUMERIC_LABEL.fullmatch(level)}
    maybe_missing = {word for word in words if word.lower() in NUMERIC_MISSING_MARKERS} - set(known)

    # Beside the classes 1, 2 and 3, "NA" is a missing label, but "None" may be a fourth class.
    gaps = set() if is_literal else {word for word in maybe_missing if word.lower() != "none"}
    if words == gaps and all(map(_NUMERIC_LABEL.fullmatch, known)):
        numbers = _to_numbers([None if level in gaps else level for level in levels], is_literal)
        if numbers:
            if not known:
                _note_merged_labels(raw, name, values, numbers)
            raw.record_decimal_marks({".", ","} & set("".join(filter(None, levels))))
            return pd.Series(np.array(numbers, float)[codes], name=name)

    if not known:
        _note_merged_labels(raw, name, values, levels)
    if not (is_literal or options.missing):
        for word in sorted(maybe_missing):
            _refuse_if_missing_elsewhere(raw, name, word)
    if not (is_literal or known):
        levels = _merge_cases(raw, name, levels, codes, options)
        variants = _groups((level.casefold(), level) for level in levels if level)
        if variants and options.match_case is None:
            raise ValueError(
                f"The labels {quoted_list(sorted(variants[0]))} in column {quoted(name)} differ "
                "only by case. Use --ignore-case if they are one class, or --match-case if not."
            )
    return pd.Series(pd.Series(levels).array.take(codes), name=name)


def _missing_markers(raw: RawTable, name: str, options: Options) -> frozenset[str]:
    markers = MISSING_MARKERS - {"?"} if name in raw.literal_question_mark else MISSING_MARKERS
    return markers | set(options.missing)


def _to_numbers(levels: list[str | None], is_literal: bool) -> list[float | None] | None:
    """Numeric labels as numbers. None if there are none, or if two classes would become one.

    "1" and "1.0" are one class unless `is_literal`, but "1.1" and "1.10" may be two.
    """
    numbers = [None if level is None else float(level.replace(",", ".")) for level in levels]
    spellings = set(filter(None, levels))
    if not is_literal:
        spellings = {_PLUS_OR_ZERO_FRACTION.sub("", spelling) for spelling in spellings}
    return numbers if 0 < len(spellings) == len(set(numbers) - {None}) else None


def _groups(pairs: Iterable[tuple[object, str]]) -> list[list[str]]:
    """From (key, spelling) pairs, the distinct spellings of each key that has several."""
    spellings: dict[object, dict[str, None]] = defaultdict(dict)  # of ordered sets
    for key, spelling in pairs:
        spellings[key][spelling] = None
    return [list(group) for group in spellings.values() if len(group) > 1]


def _note_merged_labels(
    raw: RawTable, name: str, values: list[str], labels: Sequence[object]
) -> None:
    """Note the values that look different in the file, but were read as the same label."""
    visible = (" ".join(unicodedata.normalize("NFC", value).split()) for value in values)
    merged = _groups(pair for pair in zip(labels, visible, strict=True) if pair[0] is not None)
    if merged:
        more = f", and likewise for {len(merged) - 1} more" if len(merged) > 1 else ""
        raw.notes.append(
            f"In column {quoted(name)}, {quoted_list(merged[0])} are read as one label{more}."
        )


def _refuse_if_missing_elsewhere(raw: RawTable, target: str, label: str) -> None:
    """A label such as "NA" is ambiguous if a column with numbers has it too."""
    for column in filter(is_text, raw.table.drop_columns(target).columns):
        has_label = pc.any(pc.equal(pc.utf8_trim_whitespace(column), label)).as_py()
        if has_label and matches(column, r"\s*-?[\d.,]+\s*").any():
            raise ValueError(
                f"{quoted(label)} marks missing numbers in this file, and is also a label in "
                f"column {quoted(target)}. Use --missing {label} if those rows have no label, or "
                f"--nominal {quoted(target)} if it is a class."
            )


def _merge_cases(
    raw: RawTable, name: str, levels: list[str | None], codes: Indices, options: Options
) -> list[str | None]:
    """Merge levels such as "Red" and "red", with a note for each merge."""
    counts = np.bincount(codes, minlength=len(levels))
    levels, merged = merge_cases(levels, counts, options.match_case)
    for spellings in merged:
        raw.notes.append(
            f"In column {quoted(name)}, {quoted_list(spellings)} are read as one value. Use "
            "--match-case to keep them apart."
        )
    return levels

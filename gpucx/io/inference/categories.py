"""Reading nominal columns and class labels, and telling the user which spellings were merged.

The work is done on a column's distinct `values`. Their cleaned forms are `levels`, with None for
a missing value, and `codes` gives each row's index into either list. A column that the file or
--nominal *declares* nominal is taken literally: "NA" is a category, and "Red" is not "red".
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
    """Each row's index among a column's distinct values, and those as text ("" if null)."""
    text = as_text(raw.table[name]).fill_null("")
    values = pc.unique(text)
    return pc.index_in(text, values).to_numpy(), values.to_pylist()


def read_categories(raw: RawTable, name: str, options: Options) -> pd.Categorical:
    """A nominal feature for training, with its spellings merged unless it is declared nominal."""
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
    raw: RawTable, name: str, options: Options, classes: Collection[str] = ()
) -> pd.Series:
    """Each row's label, or NaN: floats if all are numbers, and otherwise text.

    `classes` are those of a fitted model, whose spelling the labels take. In training it is empty.
    """
    codes, values = factorize(raw, name)
    missing = _missing_markers(raw, name, options) | SPREADSHEET_ERRORS
    levels = match_spellings(normalize_categories(values, missing), classes, options.match_case)
    is_training = not classes
    is_declared = name in raw.nominal
    words = {level for level in levels if level and not _NUMERIC_LABEL.fullmatch(level)}
    maybe_missing = {word for word in words if word.lower() in NUMERIC_MISSING_MARKERS}
    maybe_missing -= set(classes)

    # Try numbers. Beside 1, 2 and 3, "NA" is a missing label, but "None" may be a fourth class.
    missing_words = set() if is_declared else {w for w in maybe_missing if w.lower() != "none"}
    has_only_numbers = words == missing_words
    if has_only_numbers and all(map(_NUMERIC_LABEL.fullmatch, classes)):
        numeric_levels = [None if level in missing_words else level for level in levels]
        if numbers := _to_numbers(numeric_levels, is_declared):
            if is_training:
                _note_merged_labels(raw, name, values, numbers)
            raw.record_decimal_marks({".", ","} & set("".join(filter(None, levels))))
            return pd.Series(np.array(numbers, float)[codes], name=name)

    # The labels are text. Refuse any that could be read in two ways, unless an option settles it.
    if is_training:
        _note_merged_labels(raw, name, values, levels)
    if not (is_declared or options.missing):
        for word in sorted(maybe_missing):
            _refuse_if_missing_elsewhere(raw, name, word)
    if is_training and not is_declared:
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


def _to_numbers(levels: list[str | None], is_declared: bool) -> list[float | None] | None:
    """Numeric labels as numbers. None if there are none, or if two classes would become one.

    "1" and "1.0" are one class unless the column `is_declared`, but "1.1" and "1.10" may be two.
    """
    numbers = [None if level is None else float(level.replace(",", ".")) for level in levels]
    spellings = set(filter(None, levels))
    if not is_declared:
        spellings = {_PLUS_OR_ZERO_FRACTION.sub("", spelling) for spelling in spellings}
    if not spellings:
        return None
    distinct_numbers = set(numbers) - {None}
    return numbers if len(distinct_numbers) == len(spellings) else None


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
    """Refuse a label such as "NA" as ambiguous, if a column with numbers has it too."""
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

"""Normalising the spelling of categories.

In training, spellings that differ only by case or spacing are merged into one category. Later, a
cell is matched to a training category even if another program wrote it differently, as "1.0" for
"1" or "TRUE" for "true". Categories are always strings, with None for a missing value.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from decimal import Decimal
from functools import cached_property, partial
from typing import Any

import numpy as np

from gpucx._utils.text import normalize_text
from gpucx.backends.types import Indices
from gpucx.data.values import Conventions
from gpucx.data.values.numbers import NUMERIC_MISSING_MARKERS

MISSING_MARKERS = frozenset({"", "?", "<null>"})  # these mean a missing value in any column
# A spreadsheet shows its errors in the user's language, and writes them that way to a CSV file.
_ERROR_CODES = """
    #BLOCKED! #BUSY! #CALC! #CONNECT! #DIV/0! #ERROR! #FIELD! #GETTING_DATA #N/A #NAME? #NULL! #NUM!
    #PYTHON! #REF! #SPILL! #UNKNOWN! #VALUE! #BEZUG! #NV #WERT! #ZAHL! #NOM? #NOMBRE! #NUL! #VALEUR!
    #¡DIV/0! #¡NULO! #¡NUM! #¡REF! #¡VALOR! #¿NOMBRE? #N/D #NOME? #NULO! #NÚM! #VALOR! #RIF!
    #VALORE! #DEEL/0! #GETAL! #N/B #NAAM? #VERW! #WAARDE!
"""
SPREADSHEET_ERRORS = frozenset({*_ERROR_CODES.split(), *(f"Err:{n}" for n in range(501, 541))})
# These also mean a missing value in a nominal feature. "None" does not: it is often a category.
NOMINAL_MISSING_MARKERS = SPREADSHEET_ERRORS | {
    "NA",
    "N/A",
    "n/a",
    "<NA>",
    "NaN",
    "nan",
    "NULL",
    "null",
    r"\N",
}
BOOLEANS = {"false": False, "true": True}
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d{1,3})?", re.ASCII)
_ISO_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d:\d\d)(\.\d+)?(?:Z|\+00:?00)?)?")

_KeyFunction = Callable[[str], Hashable]


def category_name(value: Any) -> str:
    """A category as text. 1.0 becomes "1", since a missing value turns integers into floats."""
    is_whole_float = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole_float else value)


def normalize_categories(
    values: Sequence[str], missing_markers: Collection[str]
) -> list[str | None]:
    """Normalise the spacing of each value, and replace the markers for a missing value by None."""
    return [None if value in missing_markers else value for value in map(normalize_text, values)]


def merge_cases(
    categories: Sequence[str | None], counts: Indices, match_case: bool | None
) -> tuple[list[str | None], list[list[str]]]:
    """Give categories that differ only by case or a final full stop their commonest spelling.

    Also returns each group of spellings that was merged. If `match_case` is True, none are. If it
    is None, codes of one or two letters are kept apart.
    """
    if match_case:
        return list(categories), []
    counts_by_key: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for category, count in zip(categories, counts.tolist(), strict=True):
        if category is not None:
            counts_by_key[_fold_case(category, match_case)][category] += count
    groups = [spellings for spellings in counts_by_key.values() if len(spellings) > 1]
    replacements: dict[str | None, str] = {}
    for spellings in groups:
        commonest = max(sorted(spellings), key=spellings.__getitem__)
        replacements |= dict.fromkeys(spellings, commonest)
    merged = [replacements.get(category, category) for category in categories]
    return merged, list(map(list, groups))


class CategoryMatcher:
    """Matches the values of a later table to the categories, or classes, seen in training."""

    def __init__(self, known: Collection[str | None], conventions: Conventions) -> None:
        self.codes = {category: code for code, category in enumerate(known)}
        self._conventions = conventions

    def match_spelling(self, value: str) -> str:
        """The one known category that differs only by spacing, case or notation, else `value`."""
        if value in self.codes:
            return value
        value = normalize_text(value)
        for key_function, known_by_key in self._indexes:
            matches = known_by_key.get(key_function(value), [])
            if len(matches) == 1:
                return matches[0]
        return value

    def match_cell(self, cell: str | None) -> str | None:
        """A feature's cell as spelled in training, allowing for markers of a missing value."""
        if cell in self.codes:
            return cell
        if cell is None:
            return self._missing_category
        cell = normalize_text(cell)
        if cell in self.codes:
            return cell
        if (
            cell in MISSING_MARKERS
            or cell in NOMINAL_MISSING_MARKERS
            or cell in self._conventions.missing
        ):
            return self._missing_category
        category = self.match_spelling(cell)
        if category not in self.codes and category.lower() in NUMERIC_MISSING_MARKERS:
            return self._missing_category
        return category

    @cached_property
    def _missing_category(self) -> str | None:
        """The category that a missing cell stands for, which is normally None.

        But `pandas.read_csv` turns words such as "None" into NaN. So if training had one such
        category and no missing cells, a missing cell is taken to be that category.
        """
        words = self.codes.keys() & {"None", *NOMINAL_MISSING_MARKERS}
        return words.pop() if len(words) == 1 and None not in self.codes else None

    @cached_property
    def _indexes(self) -> list[tuple[_KeyFunction, dict[Hashable, list[str]]]]:
        """Each way of comparing spellings, strictest first, with the categories by its key."""
        key_functions: list[_KeyFunction] = [str]  # the exact text
        match_case = self._conventions.match_case
        if not match_case:
            key_functions.append(partial(_fold_case, match_case=match_case))
        key_functions.append(_parse_value)
        indexes: list[dict[Hashable, list[str]]] = [defaultdict(list) for _ in key_functions]
        for category in self.codes:
            if category is not None:
                normalized = normalize_text(category)
                for key_function, index in zip(key_functions, indexes, strict=True):
                    index[key_function(normalized)].append(category)
        return list(zip(key_functions, indexes, strict=True))


def match_spellings(
    values: Sequence[str | None], known: Collection[str | None], match_case: bool | None = None
) -> list[str | None]:
    """Give each value its spelling in `known`, if it has one. "1", "01", "1.0" and "true" match."""
    matcher = CategoryMatcher(known, Conventions(match_case=match_case))
    return [None if value is None else matcher.match_spelling(value) for value in values]


def _fold_case(category: str, match_case: bool | None) -> str:
    """A key that ignores case and a final full stop.

    `match_case` is False to fold everything, or None to leave short codes as they are.
    """
    folded = category.casefold().removesuffix(".")
    # In short codes, such as the genotypes "Aa" and "aa", case often matters.
    is_word = len(folded) > 2 or folded in ("no", "ok")
    return folded if is_word or match_case is False else category


def _parse_value(category: str) -> Hashable:
    """A key that is equal for all the notations of a number, a boolean or a timestamp."""
    if _PLAIN_NUMBER.fullmatch(category):
        return Decimal(category)
    if match := _ISO_TIMESTAMP.fullmatch(category):
        date, time, fraction = match.groups()
        return date, time or "00:00:00", float(fraction or 0)
    return BOOLEANS.get(category.lower(), category)

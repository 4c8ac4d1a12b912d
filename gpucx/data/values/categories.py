"""Categories as people and programs spell them: merged in training, and matched afterwards."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from decimal import Decimal
from functools import cached_property, partial
from typing import Any

import numpy as np

from gpucx._utils.text import normalize_text
from gpucx.backends.protocol import Indices
from gpucx.data.values import Conventions
from gpucx.data.values.numbers import NO_NUMBER

ABSENT = frozenset({"", "?", "<null>"})
# A spreadsheet shows its errors in the user's language, and saves them so in a CSV file.
_ERRORS = """
    #BLOCKED! #BUSY! #CALC! #CONNECT! #DIV/0! #ERROR! #FIELD! #GETTING_DATA #N/A #NAME? #NULL! #NUM!
    #PYTHON! #REF! #SPILL! #UNKNOWN! #VALUE! #BEZUG! #NV #WERT! #ZAHL! #NOM? #NOMBRE! #NUL! #VALEUR!
    #¡DIV/0! #¡NULO! #¡NUM! #¡REF! #¡VALOR! #¿NOMBRE? #N/D #NOME? #NULO! #NÚM! #VALOR! #RIF!
    #VALORE! #DEEL/0! #GETAL! #N/B #NAAM? #VERW! #WAARDE!
"""
SPREADSHEET_ERRORS = frozenset({*_ERRORS.split(), *(f"Err:{code}" for code in range(501, 541))})
NO_CATEGORY = SPREADSHEET_ERRORS | {"NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", r"\N"}
BOOLEANS = {"false": False, "true": True}
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d{1,3})?", re.ASCII)
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d:\d\d)(\.\d+)?(?:Z|\+00:?00)?)?")


def level_name(value: Any) -> str:
    """A category as text. 1 and 1.0 are one category, since a gap turns integers into floats."""
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if whole else value)


def tidied(values: Sequence[str], absent: Collection[str]) -> list[str | None]:
    """Cells without their padding, and None for those that mean "no value"."""
    return [None if value in absent else value for value in map(normalize_text, values)]


def merge_cases(
    levels: Sequence[str | None], counts: Indices, match_case: bool | None
) -> tuple[list[str | None], list[list[str]]]:
    """Give levels that differ by case or a full stop their commonest spelling.

    Also returns each set of spellings that became one.
    """
    if match_case:
        return list(levels), []
    found: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for level, count in zip(levels, counts.tolist(), strict=True):
        if level is not None:
            found[_folded(level, match_case)][level] += count
    merged = [spellings for spellings in found.values() if len(spellings) > 1]
    usual: dict[str | None, str] = {}
    for spellings in merged:
        usual |= dict.fromkeys(spellings, max(sorted(spellings), key=spellings.__getitem__))
    return [usual.get(level, level) for level in levels], list(map(list, merged))


class KnownLevels:
    """The categories or classes of training, among which those of a later table are found."""

    def __init__(self, known: Collection[str | None], conventions: Conventions) -> None:
        self.codes = {level: code for code, level in enumerate(known)}
        self._conventions = conventions

    def respelled(self, level: str) -> str:
        """The one known level that differs only by padding, case or notation; or else itself."""
        if level in self.codes:
            return level
        level = normalize_text(level)
        for key, known in self._indexes:
            if len(twins := known.get(key(level), [])) == 1:
                return twins[0]
        return level

    def category(self, cell: str | None) -> str | None:
        """A feature's cell as the known category that it means, as missing, or as a new one."""
        if cell in self.codes:
            return cell
        if cell is None:
            return self._missing
        if (cell := normalize_text(cell)) in self.codes:
            return cell
        if cell in ABSENT or cell in NO_CATEGORY or cell in self._conventions.missing:
            return self._missing
        level = self.respelled(cell)
        return self._missing if level not in self.codes and level.lower() in NO_NUMBER else level

    @cached_property
    def _missing(self) -> str | None:
        """pandas reads a category such as "None" as a gap. If training had no gap, it is that."""
        words = self.codes.keys() & {"None", *NO_CATEGORY}
        return words.pop() if len(words) == 1 and None not in self.codes else None

    @cached_property
    def _indexes(self) -> list[tuple[Callable[[str], Hashable], dict[Hashable, list[str]]]]:
        """The known levels by each key that may match them, from the strictest."""
        keys: list[Callable[[str], Hashable]] = [str, _meaning]
        if not (match_case := self._conventions.match_case):
            keys.insert(1, partial(_folded, match_case=match_case))
        indexes: list[dict[Hashable, list[str]]] = [defaultdict(list) for _ in keys]
        for level in (level for level in self.codes if level is not None):
            bare = normalize_text(level)
            for key, index in zip(keys, indexes, strict=True):
                index[key(bare)].append(level)
        return list(zip(keys, indexes, strict=True))


def respelled(
    levels: Sequence[str | None], known: Collection[str | None], match_case: bool | None = None
) -> list[str | None]:
    """Levels in their known spelling, where they have one: 1, 01, 1.0 and true are one."""
    find = KnownLevels(known, Conventions(match_case=match_case)).respelled
    return [None if level is None else find(level) for level in levels]


def _folded(level: str, match_case: bool | None) -> str:
    # In codes as short as the genotypes "Aa" and "aa", case often carries the meaning.
    folded = level.casefold().removesuffix(".")
    is_word = len(folded) > 2 or folded in ("no", "ok")
    return folded if is_word or match_case is False else level


def _meaning(level: str) -> Hashable:
    """What a number, a boolean or a timestamp is, however a program wrote it."""
    if _NUMBER.fullmatch(level):
        return Decimal(level)
    if moment := _TIMESTAMP.fullmatch(level):
        return moment[1], moment[2] or "00:00:00", float(moment[3] or 0)
    return BOOLEANS.get(level.lower(), level)

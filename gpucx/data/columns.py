"""What a column of a table holds: numbers, categories or dates."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from gpucx.backends.protocol import Indices

Kind = Literal["numbers", "categories", "dates"]

GLIMPSE = 200  # the cells that decide whether text is dates
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?", re.ASCII)
_MONTH = r"[^\W\d_]{3,9}\.?"
_YEAR = r"(?:\d\d){1,2}"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]{_YEAR}"
    rf"|\d\d?[- ]{_MONTH}[- ]{_YEAR}|{_MONTH} \d\d?,? \d{{4}}"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[AaPp][Mm]|Z|UTC|[-+]\d\d:?\d*)?"
_DATE = re.compile(rf"\s*(?:(?:{_DAY})(?:[T ]{_TIME})?|{_TIME})\s*")


def kind_of(column: pd.Series) -> Kind:
    """What a column holds: by its dtype, or for text and objects by its cells."""
    dtype = column.dtype
    arrow_categories = isinstance(dtype, pd.ArrowDtype) and pa.types.is_dictionary(
        dtype.pyarrow_dtype
    )
    if isinstance(dtype, pd.CategoricalDtype) or arrow_categories or dtype.kind == "b":
        return "categories"
    if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
        return "dates"
    if dtype.kind in "iufcm":
        return "numbers"
    codes, levels = levels_of(column)
    codes = codes[codes >= 0]
    if mostly_dates([levels[code] for code in codes[:GLIMPSE]]):
        return "dates"
    numeric = pd.to_numeric(np.array(levels, dtype=object), errors="coerce")
    counts = np.bincount(codes, minlength=len(levels))
    return "numbers" if mostly_numbers(pd.notna(numeric), counts) else "categories"


def mostly_dates(cells: Sequence[str]) -> bool:
    """Whether most of these are dates or times, in any of the usual spellings."""
    dates = {cell for cell in set(cells) if _DATE.fullmatch(cell)}
    return 2 * sum(cell in dates for cell in cells) > len(cells)


def mostly_numbers(numeric: NDArray[np.bool_], counts: Indices) -> bool:
    """Whether distinct cells, with these counts, are numbers with at most some strays among them.

    "2", "3", "4" and "5 or more" are categories: few values, and the word is as common as the rest.
    """
    numbers, words = counts[numeric].sum(), counts[~numeric].sum()
    rare_words = words <= max(2, 0.05 * numbers) and words < numbers
    return bool(words == 0 or rare_words or numeric.sum() > max(12, (~numeric).sum()))


def levels_of(column: pd.Series) -> tuple[Indices, list[str]]:
    """Each cell's position among the distinct values (-1 if missing), and those values as text."""
    try:
        codes, values = pd.factorize(column)
    except TypeError as error:
        raise TypeError(
            f"In column {_name(column)!r}, each argument must be a string or a number: {error}."
        ) from error
    return codes, [level_name(value) for value in values.tolist()]


def level_name(value: Any) -> str:
    """A category as text. 1 and 1.0 are one category, since a gap turns integers into floats."""
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if whole else value)


def respelled(levels: Sequence[str | None], known: Collection[str | None]) -> list[str | None]:
    """Levels in their known spelling, where they are the same number: 1, 01 and 1.0 are one."""
    if not (strangers := {level for level in levels if level not in known}):
        return list(levels)
    spellings: dict[Decimal | None, list[str | None]] = defaultdict(list)
    for level in known:
        spellings[_number(level)].append(level)
    twins = {level: spellings[n] for level in strangers if (n := _number(level)) is not None}
    return [twins[level][0] if len(twins.get(level, [])) == 1 else level for level in levels]


def numbers_of(column: pd.Series) -> NDArray[np.float64]:
    """A column as float64, with NaN where it is missing. A duration counts in seconds."""
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but column {_name(column)!r} holds it.")
    if column.dtype.kind == "M":
        raise ValueError(
            f"Column {_name(column)!r} held numbers in training, but holds dates here."
        )
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    try:
        return column.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        cells = column.astype(object)
        row = int((pd.to_numeric(cells, errors="coerce").isna() & cells.notna()).argmax())
        raise ValueError(
            f"Column {_name(column)!r} holds numbers, but row {row} has {cells.iloc[row]!r}. "
            'Correct that cell, or mark a column of categories with astype("category").'
        ) from error


def _number(level: str | None) -> Decimal | None:
    return Decimal(level) if level and _PLAIN_NUMBER.fullmatch(level) else None


def _name(column: pd.Series) -> Any:
    return column.name.item() if isinstance(column.name, np.generic) else column.name

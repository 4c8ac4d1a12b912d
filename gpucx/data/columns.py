"""A frame's columns as numbers and categories, by the rules of `gpucx.data.values`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from gpucx._utils.text import quoted, quoted_list
from gpucx.backends.protocol import Indices
from gpucx.data.values import Conventions, roles
from gpucx.data.values.categories import ABSENT, NO_CATEGORY, merge_cases, tidied
from gpucx.data.values.categories import level_name as level_name
from gpucx.data.values.categories import respelled as respelled
from gpucx.data.values.numbers import (
    Ambiguity,
    Numbers,
    Strays,
    booleans_as_digits,
    parse_numbers,
    without_codes,
)
from gpucx.data.values.strings import text_column
from gpucx.data.vectors import vector_name
from gpucx.errors import warn_about_data

KEEP = "keep"  # the key, in a frame's `attrs`, of columns that only look like identifiers
NUMBER_OBJECTS = {"floating", "integer", "mixed-integer-float", "decimal", "empty"}


@dataclass
class Inferred:
    """What the columns of a training frame hold, by their places. The others are numeric."""

    levels: dict[int, list[str | None]] = field(default_factory=dict)
    left_out: dict[int, roles.Reason] = field(default_factory=dict)
    notes: dict[int, str] = field(default_factory=dict)
    decimal: str | None = None


class _Text(NamedTuple):
    """A column of text or of mixed objects, by its distinct cells."""

    name: Any
    codes: Indices  # -1 where a cell is missing
    values: list[str]
    typed: dict[int, float]  # the cells that are numbers already, which no decimal mark may change

    @classmethod
    def of(cls, column: pd.Series) -> "_Text":
        codes, cells = _factorized(column)
        typed = {at: float(cell) for at, cell in enumerate(cells) if _is_real(cell)}
        return cls(column.name, codes, list(map(level_name, cells)), typed)

    @property
    def counts(self) -> Indices:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.values))

    def to_parse(self) -> pa.ChunkedArray:
        return text_column(["" if at in self.typed else v for at, v in enumerate(self.values)])

    def numbers(self, parsed: Numbers) -> Numbers:
        """For each row, given what `to_parse` became."""
        distinct = np.append(parsed, np.nan)
        distinct[list(self.typed)] = list(self.typed.values())
        return distinct[self.codes]

    def doubt(self, found: Ambiguity) -> str:
        return (
            f"In column {quoted(self.name)}, {quoted(self.values[found.position])} is read as "
            f"{found.by_point:.12g}. If it is {found.by_comma:.12g}, convert the column to numbers."
        )

    def stray_error(self, strays: Strays) -> ValueError:
        row = int(np.append(strays.flags, False)[self.codes].argmax())
        return ValueError(
            f"Column {quoted(self.name)} holds numbers, but row {row} has "
            f"{quoted(self.values[self.codes[row]])}. Correct that cell, or mark a column of "
            'categories with astype("category").'
        )


def infer(X: pd.DataFrame) -> Inferred:
    """Judge each column by its dtype, its name and its cells, as those of a file are judged."""
    found = Inferred()
    kept = set(X.attrs.get(KEEP, ()))
    numbers: dict[int, Numbers] = {}
    texts: dict[int, _Text] = {}
    for place in _to_inspect(X):
        column = X.iloc[:, place]
        if is_categorical(column) or column.dtype.kind == "b":
            codes, values = levels_of(column)
            found.levels[place] = _sorted_levels(tidied(values, [""]), codes)
        elif column.name not in kept and _is_named_identifier(column):
            found.left_out[place] = "identifier"
        elif holds_dates(column):
            found.left_out[place] = "dates"
        elif _is_typed(column):
            numbers[place] = _typed_numbers(column)
        else:
            texts[place] = _Text.of(column)

    parsed = parse_numbers({place: text.to_parse() for place, text in texts.items()}, Conventions())
    found.decimal = "." if parsed.ambiguous else parsed.decimal
    found.notes = {one.column: texts[one.column].doubt(one) for one in parsed.ambiguous}
    for place, text in texts.items():
        if place in parsed.values:
            numbers[place] = text.numbers(parsed.values[place])
        else:
            _infer_nominal(found, place, text, keep=text.name in kept)

    # A lone column of numbers is all that there is to learn from.
    has_others = X.shape[1] - len(found.left_out) > 1
    for place, own in numbers.items():
        if X.columns[place] in kept or vector_name(str(X.columns[place])):
            continue
        if np.isnan(own).all():
            found.left_out[place] = "empty"
        elif has_others and roles.counts_rows(own, place == 0):
            found.left_out[place] = "identifier"
    return found


def numbers_of(columns: Mapping[int, pd.Series], conventions: Conventions) -> dict[int, Numbers]:
    """Columns that are known to be numeric, as float64 with NaN where they are missing."""
    texts = {place: _Text.of(own) for place, own in columns.items() if not _is_typed(own)}
    found = {place: _typed_numbers(own) for place, own in columns.items() if place not in texts}
    if texts:
        spelled = {place: booleans_as_digits(text.to_parse()) for place, text in texts.items()}
        parsed = parse_numbers(spelled, conventions, doubt_points=conventions.decimal == ",")
        for place, text in texts.items():
            if place not in parsed.values:
                cells = spelled[place].to_pylist()
                raise text.stray_error(Strays.among(cells, text.counts, conventions.missing))
            found[place] = text.numbers(parsed.values[place])
        for one in parsed.ambiguous:
            warn_about_data(texts[one.column].doubt(one), stacklevel=5)
    return {place: without_codes(own, conventions.missing) for place, own in found.items()}


def levels_of(column: pd.Series) -> tuple[Indices, list[str]]:
    """Each cell's position among the distinct values (-1 if missing), and those values as text."""
    codes, cells = _factorized(column)
    return codes, list(map(level_name, cells))


def is_categorical(column: Any) -> bool:
    """Whether a column's type, in pandas, polars or Arrow, declares that it holds categories."""
    dtype = getattr(column, "dtype", getattr(column, "type", None))
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    return type(dtype).__name__ in ("CategoricalDtype", "DictionaryType", "Categorical", "Enum")


def holds_dates(column: pd.Series) -> bool:
    """Whether a column holds dates or times: by its dtype, or for text and objects by its cells."""
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return True
    if column.dtype.kind in "biufcm" or is_categorical(column):
        return False
    return roles.mostly_dates(map(str, column.dropna().iloc[: roles.GLIMPSE].tolist()))


def is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _to_inspect(X: pd.DataFrame) -> list[int]:
    """All columns but those whose name and first rows show measurements, as a wide table's do."""
    plain = np.flatnonzero([is_plain_number(dtype) for dtype in X.dtypes])
    top = np.sort(X.iloc[: roles.FEW_ROWS].iloc[:, plain].to_numpy(np.float64), axis=0)
    may_count = (top == np.floor(top)).all(axis=0) & (top[1:] > top[:-1]).all(axis=0)
    may_count &= top[-1] - top[0] < 2 * len(X)
    measured = set(plain[~may_count & ~np.isnan(top[0])].tolist())
    return [
        place
        for place, name in enumerate(X.columns)
        if place not in measured or roles.identifier_share(str(name)) is not None
    ]


def _is_named_identifier(column: pd.Series) -> bool:
    if (share := roles.identifier_share(str(column.name))) is None:
        return False
    if column.dtype.kind in "iuf":
        return roles.identifies_rows(pa.chunked_array([pa.array(column)]), share)
    codes, values = levels_of(column)
    return roles.identifies_rows(text_column(values).take(pa.array(codes, mask=codes < 0)), share)


def _infer_nominal(found: Inferred, place: int, text: _Text, *, keep: bool) -> None:
    """Record the categories of text that is not all numbers, or why it has none."""
    counts = text.counts
    levels, merged = merge_cases(tidied(text.values, ABSENT | NO_CATEGORY), counts, None)
    codes, merged_levels = pd.factorize(np.array(levels, object), sort=True)
    categories = merged_levels.tolist(), np.bincount(codes + 1, counts)[1:].astype(np.int64)
    strays = Strays.among(text.values, counts, ())
    coded = roles.holds_codes(*categories)
    if strays.are_mistakes and not coded:
        raise text.stray_error(strays)
    reason = "identifier" if coded else roles.why_not_categories(*categories)
    if reason == "text" or (reason and not keep):
        found.left_out[place] = reason
        return
    found.levels[place] = _sorted_levels(levels, text.codes)
    if strays.have_units:
        found.notes[place] = (
            f"Column {quoted(text.name)} is read as categories, although its cells look like "
            "numbers with units. Convert it to numbers to learn from their order."
        )
    elif merged:
        found.notes[place] = (
            f"In column {quoted(text.name)}, {quoted_list(merged[0])} are read as one; "
            'astype("category") keeps them apart.'
        )


def _sorted_levels(levels: list[str | None], codes: Indices) -> list[str | None]:
    present: list[str | None] = [*sorted({level for level in levels if level is not None})]
    return [*present, None] if None in levels or (codes < 0).any() else present


def _factorized(column: pd.Series) -> tuple[Indices, list[Any]]:
    try:
        codes, cells = pd.factorize(column)
    except TypeError as error:
        raise TypeError(
            f"In column {quoted(column.name)}, each argument must be a string or a number: {error}."
        ) from error
    return codes, cells.tolist()


def _is_real(cell: Any) -> bool:
    """A boolean is not: a column of them is nominal."""
    return isinstance(cell, Real | Decimal) and not isinstance(cell, bool)


def _is_typed(column: pd.Series) -> bool:
    """Whether its cells need no parsing."""
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) in NUMBER_OBJECTS
    return column.dtype.kind in "biufcmM"


def _typed_numbers(column: pd.Series) -> Numbers:
    """A duration counts in seconds."""
    name = quoted(column.name)
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but column {name} holds it.")
    if column.dtype.kind == "M":
        raise ValueError(f"Column {name} held numbers in training, but holds dates here.")
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    return column.to_numpy(np.float64, na_value=np.nan)

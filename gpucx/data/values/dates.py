"""Parsing a column of dates or times, whether it holds text, numbers or a datetime dtype.

Text such as 03/04/2024 is ambiguous unless some cell of the column shows which number is the day.
Each function says how it deals with that.
"""

from typing import Any

import numpy as np
import pandas as pd

from gpucx._utils.text import quoted
from gpucx.backends.types import Floats

# A *compact date* is an integer such as 20200131.
MIN_COMPACT_DATE = 19000101
_MAX_COMPACT_DATE = 21001231
_TIME_WITH_UTC_OFFSET = r"(:\d\d(?:[.,]\d+)?) ?(?:Z|UTC|[-+]\d\d:?\d*)\s*$"
_DAY_AND_MONTH = r"^(\d\d?)[-/.](\d\d?)[-/.]"  # in either order


def to_time_values(values: Any, name: str) -> Floats:
    """Convert a column to numbers that increase with time, with NaN for missing values.

    Numbers stay as they are, and dates become seconds since 1970. Raises an error, which calls the
    column `name`, if a cell is not a date or if ambiguous dates leave the rows' order in doubt.
    """
    codes, distinct = pd.factorize(pd.Series(values))
    column = pd.Series(distinct.tolist()).infer_objects()
    if column.dtype.kind == "m":
        numbers = column.dt.total_seconds()
    elif column.dtype.kind in "iuf":
        numbers = column
    elif isinstance(column.dtype, pd.PeriodDtype):
        numbers = _to_seconds(column.dt.start_time)
    elif column.dtype.kind == "M":
        numbers = _to_seconds(column)
    else:
        numbers = _parse_strictly(column.astype(str), name)
    return np.append(numbers.to_numpy(np.float64), np.nan)[codes]


def holds_compact_dates(numbers: Floats) -> bool:
    """Whether all the numbers that are not missing are dates written as 20200131."""
    present = numbers[~np.isnan(numbers)]
    if not len(present) or present.min() < MIN_COMPACT_DATE or present.max() > _MAX_COMPACT_DATE:
        return False
    return bool(parse_compact_dates(pd.Series(np.unique(present))).notna().all())


def parse_compact_dates(numbers: pd.Series) -> pd.Series:
    """Convert numbers such as 20200131 to dates. Any other number becomes NaT."""
    digits = numbers.where(numbers % 1 == 0).astype("Int64").astype(str)
    return pd.to_datetime(digits, format="%Y%m%d", errors="coerce")


def possible_timestamps(values: pd.Series) -> Floats:
    """Convert dates to seconds since 1970, (n_rows, 1), with NaN for any other cell.

    If the dates are ambiguous, there are two columns: month first, and day first.
    """
    if values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype):
        return to_time_values(values, "")[:, None]
    codes, distinct = pd.factorize(values)
    text = pd.Series(distinct.astype(str)).str.strip()
    columns = [
        np.append(_to_seconds(text, day_first=day_first), np.nan)
        for day_first in day_first_options(text)
    ]
    return np.column_stack(columns)[codes]


def day_first_options(values: pd.Series) -> list[bool]:
    """The values of `day_first` that fit a column: one, or both if its dates are ambiguous."""
    if values.dtype.kind in "iufM" or isinstance(values.dtype, pd.PeriodDtype):
        return [False]
    text = pd.Series(values.dropna().unique()).astype(str).str.strip()
    max_first, max_second = text.str.extract(_DAY_AND_MONTH).astype(float).max()
    if max_first > 12:
        return [True]
    is_ambiguous = max_second <= 12  # False for NaN, which means that no date has this form
    return [False, True] if is_ambiguous else [False]


def local_times(values: pd.Series, zone: str | None, *, day_first: bool) -> pd.Series:
    """Parse times as a local clock showed them, with NaT for any other cell.

    A UTC offset in text is ignored. A column whose dtype has a time zone is converted to `zone`.
    """
    if isinstance(values.dtype, pd.PeriodDtype):
        return values.dt.start_time
    if values.dtype.kind == "M":
        return values.dt.tz_convert(zone) if zone and getattr(values.dt, "tz", None) else values
    if values.dtype.kind in "iuf":
        return parse_compact_dates(values)
    codes, distinct = pd.factorize(values)
    text = pd.Series([*map(str, distinct), ""], dtype=str)  # missing cells, code -1, get the last
    text = text.str.replace(_TIME_WITH_UTC_OFFSET, r"\1", regex=True).str.strip()
    return _to_datetime(text, day_first).iloc[codes]


def _parse_strictly(text: pd.Series, name: str) -> pd.Series:
    """Parse text as all numbers, or else as all dates in seconds. Errors call the column `name`."""
    text = text.str.strip()
    numbers = pd.to_numeric(text, errors="coerce")
    if numbers.notna().all():
        return numbers
    options = day_first_options(text)
    seconds, *alternatives = (_to_seconds(text, day_first=day_first) for day_first in options)
    if seconds.isna().any():
        raise ValueError(
            f"{name} has {quoted(text[seconds.isna().idxmax()])}, which is not a date."
        )
    if any(not seconds.rank().equals(other.rank()) for other in alternatives):
        raise ValueError(
            f"{name} has dates such as {quoted(text[0])}, whose day could come first or second. "
            "Write them as year-month-day."
        )
    return seconds


def _to_seconds(dates: pd.Series, *, day_first: bool = False) -> pd.Series:
    epoch = pd.Timestamp(0, tz="UTC").as_unit("s")
    return (_to_datetime(dates, day_first) - epoch).dt.total_seconds()


def _to_datetime(dates: pd.Series, day_first: bool) -> pd.Series:
    """Parse dates to UTC, or NaT. ISO ones go first, or pandas would apply `day_first` to them."""
    parsed = pd.to_datetime(dates, format="ISO8601", utc=True, errors="coerce")
    is_unparsed = parsed.isna() & dates.notna()
    if is_unparsed.any():
        rest = pd.to_datetime(
            dates[is_unparsed], format="mixed", dayfirst=day_first, utc=True, errors="coerce"
        )
        parsed = parsed.dt.as_unit("us").fillna(rest.dt.as_unit("us"))
    return parsed

"""A column that says when each row happened, as numbers that rise with time."""

from typing import Any

import numpy as np
import pandas as pd

from gpucx._utils.text import quoted
from gpucx.backends.protocol import Floats

EARLIEST_COMPACT, _LATEST_COMPACT = 19000101, 21001231
_OFFSET = r"(:\d\d(?:[.,]\d+)?) ?(?:Z|UTC|[-+]\d\d:?\d*)\s*$"
_TWO_NUMBERS = r"^(\d\d?)[-/.](\d\d?)[-/.]"


def instants(values: Any, name: str) -> Floats:
    """Numbers as they are, and dates as seconds since 1970. A missing cell is NaN."""
    codes, distinct = pd.factorize(pd.Series(values))
    column = pd.Series(distinct.tolist()).infer_objects()
    if column.dtype.kind == "m":
        found = column.dt.total_seconds()
    elif column.dtype.kind in "iuf":
        found = column
    elif isinstance(column.dtype, pd.PeriodDtype):
        found = _seconds(column.dt.start_time)
    else:
        found = _seconds(column) if column.dtype.kind == "M" else _read(column.astype(str), name)
    return np.append(found.to_numpy(np.float64), np.nan)[codes]


def holds_compact_dates(numbers: Floats) -> bool:
    """Whether numbers are dates written as 20200131. Missing ones are passed over."""
    present = numbers[~np.isnan(numbers)]
    if not (
        len(present) and present.min() >= EARLIEST_COMPACT and present.max() <= _LATEST_COMPACT
    ):
        return False
    return bool(compact_dates(pd.Series(np.unique(present))).notna().all())


def compact_dates(numbers: pd.Series) -> pd.Series:
    """Numbers such as 20200131 as dates. Any other is missing."""
    whole = numbers.where(numbers % 1 == 0).astype("Int64").astype(str)
    return pd.to_datetime(whole, format="%Y%m%d", errors="coerce")


def readings(values: pd.Series) -> Floats:
    """A column of dates as seconds since 1970, (n, 1 or 2), with NaN for any other cell.

    Where the day could come first or second, there is a column for each reading.
    """
    if values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype):
        return instants(values, "")[:, None]
    codes, distinct = pd.factorize(values)
    text = pd.Series(distinct.astype(str)).str.strip()
    found = [np.append(_seconds(text, dayfirst=order), np.nan) for order in day_orders(text)]
    return np.column_stack(found)[codes]


def day_orders(values: pd.Series) -> list[bool]:
    """Whether the day comes first. A number above 12 must be a day; without one, either may be."""
    if values.dtype.kind in "iufM" or isinstance(values.dtype, pd.PeriodDtype):
        return [False]
    text = pd.Series(values.dropna().unique()).astype(str).str.strip()
    leading = text.str.extract(_TWO_NUMBERS).astype(float).max()
    return [True] if leading[0] > 12 else [False, True] if leading[1] <= 12 else [False]


def wall_clock(values: pd.Series, zone: str | None, *, day_first: bool) -> pd.Series:
    """The times as a clock showed them: as they are written, or in `zone` if their type has one."""
    if isinstance(values.dtype, pd.PeriodDtype):
        return values.dt.start_time
    if values.dtype.kind == "M":
        return values.dt.tz_convert(zone) if zone and getattr(values.dt, "tz", None) else values
    if values.dtype.kind in "iuf":
        return compact_dates(values)
    codes, distinct = pd.factorize(values)
    text = pd.Series([*map(str, distinct), ""], dtype=str).str.replace(_OFFSET, r"\1", regex=True)
    return _parsed(text.str.strip(), day_first).iloc[codes]


def _read(text: pd.Series, name: str) -> pd.Series:
    text = text.str.strip()
    if (numbers := pd.to_numeric(text, errors="coerce")).notna().all():
        return numbers
    first, *others = (_seconds(text, dayfirst=order) for order in day_orders(text))
    if first.isna().any():
        raise ValueError(f"{name} has {quoted(text[first.isna().idxmax()])}, which is not a date.")
    if any(not first.rank().equals(other.rank()) for other in others):
        raise ValueError(
            f"{name} has dates such as {quoted(text[0])}, whose day could come first or second. "
            "Write them as year-month-day."
        )
    return first


def _seconds(dates: pd.Series, *, dayfirst: bool = False) -> pd.Series:
    return (_parsed(dates, dayfirst) - pd.Timestamp(0, tz="UTC").as_unit("s")).dt.total_seconds()


def _parsed(dates: pd.Series, day_first: bool) -> pd.Series:
    """A date that starts with its year has its month next, whatever the others have."""
    parsed = pd.to_datetime(dates, format="ISO8601", utc=True, errors="coerce")
    if (others := parsed.isna() & dates.notna()).any():
        rest = pd.to_datetime(
            dates[others], format="mixed", dayfirst=day_first, utc=True, errors="coerce"
        )
        parsed = parsed.dt.as_unit("us").fillna(rest.dt.as_unit("us"))
    return parsed

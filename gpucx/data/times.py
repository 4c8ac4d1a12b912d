"""A column that says when each row happened, as numbers that rise with time."""

from typing import Any

import numpy as np
import pandas as pd

from gpucx.backends.protocol import Floats
from gpucx.data.text import quoted

EARLIEST_COMPACT, _LATEST_COMPACT = 19000101, 21001231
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
    found = [np.append(_seconds(text, dayfirst=order), np.nan) for order in _day_orders(text)]
    return np.column_stack(found)[codes]


def _day_orders(text: pd.Series) -> list[bool]:
    """Whether the day comes first. A number above 12 must be a day; without one, either may be."""
    leading = text.str.extract(_TWO_NUMBERS).astype(float).max()
    return [True] if leading[0] > 12 else [False, True] if leading[1] <= 12 else [False]


def _read(text: pd.Series, name: str) -> pd.Series:
    text = text.str.strip()
    if (numbers := pd.to_numeric(text, errors="coerce")).notna().all():
        return numbers
    first, *others = (_seconds(text, dayfirst=order) for order in _day_orders(text))
    if first.isna().any():
        raise ValueError(f"{name} has {quoted(text[first.isna().idxmax()])}, which is not a date.")
    if any(not first.rank().equals(other.rank()) for other in others):
        raise ValueError(
            f"{name} has dates such as {quoted(text[0])}, whose day could come first or second. "
            "Write them as year-month-day."
        )
    return first


def _seconds(dates: pd.Series, *, dayfirst: bool = False) -> pd.Series:
    parsed = pd.to_datetime(dates, format="mixed", dayfirst=dayfirst, utc=True, errors="coerce")
    return (parsed - pd.Timestamp(0, tz="UTC").as_unit("s")).dt.total_seconds()

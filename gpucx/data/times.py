"""A column that says when each row happened, as numbers that rise with time."""

from typing import Any

import numpy as np
import pandas as pd

from gpucx.backends.protocol import Floats
from gpucx.data.text import quoted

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


def _read(text: pd.Series, name: str) -> pd.Series:
    text = text.str.strip()
    if (numbers := pd.to_numeric(text, errors="coerce")).notna().all():
        return numbers
    # A number above 12 must be a day. If there is none, both orders are tried.
    leading = text.str.extract(_TWO_NUMBERS).astype(float).max()
    orders = [True] if leading[0] > 12 else [False, True] if leading[1] <= 12 else [False]
    first, *others = (_seconds(text, dayfirst=order) for order in orders)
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

"""Deriving the weekday, month and hour from a date column.

New rows have new dates, but their weekdays, months and hours were seen in training. A *recipe* is
a small fitted transformer that derives columns from one source column, and is saved with a model.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpucx.backends.types import Floats
from gpucx.data.values.dates import day_first_options, local_times

_CATEGORIES = {
    "weekday": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
    "month": ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
    "hour": [],  # numeric
}


@dataclass(frozen=True)
class CalendarParts:
    """The recipe for a date column. Its field names are keys in a saved model."""

    kind: ClassVar[str] = "date"

    parts: tuple[str, ...]  # some of "weekday", "month" and "hour"
    day_first: bool  # how to read a date such as 03/04/2024
    zone: str | None = None  # the time zone of the training column, if its dtype had one

    @classmethod
    def fit(cls, column: pd.Series) -> Self:
        """Choose the parts that are not constant in this column, and that can generalise.

        If day and month cannot be told apart, only the hour is known. If the dates span only a
        year, no month recurs, so the month would just identify a period of the training data.
        """
        day_first, *alternatives = day_first_options(column)
        is_ambiguous = bool(alternatives)
        time_zone = getattr(column.dtype, "tz", None)
        zone = str(time_zone) if time_zone else None
        times = local_times(column, zone, day_first=day_first)
        is_usable = {
            "weekday": not is_ambiguous,
            "month": not is_ambiguous and times.max() - times.min() > pd.Timedelta(days=366),
            "hour": True,
        }
        varies = _extract_parts(times).nunique() > 1
        parts = tuple(part for part in _CATEGORIES if is_usable[part] and varies[part])
        return cls(parts, day_first, zone)

    def names(self, source: str) -> list[str]:
        return [f"{source} ({part})" for part in self.parts]

    def categories(self) -> list[list[str | None]]:
        """Each part's categories, ending in None for a missing date. A numeric part has none."""
        return [[*_CATEGORIES[part], None] if _CATEGORIES[part] else [] for part in self.parts]

    def transform(self, column: pd.Series) -> Floats:
        """The parts of each date, (n_rows, n_parts). Any other cell counts as missing."""
        times = local_times(column, self.zone, day_first=self.day_first)
        values = _extract_parts(times)[list(self.parts)].to_numpy()
        # A missing category has the last code, and a missing number is NaN.
        missing_values = [len(_CATEGORIES[part]) or np.nan for part in self.parts]
        return np.where(np.isnan(values), missing_values, values)

    def saved(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        """The JSON header and the arrays to save, from which `loaded` rebuilds the recipe."""
        return vars(self), {}

    @classmethod
    def loaded(cls, header: Any, arrays: dict[str, NDArray]) -> Self:
        parts = tuple(header["parts"])
        zone = header["zone"]
        if not (parts and set(parts) <= set(_CATEGORIES) and isinstance(zone, str | None)):
            raise ValueError("The saved encoding of a date column is not valid.")
        return cls(parts, header["day_first"] is True, zone)


def _extract_parts(times: pd.Series) -> pd.DataFrame:
    parts = {"weekday": times.dt.day_of_week, "month": times.dt.month - 1, "hour": times.dt.hour}
    return pd.DataFrame(
        {part: values.to_numpy(float, na_value=np.nan) for part, values in parts.items()}
    )

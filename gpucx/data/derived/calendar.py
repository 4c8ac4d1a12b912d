"""A date's weekday, month and hour, which recur where the date itself never does."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpucx.backends.protocol import Floats
from gpucx.data.times import day_orders, wall_clock

_LEVELS: dict[str, list[str | None]] = {
    "weekday": [*["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]],
    "month": [
        *["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
    ],
    "hour": [],  # a number
}


@dataclass(frozen=True)
class CalendarParts:
    kind: ClassVar[str] = "date"

    parts: tuple[str, ...]
    day_first: bool  # in a date such as 03/04/2024
    zone: str | None = None  # that training's times were in, if they said

    @classmethod
    def varying_in(cls, column: pd.Series) -> Self:
        """The parts that differ between rows, and can mean something.

        Where days and months could swap, only the hour is known. Within one year, a month never
        recurs, and would only mark a period.
        """
        day_first, *ambiguous = day_orders(column)
        zone = getattr(column.dtype, "tz", None)
        every = cls(tuple(_LEVELS), day_first, zone and str(zone))
        times = wall_clock(column, every.zone, day_first=day_first)
        possible = {
            "weekday": not ambiguous,
            "month": not ambiguous and times.max() - times.min() > pd.Timedelta(days=366),
            "hour": True,
        }
        varies = _parts_of(times).nunique() > 1
        return replace(every, parts=tuple(p for p in every.parts if possible[p] and varies[p]))

    def names(self, source: str) -> list[str]:
        return [f"{source} ({part})" for part in self.parts]

    def categories(self) -> list[list[str | None]]:
        return [[*_LEVELS[part], None] if _LEVELS[part] else [] for part in self.parts]

    def cells(self, column: pd.Series) -> Floats:
        """(n, parts), as `Schema` codes them. A cell that is no date is missing."""
        times = wall_clock(column, self.zone, day_first=self.day_first)
        values = _parts_of(times)[list(self.parts)].to_numpy()
        gaps = [len(_LEVELS[part]) or np.nan for part in self.parts]
        return np.where(np.isnan(values), gaps, values)

    def saved(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        return vars(self), {}

    @classmethod
    def loaded(cls, header: Any, arrays: dict[str, NDArray]) -> Self:
        parts, zone = tuple(header["parts"]), header["zone"]
        if not (parts and set(parts) <= set(_LEVELS) and isinstance(zone, str | None)):
            raise ValueError("A date's parts are not valid.")
        return cls(parts, header["day_first"] is True, zone)


def _parts_of(times: pd.Series) -> pd.DataFrame:
    parts = {"weekday": times.dt.day_of_week, "month": times.dt.month - 1, "hour": times.dt.hour}
    return pd.DataFrame({part: own.to_numpy(float, na_value=np.nan) for part, own in parts.items()})

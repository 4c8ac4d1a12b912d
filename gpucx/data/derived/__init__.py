"""Columns that are computed from one of the user's: a text's vector, or a date's weekday.

They follow the user's own columns in a table. A *recipe* is fitted once, kept with the model, and
makes the same columns from any later table.
"""

from typing import TypeAlias

from gpucx.data.derived.calendar import CalendarParts
from gpucx.data.derived.prose import TextProjection

Recipe: TypeAlias = TextProjection | CalendarParts
RECIPES: dict[str, type[Recipe]] = {"text": TextProjection, "date": CalendarParts}

"""Columns that are derived from one of the user's: a text's vector, or a date's weekday.

A *recipe* is a small fitted transformer for one source column. It is saved with the model, and
derives the same columns from any later table. They come after the user's own columns. A recipe has:

    names(source)      the derived columns' names, given the source column's
    categories()       each one's categories, or an empty list if it is numeric
    transform(column)  their values, as a matrix of numbers and category codes
    saved, loaded      conversion to and from a JSON header and a dict of arrays
"""

from typing import TypeAlias

from gpucx.data.derived.calendar import CalendarParts
from gpucx.data.derived.text import TextProjection

Recipe: TypeAlias = TextProjection | CalendarParts
RECIPES: dict[str, type[Recipe]] = {"text": TextProjection, "date": CalendarParts}  # by `kind`

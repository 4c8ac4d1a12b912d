"""From cells to values, by the same rules whether a table comes from a file or from memory.

    strings     Arrow columns as text
    numbers     "$58,138" and "1.204,5" as numbers, and the stray cell among them
    categories  "Red ", "red" and "N/A" as categories, and their match among a model's
    roles       identifiers, free text and dates, which are not learned from

`gpucx.data.schema` applies these to a frame, and `gpucx.io.inference` to a file.
"""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Conventions:
    """What a table's cells mean, where the cells alone cannot say."""

    missing: Sequence[str] = ()  # more cells that mean "no value"
    match_case: bool | None = None  # by default, case counts only in codes of one or two letters
    decimal: str | None = None  # the mark for "1,234", unless other numbers prove one

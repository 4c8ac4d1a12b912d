"""The rules for interpreting cells, shared by files and DataFrames so that both are read alike.

    strings     helpers for Arrow columns of text
    numbers     parsing "$58,138" and "1.204,5", and finding the cells that are not numbers
    categories  merging "Red " with "red", and matching later spellings to those of training
    dates       parsing dates and times, to put rows in order
    roles       recognising identifiers, free text and dates, which are not ordinary features

`gpucx.data.columns` applies them to a DataFrame, and `gpucx.io.inference` to a file.
"""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Conventions:
    """How to read cells that could mean more than one thing."""

    missing: Sequence[str] = ()  # markers for a missing value, besides the usual ones
    match_case: bool | None = None  # if None, case matters only in codes of one or two letters
    decimal: str | None = None  # the decimal mark for "1,234", unless other numbers settle it

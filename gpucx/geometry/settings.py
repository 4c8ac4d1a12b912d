"""The numbers that decide which rows count as neighbours."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GeometrySettings:
    """All methods use the defaults, so that they can share one neighbour search."""

    # Scaling the columns rounds them, so distances that are equal in the user's data can differ in
    # their last digits. Those within this relative tolerance of each other count as tied.
    tie_tolerance: float = 1e-11
    # A column with more categories than this is probably an identifier. Its categories that occur
    # only once are merged into one.
    max_unmerged_categories: int = 1000


DEFAULT_SETTINGS = GeometrySettings()

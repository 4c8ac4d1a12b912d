"""How hard a labelled table is to classify."""

from gpucx.complexity.profiles import OneRowClassWarning, profile
from gpucx.complexity.result import Profile

__all__ = ["OneRowClassWarning", "Profile", "profile"]

"""Data complexity measures: how hard a labelled table is to classify.

`profile` (profiles.py) computes the measures that catalog.py lists. Each family of measures has a
file, and each measure is a function of a `Subject` (subject.py).
"""

from gpucx.complexity.profiles import OneRowClassWarning, profile
from gpucx.complexity.result import Profile

__all__ = ["OneRowClassWarning", "Profile", "profile"]

"""How hard a labelled table is to classify."""

from gpucx.complexity.profiles import OneRowClassWarning, Profile, profile

__all__ = ["OneRowClassWarning", "Profile", "profile"]

"""Selectors with other settings than the defaults."""

from dataclasses import replace

from gpucx.selection.settings import DEFAULT_SETTINGS


def with_settings(selector, **changes):
    """A subclass of `selector` that uses the default settings with these changes."""
    return type(selector.__name__, (selector,), {"_settings": replace(DEFAULT_SETTINGS, **changes)})

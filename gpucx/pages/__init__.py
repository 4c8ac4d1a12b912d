"""Rendering the HTML reports with Jinja. Charts are CSS and inline SVG, so a page fetches nothing.

Each report's template is in the package that computes its result, and extends page.html.jinja.
The sections that reports share are in sections.html.jinja, which is built from the small macros
in parts.html.jinja and charts.html.jinja.
"""

import re
from functools import cache
from pathlib import Path
from typing import Any

from gpucx import __version__
from gpucx._utils.text import digits_to_distinguish, format_cell, pluralize, printable
from gpucx.errors import import_extra
from gpucx.pages.captions import place_captions

# Okabe and Ito's colours, which colour-blind readers can tell apart, without their black.
_COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9b800"
# One word of a column name. A line may break after a separator, or between camelCase words.
_WORD = re.compile(r".+?(?:[_./-]+|(?<=[a-z])(?=[A-Z])|$)")


def require_report() -> None:
    """Raise an error if the ``report`` extra is missing. Call it before any long computation.

    Examples
    --------
    >>> require_report()
    """
    import_extra("jinja2", "report")


def render(template: str, title: str, values: dict[str, Any], *, whole_page: bool = True) -> str:
    """Render a template, whose path is relative to the gpucx package."""
    page = _environment().get_template(template)
    return page.render(values, title=title, whole_page=whole_page, version=__version__)


def fragment(template: str, title: str, values: dict[str, Any]) -> str | None:
    """HTML to embed in a notebook. None without the ``report`` extra, so that text is shown."""
    try:
        return render(template, title, values, whole_page=False)
    except ModuleNotFoundError:
        return None


def _class_colour(class_index: int, n_classes: int) -> str:
    if n_classes <= len(_COLOURS):
        return _COLOURS[class_index]
    hue = (205 + 137.5 * class_index) % 360  # steps of the golden angle keep hues well apart
    lightness = (42, 60, 33)[class_index % 3]
    return f"hsl({hue:.0f} 62% {lightness}%)"


@cache
def _environment() -> Any:
    jinja2 = import_extra("jinja2", "report")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "printable": printable,
        "pluralize": pluralize,
        "cell": format_cell,
        "digits_to_distinguish": digits_to_distinguish,
        "colour": _class_colour,
        "words": _WORD.findall,
        "place_captions": place_captions,
        "percent": "{:.1%}".format,
        "whole_percent": "{:.0%}".format,
        "grouped": "{:,}".format,
    }
    return environment

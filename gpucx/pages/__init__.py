"""Self-contained HTML pages. Their charts are HTML, CSS and inline SVG, so they fetch nothing.

A page is a template beside its result. It extends page.html.jinja, and is made of the sections
in sections.html.jinja, which use the small pieces in parts.html.jinja and charts.html.jinja.
"""

import re
from functools import cache
from pathlib import Path
from typing import Any

from gpucx import __version__
from gpucx._utils.text import cell_text, digits_apart, pluralize, printable
from gpucx.errors import import_extra
from gpucx.pages.captions import placed

# Okabe and Ito's colours, which colour-blind readers can tell apart, without their black.
_COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9b800"
# Up to where a name may break across lines: after a separator, or between camelCase words.
_WORD = re.compile(r".+?(?:[_./-]+|(?<=[a-z])(?=[A-Z])|$)")


def require_report() -> None:
    """Raise now, before the work, if the ``report`` extra is missing.

    Examples
    --------
    >>> require_report()
    """
    import_extra("jinja2", "report")


def render(template: str, title: str, values: dict[str, Any], *, whole_page: bool = True) -> str:
    """A template, named from the package's root, as a page."""
    page = _environment().get_template(template)
    return page.render(values, title=title, whole_page=whole_page, version=__version__)


def fragment(template: str, title: str, values: dict[str, Any]) -> str | None:
    """The same for a notebook; or None without the ``report`` extra, so that it shows the text."""
    try:
        return render(template, title, values, whole_page=False)
    except ModuleNotFoundError:
        return None


def _colour(place: int, classes: int) -> str:
    if classes <= len(_COLOURS):
        return _COLOURS[place]
    return f"hsl({(205 + 137.5 * place) % 360:.0f} 62% {(42, 60, 33)[place % 3]}%)"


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
        "cell": cell_text,
        "digits_apart": digits_apart,
        "colour": _colour,
        "words": _WORD.findall,
        "placed": placed,
        "percent": "{:.1%}".format,
        "whole_percent": "{:.0%}".format,
        "grouped": "{:,}".format,
    }
    return environment

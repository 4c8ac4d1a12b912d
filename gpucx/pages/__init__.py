"""Self-contained HTML pages. Their charts are plain HTML and CSS, so they fetch nothing."""

from functools import cache
from pathlib import Path
from typing import Any

from gpucx import __version__
from gpucx.data.text import counted, printable
from gpucx.errors import import_extra


def require_report() -> None:
    """Raise now, before the work, if the ``report`` extra is missing.

    Examples
    --------
    >>> require_report()
    """
    import_extra("jinja2", "report")


def render(template: str, title: str, *, whole_page: bool, **values: Any) -> str:
    """A template, named from the package's root, as a page or as a fragment for a notebook."""
    page = _environment().get_template(template)
    return page.render(values, title=title, whole_page=whole_page, version=__version__)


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
    environment.filters |= {"printable": printable, "counted": counted, "percent": "{:.1%}".format}
    return environment

"""The HTML report. Its charts are plain HTML and CSS, so the page needs nothing else to show."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucx import __version__
from gpucx.data.text import counted, printable
from gpucx.errors import import_extra

if TYPE_CHECKING:
    from gpucx.analysis.result import Analysis

_UNBOUNDED = {"F1", "F1v", "L1", "N2", "T2"}
_MOST_CLASSES = 40  # past this, a matrix is too large to read and only the worst cells are listed
_MOST_LINES = 20


def require_report() -> None:
    """Raise now, before the work, if the ``report`` extra is missing.

    Examples
    --------
    >>> require_report()
    """
    import_extra("jinja2", "report")


def render(analysis: "Analysis", title: str, *, whole_page: bool) -> str:
    """The report as a page, or as a fragment whose styles touch nothing outside it."""
    confusion = np.array(analysis.test.confusion if analysis.test else [[0]])
    return _template().render(
        vars(analysis),
        verdict=analysis.verdict,
        title=title,
        whole_page=whole_page,
        version=__version__,
        hardness=_hardness(analysis),
        show_matrix=len(confusion) <= _MOST_CLASSES,
        confusions=_confusions(confusion),
        most=_MOST_LINES,
    )


def _hardness(analysis: "Analysis") -> dict[str, float]:
    """Each measure from 0, easiest, to 1, hardest."""
    measured, hardness = analysis.complexity, {}
    for name, harder in measured.harder.items():
        share = 1 - 1 / (1 + measured[name]) if name in _UNBOUNDED else measured[name]
        hardness[name] = share if harder == "high" else 1 - share
    return hardness


def _confusions(confusion: np.ndarray) -> list[tuple[int, int, int]]:
    """The commonest mistakes, as (true class, predicted class, rows)."""
    mistakes = [(a, b, confusion[a, b]) for a, b in np.argwhere(confusion) if a != b]
    return sorted(mistakes, key=lambda mistake: -mistake[2])[:_MOST_LINES]


@cache
def _template() -> Any:
    jinja2 = import_extra("jinja2", "report")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"printable": printable, "counted": counted, "percent": "{:.1%}".format}
    return environment.get_template("report.html.jinja")

"""The analysis as a page."""

from typing import TYPE_CHECKING

import numpy as np

from gpucx import pages
from gpucx.analysis.wording import MEASURES

if TYPE_CHECKING:
    from gpucx.analysis.result import Analysis

_UNBOUNDED = {"F1", "F1v", "L1", "N2", "T2"}
_MOST_CLASSES = 40  # past this, a matrix is too large to read and only the worst cells are listed
_MOST_LINES = 20


def render(analysis: "Analysis", title: str, *, whole_page: bool) -> str:
    """The report as a page, or as a fragment whose styles touch nothing outside it."""
    confusion = np.array(analysis.test.confusion if analysis.test else [[0]])
    return pages.render(
        "analysis/report.html.jinja",
        title,
        whole_page=whole_page,
        **vars(analysis),
        verdict=analysis.verdict,
        aim=MEASURES[analysis.goal],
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

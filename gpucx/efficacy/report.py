"""A profile and the advice that follows from it, as a page."""

from collections.abc import Sequence

import numpy as np

from gpucx import pages
from gpucx._utils.text import compression_notes
from gpucx.backends import CpuBackend
from gpucx.backends.protocol import Indices
from gpucx.complexity import Profile
from gpucx.complexity.catalog import CONVENTIONS
from gpucx.complexity.reference import reference_sets, summary_of
from gpucx.data.table import Table
from gpucx.efficacy.advice import Recommendations
from gpucx.geometry.points import check_metric
from gpucx.geometry.space import Space
from gpucx.pages.overview import Overview, RowMap


def profile_page(
    table: Table,
    measured: Profile,
    advice: Recommendations,
    *,
    metric: str | None,
    scale: str | None,
    numbers: Indices,
    title: str,
    notes: Sequence[str],
) -> str:
    """For a dense table that was profiled with this metric and scale, and its rows' numbers."""
    overview, rows = Overview.of(table), measured.per_row.index.to_numpy()
    places = table.target.codes[rows]
    distance = check_metric(metric or CONVENTIONS[measured.convention].metric)
    space = Space(CpuBackend(), table.take(rows).without_left_out(), distance, scale)
    sampled = f"The measures and the map are of a sample of {len(rows):,} rows."
    notes = [*notes, sampled] if len(rows) < len(table) else notes
    values = {
        "overview": overview,
        "reading": [*notes, *compression_notes(measured.compressed_columns)],
        "verdict": [summary_of(measured.convention, measured["N3"])],
        "map": RowMap.of(space, places, numbers[rows], np.zeros(len(rows), bool), rows[:0]),
        "complexity": measured,
        "references": len(reference_sets()),
        "advice": advice,
    }
    return pages.render("efficacy/report.html.jinja", title, values)

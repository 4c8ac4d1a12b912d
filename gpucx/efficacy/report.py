"""The HTML report of `gpucx profile`: a table's complexity measures and the advice on filters."""

from collections.abc import Sequence

import numpy as np

from gpucx import pages
from gpucx._utils.text import compression_notes
from gpucx.backends import CpuBackend
from gpucx.backends.types import Indices
from gpucx.complexity import Profile
from gpucx.complexity.catalog import CONVENTIONS
from gpucx.complexity.reference import difficulty_summary, reference_sets
from gpucx.data.table import Table
from gpucx.efficacy.advice import Recommendations
from gpucx.geometry.points import check_metric
from gpucx.geometry.space import Space
from gpucx.pages.overview import Overview, RowMap


def profile_page(
    table: Table,
    profile: Profile,
    advice: Recommendations,
    *,
    metric: str | None,
    scale: str | None,
    numbers: Indices,
    title: str,
    notes: Sequence[str],
) -> str:
    """The report's HTML.

    `table` is dense, and `profile` was computed on it with this `metric` and `scale`. `numbers` has
    the number by which the user knows each row. `notes` are remarks on how the file was read.
    """
    overview = Overview.from_table(table)
    rows = profile.per_row.index.to_numpy()
    if len(rows) < len(table):
        notes = [*notes, f"The measures and the map use a sample of {len(rows):,} rows."]
    checked_metric = check_metric(metric or CONVENTIONS[profile.convention].metric)
    space = Space(
        CpuBackend(), table.training_subset(rows).drop_unused_columns(), checked_metric, scale
    )
    # The map is a scatter plot of the rows. A profile gives it none to highlight.
    is_flagged = np.zeros(len(rows), bool)
    suspects = rows[:0]
    row_map = RowMap.sample(space, table.target.codes[rows], numbers[rows], is_flagged, suspects)
    values = {
        "overview": overview,
        "reading": [*notes, *compression_notes(profile.compressed_columns)],
        "verdict": [difficulty_summary(profile.convention, profile["N3"])],
        "map": row_map,
        "complexity": profile,
        "references": len(reference_sets()),
        "advice": advice,
    }
    return pages.render("efficacy/report.html.jinja", title, values)

"""Which parts of the dates, such as the weekday, help a model on later rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gpucx.analysis.learners import Learners, Variant
from gpucx.analysis.settings import Request
from gpucx.analysis.validation import Blend, gains_beyond_chance
from gpucx.backends.protocol import Floats
from gpucx.data.derived import CalendarParts
from gpucx.data.sampling import stratified_sample
from gpucx.data.table import Table


def helpful_parts(
    table: Table, dates: dict[str, pd.Series], times: Floats | None, request: Request
) -> dict[str, CalendarParts]:
    """For each date column of some training rows, the parts with which pilot trees gain.

    With `times`, pilots are scored on later rows than they learn from.
    """
    own = request.settings
    rows = np.arange(len(table)) if times is None else np.flatnonzero(np.isfinite(times))
    rows = rows[stratified_sample(table.labels[rows], own.calendar_rows, request.rng(10))]
    sample = replace(table, times=times).take(rows).with_classes_present()
    if len(sample) < own.least_calendar_rows or not 1 < len(sample.sizes) <= own.most_tree_classes:
        return {}
    columns = {name: column.iloc[rows] for name, column in dates.items()}
    learners = Learners(sample, request)
    if not len(learners.validated):
        return {}

    def piloted(recipes: dict[str, CalendarParts]) -> Blend:
        wider = learners.for_columns(sample.with_derived(recipes, columns))
        return Blend.of(wider, wider.pilot_scores(["trees"], Variant()), request.goal)

    chosen: dict[str, CalendarParts] = {}
    best = piloted(chosen)
    for name in list(dates)[: own.most_date_columns]:
        varying = CalendarParts.varying_in(dates[name])
        # Each part in turn; and then all, in case they matter only together.
        for added in dict.fromkeys([*((part,) for part in varying.parts), varying.parts]):
            kept = chosen[name].parts if name in chosen else ()
            if (parts := tuple(part for part in varying.parts if part in kept + added)) == kept:
                continue
            tried = chosen | {name: replace(varying, parts=parts)}
            if gains_beyond_chance(best, blend := piloted(tried), own):
                chosen, best = tried, blend
    return chosen

"""Choosing which parts of a date, such as the weekday, to give the model as columns.

The choice is a forward selection. A part is added if it improves pilot trees, which are quick fits
on a sample, by more than random variation would.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from gpucx.analysis.learners import MemberTrainer, Variant
from gpucx.analysis.settings import Request
from gpucx.analysis.validation import Blend, improves_significantly
from gpucx.backends.types import Floats
from gpucx.data.derived import CalendarParts
from gpucx.data.sampling import stratified_sample
from gpucx.data.table import Table


def choose_date_parts(
    training: Table, dates: dict[str, pd.Series], times: Floats | None, request: Request
) -> dict[str, CalendarParts]:
    """The helpful parts of each date column that has any.

    With `times`, the pilots are scored on later rows than they are trained on.
    """
    settings = request.settings
    rows = np.arange(len(training)) if times is None else np.flatnonzero(np.isfinite(times))
    rng = request.rng(stream=10)
    rows = rows[stratified_sample(training.labels[rows], settings.max_date_trial_rows, rng)]
    sample = replace(training, times=times).training_subset(rows).drop_empty_classes()
    suits_trees = 1 < len(sample.class_sizes) <= settings.max_classes_for_trees
    if len(sample) < settings.min_date_trial_rows or not suits_trees:
        return {}
    sampled_dates = {name: column.iloc[rows] for name, column in dates.items()}
    trainer = MemberTrainer(sample, request)
    if not len(trainer.validation_rows):
        return {}

    def validate(date_parts: dict[str, CalendarParts]) -> Blend:
        """The calibrated validation predictions of pilot trees that also read these parts."""
        extended = trainer.for_columns(sample.with_derived(date_parts, sampled_dates))
        return Blend.fit(extended, extended.pilot_scores(["trees"], Variant()), request.goal)

    chosen: dict[str, CalendarParts] = {}
    best = validate(chosen)
    for name in list(dates)[: settings.max_date_columns]:
        available = CalendarParts.fit(dates[name])
        # Try each part alone, and then all at once in case they help only together.
        single_parts = [(part,) for part in available.parts]
        additions = dict.fromkeys([*single_parts, available.parts])
        for added in additions:
            current = chosen[name].parts if name in chosen else ()
            parts = tuple(part for part in available.parts if part in current + added)
            if parts == current:
                continue
            candidate = chosen | {name: replace(available, parts=parts)}
            blend = validate(candidate)
            if improves_significantly(best, blend, settings):
                chosen = candidate
                best = blend
    return chosen

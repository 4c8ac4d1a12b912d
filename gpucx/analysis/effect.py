"""What a filter or a selector really does for a model: cross-validated, with the step in the folds.

A score on a table that was cleaned or narrowed as a whole runs high, because the step has seen the
labels of the rows that are then used to test.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from gpucx.analysis import summaries
from gpucx.analysis.stages import Stages, validation_splits
from gpucx.backends.protocol import Indices
from gpucx.data.sampling import stratified_sample
from gpucx.data.table import Table
from gpucx.errors import hushed
from gpucx.filters import NoiseFilter
from gpucx.progress import track

_LEAST_ROWS, _MOST_ROWS, _MOST_CLASSES = 20, 4000, 100


@dataclass(frozen=True)
class Change:
    """A score without the step, and with it."""

    before: float
    after: float


@dataclass(frozen=True)
class Effect:
    """The scores of the SVM that `analyze` trains, on rows that the step did not see or remove."""

    rows: int
    accuracy: Change
    balanced_accuracy: Change


def effect_of(step: Any, table: Table, stages: Stages) -> Effect | None:
    """None if the table has too few rows, or too many classes, to score quickly and fairly."""
    rng = np.random.default_rng(stages.seed)
    rows = stratified_sample(table.labels, _MOST_ROWS, rng)
    splits = validation_splits(table.labels[rows], rng, enough=_MOST_ROWS)
    if sum(map(len, splits)) < _LEAST_ROWS or len(table.classes) > _MOST_CLASSES:
        return None
    numbers = {label: number for number, label in enumerate(table.classes.tolist())}
    everything, predicted = np.arange(table.width), np.zeros((2, len(rows)), np.int64)
    with hushed():
        for held in track(splits, len(splits), "Measuring the effect"):
            training, validation = table.take(np.delete(rows, held)), table.take(rows[held])
            kept, columns = _applied(step, training)
            models = [(training, everything)]
            if len(kept) < len(training) or len(columns) < table.width:
                models.append((kept, columns))
            for first, (lessons, chosen) in enumerate(models):
                labels = stages.tune(lessons.select(chosen)).predict(validation.select(chosen))
                predicted[first:, held] = [numbers[label] for label in labels.tolist()]
    tested = np.concatenate(splits)
    before, after = (
        summaries.scores(table.labels[rows[tested]], own[tested], table.labels) for own in predicted
    )
    return Effect(
        len(tested),
        Change(before.accuracy, after.accuracy),
        Change(before.balanced_accuracy, after.balanced_accuracy),
    )


def _applied(step: Any, table: Table) -> tuple[Table, Indices]:
    """The rows and the columns that a fresh copy of the step keeps."""
    fitted = clone(step).fit(table, None)
    if isinstance(fitted, NoiseFilter):
        return table.take(fitted.sample_indices_), np.arange(table.width)
    return table, np.sort(fitted.selected_)

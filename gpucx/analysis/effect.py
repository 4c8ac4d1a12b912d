"""What a filter or a selector really does for a model: cross-validated, with the step in the folds.

A score on a table that was cleaned or narrowed as a whole runs high, because the step has seen the
labels of the rows that are then used to test.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from gpucx.analysis.scoring import mean_recall
from gpucx.analysis.splits import with_groups
from gpucx.analysis.stages import Stages, margins, validation_splits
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
    rng, classes = np.random.default_rng(stages.seed), np.arange(len(table.classes))
    sample = with_groups(table.take(stratified_sample(table.labels, _MOST_ROWS, rng)))
    folds = validation_splits(sample, rng, _MOST_ROWS)
    if sum(len(fold.test) for fold in folds) < _LEAST_ROWS or len(classes) > _MOST_CLASSES:
        return None
    numbered, right = replace(sample, classes=classes), np.zeros((2, len(sample)), bool)
    with hushed():
        for train, test in track(folds, len(folds), "Measuring the effect"):
            kept, columns = _applied(step, sample.take(train))
            models = [(train, np.arange(table.width))]
            if len(kept) < len(train) or len(columns) < table.width:
                models.append((train[kept], columns))
            for first, (rows, chosen) in enumerate(models):
                svm = stages.tune(numbered.take(rows).select(chosen))
                found = margins(svm, numbered.take(test).select(chosen), classes)
                right[first:, test] = found.argmax(axis=1) == sample.labels[test]
    tested = np.concatenate([fold.test for fold in folds])
    return Effect(
        len(tested),
        Change(*right[:, tested].mean(axis=1).tolist()),
        Change(*(mean_recall(sample.labels[tested], own[tested]) for own in right)),
    )


def _applied(step: Any, table: Table) -> tuple[Indices, Indices]:
    """The rows and the columns that a fresh copy of the step keeps."""
    fitted = clone(step).fit(table, None)
    if isinstance(fitted, NoiseFilter):
        return fitted.sample_indices_, np.arange(table.width)
    return np.arange(len(table)), np.sort(fitted.selected_)

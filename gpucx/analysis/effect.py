"""What a filter or a selector really does for a model: cross-validated, with the step in the folds.

A score on a table that was cleaned or narrowed as a whole runs high, because the step has seen the
labels of the rows that are then used to test.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from gpucx.analysis.learners import tuned_kernel
from gpucx.analysis.model.members import SvmMember
from gpucx.analysis.scoring import mean_per_class
from gpucx.analysis.settings import Request
from gpucx.analysis.splits import splits, with_groups
from gpucx.backends import Backend, run_on
from gpucx.backends.protocol import Flags, Indices
from gpucx.data.encoder import encoder_of
from gpucx.data.sampling import stratified_sample
from gpucx.data.table import Table
from gpucx.errors import silenced_warnings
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


def effect_of(step: Any, table: Table, seed: int) -> Effect | None:
    """None if the table has too few rows, or too many classes, to score quickly and fairly."""
    request, rng = Request(seed), np.random.default_rng(seed)
    sample = with_groups(table.take(stratified_sample(table.labels, _MOST_ROWS, rng)))
    folds = list(splits(sample, request.settings.validation_share, rng))
    if sum(len(fold.test) for fold in folds) < _LEAST_ROWS or len(table.sizes) > _MOST_CLASSES:
        return None

    def job(backend: Backend) -> Flags:
        right = np.zeros((2, len(sample)), bool)
        for train, test in track(folds, len(folds), "Measuring the effect"):
            kept, columns = _applied(step, sample.take(train))
            models = [(train, np.arange(table.width))]
            if len(kept) < len(train) or len(columns) < table.width:
                models.append((train[kept], columns))
            for first, (rows, chosen) in enumerate(models):
                own = sample.select(chosen).on(backend)
                predicted = _predicted(own.take(rows), own.at(test), request)
                right[first:, test] = predicted == sample.target.codes[test]
        return right

    with silenced_warnings():
        right = run_on(step.backend, job, work=sample.all_pairs_work)
    tested = np.concatenate([fold.test for fold in folds])
    return Effect(
        len(tested),
        Change(*right[:, tested].mean(axis=1).tolist()),
        Change(*(mean_per_class(sample.labels[tested], own[tested]) for own in right)),
    )


def _predicted(training: Table, test: Table, request: Request) -> Indices:
    kernel = tuned_kernel(training, request)
    encoder = encoder_of(kernel.rows.encoding, "robust", "median")
    svm = SvmMember(encoder, kernel.fit(np.arange(len(training))).machines, softness=0)
    return kernel.targets.classes[svm.scores(test).argmax(axis=1)]


def _applied(step: Any, table: Table) -> tuple[Indices, Indices]:
    """The rows and the columns that a fresh copy of the step keeps."""
    fitted = clone(step).fit(table, None)
    if isinstance(fitted, NoiseFilter):
        return fitted.sample_indices_, np.arange(table.width)
    return np.arange(len(table)), np.sort(fitted.selected_)

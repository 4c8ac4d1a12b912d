"""Measuring what a noise filter or a feature selector does to a model's scores.

The step is fitted inside each fold of a cross-validation. Scoring a table that was cleaned or
narrowed as a whole would be too optimistic, because the step has seen the labels of the test rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from gpucx.analysis.learners import tune_svm
from gpucx.analysis.model.members import SvmMember
from gpucx.analysis.scoring import macro_average
from gpucx.analysis.settings import DEFAULT_SETTINGS, AnalysisSettings, Request
from gpucx.analysis.splits import leak_free_splits, with_groups
from gpucx.backends import Backend, run_on
from gpucx.backends.types import Flags, Indices
from gpucx.data.encoder import wrap_encoding
from gpucx.data.sampling import stratified_sample
from gpucx.data.table import Table
from gpucx.errors import silenced_warnings
from gpucx.filters import NoiseFilter
from gpucx.progress import track


@dataclass(frozen=True)
class Change:
    """A score without the step, and with it."""

    before: float
    after: float


@dataclass(frozen=True)
class Effect:
    """The cross-validated scores of the SVM that `analyze` trains."""

    rows: int  # that were tested
    accuracy: Change
    balanced_accuracy: Change


def measure_effect(
    step: Any, table: Table, seed: int, settings: AnalysisSettings = DEFAULT_SETTINGS
) -> Effect | None:
    """Cross-validate an SVM with and without a filter or selector.

    Returns None if the table has too few rows for a useful score, or too many classes for a quick
    one.
    """
    request = Request(seed, settings=settings)
    rng = np.random.default_rng(seed)
    sampled = stratified_sample(table.labels, settings.max_effect_rows, rng)
    sample = with_groups(table.training_subset(sampled))  # so that copies of a row stay together
    folds = list(leak_free_splits(sample, settings.validation_share, rng))
    n_tested = sum(len(fold.test) for fold in folds)
    if n_tested < settings.min_effect_rows or len(table.class_sizes) > settings.max_effect_classes:
        return None

    def cross_validate(backend: Backend) -> Flags:
        """Which rows are predicted correctly, (2, n_rows): without the step, and with it."""

        def is_correct(train: Indices, columns: Indices, test: Indices) -> Flags:
            narrowed = sample.select_columns(columns).to_backend(backend)
            training = narrowed.training_subset(train)
            y_pred = _fit_and_predict(training, narrowed.subset(test), request)
            return y_pred == sample.target.codes[test]

        before = np.zeros(len(sample), bool)
        after = np.zeros(len(sample), bool)
        for train, test in track(folds, len(folds), "Measuring the effect"):
            rows, columns = _kept_rows_and_columns(step, sample.training_subset(train))
            before[test] = after[test] = is_correct(train, np.arange(table.n_columns), test)
            if len(rows) < len(train) or len(columns) < table.n_columns:
                after[test] = is_correct(train[rows], columns, test)
        return np.array([before, after])

    with silenced_warnings():
        outcomes = run_on(step.backend, cross_validate, work=sample.all_pairs_cost)
    tested = np.concatenate([fold.test for fold in folds])
    before, after = outcomes[:, tested]
    labels = sample.labels[tested]
    return Effect(
        rows=n_tested,
        accuracy=Change(float(before.mean()), float(after.mean())),
        balanced_accuracy=Change(macro_average(labels, before), macro_average(labels, after)),
    )


def _fit_and_predict(training: Table, test: Table, request: Request) -> Indices:
    """The class codes that a newly tuned SVM predicts for the test rows."""
    learner = tune_svm(training, request)
    encoder = wrap_encoding(learner.rows.encoding, scale="robust", missing="median")
    svm = SvmMember(encoder, learner.fit(np.arange(len(training))).machines, softness=0)
    return learner.targets.classes[svm.scores(test).argmax(axis=1)]


def _kept_rows_and_columns(step: Any, table: Table) -> tuple[Indices, Indices]:
    """The indices of the rows, and of the columns, that a newly fitted clone of the step keeps."""
    fitted = clone(step).fit(table, None)
    if isinstance(fitted, NoiseFilter):
        return fitted.sample_indices_, np.arange(table.n_columns)
    return np.arange(len(table)), np.sort(fitted.selected_)

"""Deciding how to test a model, and running the tests that need further models.

A large table is tested on held-out rows. A small one is cross-validated, with the whole pipeline
refitted in each fold. Two further tests may follow: on the latest rows of a table that has dates,
and on more rows of the *subjects* (patients or customers, say) that a model was trained on.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpucx.analysis import wording
from gpucx.analysis.findings import Scores
from gpucx.analysis.inputs import Inputs
from gpucx.analysis.model.cutoff import Cutoff
from gpucx.analysis.pipeline import euclidean_space, fit_pipeline
from gpucx.analysis.scoring import HeldOutPredictions, score_predictions
from gpucx.analysis.settings import Request
from gpucx.analysis.splits import leak_free_splits, split_at_test_table, with_groups
from gpucx.analysis.timing import StageTimer
from gpucx.auditing.hints import Hints
from gpucx.backends.types import Floats, Indices
from gpucx.data.sampling import Split, group_positions, stratified_sample
from gpucx.data.table import Table
from gpucx.data.target import Target
from gpucx.progress import track


@dataclass(frozen=True)
class EvaluationPlan:
    """The rows that the model is trained on, and how it is tested."""

    method: str | None  # "hold-out", "cross-validation", "time", "test table", or None if untested
    train: Indices
    test: Indices  # empty under cross-validation
    repeats: list[list[Split]]  # the folds of each cross-validation

    @classmethod
    def choose(cls, inputs: Inputs, test_share: float, request: Request) -> Self:
        """Plan the test that suits the inputs. A `test_share` of 0 holds no rows out."""
        table = inputs.table
        settings = request.settings
        if inputs.has_test_table:
            return cls("test table", *split_at_test_table(table, inputs.n_rows_of_X), [])
        all_rows = np.arange(len(table))
        no_rows = all_rows[:0]
        if not test_share:
            return cls(None, all_rows, no_rows, [])

        rng = request.rng(stream=1)
        if len(table) < settings.cross_validated_rows and table.times is None:
            n_folds = np.clip(round(1 / test_share), 2, settings.max_folds)
            repeats = [
                list(leak_free_splits(table, 1 / n_folds, rng))
                for _ in range(settings.cross_validation_repeats)
            ]
            if any(repeats):  # a repeat is empty if none of its folds could be tested fairly
                return cls("cross-validation", all_rows, no_rows, list(filter(None, repeats)))
        elif split := next(leak_free_splits(table, test_share, rng), None):
            return cls("hold-out" if table.times is None else "time", *split, [])
        raise ValueError(f"No row can be held out for testing. {wording.why_unsplittable(table)}")


@dataclass(frozen=True)
class Evaluator:
    """Scores predictions, and fits further models with the main model's options to get them."""

    hints: Hints  # for the audit: which rows a person has checked
    test_share: float
    request: Request
    cutoff: Cutoff | None  # the main model's, for the table of thresholds

    def score(self, predictions: HeldOutPredictions, target: Target, training: Target) -> Scores:
        """`target` names the classes, and the `training` labels set the baseline of guessing."""
        return score_predictions(predictions, target, training, self.cutoff, self.request.settings)

    def cross_validate(self, table: Table, repeats: list[list[Split]]) -> Scores:
        """The scores of the median repeat. Each repeat pools the predictions of its folds."""
        repeat_scores = []
        for folds in track(repeats, len(repeats), "Cross-validating"):
            by_fold = [self._fit_and_predict(table, self.hints, fold) for fold in folds]
            pooled = HeldOutPredictions(*map(np.concatenate, zip(*by_fold, strict=True)))
            repeat_scores.append(self.score(pooled, table.target, table.target))
        repeat_scores.sort(key=lambda scores: scores.score(self.request.goal))
        return repeat_scores[(len(repeat_scores) - 1) // 2]

    def score_on_latest_rows(self, table: Table, times: Floats) -> Scores | None:
        """The scores on the latest rows of a model that is trained on earlier ones."""
        rng = self.request.rng()
        dated_rows = np.flatnonzero(np.isfinite(times))
        dated = replace(table, times=times).training_subset(dated_rows)
        split = next(leak_free_splits(dated, self.test_share, rng), None)
        if split is None:
            return None
        max_rows = self.request.settings.second_model_rows
        train = split.train[stratified_sample(dated.labels[split.train], max_rows, rng)]
        # The main model was built without times, so this one is too.
        predictions = self._fit_and_predict(
            replace(dated, times=None), self.hints.take(dated_rows), Split(train, split.test)
        )
        return self.score(predictions, table.target, dated.target.take(train))

    def score_on_seen_subjects(self, ungrouped: Table, subjects: Indices) -> Scores | None:
        """The scores of a model that ignores groups, on other rows of its training subjects."""
        rng = self.request.rng()
        # Sample a large table by whole subjects. Each has a random position from 0 to 1.
        positions = group_positions(ungrouped.labels, subjects, rng)
        rows = np.flatnonzero(positions < self.request.settings.second_model_rows / len(ungrouped))
        table = with_groups(ungrouped.training_subset(rows))
        subjects = subjects[rows]
        split = next(leak_free_splits(table, self.test_share, rng), None)
        if split is None:
            return None
        test = split.test[np.isin(subjects[split.test], subjects[split.train])]
        if not len(test):
            return None
        predictions = self._fit_and_predict(table, self.hints.take(rows), Split(split.train, test))
        predictions = predictions._replace(groups=subjects[test])
        return self.score(predictions, ungrouped.target, table.target.take(split.train))

    def _fit_and_predict(self, table: Table, hints: Hints, split: Split) -> HeldOutPredictions:
        """Fit the whole pipeline on the split's training rows, and predict its test rows."""
        space = euclidean_space(self.request.training_table(table, split.train))
        timer = StageTimer(table.backend.name)  # discarded: the caller times all this as "test"
        fitted = fit_pipeline(space, hints.take(split.train), split.train, self.request, timer)
        predictions = fitted.predict(table.subset(split.test), self.request.preference)
        if table.groups is None:
            # Each row is a group, and its number must stay unique when folds are pooled.
            return predictions._replace(groups=split.test)
        return predictions

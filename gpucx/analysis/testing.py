"""Scoring the whole pipeline: on held-out rows, a small table's folds, or the latest rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpucx.analysis import wording
from gpucx.analysis.findings import Scores
from gpucx.analysis.inputs import Inputs
from gpucx.analysis.model.cutoff import Cutoff
from gpucx.analysis.pipeline import Clock, fit, space_of
from gpucx.analysis.scoring import Predictions, scores
from gpucx.analysis.settings import Request
from gpucx.analysis.splits import before_test_rows, splits, with_groups
from gpucx.auditing.labels import Hints
from gpucx.backends.protocol import Floats, Indices
from gpucx.data.sampling import Split, group_positions, stratified_sample
from gpucx.data.table import Table
from gpucx.progress import track


@dataclass(frozen=True)
class Plan:
    """The rows that the model learns from, and how it is tested."""

    method: str | None  # as `Data.method`
    train: Indices
    test: Indices
    repeats: list[list[Split]]  # the folds of each cross-validation

    @classmethod
    def of(cls, inputs: Inputs, share: float, request: Request) -> Self:
        """With a `share` of 0, nothing is tested."""
        table, own, rng = inputs.table, request.settings, request.rng(1)
        everything = np.arange(len(table))
        if inputs.rows < len(table):
            return cls("test table", *before_test_rows(table, inputs.rows), [])
        if not share:
            return cls(None, everything, everything[:0], [])
        if len(table) < own.cross_validated_rows and table.times is None:
            share = 1 / np.clip(round(1 / share), 2, own.most_folds)
            repeats = [list(splits(table, share, rng)) for _ in range(own.repeats)]
            if repeats := list(filter(None, repeats)):
                return cls("cross-validation", everything, everything[:0], repeats)
        elif split := next(splits(table, share, rng), None):
            return cls("hold-out" if table.times is None else "time", *split, [])
        raise ValueError(f"No row can be held out for testing. {wording.why_unsplittable(table)}")


@dataclass(frozen=True)
class Tester:
    """Builds further models as the one in hand was built, and scores them."""

    hints: Hints
    share: float  # of the rows to test
    request: Request
    cutoff: Cutoff | None  # of the model in hand, for the table of thresholds

    def cross_validated(self, table: Table, repeats: list[list[Split]]) -> Scores:
        """The scores of the middle repeat, in which every fold builds its model from scratch."""
        found = []
        for folds in track(repeats, len(repeats), "Cross-validating"):
            parts = [self._tested(table, self.hints, fold) for fold in folds]
            pooled = Predictions(*map(np.concatenate, zip(*parts, strict=True)))
            found.append(scores(pooled, table.target, table.target, self.cutoff))
        return sorted(found, key=lambda one: one.score(self.request.goal))[(len(found) - 1) // 2]

    def on_latest_rows(self, table: Table, times: Floats) -> Scores | None:
        """The scores on the latest rows, of a model that is built from earlier ones."""
        rng, known = self.request.rng(), np.flatnonzero(np.isfinite(times))
        dated = replace(table, times=times).take(known)
        if (split := next(splits(dated, self.share, rng), None)) is None:
            return None
        most = self.request.settings.second_model_rows
        train = split.train[stratified_sample(dated.labels[split.train], most, rng)]
        found = self._tested(
            replace(dated, times=None), self.hints.take(known), Split(train, split.test)
        )
        return scores(found, table.target, dated.target.take(train), self.cutoff)

    def on_seen_subjects(self, ungrouped: Table, subjects: Indices) -> Scores | None:
        """The scores on further rows of its training subjects, of a model that ignores groups."""
        rng, most = self.request.rng(), self.request.settings.second_model_rows
        positions = group_positions(ungrouped.labels, subjects, rng)
        rows = np.flatnonzero(positions < most / len(ungrouped))
        table, subjects = with_groups(ungrouped.take(rows)), subjects[rows]
        if (split := next(splits(table, self.share, rng), None)) is None:
            return None
        seen = split.test[np.isin(subjects[split.test], subjects[split.train])]
        if not len(seen):
            return None
        found = self._tested(table, self.hints.take(rows), Split(split.train, seen))
        found = found._replace(groups=subjects[seen])
        return scores(found, ungrouped.target, table.target.take(split.train), self.cutoff)

    def _tested(self, table: Table, hints: Hints, split: Split) -> Predictions:
        space, clock = (
            space_of(self.request.training_rows(table, split.train)),
            Clock(table.backend.name),
        )
        fitted = fit(space, hints.take(split.train), split.train, self.request, clock)
        found = fitted.test(table.at(split.test), self.request.preference)
        return found._replace(groups=split.test) if table.groups is None else found

"""Scoring the whole pipeline: on held-out rows, a small table's folds, or the latest rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpucx.analysis import wording
from gpucx.analysis.findings import Scores
from gpucx.analysis.inputs import Inputs
from gpucx.analysis.pipeline import Clock, fit, space_of
from gpucx.analysis.scoring import Predictions, scores
from gpucx.analysis.settings import Request
from gpucx.analysis.splits import splits
from gpucx.auditing.labels import Hints
from gpucx.backends.protocol import Floats, Indices
from gpucx.data.sampling import Split, stratified_sample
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
        if inputs.split:
            return cls("test table", *inputs.split, [])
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


def cross_validated(
    table: Table, hints: Hints, repeats: list[list[Split]], request: Request
) -> Scores:
    """The scores of the middle repeat, in which every fold builds its own model from scratch."""
    found = []
    for folds in track(repeats, len(repeats), "Cross-validating"):
        parts = [_tested(table, hints, fold, request) for fold in folds]
        pooled = Predictions(*map(np.concatenate, zip(*parts, strict=True)))
        found.append(scores(pooled, table.target, table.target))
    return sorted(found, key=lambda one: one.score(request.goal))[(len(found) - 1) // 2]


def on_latest_rows(
    table: Table, hints: Hints, times: Floats, share: float, request: Request
) -> Scores | None:
    """The scores on the latest rows, of a model that is built in the same way from earlier ones."""
    rng, known = request.rng(), np.flatnonzero(np.isfinite(times))
    dated = replace(table, times=times).take(known)
    if (split := next(splits(dated, share, rng), None)) is None:
        return None
    most = request.settings.most_earlier_rows
    train = split.train[stratified_sample(dated.labels[split.train], most, rng)]
    found = _tested(
        replace(dated, times=None), hints.take(known), Split(train, split.test), request
    )
    return scores(found, table.target, dated.target.take(train))


def _tested(table: Table, hints: Hints, split: Split, request: Request) -> Predictions:
    space, clock = space_of(table.take(split.train)), Clock(table.backend.name)
    fitted = fit(space, hints.take(split.train), split.train, request, clock)
    found = fitted.test(table.at(split.test))
    return found._replace(groups=split.test) if table.groups is None else found

"""Scoring the whole workflow on a small table, and on a table's latest rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpucx.analysis.building import Clock, build
from gpucx.analysis.findings import Scores
from gpucx.analysis.scoring import Predictions, scores
from gpucx.analysis.splits import splits
from gpucx.analysis.stages import Stages
from gpucx.backends.protocol import Floats
from gpucx.data.sampling import Random, Split, stratified_sample
from gpucx.data.table import Table
from gpucx.progress import track

SMALL = 240  # rows; a quarter of fewer cannot pin a score to within ten points
REPEATS, _MOST_FOLDS = 3, 10
_MOST_LATEST_ROWS = 10_000


def repeated_folds(table: Table, share: float, rng: Random) -> list[list[Split]]:
    """The folds of each repeat of a cross-validation that tests about this share at a time."""
    folds = np.clip(round(1 / share), 2, _MOST_FOLDS)
    return list(filter(None, (list(splits(table, 1 / folds, rng)) for _ in range(REPEATS))))


def cross_validated(
    table: Table, repeats: list[list[Split]], stages: Stages, classes: list[Any]
) -> Scores:
    """The scores of the middle repeat, in which every fold builds its own model from scratch."""
    found = []
    for folds in track(repeats, len(repeats), "Cross-validating"):
        parts = [_tested(table, fold, stages, len(classes)) for fold in folds]
        pooled = Predictions(*map(np.concatenate, zip(*parts, strict=True)))
        found.append(scores(pooled, classes, commonest(table)))
    return sorted(found, key=lambda one: one.score(stages.goal))[(len(found) - 1) // 2]


def on_latest_rows(
    table: Table, times: Floats, share: float, stages: Stages, classes: list[Any]
) -> Scores | None:
    """The scores on the latest rows, of a model that is built in the same way from earlier ones."""
    rng = np.random.default_rng(stages.seed)
    dated = replace(table, times=times).take(np.flatnonzero(np.isfinite(times)))
    if (split := next(splits(dated, share, rng), None)) is None:
        return None
    train = split.train[stratified_sample(dated.labels[split.train], _MOST_LATEST_ROWS, rng)]
    found = _tested(replace(dated, times=None), Split(train, split.test), stages, len(classes))
    return scores(found, classes, commonest(dated.take(train)))


def commonest(table: Table) -> int:
    """The label of the largest class; on a tie, the lowest."""
    return int(np.bincount(table.y).argmax())


def _tested(table: Table, split: Split, stages: Stages, classes: int) -> Predictions:
    found = build(table.take(split.train), stages, Clock()).test(table.take(split.test), classes)
    return found._replace(groups=split.test) if table.groups is None else found

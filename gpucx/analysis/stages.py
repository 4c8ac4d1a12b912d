"""The stages that lead to a model, and the trials that say which of them to keep."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from gpucx.analysis.calibration import Calibration, Goal
from gpucx.analysis.findings import Trial
from gpucx.analysis.scoring import auc, mean_recall
from gpucx.analysis.splits import groups_of, splits
from gpucx.auditing import AuditFilter
from gpucx.backends import BackendLike
from gpucx.backends.protocol import Floats, Indices
from gpucx.data.sampling import Split, places_in_class, stratified_sample
from gpucx.data.table import Table
from gpucx.progress import track
from gpucx.selection import DCBFS
from gpucx.svm import TunedSVC
from gpucx.svm.model import class_margins

# A table is large if it has more than these rows, or these cells and over a third of those rows.
LARGE_ROWS, LARGE_CELLS = 30_000, 8_000_000
_SAMPLE_ROWS, _SAMPLE_CELLS = (5000, 20_000), 4_000_000
_LEAST_OF_A_CLASS = 100
_TRIAL_ROWS = 5000  # that a trial on a large table learns from
VALIDATION_SHARE = 0.25
_ENOUGH_ROWS = 1000  # folds take turns as the validation split until this many rows have served
_MOSTLY_ALONE = 0.9  # groups for each row; with fewer, tuning must leave out whole groups
_PERIODS = 10
_AUC_SLACK, _AUC_NOISE = 0.01, 0.5  # at least the first, and the second over the root of the rows
_UNKNOWN = -2.0  # the margin of a class that a machine was not trained on


class Comparison(NamedTuple):
    """The trials, and the calibration that the chosen one's validation rows give."""

    trials: list[Trial]
    calibration: Calibration
    backends: set[str]


@dataclass(frozen=True)
class Stages:
    """Fits each stage on a table whose labels are whole numbers."""

    seed: int
    backend: BackendLike
    goal: Goal = "balanced"
    exact: bool = False

    def bounds(self, table: Table) -> bool:
        """Whether the table is so large that the stages which compare every pair use samples."""
        limit = np.clip(LARGE_CELLS // table.width, LARGE_ROWS // 3, LARGE_ROWS)
        return not self.exact and len(table) > limit

    def sampled(self, table: Table) -> tuple[Table, Indices]:
        """The rows to profile and audit, and their places. A rare class keeps enough to judge."""
        if not self.bounds(table):
            return table, np.arange(len(table))
        size = int(np.clip(_SAMPLE_CELLS // table.width, *_SAMPLE_ROWS))
        rows, place, counts = places_in_class(table.labels, np.random.default_rng(self.seed))
        least = min(_LEAST_OF_A_CLASS, size // (2 * len(table.classes)))
        turns = np.where(place < least, 0, place / counts)
        rows = np.sort(rows[np.argsort(turns, kind="stable")[:size]])
        return table.take(rows), rows

    def filter(self, table: Table) -> AuditFilter:
        return AuditFilter(random_state=self.seed, backend=self.backend).fit(table, None)

    def select(self, table: Table) -> DCBFS:
        return DCBFS(backend=self.backend).fit(table, None)

    def tune(self, table: Table) -> TunedSVC:
        if table.times is not None:
            periods = (rankdata(table.times) - 1) * _PERIODS // len(table)
            _, first, group = np.unique(groups_of(table), return_index=True, return_inverse=True)
            table = replace(table, groups=periods[first[group]].astype(np.int64))
        grouped = len(np.unique(groups_of(table))) < _MOSTLY_ALONE * len(table)
        return TunedSVC(
            criterion="cv" if grouped else "span",
            class_weight="balanced" if self.goal == "balanced" else None,
            exact=self.exact,
            random_state=self.seed,
            backend=self.backend,
        ).fit(table, None)

    def compare(self, table: Table, *, filtering: bool) -> Comparison:
        """Validate with and without selection and, if `filtering`, the filter.

        The combination that best meets the goal is chosen, and on a tie the one with more stages.
        A share of right answers is noisy, so one that ranks the rows clearly worse is passed over.
        There are no trials if no row can be spared.
        """
        rng, classes = np.random.default_rng(self.seed), np.sort(table.classes)
        large = self.bounds(table)
        sample = (
            table.take(stratified_sample(table.labels, _SAMPLE_ROWS[1], rng)) if large else table
        )
        found: dict[tuple[bool, bool], list[Floats]] = defaultdict(list)
        chosen_splits, backends = validation_splits(sample, rng, _ENOUGH_ROWS), set()
        for train, test in track(chosen_splits, len(chosen_splits), "Trying each stage"):
            if large:
                train = train[stratified_sample(sample.labels[train], _TRIAL_ROWS, rng)]
            candidates, validation = {False: sample.take(train)}, sample.take(test)
            if filtering:
                kept = self.filter(candidates[False]).sample_indices_
                candidates[True] = candidates[False].take(kept)
            # A stage that removes nothing gives the same model, which need not be trained twice.
            known: dict[tuple[int, bytes], Floats] = {}
            for filtered, rows in candidates.items():
                choices = np.arange(table.width), np.sort(self.select(rows).selected_)
                for selecting, columns in zip((False, True), choices, strict=True):
                    if (key := (len(rows), columns.tobytes())) not in known:
                        svm = self.tune(rows.select(columns))
                        known[key] = margins(svm, validation.select(columns), classes)
                        backends.add(svm.backend_)
                    found[filtered, selecting].append(known[key])

        tested = np.concatenate([np.empty(0, np.int64), *(split.test for split in chosen_splits)])
        truth = np.searchsorted(classes, sample.y[tested])
        pooled = {option: np.concatenate(parts) for option, parts in found.items()}
        trials = [_trial(option, own, truth) for option, own in pooled.items()]
        ranking = max((trial.auc or 0 for trial in trials), default=0)
        slack = max(_AUC_SLACK, _AUC_NOISE / np.sqrt(max(1, len(truth))))
        sound = [trial for trial in trials if (trial.auc or 0) >= ranking - slack]
        best = max(sound, key=lambda t: (t.score(self.goal), t.filter, t.selection), default=None)
        seen = pooled[best.filter, best.selection] if best else np.empty((0, len(classes)))
        calibration = Calibration.fit(self.goal, seen, truth, table.sizes[table.class_order])
        return Comparison([replace(t, chosen=t is best) for t in trials], calibration, backends)


def margins(svm: TunedSVC, table: Table, classes: Indices) -> Floats:
    """Each row's margin for each of these ascending classes, which include the SVM's own."""
    found = np.full((len(table), len(classes)), _UNKNOWN)
    found[:, np.searchsorted(classes, svm.classes_)] = svm.model_.summarize(
        svm.encoder_.transform(table), class_margins, backend=svm.backend, verbose=False
    )
    return found


def validation_splits(table: Table, rng: np.random.Generator, enough: int) -> list[Split]:
    """Folds, until they have tested this many rows."""
    chosen: list[Split] = []
    for split in splits(table, VALIDATION_SHARE, rng):
        if sum(len(earlier.test) for earlier in chosen) >= enough:
            break
        chosen.append(split)
    return chosen


def _trial(option: tuple[bool, bool], found: Floats, truth: Indices) -> Trial:
    right = found.argmax(axis=1) == truth
    accuracy, balanced = float(right.mean()), mean_recall(truth, right)
    return Trial(
        option[0], option[1], accuracy, balanced, auc(truth, found), len(truth), chosen=False
    )

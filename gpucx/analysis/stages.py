"""The stages that lead to a model, and the trials that say which of them to keep."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from gpucx.analysis.findings import Trial
from gpucx.auditing import AuditFilter
from gpucx.backends import BackendLike
from gpucx.backends.protocol import Indices
from gpucx.data.sampling import stratified_folds, stratified_sample
from gpucx.data.table import Table
from gpucx.progress import track
from gpucx.selection import DCBFS
from gpucx.svm import TunedSVC

TRIAL_ROWS = 20_000  # the trials run on a sample of a larger training set
_FOLDS = 4
_ENOUGH_ROWS = 1000  # folds take turns as the validation split until this many rows have served


@dataclass(frozen=True)
class Stages:
    """Fits each stage on a table."""

    seed: int
    backend: BackendLike

    def filter(self, table: Table) -> AuditFilter:
        return AuditFilter(random_state=self.seed, backend=self.backend).fit(table, None)

    def select(self, table: Table) -> DCBFS:
        return DCBFS(backend=self.backend).fit(table, None)

    def tune(self, table: Table) -> TunedSVC:
        return TunedSVC(random_state=self.seed, backend=self.backend).fit(table, None)

    def compare(self, table: Table) -> tuple[list[Trial], set[str]]:
        """Validate with and without the filter and selection; also say which backends worked.

        The most accurate combination is chosen, and on a tie the one with more stages. So a stage
        is left out only if adding it lowers accuracy. There are no trials if no row can be spared.
        """
        rng = np.random.default_rng(self.seed)
        rows = stratified_sample(table.labels, TRIAL_ROWS, rng)
        splits = validation_splits(table.labels[rows], rng, enough=_ENOUGH_ROWS)
        right: Counter[tuple[bool, bool]] = Counter()
        backends, everything = set(), np.arange(len(table.schema))
        for held in track(splits, len(splits), "Trying each stage"):
            unfiltered, validation = table.take(np.delete(rows, held)), table.take(rows[held])
            filtered_rows = self.filter(unfiltered).sample_indices_
            candidates = {False: unfiltered, True: unfiltered.take(filtered_rows)}
            # A stage that removes nothing gives the same model, which need not be trained twice.
            scores: dict[tuple[int, bytes], int] = {}
            for filtered, kept in candidates.items():
                selected = np.sort(self.select(kept).selected_)
                for selecting, columns in (False, everything), (True, selected):
                    if (key := (len(kept), columns.tobytes())) not in scores:
                        svm = self.tune(kept.select(columns))
                        predicted = svm.predict(validation.select(columns))
                        scores[key] = int((predicted == validation.y).sum())
                        backends.add(svm.backend_)
                    right[filtered, selecting] += scores[key]
        served = sum(map(len, splits))
        best = max(right, key=lambda option: (right[option], option), default=None)
        trials = [
            Trial(*option, right[option] / served, served, option == best) for option in right
        ]
        return trials, backends


def validation_splits(codes: Indices, rng: np.random.Generator, *, enough: int) -> list[Indices]:
    """Stratified folds until they hold `enough` rows. A row alone in its class must train."""
    fold = np.where(np.bincount(codes)[codes] > 1, stratified_folds(codes, _FOLDS, rng), -1)
    splits: list[Indices] = []
    for held in np.unique(fold[fold >= 0]):
        if sum(map(len, splits)) < enough:
            splits.append(np.flatnonzero(fold == held))
    return splits

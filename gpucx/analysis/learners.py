"""Fitting the model's members to one table: quickly for validation, and then for good."""

import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from gpucx._utils.caching import cached_result
from gpucx.analysis.model.members import SvmMember, TreesMember
from gpucx.analysis.settings import Request
from gpucx.analysis.splits import groups_of, splits
from gpucx.backends.forests import Forest
from gpucx.backends.protocol import Flags, Floats, Indices
from gpucx.data.encoder import encoder_of
from gpucx.data.sampling import (
    Split,
    cross_validation_splits,
    group_positions,
    sample_with_rare,
    stratified_sample,
)
from gpucx.data.table import Table
from gpucx.selection import DCBFS
from gpucx.svm.learning import KernelLearner
from gpucx.svm.training import check_targets
from gpucx.trees import Booster


class Variant(NamedTuple):
    """What the optional stages would leave of a table."""

    rows: Flags | None = None  # None is all of them
    selected: bool = False  # whether only the columns that DCBFS selects


class Learners:
    """For a table in which every class has rows. The SVM is tuned once, when first needed."""

    def __init__(self, table: Table, request: Request) -> None:
        self.table, self._request, self._settings = table, request, request.settings
        self.results: dict = {}
        own, rng = request.settings, request.rng(2)
        size = request.limit(table, own.tree_cells, own.tree_rows)
        self._sampled = stratified_sample(table.labels, size, rng)
        self.sample = table.at(self._sampled)
        self._pilots = [self._cut_down(split) for split in self._validation_splits()]
        self._tested = np.concatenate([np.empty(0, np.int64), *(s.test for s in self._pilots)])

    def for_columns(self, table: Table) -> "Learners":
        """For other columns of the same rows, with the same splits, so that scores pair up."""
        other = copy.copy(self)
        other.table, other.sample, other.results = table, table.at(self._sampled), {}
        return other

    def on_first_fold(self) -> "Learners":
        """With only the first pilot. Its `validated` rows are the first of this one's."""
        other = copy.copy(self)
        other._pilots, other._tested = self._pilots[:1], self._pilots[0].test
        return other

    @property
    def validated(self) -> Indices:
        """The rows that pilots are scored on."""
        return self._sampled[self._tested]

    @property
    @cached_result
    def kernel(self) -> KernelLearner:
        return tuned_kernel(self.table, self._request)

    def pilot_scores(self, members: list[str], variant: Variant) -> dict[str, Floats]:
        """Each member's scores (m, K) for the `validated` rows, from a quick fit on others."""
        if not (pilots := self._training_only(self._pilots, variant.rows)):
            return {name: np.empty((0, len(self.table.sizes))) for name in members}
        selections = self._selections if variant.selected else None

        def svm() -> Floats:
            scores = []
            for number, (train, test) in enumerate(pilots):
                kernel = self.kernel.reading_only(selections[number]) if selections else self.kernel
                machines = kernel.fit(self._sampled[train]).machines
                scores.append(
                    kernel.margins(machines, self._sampled[test], self._settings.softness)
                )
            return np.concatenate(scores)

        def trees() -> Floats:
            return self._booster.fit(pilots, self._settings.pilot_trees, selections).held_out

        if len(members) == 1:
            return {members[0]: svm() if members == ["svm"] else trees()}
        with self.table.backend.beside(trees) as grow_trees:
            return {"svm": svm(), "trees": grow_trees()}

    def spare_rows(self) -> Flags | None:
        """Whole groups of `validated` rows that the final SVM can do without, if there are enough.

        With times there are none, since they would be the latest rows.
        """
        table, own, groups = self.table, self._settings, groups_of(self.table)
        if table.times is not None or self._request.exact:
            return None
        rows = self.validated
        positions = group_positions(table.labels[rows], groups[rows], self._request.rng(8))
        offered = pd.unique(groups[rows[np.argsort(positions, kind="stable")]])
        affordable = np.bincount(groups)[offered].cumsum() <= own.spared_share * len(table)
        spared = np.isin(groups, offered[affordable])
        return spared if spared[rows].sum() >= own.least_spared_rows else None

    def final_svm(self, kept: Flags, *, minor: bool) -> tuple[SvmMember, int]:
        """The SVM, and how many rows it was fitted on. A `minor` one only assists the trees."""
        kernel, rng, rows = self.kernel, self._request.rng(3), np.flatnonzero(kept)
        if self._request.exact:
            trained, count = kernel.fit(rows), len(rows)
        else:
            rows = kernel.sample(rows, self._settings.minor_svm_rows, rng) if minor else rows
            trained, count = kernel.fit_bounded(rows, rng)
        encoder = encoder_of(kernel.rows.encoding, "robust", "median")
        return SvmMember(encoder, trained.machines, self._settings.softness), count

    def final_trees(self, kept: Flags) -> tuple[TreesMember, int, Floats]:
        """The trees, how many rows they learned from, and their out-of-fold `validated` scores."""
        sample, own = self.sample, self._settings
        count = own.tree_folds[len(sample.sizes) > 2]
        groups = self._sample_by_periods.groups
        groups = groups if groups is not None and np.ptp(groups) else None
        folds = cross_validation_splits(sample.labels, groups, count, self._request.rng(4))
        forests, held_out = self._booster.fit(self._training_only(folds, kept), own.trees)
        places = np.argsort(np.concatenate([fold.test for fold in folds]))
        encoder = encoder_of(self._booster.encoding, None, "keep")
        member = TreesMember(encoder, Forest.mean_of(forests))
        return member, len(sample), held_out[places[self._tested]]

    @property
    @cached_result
    def _selections(self) -> list[Indices]:
        """For each pilot, from its own training rows: a selection flatters the rows that it saw."""
        selector = DCBFS(backend=self.table.backend)
        return [selector.fit(self.sample.take(train), None).selected_ for train, _ in self._pilots]

    @property
    @cached_result
    def _sample_by_periods(self) -> Table:
        """The trees' folds and their target encodings must keep the same groups whole."""
        return _by_periods(self.sample, self._settings.periods)

    @property
    @cached_result
    def _booster(self) -> Booster:
        return Booster(self._sample_by_periods, self._request.seed)

    def _training_only(self, chosen: list[Split], kept: Flags | None) -> list[Split]:
        if kept is None:
            return chosen
        return [Split(train[kept[self._sampled[train]]], test) for train, test in chosen]

    def _validation_splits(self) -> list[Split]:
        chosen: list[Split] = []
        for split in splits(self.sample, self._settings.validation_share, self._request.rng(5)):
            if sum(len(earlier.test) for earlier in chosen) >= self._settings.least_validated_rows:
                break
            chosen.append(split)
        return chosen

    def _cut_down(self, split: Split) -> Split:
        own, labels, rng = self._settings, self.sample.labels, self._request.rng(6)
        train, test = split
        if not self._request.exact:
            train = train[sample_with_rare(labels[train], own.pilot_rows, 2, rng)[0]]
        return Split(train, test[stratified_sample(labels[test], own.most_validated_rows, rng)])


def tuned_kernel(table: Table, request: Request) -> KernelLearner:
    """Tuned for the goal, on rows that are held out by whole groups or periods."""
    own = request.settings
    table = _by_periods(table, own.periods)
    grouped = np.count_nonzero(np.bincount(groups_of(table))) < own.mostly_alone * len(table)
    balance = "balanced" if request.goal == "balanced" else None
    targets = check_targets(table.target.codes, len(table), None, balance)
    return KernelLearner.tune(table, targets, request.rng(7), criterion="cv" if grouped else "span")


def _by_periods(table: Table, count: int) -> Table:
    """If it has times, with so many periods as its groups. No group of its own is cut.

    Groups that last, as in a panel, would mostly fall in one period. They then stay as they are.
    """
    if table.times is None:
        return table
    periods = (rankdata(table.times) - 1) * count // len(table)
    _, first, group = np.unique(groups_of(table), return_index=True, return_inverse=True)
    periods = periods[first[group]].astype(np.int64)
    return table if np.bincount(periods).max() > len(table) / 2 else replace(table, groups=periods)

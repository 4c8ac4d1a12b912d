"""Training the model's two possible members, an SVM and boosted trees, on one table.

Each member is first trained as a *pilot*: a quick fit on a sample, which is scored on validation
rows. Every pilot uses the same splits, so their scores can be compared row by row. The members that
are chosen are then trained in full.
"""

import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from gpucx._utils.caching import cached_result
from gpucx.analysis.model.members import SvmMember, TreesMember
from gpucx.analysis.settings import Request
from gpucx.analysis.splits import group_ids, leak_free_splits
from gpucx.backends.forests import Forest
from gpucx.backends.types import Flags, Floats, Indices
from gpucx.data.encoder import wrap_encoding
from gpucx.data.sampling import (
    Split,
    cross_validation_splits,
    group_positions,
    sample_keeping_rare_classes,
    stratified_sample,
)
from gpucx.data.table import Table
from gpucx.selection import DCBFS
from gpucx.svm.learning import KernelLearner
from gpucx.svm.training import check_targets
from gpucx.trees import Booster


class Variant(NamedTuple):
    """Which of the two optional stages, filtering and feature selection, to apply."""

    kept_rows: Flags | None = None  # the rows that the filter keeps; None for no filtering
    selects_columns: bool = False  # whether to use only the columns that DCBFS selects


class MemberTrainer:
    """Trains pilots and final members on a table in which every class has rows.

    The trees and the pilots use `sample`, which is the whole table unless that is large. Splits
    index the sample, while masks and `validation_rows` index the table.
    """

    def __init__(self, table: Table, request: Request) -> None:
        self.table = table
        self.results: dict = {}  # for `cached_result`
        self._request = request
        self._settings = settings = request.settings
        size = request.row_limit(table, settings.tree_cells, settings.tree_rows)
        self._sample_rows = stratified_sample(table.labels, size, request.rng(stream=2))
        self.sample = table.subset(self._sample_rows)
        self._pilot_splits = [self._subsample(split) for split in self._validation_splits()]
        self._validation_in_sample = np.concatenate(
            [np.empty(0, np.int64), *(split.test for split in self._pilot_splits)]
        )

    def for_columns(self, table: Table) -> "MemberTrainer":
        """A trainer for other columns of the same rows, with the same splits."""
        other = copy.copy(self)
        other.table = table
        other.sample = table.subset(self._sample_rows)
        other.results = {}
        return other

    def for_first_fold(self) -> "MemberTrainer":
        """A trainer with only the first split, whose `validation_rows` start this trainer's."""
        other = copy.copy(self)
        other._pilot_splits = self._pilot_splits[:1]
        other._validation_in_sample = self._pilot_splits[0].test
        return other

    @property
    def validation_rows(self) -> Indices:
        """The rows that pilots are scored on, fold after fold."""
        return self._sample_rows[self._validation_in_sample]

    @property
    @cached_result
    def svm_learner(self) -> KernelLearner:
        """The SVM's hyperparameters, tuned once for the pilots and the final fit."""
        return tune_svm(self.table, self._request)

    def pilot_scores(self, names: list[str], variant: Variant) -> dict[str, Floats]:
        """Each named member's class scores, (n_rows, n_classes), for the `validation_rows`."""
        splits = self._filter_training_rows(self._pilot_splits, variant.kept_rows)
        if not splits:
            return {name: np.empty((0, len(self.table.class_sizes))) for name in names}
        selections = self._selections_by_fold if variant.selects_columns else None

        def svm_scores() -> Floats:
            scores = []
            for fold, (train, test) in enumerate(splits):
                learner = self.svm_learner
                if selections:
                    learner = learner.restricted_to(selections[fold])
                machines = learner.fit(self._sample_rows[train]).machines
                scores.append(
                    learner.margins(machines, self._sample_rows[test], self._settings.softness)
                )
            return np.concatenate(scores)

        def tree_scores() -> Floats:
            return self._booster.fit(splits, self._settings.pilot_trees, selections).held_out

        if names == ["svm"]:
            return {"svm": svm_scores()}
        if names == ["trees"]:
            return {"trees": tree_scores()}
        # While a GPU trains the SVM, the CPU trains the trees. Without one, they take turns.
        with self.table.backend.start_on_host(tree_scores) as wait_for_trees:
            return {"svm": svm_scores(), "trees": wait_for_trees()}

    def blending_rows(self) -> Flags | None:
        """Rows for the final SVM to leave out, so that the final members can be blended on them.

        They are whole groups of validation rows. Returns None if there would be too few, and also
        if the table has times, since the SVM would then lose the latest rows.
        """
        table = self.table
        if table.times is not None or self._request.exact:
            return None
        groups = group_ids(table)
        rows = self.validation_rows
        # Take groups in a random, stratified order, until they hold the wanted share of the table.
        positions = group_positions(table.labels[rows], groups[rows], self._request.rng(stream=8))
        shuffled_groups = pd.unique(groups[rows[np.argsort(positions, kind="stable")]])
        running_size = np.bincount(groups)[shuffled_groups].cumsum()
        taken_groups = shuffled_groups[running_size <= self._settings.blending_share * len(table)]
        is_left_out = np.isin(groups, taken_groups)
        return is_left_out if is_left_out[rows].sum() >= self._settings.min_blending_rows else None

    def final_svm(self, kept_rows: Flags, *, is_secondary: bool) -> tuple[SvmMember, int]:
        """The SVM and its number of training rows, which is lower if it is the weaker member."""
        learner = self.svm_learner
        rng = self._request.rng(stream=3)
        rows = np.flatnonzero(kept_rows)
        if self._request.exact:
            trained = learner.fit(rows)
            n_rows = len(rows)
        else:
            if is_secondary:
                rows = learner.sample(rows, self._settings.secondary_svm_rows, rng)
            trained, n_rows = learner.fit_bounded(rows, rng)
        encoder = wrap_encoding(learner.rows.encoding, scale="robust", missing="median")
        return SvmMember(encoder, trained.machines, self._settings.softness), n_rows

    def final_trees(self, kept_rows: Flags) -> tuple[TreesMember, int, Floats]:
        """The trees, how many rows they drew on, and out-of-fold scores for the `validation_rows`.

        The member is the mean of one forest for each fold of a cross-validation.
        """
        sample = self.sample
        binary_folds, multiclass_folds = self._settings.tree_folds
        n_folds = multiclass_folds if len(sample.class_sizes) > 2 else binary_folds
        groups = self._sample_with_periods.groups
        if groups is not None and not np.ptp(groups):
            groups = None  # a single group cannot be kept whole
        folds = cross_validation_splits(sample.labels, groups, n_folds, self._request.rng(stream=4))
        forests, out_of_fold = self._booster.fit(
            self._filter_training_rows(folds, kept_rows), self._settings.trees
        )
        encoder = wrap_encoding(self._booster.encoding, scale=None, missing="keep")
        member = TreesMember(encoder, Forest.mean_of(forests))
        # The scores come fold after fold, not in the order of the rows.
        score_index = np.argsort(np.concatenate([fold.test for fold in folds]))
        return member, len(sample), out_of_fold[score_index[self._validation_in_sample]]

    @property
    @cached_result
    def _selections_by_fold(self) -> list[Indices]:
        """Columns selected from each pilot's training rows, so that validation stays unbiased."""
        selector = DCBFS(backend=self.table.backend)
        return [
            selector.fit(self.sample.training_subset(split.train), None).selected_
            for split in self._pilot_splits
        ]

    @property
    @cached_result
    def _sample_with_periods(self) -> Table:
        """The sample, with the groups that the trees' folds and target encodings keep whole."""
        return _with_periods_as_groups(self.sample, self._settings.n_periods)

    @property
    @cached_result
    def _booster(self) -> Booster:
        return Booster(self._sample_with_periods, self._request.seed)

    def _filter_training_rows(self, splits: list[Split], kept_rows: Flags | None) -> list[Split]:
        """The splits with only the kept training rows. Test rows are never filtered."""
        if kept_rows is None:
            return splits
        return [Split(train[kept_rows[self._sample_rows[train]]], test) for train, test in splits]

    def _validation_splits(self) -> list[Split]:
        """As many folds of the sample as it takes to reach `min_validation_rows`."""
        settings = self._settings
        splits: list[Split] = []
        rng = self._request.rng(stream=5)
        for split in leak_free_splits(self.sample, settings.validation_share, rng):
            if sum(len(earlier.test) for earlier in splits) >= settings.min_validation_rows:
                break
            splits.append(split)
        return splits

    def _subsample(self, split: Split) -> Split:
        """The split reduced to a pilot's size, with at least two training rows of a rare class."""
        labels = self.sample.labels
        rng = self._request.rng(stream=6)
        train, test = split
        if not self._request.exact:
            kept, _ = sample_keeping_rare_classes(labels[train], self._settings.pilot_rows, 2, rng)
            train = train[kept]
        test = test[stratified_sample(labels[test], self._settings.max_validation_rows, rng)]
        return Split(train, test)


def tune_svm(table: Table, request: Request) -> KernelLearner:
    """Tune the SVM's hyperparameters for the goal.

    They normally minimise the span bound, an estimate of the leave-one-out error. That is too
    optimistic if many rows share a group or a period, so grouped cross-validation is used there.
    """
    settings = request.settings
    table = _with_periods_as_groups(table, settings.n_periods)
    n_groups = np.count_nonzero(np.bincount(group_ids(table)))
    is_grouped = n_groups < settings.min_groups_per_row_for_tuning * len(table)
    class_weight = "balanced" if request.goal == "balanced" else None
    targets = check_targets(table.target.codes, len(table), None, class_weight)
    criterion = "cv" if is_grouped else "span"
    return KernelLearner.tune(
        table, targets, request.rng(stream=7), criterion=criterion, settings=settings.svm
    )


def _with_periods_as_groups(table: Table, n_periods: int) -> Table:
    """If the table has times, make periods with equal numbers of rows its groups.

    An existing group goes whole into the period of its first row. Groups that span the whole time,
    as in panel data, would then mostly land in one period, so such a table is left as it is.
    """
    if table.times is None:
        return table
    periods = (rankdata(table.times) - 1) * n_periods // len(table)
    _, first_rows, groups = np.unique(group_ids(table), return_index=True, return_inverse=True)
    periods = periods[first_rows[groups]].astype(np.int64)
    is_lopsided = np.bincount(periods).max() > len(table) / 2
    return table if is_lopsided else replace(table, groups=periods)

"""Splitting a table into training and test rows, so that nothing leaks from one to the other.

Rows of one group stay on one side, and so do copies of a row. If the table has times, the test
rows come after the training rows. `Table.observation_ids` numbers the rows so that copies share a
number.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from gpucx.backends.types import Flags, Indices
from gpucx.data.sampling import Random, Split, group_positions
from gpucx.data.table import Table


def with_groups(table: Table, groups: Indices | None = None) -> Table:
    """The table with these groups. If none of them has two rows, copies of a row form a group."""
    if groups is None or np.bincount(groups).max() == 1:
        groups = table.observation_ids
    return replace(table, groups=groups) if np.bincount(groups).max() > 1 else table


def group_ids(table: Table) -> Indices:
    """Each row's group. In a table without groups, each row is a group by itself."""
    return np.arange(len(table)) if table.groups is None else table.groups


def leak_free_splits(table: Table, test_share: float, rng: Random) -> Iterator[Split]:
    """Splits with disjoint test rows, each about `test_share` of the table.

    Every split trains on at least two classes, and tests no row whose group or copy it trains on.
    If the table has times, the first split tests the latest rows.
    """
    copy_ids = None if table.groups is None else table.observation_ids
    make_masks = _stratified_masks if table.times is None else _time_ordered_masks
    for is_train, is_test in make_masks(table, test_share, rng):
        if copy_ids is not None:
            # Copies can lie in different groups, and so on different sides.
            is_test &= ~np.isin(copy_ids, copy_ids[is_train])
        if is_test.any() and np.count_nonzero(np.bincount(table.labels[is_train])) > 1:
            yield Split(np.flatnonzero(is_train), np.flatnonzero(is_test))


def split_at_test_table(table: Table, start: int) -> Split:
    """Test every row from `start` on, and train on the earlier rows that would not leak.

    A row leaks if it shares a group with a test row, is a copy of one, or is not before them all.
    """
    is_train = np.ones(start, bool)
    for ids in group_ids(table), table.observation_ids:
        is_train &= ~np.isin(ids[:start], ids[start:])
    if table.times is not None:
        is_train &= table.times[:start] < table.times[start:].min()
    if len(np.unique(table.labels[:start][is_train])) < 2:
        raise ValueError(
            "The test rows cannot give a fair score: they are copies of the training rows, share "
            "their groups, or do not come after them in time. Use test rows that are new."
        )
    return Split(np.flatnonzero(is_train), np.arange(start, len(table)))


def _stratified_masks(
    table: Table, test_share: float, rng: Random
) -> Iterator[tuple[Flags, Flags]]:
    """The training and test masks of random stratified folds that keep groups whole."""
    groups = group_ids(table)
    positions = group_positions(table.labels, groups, rng)  # random, from 0 to 1, one for a group
    fold_of_row = np.floor((1 - positions) / test_share)
    for fold in np.unique(fold_of_row):
        is_test = fold_of_row == fold
        # A class that would have no training row gets one of its groups back.
        untrained_classes = np.flatnonzero(np.bincount(table.labels, weights=~is_test) == 0)
        first_rows = [table.target.rows_by_label[label][0] for label in untrained_classes]
        is_test &= ~np.isin(groups, groups[first_rows])
        yield ~is_test, is_test


def _time_ordered_masks(
    table: Table, test_share: float, rng: Random
) -> Iterator[tuple[Flags, Flags]]:
    """Masks that test one period and train on those before it, from the latest period back.

    After the first, they stop once less than half of the table would be left to train on.
    """
    groups = group_ids(table)
    ranks = rankdata(table.times)  # rows with equal times share a rank, and so a period
    periods_from_end = np.floor((len(table) + 0.5 - ranks) / len(table) / test_share)
    for n_done, period in enumerate(np.unique(periods_from_end)):
        is_train = periods_from_end > period
        is_test = periods_from_end == period
        if n_done and 2 * is_train.sum() < len(table):
            return
        # Of the groups on both sides, half lose their training rows and half their test rows.
        shared = rng.permutation(np.intersect1d(groups[is_train], groups[is_test]))
        yield is_train & ~np.isin(groups, shared[::2]), is_test & ~np.isin(groups, shared[1::2])

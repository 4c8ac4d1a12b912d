"""Dividing a table into rows to learn from and rows to test, so that nothing leaks across."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from gpucx.backends.protocol import Flags, Indices
from gpucx.data.sampling import Random, Split, group_positions
from gpucx.data.table import Table


def with_groups(table: Table, named: Indices | None = None) -> Table:
    """The table with the groups that the user names, or else with each row's copies as one."""
    if named is None or np.bincount(named).max() == 1:
        named = table.observations
    return replace(table, groups=named) if np.bincount(named).max() > 1 else table


def groups_of(table: Table) -> Indices:
    return np.arange(len(table)) if table.groups is None else table.groups


def splits(table: Table, share: float, rng: Random) -> Iterator[Split]:
    """Splits that test different rows, each about this share of them.

    Every one trains on two classes or more, and tests no row whose group or copy it trains on. If
    the table has times, they test the latest rows first, and train only on earlier ones.
    """
    alike = None if table.groups is None else table.observations
    for train, test in (_at_random if table.times is None else _in_time)(table, share, rng):
        if alike is not None:
            test &= ~np.isin(alike, alike[train])
        if test.any() and np.count_nonzero(np.bincount(table.labels[train])) > 1:
            yield Split(np.flatnonzero(train), np.flatnonzero(test))


def before_test_rows(table: Table, first: int) -> Split:
    """Test the rows from `first` on, and train on those before that give nothing away."""
    train = np.ones(first, bool)
    for kin in groups_of(table), table.observations:
        train &= ~np.isin(kin[:first], kin[first:])
    if table.times is not None:
        train &= table.times[:first] < table.times[first:].min()
    if len(np.unique(table.labels[:first][train])) < 2:
        raise ValueError(
            "The test rows test nothing: they are copies of the training rows, share their "
            "groups, or do not come after them in time."
        )
    return Split(np.flatnonzero(train), np.arange(first, len(table)))


def _at_random(table: Table, share: float, rng: Random) -> Iterator[tuple[Flags, Flags]]:
    groups, labels = groups_of(table), table.labels
    positions = group_positions(labels, groups, rng)
    stretch = np.floor((1 - positions) / share)
    for held in np.unique(stretch):
        test = stretch == held
        # A class that would have no training row keeps one of its groups.
        lost = np.flatnonzero(np.bincount(labels, ~test) == 0)
        test &= ~np.isin(groups, groups[[table.target.members[label][0] for label in lost]])
        yield ~test, test


def _in_time(table: Table, share: float, rng: Random) -> Iterator[tuple[Flags, Flags]]:
    groups, ranks = groups_of(table), rankdata(table.times)  # rows of one instant share a rank
    stretch = np.floor((len(table) + 0.5 - ranks) / len(table) / share)
    for turn, held in enumerate(np.unique(stretch)):
        train, test = stretch > held, stretch == held
        if turn and 2 * train.sum() < len(table):
            return
        # Of the groups on both sides, half give up their earlier rows and half their later ones.
        both = rng.permutation(np.intersect1d(groups[train], groups[test]))
        yield train & ~np.isin(groups, both[::2]), test & ~np.isin(groups, both[1::2])

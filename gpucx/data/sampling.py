"""Stratified samples and cross-validation folds.

All of them shuffle the rows of each class, and note each row's rank within its class. A sampler
then gives each row a priority, from that rank and the size of its class, and takes the rows in
order of priority. With the priority ``rank / class size``, for example, the first n rows hold the
classes in their proportions, for any n.

Unlike scikit-learn's splitters, these draw the same rows however the classes are named, because
classes are ordered by first appearance. Throughout, `codes` holds each row's class.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpucx.backends.types import Floats, Indices

Random = np.random.Generator


class Split(NamedTuple):
    """The indices of the training rows and of the test rows."""

    train: Indices
    test: Indices


class _ClassRanks(NamedTuple):
    """The rows sorted by class, and shuffled within each class."""

    rows: Indices
    ranks: Indices  # of each of `rows` within its class, from 0
    class_sizes: Indices  # for each of `rows`
    n_classes: int

    @classmethod
    def draw(cls, codes: NDArray, rng: Random) -> Self:
        classes, _ = number_by_first_appearance(codes)
        counts = np.bincount(classes)
        rows = rng.permutation(len(classes))
        # NumPy uses a radix sort for small integer types.
        sort_keys = classes.astype(np.min_scalar_type(len(counts)))
        rows = rows[np.argsort(sort_keys[rows], kind="stable")]
        ranks = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
        return cls(rows, ranks, np.repeat(counts, counts), len(counts))

    def order(self, priorities: Floats) -> Indices:
        """All the rows, by ascending priority."""
        return self.rows[np.argsort(priorities, kind="stable")]

    def sample(self, priorities: Floats, size: int, min_per_class: int) -> Indices:
        """The sorted indices of `size` rows: `min_per_class` of each class, then by priority.

        If there are more classes than `size`, the sample has as many rows as classes.
        """
        size = max(size, self.n_classes)
        priorities = np.where(self.ranks < min_per_class, 0, priorities)
        # Partitioning first avoids sorting all the rows.
        candidates = np.flatnonzero(priorities <= np.partition(priorities, size - 1)[size - 1])
        chosen = candidates[np.argsort(priorities[candidates], kind="stable")[:size]]
        return np.sort(self.rows[chosen])

    @property
    def quantiles(self) -> Floats:
        """Priorities that keep the classes' proportions without bias (Sainte-Laguë rounding)."""
        return (self.ranks + 0.5) / self.class_sizes


def check_random_state(random_state: Any) -> np.random.Generator:
    """Turn a user's seed into a Generator. It may be an int, a Generator, a RandomState or None."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31, size=4)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "random_state must be a whole number of at least 0, a Generator, a RandomState or "
            f"None, not {random_state!r}."
        ) from error


def stratified_sample(codes: NDArray, size: int, rng: Random) -> Indices:
    """The sorted indices of `size` rows in the classes' proportions, with every class present.

    All rows are returned if there are no more than `size`, and one of each class if there are more
    classes than that.
    """
    if size >= len(codes):
        return np.arange(len(codes))
    ranked = _ClassRanks.draw(codes, rng)
    return ranked.sample(ranked.quantiles, size, min_per_class=1)


def sample_keeping_rare_classes(
    codes: Indices, size: int, min_per_class: int, rng: Random
) -> tuple[Indices, Floats]:
    """A stratified sample's sorted indices, with rare classes oversampled to `min_per_class` rows.

    That minimum is lowered if it would take up more than half of the sample. Also returns sample
    weights with a mean of 1, which restore the classes' proportions.
    """
    if size >= len(codes):
        return np.arange(len(codes)), np.ones(len(codes))
    ranked = _ClassRanks.draw(codes, rng)
    min_per_class = max(1, min(min_per_class, size // (2 * ranked.n_classes)))
    rows = ranked.sample(ranked.ranks / ranked.class_sizes, size, min_per_class)
    sampled_codes = codes[rows]
    weights = np.bincount(codes)[sampled_codes] / np.bincount(sampled_codes)[sampled_codes]
    return rows, weights / weights.mean()


def rebalanced_order(codes: NDArray, power: float, rng: Random) -> Indices:
    """Shuffle the rows so that any prefix holds each class in proportion to ``size ** power``.

    A power of 1 keeps the classes' proportions, and 0 balances them while their rows last.
    """
    ranked = _ClassRanks.draw(codes, rng)
    return ranked.order(ranked.ranks / ranked.class_sizes**power)


def stratified_folds(codes: NDArray, n_folds: int, rng: Random) -> Indices:
    """Each row's fold. Folds differ in size by at most one row, overall and within each class."""
    rows = _ClassRanks.draw(codes, rng).rows
    folds = np.empty(len(rows), np.int64)
    folds[rows] = np.arange(len(rows)) % n_folds
    return folds


def group_positions(codes: NDArray, groups: Indices, rng: Random) -> Floats:
    """A random position between 0 and 1 for each row, the same for all the rows of a group.

    Any interval holds a share of the rows, and of each class, that is about its length. So cutting
    the positions gives a stratified split that keeps groups whole. A group is stratified by the
    rarest class among its rows.
    """
    groups, _ = number_by_first_appearance(groups)
    classes, _ = number_by_first_appearance(codes)
    group_sizes = np.bincount(groups)
    size_ranks = np.argsort(np.argsort(np.bincount(classes), kind="stable"))  # 0 is the rarest
    strata = np.full(len(group_sizes), len(size_ranks))
    np.minimum.at(strata, groups, size_ranks[classes])
    # Lay the groups end to end, with the strata interleaved, and take the midpoint of each.
    ranked = _ClassRanks.draw(strata, rng)
    order = ranked.order(ranked.quantiles)
    positions = np.empty(len(group_sizes))
    positions[order] = (np.cumsum(group_sizes[order]) - group_sizes[order] / 2) / len(groups)
    return positions[groups]


def group_folds(codes: NDArray, groups: Indices | None, n_folds: int, rng: Random) -> Indices:
    """Each row's fold, stratified and keeping groups whole. With few groups, some are empty."""
    if groups is None:
        return stratified_folds(codes, n_folds, rng)
    return (n_folds * group_positions(codes, groups, rng)).astype(np.int64)


def cross_validation_splits(
    codes: NDArray, groups: Indices | None, n_folds: int, rng: Random
) -> list[Split]:
    """A split for each fold of `group_folds` that is not empty. Every row is tested once."""
    folds = group_folds(codes, groups, n_folds, rng)
    return [
        Split(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
        for fold in np.unique(folds)
    ]


def number_by_first_appearance(codes: NDArray) -> tuple[Indices, Indices]:
    """Renumber values from 0 in order of first appearance. Also returns each one's first row."""
    numbers = pd.factorize(codes)[0].astype(np.int64, copy=False)
    # The running maximum rises exactly where a new value appears.
    first_rows = np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
    return numbers, first_rows

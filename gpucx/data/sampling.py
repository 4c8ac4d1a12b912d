"""Stratified draws that depend on which rows share a class, never on the classes' names."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpucx.backends.protocol import Floats, Indices

Random = np.random.Generator


class Split(NamedTuple):
    """Rows to learn from and rows to predict."""

    train: Indices
    test: Indices


def check_random_state(random_state: Any) -> np.random.Generator:
    """The random numbers for a user's seed: a whole number, a Generator, a RandomState or None."""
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
    """`size` ascending row numbers in the classes' proportions, with every class present.

    All rows are returned if there are no more than `size`, and one of each class if there are more
    classes than that.
    """
    if size >= len(codes):
        return np.arange(len(codes))
    rows, place, counts = places_in_class(codes, rng)
    # Sainte-Laguë apportionment, after a first seat for every class.
    turn = np.where(place == 0, 0, (place + 0.5) / counts)
    return np.sort(rows[_least(turn, max(size, np.sum(place == 0)))])


def sample_with_rare(codes: Indices, size: int, least: int, rng: Random) -> tuple[Indices, Floats]:
    """Like `stratified_sample`, but each class keeps `least` rows, within half of the sample.

    Also returns weights with a mean of 1, which restore the classes' proportions.
    """
    if size >= len(codes):
        return np.arange(len(codes)), np.ones(len(codes))
    rows, place, counts = places_in_class(codes, rng)
    classes = int(np.count_nonzero(place == 0))
    turns = np.where(place < max(1, min(least, size // (2 * classes))), 0, place / counts)
    chosen = np.sort(rows[_least(turns, max(size, classes))])
    weights = np.bincount(codes)[codes[chosen]] / np.bincount(codes[chosen])[codes[chosen]]
    return chosen, weights / weights.mean()


def _least(values: Floats, count: int) -> Indices:
    """The places of the `count` least values; of equal ones, the first."""
    candidates = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return candidates[np.argsort(values[candidates], kind="stable")[:count]]


def tilted_order(codes: NDArray, power: float, rng: Random) -> Indices:
    """The rows shuffled so that any first few hold each class by this power of its size."""
    rows, place, counts = places_in_class(codes, rng)
    return rows[np.argsort(place / counts**power, kind="stable")]


def stratified_folds(codes: NDArray, folds: int, rng: Random) -> Indices:
    """Each row's fold. Folds differ in size by at most one row, overall and within each class."""
    rows, _, _ = places_in_class(codes, rng)
    fold = np.empty(len(rows), np.int64)
    fold[rows] = np.arange(len(rows)) % folds
    return fold


def group_positions(codes: NDArray, groups: Indices, rng: Random) -> Floats:
    """A place from 0 to 1 for each row, which the rows of a group share.

    Any stretch holds about its share of the rows, and of each class. A group counts as of the
    rarest class that it has.
    """
    groups, labels = by_first_appearance(groups)[0], by_first_appearance(codes)[0]
    rarity, sizes = np.argsort(np.argsort(np.bincount(labels), kind="stable")), np.bincount(groups)
    strata = np.full(len(sizes), len(rarity))
    np.minimum.at(strata, groups, rarity[labels])
    order, place, counts = places_in_class(strata, rng)
    order = order[np.argsort((place + 0.5) / counts, kind="stable")]
    positions = np.empty(len(sizes))
    positions[order] = (np.cumsum(sizes[order]) - sizes[order] / 2) / len(groups)
    return positions[groups]


def group_folds(codes: NDArray, groups: Indices | None, folds: int, rng: Random) -> Indices:
    """Each row's fold, stratified, with every group in one. With few groups, some are empty."""
    if groups is None:
        return stratified_folds(codes, folds, rng)
    return (folds * group_positions(codes, groups, rng)).astype(np.int64)


def cross_validation_splits(
    codes: NDArray, groups: Indices | None, count: int, rng: Random
) -> list[Split]:
    """`group_folds` as splits, which test every row once."""
    fold = group_folds(codes, groups, count, rng)
    return [Split(np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for f in np.unique(fold)]


def by_first_appearance(codes: NDArray) -> tuple[Indices, Indices]:
    """Classes renumbered in the order in which they first appear, and the first row of each."""
    numbers = pd.factorize(codes)[0].astype(np.int64, copy=False)
    return numbers, np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))


def places_in_class(codes: NDArray, rng: Random) -> tuple[Indices, Indices, Indices]:
    """The rows class after class, shuffled; each one's place in its class, and its size."""
    classes, _ = by_first_appearance(codes)
    rows, counts = rng.permutation(len(classes)), np.bincount(classes)
    small = classes.astype(np.min_scalar_type(len(counts)))  # which NumPy sorts by radix
    rows = rows[np.argsort(small[rows], kind="stable")]
    place = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    return rows, place, np.repeat(counts, counts)

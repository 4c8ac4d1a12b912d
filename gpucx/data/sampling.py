"""Stratified draws that depend on which rows share a class, never on the classes' names."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.protocol import Floats, Indices

Random = np.random.Generator


class Split(NamedTuple):
    """Rows to learn from and rows to predict."""

    train: Indices
    test: Indices


def generator(random_state: Any) -> np.random.Generator:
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
    return np.sort(rows[np.argsort(turn, kind="stable")[: max(size, np.sum(place == 0))]])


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


def by_first_appearance(codes: NDArray) -> tuple[Indices, Indices]:
    """Classes renumbered in the order in which they first appear, and the first row of each."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse], np.sort(first)


def places_in_class(codes: NDArray, rng: Random) -> tuple[Indices, Indices, Indices]:
    """The rows class after class, shuffled; each one's place in its class, and its size."""
    classes, _ = by_first_appearance(codes)
    rows, counts = rng.permutation(len(classes)), np.bincount(classes)
    rows = rows[np.argsort(classes[rows], kind="stable")]
    place = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    return rows, place, np.repeat(counts, counts)

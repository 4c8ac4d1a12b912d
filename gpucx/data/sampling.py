"""Stratified draws that depend on which rows share a class, never on the classes' names."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.protocol import Indices

Random = np.random.Generator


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
    rows, counts = _shuffled_by_class(codes, rng)
    place = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    # Sainte-Laguë apportionment, after a first seat for every class.
    turn = np.where(place == 0, 0, (place + 0.5) / np.repeat(counts, counts))
    return np.sort(rows[np.argsort(turn, kind="stable")[: max(size, len(counts))]])


def stratified_folds(codes: NDArray, folds: int, rng: Random) -> Indices:
    """Each row's fold. Folds differ in size by at most one row, overall and within each class."""
    rows, _ = _shuffled_by_class(codes, rng)
    fold = np.empty(len(rows), np.int64)
    fold[rows] = np.arange(len(rows)) % folds
    return fold


def by_first_appearance(codes: NDArray) -> tuple[Indices, Indices]:
    """Classes renumbered in the order in which they first appear, and the first row of each."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse], np.sort(first)


def _shuffled_by_class(codes: NDArray, rng: Random) -> tuple[Indices, Indices]:
    classes, _ = by_first_appearance(codes)
    rows = rng.permutation(len(classes))
    return rows[np.argsort(classes[rows], kind="stable")], np.bincount(classes)

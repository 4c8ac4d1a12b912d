"""The mean target of each key, smoothed towards the overall mean.

A *key* is what rows are grouped by: a category, an exact value, or a pair of categories. A row's
*target* is a short vector that stands for its class. Targets are centred, so the overall mean is 0.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gpucx.backends.clock import host_only
from gpucx.backends.types import Floats, Indices
from gpucx.data.copies import Copies
from gpucx.data.repeats import observation_ids
from gpucx.data.sampling import number_by_first_appearance
from gpucx.data.settings import DATA_SETTINGS, DataSettings


def class_vectors(n_classes: int, settings: DataSettings = DATA_SETTINGS) -> Floats:
    """A vector for each class, all about equally far apart: 0 or 1, one-hot, or else random."""
    if n_classes <= 2:
        return np.array([[0.0], [1.0]])
    if n_classes <= settings.max_target_outputs:
        return np.eye(n_classes)
    return np.random.default_rng(0).normal(size=(n_classes, settings.max_target_outputs))


def centred_targets(labels: Indices, weights: Floats, settings: DataSettings) -> Floats:
    """Each row's class vector minus the weighted mean of them all, (n_rows, n_outputs)."""
    targets = class_vectors(int(labels.max()) + 1, settings)[labels]
    return targets - weights @ targets / weights.sum()


def leakage_groups(matrix: Floats, labels: Indices, groups: Indices | None) -> Indices:
    """Number from 0 the sets of rows that would leak each other's labels.

    These are the given `groups`, if there are any, and otherwise the copies of each row.
    """
    if groups is not None:
        return number_by_first_appearance(groups)[0]
    with host_only():
        return observation_ids(matrix, Copies.find(matrix, labels))


def root_mean_square(rows: Floats) -> float:
    """The root mean square length of the rows: for centred ones, their standard deviation."""
    return float(np.sqrt(np.square(rows).sum(axis=1).mean()))


class Keys(NamedTuple):
    """Each row's key as a number below `n_keys`. The last stands for keys unseen in training."""

    codes: Indices
    n_keys: int

    @classmethod
    def from_categories(cls, column: Floats, n_categories: int) -> Self:
        """The keys of a nominal column, which holds category codes."""
        return cls(column.astype(np.int64), n_categories + 1)


class TargetMeans(NamedTuple):
    """Computes ``sum(weight * target) / (sum(weight) + smoothing)`` over the rows of each key."""

    keys: Keys
    targets: Floats  # (n_rows, n_outputs)
    weights: Floats  # (n_rows,) with a mean of about 1
    smoothing: float
    groups: Indices | None = None  # leaving a row out also leaves out the rest of its group

    @classmethod
    def with_best_smoothing(
        cls,
        keys: Keys,
        targets: Floats,
        weights: Floats,
        grid: Sequence[float],
        groups: Indices | None,
    ) -> Self:
        """Use the smoothing in `grid` that has the lowest leave-one-out error."""
        means = cls(keys, targets, weights, grid[0], groups)
        return means._replace(smoothing=grid[int(means._leave_one_out_errors(grid).argmin())])

    @property
    def gain(self) -> float:
        """How well keys predict targets: the leave-one-out R² times the independent rows' count."""
        total = self.weights @ np.square(self.targets).sum(axis=1)
        if not total:
            return 0.0
        n_independent = len(self.weights) if self.groups is None else self._key_group_pairs().n_keys
        return n_independent * (1 - self._leave_one_out_errors([self.smoothing])[0] / total)

    def by_key(self, rows: Indices | slice = slice(None)) -> Floats:
        """The mean of each key over these rows, (n_keys, n_outputs)."""
        sums, counts = self._sums_by_key(rows)
        return sums / (counts + self.smoothing)

    def leave_one_out(self) -> Floats:
        """Each row's encoding from all the other rows.

        Use it only to score keys. It varies within a key only with the row's own label, so a model
        trained on it could recover the labels.
        """
        sums, counts = self._leave_one_out_sums()
        return sums / (counts + self.smoothing)

    def out_of_fold(self, folds: Indices) -> Floats:
        """Each row's encoding from the rows of the other folds."""
        encoded = np.empty_like(self.targets)
        for fold in np.unique(folds):
            in_fold = folds == fold
            encoded[in_fold] = self.by_key(np.flatnonzero(~in_fold))[self.keys.codes[in_fold]]
        return encoded

    def ordered(self, chunks: Sequence[Indices]) -> Floats:
        """Encode each chunk of rows from the chunks before it, and concatenate the results."""
        sums, counts = self._sums_by_key(slice(0))  # zeros, from no rows
        encoded = []
        for rows in chunks:
            codes = self.keys.codes[rows]
            encoded.append(sums[codes] / (counts[codes] + self.smoothing))
            chunk_sums, chunk_counts = self._sums_by_key(rows)
            sums = sums + chunk_sums
            counts = counts + chunk_counts
        return np.concatenate(encoded)

    def count_other_rows(self) -> Indices:
        """For each row, the number of rows that have its key and are outside its group."""
        counts = np.bincount(self.keys.codes)[self.keys.codes]
        if self.groups is None:
            return counts - 1
        pairs = self._key_group_pairs().codes
        return counts - np.bincount(pairs)[pairs]

    def count_other_groups(self) -> Indices:
        """For each row, the number of other groups that have its key."""
        if self.groups is None:
            return self.count_other_rows()
        _, first_rows = np.unique(self._key_group_pairs().codes, return_index=True)
        return np.bincount(self.keys.codes[first_rows])[self.keys.codes] - 1

    def _sums_by_key(self, rows: Indices | slice) -> tuple[Floats, Floats]:
        """Each key's sum of weighted targets, and its sum of weights as a column."""
        codes = self.keys.codes[rows]
        weights = self.weights[rows]
        n_keys = self.keys.n_keys
        sums = [np.bincount(codes, weights * output, n_keys) for output in self.targets[rows].T]
        counts = np.bincount(codes, weights, n_keys).astype(np.float64)
        return np.column_stack(sums), counts[:, None]

    def _key_group_pairs(self) -> Keys:
        """Finer keys: one for each distinct pair of key and group."""
        assert self.groups is not None
        codes, pairs = pd.factorize(self.groups * self.keys.n_keys + self.keys.codes)
        return Keys(codes, len(pairs))

    def _leave_one_out_sums(self) -> tuple[Floats, Floats]:
        """For each row, its key's sums of weighted targets and of weights, without its group."""
        sums, counts = (by_key[self.keys.codes] for by_key in self._sums_by_key(slice(None)))
        if self.groups is None:
            return sums - self.weights[:, None] * self.targets, counts - self.weights[:, None]
        pairs = self._key_group_pairs()
        group_sums, group_counts = self._replace(keys=pairs)._sums_by_key(slice(None))
        return sums - group_sums[pairs.codes], counts - group_counts[pairs.codes]

    def _leave_one_out_errors(self, grid: Iterable[float]) -> Floats:
        """The weighted squared error for each smoothing in `grid`.

        A row with target t is predicted as f s, for its sum s and f = 1 / (count + smoothing). The
        error is |t|² + f (f |s|² - 2 s·t), so the dot products serve the whole grid.
        """
        sums, counts = self._leave_one_out_sums()
        squares = np.vecdot(sums, sums)
        products = np.vecdot(sums, self.targets)
        total = self.weights @ np.vecdot(self.targets, self.targets)
        factors = (1 / (counts[:, 0] + smoothing) for smoothing in grid)
        return total + np.array(
            [self.weights @ (factor * (factor * squares - 2 * products)) for factor in factors]
        )

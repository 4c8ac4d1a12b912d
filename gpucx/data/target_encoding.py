"""Target encoding: a category, an exact value or a pair of categories as its rows' mean target.

A training row's own label must not sway its encoding. A smooth model can take `out_of_fold`
means. Trees can work a fold's labels back out of those, so they take `ordered` ones.

References: Micci-Barreca (2001), A preprocessing scheme for high-cardinality categorical
attributes. Prokhorenkova and others (2018), CatBoost: unbiased boosting with categorical features.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gpucx.backends.protocol import Floats, Indices

_MOST_OUTPUTS = 16
_PRIORS = 1, 3, 10, 30, 100, 1000  # rows with a target of 0, added to every key
_BACKFITTING_ROUNDS, _BACKFITTING_PRIOR = 3, 20


def class_vectors(classes: int) -> Floats:
    """A short vector for each class, all about equally far apart."""
    if classes <= 2:
        return np.array([[0.0], [1.0]])
    if classes <= _MOST_OUTPUTS:
        return np.eye(classes)
    return np.random.default_rng(0).normal(size=(classes, _MOST_OUTPUTS))


def centred_targets(labels: Indices, weights: Floats) -> Floats:
    """Each row's class vector less their weighted mean, (n, outputs)."""
    targets = class_vectors(int(labels.max()) + 1)[labels]
    return targets - weights @ targets / weights.sum()


class Keys(NamedTuple):
    """Which of `size` groups each row is in. The last group is for keys not seen in training."""

    codes: Indices
    size: int


class TargetMeans(NamedTuple):
    """The mean target of each key, shrunk towards 0."""

    keys: Keys
    targets: Floats  # (n, outputs)
    weights: Floats  # (n,) with a mean of about 1
    prior: float
    groups: Indices | None = None  # rows of one group, such as copies, are left out together

    @classmethod
    def tuned(cls, keys: Keys, targets: Floats, weights: Floats, groups: Indices | None) -> Self:
        """With the prior that gives the least leave-one-out error."""
        means = cls(keys, targets, weights, _PRIORS[0], groups)
        return means._replace(prior=_PRIORS[int(means._errors(_PRIORS).argmin())])

    @property
    def gain(self) -> float:
        """The leave-one-out share of the targets' variance that it explains, times the rows."""
        total = self.weights @ np.square(self.targets).sum(axis=1)
        rows = len(self.weights) if self.groups is None else self._within_groups().size
        return rows * (1 - self._errors([self.prior])[0] / total) if total else 0.0

    def left_out(self) -> Floats:
        """For each row, from all the others. It judges keys, but a model would see through it."""
        totals, counts = self._totals_of_others()
        return totals / (counts + self.prior)

    def other_rows(self) -> Indices:
        """For each row, how many have its key but not its group."""
        counts = np.bincount(self.keys.codes)[self.keys.codes]
        if self.groups is None:
            return counts - 1
        codes = self._within_groups().codes
        return counts - np.bincount(codes)[codes]

    def other_groups(self) -> Indices:
        """For each row, how many groups besides its own have its key."""
        if self.groups is None:
            return self.other_rows()
        first = np.unique(self._within_groups().codes, return_index=True)[1]
        return np.bincount(self.keys.codes[first])[self.keys.codes] - 1

    def table(self, rows: Indices | slice = slice(None)) -> Floats:
        """For each key, from these rows."""
        totals, counts = self._totals(rows)
        return totals / (counts + self.prior)

    def out_of_fold(self, fold: Indices) -> Floats:
        """For each row, from the other folds."""
        found = np.empty_like(self.targets)
        for held in np.unique(fold):
            own = fold == held
            found[own] = self.table(np.flatnonzero(~own))[self.keys.codes[own]]
        return found

    def ordered(self, chunks: Sequence[Indices]) -> Floats:
        """For the rows of one chunk after another, from the chunks before theirs."""
        totals, counts = self._totals(slice(0))
        found = []
        for rows in chunks:
            codes = self.keys.codes[rows]
            found.append(totals[codes] / (counts[codes] + self.prior))
            more_totals, more_counts = self._totals(rows)
            totals, counts = totals + more_totals, counts + more_counts
        return np.concatenate(found)

    def _totals(self, rows: Indices | slice) -> tuple[Floats, Floats]:
        codes, weights, size = self.keys.codes[rows], self.weights[rows], self.keys.size
        totals = [np.bincount(codes, weights * output, size) for output in self.targets[rows].T]
        counts = np.bincount(codes, weights, size).astype(np.float64)
        return np.column_stack(totals), counts[:, None]

    def _within_groups(self) -> Keys:
        assert self.groups is not None
        codes, pairs = pd.factorize(self.groups * self.keys.size + self.keys.codes)
        return Keys(codes, len(pairs))

    def _totals_of_others(self) -> tuple[Floats, Floats]:
        """For each row, over the rows that share its key but not its group."""
        totals, counts = (own[self.keys.codes] for own in self._totals(slice(None)))
        if self.groups is None:
            return totals - self.weights[:, None] * self.targets, counts - self.weights[:, None]
        keys = self._within_groups()
        own_totals, own_counts = self._replace(keys=keys)._totals(slice(None))
        return totals - own_totals[keys.codes], counts - own_counts[keys.codes]

    def _errors(self, priors: Iterable[float]) -> Floats:
        others, counts = self._totals_of_others()
        squares, products = np.vecdot(others, others), np.vecdot(others, self.targets)
        constant = self.weights @ np.vecdot(self.targets, self.targets)
        shrinkages = (1 / (counts[:, 0] + prior) for prior in priors)
        return constant + np.array(
            [self.weights @ (own * (own * squares - 2 * products)) for own in shrinkages]
        )


class AdditiveFit(NamedTuple):
    """The targets as a sum of one effect for each column, found by backfitting.

    A column that is encoded on what the others leave unexplained gets a less noisy estimate.
    """

    keys: dict[int, Keys]  # by column
    effects: dict[int, Floats]  # (size, outputs)
    residuals: Floats

    @classmethod
    def of(cls, keys: dict[int, Keys], targets: Floats, weights: Floats) -> Self:
        residuals = targets.copy()
        effects = {column: np.zeros((own.size, targets.shape[1])) for column, own in keys.items()}
        for _ in range(_BACKFITTING_ROUNDS):
            for column, own in sorted(keys.items(), key=lambda item: item[1].size):
                residuals += effects[column][own.codes]
                effects[column] = TargetMeans(own, residuals, weights, _BACKFITTING_PRIOR).table()
                residuals -= effects[column][own.codes]
        return cls(keys, effects, residuals)

    def unexplained_without(self, column: int) -> Floats:
        """What is left of the targets after the effects of all the other columns."""
        if column not in self.keys:
            return self.residuals
        return self.residuals + self.effects[column][self.keys[column].codes]


def squared_error(predictions: Sequence[Floats], targets: Floats) -> float:
    """That of the best weighted sum of some predictions of the targets."""
    flat = np.array([own.ravel() for own in predictions])
    products = flat @ targets.ravel()
    return float(np.square(targets).sum() - products @ np.linalg.lstsq(flat @ flat.T, products)[0])

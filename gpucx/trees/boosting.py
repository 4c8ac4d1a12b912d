"""Boosted trees on folds of a table."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpucx.backends import CpuBackend
from gpucx.backends.clock import host_only
from gpucx.backends.forests import Forest
from gpucx.backends.protocol import Floats, Indices
from gpucx.data.encoding import Encoding
from gpucx.data.features import for_trees
from gpucx.data.sampling import Split, by_first_appearance
from gpucx.data.table import Table
from gpucx.trees.growing import grow
from gpucx.trees.screening import most_telling

_SCREENING_CELLS = 4_000_000
_ABSENT_LOG_ODDS = 3  # of a class without rows, below the rarest that has some


@dataclass(frozen=True)
class TreeSettings:
    """How trees are grown. The defaults are for a final model."""

    learning_rate: float = 0.1
    most_trees: int = 1500  # of one model, over all its classes
    least_rounds: int = 10  # that it may take, however many the classes
    patience: int = 12  # rounds without a gain, before it stops
    rows_a_leaf: int = 200  # sets the number of leaves, within `leaves`
    leaves: tuple[int, int] = (10, 40)
    least_leaf_rows: int = 10
    leaf_penalty: float = 3.0
    column_share: float = 0.3  # that each split may choose from
    most_columns: int = 200  # a wider table is screened
    encoding_chunks: int = 12  # see `TargetMeans.ordered`

    def parameters(self, rows: int, classes: int) -> dict:
        """As scikit-learn takes them."""
        return {
            "learning_rate": self.learning_rate,
            "max_iter": max(self.least_rounds, self.most_trees // (classes if classes > 2 else 1)),
            "n_iter_no_change": self.patience,
            "tol": 1e-4,
            "max_leaf_nodes": int(np.clip(rows // self.rows_a_leaf, *self.leaves)),
            "min_samples_leaf": int(np.clip(rows // (4 * classes), 1, self.least_leaf_rows)),
            "l2_regularization": self.leaf_penalty,
            "max_features": self.column_share,
        }


class Boosted(NamedTuple):
    """A model for each split, with a score for each of the table's class codes."""

    forests: list[Forest]
    held_out: Floats  # the scores of one split's test rows after another's


class Booster:
    """Grows trees on the rows of one table, which it brings to the host and encodes once."""

    def __init__(self, table: Table, seed: int) -> None:
        self._backend, self._seed = table.backend, seed
        table = table.on(table.backend.host)
        with host_only():
            self._features = for_trees(table)
        self._rows = self.encoding.apply(table.cells, fill=False)
        self._target, self._groups, self._weights = table.target, table.groups, table.weights

    @property
    def encoding(self) -> Encoding:
        """Turns new cells into the forests' columns, if missing ones are not filled."""
        return self._features.encoding

    def fit(
        self, splits: list[Split], settings: TreeSettings, columns: list[Indices] | None = None
    ) -> Boosted:
        """A model for each split, side by side. It stops when the split's test rows gain no more.

        `columns` has, for each split, those of the table that its model may use.
        """
        columns = columns or [np.arange(len(self.encoding.schema))] * len(splits)
        outputs = map(self.encoding.outputs_of, columns)
        tasks = list(zip(range(len(splits)), splits, outputs, strict=True))
        found = self._backend.map_on_host(
            _fit_split, tasks, self, settings, description="Growing trees"
        )
        forests, scores = zip(*found, strict=True)
        return Boosted(list(forests), np.concatenate(scores))

    def fit_split(
        self, number: int, split: Split, outputs: Indices, settings: TreeSettings
    ) -> tuple[Forest, Floats]:
        """One model, on these encoded columns, and its scores of the split's test rows."""
        rng, target = np.random.default_rng([self._seed, number]), self._target
        outputs = self._screened(outputs, split.train, settings.most_columns)
        chunks = self._chunks(split, settings.encoding_chunks, rng)
        order = np.concatenate(chunks)
        rows = self._rows[np.ix_(order, outputs)]
        for first, means in self._features.means:
            if first in outputs:
                place, width = np.searchsorted(outputs, first), means.targets.shape[1]
                rows[:, place : place + width] = means.ordered(chunks)
                rows[:, place + width] = means.other_rows()[order]  # as a new row would count
        weights = None if self._weights is None else self._weights[order]
        training, classes = len(split.train), len(target.present)
        parameters = settings.parameters(training, classes) | {"random_state": rng.integers(2**31)}
        forest = grow(rows, target.labels[order], weights, training, classes, **parameters)
        baseline = np.full(len(target.classes), forest.baseline.min() - _ABSENT_LOG_ODDS)
        baseline[target.present] = forest.baseline
        forest = replace(forest, outputs=target.present[forest.outputs], baseline=baseline)
        with host_only():
            held_out = CpuBackend(1).forest_scores(forest, rows[training:])
        return replace(forest, columns=outputs[forest.columns]), held_out

    def _screened(self, outputs: Indices, training: Indices, most: int) -> Indices:
        """The most telling of them, and all that are target encoded."""
        if len(outputs) <= most:
            return outputs
        plain = np.setdiff1d(outputs, self._encoded_outputs())
        few = training[:: 1 + len(training) * len(plain) // _SCREENING_CELLS]
        telling = most_telling(self._rows[np.ix_(few, plain)], self._target.labels[few], most)
        return np.union1d(plain[telling], np.setdiff1d(outputs, plain))

    def _encoded_outputs(self) -> list[int]:
        means = self._features.means
        return [first + step for first, own in means for step in range(own.targets.shape[1] + 1)]

    def _chunks(self, split: Split, count: int, rng: np.random.Generator) -> list[Indices]:
        """The training rows shuffled and cut up, with no group cut; and then the test rows."""
        if self._groups is None:
            return [*np.array_split(rng.permutation(split.train), count), split.test]
        groups = by_first_appearance(self._groups[split.train])[0]
        chunk = rng.permutation(groups.max() + 1)[groups] % count
        return [*(split.train[chunk == own] for own in range(count)), split.test]

    def __getstate__(self) -> dict:
        return vars(self) | {"_backend": None}  # a worker needs none


def _fit_split(
    task: tuple[int, Split, Indices], booster: Booster, settings: TreeSettings
) -> tuple[Forest, Floats]:
    return booster.fit_split(*task, settings)

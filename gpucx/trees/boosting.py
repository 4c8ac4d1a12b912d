"""Train one boosted model for each train/test split of a table, in parallel.

A *feature* here is a column of the encoded matrix; one column of the table may give several.
Columns of many categories are target encoded. So that no row's label leaks into its own features,
the training rows are shuffled into chunks, and each is encoded from the chunks before it, as in
CatBoost's ordered target statistics. The test rows come last, and so see every training row.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpucx.backends import CpuBackend
from gpucx.backends.clock import host_only
from gpucx.backends.forests import Forest
from gpucx.backends.types import Floats, Indices
from gpucx.data.encoding import Encoding
from gpucx.data.features import encode_for_trees
from gpucx.data.sampling import Random, Split, number_by_first_appearance
from gpucx.data.table import Table
from gpucx.trees.growing import fit_forest
from gpucx.trees.screening import best_columns
from gpucx.trees.settings import TreeSettings


class BoostedFolds(NamedTuple):
    """A model for each split. Each gives a score for every class code of the table."""

    forests: list[Forest]
    held_out: Floats  # the scores of the splits' test rows, concatenated in the splits' order


class Booster:
    """Grows trees on the rows of one table, which it copies to the host and encodes once."""

    def __init__(self, table: Table, seed: int) -> None:
        self._backend = table.backend
        self._seed = seed
        table = table.to_backend(table.backend.host)
        with host_only():
            self._features = encode_for_trees(table)
        self._encoded = self.encoding.apply(table.matrix, fill=False)
        self._target = table.target
        self._groups = table.groups
        self._weights = table.weights

    @property
    def encoding(self) -> Encoding:
        """Turns new rows into the forests' features. Apply it with ``fill=False``, to keep NaNs."""
        return self._features.encoding

    def fit(
        self, splits: list[Split], settings: TreeSettings, columns: list[Indices] | None = None
    ) -> BoostedFolds:
        """Fit a model to each split's training rows, with early stopping on its test rows.

        `columns` lists, for each split, the table's columns that its model may use: by default all.
        """
        columns = columns or [np.arange(len(self.encoding.schema))] * len(splits)
        features = map(self.encoding.outputs_from, columns)
        tasks = list(zip(range(len(splits)), splits, features, strict=True))
        results = self._backend.map_on_host(
            _run_task, tasks, self, settings, description="Growing trees"
        )
        forests, scores = zip(*results, strict=True)
        return BoostedFolds(list(forests), np.concatenate(scores))

    def fit_split(
        self, split_index: int, split: Split, features: Indices, settings: TreeSettings
    ) -> tuple[Forest, Floats]:
        """Fit one model on these features. Returns it, and its scores for the split's test rows."""
        rng = np.random.default_rng([self._seed, split_index])
        features = self._select_features(features, split.train, settings)
        chunks = self._encoding_chunks(split, settings.encoding_chunks, rng)
        order = np.concatenate(chunks)
        X = self._encoded[np.ix_(order, features)]
        # A target-encoded column has one feature for each target mean, and then a count.
        for first_feature, means in self._features.means:
            if first_feature in features:
                start = np.searchsorted(features, first_feature)
                stop = start + means.targets.shape[1]
                X[:, start:stop] = means.ordered(chunks)
                # A row does not count itself, just as a new row would not.
                X[:, stop] = means.count_other_rows()[order]

        labels = self._target.labels[order]
        weights = None if self._weights is None else self._weights[order]
        n_train = len(split.train)
        n_classes = len(self._target.code_by_label)
        parameters = settings.sklearn_parameters(n_train, n_classes)
        parameters["random_state"] = rng.integers(2**31)
        forest = fit_forest(X, labels, weights, n_train, n_classes, **parameters)
        forest = self._with_all_classes(forest, settings)
        with host_only():
            test_scores = CpuBackend(1).forest_scores(forest, X[n_train:])
        return replace(forest, columns=features[forest.columns]), test_scores

    def _with_all_classes(self, forest: Forest, settings: TreeSettings) -> Forest:
        """Renumber a forest's outputs to the table's class codes, some of which may lack rows."""
        present = self._target.code_by_label
        absent_score = forest.baseline.min() - settings.absent_class_penalty
        baseline = np.full(len(self._target.classes), absent_score)
        baseline[present] = forest.baseline
        return replace(forest, outputs=present[forest.outputs], baseline=baseline)

    def _select_features(
        self, features: Indices, train: Indices, settings: TreeSettings
    ) -> Indices:
        """If there are too many, keep the most informative, and all that are target encoded."""
        if len(features) <= settings.max_columns:
            return features
        plain = np.setdiff1d(features, self._target_encoded_features())
        stride = 1 + len(train) * len(plain) // settings.screening_cells
        sample = train[::stride]
        X = self._encoded[np.ix_(sample, plain)]
        best = best_columns(X, self._target.labels[sample], settings)
        return np.union1d(plain[best], np.setdiff1d(features, plain))

    def _target_encoded_features(self) -> list[int]:
        return [
            first_feature + offset
            for first_feature, means in self._features.means
            for offset in range(means.targets.shape[1] + 1)
        ]

    def _encoding_chunks(self, split: Split, n_chunks: int, rng: Random) -> list[Indices]:
        """The training rows in random chunks that keep each group whole, and then the test rows."""
        if self._groups is None:
            return [*np.array_split(rng.permutation(split.train), n_chunks), split.test]
        groups = number_by_first_appearance(self._groups[split.train])[0]
        chunk_of_row = rng.permutation(groups.max() + 1)[groups] % n_chunks
        return [*(split.train[chunk_of_row == chunk] for chunk in range(n_chunks)), split.test]

    def __getstate__(self) -> dict:
        return vars(self) | {"_backend": None}  # a worker only calls `fit_split`, which needs none


def _run_task(
    task: tuple[int, Split, Indices], booster: Booster, settings: TreeSettings
) -> tuple[Forest, Floats]:
    return booster.fit_split(*task, settings)

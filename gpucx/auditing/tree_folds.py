"""Out-of-fold scores from boosted trees that are trained on a sample of the patterns.

A pattern (a distinct pair of row values and label) in the sample is scored by the model that held
it out. No model trained on the patterns outside the sample, so the first one scores them all.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from gpucx.backends.protocol import Backend
from gpucx.backends.types import Array, Indices
from gpucx.data.sampling import Random, Split, cross_validation_splits
from gpucx.data.table import Table
from gpucx.trees import Booster, TreeSettings


class TreeFolds(NamedTuple):
    """A sample that is encoded and split into folds, ready for growing trees."""

    sample: Indices  # the patterns
    splits: list[Split]  # of positions in the sample
    booster: Booster

    @classmethod
    def split(cls, sample: Indices, table: Table, n_folds: int, rng: Random) -> Self:
        """Draw the folds and encode the `table`, which has a row for each pattern of the sample."""
        splits = cross_validation_splits(table.labels, table.groups, n_folds, rng)
        return cls(sample, splits, Booster(table, int(rng.integers(2**31))))

    def predict_out_of_fold(
        self,
        backend: Backend,
        settings: TreeSettings,
        patterns: Indices,
        *,
        get_values: Callable[[Indices], Array],
        store: Callable[[Indices, Array], None],
        description: str,
    ) -> None:
        """Grow the trees, and score the sample and any of `patterns` that are outside it.

        `get_values` gives any patterns' rows, in the columns of the sample's table. Results go to
        ``store(patterns, scores)`` a block at a time, so that no array of all classes' scores for
        all patterns is needed. Those scores may be on the host or on the device.
        """
        forests, sample_scores = self.booster.fit(self.splits, settings)
        store(self.sample[np.concatenate([split.test for split in self.splits])], sample_scores)

        encoding = self.booster.encoding
        unsampled = np.setdiff1d(patterns, self.sample, assume_unique=True)

        def predict(backend: Backend, block: slice) -> None:
            X = encoding.apply(backend.asarray(get_values(unsampled[block])), fill=False)
            store(unsampled[block], backend.forest_scores(forests[0], X))

        backend.map_blocks(predict, len(unsampled), 8 * len(encoding.sources), description)

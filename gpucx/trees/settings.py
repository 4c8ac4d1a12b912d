"""The hyperparameters of boosted trees."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class TreeSettings:
    """How trees are grown. The defaults are for a final model; quick trials override them."""

    # Boosting. A round adds one tree for two classes, and otherwise one tree for each class.
    learning_rate: float = 0.1
    max_trees: int = 1500  # over all classes, which bounds the time to train and to predict
    min_rounds: int = 10  # always allowed, even if many classes then exceed that bound
    patience: int = 12  # stop early after this many rounds without a gain in validation loss
    tolerance: float = 1e-4  # a smaller gain does not count

    # Each tree. More training rows support more leaves.
    rows_per_leaf: int = 200
    n_leaves_range: tuple[int, int] = (10, 40)
    min_leaf_rows: int = 10  # lowered for a small table, so that it can be split at all
    l2_penalty: float = 3.0
    column_fraction: float = 0.3  # of the columns, that each split may choose from

    # Training time grows with the columns, so a wider table keeps only its most informative ones.
    max_columns: int = 200
    screening_cells: int = 4_000_000  # rows are subsampled so that ranking reads about so many
    screening_bins: int = 12  # of equal width, for the chi-squared statistic
    screening_deviations: float = 2.5  # the bins cover so many standard deviations either way

    # Training rows are target encoded in this many chunks, each from the chunks before it.
    encoding_chunks: int = 12
    # A class without rows scores this far below the lowest baseline, so it is never predicted.
    absent_class_penalty: float = 3.0

    def sklearn_parameters(self, n_rows: int, n_classes: int) -> dict:
        """The arguments of `HistGradientBoostingClassifier` for a training set of this size."""
        trees_per_round = n_classes if n_classes > 2 else 1
        return {
            "learning_rate": self.learning_rate,
            "max_iter": max(self.min_rounds, self.max_trees // trees_per_round),
            "n_iter_no_change": self.patience,
            "tol": self.tolerance,
            "max_leaf_nodes": int(np.clip(n_rows // self.rows_per_leaf, *self.n_leaves_range)),
            "min_samples_leaf": int(np.clip(n_rows // (4 * n_classes), 1, self.min_leaf_rows)),
            "l2_regularization": self.l2_penalty,
            "max_features": self.column_fraction,
        }

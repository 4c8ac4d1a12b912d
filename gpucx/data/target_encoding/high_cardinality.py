"""Plain target encoding of every nominal column that has too many categories for one-hot encoding.

Like scikit-learn's `TargetEncoder`, it gives new rows the smoothed mean target of their category,
and training rows an out-of-fold mean. It also takes sample weights, keeps each group or set of
copies in one fold, and scales its outputs to suit distances.
"""

from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import to_host
from gpucx.backends.types import Array, Floats, Indices
from gpucx.data.schema import Schema
from gpucx.data.settings import DATA_SETTINGS, DataSettings
from gpucx.data.target_encoding.means import (
    Keys,
    TargetMeans,
    centred_targets,
    leakage_groups,
    root_mean_square,
)


class TargetEncoding(NamedTuple):
    """One column's encoding. Its outputs together have a variance of about 1."""

    by_category: Floats  # (n_categories + 1, n_outputs); the last row is for unseen categories
    out_of_fold: Floats  # (n_rows, n_outputs) for the training rows


def fit_target_encodings(
    schema: Schema,
    matrix: Array,
    labels: Indices,
    weights: Floats | None,
    groups: Indices | None,
    settings: DataSettings = DATA_SETTINGS,
) -> dict[int, TargetEncoding]:
    """The encoding of each high-cardinality column, by column index."""
    columns = schema.nominal_columns(more_than=settings.max_one_hot_categories)
    if not columns:
        return {}
    matrix = to_host(matrix)  # it fits there, since categories only come from a DataFrame
    weights = np.ones(len(labels)) if weights is None else weights / weights.mean()
    targets = centred_targets(labels, weights, settings)
    folds = leakage_groups(matrix, labels, groups) % settings.encoding_folds
    encodings = {}
    for column in columns:
        keys = Keys.from_categories(matrix[:, column], len(schema.categories[column]))
        means = TargetMeans(keys, targets, weights, settings.smoothing)
        encodings[column] = _standardize(means.by_key(), means.out_of_fold(folds), settings)
    return encodings


def _standardize(
    by_category: Floats, out_of_fold: Floats, settings: DataSettings
) -> TargetEncoding:
    """Scale an encoding up to unit variance, or less if a category would get too large a value."""
    if not out_of_fold.any():  # no category occurs in two folds, so the column predicts nothing
        return TargetEncoding(0 * by_category, out_of_fold)
    min_spread = np.abs(by_category).max() / settings.max_encoded_magnitude
    spread = max(root_mean_square(out_of_fold), min_spread)
    return TargetEncoding(by_category / spread, out_of_fold / spread)

"""Univariate feature selection, which cuts a wide table down before trees are grown on it.

Each column is binned, and ranked by the chi-squared statistic of its bins against the labels.
"""

import numpy as np

from gpucx.backends.arrays import batch_slices
from gpucx.backends.types import Floats, Indices
from gpucx.trees.settings import TreeSettings

_SCREENING_BLOCK_CELLS = 2**17  # keeps the temporary arrays small


def best_columns(X: Floats, labels: Indices, settings: TreeSettings) -> Indices:
    """The ascending indices of the `max_columns` columns that depend most on the labels."""
    n_rows, n_columns = X.shape
    if n_columns <= settings.max_columns:
        return np.arange(n_columns)
    blocks = batch_slices(n_columns, max(8, _SCREENING_BLOCK_CELLS // n_rows))
    scores = np.concatenate([_chi_squared(X[:, block], labels, settings) for block in blocks])
    return np.sort(np.argsort(-scores, kind="stable")[: settings.max_columns])


def _chi_squared(X: Floats, labels: Indices, settings: TreeSettings) -> Floats:
    """Each column's statistic, less half its degrees of freedom, to offset having more bins."""
    n_columns = X.shape[1]
    n_classes = labels.max() + 1
    n_bins = settings.screening_bins + 2  # with those for zeros and for NaN
    # Number each (column, bin, class), so that one `bincount` makes every contingency table.
    flat_indices = (_bins(X, settings) + np.arange(n_columns) * n_bins) * n_classes
    flat_indices += labels[:, None]
    counts = np.bincount(flat_indices.ravel(), minlength=n_columns * n_bins * n_classes)
    counts = counts.reshape(n_columns, n_bins, n_classes)
    bin_sizes = counts.sum(axis=2, keepdims=True)
    expected = bin_sizes * np.bincount(labels) / len(labels)
    terms = np.square(counts - expected) / (expected + 1)  # the 1 damps nearly empty cells
    degrees_of_freedom = (np.count_nonzero(bin_sizes, axis=(1, 2)) - 1) * (n_classes - 1)
    return terms.sum(axis=(1, 2)) - degrees_of_freedom / 2


def _bins(X: Floats, settings: TreeSettings) -> Indices:
    """Equal-width bins around each column's mean, then one bin for zeros and one for NaN."""
    n_bins = settings.screening_bins
    missing = np.isnan(X)
    values = np.where(missing, 0, X)
    values /= np.maximum(np.abs(values).max(axis=0), np.finfo(np.float64).tiny)  # avoids overflow
    values -= values.mean(axis=0)
    deviations = np.sqrt(np.square(values).mean(axis=0))
    deviations[deviations == 0] = 1
    values *= n_bins / (2 * settings.screening_deviations * deviations)
    bins = np.clip(values + n_bins / 2, 0, n_bins - 1).astype(np.int64)
    bins[X == 0] = n_bins
    bins[missing] = n_bins + 1
    return bins

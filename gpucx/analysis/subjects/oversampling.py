"""Detect a class that was enlarged by copying its rows.

In most tables, equal rows are treated as copies anyway. But in a table with few possible rows they
also occur naturally, and count as separate observations. Oversampling then shows as a class whose
rows are much less diverse than the values in its columns would allow.
"""

import numpy as np

from gpucx.analysis.subjects.settings import SubjectSettings
from gpucx.backends.arrays import to_host
from gpucx.backends.types import Floats, Indices
from gpucx.data.copies import hash_rows
from gpucx.data.sampling import Random, sample_keeping_rare_classes
from gpucx.data.table import Table


def oversampled_classes(table: Table, settings: SubjectSettings) -> Indices:
    """The classes whose rows are far less diverse than they are once each column is shuffled.

    Correlated columns lower that ratio for every class, so each is compared with the highest.
    """
    # Observations (rows, counting copies once) in excess of the distinct rows of values.
    n_natural_repeats = table.observation_ids.max() + 1 - table.copies.n_sites
    if n_natural_repeats < settings.min_repeat_fraction * len(table):
        return np.empty(0, np.int64)
    rng = np.random.default_rng(0)
    size = settings.sample_rows
    rows, _ = sample_keeping_rare_classes(table.labels, size, min_per_class=size, rng=rng)
    values = to_host(table.matrix[rows])
    labels = table.labels[rows]
    n_classes = len(table.class_sizes)
    by_class = [_relative_diversity(values[labels == label], rng) for label in range(n_classes)]
    n_distinct, diversity = np.transpose(by_class)
    # A class with few repeats has a ratio near 1 even if its columns are correlated, so it is no
    # standard to compare with.
    has_repeats = n_distinct <= (1 - settings.min_repeat_fraction) * np.bincount(labels)
    highest = min(diversity[has_repeats].max(initial=0), 1)
    is_oversampled = has_repeats & (diversity < settings.max_diversity_ratio * highest)
    return np.flatnonzero(is_oversampled & (n_distinct >= settings.min_distinct_rows))


def _relative_diversity(values: Floats, rng: Random) -> tuple[int, float]:
    """The number of distinct rows, and the inverse Simpson index relative to shuffled columns."""
    counts = _row_counts(values)
    shuffled_counts = _row_counts(rng.permuted(values, axis=0))
    return len(counts), float(np.square(shuffled_counts).sum() / np.square(counts).sum())


def _row_counts(values: Floats) -> Indices:
    """How often each distinct row occurs."""
    return np.unique(hash_rows(values), return_counts=True)[1]

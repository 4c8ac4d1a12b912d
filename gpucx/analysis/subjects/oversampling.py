"""A class that was enlarged by copying its rows, in a table where equal rows are also natural."""

import numpy as np

from gpucx.analysis.subjects.settings import SubjectSettings
from gpucx.backends.arrays import to_host
from gpucx.backends.protocol import Floats, Indices
from gpucx.data.copies import row_hashes
from gpucx.data.sampling import Random, sample_with_rare
from gpucx.data.table import Table


def oversampled_classes(table: Table, settings: SubjectSettings) -> Indices:
    """The classes whose rows take far fewer patterns than their columns' values would allow.

    Columns that depend on each other do that to every class, so each is compared with the most
    varied one.
    """
    repeats = table.observations.max() + 1 - table.copies.sites
    if repeats < settings.least_repeat_share * len(table):
        return np.empty(0, np.int64)
    rng = np.random.default_rng(0)
    rows = sample_with_rare(table.labels, settings.sample_rows, settings.sample_rows, rng)[0]
    cells, labels = to_host(table.cells[rows]), table.labels[rows]
    patterns, variety = np.transpose(
        [_variety(cells[labels == label], rng) for label in range(len(table.sizes))]
    )
    # A small class has no repeats to lose, however its columns depend on each other.
    repeating = patterns <= (1 - settings.least_repeat_share) * np.bincount(labels)
    usual = min(variety[repeating].max(initial=0), 1)
    copied = repeating & (variety < settings.most_variety * usual)
    return np.flatnonzero(copied & (patterns >= settings.least_copied_patterns))


def _variety(cells: Floats, rng: Random) -> tuple[int, float]:
    """How many different rows there are; and Simpson's diversity, over that of shuffled columns."""
    own, shuffled = (
        np.unique(row_hashes(rows), return_counts=True)[1]
        for rows in (cells, rng.permuted(cells, axis=0))
    )
    return len(own), float(np.square(shuffled).sum() / np.square(own).sum())

"""Telling copies of a row from separate observations that happen to have equal values.

Copies, such as oversampling or a careless join leaves, must count once and stay on one side of a
split. But equal rows are not always copies. They are taken to be separate observations if:

- The table has so few possible rows that repeats are expected. To test this, each column is
  shuffled on its own, which breaks up real copies. If about as many repeats remain, chance explains
  them all.
- They are one of at most two rows that are far commoner than the rest, such as a row of blanks.
  Many very common rows indicate oversampling instead.
"""

import numpy as np

from gpucx.backends.arrays import to_host
from gpucx.backends.types import Array, Flags, Indices
from gpucx.data.copies import Copies, hash_rows
from gpucx.data.settings import DATA_SETTINGS, DataSettings

_MAX_SHUFFLED_CELLS = 2**20  # at a time, to bound memory


def observation_ids(
    matrix: Array, copies: Copies, settings: DataSettings = DATA_SETTINGS
) -> Indices:
    """Number the observations from 0, and return each row's number. Only copies share one.

    `copies` holds the groups of equal rows, before they are judged to be copies or not.
    """
    rows, site_starts = copies.rows_by_site()  # a site is a set of rows with equal values
    site_sizes = np.diff(site_starts)
    n_repeats = len(rows) - copies.n_sites

    has_separate_rows = _is_very_common(site_sizes, len(rows), settings)
    if n_repeats > settings.max_untested_repeat_share * len(rows):
        min_repeats = settings.min_chance_repeat_share * n_repeats
        has_separate_rows |= _repeats_survive_shuffling(matrix, rows, min_repeats)

    starts_observation = np.repeat(has_separate_rows, site_sizes)
    starts_observation[site_starts[:-1]] = True
    ids = np.empty_like(rows)
    ids[rows] = np.cumsum(starts_observation) - 1
    return ids


def _is_very_common(site_sizes: Indices, n_rows: int, settings: DataSettings) -> Flags:
    """Flag the sets of equal rows that are far larger than the rest, or none if many are."""
    share_threshold = max(2, settings.common_row_share * n_rows)
    ratio_threshold = settings.common_row_ratio * np.median(site_sizes)
    is_common = site_sizes > min(share_threshold, ratio_threshold)
    is_common &= is_common.sum() <= settings.max_common_rows
    return is_common


def _repeats_survive_shuffling(matrix: Array, rows: Indices, min_repeats: float) -> bool:
    """Whether `min_repeats` rows still equal another after each column is shuffled separately.

    Adding a column can only reduce the repeats. So columns are added in growing blocks, and the
    test usually fails after the first few.
    """
    rng = np.random.default_rng(0)
    hashes = np.zeros(len(rows), np.uint64)
    start = 0
    while start < matrix.shape[1]:
        stop = start + max(1, min(start, _MAX_SHUFFLED_CELLS // len(rows)))  # doubles, to a limit
        shuffled = rng.permuted(to_host(matrix[:, start:stop])[rows], axis=0)
        hashes += hash_rows(shuffled, start)
        if np.count_nonzero(np.diff(np.sort(hashes)) == 0) < min_repeats:
            return False
        start = stop
    return True

"""Whether equal rows are copies of one observation, or different ones that happen to agree."""

import numpy as np

from gpucx.backends.arrays import to_host
from gpucx.backends.protocol import Array, Indices
from gpucx.data.copies import Copies, row_hashes

_FEW = 0.01  # of the rows: so few repeats are copies, with no test
_COMMON_SHARE, _COMMON_TIMES = 0.05, 10  # of the rows, and times the usual count
_MOST_COMMON = 2
_BLOCK_CELLS = 2**20


def observations(cells: Array, copies: Copies) -> Indices:
    """For each row, a number that only its copies share.

    Repeats are natural, and no copies, if shuffling each column would give half as many: the table
    then has few patterns. So are those of one or two rows that are far commoner than the rest,
    such as a blank one. More such rows are what oversampling leaves.
    """
    rows, starts = copies.shuffled()
    sizes, repeats = np.diff(starts), len(rows) - copies.sites
    natural = sizes > min(max(2, _COMMON_SHARE * len(rows)), _COMMON_TIMES * np.median(sizes))
    natural &= natural.sum() <= _MOST_COMMON
    if repeats > _FEW * len(rows):
        natural |= _repeat_by_chance(cells, rows, repeats / 2)
    is_first_copy = np.repeat(natural, sizes)
    is_first_copy[starts[:-1]] = True
    numbers = np.empty_like(rows)
    numbers[rows] = np.cumsum(is_first_copy) - 1
    return numbers


def _repeat_by_chance(cells: Array, rows: Indices, least: float) -> bool:
    """Whether this many rows still repeat once each column is shuffled on its own.

    More columns can only tell more rows apart, so the first few mostly settle it.
    """
    rng = np.random.default_rng(0)
    hashes, start = np.zeros(len(rows), np.uint64), 0
    while start < cells.shape[1]:
        stop = start + max(1, min(start, _BLOCK_CELLS // len(rows)))
        hashes += row_hashes(rng.permuted(to_host(cells[:, start:stop])[rows], axis=0), start)
        if np.count_nonzero(np.diff(np.sort(hashes)) == 0) < least:
            return False
        start = stop
    return True

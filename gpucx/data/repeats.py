"""Whether equal rows are copies of one observation, or different ones that happen to agree."""

import numpy as np

from gpucx.backends.protocol import Floats, Indices
from gpucx.data.copies import Copies

_FEW = 0.01  # of the rows: so few repeats are copies, with no test
_COMMON_SHARE, _COMMON_TIMES = 0.05, 10  # of the rows, and times the usual count
_MOST_COMMON = 2


def observations(cells: Floats, copies: Copies) -> Indices:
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
        shuffled = np.random.default_rng(0).permuted(cells[rows], axis=0)
        by_chance = len(rows) - Copies.of(shuffled, np.zeros(len(rows), np.int64)).sites
        natural |= 2 * by_chance >= repeats
    fresh = np.repeat(natural, sizes)
    fresh[starts[:-1]] = True
    numbers = np.empty_like(rows)
    numbers[rows] = np.cumsum(fresh) - 1
    return numbers

"""A table's equal rows, merged and put in an order that depends on nothing but their contents.

Whatever is computed on the merged rows is therefore the same however the table was sorted, down to
how ties fall. And a few patterns repeated many times are searched as the small table they are.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import offsets_of
from gpucx.backends.jit import frozen, inline, loop
from gpucx.backends.protocol import Flags, Floats, Indices

Digests = NDArray[np.uint64]


class Copies(NamedTuple):
    """The m *patterns* of a table: sets of rows with the same cells and the same label.

    Patterns that differ only by label lie side by side, at one *site*.
    """

    pattern: Indices  # (n,) of each row
    first: Indices  # (m,) each pattern's lowest row
    counts: Indices  # (m,)
    site: Indices  # (m,) ascending from 0

    @classmethod
    def of(cls, cells: Floats, labels: Indices) -> Self:
        cells, digests = frozen(cells), np.empty(len(cells), np.uint64)
        _digest(cells, digests)
        order = np.argsort(digests)
        repeated = np.flatnonzero(np.diff(digests[order]) == 0)
        if len(repeated):
            # Order classes by the digest of their rows, so that names and row order cannot matter.
            classes = np.zeros(labels.max() + 1, np.uint64)
            np.add.at(classes, labels, digests)
            places = np.union1d(repeated, repeated + 1)
            rows = order[places]
            ranks = np.argsort(np.argsort(classes, kind="stable"))[labels[rows]]
            order[places] = rows[np.lexsort((ranks * len(cells) + rows, digests[rows]))]
        moves = np.ones(len(cells), bool)
        _mark_moves(cells, order, repeated + 1, moves)
        fresh = moves | (np.diff(labels[order], prepend=-1) != 0)
        pattern, starts = np.empty_like(order), np.flatnonzero(fresh)
        pattern[order] = np.cumsum(fresh) - 1
        counts = np.diff(starts, append=len(cells))
        return cls(pattern, order[starts], counts, np.cumsum(moves[starts]) - 1)

    @property
    def sites(self) -> int:
        return int(self.site[-1]) + 1

    def shuffled(self) -> tuple[Indices, Indices]:
        """The rows site after site, with each site's shuffled; and where each site starts."""
        rows = np.argsort(self.pattern, kind="stable")
        sites = self.site[self.pattern[rows]]
        if len(rows) > self.sites:
            rows = rows[np.lexsort((np.random.default_rng(0).permutation(len(rows)), sites))]
        return rows, offsets_of(np.bincount(sites))


@loop
def _digest(cells: Floats, digests: Digests) -> None:
    for row in range(len(cells)):
        total = np.uint64(0)
        for column in range(cells.shape[1]):
            value = cells[row, column]
            # Every NaN is the same gap, and adding 0 turns -0 into 0.
            bits = np.float64(value + 0.0 if value == value else np.inf).view(np.uint64)
            total += _mixed(bits + np.uint64(column + 1) * np.uint64(0x9E3779B97F4A7C15))
        digests[row] = total


@inline
def _mixed(bits: np.uint64) -> np.uint64:
    """Every bit stirred into every other, by shifts and odd multipliers."""
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return bits ^ bits >> np.uint64(32)


@loop
def _mark_moves(cells: Floats, order: Indices, places: Indices, moves: Flags) -> None:
    """Whether the row at each of these places differs from the one before. Digests can collide."""
    for place in places:
        moves[place] = False
        for column in range(cells.shape[1]):
            a, b = cells[order[place], column], cells[order[place - 1], column]
            moves[place] |= a != b and (a == a or b == b)

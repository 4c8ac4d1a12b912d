"""A table's equal rows, merged and put in an order that depends on nothing but their contents.

Whatever is computed on the merged rows is therefore the same however the table was sorted, down to
how ties fall. And a few patterns repeated many times are searched as the small table they are.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpucx.backends import CpuBackend
from gpucx.backends.arrays import namespace, offsets_of, to_host
from gpucx.backends.protocol import Array, Backend, Flags, Indices
from gpucx.backends.rows import Rows

Hashes = NDArray[np.uint64]


class Copies(NamedTuple):
    """The m *patterns* of a table: sets of rows with the same cells and the same label.

    Patterns that differ only by label lie side by side, at one *site*.
    """

    pattern: Indices  # (n,) of each row
    first: Indices  # (m,) each pattern's lowest row
    counts: Indices  # (m,)
    site: Indices  # (m,) ascending from 0

    @classmethod
    def of(cls, cells: Rows, labels: Indices, backend: Backend | None = None) -> Self:
        backend = backend or CpuBackend()

        def hashed(backend: Backend, part: slice) -> Hashes:
            return to_host(row_hashes(backend.asarray(cells[part])))

        row_bytes = 8 * cells.shape[1]
        hashes = np.concatenate(backend.map_blocks(hashed, len(cells), row_bytes, "Hashing rows"))
        order = np.argsort(hashes)
        repeated = np.flatnonzero(np.diff(hashes[order]) == 0)
        if len(repeated):
            # Order classes by the hash of their rows, so that names and row order cannot matter.
            classes = np.zeros(labels.max() + 1, np.uint64)
            np.add.at(classes, labels, hashes)
            places = np.flatnonzero(np.bincount(np.append(repeated, repeated + 1)))
            rows = order[places]
            ranks = np.argsort(np.argsort(classes, kind="stable"))[labels[rows]]
            order[places] = rows[np.lexsort((ranks * len(cells) + rows, hashes[rows]))]
        moves = np.ones(len(cells), bool)
        if len(repeated):  # different rows can share a hash
            moves[repeated + 1] = _differ(backend, cells, order[repeated], order[repeated + 1])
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
        if len(self.pattern) == self.sites:
            return self.first, np.arange(self.sites + 1)
        rows = np.argsort(self.pattern, kind="stable")
        sites = self.site[self.pattern[rows]]
        rows = rows[np.argsort(sites * len(rows) + np.random.default_rng(0).permutation(len(rows)))]
        return rows, offsets_of(np.bincount(sites))


def row_hashes(cells: Array, first_column: int = 0) -> Array:
    """The sum of a hash of each cell and its column. Float32 cells hash as their float64 values."""
    xp = namespace(cells)
    # Adding 0 turns -0 into 0, and `fmin` turns every NaN into one value.
    values = xp.add(cells, 0.0, dtype=np.float64)
    bits = xp.fmin(values, np.inf, out=values).view(np.uint64)
    columns = np.arange(cells.shape[1], dtype=np.uint64) + np.uint64(first_column + 1)
    bits += xp.asarray(columns * np.uint64(0x9E3779B97F4A7C15))
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(0xD6E8FEB86659FD93)
    bits ^= bits >> np.uint64(32)
    return bits.sum(axis=1)


def _differ(backend: Backend, cells: Rows, rows: Indices, others: Indices) -> Flags:
    """Whether each of these rows differs from its counterpart. Missing cells are equal."""

    def compare(backend: Backend, part: slice) -> Flags:
        a, b = backend.asarray(cells[rows[part]]), backend.asarray(cells[others[part]])
        return to_host(((a != b) & ((a == a) | (b == b))).any(axis=1))

    row_bytes = 8 * cells.shape[1]
    return np.concatenate(backend.map_blocks(compare, len(rows), row_bytes, "Comparing rows"))

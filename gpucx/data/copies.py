"""Grouping a table's equal rows, in an order that depends only on their contents.

A *pattern* is a distinct pair of row values and label. A *site* is a distinct row of values,
whatever its labels, so it has one pattern or more. Rows are grouped by sorting their hashes.

Methods that work on patterns give the same result however the table was sorted, even in how they
break ties. They are also fast on a large table that has few distinct rows.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpucx.backends import CpuBackend
from gpucx.backends.arrays import namespace, offsets_from_counts, to_host
from gpucx.backends.protocol import Backend
from gpucx.backends.rows import Rows
from gpucx.backends.types import Array, Flags, Indices

Hashes = NDArray[np.uint64]


class Copies(NamedTuple):
    """How a table's rows group into patterns. The patterns of a site are numbered consecutively."""

    pattern: Indices  # (n_rows,) each row's pattern
    first_rows: Indices  # (n_patterns,) the lowest index among each pattern's rows
    counts: Indices  # (n_patterns,) each pattern's number of rows
    site: Indices  # (n_patterns,) each pattern's site, ascending from 0

    @classmethod
    def find(cls, matrix: Rows, labels: Indices, backend: Backend | None = None) -> Self:
        """Group the rows of `matrix` by their values and labels."""
        backend = backend or CpuBackend()
        n_rows = len(matrix)
        hashes = _hash_in_blocks(backend, matrix)
        order = np.argsort(hashes)
        # In that order, flag each row that starts a new site, and then each that starts a pattern.
        starts_site = np.ones(n_rows, bool)
        ties = np.flatnonzero(np.diff(hashes[order]) == 0)  # positions that equal the next
        if len(ties):
            _sort_ties_in_place(order, ties, hashes, labels)
            # Different rows can have the same hash, so compare their values too.
            starts_site[ties + 1] = _rows_differ(backend, matrix, order[ties], order[ties + 1])
        starts_pattern = starts_site | (np.diff(labels[order], prepend=-1) != 0)
        pattern = np.empty_like(order)
        pattern[order] = np.cumsum(starts_pattern) - 1
        starts = np.flatnonzero(starts_pattern)
        counts = np.diff(starts, append=n_rows)
        site = np.cumsum(starts_site[starts]) - 1
        return cls(pattern, order[starts], counts, site)

    @property
    def n_sites(self) -> int:
        """The number of sites."""
        return int(self.site[-1]) + 1

    def rows_by_site(self) -> tuple[Indices, Indices]:
        """The row indices sorted by site, and the offsets at which the sites start and end.

        Each site's rows are shuffled, with a fixed seed, so that they are not sorted by label.
        """
        if len(self.pattern) == self.n_sites:
            return self.first_rows, np.arange(self.n_sites + 1)
        rows = np.argsort(self.pattern, kind="stable")
        row_sites = self.site[self.pattern[rows]]
        tie_breakers = np.random.default_rng(0).permutation(len(rows))
        rows = rows[np.argsort(row_sites * len(rows) + tie_breakers)]
        return rows, offsets_from_counts(np.bincount(row_sites))


def hash_rows(matrix: Array, first_column: int = 0) -> Array:
    """A 64-bit hash of each row, the same in float32 as in float64.

    It is a sum over the cells of a hash of value and column index. So blocks of columns can be
    hashed separately, given the index of their `first_column`, and the results added.
    """
    xp = namespace(matrix)
    # Adding 0 turns -0 into 0, and `fmin` turns every NaN into infinity.
    values = xp.add(matrix, 0.0, dtype=np.float64)
    bits = xp.fmin(values, np.inf, out=values).view(np.uint64)
    columns = np.arange(matrix.shape[1], dtype=np.uint64) + np.uint64(first_column + 1)
    # Offset each column differently, and then mix the bits by xor-shifts and multiplications.
    bits += xp.asarray(columns * np.uint64(0x9E3779B97F4A7C15))
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(0xD6E8FEB86659FD93)
    bits ^= bits >> np.uint64(32)
    return bits.sum(axis=1)


def _hash_in_blocks(backend: Backend, matrix: Rows) -> Hashes:
    def hash_block(backend: Backend, block: slice) -> Hashes:
        return to_host(hash_rows(backend.asarray(matrix[block])))

    row_bytes = 8 * matrix.shape[1]
    return np.concatenate(backend.map_blocks(hash_block, len(matrix), row_bytes, "Hashing rows"))


def _sort_ties_in_place(order: Indices, ties: Indices, hashes: Hashes, labels: Indices) -> None:
    """Sort each run of equal hashes in `order` by class, and then by row index.

    `ties` are the positions in `order` whose hash equals the next one's.
    """
    # Rank each class by the sum of its rows' hashes, which depends on no name or row order.
    class_hashes = np.zeros(labels.max() + 1, np.uint64)
    np.add.at(class_hashes, labels, hashes)
    positions = np.flatnonzero(np.bincount(np.append(ties, ties + 1)))  # a fast `np.unique`
    rows = order[positions]
    class_ranks = np.argsort(np.argsort(class_hashes, kind="stable"))[labels[rows]]
    order[positions] = rows[np.lexsort((class_ranks * len(order) + rows, hashes[rows]))]


def _rows_differ(backend: Backend, matrix: Rows, rows: Indices, others: Indices) -> Flags:
    """Whether row ``rows[i]`` differs from row ``others[i]``, for each i. NaN equals NaN."""

    def compare(backend: Backend, block: slice) -> Flags:
        a = backend.asarray(matrix[rows[block]])
        b = backend.asarray(matrix[others[block]])
        return to_host(((a != b) & ((a == a) | (b == b))).any(axis=1))

    row_bytes = 8 * matrix.shape[1]
    return np.concatenate(backend.map_blocks(compare, len(rows), row_bytes, "Comparing rows"))

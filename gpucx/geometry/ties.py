"""Weights for a k-nearest-neighbour vote in which some neighbours are equally far away.

Breaking a tie by row number would make the vote depend on how the table is sorted. So each of the
ranks 1 to k has a weight, and tied rows divide the total weight of the ranks that they cover
equally. With k = 3 and a weight of 1 for each rank:

    distance   0.1   0.4   0.4   0.4   0.9
    rank       1     2 to 4 (tied)     5
    weight     1     2/3   2/3   2/3   0

Duplicate rows are listed once with a count, and cover as many ranks as they have copies.

A *query* is a row whose neighbours are wanted, and its *voters* are the neighbours that get some
weight. Distances are given as *sums*: the total of the columns' terms before any square root is
taken, which orders rows as the distance does (see `gpucx.backends.metrics`).
"""

from typing import NamedTuple, Self

import numpy as np

from gpucx.backends.arrays import namespace, offsets_from_counts, to_host
from gpucx.backends.types import Array, Floats, Indices
from gpucx.geometry.settings import DEFAULT_SETTINGS


class VotingNeighbors(NamedTuple):
    """The neighbours of some queries, nearest first, in device arrays (n_queries, width).

    Column 0 stands for the query's own duplicates. Padding, and neighbours that are too far away
    to vote, have weight 0.
    """

    queries: Indices  # the index of each query, on the host
    rows: Array  # the index of each neighbour
    sums: Array
    weights: Array  # of a neighbour and all its duplicates together


class Links(NamedTuple):
    """`VotingNeighbors` on the host, laid out like a CSR matrix, without the entries of weight 0.

    A link joins a query to one voter. The links of ``queries[i]`` are at
    ``offsets[i]:offsets[i + 1]``. Their weights add up to k, or to the number of rows that can
    vote if that is less.
    """

    queries: Indices
    offsets: Indices
    rows: Indices  # the voter of each link
    sums: Floats
    weights: Floats  # how many of the query's k votes the voter and its duplicates cast

    @classmethod
    def from_voters(cls, voters: VotingNeighbors) -> Self:
        """Drop the entries of weight 0, and copy the rest to the host."""
        has_weight = voters.weights > 0
        entries = namespace(has_weight).flatnonzero(has_weight)
        return cls(
            voters.queries,
            offsets_from_counts(to_host(has_weight.sum(axis=1))),
            to_host(voters.rows.take(entries)),
            to_host(voters.sums.take(entries)),
            to_host(voters.weights.take(entries)),
        )

    @property
    def query_of_link(self) -> Indices:
        """The query of each link."""
        return np.repeat(self.queries, np.diff(self.offsets))

    @property
    def farthest_sums(self) -> Floats:
        """The sum from each query to its farthest voter. Every query must have a voter."""
        return self.sums[self.offsets[1:] - 1]

    def sum_by_query(self, values: Floats) -> Floats:
        """Given a value for each link, add up those of each query."""
        positions = np.repeat(np.arange(len(self.queries)), np.diff(self.offsets))
        return np.bincount(positions, values, len(self.queries)).astype(np.float64, copy=False)


class VoteWeights(NamedTuple):
    """The weights of some neighbour lists, and counts that show whether each was long enough."""

    weights: Array  # (n_queries, width)
    # (n_queries,) If this is under k, rows that would vote may lie past the list's end.
    rows_before_last_group: Array
    rows_listed: Array  # (n_queries,) duplicates included


def largest_tied_sum(sums: Array) -> Array:
    """The largest sum that still counts as equal to each of these."""
    return sums * (1 + DEFAULT_SETTINGS.tie_tolerance)


def vote_weights(sums: Array, counts: Array, rank_weights: Floats) -> VoteWeights:
    """Divide the weights of the k ranks among the entries of some neighbour lists.

    `sums` and `counts` are (n_queries, width), with each list's sums ascending. An entry stands
    for `counts` equal rows, which may be 0. Consecutive entries with equal sums form a *group*.
    """
    xp = namespace(sums)
    k = len(rank_weights)
    starts_group = xp.ones(sums.shape, bool)
    starts_group[:, 1:] = sums[:, 1:] > largest_tied_sum(sums[:, :-1])
    rows_before, group_sizes, rows_listed = _count_rows_in_groups(
        starts_group.ravel(), counts.ravel(), width=sums.shape[1]
    )

    # A group covers the ranks from `rows_before` to `rows_before + group_sizes`, up to rank k.
    cumulative_weights = xp.asarray(np.append(0, np.cumsum(rank_weights)))
    weight_per_row = cumulative_weights.take(xp.minimum(rows_before + group_sizes, k))
    weight_per_row -= cumulative_weights.take(xp.minimum(rows_before, k))
    weight_per_row /= xp.maximum(group_sizes, 1, out=group_sizes)

    group_of_entry = starts_group.cumsum().reshape(sums.shape)
    group_of_entry -= 1
    weights = weight_per_row.take(group_of_entry)
    weights *= counts
    return VoteWeights(weights, rows_before.take(group_of_entry[:, -1]), rows_listed)


def _count_rows_in_groups(
    starts_group: Array, counts: Array, width: int
) -> tuple[Array, Array, Array]:
    """Return the rows that precede each group in its list, each group's size, and each list's size.

    All three count duplicates. The lists, of `width` entries each, come joined end to end, because
    one long cumulative sum is faster than many short ones.
    """
    xp = namespace(counts)
    # Where each entry, list and group starts, in rows from the start of the first list.
    cumulative_rows = xp.concatenate([xp.zeros(1, np.int64), counts.cumsum()])
    list_starts = cumulative_rows[::width]
    first_entries = xp.flatnonzero(starts_group)
    group_starts = cumulative_rows.take(first_entries)
    group_ends = xp.concatenate([group_starts[1:], cumulative_rows[-1:]])
    # Each result overwrites an array that is no longer needed, to save a copy.
    group_sizes = xp.subtract(group_ends, group_starts, out=group_ends)
    list_of_group = xp.floor_divide(first_entries, width, out=first_entries)
    rows_before = xp.subtract(group_starts, list_starts.take(list_of_group), out=group_starts)
    return rows_before, group_sizes, list_starts[1:] - list_starts[:-1]

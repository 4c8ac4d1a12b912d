"""Find the neighbours that vote on each row, reusing one search for any k and any subset of rows.

A `Pool` holds distinct rows, each with a count of its duplicates. It searches once for every row's
nearest neighbours (a *self-join*) and caches those lists. A subset, such as a training fold, is the
same pool with other counts, so it needs no new search unless a cached list runs out.

A *query* is a point whose neighbours are wanted. A *member* is a query that is one of the pool's
own rows. Distances are given as *sums*, before any square root is taken. A *link* joins a query to
a neighbour that votes on it. Neighbours that tie divide their votes, as ties.py explains.
"""

import copy
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from typing import Generic, Self

import numpy as np

from gpucx.backends.arrays import batch_slices, to_host
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Backend, GroupMask, Neighbors, Queries, Result
from gpucx.backends.rows import Rows
from gpucx.backends.types import Array, Flags, Floats, Indices
from gpucx.geometry.ties import Links, VotingNeighbors, largest_tied_sum, vote_weights
from gpucx.progress import track

# These bound the memory in use, and change no result.
_QUERIES_PER_BATCH = 2**18
_MAX_LINKS_PER_BATCH = 2**22
_BYTES_PER_LINK = 128


@dataclass(frozen=True)
class _VoteRequest(Generic[Result]):
    """What the steps of one `Pool.vote` call share."""

    count_votes: Callable[[Backend, VotingNeighbors], Result]
    rank_weights: Floats
    query_rows: Indices  # the pool's row that each query is, or -1 for an outside point
    voting_copies: Indices  # how many duplicates of each query vote on it
    row_counts: Array  # `Pool.counts` on the device, then a 0 for the padding index -1


class Pool:
    """Distinct rows among which neighbours are found. Row i stands for ``counts[i]`` equal rows."""

    def __init__(self, backend: Backend, rows: Rows, counts: Indices, metric: Metric) -> None:
        self.backend = backend
        self.rows = rows
        self.counts = counts
        self.metric = metric
        self.index = backend.index(rows, metric)
        self._has_many_ties = _ties_are_common(rows)
        # The longest lists so far. A dict, so that the pools made by `with_counts` share updates.
        self._cached_lists: dict[str, Neighbors] = {}
        self._max_links = min(_MAX_LINKS_PER_BATCH, backend.memory_budget // _BYTES_PER_LINK)

    def with_counts(self, counts: Indices) -> Self:
        """A pool with other counts that shares this one's search. A count of 0 leaves a row out."""
        subset = copy.copy(self)
        subset.counts = counts
        return subset

    def resident_lists(self, n_neighbors: int) -> Neighbors:
        """At least that many nearest neighbours of every row, padded if there are too few rows.

        The arrays stay on the device if it has room for them. The counts are ignored.
        """
        n_neighbors = min(n_neighbors, len(self.rows))
        cache = self._cached_lists
        if not cache or cache["resident"].sums.shape[1] < n_neighbors:
            cache.clear()
            all_rows = Queries(np.arange(len(self.rows)))
            length = self._length_with_room_for_ties(n_neighbors)
            cache["resident"] = self.index.nearest_resident(all_rows, length)
        return cache["resident"]

    def neighbor_lists(self, n_neighbors: int) -> Neighbors:
        """At least that many nearest neighbours of every row, on the host. Counts are ignored."""
        resident = self.resident_lists(n_neighbors)
        if "host" not in self._cached_lists:
            self._cached_lists["host"] = Neighbors(*map(to_host, resident))
        return self._cached_lists["host"]

    def vote(
        self,
        count_votes: Callable[[Backend, VotingNeighbors], Result],
        queries: Queries,
        rank_weights: Floats,
        voting_copies: Indices | None = None,
        listed: Neighbors | None = None,
    ) -> Iterator[Result]:
        """Yield ``count_votes(backend, voters)`` for blocks of queries, in no set order.

        Parameters
        ----------
        count_votes : callable
            It sees each query exactly once.
        queries : Queries
            If they have a mask, it must hide each query's own group, and all the pool's counts
            must be positive.
        rank_weights : array of shape (k,)
            The weight of the nearest row's vote, then of the second nearest, and so on.
        voting_copies : array of shape (n_queries,), optional
            How many rows equal to a member vote on it. By default all but the member itself.
        listed : Neighbors, optional
            The queries' neighbour lists, if the caller has searched already.
        """
        k = len(rank_weights)
        all_queries = np.arange(len(queries))
        in_self_join = queries.members is not None and queries.mask is None
        query_rows = np.full(len(queries), -1) if queries.members is None else queries.members
        if voting_copies is None:
            voting_copies = np.where(in_self_join, self.counts[query_rows] - 1, 0)
        row_counts = self.backend.asarray(np.append(self.counts, 0))
        request = _VoteRequest(count_votes, rank_weights, query_rows, voting_copies, row_counts)

        # A list is complete if it goes past every row that ties with the k-th. Most lists do.
        list_indices = all_queries
        if listed is None and in_self_join:
            listed = self.resident_lists(k + 1)
            list_indices = query_rows
        elif listed is None:
            listed = self.index.nearest_resident(queries, self._length_with_room_for_ties(k + 1))
        retried, max_sums = yield from self._vote_where_complete(
            request, all_queries, listed, list_indices
        )
        if not len(retried):
            return

        # Search again for the other queries, with longer lists and only the rows that can vote.
        if not self.counts.all():
            # Rows with a positive count form group 1, and each query sees only that group.
            mask = GroupMask(np.sign(self.counts), np.ones(len(queries), np.int64), same=True)
            queries = replace(queries, mask=mask)
        longer_length = min(2 * k + 30, len(self.rows) + 1)
        listed = self.index.nearest(queries[retried], longer_length, max_sums)
        remaining, max_sums = yield from self._vote_where_complete(
            request, retried, listed, np.arange(len(retried))
        )

        # Where even that list ends inside a tie, a radius search finds the rest of the tied rows.
        list_indices = np.searchsorted(retried, remaining)
        batches = batch_slices(len(remaining), self._max_links // len(self.rows))
        for batch in track(batches, len(batches), "Finding tied neighbours"):
            incomplete = Neighbors._make(array[list_indices[batch]] for array in listed)
            complete = self._add_tied_rows(queries[remaining[batch]], incomplete, max_sums[batch])
            yield from self._vote_where_complete(
                request, remaining[batch], complete, np.arange(len(complete.sums))
            )

    def links(
        self, queries: Queries, k: int, voting_copies: Indices | None = None
    ) -> Iterator[Links]:
        """Yield each query's k nearest rows, with one vote each, in batches. See `vote`."""
        rank_weights = np.ones(min(k, self.counts.sum() + 1))
        return self.vote(
            lambda _, voters: Links.from_voters(voters), queries, rank_weights, voting_copies
        )

    def member_links(
        self, members: Indices, k: int, voting_copies: Indices | None = None
    ) -> Iterator[Links]:
        """`links` for some of the pool's own rows. `Links.queries` then holds their row indices."""
        for links in self.links(Queries(members), k, voting_copies):
            yield links._replace(queries=members[links.queries])

    def rows_near(self, is_target: Flags, sums: Floats) -> Indices:
        """Find each row i that has an `is_target` row within ``sums[i]``, and a positive count."""
        neighbors = self.neighbor_lists(1)
        max_sums = largest_tied_sum(sums)
        has_count = self.counts > 0
        in_range = neighbors.sums <= max_sums[:, None]
        near_target = np.count_nonzero(in_range & is_target[neighbors.indices], axis=1) > 0
        # If a row's whole list is in range, a target may be in range beyond the list's end.
        undecided = np.flatnonzero(in_range[:, -1] & has_count & ~near_target)
        if len(undecided) and is_target.any():
            targets_only = GroupMask(is_target.astype(np.int64), np.ones_like(undecided), same=True)
            queries = Queries(undecided, mask=targets_only)
            nearest_target = self.index.nearest(queries, 1, max_sums[undecided])
            near_target[undecided] = nearest_target.sums[:, 0] < np.inf
        return np.flatnonzero(near_target & has_count)

    def _length_with_room_for_ties(self, length: int) -> int:
        """Lengthen the lists of a table with many ties, so that few need a second search."""
        if self._has_many_ties:
            length = max(length, min(3 * length + 2, 32))
        return min(length, len(self.rows) + 1)  # a list that ends in padding is seen to be complete

    def _vote_where_complete(
        self,
        request: _VoteRequest[Result],
        query_indices: Indices,
        neighbors: Neighbors,
        list_indices: Indices,
    ) -> Generator[Result, None, tuple[Indices, Floats]]:
        """Yield the results of the queries whose lists are complete.

        The list of ``query_indices[i]`` is row ``list_indices[i]`` of `neighbors`. Return the other
        queries, and how far to search for each: to the largest sum that ties with its k-th
        neighbour, or without limit if its list has fewer than k rows.
        """
        k = len(request.rank_weights)
        width = neighbors.sums.shape[1] + 1  # column 0 is for the query's own duplicates
        incomplete = np.zeros(len(query_indices), bool)
        max_sums = np.empty(len(query_indices))

        def vote_in_block(backend: Backend, block: slice) -> list[Result]:
            xp = backend.xp
            queries = query_indices[block]
            # Put each query's own duplicates, at distance 0, in front of its list.
            rows = xp.empty((len(queries), width), np.int64)
            rows[:, 0] = backend.asarray(request.query_rows[queries])
            rows[:, 1:] = backend.asarray(neighbors.indices[list_indices[block]])
            sums = xp.zeros(rows.shape)
            sums[:, 1:] = backend.asarray(neighbors.sums[list_indices[block]])
            counts = request.row_counts.take(rows)
            counts[:, 0] = backend.asarray(request.voting_copies[queries])

            weights, rows_before_last_group, rows_listed = vote_weights(
                sums, counts, request.rank_weights
            )
            voters = VotingNeighbors(queries, rows, sums, weights)
            # A list may be too short if its last group of tied rows starts within the k nearest.
            # But one that ends in padding already has every row that could vote.
            incomplete[block] = to_host((rows_before_last_group < k) & (rows[:, -1] >= 0))
            if incomplete[block].any():
                limits = xp.where(rows_listed >= k, largest_tied_sum(sums[:, -1]), np.inf)
                max_sums[block] = to_host(limits)
                complete = np.flatnonzero(~incomplete[block])
                voters = VotingNeighbors._make(array[complete] for array in voters)
            return [request.count_votes(backend, voters)] if len(voters.queries) else []

        row_bytes = 8 * width
        for batch in batch_slices(len(query_indices), _QUERIES_PER_BATCH):
            blocks = self.backend.map_blocks(vote_in_block, batch, row_bytes, "Counting votes")
            for results in blocks:
                yield from results
        return query_indices[incomplete], max_sums[incomplete]

    def _add_tied_rows(self, queries: Queries, neighbors: Neighbors, max_sums: Floats) -> Neighbors:
        """Extend lists that end inside a tie with the rest of the tied rows, and then padding."""
        n_rows = len(self.rows)
        radii = np.nextafter(self.metric.lengths(max_sums), np.inf)  # a radius is exclusive
        offsets, rows_in_range = self.index.list_within(queries, radii)
        n_in_range = np.diff(offsets)
        query_indices = np.arange(len(max_sums))
        query_of_entry = np.repeat(query_indices, n_in_range)

        # The radius search finds the listed rows too. Turn those into padding, or they vote twice.
        pair_keys = query_of_entry * n_rows + rows_in_range
        listed_keys = query_indices[:, None] * n_rows + neighbors.indices
        rows_in_range[np.searchsorted(pair_keys, listed_keys)] = -1

        # Lay the new rows out as lists, all at the distance of the last listed row.
        tied_rows = np.full((len(max_sums), n_in_range.max() + 1), -1)
        columns = np.arange(len(rows_in_range)) - offsets[query_of_entry]
        tied_rows[query_of_entry, columns] = rows_in_range
        tied_sums = np.broadcast_to(neighbors.sums[:, -1:], tied_rows.shape)
        return Neighbors(
            np.hstack([neighbors.sums, tied_sums]), np.hstack([neighbors.indices, tied_rows])
        )


def _ties_are_common(rows: Rows) -> bool:
    """Whether most distances within a small sample of rows are repeats. It affects only speed."""
    sample = to_host(rows[:: max(1, len(rows) // 24)])
    # The Manhattan distance of each pair of rows.
    distances = np.concatenate(
        [np.abs(sample[:i] - row).sum(axis=1) for i, row in enumerate(sample)]
    )
    return 2 * len(np.unique(distances.round(9))) < len(distances)

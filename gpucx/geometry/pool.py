"""Finding every row's voters, with one self-join for any number of votes and subsets."""

import copy
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from typing import Generic, Self

import numpy as np

from gpucx.backends.arrays import spans, to_host
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import (
    Array,
    Backend,
    Flags,
    Floats,
    GroupMask,
    Indices,
    Neighbors,
    Queries,
    Result,
)
from gpucx.backends.rows import Rows
from gpucx.geometry.ties import TIE, Links, Voters, share_places
from gpucx.progress import track

_QUERIES_AT_ONCE = 2**18
_MOST_LINKS, _LINK_BYTES = 2**22, 128


@dataclass(frozen=True)
class _Ballot(Generic[Result]):
    """One call of `Pool.vote`."""

    count: Callable[[Backend, Voters], Result]
    place_weights: Floats
    selves: Indices  # the row that each query is, or -1
    copies: Indices  # how many of its own copies vote on it
    counts: Array  # `Pool.counts` on the device, and then 0 for a list's padding


class Pool:
    """Different rows to draw voters from, each standing for `counts` equal ones."""

    def __init__(self, backend: Backend, rows: Rows, counts: Indices, metric: Metric) -> None:
        self.backend, self.rows, self.counts, self.metric = backend, rows, counts, metric
        self.index = backend.index(rows, metric)
        self._tied = _ties_are_common(rows)
        self._joined: dict[str, Neighbors] = {}  # the deepest self-join, shared with every `among`
        self._most_links = min(_MOST_LINKS, backend.memory_budget // _LINK_BYTES)

    def among(self, counts: Indices) -> Self:
        """The same searches for other counts, which may be 0."""
        other = copy.copy(self)
        other.counts = counts
        return other

    def resident_lists(self, depth: int) -> Neighbors:
        """At least `depth` nearest others to every row, or all of them and then padding."""
        depth = min(depth, len(self.rows))
        if not self._joined or self._joined["resident"].sums.shape[1] < depth:
            self._joined.clear()
            everyone = Queries(np.arange(len(self.rows)))
            self._joined["resident"] = self.index.nearest_resident(everyone, self._deepened(depth))
        return self._joined["resident"]

    def lists(self, depth: int) -> Neighbors:
        """The same on the host."""
        resident = self.resident_lists(depth)
        if "host" not in self._joined:
            self._joined["host"] = Neighbors(*map(to_host, resident))
        return self._joined["host"]

    def vote(
        self,
        count: Callable[[Backend, Voters], Result],
        queries: Queries,
        place_weights: Floats,
        copies: Indices | None = None,
        listed: Neighbors | None = None,
    ) -> Iterator[Result]:
        """``count(backend, voters)`` for blocks of queries that cover each of them once.

        `place_weights` is what the vote of the nearest row weighs, then of the next, and so on.
        `copies` says how many of a member's own copies may vote: by default all but itself. A mask
        must hide the query's own group, and needs every count to be positive. `listed` has the
        queries' nearest rows, if the caller has searched already.
        """
        k, everyone = len(place_weights), np.arange(len(queries))
        own = queries.members is not None and queries.mask is None
        selves = queries.members if queries.members is not None else np.full(len(queries), -1)
        copies = (self.counts[selves] - 1) * own if copies is None else copies
        counts = self.backend.asarray(np.append(self.counts, 0))
        ballot = _Ballot(count, place_weights, selves, copies, counts)
        lines = everyone
        if listed is None and own:
            listed, lines = self.resident_lists(k + 1), selves
        elif listed is None:
            listed = self.index.nearest_resident(queries, self._deepened(k + 1))

        # Most lists run past the tie at their k-th place. The others get a longer list, and if
        # even that ends within the tie, a radius search finds the rest of it.
        asked, reach = yield from self._settled(ballot, everyone, listed, lines)
        if not len(asked):
            return
        if not self.counts.all():
            mask = GroupMask(np.sign(self.counts), np.ones(len(queries), np.int64), same=True)
            queries = replace(queries, mask=mask)
        listed = self.index.nearest(queries[asked], min(2 * k + 30, len(self.rows) + 1), reach)
        still, reach = yield from self._settled(ballot, asked, listed, np.arange(len(asked)))
        lines = np.searchsorted(asked, still)
        batches = spans(len(still), self._most_links // len(self.rows))
        for batch in track(batches, len(batches), "Sharing ties"):
            cut_short = Neighbors._make(part[lines[batch]] for part in listed)
            whole = self._with_whole_tie(queries[still[batch]], cut_short, reach[batch])
            yield from self._settled(ballot, still[batch], whole, np.arange(len(whole.sums)))

    def links(self, queries: Queries, k: int, copies: Indices | None = None) -> Iterator[Links]:
        """Every query's k voters, in batches of bounded size. See `vote`."""
        places = np.ones(min(k, self.counts.sum() + 1))
        return self.vote(lambda _, voters: Links.of(voters), queries, places, copies)

    def member_links(
        self, members: Indices, k: int, copies: Indices | None = None
    ) -> Iterator[Links]:
        """`links` for some of the pool's own rows, with those rows as their `queries`."""
        for links in self.links(Queries(members), k, copies):
            yield links._replace(queries=members[links.queries])

    def reaching(self, targets: Flags, sums: Floats) -> Indices:
        """The rows with a count that have one of `targets` within, or tied with, their sum."""
        listed, reach, counted = self.lists(1), sums * (1 + TIE), self.counts > 0
        near = listed.sums <= reach[:, None]
        found = np.count_nonzero(near & targets[listed.indices], axis=1) > 0
        if targets.any() and len(deep := np.flatnonzero(near[:, -1] & counted & ~found)):
            mask = GroupMask(targets.astype(np.int64), np.ones_like(deep), same=True)
            found[deep] = (
                self.index.nearest(Queries(deep, mask=mask), 1, reach[deep]).sums[:, 0] < np.inf
            )
        return np.flatnonzero(found & counted)

    def _deepened(self, depth: int) -> int:
        return min(max(depth, min(3 * depth + 2, 32) * self._tied), len(self.rows) + 1)

    def _settled(
        self, ballot: _Ballot[Result], asked: Indices, listed: Neighbors, lines: Indices
    ) -> Generator[Result, None, tuple[Indices, Floats]]:
        """Yield what these lines of the lists settle. Return the other queries, and their reach.

        That is the greatest sum that ties with the k-th place, or infinity if no list got so far.
        """
        unsettled, reach = np.zeros(len(asked), bool), np.empty(len(asked))

        def settle(backend: Backend, part: slice) -> list[Result]:
            xp, queries, k = backend.xp, asked[part], len(ballot.place_weights)
            rows = xp.empty((len(queries), listed.sums.shape[1] + 1), np.int64)
            sums = xp.zeros(rows.shape)
            rows[:, 0] = backend.asarray(ballot.selves[queries])
            rows[:, 1:] = backend.asarray(listed.indices[lines[part]])
            sums[:, 1:] = backend.asarray(listed.sums[lines[part]])
            counts = ballot.counts.take(rows)
            counts[:, 0] = backend.asarray(ballot.copies[queries])
            shares = share_places(sums, counts, ballot.place_weights)
            voters = Voters(queries, rows, sums, shares.weights)
            unsettled[part] = to_host((shares.last_start < k) & (rows[:, -1] >= 0))
            if unsettled[part].any():
                last = xp.where(shares.rows_listed >= k, sums[:, -1] * (1 + TIE), np.inf)
                reach[part] = to_host(last)
                done = np.flatnonzero(~unsettled[part])
                voters = Voters._make(field[done] for field in voters)
            return [ballot.count(backend, voters)] if len(voters.queries) else []

        row_bytes = 8 * (listed.sums.shape[1] + 1)
        for batch in spans(len(asked), _QUERIES_AT_ONCE):
            for results in self.backend.map_blocks(settle, batch, row_bytes, "Counting votes"):
                yield from results
        return asked[unsettled], reach[unsettled]

    def _with_whole_tie(self, queries: Queries, listed: Neighbors, reach: Floats) -> Neighbors:
        """Lists that end within a tie, with all the rest of it and then padding."""
        radii = np.nextafter(self.metric.lengths(reach), np.inf)
        offsets, within = self.index.list_within(queries, radii)
        sizes, lines = np.diff(offsets), np.arange(len(reach))
        owners = np.repeat(lines, sizes)
        # Every listed row is within reach too, and must not come twice.
        keys = owners * len(self.rows) + within
        within[np.searchsorted(keys, lines[:, None] * len(self.rows) + listed.indices)] = -1
        rest = np.full((len(reach), sizes.max() + 1), -1)
        rest[owners, np.arange(len(within)) - offsets[owners]] = within
        tied_sums = np.broadcast_to(listed.sums[:, -1:], rest.shape)
        return Neighbors(np.hstack([listed.sums, tied_sums]), np.hstack([listed.indices, rest]))


def _ties_are_common(rows: Rows) -> bool:
    """Whether most distances among a few of the rows recur. Only speed depends on the answer."""
    few = to_host(rows[:: max(1, len(rows) // 24)])
    distances = np.concatenate([np.abs(few[:at] - row).sum(axis=1) for at, row in enumerate(few)])
    return 2 * len(np.unique(distances.round(9))) < len(distances)

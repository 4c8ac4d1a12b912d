"""Finding every row's voters, with one self-join for any number of votes and subsets."""

import copy
from collections.abc import Generator, Iterator
from typing import Self

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Backend, Flags, Floats, GroupMask, Indices, Neighbors, Queries
from gpucx.geometry.ties import TIE, Asked, Links, reach_of, share
from gpucx.progress import track

_LISTED_AT_ONCE = 2**16  # queries
_MOST_LINKS, _LINK_BYTES = 2**24, 48


class Pool:
    """Different rows to draw voters from, each standing for `counts` equal ones."""

    def __init__(self, backend: Backend, rows: Floats, counts: Indices, metric: Metric) -> None:
        self.rows, self.counts, self.metric = rows, counts, metric
        self.index = backend.index(rows, metric)
        self._tied = _ties_are_common(rows)
        self._joined: list[Neighbors] = []  # the deepest self-join, shared with every `among`
        self._most_links = min(_MOST_LINKS, backend.memory_budget // _LINK_BYTES)

    def among(self, counts: Indices) -> Self:
        """The same searches for other counts, which may be 0."""
        other = copy.copy(self)
        other.counts = counts
        return other

    def lists(self, depth: int) -> Neighbors:
        """At least `depth` nearest others to every row, or all of them and then padding."""
        depth = min(depth, len(self.rows))
        if not self._joined or self._joined[0].sums.shape[1] < depth:
            everyone = Queries(np.arange(len(self.rows)))
            self._joined[:] = [self.index.nearest(everyone, self._deepened(depth))]
        return self._joined[0]

    def links(self, queries: Queries, k: int, copies: Indices | None = None) -> Iterator[Links]:
        """Every query's voters, in batches of bounded size.

        `copies` says how many of a member's own copies may vote: by default all but itself. A mask
        must hide the query's own group, and needs every count to be positive.
        """
        own = queries.members is not None and queries.mask is None
        selves = queries.members if queries.members is not None else np.full(len(queries), -1)
        if copies is None:
            copies = (self.counts[selves] - 1) * own
        if own:
            listed, lines = self.lists(k + 1), selves
        else:
            depth = self._deepened(k + 1)
            listed, lines = self.index.nearest(queries, depth), np.arange(len(queries))

        # Most lists run past the tie at their k-th place. The others get a longer list, and if
        # even that ends within the tie, a radius search finds the rest of it.
        asked = Asked(np.arange(len(queries)), lines, selves, copies, k)
        asked, reach = yield from self._finished(asked, listed)
        if not len(asked.queries):
            return
        if not self.counts.all():
            mask = GroupMask(np.sign(self.counts), np.ones(len(queries), np.int64), same=True)
            queries = Queries(queries.members, queries.points, mask)
        depth = min(2 * k + 30, len(self.rows) + 1)
        listed = self.index.nearest(queries[asked.queries], depth, reach)
        asked, reach = yield from self._finished(
            asked._replace(lines=np.arange(len(reach))), listed
        )
        radii = np.nextafter(self.metric.lengths(reach), np.inf)
        batches = spans(len(radii), self._most_links // len(self.rows))
        for batch in track(batches, len(batches), "Sharing ties"):
            within = self.index.list_within(queries[asked.queries[batch]], radii[batch])
            yield share(asked.part(batch), listed, self.counts, within)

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

    def _finished(
        self, asked: Asked, listed: Neighbors
    ) -> Generator[Links, None, tuple[Asked, Floats]]:
        """Yield what these lists settle. Return the other queries, and how far their ties reach."""
        reach, last = reach_of(asked, listed, self.counts), (asked.lines, -1)
        open_ended = (listed.sums[last] <= reach) & (listed.indices[last] >= 0)
        settled = asked.part(~open_ended)
        for batch in spans(len(settled.queries), _LISTED_AT_ONCE):
            yield share(settled.part(batch), listed, self.counts)
        return asked.part(open_ended), reach[open_ended]


def _ties_are_common(rows: Floats) -> bool:
    """Whether most distances among a few of the rows recur. Only speed depends on the answer."""
    few = rows[:: max(1, len(rows) // 24)]
    distances = np.concatenate([np.abs(few[:at] - row).sum(axis=1) for at, row in enumerate(few)])
    return 2 * len(np.unique(distances.round(9))) < len(distances)

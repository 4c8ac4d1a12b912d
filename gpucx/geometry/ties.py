"""The k nearest rows as voters: those tied at the k-th distance share the last places equally."""

from typing import NamedTuple

import numpy as np

from gpucx.backends.jit import inline, tight_loop
from gpucx.backends.protocol import Flags, Floats, Indices, Neighbors

TIE = 1e-11  # sums that differ by a smaller share differ only by the rounding of scaled columns


class Links(NamedTuple):
    """Some queries' voters, nearest first. Query ``queries[i]`` has ``offsets[i]:offsets[i + 1]``.

    A query's own copies are a link to itself. Its places add up to k, or to all the rows it sees.
    """

    queries: Indices
    offsets: Indices
    rows: Indices
    sums: Floats
    places: Floats  # held by all the copies of that row together

    @property
    def owners(self) -> Indices:
        """The query of each link."""
        return np.repeat(self.queries, np.diff(self.offsets))

    @property
    def farthest(self) -> Floats:
        """For each of `queries`, which must all have voters, the sum to its last."""
        return self.sums[self.offsets[1:] - 1]

    def totals(self, values: Floats) -> Floats:
        """Values of the links, added up for each of `queries`."""
        owners = np.repeat(np.arange(len(self.queries)), np.diff(self.offsets))
        return np.bincount(owners, values, len(self.queries)).astype(np.float64, copy=False)


class Asked(NamedTuple):
    """Queries that still need their voters."""

    queries: Indices
    lines: Indices  # of the lists
    selves: Indices
    copies: Indices
    k: int

    def part(self, chosen: slice | Flags) -> "Asked":
        return Asked(
            self.queries[chosen],
            self.lines[chosen],
            self.selves[chosen],
            self.copies[chosen],
            self.k,
        )


def reach_of(asked: Asked, listed: Neighbors, counts: Indices) -> Floats:
    """The greatest sum that ties with each query's k-th place: infinite if its list is short."""
    reach = np.empty(len(asked.queries))
    _find_reach(asked, listed, counts, reach)
    return reach


def share(
    asked: Asked, listed: Neighbors, counts: Indices, within: tuple[Indices, Indices] | None = None
) -> Links:
    """The links of queries whose lists outlast their ties, or else whose ties are all `within`."""
    count, (starts, found) = len(asked.queries), within or np.empty((2, 0), np.int64)
    room = count + (len(found) if within else count * listed.sums.shape[1])
    offsets, rows = np.zeros(count + 1, np.int64), np.empty(room, np.int64)
    sums, places = np.empty((2, room))
    links = Links(asked.queries, offsets, rows, sums, places)
    _share(asked, listed, counts, starts, found, np.full(len(counts) if within else 0, -1), links)
    used = slice(offsets[-1])
    return Links(asked.queries, offsets, rows[used], sums[used], places[used])


@inline
def _edge(asked: Asked, at: int, listed: Neighbors, counts: Indices) -> float:
    """The sum at a query's k-th place, or infinity if its list does not get that far."""
    line, filled, edge = asked.lines[at], asked.copies[at], 0.0
    for place, row in enumerate(listed.indices[line]):
        if filled >= asked.k or row < 0:
            break
        filled, edge = filled + counts[row], listed.sums[line, place]
    return edge if filled >= asked.k else np.inf


@tight_loop
def _find_reach(asked: Asked, listed: Neighbors, counts: Indices, reach: Floats) -> None:
    for at in range(len(reach)):
        reach[at] = _edge(asked, at, listed, counts) * (1 + TIE)


@tight_loop
def _share(
    asked: Asked,
    listed: Neighbors,
    counts: Indices,
    starts: Indices,
    within: Indices,
    taken_by: Indices,
    out: Links,
) -> None:
    size = 0
    for at, line in enumerate(asked.lines):
        edge, first = _edge(asked, at, listed, counts), size
        out.rows[size], out.sums[size], out.places[size] = asked.selves[at], 0.0, asked.copies[at]
        size += asked.copies[at] > 0
        tie = size if edge > 0 else first  # where the tied links start
        for place, row in enumerate(listed.indices[line]):
            total = listed.sums[line, place]
            if row < 0 or total > edge * (1 + TIE):
                break
            inside = total < edge * (1 - TIE)
            if counts[row] and (inside or not len(starts)):
                out.rows[size], out.sums[size], out.places[size] = row, total, counts[row]
                size += 1
                tie += inside
        if len(starts):
            for link in range(first, size):
                taken_by[out.rows[link]] = at
            for row in within[starts[at] : starts[at + 1]]:
                if taken_by[row] != at:
                    out.rows[size], out.places[size] = row, counts[row]
                    size += 1
        spare, claims = float(asked.k), 0.0
        for link in range(first, size):
            spare -= out.places[link] * (link < tie)
            claims += out.places[link] * (link >= tie)
        for link in range(tie, size):
            out.sums[link] = edge
            out.places[link] = out.places[link] * spare / claims
        out.offsets[at + 1] = size

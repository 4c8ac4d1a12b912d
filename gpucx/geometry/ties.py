"""The k nearest rows as voters: those tied at the k-th distance share the last places equally.

Rows at one distance form a *tie*, which holds a run of places. Its rows share those places' weight.
"""

from typing import NamedTuple, Self

import numpy as np

from gpucx.backends.arrays import namespace, offsets_of, to_host
from gpucx.backends.protocol import Array, Floats, Indices

TIE = 1e-11  # sums that differ by a smaller share differ only by the rounding of scaled columns


class Voters(NamedTuple):
    """Some queries' neighbours, nearest first, in arrays (q, width) on the device.

    The first column stands for a query's own copies. Spare entries have no weight.
    """

    queries: Indices  # on the host
    rows: Array
    sums: Array
    weights: Array  # of all the copies of that row together


class Links(NamedTuple):
    """`Voters` on the host, without the spare entries, for methods that follow them one by one.

    Query ``queries[i]`` has ``offsets[i]:offsets[i + 1]``. Its places add up to k, or to all the
    rows that it sees.
    """

    queries: Indices
    offsets: Indices
    rows: Indices
    sums: Floats
    places: Floats

    @classmethod
    def of(cls, voters: Voters) -> Self:
        voting = voters.weights > 0
        entries = namespace(voting).flatnonzero(voting)
        offsets = offsets_of(to_host(voting.sum(axis=1)))
        return cls(voters.queries, offsets, *(to_host(own.take(entries)) for own in voters[1:]))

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


class Shares(NamedTuple):
    """How some neighbour lists share out their places, on the device."""

    weights: Array  # (q, width)
    last_start: Array  # (q,) how many rows come before each list's last tie
    rows_listed: Array  # (q,)


def share_places(sums: Array, counts: Array, place_weights: Floats) -> Shares:
    """Share out the weights of k places along lists (q, width) of `sums` that ascend.

    An entry stands for `counts` equal rows, which may be none.
    """
    xp, width, k = namespace(sums), sums.shape[1], len(place_weights)
    starts_tie = xp.ones(sums.shape, bool)
    starts_tie[:, 1:] = sums[:, 1:] > sums[:, :-1] * (1 + TIE)
    starts, sizes, rows_listed = _ties_along(starts_tie.ravel(), counts.ravel(), width)

    total_before = xp.asarray(np.append(0, np.cumsum(place_weights)))
    row_weights = total_before.take(xp.minimum(starts + sizes, k))
    row_weights -= total_before.take(xp.minimum(starts, k))
    row_weights /= xp.maximum(sizes, 1, out=sizes)
    tie = starts_tie.cumsum().reshape(sums.shape)
    tie -= 1
    weights = row_weights.take(tie)
    weights *= counts
    return Shares(weights, starts.take(tie[:, -1]), rows_listed)


def _ties_along(starts_tie: Array, counts: Array, width: int) -> tuple[Array, Array, Array]:
    """The rows before each tie in its list, the rows in each tie, and the rows in each list.

    The lists are laid end to end, since a running sum along short rows is slow.
    """
    xp = namespace(counts)
    passed = xp.concatenate([xp.zeros(1, np.int64), counts.cumsum()])
    list_starts = passed[::width]
    firsts = xp.flatnonzero(starts_tie)
    starts = passed.take(firsts)
    sizes = xp.concatenate([starts[1:], passed[-1:]])
    sizes -= starts
    firsts //= width
    starts -= list_starts.take(firsts)
    return starts, sizes, list_starts[1:] - list_starts[:-1]

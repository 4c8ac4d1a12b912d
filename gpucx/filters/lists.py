"""One deep neighbour search that answers many shallow ones as rows are set aside."""

import numpy as np

from gpucx.backends.protocol import GroupMask, Index, Indices, Neighbors, Queries
from gpucx.filters.votes import Flags


class NeighborLists:
    """The `depth` nearest other rows to each of an index's `rows` rows."""

    def __init__(self, index: Index, rows: int, depth: int) -> None:
        self._index = index
        self._lists = index.nearest(Queries(np.arange(rows)), min(depth, rows - 1))

    def among(self, visible: Flags, members: Indices, k: int) -> Neighbors:
        """Exactly the k nearest visible rows to each member, for k up to the depth."""
        shown = visible[self._lists.indices[members]]
        chosen = members[:, None], np.argsort(~shown, axis=1, kind="stable")[:, :k]
        sums, indices = self._lists.sums[chosen], self._lists.indices[chosen]
        spent = np.flatnonzero(~visible[indices[:, -1]])
        if len(spent):
            mask = GroupMask(visible.astype(np.int64), np.ones_like(spent), same=True)
            sums[spent], indices[spent] = self._index.nearest(Queries(members[spent], mask=mask), k)
        return Neighbors(sums, indices)

    def of_subset(self, rows: Indices, k: int) -> Neighbors:
        """The self-join of these ascending rows, as if they were the whole table."""
        visible = np.zeros(len(self._lists.indices), dtype=bool)
        visible[rows] = True
        sums, indices = self.among(visible, rows, min(k, len(rows) - 1))
        return Neighbors(sums, (np.cumsum(visible) - 1)[indices])

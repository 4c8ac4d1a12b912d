"""Sum values over each row's neighbours in a relative-neighbourhood or Gabriel graph.

Such a graph can have a great many edges, so they are found a block of nodes at a time, used, and
discarded. A node stands for a set of equal rows. Those are all joined to each other, and a
duplicate blocks no edge that its first copy does not, so the result is that of the full graph.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from gpucx.backends.arrays import batch_slices
from gpucx.backends.protocol import Graph, Index
from gpucx.backends.types import Indices
from gpucx.progress import track


@dataclass(frozen=True)
class ProximityGraph:
    """The proximity graph of an index's rows."""

    index: Index
    kind: Graph
    counts: Indices  # how many equal rows each node stands for
    nodes_per_block: int = 4096  # bounds the memory in use, and changes no result

    def sum_over_neighbors(self, values: csr_array, groups: Indices | None = None) -> csr_array:
        """For each node, add up the rows of `values` of its neighbours, duplicates included.

        With `groups`, only the neighbours in the node's own group count.
        """
        nodes = np.arange(len(self.counts))
        blocks = batch_slices(len(nodes), self.nodes_per_block)
        totals = csr_array(values.shape)
        for block in track(blocks, len(blocks), "Proximity graph"):
            edges = self.index.proximity_edges(nodes[block], self.kind)
            if groups is not None:
                edges = edges[groups[edges[:, 0]] == groups[edges[:, 1]]]
            # Each edge in both directions, and a loop at each node for the row's other copies.
            sources = np.concatenate([edges[:, 0], edges[:, 1], nodes[block]])
            targets = np.concatenate([edges[:, 1], edges[:, 0], nodes[block]])
            weights = self.counts[targets] - (sources == targets)
            adjacency = csr_array((weights, (sources, targets)), shape=(len(nodes), len(nodes)))
            totals += adjacency @ values
        return totals

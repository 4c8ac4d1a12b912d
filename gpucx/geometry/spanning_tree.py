"""The exact minimum spanning tree of a set of rows, without a distance matrix.

Borůvka's algorithm starts with each row as a component of its own. In each round, components are
joined to the nearest row outside them, until one is left. Short neighbour lists supply most of
those edges, and further searches find the rest.

Edges are compared by their *sums*, which are distances before any square root is taken (see
`gpucx.backends.metrics`).
"""

from dataclasses import replace
from typing import Any

import numpy as np

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.arrays import same_kind_as
from gpucx.backends.effort import search_work, work_on
from gpucx.backends.protocol import GroupMask, Index, Neighbors, Queries
from gpucx.backends.types import Array, Floats, Indices
from gpucx.data.copies import Copies
from gpucx.data.validation import check_matrix
from gpucx.geometry.points import MetricRows, check_metric

# These affect only speed.
_INITIAL_NEIGHBORS = 8
_BOUND_SAMPLE_STEP = 16  # one row in this many searches first, to bound the others' searches


def minimum_spanning_tree(
    X: Any, *, metric: str = "euclidean", backend: BackendLike = "auto", verbose: bool = False
) -> tuple[Array, Array]:
    """The minimum spanning tree of the complete graph on the rows of X.

    Edges are ordered by (length, lower index, higher index), so the tree is unique. Duplicate rows
    are joined by edges of length 0.

    Parameters
    ----------
    X : array of shape (n, d)
    metric : {"euclidean", "sqeuclidean", "manhattan", "cosine"}
    backend : {"auto", "cpu", "cuda"} or Backend
    verbose : bool
        Show progress on a terminal.

    Returns
    -------
    edges : int64 array of shape (n - 1, 2)
        In that order, each with its lower index first.
    lengths : float64 array of shape (n - 1,)

    References
    ----------
    O. Borůvka, "O jistém problému minimálním", 1926.

    Examples
    --------
    >>> edges, lengths = minimum_spanning_tree([[0], [5], [1]])
    >>> edges.tolist(), lengths.tolist()
    ([[0, 2], [1, 2]], [1.0, 4.0])
    """
    checked_metric = check_metric(metric)
    X = check_matrix(X)

    def job(backend: Backend) -> tuple[Indices, Floats]:
        # Cosine distance needs an extra column, to give all-zero rows a direction.
        rows = MetricRows(
            backend, backend.resident(X), checked_metric, zero_row_column=checked_metric.spherical
        )
        # Duplicates would tie in every search, so the tree is built on the first of each.
        # With one label for all, rows are copies (of one *pattern*) if their values are equal.
        copies = Copies.find(rows, labels=np.zeros(len(rows), np.int64), backend=backend)
        distinct_rows = np.sort(copies.first_rows)
        index = backend.index(replace(rows, picks=distinct_rows), checked_metric)
        neighbors = index.nearest(Queries(np.arange(len(distinct_rows))), _INITIAL_NEIGHBORS)
        edges, sums = boruvka(index, neighbors)
        first_copy_of_row = copies.first_rows[copies.pattern]
        return _attach_duplicates(distinct_rows[edges], sums, first_copy_of_row)

    work = work_on(X, 2 * search_work(len(X), *X.shape))
    edges, sums = run_on(backend, job, work=work, verbose=verbose)
    return same_kind_as(edges, X), same_kind_as(checked_metric.distances(sums), X)


def _attach_duplicates(edges: Indices, sums: Floats, first_copy: Indices) -> tuple[Indices, Floats]:
    """Add an edge from each duplicate row to the lowest-numbered row at distance 0 from it.

    That is its first copy, unless the distance to a lower, different row has underflowed to 0.
    """
    duplicates = np.flatnonzero(first_copy != np.arange(len(first_copy)))
    if not len(duplicates):
        return edges, sums
    lowest_at_zero = np.arange(len(first_copy))
    np.minimum.at(lowest_at_zero, edges[sums == 0, 1], edges[sums == 0, 0])
    new_edges = np.column_stack([lowest_at_zero[first_copy[duplicates]], duplicates])
    return _sort_edges(np.vstack([edges, new_edges]), np.append(sums, np.zeros(len(duplicates))))


def _sort_edges(edges: Indices, sums: Floats) -> tuple[Indices, Floats]:
    """Sort a tree's edges by (sum, lower index, higher index)."""
    n_rows = len(edges) + 1
    order = np.lexsort((edges[:, 0] * n_rows + edges[:, 1], sums))
    return edges[order], sums[order]


def boruvka(index: Index, neighbors: Neighbors) -> tuple[Indices, Floats]:
    """The sorted edges of the minimum spanning tree of an index's rows, and their sums.

    `neighbors` has every row's nearest neighbours. Any number of them gives the same tree.
    """
    n_components = len(neighbors.sums)
    component = np.arange(n_components)
    outgoing = _OutgoingEdges(index, neighbors)
    edges = [np.empty((0, 2), np.int64)]
    sums = [np.empty(0)]
    while n_components > 1:
        rows = outgoing.shortest_by_component(component, n_components)
        targets = outgoing.targets[rows]
        from_component = component[rows]
        to_component = component[targets]
        parent = np.arange(n_components)
        parent[from_component] = to_component
        # No two edges compare as equal, so the only possible cycle is two components that choose
        # the same edge. Keep that edge once, and make the lower component the root.
        is_repeat = (parent[to_component] == from_component) & (from_component < to_component)
        parent[from_component[is_repeat]] = from_component[is_repeat]
        edges.append(np.sort(np.column_stack([rows, targets])[~is_repeat], axis=1))
        sums.append(outgoing.sums[rows[~is_repeat]])
        component = _number_trees(parent)[component]
        n_components -= len(sums[-1])
    return _sort_edges(np.concatenate(edges), np.concatenate(sums))


class _OutgoingEdges:
    """For each row, the nearest row in another component, where that is known.

    Where `targets` is -1 it is not known, and `sums` is a lower bound on the edge to it. Components
    only grow, so such a bound stays true in later rounds.
    """

    def __init__(self, index: Index, neighbors: Neighbors) -> None:
        self._index = index
        self._neighbors = neighbors
        self._list_positions = np.zeros(len(neighbors.sums), np.int64)
        self.targets = neighbors.indices[:, 0].copy()
        self.sums = neighbors.sums[:, 0].copy()

    def shortest_by_component(self, component: Indices, n_components: int) -> Indices:
        """For each component but the largest, the row where its shortest outgoing edge starts."""
        self._skip_same_component(component)
        # The largest component is the costliest to search. Without it the others still halve in
        # number each round.
        needs_edge = component != np.bincount(component).argmax()
        best_sums = np.full(n_components, np.inf)
        is_known = self.targets >= 0
        np.minimum.at(best_sums, component[is_known], self.sums[is_known])

        # In components with no known edge, search from a sample of rows first, for an upper bound.
        unbounded = np.flatnonzero(needs_edge & np.isinf(best_sums[component]))
        unbounded = unbounded[np.argsort(component[unbounded], kind="stable")]
        self._search(unbounded[::_BOUND_SAMPLE_STEP], component, best_sums)
        # Then search from every row whose lower bound does not rule it out.
        could_be_best = needs_edge & (self.targets < 0) & (self.sums <= best_sums[component])
        self._search(np.flatnonzero(could_be_best), component, best_sums)

        # Of a component's equally short edges, take the first by (lower index, higher index).
        is_shortest = (self.targets >= 0) & (self.sums == best_sums[component])
        rows = np.flatnonzero(needs_edge & is_shortest)
        targets = self.targets[rows]
        edge_keys = np.minimum(rows, targets) * len(component) + np.maximum(rows, targets)
        min_keys = np.full(n_components, np.iinfo(np.int64).max)
        np.minimum.at(min_keys, component[rows], edge_keys)
        return rows[edge_keys == min_keys[component[rows]]]

    def _skip_same_component(self, component: Indices) -> None:
        """Move each row along its neighbour list, past the rows that have joined its component."""
        rows = np.flatnonzero(self.targets >= 0)
        while len(rows):
            rows = rows[component[self.targets[rows]] == component[rows]]
            self.targets[rows] = -1
            self._list_positions[rows] += 1
            rows = rows[self._list_positions[rows] < self._neighbors.sums.shape[1]]
            self.targets[rows] = self._neighbors.indices[rows, self._list_positions[rows]]
            self.sums[rows] = self._neighbors.sums[rows, self._list_positions[rows]]
            rows = rows[self.targets[rows] >= 0]

    def _search(self, rows: Indices, component: Indices, best_sums: Floats) -> None:
        """Search from these rows as far as their components' `best_sums`, and update those."""
        if len(rows) == 0:
            return
        row_components = component[rows]
        queries = Queries(members=rows, mask=GroupMask(component, row_components, same=False))
        limits = best_sums[row_components]
        sums, targets = (array[:, 0] for array in self._index.nearest(queries, 1, limits))
        self.targets[rows] = targets
        # A row that found nothing has no edge within its limit, which gives a new lower bound.
        self.sums[rows] = np.where(targets >= 0, sums, np.nextafter(limits, np.inf))
        np.minimum.at(best_sums, row_components, sums)


def _number_trees(parent: Indices) -> Indices:
    """Number the trees of a forest from 0, and return each node's. A root is its own parent."""
    grandparent = parent[parent]
    while not np.array_equal(grandparent, parent):
        parent = grandparent
        grandparent = parent[parent]
    is_root = parent == np.arange(len(parent))
    return (np.cumsum(is_root) - 1)[parent]

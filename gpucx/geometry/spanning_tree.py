"""The exact minimum spanning tree, by Borůvka's rounds over neighbour searches."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.arrays import like
from gpucx.backends.effort import search_work, work_on
from gpucx.backends.protocol import Array, Floats, GroupMask, Index, Indices, Neighbors, Queries
from gpucx.data.copies import Copies
from gpucx.data.validation import check_matrix
from gpucx.geometry.points import MetricRows, check_metric

_LIST_DEPTH = 8
_SCOUT_SHARE = 16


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
    measure, X = check_metric(metric), check_matrix(X)

    def job(backend: Backend) -> tuple[Indices, Floats]:
        rows = MetricRows(backend, backend.resident(X), measure, spare_column=measure.spherical)
        # Copies would tie in every search, so only the first of each takes part.
        copies = Copies.of(rows, np.zeros(len(rows), np.int64), backend)
        firsts = np.sort(copies.first)
        index = backend.index(replace(rows, picks=firsts), measure)
        edges, sums = boruvka(index, index.nearest(Queries(np.arange(len(firsts))), _LIST_DEPTH))
        return _with_copies(firsts[edges], sums, copies.first[copies.pattern])

    work = work_on(X, 2 * search_work(len(X), *X.shape))
    edges, sums = run_on(backend, job, work=work, verbose=verbose)
    return like(edges, X), like(measure.distances(sums), X)


def _with_copies(edges: Indices, sums: Floats, originals: Indices) -> tuple[Indices, Floats]:
    """Join each copy to the lowest row at 0 from it: its original, unless a sum has underflowed."""
    later = np.flatnonzero(originals != np.arange(len(originals)))
    if not len(later):
        return edges, sums
    lowest = np.arange(len(originals))
    np.minimum.at(lowest, edges[sums == 0, 1], edges[sums == 0, 0])
    joins = np.column_stack([lowest[originals[later]], later])
    return _in_order(np.vstack([edges, joins]), np.append(sums, np.zeros(len(later))))


def _in_order(edges: Indices, sums: Floats) -> tuple[Indices, Floats]:
    order = np.lexsort((edges[:, 0] * (len(edges) + 1) + edges[:, 1], sums))
    return edges[order], sums[order]


def boruvka(index: Index, neighbors: Neighbors) -> tuple[Indices, Floats]:
    """The tree's edges and sums, in order, starting from any self-join of the index.

    Each round joins every component but the largest to its nearest outsider. The lists name most
    of those; a row searches again only if it might beat what its component already has.
    """
    count = len(neighbors.sums)
    outsiders = _Outsiders(index, neighbors)
    component, components = np.arange(count), count
    edges, sums = [np.empty((0, 2), np.int64)], [np.empty(0)]
    while components > 1:
        rows = outsiders.shortest_exits(component, components)
        targets = outsiders.nearest[rows]
        own, other = component[rows], component[targets]
        parent = np.arange(components)
        parent[own] = other
        # Edges are totally ordered, so the only cycle is two components choosing one edge.
        twice = (parent[other] == own) & (own < other)
        parent[own[twice]] = own[twice]
        edges.append(np.sort(np.column_stack([rows, targets])[~twice], axis=1))
        sums.append(outsiders.sums[rows[~twice]])
        component, components = _roots(parent)[component], components - len(sums[-1])
    return _in_order(np.concatenate(edges), np.concatenate(sums))


class _Outsiders:
    """Each row's nearest row in another component, as far as it is known.

    Where `nearest` is -1, `sums` is a lower bound. Components only grow, so bounds stay true.
    """

    def __init__(self, index: Index, lists: Neighbors) -> None:
        self._index, self._lists = index, lists
        self._places = np.zeros(len(lists.sums), np.int64)
        self.nearest, self.sums = lists.indices[:, 0].copy(), lists.sums[:, 0].copy()

    def shortest_exits(self, component: Indices, components: int) -> Indices:
        """The row that the shortest edge out of each component but the largest starts from."""
        self._skip_insiders(component)
        # The largest component need not look: the others still halve in number.
        seeking = component != np.bincount(component).argmax()
        best = np.full(components, np.inf)
        known = self.nearest >= 0
        np.minimum.at(best, component[known], self.sums[known])
        # If a component has no candidate edge yet, a few of its rows search first, for a bound.
        blind = np.flatnonzero(seeking & np.isinf(best[component]))
        blind = blind[np.argsort(component[blind], kind="stable")]
        self._search(blind[::_SCOUT_SHARE], component, best)
        hopeful = seeking & (self.nearest < 0) & (self.sums <= best[component])
        self._search(np.flatnonzero(hopeful), component, best)

        rows = np.flatnonzero(seeking & (self.nearest >= 0) & (self.sums == best[component]))
        targets = self.nearest[rows]
        ranks = np.minimum(rows, targets) * len(component) + np.maximum(rows, targets)
        first = np.full(components, np.iinfo(np.int64).max)
        np.minimum.at(first, component[rows], ranks)
        return rows[ranks == first[component[rows]]]

    def _skip_insiders(self, component: Indices) -> None:
        rows = np.flatnonzero(self.nearest >= 0)
        while len(rows := rows[component[self.nearest[rows]] == component[rows]]):
            self.nearest[rows] = -1
            self._places[rows] += 1
            rows = rows[self._places[rows] < self._lists.sums.shape[1]]
            self.nearest[rows] = self._lists.indices[rows, self._places[rows]]
            self.sums[rows] = self._lists.sums[rows, self._places[rows]]
            rows = rows[self.nearest[rows] >= 0]

    def _search(self, rows: Indices, component: Indices, best: Floats) -> None:
        if len(rows) == 0:
            return
        own = component[rows]
        queries = Queries(members=rows, mask=GroupMask(component, own, same=False))
        limits = best[own]
        sums, nearest = (column[:, 0] for column in self._index.nearest(queries, 1, limits))
        self.nearest[rows] = nearest
        self.sums[rows] = np.where(nearest >= 0, sums, np.nextafter(limits, np.inf))
        np.minimum.at(best, own, sums)


def _roots(parent: Indices) -> Indices:
    """Each node's tree in a forest, numbered from 0."""
    while not np.array_equal(ancestor := parent[parent], parent):
        parent = ancestor
    return (np.cumsum(parent == np.arange(len(parent))) - 1)[parent]

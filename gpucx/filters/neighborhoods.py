"""Filters whose voters are not simply the k nearest: centroid, graph and mutual neighbours."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from gpucx.backends import Backend
from gpucx.backends.arrays import spans
from gpucx.backends.protocol import Floats, Graph, Index, Indices, Neighbors, Queries
from gpucx.data.validation import check_count, check_option
from gpucx.filters.base import NoiseFilter, Sample
from gpucx.filters.votes import Ballots, Tally, Verdict, tally
from gpucx.progress import track

_ROWS_PER_EDGE_BLOCK = 4096


@dataclass(repr=False, eq=False)
class NCNEdit(NoiseFilter):
    """Editing by nearest centroid neighbours, which surround a row as well as lie near it.

    Each neighbour in turn is the row, not yet chosen, that brings the centroid of the chosen
    nearest to the row being judged.

    Parameters
    ----------
    k : int, default=3
        Neighbours that vote.
    scale, protect, backend, verbose
        See `NoiseFilter`, which also lists the attributes.

    References
    ----------
    Sánchez, Barandela, Marqués, Alejo and Badenas (2003). Analysis of new techniques to obtain
    quality training sets.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> len(NCNEdit().fit(*load_wine(return_X_y=True)).sample_indices_)
    174
    """

    k: int = 3

    def _judge(self, backend: Backend, sample: Sample) -> Verdict:
        k = min(check_count(self.k, "k"), len(sample) - 1)
        rows, everyone = sample.rows, np.arange(len(sample))
        index = backend.index(rows, "euclidean")
        taken = np.column_stack([everyone, sample.nearest(backend, 1).indices])
        total = np.zeros_like(rows)
        for step in track(range(2, k + 1), k - 1, "Centroid neighbours"):
            total += rows[taken[:, -1]]
            # A row here would put the centroid on the judged row. At most `step` are taken.
            ideal = step * rows - total
            found = index.nearest(Queries(points=ideal), step + 1).indices
            free = np.column_stack([(taken != column[:, None]).all(axis=1) for column in found.T])
            taken = np.column_stack([taken, found[everyone, free.argmax(axis=1)]])
        sums = np.column_stack([np.square(rows[other] - rows).sum(1) for other in taken.T[1:]])
        return Ballots.of(Neighbors(sums, taken[:, 1:]), sample.codes).verdict(sample.codes)


@dataclass(repr=False, eq=False)
class RNG(NoiseFilter):
    """Remove a row if another label leads among its neighbours in an exact proximity graph.

    Parameters
    ----------
    graph : {"relative", "gabriel"}, default="relative"
        Two rows are joined unless a third is nearer to both than they are to each other
        ("relative"), or lies inside the sphere that has them as its diameter ("gabriel").
    order : {1, 2}, default=1
        With 2, a row that loses is heard again, with the neighbours of each of its own-class
        neighbours added to the vote.
    scale, protect, backend, verbose
        See `NoiseFilter`, which also lists the attributes.

    References
    ----------
    Sánchez, Pla and Ferri (1997). Prototype selection for the nearest neighbour rule through
    proximity graphs.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> len(RNG().fit(*load_wine(return_X_y=True)).sample_indices_)
    171
    """

    graph: Graph = "relative"
    order: int = 1

    def _judge(self, backend: Backend, sample: Sample) -> Verdict:
        check_option(self.graph, "graph", ("relative", "gabriel"))
        check_option(self.order, "order", (1, 2))
        # Copies of a row are all joined and block nothing new, so one node can stand for them.
        first, node, copies = _distinct(np.column_stack([sample.rows, sample.codes]))
        codes, nodes = sample.codes[first], len(first)
        graph = _Graph(backend.index(sample.rows[first], "euclidean"), self.graph, copies)
        votes = graph.gather(csr_array((np.ones(nodes), codes, np.arange(nodes + 1))))
        counted = _count(votes, codes)
        verdict = Verdict(counted.outvoted, counted.doubt, counted.leader)
        if self.order == 2:
            losers = np.flatnonzero(verdict.noisy)
            appeal = _count((votes + graph.gather(votes, within=codes))[losers], codes[losers])
            verdict.revise(losers, Verdict(appeal.outvoted, appeal.doubt, appeal.leader))
        return Verdict(verdict.noisy[node], verdict.doubt[node], verdict.suggested[node])


@dataclass(repr=False, eq=False)
class TomekLinks(NoiseFilter):
    """Remove both rows of any pair with different labels in which each is the other's nearest.

    Parameters
    ----------
    scale, protect, backend, verbose
        See `NoiseFilter`, which also lists the attributes.

    References
    ----------
    Tomek (1976). Two modifications of CNN.

    Examples
    --------
    >>> X = [[0], [1], [5], [6], [10], [11]]
    >>> TomekLinks().fit(X, [0, 0, 0, 1, 1, 1]).sample_indices_.tolist()
    [0, 1, 4, 5]
    """

    def _judge(self, backend: Backend, sample: Sample) -> Verdict:
        neighbors = sample.nearest(backend, 1)
        nearest, codes = neighbors.indices[:, 0], sample.codes
        linked = (nearest[nearest] == np.arange(len(sample))) & (codes[nearest] != codes)
        return Ballots.of(neighbors, codes).verdict(codes, linked)


@dataclass(frozen=True)
class _Graph:
    """A proximity graph whose edges are used a block at a time and never stored."""

    index: Index
    kind: Graph
    copies: Indices  # rows that each node stands for

    def gather(self, values: csr_array, within: Indices | None = None) -> csr_array:
        """Sum `values` over each row's neighbours, or over those of its own group in `within`."""
        nodes = np.arange(len(self.copies))
        blocks = spans(len(nodes), _ROWS_PER_EDGE_BLOCK)
        total = csr_array(values.shape)
        for block in track(blocks, len(blocks), "Proximity graph"):
            edges = self.index.proximity_edges(nodes[block], self.kind)
            if within is not None:
                edges = edges[within[edges[:, 0]] == within[edges[:, 1]]]
            ends = np.concatenate([edges[:, 0], edges[:, 1], nodes[block]])
            others = np.concatenate([edges[:, 1], edges[:, 0], nodes[block]])
            weights = self.copies[others] - (ends == others)  # a row's copies, less itself
            total += csr_array((weights, (ends, others)), shape=(len(nodes),) * 2) @ values
        return total


def _distinct(rows: Floats) -> tuple[Indices, Indices, Indices]:
    """The first of each set of equal rows, each row's set, and each set's size."""
    whole_rows = rows.view(np.dtype((np.void, rows.strides[0]))).ravel()
    return np.unique(whole_rows, return_index=True, return_inverse=True, return_counts=True)[1:]


def _count(votes: csr_array, own: Indices) -> Tally:
    votes.sort_indices()
    return tally(votes.indptr, votes.indices, votes.data, own)

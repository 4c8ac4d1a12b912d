"""Filters whose voters are not simply the k nearest: centroid, graph and mutual neighbours."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from gpucx.backends.arrays import spans
from gpucx.backends.protocol import Graph, Index, Indices
from gpucx.data.sampling import by_first_appearance
from gpucx.data.validation import check_count, check_option
from gpucx.filters.base import NoiseFilter
from gpucx.filters.centroids import centroid_links
from gpucx.filters.votes import ROUNDING, Poll, Tally, Verdict
from gpucx.geometry.space import Space
from gpucx.geometry.ties import TIE
from gpucx.progress import track

_ROWS_PER_EDGE_BLOCK = 4096


@dataclass(repr=False, eq=False)
class NCNEdit(NoiseFilter):
    """Editing by nearest centroid neighbours, which surround a row as well as lie near it.

    Each neighbour in turn is the row, not yet chosen, that brings the centroid of the chosen
    nearest to the row being judged. Rows with the same cells share that vote.

    Parameters
    ----------
    k : int, default=3
        Neighbours that vote.
    metric, scale, protect, backend, verbose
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

    def _judge(self, space: Space) -> Verdict:
        k = min(check_count(self.k, "k"), len(space.table) - 1)
        return Poll.of(space, [centroid_links(space, k)]).verdict().at(space.pattern)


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
    metric, scale, protect, backend, verbose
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

    def _judge(self, space: Space) -> Verdict:
        check_option(self.graph, "graph", ("relative", "gabriel"))
        check_option(self.order, "order", (1, 2))
        # Copies of a row are all joined and block nothing new, so one node can stand for them.
        present = space.present
        # Tied classes are ranked by number, so number them in an order that sorting cannot change.
        (labels, first), nodes = by_first_appearance(space.labels[present]), len(present)
        index = space.backend.index(space.points.at(present), space.metric)
        graph = _Graph(index, self.graph, space.counts[present])
        votes = graph.gather(csr_array((np.ones(nodes), labels, np.arange(nodes + 1))))
        verdict = _verdict(votes, labels)
        if self.order == 2:
            losers = np.flatnonzero(verdict.noisy)
            appeal = (votes + graph.gather(votes, within=labels))[losers]
            verdict.revise(losers, _verdict(appeal, labels[losers]))
        verdict = verdict._replace(suggested=space.labels[present[first]][verdict.suggested])
        return verdict.at(np.searchsorted(present, space.pattern))


@dataclass(repr=False, eq=False)
class TomekLinks(NoiseFilter):
    """Remove both rows of any pair with different labels in which each is the other's nearest.

    Where several rows tie for nearest, a row goes if it forms such a pair with over half of them.

    Parameters
    ----------
    metric, scale, protect, backend, verbose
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

    def _judge(self, space: Space) -> Verdict:
        labels, (nearest, linked) = space.labels, np.zeros((2, len(space.labels)))
        for links in space.links(1):
            nearest[links.queries] = links.farthest
        for links in space.links(1):
            mutual = links.sums <= nearest[links.rows] * (1 + TIE)
            crossing = mutual & (labels[links.rows] != labels[links.owners])
            linked[links.queries] = links.totals(links.places * crossing)
        return Poll.of(space, space.links(1)).verdict(linked > 0.5 + ROUNDING).at(space.pattern)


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


def _verdict(votes: csr_array, own: Indices) -> Verdict:
    votes.sort_indices()
    tally = Tally.blank(own).enter(np.arange(len(own)), votes.indptr, votes.indices, votes.data)
    return Poll(tally, tally).verdict()

"""Filters in which the voters are centroid neighbours, graph neighbours or mutual neighbours.

Rows with equal values and label (a *pattern*) get the same votes. So each filter counts the votes
once for each pattern, and ``.at(...)`` copies the verdict to the rows.

A *link* joins a pattern, its *query*, to a neighbour that votes on it, and a `Poll` totals those
votes. A link's *sum* is its distance before any square root is taken.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from gpucx.backends.protocol import Graph
from gpucx.backends.types import Indices
from gpucx.data.sampling import number_by_first_appearance
from gpucx.data.validation import check_count, check_option
from gpucx.filters.base import NoiseFilter
from gpucx.filters.centroids import centroid_links
from gpucx.filters.proximity import ProximityGraph
from gpucx.filters.votes import VOTE_TOLERANCE, Poll, Tally, Verdict
from gpucx.geometry.space import Space
from gpucx.geometry.ties import largest_tied_sum


@dataclass(repr=False, eq=False)
class NCNEdit(NoiseFilter):
    """Editing by nearest centroid neighbours, which surround a row as well as lie near it.

    Neighbours are chosen one at a time. Each is the unused row that brings the neighbours' centroid
    closest to the row being judged. Rows with equal values divide that neighbour's vote.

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
    """Remove a row if its neighbours in an exact proximity graph outvote its label.

    Parameters
    ----------
    graph : {"relative", "gabriel"}, default="relative"
        Two rows are joined unless a third is nearer to both than they are to each other
        ("relative"), or lies inside the sphere that has them as its diameter ("gabriel").
    order : {1, 2}, default=1
        With 2, an outvoted row gets a second vote. That adds the neighbours of each neighbour that
        has its label.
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
        patterns = space.present
        n_nodes = len(patterns)
        # A tie between other classes goes to the lower number. So renumber the classes in the order
        # of the patterns, which does not depend on how the table is sorted.
        labels, first_of_class = number_by_first_appearance(space.labels[patterns])
        original_labels = space.labels[patterns[first_of_class]]

        index = space.backend.index(space.points.at(patterns), space.metric)
        graph = ProximityGraph(index, self.graph, space.counts[patterns])
        one_hot_labels = csr_array((np.ones(n_nodes), labels, np.arange(n_nodes + 1)))
        votes = graph.sum_over_neighbors(one_hot_labels)
        verdict = _plurality_verdict(votes, labels)
        if self.order == 2:
            outvoted = np.flatnonzero(verdict.noisy)
            # Add the votes that each neighbour with the same label received.
            second_votes = (votes + graph.sum_over_neighbors(votes, groups=labels))[outvoted]
            verdict.update(outvoted, _plurality_verdict(second_votes, labels[outvoted]))
        verdict = verdict._replace(suggested=original_labels[verdict.suggested])
        node_of_row = np.searchsorted(patterns, space.pattern)
        return verdict.at(node_of_row)


@dataclass(repr=False, eq=False)
class TomekLinks(NoiseFilter):
    """Remove both rows of any pair with different labels in which each is the other's nearest.

    Where several rows tie for nearest, a row is removed if it forms such a pair with most of them.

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
        labels = space.labels
        nearest_sums = np.zeros(len(labels))
        for links in space.links(1):
            nearest_sums[links.queries] = links.farthest_sums  # with k = 1, all of them tie

        # The share of each pattern's nearest rows with which it forms a Tomek link.
        tomek_share = np.zeros(len(labels))
        for links in space.links(1):
            is_mutual = links.sums <= largest_tied_sum(nearest_sums[links.rows])
            is_tomek_link = is_mutual & (labels[links.rows] != labels[links.query_of_link])
            tomek_share[links.queries] = links.sum_by_query(links.weights * is_tomek_link)
        noisy = tomek_share > 0.5 + VOTE_TOLERANCE
        return Poll.of(space, space.links(1)).verdict(noisy).at(space.pattern)


def _plurality_verdict(votes: csr_array, labels: Indices) -> Verdict:
    """Flag the rows whose label is outvoted in `votes`, which is (n_rows, n_classes)."""
    votes.sort_indices()
    tally = Tally.initial(labels)
    tally.add_votes(np.arange(len(labels)), votes.indptr, votes.indices, votes.data)
    return Poll(counted=tally, weighted=tally).verdict()

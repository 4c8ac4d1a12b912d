"""Clustering-based selection: drop irrelevant columns, cluster the rest, keep one of each."""

import numpy as np

from gpucx.backends import BackendLike
from gpucx.backends.arrays import require_memory, to_host
from gpucx.backends.effort import counting_work
from gpucx.backends.protocol import Backend, Floats, Indices
from gpucx.data.table import Table
from gpucx.data.validation import check_option
from gpucx.information.uncertainty import symmetric_uncertainty
from gpucx.selection.base import Ranking, Selector, descending
from gpucx.selection.binned import Binned, check_threshold


class DCBFS(Selector):
    """Discriminative clustering-based feature selection.

    Columns are cut into bins as by `MDLDiscretizer`, with a missing number at its column's median.
    A column's *relevance* is its symmetric uncertainty (SU) with the labels. The relevant columns
    are joined by a spanning tree on their SU with each other; an edge is cut if it is weaker than
    the relevance of both its ends; and the most relevant column of each cluster is kept. Columns
    are judged one or two at a time, so pure interactions such as XOR go unseen.

    Parameters
    ----------
    tree : {"split", "maximum", "minimum"}
        "maximum" links the most alike columns. "split", our formulation, then splits each cluster
        until every column that is dropped has an SU with its representative of at least its own
        relevance. "minimum" is the algorithm as printed: it links the least alike columns, so it
        removes little redundancy.
    threshold : float, optional
        Cluster the columns whose relevance exceeds this. By default, of m columns, the
        ``sqrt(m) log2(m)`` most relevant, among those with any relevance at all; with
        ``tree="split"`` that relevance must also pass a G-test at the 1% level.
    n_features_to_select : int or float, optional
        How many columns to keep, or what share of them: the representatives first, then the rest,
        each by relevance. By default, the representatives.
    backend : {"auto", "cpu", "cuda"} or Backend
    verbose : bool
        Whether to show progress.

    Attributes
    ----------
    relevance_, feature_importances_ : ndarray of shape (n_features,)
        Each column's SU with the labels, from 0 to 1.
    selected_ : ndarray of int
        The columns kept, best first.
    ranking_ : ndarray of shape (n_features,)
        Each column's place, from 1 for the best.
    clusters_ : list of ndarray
        The columns of each cluster, most relevant first. That one is its representative.
    tree_edges_ : ndarray of shape (n_edges, 2)
        The spanning tree, as pairs of columns.
    tree_weights_, tree_cut_ : ndarray of shape (n_edges,)
        Each edge's SU, and whether it was cut.
    backend_ : str

    References
    ----------
    Saranya and Deepa. Discriminative clustering based feature selection and nonparametric Bayes
    error minimization and support vector machines (SVMs).

    Examples
    --------
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    >>> selector = DCBFS().fit(np.column_stack([a, 2 * a, b, noise]), a + b > 0)
    >>> selector.get_support().tolist()
    [True, False, True, False]
    >>> sorted(cluster.tolist() for cluster in selector.clusters_)
    [[0, 1], [2]]
    """

    _takes_sparse = True

    def __init__(
        self,
        tree: str = "split",
        threshold: float | None = None,
        n_features_to_select: float | None = None,
        *,
        backend: BackendLike = "auto",
        verbose: bool = False,
    ) -> None:
        super().__init__(n_features_to_select, backend=backend, verbose=verbose)
        self.tree = tree
        self.threshold = threshold

    def _work(self, table: Table) -> float:
        columns = len(table.schema)
        clustered = _default_count(columns) if self.threshold is None else columns
        return counting_work(len(table), clustered)

    def _rank(self, backend: Backend, table: Table, wanted: int | None) -> Ranking:
        check_option(self.tree, "tree", ("split", "maximum", "minimum"))
        threshold, binned = check_threshold(self.threshold), Binned(backend, table)
        relevance, order = binned.relevance.su, descending(binned.relevance.su)
        if threshold is None:
            passing = binned.significant if self.tree == "split" else relevance > 0
            relevant = order[passing[order]][: _default_count(len(table.schema))]
        else:
            relevant = order[relevance[order] > threshold]
        nodes = relevant if len(relevant) else order[:1]

        require_memory(
            backend,
            8 * len(nodes) ** 2,
            f"Clustering {len(nodes):,} columns",
            "Raise the threshold.",
        )
        likeness = to_host(symmetric_uncertainty(backend, binned.codes(nodes)))
        self._cluster(nodes, relevance[nodes], likeness)
        self.relevance_ = relevance
        heads = np.array([cluster[0] for cluster in self.clusters_])
        return binned.ranking(heads, min(len(heads), len(relevant)))

    def _cluster(self, nodes: Indices, relevance: Floats, likeness: Floats) -> None:
        """Nodes are numbered in order of relevance, which breaks every tie."""
        edges = _prim(likeness, -1 if self.tree == "minimum" else 1)
        self.tree_edges_ = nodes[edges]
        self.tree_weights_ = likeness[edges[:, 0], edges[:, 1]]
        self.tree_cut_ = self.tree_weights_ < relevance[edges].min(axis=1)
        component = np.arange(len(nodes))
        for parent, child in edges[~self.tree_cut_]:
            component[child] = component[parent]

        clusters: dict[int, list[int]] = {}
        heads_of: dict[int, list[int]] = {}
        for node, own in enumerate(component.tolist()):
            heads = heads_of.setdefault(own, [])
            head = heads[likeness[node, heads].argmax()] if heads else node
            if not heads or (self.tree == "split" and likeness[node, head] < relevance[node]):
                heads.append(head := node)
            clusters.setdefault(head, []).append(node)
        self.clusters_ = [nodes[members] for members in clusters.values()]


def _default_count(columns: int) -> int:
    return max(1, int(np.sqrt(columns) * np.log2(columns)))


def _prim(weights: Floats, sign: int) -> Indices:
    """The (parent, child) edges of the tree with the most ``sign * weight``, grown from node 0."""
    count = len(weights)
    edges = np.empty((count - 1, 2), np.int64)
    best, parents, outside = (
        np.full(count, -np.inf),
        np.zeros(count, np.int64),
        np.ones(count, bool),
    )
    node = 0
    for edge in edges:
        best[node], outside[node] = -np.inf, False
        offers = sign * weights[node]
        better = outside & (offers > best)
        best[better], parents[better] = offers[better], node
        node = int(best.argmax())
        edge[:] = parents[node], node
    return edges

"""Clustering-based selection: drop irrelevant columns, cluster the rest, keep one of each."""

from numbers import Real

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from gpucx.backends import BackendLike
from gpucx.backends.arrays import require_memory, to_host
from gpucx.backends.protocol import Backend, Floats, Indices
from gpucx.data.validation import check_option
from gpucx.information.discretization import assign_bins, find_cuts
from gpucx.information.uncertainty import entropies, symmetric_uncertainty
from gpucx.selection.base import Ranking, Selector, Table, descending

_SIGNIFICANCE = 0.01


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

    _nominal, _scale = "codes", None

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
        columns = table.n_features
        clustered = _default_count(columns) if self.threshold is None else columns
        return len(table.rows) * (columns + clustered**2 / 2)

    def _rank(self, backend: Backend, table: Table, wanted: int | None) -> Ranking:
        check_option(self.tree, "tree", ("split", "maximum", "minimum"))
        threshold = self.threshold
        if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise ValueError(f"threshold must be an SU from 0 to 1, or None, not {threshold!r}.")

        relevance, significant, place, bins = _relevance(backend, table)
        order = descending(relevance)
        if threshold is None:
            passing = significant if self.tree == "split" else relevance > 0
            relevant = order[passing[order]][: _default_count(table.n_features)]
        else:
            relevant = order[relevance[order] > threshold]
        nodes = relevant if len(relevant) else order[:1]

        require_memory(
            backend,
            8 * len(nodes) ** 2,
            f"Clustering {len(nodes):,} columns",
            "Raise the threshold.",
        )
        likeness = to_host(symmetric_uncertainty(backend, bins.take(place[nodes], axis=1)))
        self._cluster(nodes, relevance[nodes], likeness)
        self.relevance_ = relevance
        heads = np.array([cluster[0] for cluster in self.clusters_])
        order = np.concatenate([heads, order[~np.isin(order, heads)]])
        return Ranking(relevance, order, min(len(heads), len(relevant)))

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


def _relevance(backend: Backend, table: Table) -> tuple[Floats, NDArray, Indices, NDArray]:
    """Each column's SU with the labels, whether it is significant, and its place in the bins."""
    cuts = find_cuts(table.rows, table.labels, table.categories, backend.threads)
    counts = np.array([len(own) for own in cuts])
    # Every column without a cut is the same single bin, so the first stands for them all.
    _, columns, place = np.unique(
        np.where(counts > 0, np.arange(len(cuts)), -1), return_index=True, return_inverse=True
    )
    bins = assign_bins(table.rows, columns, cuts, backend.threads)
    labels = table.labels.astype(np.int32)[:, None]
    relevance = to_host(symmetric_uncertainty(backend, bins, labels))[place, 0]

    shared_bits = relevance * (entropies(bins)[place] + entropies(labels)) / 2
    g_statistic = 2 * len(labels) * np.log(2) * shared_bits
    chance = chdtrc(np.maximum(counts, 1) * table.labels.max(), g_statistic)
    return relevance, chance <= _SIGNIFICANCE, place, bins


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

"""DCBFS, which drops irrelevant columns, clusters the rest, and keeps one from each cluster."""

import numpy as np

from gpucx.backends import BackendLike
from gpucx.backends.arrays import to_host
from gpucx.backends.effort import counting_work
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Floats, Indices
from gpucx.data.table import Table
from gpucx.data.validation import check_option
from gpucx.information.uncertainty import symmetric_uncertainty
from gpucx.selection.base import Ranking, Selector
from gpucx.selection.binned import BinnedTable, check_threshold


class DCBFS(Selector):
    """Discriminative clustering-based feature selection.

    Columns are discretised as by `MDLDiscretizer`, after missing numbers are filled with their
    column's median. A column's *relevance* is its symmetric uncertainty (SU) with the labels. The
    relevant columns are joined by a spanning tree, weighted by their SU with each other. An edge is
    cut if its SU is below the relevance of both its ends, and the pieces are the clusters. The most
    relevant column of each cluster, its *representative*, is kept.

    Columns are scored singly and in pairs, so pure interactions such as XOR are missed.

    Parameters
    ----------
    tree : {"split", "maximum", "minimum"}, default="split"
        "maximum" is the maximum spanning tree, which links the most similar columns. "split", our
        formulation, starts from the same tree, then splits each cluster until every dropped column
        has an SU with its representative of at least its own relevance. "minimum" is the algorithm
        as published: it links the least similar columns, so it removes little redundancy.
    threshold : float, optional
        Cluster the columns whose relevance exceeds this value, from 0 to 1. By default, of m
        columns, cluster at most the ``sqrt(m) log2(m)`` most relevant. Their relevance must be
        positive, and with ``tree="split"`` it must also pass a G-test at the 1% level.
    n_features_to_select : int or float, optional
        The number of columns to keep, or a fraction of them. The representatives come first and
        then the other columns, each group in order of relevance. By default, the representatives.
    backend : {"auto", "cpu", "cuda"} or Backend, default="auto"
        Where to compute.
    verbose : bool, default=False
        Whether to show progress.

    Attributes
    ----------
    relevance_, feature_importances_ : ndarray of shape (n_features,)
        Each column's SU with the labels, from 0 to 1.
    selected_ : ndarray of int
        The indices of the selected columns, best first.
    ranking_ : ndarray of shape (n_features,)
        Each column's rank; 1 is the best.
    clusters_ : list of ndarray
        The columns of each cluster, most relevant first. The first is its representative.
    tree_edges_ : ndarray of shape (n_edges, 2)
        The spanning tree, as pairs of columns.
    tree_weights_, tree_cut_ : ndarray of shape (n_edges,)
        Each edge's SU, and whether it was cut.
    backend_ : str
        The name of the backend that `fit` used.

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

    _supports_sparse = True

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

    def _estimate_work(self, table: Table) -> float:
        n_columns = len(table.schema)
        n_clustered = _default_max_columns(n_columns) if self.threshold is None else n_columns
        return counting_work(len(table), n_clustered)

    def _rank(self, backend: Backend, table: Table, n_requested: int | None) -> Ranking:
        check_option(self.tree, "tree", ("split", "maximum", "minimum"))
        check_threshold(self.threshold)
        binned = BinnedTable(backend, table, self._settings)
        if self.threshold is None:
            # Splitting would give each column of noise its own cluster, so it needs the G-test,
            # which a threshold of None asks for.
            relevant = binned.relevant_columns(threshold=None if self.tree == "split" else 0)
            relevant = relevant[: _default_max_columns(len(table.schema))]
        else:
            relevant = binned.relevant_columns(self.threshold)
        columns = relevant if len(relevant) else binned.by_relevance[:1]

        what = f"Clustering {len(columns):,} columns"
        backend.require_memory(8 * len(columns) ** 2, what, "Raise the threshold.")
        pairwise_su = to_host(symmetric_uncertainty(backend, binned.codes(columns)))
        self._fit_clusters(columns, binned.relevance.su[columns], pairwise_su)
        self.relevance_ = binned.relevance.su
        representatives = np.array([cluster[0] for cluster in self.clusters_])
        return binned.ranking(representatives, len(representatives) if len(relevant) else 0)

    def _fit_clusters(self, columns: Indices, relevance: Floats, pairwise_su: Floats) -> None:
        """Set `clusters_` and the `tree_*` attributes.

        Node i of the tree is ``columns[i]``. These are sorted by relevance, which decides all ties.
        """
        edges = _spanning_tree(pairwise_su, maximize=self.tree != "minimum")
        self.tree_edges_ = columns[edges]
        self.tree_weights_ = pairwise_su[edges[:, 0], edges[:, 1]]
        self.tree_cut_ = self.tree_weights_ < relevance[edges].min(axis=1)
        # A parent enters the tree before its children, so one pass labels the components.
        components = np.arange(len(columns))
        for parent, child in edges[~self.tree_cut_]:
            components[child] = components[parent]
        clusters = _form_clusters(components, relevance, pairwise_su, split=self.tree == "split")
        self.clusters_ = [columns[nodes] for nodes in clusters]


def _default_max_columns(n_columns: int) -> int:
    """How many columns are clustered, at most, when no threshold is given."""
    return max(1, int(np.sqrt(n_columns) * np.log2(n_columns)))


def _spanning_tree(weights: Floats, *, maximize: bool) -> Indices:
    """The (parent, child) edges of a spanning tree, in the order Prim's algorithm adds them."""
    n_nodes = len(weights)
    sign = 1 if maximize else -1
    edges = np.empty((n_nodes - 1, 2), np.int64)
    is_outside = np.ones(n_nodes, bool)
    # For each node outside the tree, its best edge into the tree.
    best_weights = np.full(n_nodes, -np.inf)
    parents = np.zeros(n_nodes, np.int64)
    node = 0
    for edge in edges:
        is_outside[node] = False
        best_weights[node] = -np.inf
        new_weights = sign * weights[node]
        improved = is_outside & (new_weights > best_weights)
        best_weights[improved] = new_weights[improved]
        parents[improved] = node
        node = int(best_weights.argmax())
        edge[:] = parents[node], node
    return edges


def _form_clusters(
    components: Indices, relevance: Floats, pairwise_su: Floats, *, split: bool
) -> list[list[int]]:
    """The nodes of each cluster, with its representative first.

    In order of relevance, each node joins the most similar representative in its component. With
    `split`, a node starts a new cluster instead if their SU is below the node's relevance.
    """
    clusters: dict[int, list[int]] = {}  # by representative
    component_representatives: dict[int, list[int]] = {}
    for node, component in enumerate(components.tolist()):
        representatives = component_representatives.setdefault(component, [])
        if representatives:
            most_similar = representatives[pairwise_su[node, representatives].argmax()]
            if not split or pairwise_su[node, most_similar] >= relevance[node]:
                clusters[most_similar].append(node)
                continue
        representatives.append(node)
        clusters[node] = [node]
    return list(clusters.values())

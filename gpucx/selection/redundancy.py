"""MRMR, FCBF and CFS, which look for columns that are relevant but not redundant.

All three discretise the columns and take as *candidates* those that are relevant to the labels.
They differ in how they search the candidates. SU stands for symmetric uncertainty.
"""

import heapq
from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from gpucx.backends import BackendLike
from gpucx.backends.arrays import ceil_div
from gpucx.backends.effort import counting_work
from gpucx.backends.protocol import Backend
from gpucx.backends.threads import check_cancelled
from gpucx.backends.types import Floats, Indices
from gpucx.data.table import Table
from gpucx.data.validation import check_count, check_option
from gpucx.progress import track
from gpucx.selection.base import Ranking, Selector
from gpucx.selection.binned import BinnedTable, Redundancy, check_threshold

_TYPICAL_CANDIDATE_COUNT = 500  # assumed when choosing a backend, before the true count is known


class RedundancySelector(Selector):
    """The base class of selectors that discretise the columns, then search the relevant ones."""

    _supports_sparse = True

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        threshold: float | None = None,
        backend: BackendLike = "auto",
        verbose: bool = False,
    ) -> None:
        super().__init__(n_features_to_select, backend=backend, verbose=verbose)
        self.threshold = threshold

    @abstractmethod
    def _search(
        self, binned: BinnedTable, candidates: Indices, n_requested: int | None
    ) -> list[int]:
        """The selected candidates, best first, as indices into `candidates`.

        `candidates` is not empty, and lists the most relevant column first.
        """

    def _estimate_work(self, table: Table) -> float:
        return counting_work(len(table), min(table.n_columns, _TYPICAL_CANDIDATE_COUNT))

    def _rank(self, backend: Backend, table: Table, n_requested: int | None) -> Ranking:
        check_threshold(self.threshold)
        binned = BinnedTable(backend, table, self._settings)
        self.relevance_ = binned.relevance.su
        candidates = binned.relevant_columns(self.threshold)
        selected = self._search(binned, candidates, n_requested) if len(candidates) else []
        return binned.ranking(candidates[selected], len(selected))


class MRMR(RedundancySelector):
    """Minimum redundancy, maximum relevance (mRMR) forward selection.

    A column's *relevance* is its mutual information with the labels, and its *redundancy* is its
    mean mutual information with the columns already selected. Each step adds the column with the
    best score from the two. Columns are discretised as in `DCBFS`.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        The number of columns to keep, or a fraction of them. The method has no stopping rule, so
        the default is ours: half of the columns that pass `threshold`, at most 50, skipping exact
        copies of a selected column. With a number given, copies are not skipped, as in the paper.
    scheme : {"difference", "quotient"}, default="difference"
        Whether the score is relevance minus redundancy (MID), or relevance divided by it (MIQ).
    threshold : float, optional
        Consider only the columns whose symmetric uncertainty (SU) with the labels exceeds this
        value, from 0 to 1. By default, those that pass a G-test at the 1% level. The other columns
        rank last.
    backend : {"auto", "cpu", "cuda"} or Backend, default="auto"
        Where to compute.
    verbose : bool, default=False
        Whether to show progress.

    Attributes
    ----------
    relevance_, feature_importances_ : ndarray of shape (n_features,)
        Each column's SU with the labels, from 0 to 1.
    selected_ : ndarray of int
        The indices of the selected columns, in the order in which they were added.
    ranking_ : ndarray of shape (n_features,)
        Each column's rank; 1 is the best. Columns that the search did not add follow those that it
        did, in order of their SU with the labels.
    backend_ : str
        The name of the backend that `fit` used.

    References
    ----------
    Peng, Long and Ding (2005). Feature selection based on mutual information: criteria of
    max-dependency, max-relevance, and min-redundancy.

    Examples
    --------
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    >>> MRMR(2).fit(np.column_stack([a, 2 * a, b, noise]), a + b > 0).get_support().tolist()
    [True, False, True, False]
    """

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        scheme: str = "difference",
        threshold: float | None = None,
        backend: BackendLike = "auto",
        verbose: bool = False,
    ) -> None:
        super().__init__(
            n_features_to_select, threshold=threshold, backend=backend, verbose=verbose
        )
        self.scheme = scheme

    def _rank(self, backend: Backend, table: Table, n_requested: int | None) -> Ranking:
        check_option(self.scheme, "scheme", ("difference", "quotient"))
        return super()._rank(backend, table, n_requested)

    def _search(
        self, binned: BinnedTable, candidates: Indices, n_requested: int | None
    ) -> list[int]:
        relevance = binned.relevance.mutual_information[candidates]
        redundancy = Redundancy(binned, candidates)
        default_count = min(ceil_div(len(candidates), 2), self._settings.max_default_mrmr_columns)
        selected = [int(relevance.argmax())]
        is_available = np.ones(len(candidates), bool)
        redundancy_sums = np.zeros(len(candidates))
        steps = range(1, n_requested or default_count)
        for _ in track(steps, len(steps), "Selecting"):
            latest = selected[-1]
            is_available[latest] = False
            if n_requested is None:
                # Skip copies. A mean over many selected columns hardly penalises a copy of one.
                is_available &= redundancy.su(latest) < 1
            if not is_available.any():
                break
            redundancy_sums += redundancy.mutual_information(latest)
            mean_redundancy = redundancy_sums / len(selected)
            mean_redundancy = np.maximum(mean_redundancy, self._settings.min_redundancy)
            if self.scheme == "difference":
                scores = relevance - mean_redundancy
            else:
                scores = relevance / mean_redundancy
            selected.append(int(np.where(is_available, scores, -np.inf).argmax()))
        return selected


class FCBF(RedundancySelector):
    """Fast correlation-based filter: keep a column unless a more relevant one makes it redundant.

    Columns are visited in order of their symmetric uncertainty (SU) with the labels. Each column
    that is kept removes the later ones whose SU with it is at least their SU with the labels.
    Columns are discretised as in `DCBFS`.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        The number of columns to keep, or a fraction of them. Those that the filter keeps come
        first, and then the rest by their SU with the labels. By default, those that it keeps.
    threshold, backend, verbose
        As in `MRMR`. ``threshold=0`` is the paper's default.

    Attributes
    ----------
    relevance_, feature_importances_, selected_, ranking_, backend_
        As in `MRMR`.

    References
    ----------
    Yu and Liu (2003). Feature selection for high-dimensional data: a fast correlation-based filter
    solution.

    Examples
    --------
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    >>> FCBF().fit(np.column_stack([a, 2 * a, b, noise]), a + b > 0).get_support().tolist()
    [True, False, True, False]
    """

    def _search(
        self, binned: BinnedTable, candidates: Indices, n_requested: int | None
    ) -> list[int]:
        relevance = binned.relevance.su[candidates]
        redundancy = Redundancy(binned, candidates)
        n_candidates = len(candidates)
        selected = []
        is_available = np.ones(n_candidates, bool)
        for candidate in track(range(n_candidates), n_candidates, "Selecting", even=False):
            if is_available[candidate]:
                selected.append(candidate)
                is_available &= redundancy.su(candidate) < relevance
        return selected


class CFS(RedundancySelector):
    """Correlation-based feature selection: search for the subset with the highest merit.

    The *merit* of k columns is the sum of their symmetric uncertainties (SU) with the labels,
    divided by ``sqrt(k + 2 s)``, where s is the sum of the SU of all their pairs. The search is
    best-first and forward, from the empty set, and skips exact copies of a column already added.
    Columns are discretised as in `DCBFS`. Hall's optional last step, which adds "locally
    predictive" columns, is not applied.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        The number of columns to keep, or a fraction of them. The best subset comes first, in the
        order in which its columns were added, and then the rest by their SU with the labels. By
        default, the best subset.
    patience : int, default=5
        Stop after expanding this many subsets in a row without finding a better one.
    threshold, backend, verbose
        As in `MRMR`.

    Attributes
    ----------
    merit_ : float
        The merit of the best subset.
    relevance_, feature_importances_, selected_, ranking_, backend_
        As in `MRMR`.

    References
    ----------
    Hall (2000). Correlation-based feature selection for discrete and numeric class machine
    learning.

    Examples
    --------
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    >>> CFS().fit(np.column_stack([a, 2 * a, b, noise]), a + b > 0).get_support().tolist()
    [True, False, True, False]
    """

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        patience: int = 5,
        threshold: float | None = None,
        backend: BackendLike = "auto",
        verbose: bool = False,
    ) -> None:
        super().__init__(
            n_features_to_select, threshold=threshold, backend=backend, verbose=verbose
        )
        self.patience = patience

    def _rank(self, backend: Backend, table: Table, n_requested: int | None) -> Ranking:
        check_count(self.patience, "patience")
        self.merit_ = 0.0
        return super()._rank(backend, table, n_requested)

    def _search(
        self, binned: BinnedTable, candidates: Indices, n_requested: int | None
    ) -> list[int]:
        redundancy = Redundancy(binned, candidates)
        frontier = _Frontier(binned.relevance.su[candidates], self._settings.score_decimals)
        frontier.expand([], np.zeros(len(candidates)))
        best_subset: list[int] = []
        n_without_improvement = 0
        while n_without_improvement < self.patience:
            check_cancelled()
            best_unvisited = frontier.pop()
            if best_unvisited is None:
                break
            merit, subset, parent_su_sums = best_unvisited
            if merit > self.merit_:
                self.merit_ = merit
                best_subset = subset
                n_without_improvement = 0
            else:
                n_without_improvement += 1
            latest = subset[-1]
            su = redundancy.su(latest)
            # An exact copy (SU of 1) adds no information, yet it can raise the merit.
            frontier.excluded |= set(np.flatnonzero(su == 1).tolist()) - {latest}
            frontier.expand(subset, parent_su_sums + su)
        return best_subset


class _ExpandedSubset(NamedTuple):
    """A subset that CFS has visited. Its *children* are the subsets with one more candidate."""

    subset: list[int]
    su_sums: Floats  # for each candidate, the sum of its SU with the members of the subset
    child_merits: Floats  # for each candidate; -inf for a member, or once the child is popped


class _Frontier:
    """The priority queue of CFS's best-first search: the unvisited children of visited subsets.

    The heap holds only the best remaining child of each visited subset, which keeps it small.
    """

    def __init__(self, relevance: Floats, merit_decimals: int) -> None:
        self._relevance = relevance
        self._merit_decimals = merit_decimals
        self._expanded: list[_ExpandedSubset] = []
        self._heap: list[tuple[float, int, int]] = []  # (-merit, index in _expanded, candidate)
        self._visited: set[frozenset[int]] = set()
        self.excluded: set[int] = set()  # candidates that may no longer be added to a subset

    def expand(self, subset: list[int], su_sums: Floats) -> None:
        """Queue the children of `subset`. `su_sums` has each candidate's total SU with it."""
        # The merit divides by sqrt(k + 2 s), for k columns whose pairs have a total SU of s. A
        # column's SU with itself is 1, so the members' sums add up to the subset's own k + 2 s.
        denominators = np.sqrt(su_sums[subset].sum() + 1 + 2 * su_sums)
        numerators = self._relevance[subset].sum() + self._relevance
        merits = (numerators / denominators).round(self._merit_decimals)
        merits[subset] = -np.inf
        self._expanded.append(_ExpandedSubset(subset, su_sums, merits))
        self._push_best_child(len(self._expanded) - 1)

    def pop(self) -> tuple[float, list[int], Floats] | None:
        """The best unvisited subset's merit, its members and its parent's `su_sums`, if any."""
        while self._heap:
            negative_merit, parent_index, candidate = heapq.heappop(self._heap)
            parent = self._expanded[parent_index]
            parent.child_merits[candidate] = -np.inf
            self._push_best_child(parent_index)
            child = [*parent.subset, candidate]
            members = frozenset(child)
            if candidate not in self.excluded and members not in self._visited:
                self._visited.add(members)
                return -negative_merit, child, parent.su_sums
        return None

    def _push_best_child(self, parent_index: int) -> None:
        merits = self._expanded[parent_index].child_merits
        best = int(merits.argmax())
        if merits[best] > -np.inf:
            heapq.heappush(self._heap, (-float(merits[best]), parent_index, best))

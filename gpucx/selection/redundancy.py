"""MRMR, FCBF and CFS: three searches for columns that are relevant and do not repeat each other."""

import heapq
from abc import abstractmethod

import numpy as np

from gpucx.backends import BackendLike
from gpucx.backends.arrays import ceil_div
from gpucx.backends.effort import counting_work
from gpucx.backends.protocol import Backend, Floats, Indices
from gpucx.backends.threads import check_cancelled
from gpucx.data.table import Table
from gpucx.data.validation import check_count, check_option
from gpucx.progress import track
from gpucx.selection.base import Ranking, Selector, descending
from gpucx.selection.binned import Binned, Redundancy, check_threshold

_USUAL_CANDIDATES = 500  # for the estimate of the work
_MOST_BY_DEFAULT = 50


class RedundancySelector(Selector):
    """Bins the columns, and searches among the relevant ones."""

    _takes_sparse = True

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
    def _search(self, binned: Binned, candidates: Indices, wanted: int | None) -> list[int]:
        """The places of the chosen candidates, best first. Candidates come by relevance."""

    def _work(self, table: Table) -> float:
        return counting_work(len(table), min(table.width, _USUAL_CANDIDATES))

    def _rank(self, backend: Backend, table: Table, wanted: int | None) -> Ranking:
        threshold, binned = check_threshold(self.threshold), Binned(backend, table)
        self.relevance_ = relevance = binned.relevance.su
        passing = binned.significant if threshold is None else relevance > threshold
        order = descending(relevance)
        candidates = order[passing[order]]
        chosen = self._search(binned, candidates, wanted) if len(candidates) else []
        return binned.ranking(candidates[chosen], len(chosen))


class MRMR(RedundancySelector):
    """Minimum redundancy, maximum relevance: add the column that tells the most that is new.

    Each step takes the column whose mutual information with the labels most exceeds its mean
    mutual information with those already taken. Columns are binned as in `DCBFS`.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        How many columns to keep, or what share of them. The method has no rule for that, so the
        default is ours: half of the columns considered, at most 50, and no copy of one taken.
    scheme : {"difference", "quotient"}
        Whether redundancy is subtracted from relevance (MID), or divides it (MIQ).
    threshold : float, optional
        Consider the columns whose symmetric uncertainty (SU) with the labels exceeds this. By
        default, those that pass a G-test at the 1% level. The others rank last.
    backend : {"auto", "cpu", "cuda"} or Backend
    verbose : bool
        Whether to show progress.

    Attributes
    ----------
    relevance_, feature_importances_ : ndarray of shape (n_features,)
        Each column's SU with the labels, from 0 to 1.
    selected_ : ndarray of int
        The columns kept, in the order in which they were taken.
    ranking_ : ndarray of shape (n_features,)
        Each column's place, from 1: those taken, and then the rest by relevance.
    backend_ : str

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

    def _rank(self, backend: Backend, table: Table, wanted: int | None) -> Ranking:
        check_option(self.scheme, "scheme", ("difference", "quotient"))
        return super()._rank(backend, table, wanted)

    def _search(self, binned: Binned, candidates: Indices, wanted: int | None) -> list[int]:
        relevance, shared = binned.relevance.information[candidates], Redundancy(binned, candidates)
        chosen, total = [int(relevance.argmax())], np.zeros(len(candidates))
        left = np.ones(len(candidates), bool)
        steps = range(1, wanted or min(ceil_div(len(candidates), 2), _MOST_BY_DEFAULT))
        for taken in track(steps, len(steps), "Selecting"):
            left[chosen[-1]] = False
            if not wanted:  # a mean over many columns would hide that one of them is a copy
                left &= shared.uncertainty(chosen[-1]) < 1
            if not left.any():
                break
            total += shared.information(chosen[-1])
            mean = np.maximum(total / taken, 1e-9)
            scores = relevance - mean if self.scheme == "difference" else relevance / mean
            chosen.append(int(np.where(left, scores, -np.inf).argmax()))
        return chosen


class FCBF(RedundancySelector):
    """Fast correlation-based filter: keep a column unless a better one explains it.

    Columns are visited by their symmetric uncertainty (SU) with the labels. Each that is kept drops
    the later ones whose SU with it is at least their SU with the labels. Columns are binned as in
    `DCBFS`.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        How many columns to keep, or what share of them: those that the filter keeps first, and then
        the rest by relevance. By default, those that it keeps.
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

    def _search(self, binned: Binned, candidates: Indices, wanted: int | None) -> list[int]:
        relevance, shared = binned.relevance.su[candidates], Redundancy(binned, candidates)
        chosen, alive = [], np.ones(len(candidates), bool)
        for place in track(range(len(alive)), len(alive), "Selecting", even=False):
            if alive[place]:
                chosen.append(place)
                alive &= shared.uncertainty(place) < relevance
        return chosen


class CFS(RedundancySelector):
    """Correlation-based feature selection: search for the subset of greatest merit.

    The merit of k columns is the sum of their symmetric uncertainties (SU) with the labels, over
    ``sqrt(k + 2 s)``, where s sums the SU of their pairs. The search is forward and best first.
    Columns are binned as in `DCBFS`. No "locally predictive" columns are added afterwards.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        How many columns to keep, or what share of them: the subset first, in the order in which it
        grew, and then the rest by relevance. By default, the subset.
    patience : int, default=5
        Stop after expanding this many subsets in a row without finding a better one.
    threshold, backend, verbose
        As in `MRMR`.

    Attributes
    ----------
    merit_ : float
        That of the subset.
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

    def _rank(self, backend: Backend, table: Table, wanted: int | None) -> Ranking:
        check_count(self.patience, "patience")
        self.merit_ = 0.0
        return super()._rank(backend, table, wanted)

    def _search(self, binned: Binned, candidates: Indices, wanted: int | None) -> list[int]:
        relevance, shared = binned.relevance.su[candidates], Redundancy(binned, candidates)
        frontier, stale = _Frontier(relevance), 0
        best: list[int] = []
        frontier.expand([], np.zeros(len(candidates)))
        while stale < self.patience and (found := frontier.pop()):
            check_cancelled()
            merit, subset, totals = found
            stale = 0 if merit > self.merit_ else stale + 1
            if not stale:
                self.merit_, best = merit, subset
            uncertainty = shared.uncertainty(subset[-1])
            # The merit would rise with a copy, which only counts one column twice.
            frontier.copies |= set(np.flatnonzero(uncertainty > 1 - 1e-12).tolist()) - {subset[-1]}
            frontier.expand(subset, totals + uncertainty)
        return best


class _Frontier:
    """The subsets that a best-first search may expand next: each expanded one, plus any column."""

    def __init__(self, relevance: Floats) -> None:
        self._relevance = relevance
        self._expanded: list[tuple[list[int], Floats, Floats]] = []
        self._heap: list[tuple[float, int, int]] = []  # for each of those, its best child left
        self._seen: set[frozenset[int]] = set()
        self.copies: set[int] = set()  # columns that repeat one already taken, and are passed over

    def expand(self, subset: list[int], totals: Floats) -> None:
        """`totals` sums each column's SU with those of the subset, whose own is 1."""
        spread = totals[subset].sum() + 1 + 2 * totals
        merits = ((self._relevance[subset].sum() + self._relevance) / np.sqrt(spread)).round(12)
        merits[subset] = -np.inf
        self._expanded.append((subset, totals, merits))
        self._offer(len(self._expanded) - 1)

    def pop(self) -> tuple[float, list[int], Floats] | None:
        """The best subset not yet seen: its merit, its columns, and its parent's totals."""
        while self._heap:
            loss, parent, column = heapq.heappop(self._heap)
            subset, totals, merits = self._expanded[parent]
            merits[column] = -np.inf
            self._offer(parent)
            child = frozenset([*subset, column])
            if column not in self.copies and child not in self._seen:
                self._seen.add(child)
                return -loss, [*subset, column], totals
        return None

    def _offer(self, parent: int) -> None:
        merits = self._expanded[parent][2]
        if merits.max() > -np.inf:
            heapq.heappush(self._heap, (-float(merits.max()), parent, int(merits.argmax())))

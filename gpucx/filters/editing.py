"""Wilson's editing rule and its variants: a row is judged by its k nearest neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gpucx.backends.protocol import Flags
from gpucx.data.table import Table
from gpucx.data.validation import check_count, check_option
from gpucx.filters.base import NoiseFilter, check_share
from gpucx.filters.votes import ROUNDING, Poll, Verdict
from gpucx.geometry.space import Space
from gpucx.geometry.ties import Links


@dataclass(repr=False, eq=False)
class ENN(NoiseFilter):
    """Edited nearest neighbours: remove a row if another label leads among its k nearest.

    Parameters
    ----------
    k : int, default=3
        Neighbours that vote.
    metric, scale, protect, backend, verbose
        See `NoiseFilter`, which also lists the attributes.

    References
    ----------
    Wilson (1972). Asymptotic properties of nearest neighbor rules using edited data.

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [10], [11], [12]]
    >>> enn = ENN().fit(X, ["a", "a", "b", "a", "b", "b", "b"])
    >>> enn.sample_indices_.tolist(), enn.suggested_labels_[2]
    ([0, 1, 3, 4, 5, 6], 'a')
    """

    k: int = 3

    def _judge(self, space: Space) -> Verdict:
        return Poll.of(space, space.links(check_count(self.k, "k"))).verdict().at(space.pattern)


@dataclass(repr=False, eq=False)
class RENN(NoiseFilter):
    """Repeated ENN: edit the survivors again until a pass removes nothing.

    Parameters
    ----------
    k : int, default=3
        Neighbours that vote.
    metric, scale, protect, backend, verbose
        See `NoiseFilter`, which also lists the attributes.

    References
    ----------
    Tomek (1976). An experiment with the edited nearest-neighbor rule.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> len(RENN().fit(*load_wine(return_X_y=True)).sample_indices_)
    172
    """

    k: int = 3

    def _judge(self, space: Space) -> Verdict:
        k, editable = check_count(self.k, "k"), self._editable(space.table)[space.labels]
        space.pool.lists(2 * k + 4)  # deep enough to outlast most removals
        verdict, pool, stale = Verdict.blank(space.labels), space.pool, space.present
        reach = np.zeros(len(space.labels))

        def voters() -> Iterator[Links]:
            for links in pool.member_links(stale, k):
                reach[links.queries] = links.farthest
                yield links

        while len(stale) and pool.counts.sum() > 1:
            verdict.revise(stale, Poll.of(space, voters()).verdict().at(stale))
            removed = verdict.noisy & editable & (pool.counts > 0)
            pool = pool.among(pool.counts * ~removed)
            # Only a row that lost a voter can be judged differently.
            stale = pool.reaching(removed, reach)
        return verdict.at(space.pattern)


@dataclass(repr=False, eq=False)
class AllKNN(NoiseFilter):
    """Remove a row if ENN would with any of 1, 2, ..., k neighbours, each on the full table.

    Parameters
    ----------
    k : int, default=3
        The most neighbours that vote.
    metric, scale, protect, backend, verbose
        See `NoiseFilter`, which also lists the attributes.

    References
    ----------
    Tomek (1976). An experiment with the edited nearest-neighbor rule.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> len(AllKNN().fit(*load_wine(return_X_y=True)).sample_indices_)
    169
    """

    k: int = 3

    def _judge(self, space: Space) -> Verdict:
        k = min(check_count(self.k, "k"), len(space.table) - 1)
        verdict = Poll.of(space, space.links(k)).verdict()
        for fewer in range(k - 1, 0, -1):
            kept = np.flatnonzero(~verdict.noisy & (space.counts > 0))
            votes = Poll.of(space, space.pool.member_links(kept, fewer)).counted
            newly = votes.outvoted
            verdict.noisy[newly], verdict.suggested[newly] = True, votes.leader[newly]
        return verdict.at(space.pattern)


@dataclass(repr=False, eq=False)
class MENN(NoiseFilter):
    """Modified ENN: remove a row if any row as near as its k-th nearest has another label.

    Parameters
    ----------
    k : int, default=3
        Neighbours that must agree. Rows tied with the k-th must agree too.
    metric, scale, protect, backend, verbose
        See `NoiseFilter`, which also lists the attributes.

    References
    ----------
    Hattori and Takahashi (2000). A new edited k-nearest neighbor rule in the pattern
    classification problem.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> len(MENN().fit(*load_wine(return_X_y=True)).sample_indices_)
    160
    """

    k: int = 3

    def _judge(self, space: Space) -> Verdict:
        poll = Poll.of(space, space.links(check_count(self.k, "k")))
        return poll.verdict(poll.counted.rival > 0).at(space.pattern)


@dataclass(repr=False, eq=False)
class ENNTh(NoiseFilter):
    """ENN with a threshold: keep a row only if its label clearly leads a weighted vote.

    Parameters
    ----------
    k : int, default=3
        Neighbours that vote, each with weight ``1 / (1 + distance)``.
    threshold : float, default=0.7
        The share of the weight that the row's own label must exceed.
    metric, scale, protect, backend, verbose
        See `NoiseFilter`, which also lists the attributes.

    References
    ----------
    Vázquez, Sánchez and Pla (2005). A stochastic approach to Wilson's editing algorithm.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> len(ENNTh(threshold=0.6).fit(*load_wine(return_X_y=True)).sample_indices_)
    172
    """

    k: int = 3
    threshold: float = 0.7

    def _judge(self, space: Space) -> Verdict:
        threshold = check_share(self.threshold, "threshold")
        votes = Poll.of(space, space.links(check_count(self.k, "k"))).weighted
        noisy = votes.outvoted | (votes.own <= (threshold + ROUNDING) * votes.total)
        return Verdict(noisy, votes.doubt, votes.leader).at(space.pattern)


@dataclass(repr=False, eq=False)
class NCR(NoiseFilter):
    """Neighbourhood cleaning rule: clear the other classes away from a rare one.

    A row of another class is removed if ENN would remove it, or if it is among the k nearest to a
    rare row that ENN would remove. No rare row is removed.

    Parameters
    ----------
    k : int, default=3
        Neighbours that vote.
    rare : label, optional
        The class of interest. By default the smallest. If several tie for that, each is of
        interest; if all do, none is, and the rule is ENN.
    threshold : float, default=0.5
        A class loses rows for being near a rare row only if it is at least this many times the
        size of the class of interest.
    metric, scale, protect, backend, verbose
        See `NoiseFilter`, which also lists the attributes.

    References
    ----------
    Laurikkala (2001). Improving identification of difficult small classes by balancing class
    distribution.

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [4], [5], [5.8], [20], [21], [22]]
    >>> NCR().fit(X, list("aaaaaabbbb")).sample_indices_.tolist()
    [0, 1, 2, 6, 7, 8, 9]
    """

    k: int = 3
    rare: Any = None
    threshold: float = 0.5

    def _judge(self, space: Space) -> Verdict:
        k, labels, sizes = check_count(self.k, "k"), space.labels, space.table.sizes
        if not isinstance(self.threshold, Real) or not 0 <= float(self.threshold) < np.inf:
            raise ValueError(f"threshold must be a number of at least 0, not {self.threshold!r}.")
        poll, rare = Poll.of(space, space.links(k)), self._of_interest(space.table)
        outvoted, places = poll.counted.outvoted, np.zeros(len(labels))
        for links in space.pool.member_links(np.flatnonzero(outvoted & rare[labels]), k):
            np.add.at(places, links.rows, links.places * space.counts[links.owners])
        # A row that only ties for a last place goes once its shares add up to over half of one.
        misleading = places > (0.5 + ROUNDING) * space.counts
        misleading &= (sizes >= self.threshold * sizes[rare].max(initial=0))[labels]
        return poll.verdict((outvoted | misleading) & ~rare[labels]).at(space.pattern)

    def _of_interest(self, table: Table) -> Flags:
        if self.rare is None:
            return (table.sizes == table.sizes.min()) & (table.sizes < table.sizes.max())
        check_option(self.rare, "rare", table.target.present_classes.tolist())
        return np.array([label == self.rare for label in table.classes.tolist()])

"""Wilson's editing rule and its variants, in which a row's k nearest neighbours vote on its label.

Rows with equal values and label (a *pattern*) get the same votes. So each filter counts the votes
once for each pattern, and ``.at(space.pattern)`` copies the verdict to the rows.

``space.links(k)`` yields *links*, each of which joins a pattern to one of its k nearest neighbours.
A `Poll` totals their votes, both plainly (`counted`) and by closeness (`weighted`).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gpucx.backends.types import Flags
from gpucx.data.table import Table
from gpucx.data.validation import check_count, check_option
from gpucx.filters.base import NoiseFilter, check_share
from gpucx.filters.votes import VOTE_TOLERANCE, Poll, Verdict
from gpucx.geometry.space import Space
from gpucx.geometry.ties import Links


@dataclass(repr=False, eq=False)
class ENN(NoiseFilter):
    """Edited nearest neighbours: remove a row if its k nearest neighbours outvote its label.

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
        poll = Poll.of(space, space.links(check_count(self.k, "k")))
        return poll.verdict().at(space.pattern)


@dataclass(repr=False, eq=False)
class RENN(NoiseFilter):
    """Repeated ENN: apply ENN to the remaining rows until a pass removes nothing.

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
        k = check_count(self.k, "k")
        is_removable = self._unprotected_classes(space.table)[space.labels]
        pool = space.pool  # the search, in which a removed pattern gets a count of 0
        pool.neighbor_lists(2 * k + 4)  # so that most lists still have k rows after the removals
        verdict = Verdict.initial(space.labels)
        farthest_voter_sums = np.zeros(len(space.labels))  # distances, before any square root
        to_judge = space.present

        def find_voters() -> Iterator[Links]:
            for links in pool.member_links(to_judge, k):
                farthest_voter_sums[links.queries] = links.farthest_sums
                yield links

        while len(to_judge) and pool.counts.sum() > 1:
            verdict.update(to_judge, Poll.of(space, find_voters()).verdict().at(to_judge))
            removed = verdict.noisy & is_removable & (pool.counts > 0)
            pool = pool.with_counts(np.where(removed, 0, pool.counts))
            # The verdict can change only for a row that has lost one of its voters.
            to_judge = pool.rows_near(removed, farthest_voter_sums)
        return verdict.at(space.pattern)


@dataclass(repr=False, eq=False)
class AllKNN(NoiseFilter):
    """Remove a row if ENN would with any of 1, 2, ..., k neighbours, each on the full table.

    Parameters
    ----------
    k : int, default=3
        The largest number of neighbours that vote.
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
        for smaller_k in range(k - 1, 0, -1):
            unflagged = np.flatnonzero(~verdict.noisy & (space.counts > 0))
            votes = Poll.of(space, space.pool.member_links(unflagged, smaller_k)).counted
            outvoted = votes.outvoted
            verdict.noisy[outvoted] = True
            verdict.suggested[outvoted] = votes.winner[outvoted]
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
        has_vote_against = poll.counted.best_other > 0
        return poll.verdict(has_vote_against).at(space.pattern)


@dataclass(repr=False, eq=False)
class ENNTh(NoiseFilter):
    """ENN with a threshold: keep a row only if its label clearly wins a weighted vote.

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
        misses_threshold = votes.own <= (threshold + VOTE_TOLERANCE) * votes.total
        noisy = votes.outvoted | misses_threshold
        return Verdict(noisy, votes.disagreement, votes.winner).at(space.pattern)


@dataclass(repr=False, eq=False)
class NCR(NoiseFilter):
    """Neighbourhood cleaning rule: remove rows of other classes from around a rare class.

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
        k = check_count(self.k, "k")
        if not isinstance(self.threshold, Real) or not 0 <= float(self.threshold) < np.inf:
            raise ValueError(f"threshold must be a number of at least 0, not {self.threshold!r}.")
        poll = Poll.of(space, space.links(k))
        outvoted = poll.counted.outvoted
        is_rare_class = self._classes_of_interest(space.table)
        is_rare = is_rare_class[space.labels]

        # Count the votes that each pattern casts on the outvoted rare rows.
        votes_cast = np.zeros(len(space.labels))
        for links in space.pool.member_links(np.flatnonzero(outvoted & is_rare), k):
            np.add.at(votes_cast, links.rows, links.weights * space.counts[links.query_of_link])
        # A tied neighbour casts part of a vote. It is removed if its parts add up to over a half.
        near_outvoted_rare = votes_cast > (0.5 + VOTE_TOLERANCE) * space.counts

        sizes = space.table.class_sizes
        is_large_class = sizes >= self.threshold * sizes[is_rare_class].max(initial=0)
        noisy = outvoted | (near_outvoted_rare & is_large_class[space.labels])
        return poll.verdict(noisy & ~is_rare).at(space.pattern)

    def _classes_of_interest(self, table: Table) -> Flags:
        """For each class, whether it is a rare one, as the `rare` parameter defines that."""
        if self.rare is None:
            sizes = table.class_sizes
            return (sizes == sizes.min()) & (sizes < sizes.max())
        check_option(self.rare, "rare", table.target.present_classes.tolist())
        return np.array([label == self.rare for label in table.classes.tolist()])

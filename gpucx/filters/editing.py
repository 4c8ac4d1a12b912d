"""Wilson's editing rule and its variants: a row is judged by its k nearest neighbours."""

from dataclasses import dataclass

import numpy as np

from gpucx.backends import Backend
from gpucx.backends.protocol import GroupMask, Neighbors, Queries
from gpucx.data.validation import check_count
from gpucx.filters.base import NoiseFilter, Sample, check_share
from gpucx.filters.lists import NeighborLists
from gpucx.filters.votes import Ballots, Verdict


@dataclass(repr=False, eq=False)
class ENN(NoiseFilter):
    """Edited nearest neighbours: remove a row if another label leads among its k nearest.

    Parameters
    ----------
    k : int, default=3
        Neighbours that vote.
    scale, protect, backend, verbose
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

    def _judge(self, backend: Backend, sample: Sample) -> Verdict:
        return Ballots.of(sample.nearest(backend, self.k), sample.codes).verdict(sample.codes)


@dataclass(repr=False, eq=False)
class RENN(NoiseFilter):
    """Repeated ENN: edit the survivors again until a pass removes nothing.

    Parameters
    ----------
    k : int, default=3
        Neighbours that vote.
    scale, protect, backend, verbose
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

    def _judge(self, backend: Backend, sample: Sample) -> Verdict:
        k, codes = check_count(self.k, "k"), sample.codes
        lists = NeighborLists(backend.index(sample.rows, "euclidean"), len(sample), 2 * k + 4)
        verdict, alive = Verdict.blank(codes), np.ones(len(sample), dtype=bool)
        voters = np.zeros((len(sample), min(k, len(sample) - 1)), dtype=np.int64)
        stale = np.arange(len(sample))
        while len(stale) and alive.sum() > 1:
            neighbors = lists.among(alive, stale, min(k, int(alive.sum()) - 1))
            verdict.revise(stale, Ballots.of(neighbors, codes).verdict(codes[stale]))
            voters[stale] = stale[:, None]  # pads a list that has become shorter than k
            voters[stale, : neighbors.indices.shape[1]] = neighbors.indices
            alive &= ~(verdict.noisy & sample.editable)
            # Only a row that lost a voter can be judged differently.
            stale = np.flatnonzero(alive & ~alive[voters].all(axis=1))
        return verdict


@dataclass(repr=False, eq=False)
class AllKNN(NoiseFilter):
    """Remove a row if ENN would with any of 1, 2, ..., k neighbours, each on the full table.

    Parameters
    ----------
    k : int, default=3
        The most neighbours that vote.
    scale, protect, backend, verbose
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

    def _judge(self, backend: Backend, sample: Sample) -> Verdict:
        ballots = Ballots.of(sample.nearest(backend, self.k), sample.codes)
        verdict = ballots.verdict(sample.codes)
        for k in range(ballots.labels.shape[1] - 1, 0, -1):
            fewer = Ballots(ballots.labels[:, :k], ballots.confidence[:, :k]).tally(sample.codes)
            newly = fewer.outvoted & ~verdict.noisy
            verdict.noisy[newly], verdict.suggested[newly] = True, fewer.leader[newly]
        return verdict


@dataclass(repr=False, eq=False)
class MENN(NoiseFilter):
    """Modified ENN: remove a row if any row as near as its k-th nearest has another label.

    Parameters
    ----------
    k : int, default=3
        Neighbours that must agree. Rows tied with the k-th must agree too.
    scale, protect, backend, verbose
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

    def _judge(self, backend: Backend, sample: Sample) -> Verdict:
        k, codes = check_count(self.k, "k"), sample.codes
        sums, indices = sample.nearest(backend, k + 1)
        ballots = Ballots.of(Neighbors(sums[:, :k], indices[:, :k]), codes)
        noisy = (ballots.labels != codes[:, None]).any(axis=1)
        # Any number of rows may tie with the k-th, so ask only whether an enemy is among them.
        tied = np.flatnonzero(~noisy & (sums[:, k:] == sums[:, k - 1 : k]).any(axis=1))
        if len(tied):
            index = backend.index(sample.rows, "euclidean")
            enemies = Queries(tied, mask=GroupMask(codes, codes[tied], same=False))
            noisy[tied] = index.nearest(enemies, 1, sums[tied, k]).indices[:, 0] >= 0
        return ballots.verdict(codes, noisy)


@dataclass(repr=False, eq=False)
class ENNTh(NoiseFilter):
    """ENN with a threshold: keep a row only if its label clearly leads a weighted vote.

    Parameters
    ----------
    k : int, default=3
        Neighbours that vote, each with weight ``1 / (1 + distance)``.
    threshold : float, default=0.7
        The share of the weight that the row's own label must exceed.
    scale, protect, backend, verbose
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

    def _judge(self, backend: Backend, sample: Sample) -> Verdict:
        threshold = check_share(self.threshold, "threshold")
        neighbors = sample.nearest(backend, self.k)
        votes = Ballots.of(neighbors, sample.codes).tally(sample.codes, weighted=True)
        noisy = votes.outvoted | (votes.own / votes.total <= threshold)
        return Verdict(noisy, votes.doubt, votes.leader)

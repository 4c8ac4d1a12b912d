"""Generalised editing, the one filter that can correct a label instead of removing the row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucx.backends.types import Flags
from gpucx.data.containers import take_rows
from gpucx.data.sampling import number_by_first_appearance
from gpucx.data.table import Table
from gpucx.data.validation import check_count
from gpucx.filters.base import NoiseFilter
from gpucx.filters.votes import VOTE_TOLERANCE, Poll, Verdict
from gpucx.geometry.space import Space


@dataclass(repr=False, eq=False)
class GE(NoiseFilter):
    """Generalised editing: a row and its k - 1 nearest vote, and the row takes the winning label.

    A row is removed if no label reaches the quorum. With two classes and the default quorum
    one always does, so rows are only relabelled.

    Parameters
    ----------
    k : int, default=5
        Rows that vote, the row itself included.
    quorum : int, optional
        Votes that the winning label needs. By default, half of k, rounded up.
    relabel : bool, default=True
        Whether `fit_resample` gives an outvoted row its suggested label, or removes it.
    metric, scale, protect, backend, verbose
        See `NoiseFilter`, which also lists the other attributes.

    Attributes
    ----------
    relabeled_indices_ : ndarray of int
        Positions of the kept rows whose label `fit_resample` changes.

    References
    ----------
    Koplowitz and Brown (1981). On the relation of performance to editing in nearest neighbor
    rules.

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [10], [11], [12]]
    >>> GE(k=3).fit_resample(X, np.array([0, 0, 1, 0, 1, 1, 1]))[1].tolist()
    [0, 0, 0, 0, 1, 1, 1]
    """

    k: int = 5
    quorum: int | None = None
    relabel: bool = True

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Return the kept rows of X and their labels, corrected, in the containers given."""
        X_kept, y_kept = super().fit_resample(X, y)
        # Each label is copied from a row of y that has it, which keeps y's container and dtype.
        corrected = take_rows(y, self._label_sources)
        if hasattr(corrected, "set_axis"):  # pandas copied the index of those rows too
            corrected = corrected.set_axis(y_kept.index)
        return X_kept, corrected

    def _judge(self, space: Space) -> Verdict:
        k = min(check_count(self.k, "k", low=2), len(space.table))
        quorum = (k + 1) // 2
        if self.quorum is not None:
            quorum = min(check_count(self.quorum, "quorum", high=self.k), k)
        # Votes are counted once for a set of duplicates; `space.pattern` is each row's set.
        poll = Poll.of(space, space.links(k - 1), self_vote=1)
        votes = poll.counted
        has_quorum = np.maximum(votes.own, votes.best_other) >= quorum - VOTE_TOLERANCE * k
        self._has_quorum = has_quorum[space.pattern]
        return poll.verdict(votes.outvoted | ~has_quorum).at(space.pattern)

    def _apply_verdict(self, table: Table, verdict: Verdict, flagged: Flags) -> None:
        """Relabel the flagged rows where a label reached the quorum, and remove the others."""
        relabeled = flagged & self._has_quorum & bool(self.relabel)
        super()._apply_verdict(table, verdict, flagged & ~relabeled)
        self.relabeled_indices_ = np.flatnonzero(relabeled)
        _, first_of_class = number_by_first_appearance(table.labels)
        sources = np.where(relabeled, first_of_class[verdict.suggested], np.arange(len(table)))
        self._label_sources = sources[self.sample_indices_]  # where in y to read each kept label

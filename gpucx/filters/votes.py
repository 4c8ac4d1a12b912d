"""Count the votes of neighbours or classifiers on each row's label.

A `Tally` holds the totals, a `Poll` holds a plain and a confidence-weighted tally of the same
votes, and a `Verdict` is what a filter concludes from them. Only the totals for a row's own label
and for its strongest other label are kept, so the cost does not grow with the number of classes.

A "row" here may also be a *pattern*: a set of rows with equal values and label.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from gpucx.backends.jit import tight_loop
from gpucx.backends.types import Flags, Floats, Indices
from gpucx.geometry.space import Space
from gpucx.geometry.ties import Links

# Tied neighbours cast fractions of a vote, so totals are rounded. Two totals count as equal if
# they differ by less than this share of all the votes.
VOTE_TOLERANCE = 1e-9


class Verdict(NamedTuple):
    """A filter's conclusion for each row."""

    noisy: Flags  # whether the filter's rule flags the row
    disagreement: Floats  # the share of the votes against its label, strictly between 0 and 1
    suggested: Indices  # the label that won the vote

    @classmethod
    def initial(cls, labels: Indices) -> Self:
        """The verdict before any vote: no row is flagged, and each keeps its label."""
        return cls(np.zeros(len(labels), dtype=bool), np.full(len(labels), 0.5), labels.copy())

    def at(self, indices: Indices) -> "Verdict":
        """The entries at these indices. ``at(space.pattern)`` turns patterns into rows."""
        return Verdict(self.noisy[indices], self.disagreement[indices], self.suggested[indices])

    def update(self, indices: Indices, new: "Verdict") -> None:
        """Overwrite the entries at these indices with those of `new`."""
        for array, new_values in zip(self, new, strict=True):
            array[indices] = new_values


class Tally(NamedTuple):
    """The totals of the votes on each row."""

    own: Floats  # for the row's own label
    best_other: Floats  # for the other label with the most votes
    total: Floats
    winner: Indices  # a tie goes to the row's own label, or else to the first to reach that total

    @classmethod
    def initial(cls, labels: Indices, self_vote: float = 0) -> Self:
        """A tally in which each row has only voted for its own label, with weight `self_vote`."""
        votes = np.full(len(labels), float(self_vote))
        return cls(votes, np.zeros(len(labels)), votes.copy(), labels.copy())

    def add_votes(self, rows: Indices, offsets: Indices, labels: Indices, weights: Floats) -> None:
        """Add votes in place, those at ``offsets[i]:offsets[i + 1]`` to ``rows[i]``.

        All the votes on a row must be added in one call.
        """
        n_labels = max(labels.max(initial=0), self.winner[rows].max(initial=0)) + 1
        offsets = offsets.astype(np.int64, copy=False)
        labels = labels.astype(np.int64, copy=False)
        _add_votes(rows, offsets, labels, weights, np.zeros(n_labels), *self)

    @property
    def outvoted(self) -> Flags:
        """Whether another label has strictly more votes than the row's own."""
        return self.best_other > self.own + VOTE_TOLERANCE * self.total

    @property
    def disagreement(self) -> Floats:
        """The share of the votes against the row's label, smoothed by half a vote on each side."""
        return (self.total - self.own + 0.5) / (self.total + 1)


class Poll(NamedTuple):
    """The same votes, counted plainly and weighted by a confidence from 0 to 1.

    Most filters decide by the plain count. The weighted one grades the rows for `noise_score_`.
    """

    counted: Tally
    weighted: Tally

    @classmethod
    def of(cls, space: Space, batches: Iterable[Links], self_vote: float = 0) -> Self:
        """Total the votes of each pattern's neighbours, which `batches` list in CSR form.

        A vote's confidence is ``1 / (1 + distance)``. A pattern gives its own label `self_vote`.
        """
        counted = Tally.initial(space.labels, self_vote)
        weighted = Tally.initial(space.labels, self_vote)
        for patterns, offsets, voters, sums, weights in batches:
            labels = space.labels[voters]
            distances = space.metric.distances(sums)
            counted.add_votes(patterns, offsets, labels, weights)
            weighted.add_votes(patterns, offsets, labels, weights / (1 + distances))
        return cls(counted, weighted)

    def verdict(self, noisy: Flags | None = None) -> Verdict:
        """Flag the rows that `noisy` marks, or by default those that lose the plain count."""
        noisy = self.counted.outvoted if noisy is None else noisy
        return Verdict(noisy, self.weighted.disagreement, self.counted.winner)


class ClassifierVotes(NamedTuple):
    """The predictions of several classifiers for the same rows."""

    labels: Indices  # (n_rows, n_classifiers)
    confidence: Floats  # (n_rows, n_classifiers)

    def verdict(self, given_labels: Indices, noisy: Flags | None = None) -> Verdict:
        """Count the predictions as votes on the rows' given labels. See `Poll.verdict`."""
        n_rows, n_classifiers = self.labels.shape
        rows = np.arange(n_rows)
        offsets = np.arange(n_rows + 1) * n_classifiers
        predicted = self.labels.ravel()
        poll = Poll(Tally.initial(given_labels), Tally.initial(given_labels))
        poll.counted.add_votes(rows, offsets, predicted, np.ones(len(predicted)))
        poll.weighted.add_votes(rows, offsets, predicted, self.confidence.ravel())
        return poll.verdict(noisy)


@tight_loop
def _add_votes(
    rows: Indices,
    offsets: Indices,
    labels: Indices,
    weights: Floats,
    label_totals: Floats,
    own: Floats,
    best_other: Floats,
    total: Floats,
    winner: Indices,
) -> None:
    """The loop of `Tally.add_votes`. `label_totals` is scratch space, filled with zeros."""
    for i, row in enumerate(rows):
        row_label = best_other_label = winner[row]  # until now, `winner` holds the row's own label
        for vote in range(offsets[i], offsets[i + 1]):
            label = labels[vote]
            label_totals[label] += weights[vote]
            total[row] += weights[vote]
            if label != row_label and label_totals[label] > best_other[row] * (1 + VOTE_TOLERANCE):
                best_other_label = label
                best_other[row] = label_totals[label]
        own[row] += label_totals[row_label]
        if best_other[row] > own[row] + VOTE_TOLERANCE * total[row]:
            winner[row] = best_other_label
        # Reset only the totals that were used, so that many classes cost no more than few.
        for vote in range(offsets[i], offsets[i + 1]):
            label_totals[labels[vote]] = 0.0

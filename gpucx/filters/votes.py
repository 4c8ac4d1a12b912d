"""Counting votes on each row's label, in time and memory linear in the votes cast."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from gpucx.backends.jit import tight_loop
from gpucx.backends.protocol import Flags, Floats, Indices
from gpucx.geometry.space import Space
from gpucx.geometry.ties import Links

ROUNDING = 1e-9  # shares of a vote that differ by less than this part of all the votes are equal


class Verdict(NamedTuple):
    """What a filter's rule says of each row, or of each pattern."""

    noisy: Flags
    doubt: Floats  # strictly between 0 and 1
    suggested: Indices

    @classmethod
    def blank(cls, labels: Indices) -> Self:
        """Nothing is known yet."""
        return cls(np.zeros(len(labels), dtype=bool), np.full(len(labels), 0.5), labels.copy())

    def at(self, places: Indices) -> "Verdict":
        return Verdict(self.noisy[places], self.doubt[places], self.suggested[places])

    def revise(self, places: Indices, later: "Verdict") -> None:
        """Replace what was said at these places."""
        for mine, theirs in zip(self, later, strict=True):
            mine[places] = theirs


class Tally(NamedTuple):
    """Each row's votes: for its own label, for the strongest other label, and in all."""

    own: Floats
    rival: Floats
    total: Floats
    leader: Indices  # the row's own label if that ties, else the first to take the lead

    @classmethod
    def blank(cls, labels: Indices, own_vote: float = 0) -> Self:
        own = np.full(len(labels), float(own_vote))
        return cls(own, np.zeros(len(labels)), own.copy(), labels.copy())

    def enter(self, rows: Indices, offsets: Indices, labels: Indices, weights: Floats) -> Self:
        """Enter all the votes ``offsets[i]:offsets[i + 1]`` on each ``rows[i]``."""
        boxes = np.zeros(max(labels.max(initial=0), self.leader[rows].max(initial=0)) + 1)
        offsets, labels = offsets.astype(np.int64, copy=False), labels.astype(np.int64, copy=False)
        _count(rows, offsets, labels, weights, boxes, *self)
        return self

    @property
    def outvoted(self) -> Flags:
        return self.rival > self.own + ROUNDING * self.total

    @property
    def doubt(self) -> Floats:
        """The share of the votes against, with half a vote added to each side."""
        return (self.total - self.own + 0.5) / (self.total + 1)


class Poll(NamedTuple):
    """The same votes counted plainly, and weighted by how sure each is, from 0 to 1."""

    counted: Tally
    weighted: Tally

    @classmethod
    def of(cls, space: Space, batches: Iterable[Links], own_vote: float = 0) -> Self:
        """For every pattern: neighbours vote for their labels, the more surely the nearer."""
        poll = cls(Tally.blank(space.labels, own_vote), Tally.blank(space.labels, own_vote))
        for patterns, offsets, voters, sums, places in batches:
            votes = patterns, offsets, space.labels[voters]
            poll.counted.enter(*votes, places)
            poll.weighted.enter(*votes, places / (1 + space.metric.distances(sums)))
        return poll

    def verdict(self, noisy: Flags | None = None) -> Verdict:
        """Condemn the rows that `noisy` marks: by default, those that lose a plurality vote."""
        noisy = self.counted.outvoted if noisy is None else noisy
        return Verdict(noisy, self.weighted.doubt, self.counted.leader)


class Ballots(NamedTuple):
    """The votes of the same classifiers on each row, each with how sure it is."""

    labels: Indices  # (n, voters)
    confidence: Floats  # (n, voters)

    def verdict(self, own: Indices, noisy: Flags | None = None) -> Verdict:
        rows, voters = self.labels.shape
        votes = np.arange(rows), np.arange(rows + 1) * voters, self.labels.ravel()
        counted = Tally.blank(own).enter(*votes, np.ones(rows * voters))
        return Poll(counted, Tally.blank(own).enter(*votes, self.confidence.ravel())).verdict(noisy)


@tight_loop
def _count(
    rows: Indices,
    offsets: Indices,
    labels: Indices,
    weights: Floats,
    boxes: Floats,
    own: Floats,
    rival: Floats,
    total: Floats,
    leader: Indices,
) -> None:
    for at, row in enumerate(rows):
        label = challenger = leader[row]
        for vote in range(offsets[at], offsets[at + 1]):
            boxes[labels[vote]] += weights[vote]
            total[row] += weights[vote]
            if labels[vote] != label and boxes[labels[vote]] > rival[row] * (1 + ROUNDING):
                challenger = labels[vote]
                rival[row] = boxes[challenger]
        own[row] += boxes[label]
        if rival[row] > own[row] + ROUNDING * total[row]:
            leader[row] = challenger
        # Emptying only the boxes that were used keeps the cost free of the number of classes.
        for vote in range(offsets[at], offsets[at + 1]):
            boxes[labels[vote]] = 0.0

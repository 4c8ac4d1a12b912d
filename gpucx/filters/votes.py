"""Counting votes on each row's label, in time and memory linear in the votes cast."""

from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.cpu.jit import kernel
from gpucx.backends.protocol import Floats, Indices, Neighbors

Flags: TypeAlias = NDArray[np.bool_]


class Verdict(NamedTuple):
    """What a filter's rule says of each row."""

    noisy: Flags
    doubt: Floats  # strictly between 0 and 1
    suggested: Indices

    @classmethod
    def blank(cls, codes: Indices) -> Self:
        """Nothing is known yet."""
        return cls(np.zeros(len(codes), dtype=bool), np.full(len(codes), 0.5), codes.copy())

    def revise(self, rows: Indices, later: "Verdict") -> None:
        """Replace what was said of `rows`."""
        for mine, theirs in zip(self, later, strict=True):
            mine[rows] = theirs


class Tally(NamedTuple):
    """Each row's votes: for its own label, for the strongest other label, and in all."""

    own: Floats
    rival: Floats
    total: Floats
    leader: Indices  # the row's own label if that ties, else the first to take the lead

    @property
    def outvoted(self) -> Flags:
        return self.rival > self.own

    @property
    def doubt(self) -> Floats:
        """The share of the votes against, with half a vote added to each side."""
        return (self.total - self.own + 0.5) / (self.total + 1)


class Ballots(NamedTuple):
    """The same number of votes on each row, each with how sure it is, from 0 to 1."""

    labels: Indices  # (n, voters)
    confidence: Floats  # (n, voters)

    @classmethod
    def of(cls, neighbors: Neighbors, codes: Indices) -> Self:
        """Neighbours vote for their own labels, the more surely the nearer they are."""
        return cls(codes[neighbors.indices], 1 / (1 + np.sqrt(neighbors.sums)))

    def tally(self, own: Indices, *, weighted: bool = False) -> Tally:
        """One vote each, or weighted by confidence."""
        rows, voters = self.labels.shape
        weights = self.confidence.ravel() if weighted else np.ones(rows * voters)
        return tally(np.arange(rows + 1) * voters, self.labels.ravel(), weights, own)

    def verdict(self, own: Indices, noisy: Flags | None = None) -> Verdict:
        """Condemn the rows that `noisy` marks: by default, those that lose a plurality vote."""
        counted = self.tally(own)
        doubt = self.tally(own, weighted=True).doubt
        return Verdict(counted.outvoted if noisy is None else noisy, doubt, counted.leader)


def tally(offsets: Indices, labels: Indices, weights: Floats, own: Indices) -> Tally:
    """Count the votes ``offsets[i]:offsets[i + 1]`` on each row i, whose label is ``own[i]``."""
    rows = len(own)
    result = Tally(np.zeros(rows), np.zeros(rows), np.zeros(rows), own.copy())
    boxes = np.zeros(max(labels.max(initial=0), own.max(initial=0)) + 1)
    offsets, labels = offsets.astype(np.int64, copy=False), labels.astype(np.int64, copy=False)
    _tally(offsets, labels, weights, boxes, *result)
    return result


@kernel
def _tally(
    offsets: Indices,
    labels: Indices,
    weights: Floats,
    boxes: Floats,
    own: Floats,
    rival: Floats,
    total: Floats,
    leader: Indices,
) -> None:
    for row in range(len(own)):
        label = challenger = leader[row]
        for vote in range(offsets[row], offsets[row + 1]):
            boxes[labels[vote]] += weights[vote]
            total[row] += weights[vote]
            if labels[vote] != label and boxes[labels[vote]] > rival[row]:
                challenger = labels[vote]
                rival[row] = boxes[challenger]
        own[row] = boxes[label]
        if rival[row] > own[row]:
            leader[row] = challenger
        # Emptying only the boxes that were used keeps the cost free of the number of classes.
        for vote in range(offsets[row], offsets[row + 1]):
            boxes[labels[vote]] = 0.0

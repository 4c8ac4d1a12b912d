"""The editing gain: what a noise filter would do for 1-NN, read off the neighbour lists."""

import numpy as np

from gpucx.backends.jit import loop
from gpucx.backends.protocol import Indices
from gpucx.complexity.neighborhood import DEPTH, neighbors
from gpucx.complexity.subject import Subject

_VOTERS = 5


def editing_gain(subject: Subject) -> float:
    """What leave-one-out 1-NN gains in balanced accuracy by passing over outvoted neighbours.

    A neighbour is outvoted if another class leads among its own five nearest rows, not counting
    the row being classified. If all the listed neighbours are, the nearest stands.
    """
    labels, listed = _row_lists(subject)
    voting = min(_VOTERS, listed.shape[1] - 1)
    chosen, pending = listed[:, 0].copy(), np.arange(len(labels))
    for column in listed.T:
        candidates = column[pending]
        voters = listed[candidates, :voting].T
        votes = labels[np.where(voters == pending, listed[candidates, voting], voters)]
        support = np.count_nonzero(votes == votes[:, None], axis=0).max(axis=0, initial=0)
        upheld = np.count_nonzero(votes == labels[candidates], axis=0) == support
        chosen[pending[upheld]] = candidates[upheld]
        pending = pending[~upheld]
    before, after = (np.bincount(labels, labels[rows] == labels) for rows in (listed[:, 0], chosen))
    return float(np.sort((after - before) / subject.table.sizes).mean())


def _row_lists(subject: Subject) -> tuple[Indices, Indices]:
    """The label and the nearest rows of every row, all numbered in their shuffled order."""
    copies = subject.space.copies
    rows, starts = copies.shuffled()
    sites = np.append(copies.site, -1)[neighbors(subject).indices]
    listed = np.empty((len(rows), min(DEPTH, len(rows) - 1)), np.int64)
    _spell_out(copies.pattern[rows], copies.site, sites, starts, listed)
    return subject.table.labels[rows], listed


@loop
def _spell_out(
    patterns: Indices, site_of: Indices, near_sites: Indices, starts: Indices, listed: Indices
) -> None:
    """Each row enters a site at a place of its own, so that no few copies vote on all the rest."""
    for row, pattern in enumerate(patterns):
        home, filled, last = site_of[pattern], 0, -1
        for place in range(-1, near_sites.shape[1]):
            site = home if place < 0 else near_sites[pattern, place]
            if site < 0 or site == last or (site == home and place >= 0):
                continue
            first, size, last = starts[site], starts[site + 1] - starts[site], site
            for step in range(site == home, min(size, listed.shape[1] - filled + (site == home))):
                listed[row, filled] = first + (row - first + step) % size
                filled += 1

"""How often each class is given each label, read off the rows whose class is beyond doubt.

Overlap puts other labels near a class's border. Only a wrong label turns up at its heart.
"""

import numpy as np
from scipy.special import gammaln, softmax

from gpucx.backends.protocol import Floats, Indices

_SHARE = [0.3, 0.4], [0.8, 0.2]  # by a class's greatest overlap with another
_LEAST_ROWS, _SURE = 10, 0.95
_PRIOR_ROWS = np.array([5, 10, 20, 40, 80, 160, 320, 1000.0])


def overlap_of(chances: Floats) -> Floats:
    """Bhattacharyya's coefficient for each pair of true classes: 0 if apart, 1 if the same."""
    roots = np.sqrt(chances / np.maximum(chances.sum(axis=0), 1e-300))
    return roots.T @ roots


def count_anchors(chances: Floats, labels: Indices) -> Floats:
    """How many of class i's *anchors* are labelled j, (K, K).

    A class's anchors are the surest fifth of the rows that it wins, or most of those rows if it
    stands well apart, and any others that are as good as certain.
    """
    classes, winners = chances.shape[1], chances.argmax(axis=1)
    counts, sureness = np.zeros((classes, classes)), chances.max(axis=1)
    shares = np.interp((overlap_of(chances) - np.eye(classes)).max(axis=1), *_SHARE)
    for winner in np.unique(winners):
        own = np.flatnonzero(winners == winner)
        wanted = min(len(own), max(_LEAST_ROWS, int(shares[winner] * len(own))))
        least = min(np.sort(sureness[own])[-wanted], _SURE)
        counts[winner] = np.bincount(labels[own[sureness[own] >= least]], minlength=classes)
    return counts


def estimate_channel(anchors: Floats) -> Floats:
    """The anchors' shares, drawn towards one even rate of error as far as the counts allow.

    Each row of the channel has a Dirichlet prior around that rate. How many rows the prior is worth
    is averaged over, by the marginal likelihood of the counts.
    """
    sizes, right = anchors.sum(axis=1, keepdims=True), np.eye(len(anchors), dtype=bool)
    rate = max(1e-4, 1 - (anchors.trace() + 0.5) / (sizes.sum() + 1))
    even = np.where(right, 1 - rate, rate / (len(anchors) - 1))
    likelihoods = [
        (gammaln(worth) - gammaln(worth + sizes)).sum()
        + (gammaln(anchors + worth * even) - gammaln(worth * even)).sum()
        for worth in _PRIOR_ROWS
    ]
    channel = np.zeros_like(anchors)
    for weight, worth in zip(softmax(likelihoods), _PRIOR_ROWS, strict=True):
        channel += weight * (anchors + worth * even) / (sizes + worth)
    return channel

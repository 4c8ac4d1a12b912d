"""A limit on the rows that a class may lose where true labels would look much the same.

That is so of faint noise, since a rare class's odd members are lost among a large class; and of a
class whose own rows are hard to recognise.
"""

import numpy as np

from gpucx.backends.protocol import Flags, Floats, Indices

_FAINT = 0.035  # the share of a class that has other labels
_RECOGNISED = 0.88  # the mean chance that the voters give a class's own rows
_QUOTA = 0.06  # of a class, beyond the noise that most classes show
_MARGIN = 1.25


def beyond_quota(
    chance: Floats,
    labels: Indices,
    rival: Indices,
    chances: Floats,
    anchors: Floats,
    noise: Floats,
    *,
    coarse: bool,
) -> Flags:
    """Which rows to spare after all. `chance` is 0 for those that are kept anyway.

    `rival` is each row's suggested class, `chances` the stack's, and `noise` each class's share of
    wrong labels. A `coarse` table has few patterns, so what most classes show proves nothing: its
    columns cannot tell its rows apart.
    """
    sizes, seen = np.bincount(labels), anchors.sum(axis=1)
    # Two standard errors below the count, on the scale where a Poisson count's error is constant.
    proven = (np.sqrt(seen - anchors.diagonal() + 1) - 1) ** 2 / np.maximum(seen, 1)
    hard = np.square(chances).sum(axis=0) < _RECOGNISED * chances.sum(axis=0)
    limited = (chance > 0) & ((np.minimum(noise, proven) < _FAINT)[rival] | hard[labels])

    shared = np.sort(noise)[(len(noise) - 1) // 2]
    inflow = (
        _MARGIN
        * shared
        * (shared >= _FAINT and not coarse)
        * (len(labels) - sizes)
        / (len(sizes) - 1)
    )
    quotas, bars = (_QUOTA * sizes + inflow).astype(np.int64), np.zeros(len(sizes))
    for label in np.flatnonzero(np.bincount(labels, limited) > quotas):
        bars[label] = np.sort(chance[limited & (labels == label)])[-quotas[label] - 1]
    return limited & (chance <= bars[labels])

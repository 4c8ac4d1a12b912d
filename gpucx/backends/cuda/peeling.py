"""Peeling off, feature by feature, the rows outside the range that two classes share.

Each round reads every value afresh, which a GPU does sooner than it could track what changed.
"""

import numpy as np

from gpucx.backends.cuda.card import Card
from gpucx.backends.protocol import Array, Indices


def peel_overlap(card: Card, pairs: Array, splits: Indices) -> Indices:
    """See `Backend.peel_overlap`."""
    xp, pairs = card.xp, card.upload(pairs)
    count, width, rows = pairs.shape
    second = xp.arange(rows) >= card.upload(splits)[:, None]
    alive = xp.ones((count, rows), bool)
    unused = xp.ones((count, width), bool)
    every_pair = xp.arange(count)
    for _ in range(width):
        sides = [(alive & side)[:, None] for side in (~second, second)]
        low = xp.maximum(*(xp.where(side, pairs, np.inf).min(axis=2) for side in sides))
        high = xp.minimum(*(xp.where(side, pairs, -np.inf).max(axis=2) for side in sides))
        outside = ((pairs < low[..., None]) | (pairs > high[..., None])) & alive[:, None]
        both_classes_left = low < np.inf
        outside &= (unused & both_classes_left)[..., None]
        best = outside.sum(axis=2).argmax(axis=1)
        peeled = outside[every_pair, best]
        if not peeled.any():
            break
        alive &= ~peeled
        unused &= xp.arange(width) != best[:, None]
    return alive.sum(axis=1).get()

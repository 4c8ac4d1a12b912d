"""Counts the rows that no feature separates, for the complexity measure F4.

For each pair of classes, each step picks the feature with the most rows outside the range that the
two classes share, and removes those rows. Every step recomputes the ranges from all the values,
which on a GPU is faster than updating them.
"""

import numpy as np

from gpucx.backends.cuda.card import Card
from gpucx.backends.types import Array, Indices


def peel_overlap(card: Card, pairs: Array, splits: Indices) -> Indices:
    """For each pair of classes, how many rows remain once no feature can remove any more.

    `pairs` is (pairs, features, rows). In pair p, the first ``splits[p]`` rows are of one class.
    """
    xp = card.xp
    pairs = card.upload(pairs)
    n_pairs, n_features, n_rows = pairs.shape
    in_second_class = xp.arange(n_rows) >= card.upload(splits)[:, None]
    remaining = xp.ones((n_pairs, n_rows), bool)
    unused_features = xp.ones((n_pairs, n_features), bool)
    pair_indices = xp.arange(n_pairs)
    for _ in range(n_features):
        class_masks = [(remaining & mask)[:, None] for mask in (~in_second_class, in_second_class)]
        low = xp.maximum(*(xp.where(mask, pairs, np.inf).min(axis=2) for mask in class_masks))
        high = xp.minimum(*(xp.where(mask, pairs, -np.inf).max(axis=2) for mask in class_masks))
        outside = ((pairs < low[..., None]) | (pairs > high[..., None])) & remaining[:, None]
        both_classes_left = low < np.inf
        outside &= (unused_features & both_classes_left)[..., None]
        best_features = outside.sum(axis=2).argmax(axis=1)
        removed = outside[pair_indices, best_features]
        if not removed.any():
            break
        remaining &= ~removed
        unused_features &= xp.arange(n_features) != best_features[:, None]
    return remaining.sum(axis=1).get()

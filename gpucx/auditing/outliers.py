"""Rows that lie far from all others, or hold a wild value. A score above 1 marks one."""

import numpy as np

from gpucx.auditing.nearest import NearestPatterns
from gpucx.backends.protocol import Floats
from gpucx.geometry.space import Space

_FENCE = 3  # Tukey's, in interquartile ranges of the logarithms
_LEAST_FENCE, _MOST_FENCE = 1.5, 6  # times the upper quartile
_RARE = 0.01  # of the rows: a commoner wild value is a code, and a commoner pattern is not alone


def outlier_scores(space: Space, nearest: NearestPatterns) -> Floats:
    """For each pattern."""
    rare = max(3, _RARE * len(space.table))
    depth = max(1, len(space.counts) // 10)  # a small table's classes are no outliers to each other
    spacing = nearest.lengths[:, :depth].mean(axis=1)
    scores = np.maximum(spacing / _fence(spacing), _wildness(space, rare))
    return np.where(space.counts > rare, np.minimum(scores, 1), scores)


def _fence(spacing: Floats) -> float:
    if not spacing.any():
        return 1.0
    low, high = np.quantile(spacing[spacing > 0], [0.25, 0.75])
    return high * float(np.clip((high / low) ** _FENCE, _LEAST_FENCE, _MOST_FENCE))


def _wildness(space: Space, rare: float) -> Floats:
    """Compression hides wild values from distances. This is 1 a whole range beyond the others."""
    cells, numeric = space.table.cells, np.flatnonzero(space.table.schema.numeric)
    wildness = np.zeros(len(space.counts))
    for column, tail in space.scaling.tails.items():
        beyond = np.nan_to_num(tail.beyond(cells[space.copies.first, numeric[column]]))
        if space.counts[beyond > 1].sum() <= rare:
            wildness = np.maximum(wildness, np.log2(1 + beyond))
    return wildness

"""Rows that lie far from all others, or hold a wild value. A score above 1 marks one."""

import numpy as np

from gpucx.auditing.neighborhoods import Neighborhoods
from gpucx.backends.arrays import to_host
from gpucx.backends.protocol import Backend, Floats
from gpucx.data.tails import Tail
from gpucx.geometry.space import Space

_FENCE = 3  # Tukey's, in interquartile ranges of the logarithms
_LEAST_FENCE, _MOST_FENCE = 1.5, 6  # times the upper quartile
_RARE = 0.01  # of the rows: a commoner wild value is a code, and a commoner pattern is not alone


def outlier_scores(neighborhoods: Neighborhoods) -> Floats:
    """For each pattern."""
    space = neighborhoods.space
    rare = max(3, _RARE * len(space.table))
    depth = max(1, len(space.counts) // 10)  # a small table's classes are no outliers to each other

    def mean_lengths(backend: Backend, part: slice) -> Floats:
        return to_host(neighborhoods.lengths(backend, part)[:, :depth].mean(axis=1))

    row_bytes = 8 * neighborhoods.depth
    spacing = np.concatenate(
        space.backend.map_blocks(mean_lengths, len(space.counts), row_bytes, "Finding outliers")
    )
    scores = np.maximum(spacing / _fence(spacing), _wildness(space, rare))
    return np.where(space.counts > rare, np.minimum(scores, 1), scores)


def _fence(spacing: Floats) -> float:
    if not spacing.any():
        return 1.0
    low, high = np.quantile(spacing[spacing > 0], [0.25, 0.75])
    return high * float(np.clip((high / low) ** _FENCE, _LEAST_FENCE, _MOST_FENCE))


def _wildness(space: Space, rare: float) -> Floats:
    """Compression hides wild values from distances. This is 1 a whole range beyond the others."""
    tails, first = space.scaling.tails, space.copies.first
    columns = np.flatnonzero(space.table.schema.numeric)[list(tails)]

    def wild_cells(backend: Backend, part: slice) -> Floats:
        """The pattern, the column and the wildness of each cell beyond the tame ones."""
        xp, cells = backend.xp, backend.asarray(space.table.cells[first[part]])
        beyond = Tail.stacked(tails.values(), xp).beyond(cells[:, columns].astype(np.float64))
        rows, places = xp.nonzero(beyond > 0)
        return to_host(xp.stack([rows + part.start, places, beyond[rows, places]]))

    wildness = np.zeros(len(first))
    if tails:
        row_bytes = 8 * space.table.width
        found = np.hstack(
            space.backend.map_blocks(wild_cells, len(first), row_bytes, "Wild values")
        )
        (patterns, places), beyond = found[:2].astype(np.int64), np.nan_to_num(found[2])
        is_rare = (np.bincount(places, space.counts[patterns] * (beyond > 1)) <= rare)[places]
        np.maximum.at(wildness, patterns[is_rare], np.log2(1 + beyond[is_rare]))
    return wildness

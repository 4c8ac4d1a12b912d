"""Score how unusual each row is, whatever its label. A score above 1 marks an outlier.

The score is the larger of two: the mean distance to the nearest neighbours, relative to Tukey's
fence; and how extreme the row's most extreme value is. The second is needed because scaling
compresses a column's long tail, which hides extreme values from the distances.
"""

import numpy as np

from gpucx.auditing.neighborhoods import Neighborhoods
from gpucx.auditing.settings import AuditSettings
from gpucx.backends.arrays import to_host
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Floats
from gpucx.data.tails import Tail
from gpucx.geometry.space import Space


def outlier_scores(neighborhoods: Neighborhoods, settings: AuditSettings) -> Floats:
    """A score for each pattern, a distinct pair of row values and label."""
    space = neighborhoods.space
    n_patterns = len(space.counts)
    k = max(1, n_patterns // settings.patterns_per_outlier_neighbor)

    def mean_distances(backend: Backend, block: slice) -> Floats:
        return to_host(neighborhoods.distances(backend, block)[:, :k].mean(axis=1))

    row_bytes = 8 * neighborhoods.k
    distances = np.concatenate(
        space.backend.map_blocks(mean_distances, n_patterns, row_bytes, "Finding outliers")
    )
    max_repeats = max(
        settings.max_outlier_repeats, settings.max_outlier_fraction * len(space.table)
    )
    scores = np.maximum(
        distances / _upper_fence(distances, settings), _extreme_value_scores(space, max_repeats)
    )
    # A row that occurs that often is no outlier, however far it is from the others.
    return np.where(space.counts > max_repeats, np.minimum(scores, 1), scores)


def _upper_fence(distances: Floats, settings: AuditSettings) -> float:
    """Tukey's fence for the positive distances, computed on a logarithmic scale."""
    if not distances.any():
        return 1.0
    lower, upper = np.quantile(distances[distances > 0], [0.25, 0.75])
    factor = np.clip((upper / lower) ** settings.outlier_fence, *settings.outlier_fence_range)
    return upper * float(factor)


def _extreme_value_scores(space: Space, max_repeats: float) -> Floats:
    """For each pattern, ``log2(1 + excess)`` of its most extreme value in a compressed column.

    The *excess* is the distance beyond the column's ordinary values, in multiples of their range,
    so the score passes 1 when the excess does. A column is skipped if more than `max_repeats` rows
    are that extreme, since the value is then likely a code, like -999.
    """
    tails = space.scaling.tails  # of the compressed columns, by position among the numeric ones
    first_rows = space.copies.first_rows
    scores = np.zeros(len(first_rows))
    if not tails:
        return scores
    compressed = np.flatnonzero(space.table.schema.numeric)[list(tails)]

    def find_excesses(backend: Backend, block: slice) -> Floats:
        """The pattern, the column and the excess of each value that has one, as three rows."""
        xp = backend.xp
        values = backend.asarray(space.table.matrix[first_rows[block]])
        all_tails = Tail.stacked(tails.values(), xp)
        excess = all_tails.outlier_distance(values[:, compressed].astype(np.float64))
        rows, columns = xp.nonzero(excess > 0)
        return to_host(xp.stack([rows + block.start, columns, excess[rows, columns]]))

    row_bytes = 8 * space.table.n_columns
    entries = np.hstack(
        space.backend.map_blocks(find_excesses, len(scores), row_bytes, "Finding extreme values")
    )
    patterns, columns = entries[:2].astype(np.int64)
    excess = np.nan_to_num(entries[2])
    n_extreme_rows = np.bincount(columns, space.counts[patterns] * (excess > 1))
    is_rare = (n_extreme_rows <= max_repeats)[columns]
    np.maximum.at(scores, patterns[is_rare], np.log2(1 + excess[is_rare]))
    return scores

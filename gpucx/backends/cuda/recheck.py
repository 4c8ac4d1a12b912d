"""A check on the host of a few answers to each large search, in case the card is at fault."""

import numpy as np
from scipy.spatial.distance import cdist

from gpucx.backends.arrays import spans, to_host
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Array, Floats, Indices, Neighbors, Queries
from gpucx.backends.threads import default_threads, parallel

LEAST_QUERIES = 2**13  # with fewer, the check would cost as much as the search
_CHECKED = 4
_BLOCK_CELLS = 2**20
_ROUNDING = 1e-9  # SciPy need not add as the defining sum does


def answers_hold(
    rows: Array, metric: Metric, queries: Queries, limits: Floats | None, found: Neighbors
) -> bool:
    """Whether some random queries were given true sums, and no row that they see is nearer."""
    if len(queries) < LEAST_QUERIES:
        return True
    picks = np.random.default_rng().integers(len(queries), size=_CHECKED)
    asked, sums, indices = queries[picks], found.sums[picks], found.indices[picks]
    points = to_host(asked.points if asked.members is None else rows[asked.members])
    reach = sums[:, -1] if limits is None else np.minimum(sums[:, -1], limits[picks])

    def visible(query: Indices, row: Indices) -> Array:
        mask = asked.mask
        other = True if asked.members is None else asked.members[query] != row
        return other & (mask is None or (mask.queries[query] == mask.rows[row]) == mask.same)

    def nothing_missed(part: slice) -> bool:
        nearer = _sums(points, to_host(rows[part]), metric) < reach[:, None] * (1 - _ROUNDING)
        query, row = np.nonzero(nearer)
        listed = (indices[query] == row[:, None] + part.start).any(axis=1)
        return not (visible(query, row + part.start) & ~listed).any()

    query, place = np.nonzero(indices >= 0)
    row = indices[query, place]
    true_sums = _sums(points, to_host(rows[row]), metric)[query, np.arange(len(row))]
    blocks = spans(len(rows), _BLOCK_CELLS // max(rows.shape[1], sums.size))
    return bool(
        np.allclose(sums[query, place], true_sums, rtol=_ROUNDING, atol=1e-300)
        and np.all(visible(query, row))
        and all(parallel(nothing_missed, blocks, default_threads(), "Checking the GPU"))
    )


def _sums(points: Floats, rows: Floats, metric: Metric) -> Floats:
    numeric = rows.shape[1] - metric.nominal
    name = "sqeuclidean" if metric.power == 2 else "cityblock"
    sums = cdist(points[:, :numeric], rows[:, :numeric], name)
    if metric.nominal:
        shares = cdist(points[:, numeric:], rows[:, numeric:], "hamming")
        sums += shares * metric.nominal * metric.mismatch
    return sums

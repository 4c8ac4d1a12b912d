"""A second computation of a few answers to each large search, in case a kernel is at fault.

It uses none of our kernels, only plain array operations, so the rows need not leave the device.
"""

import numpy as np

from gpucx.backends.arrays import namespace, spans, to_host
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Array, Floats, Indices, Neighbors, Queries
from gpucx.backends.rows import Rows

LEAST_QUERIES = 2**13  # with fewer, the check would cost as much as the search
_CHECKED = 4
_MOST_CELLS = 2**22  # of the rows in one block, which may be on the host
_ROUNDING = 1e-9  # a reduction need not add as the defining sum does


def answers_hold(
    budget: int,
    rows: Rows,
    metric: Metric,
    queries: Queries,
    limits: Floats | None,
    found: Neighbors,
) -> bool:
    """Whether some random queries were given true sums, and no row that they see is nearer."""
    if len(queries) < LEAST_QUERIES:
        return True
    picks = np.random.default_rng().integers(len(queries), size=_CHECKED)
    asked = queries[picks]
    sums, indices = (to_host(part[picks]) for part in found)
    points = to_host(asked.points if asked.members is None else rows[asked.members])
    reach = sums[:, -1] if limits is None else np.minimum(sums[:, -1], limits[picks])

    def visible(query: Indices, row: Indices) -> Array:
        mask = asked.mask
        other = True if asked.members is None else asked.members[query] != row
        return other & (mask is None or (mask.queries[query] == mask.rows[row]) == mask.same)

    def nothing_missed(part: slice) -> bool:
        block = _sums(points, rows[part], metric)
        xp = namespace(block)
        nearer = xp.nonzero(block < xp.asarray(reach[:, None] * (1 - _ROUNDING)))
        query, row = map(to_host, nearer)
        listed = (indices[query] == row[:, None] + part.start).any(axis=1)
        return not (visible(query, row + part.start) & ~listed).any()

    query, rank = np.nonzero(indices >= 0)
    row = indices[query, rank]
    true_sums = to_host(_sums(points, rows[row], metric))[query, np.arange(len(row))]
    block_rows = budget // 16 // (8 * _CHECKED * rows.shape[1])
    return bool(
        np.allclose(sums[query, rank], true_sums, rtol=_ROUNDING, atol=1e-300)
        and np.all(visible(query, row))
        and all(
            map(nothing_missed, spans(len(rows), min(block_rows, _MOST_CELLS // rows.shape[1])))
        )
    )


def _sums(points: Floats, rows: Array, metric: Metric) -> Array:
    numeric = rows.shape[1] - metric.nominal
    gaps = abs(rows - namespace(rows).asarray(points)[:, None])
    sums = (gaps[..., :numeric] ** metric.power).sum(axis=2)
    return sums + metric.mismatch * (gaps[..., numeric:] > 0).sum(axis=2)

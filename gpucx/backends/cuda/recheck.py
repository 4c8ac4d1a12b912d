"""A spot check of each large neighbour search, in case a kernel or the GPU is faulty.

A few random queries are compared with every row by brute force. The check uses plain array
operations and none of gpucx's kernels, and runs wherever the rows already are.

A *sum* is a distance before any square root. A query's *limit* is the largest sum that it accepts.
"""

import numpy as np

from gpucx.backends.arrays import batch_slices, namespace, to_host
from gpucx.backends.cuda.settings import CudaSettings
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Neighbors, Queries
from gpucx.backends.rows import Rows
from gpucx.backends.types import Array, Flags, Floats, Indices


def passes_spot_check(
    budget: int,
    rows: Rows,
    metric: Metric,
    queries: Queries,
    limits: Floats | None,
    neighbors: Neighbors,
    settings: CudaSettings,
) -> bool:
    """Whether some random queries' neighbours have the right distances, and none was missed."""
    if len(queries) < settings.min_queries_to_recheck:
        return True
    tolerance = settings.recheck_tolerance
    sampled = np.random.default_rng().integers(len(queries), size=settings.rechecked_queries)
    sample = queries[sampled]
    sums, indices = (to_host(array[sampled]) for array in neighbors)
    points = to_host(sample.points if sample.members is None else rows[sample.members])
    max_sums = sums[:, -1] if limits is None else np.minimum(sums[:, -1], limits[sampled])

    def has_missed_neighbor(span: slice) -> bool:
        """Whether one of these rows is clearly nearer than `max_sums`, yet was not returned."""
        block_sums = _brute_force_sums(points, rows[span], metric)
        xp = namespace(block_sums)
        nearer = xp.nonzero(block_sums < xp.asarray(max_sums[:, None] * (1 - tolerance)))
        query, row = map(to_host, nearer)
        row = row + span.start
        was_returned = (indices[query] == row[:, None]).any(axis=1)
        return bool((_may_match(sample, query, row) & ~was_returned).any())

    # The returned neighbours must have the right sums, and be allowed. An index of -1 is padding.
    query, rank = np.nonzero(indices >= 0)
    row = indices[query, rank]
    sums_to_returned = to_host(_brute_force_sums(points, rows[row], metric))
    true_sums = sums_to_returned[query, np.arange(len(row))]
    if not np.allclose(sums[query, rank], true_sums, rtol=tolerance, atol=1e-300):
        return False
    if not _may_match(sample, query, row).all():
        return False

    max_block_values = min(budget // 16 // (8 * len(sample)), settings.max_recheck_block_values)
    blocks = batch_slices(len(rows), max_block_values // rows.shape[1])
    return not any(map(has_missed_neighbor, blocks))


def _may_match(queries: Queries, query: Indices, row: Indices) -> Flags:
    """For each pair, whether the row is not the query itself, and the group mask allows it."""
    allowed = np.ones(len(query), bool)
    if queries.members is not None:
        allowed &= queries.members[query] != row
    if queries.mask is not None:
        in_same_group = queries.mask.queries[query] == queries.mask.rows[row]
        allowed &= in_same_group == queries.mask.same
    return allowed


def _brute_force_sums(points: Floats, rows: Array, metric: Metric) -> Array:
    """The squared Euclidean, or the Manhattan, distance from each point to each row."""
    n_numeric = rows.shape[1] - metric.nominal
    differences = abs(rows - namespace(rows).asarray(points)[:, None])
    sums = (differences[..., :n_numeric] ** metric.power).sum(axis=2)
    return sums + metric.mismatch * (differences[..., n_numeric:] > 0).sum(axis=2)

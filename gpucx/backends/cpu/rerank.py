"""The last step of a screen: ranking each query's shortlisted rows by their exact distances.

Distances are handled as *sums*, before any square root, and are added up in float64 in column
order, as on every backend. The best k rows go into each query's heap.
"""

import numpy as np

from gpucx.backends.arrays import round_up
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.float32_rows import Float32Scaling, RowSubset
from gpucx.backends.cpu.heaps import push_if_nearer
from gpucx.backends.cpu.panels import take_four
from gpucx.backends.cpu.shortlists import POSITION_BITS, Scanner, Shortlists, count_below
from gpucx.backends.cpu.sums import Terms, numeric_term
from gpucx.backends.jit import tight_loop
from gpucx.backends.protocol import Neighbors
from gpucx.backends.types import Floats, Indices

_VALUES_PER_CACHE_LINE = 8


def rerank(
    scaling: Float32Scaling,
    scanner: Scanner,
    lists: Shortlists,
    rows: RowSubset,
    queries: RowSubset,
    heaps: Neighbors,
    block: slice,
) -> None:
    """Fill the heaps of a block of queries, by position in the scan, from their shortlists.

    About k rows are summed first. They give a k-th sum, and most of the other rows can then be
    skipped because their lower bounds exceed it.
    """
    n_first = min(round_up(heaps.sums.shape[1], 4), lists.list_size)
    query_indices = scanner.query_order[block]
    points, point_indices = queries.locate(query_indices)
    for keys in lists.keys[block, :n_first], lists.keys[block, n_first : lists.list_size]:
        counts = count_below(keys, scaling.thresholds(heaps.sums[query_indices, 0]))
        max_count = counts.max()
        if not max_count:
            return
        is_candidate = np.arange(max_count) < counts[:, None]
        candidates = scanner.row_order[keys[:, :max_count][is_candidate] & POSITION_BITS]
        matrix, matrix_indices = rows.locate(candidates)
        _push_exact_sums(
            scaling.terms,
            heaps,
            query_indices,
            points,
            point_indices,
            counts,
            candidates,
            matrix,
            matrix_indices,
        )


@tight_loop
def _push_exact_sums(
    terms: Terms,
    heaps: Neighbors,
    queries: Indices,
    points: Floats,
    point_indices: Indices,
    counts: Indices,
    candidates: Indices,
    matrix: Floats,
    matrix_indices: Indices,
) -> None:
    """Sum query i exactly with its ``counts[i]`` candidates, which are listed query by query.

    Its values are ``points[point_indices[i]]``, and candidate j's ``matrix[matrix_indices[j]]``.
    Four candidates are summed at once, since the additions within one sum must run in order.
    """
    power, n_numeric, mismatch = terms
    stop = 0
    for i, query in enumerate(queries):
        point = points[point_indices[i]]
        start, stop = stop, stop + counts[i]
        for j in range(start, stop, 4):
            four_rows = take_four(matrix_indices, j, stop)
            next_four_rows = take_four(matrix_indices, min(j + 4, stop), len(matrix_indices))
            sums = simd.full(4, 0.0)
            for column in range(n_numeric):
                if column % _VALUES_PER_CACHE_LINE == 0:  # candidates are scattered in memory
                    for row in next_four_rows:
                        simd.prefetch(matrix, (row, column))
                differences = simd.gather(matrix, four_rows, column) - point[column]
                sums = sums + numeric_term(differences, power)
            for column in range(n_numeric, len(point)):
                codes = simd.gather(matrix, four_rows, column)
                sums = sums + simd.where_unequal(mismatch, codes, point[column])
            for lane in range(min(4, stop - j)):
                push_if_nearer(heaps, query, simd.get_lane(sums, lane), candidates[j + lane])

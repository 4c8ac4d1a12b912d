"""The best k rows found so far for each query, kept as a max-heap.

Rows are ordered by (sum, row index), where the *sum* is the distance before any square root. So
column 0 of a query's heap is its worst neighbour so far, which a new row has to beat.
"""

import numpy as np

from gpucx.backends.jit import inline, tight_loop
from gpucx.backends.protocol import Neighbors
from gpucx.backends.types import Floats

_EMPTY_SLOT = 2**53  # an index that sorts after every row's, and is exact as a float


def new_heaps(n_queries: int, k: int, limits: Floats | None) -> Neighbors:
    """Empty heaps. Each slot starts at its query's limit, the largest sum that may enter."""
    sums = np.empty((n_queries, k))
    sums[:] = np.inf if limits is None else limits[:, None]
    return Neighbors(sums, np.full((n_queries, k), _EMPTY_SLOT, np.int64))


@inline
def push_if_nearer(heaps: Neighbors, query: int, row_sum: float, row: int) -> None:
    """Replace the query's worst neighbour with `row`, if `row` is better."""
    if _precedes(row_sum, row, heaps.sums[query, 0], heaps.indices[query, 0]):
        _replace_root(heaps, query, row_sum, row, heaps.sums.shape[1])


@tight_loop
def sort_heaps(heaps: Neighbors, start: int, stop: int) -> None:
    """Heapsort the neighbours of queries ``start:stop`` in place. Empty slots become (inf, -1)."""
    sums, indices = heaps
    for query in range(start, stop):
        for last in range(sums.shape[1] - 1, -1, -1):
            worst_sum, worst_row = sums[query, 0], indices[query, 0]
            _replace_root(heaps, query, sums[query, last], indices[query, last], last)
            is_empty = worst_row == _EMPTY_SLOT
            sums[query, last] = np.inf if is_empty else worst_sum
            indices[query, last] = -1 if is_empty else worst_row


@inline
def _precedes(row_sum: float, row: int, other_sum: float, other_row: int) -> bool:
    return (row_sum < other_sum) | ((row_sum == other_sum) & (row < other_row))


@inline
def _replace_root(heaps: Neighbors, query: int, row_sum: float, row: int, size: int) -> None:
    """Drop the root of a heap of `size` entries, and sift `row` down from there."""
    sums, indices = heaps
    slot = 0
    while 2 * slot + 1 < size:
        left = 2 * slot + 1
        right = min(left + 1, size - 1)
        # Take the worse child. Adding the comparison avoids a branch.
        child = left + _precedes(
            sums[query, left], indices[query, left], sums[query, right], indices[query, right]
        )
        if not _precedes(row_sum, row, sums[query, child], indices[query, child]):
            break
        sums[query, slot], indices[query, slot] = sums[query, child], indices[query, child]
        slot = child
    sums[query, slot], indices[query, slot] = row_sum, row

"""Each query's best k rows so far, as a max-heap in (sum, index) order."""

import numpy as np

from gpucx.backends.jit import inline, tight_loop
from gpucx.backends.protocol import Floats, Neighbors

_VACANT = 2**53  # after every row, and exact as a float


def new_heaps(queries: int, k: int, limits: Floats | None) -> Neighbors:
    """Vacancies stand at the limit, so only a row within it can take one."""
    sums = np.empty((queries, k))
    sums[:] = np.inf if limits is None else limits[:, None]
    return Neighbors(sums, np.full((queries, k), _VACANT, np.int64))


@inline
def offer(heaps: Neighbors, query: int, total: float, row: int) -> None:
    """Put `row` in place of the query's worst row, if it is better."""
    if _before(total, row, heaps.sums[query, 0], heaps.indices[query, 0]):
        _sift(heaps, query, total, row, heaps.sums.shape[1])


@tight_loop
def sort_heaps(heaps: Neighbors, start: int, stop: int) -> None:
    """Turn these queries' heaps into ascending lists, with vacancies as (inf, -1)."""
    sums, indices = heaps
    for query in range(start, stop):
        for last in range(sums.shape[1] - 1, -1, -1):
            worst_sum, worst_row = sums[query, 0], indices[query, 0]
            _sift(heaps, query, sums[query, last], indices[query, last], last)
            vacant = worst_row == _VACANT
            sums[query, last] = np.inf if vacant else worst_sum
            indices[query, last] = -1 if vacant else worst_row


@inline
def _before(total: float, row: int, other_total: float, other_row: int) -> bool:
    return (total < other_total) | ((total == other_total) & (row < other_row))


@inline
def _sift(heaps: Neighbors, query: int, total: float, row: int, size: int) -> None:
    sums, indices = heaps
    slot = 0
    while 2 * slot + 1 < size:
        left = 2 * slot + 1
        right = min(left + 1, size - 1)
        child = left + _before(
            sums[query, left], indices[query, left], sums[query, right], indices[query, right]
        )
        if not _before(total, row, sums[query, child], indices[query, child]):
            break
        sums[query, slot], indices[query, slot] = sums[query, child], indices[query, child]
        slot = child
    sums[query, slot], indices[query, slot] = total, row

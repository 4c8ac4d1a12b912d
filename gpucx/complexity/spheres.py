"""T1: how many spheres, each holding one class only, it takes to describe the table."""

import heapq

import numpy as np

from gpucx.backends.arrays import offsets_of
from gpucx.backends.protocol import Floats, Indices, Queries
from gpucx.complexity.neighborhood import enemies, neighbor_distances, neighbors, sphere_sizes
from gpucx.complexity.table import Table, index, points

_STEP_SHARE = 0.55  # of the narrowest gap between classes, as in Ho and Basu
_BATCH_ENTRIES = 2**20


def classic_t1(table: Table) -> float:
    """The share of spheres, grown in whole steps, that lie inside no other."""
    gaps = enemies(table).distances
    if not gaps.any():
        return 1.0
    step = _STEP_SHARE * gaps[gaps > 0].min()
    radii = np.maximum(np.floor(gaps / step) - 1, 0) * step
    # A sphere ends before its nearest enemy, so it can absorb only spheres of its own class.
    listed, distances = neighbors(table).indices, neighbor_distances(table)
    absorbed = np.zeros(len(table), np.bool_)
    absorbed[listed[distances < radii[:, None] - radii[listed]]] = True
    # Only a sphere that reaches past its listed neighbours can absorb any other row.
    large = np.flatnonzero(distances[:, -1] < radii - radii.min())
    open_rows = np.flatnonzero(~absorbed & (distances[:, 0] < radii.max() - radii))
    if len(large) and len(open_rows):
        rows = points(table).rows
        absorbers = table.backend.index(rows[large], table.metric)
        queries = Queries(points=rows[open_rows])
        absorbed[open_rows] = absorbers.count_within(queries, -radii[open_rows], radii[large]) > 0
    return 1 - absorbed.mean()


def survey_t1(table: Table) -> float:
    """The share of rows whose spheres a greedy cover picks.

    A sphere's gain, its number of uncovered rows, only falls, so an old count is an upper bound.
    The most promising spheres are listed a batch at a time, and picked for as long as one of them
    beats every bound outside the batch.
    """
    radii = _touching_radii(table)
    sizes = sphere_sizes(table, radii)
    gains, uncovered, picks = sizes.copy(), np.ones(len(table), np.bool_), 0
    capacity = min(_BATCH_ENTRIES, table.backend.memory_budget // 32)
    while len(queue := np.flatnonzero(uncovered & (gains > 1))):
        queue = queue[np.argsort(-gains[queue], kind="stable")]
        taken = max(1, int(np.searchsorted(np.cumsum(sizes[queue]), capacity)))
        batch = queue[:taken]
        rival = (-int(gains[queue[taken]]), int(queue[taken])) if taken < len(queue) else (-1, 0)
        contents = _contents(table, batch, radii)
        heap = list(zip((-gains[batch]).tolist(), batch.tolist(), strict=True))
        while heap and heap[0] < rival:
            promised, row = heapq.heappop(heap)
            if not uncovered[row]:
                continue
            gains[row] = gain = 1 + np.count_nonzero(uncovered[contents[row]])
            if gain == -promised:
                uncovered[row] = uncovered[contents[row]] = False
                picks += 1
            else:
                heapq.heappush(heap, (-gain, row))
    # Every sphere left covers nothing new but its own centre.
    return (picks + np.count_nonzero(uncovered)) / len(table)


def _touching_radii(table: Table) -> Floats:
    """Radii at which each sphere just touches its nearest enemy's."""
    gaps, enemy = enemies(table)
    rows = np.arange(len(table))
    # In this order a row's enemy comes before it, unless the two are each other's.
    order = np.lexsort((rows + enemy, gaps))
    order = order[(enemy[enemy] != rows)[order]]
    radii = (gaps / 2).tolist()
    for row, other, gap in zip(
        *(a.tolist() for a in (order, enemy[order], gaps[order])), strict=True
    ):
        radii[row] = gap - radii[other]
    return np.array(radii)


def _contents(table: Table, centres: Indices, radii: Floats) -> dict[int, Indices]:
    """The other rows inside each of these spheres."""
    inside = neighbor_distances(table)[centres] < radii[centres, None]
    deep = inside[:, -1]
    inside = inside[~deep]
    listed = neighbors(table).indices[centres[~deep]][inside]
    lists = [(centres[~deep], offsets_of(inside.sum(axis=1)), listed)]
    if len(large := centres[deep]):
        lists.append((large, *index(table).list_within(Queries(members=large), radii[large])))
    return {
        centre: rows[start:stop]
        for owners, offsets, rows in lists
        for centre, start, stop in zip(owners.tolist(), offsets[:-1], offsets[1:], strict=True)
    }

"""T1: how many spheres, each holding one class only, it takes to describe the table."""

import heapq

import numpy as np

from gpucx.backends.arrays import offsets_of
from gpucx.backends.protocol import Floats, Indices, Queries
from gpucx.complexity.neighborhood import enemies, neighbor_lengths, neighbors, sphere_sizes
from gpucx.complexity.subject import Subject

_STEP_SHARE = 0.55  # of the narrowest gap between classes, as in Ho and Basu
_BATCH_ENTRIES = 2**20


def classic_t1(subject: Subject) -> float:
    """The share of spheres, grown in whole steps, that lie inside no other."""
    space = subject.space
    gaps = space.metric.lengths(enemies(subject).sums)
    if not gaps.any():
        return 1.0
    step = _STEP_SHARE * gaps[gaps > 0].min()
    radii = np.maximum(np.floor(gaps / step) - 1, 0) * step
    # A sphere ends before its nearest enemy, so it can absorb only spheres of its own class.
    listed, lengths = neighbors(subject).indices, neighbor_lengths(subject)
    absorbed = np.zeros(len(gaps), np.bool_)
    absorbed[listed[lengths < radii[:, None] - radii[listed]]] = True
    # Only a sphere that reaches past its listed neighbours can absorb any other row.
    large = np.flatnonzero(lengths[:, -1] < radii - radii.min())
    open_rows = np.flatnonzero(~absorbed & (lengths[:, 0] < radii.max() - radii))
    if len(large) and len(open_rows):
        absorbers = subject.backend.index(space.points.at(large), space.metric)
        queries = Queries(points=space.points.at(open_rows))
        absorbed[open_rows] = absorbers.count_within(queries, -radii[open_rows], radii[large]) > 0
    return 1 - space.counts[absorbed].sum() / len(subject.table)


def survey_t1(subject: Subject) -> float:
    """The share of rows whose spheres a greedy cover picks.

    A sphere's gain, its number of uncovered rows, only falls, so an old count is an upper bound.
    The most promising spheres are listed a batch at a time, and picked for as long as one of them
    beats every bound outside the batch.
    """
    radii, first = _touching_radii(subject), subject.space.copies.first
    sizes = sphere_sizes(subject, radii)
    gains, uncovered, picks = sizes.copy(), subject.space.counts.copy(), 0
    capacity = min(_BATCH_ENTRIES, subject.backend.memory_budget // 32)
    while len(queue := np.flatnonzero((uncovered > 0) & (gains > 1))):
        queue = queue[np.lexsort((first[queue], -gains[queue]))]
        taken = max(1, int(np.searchsorted(np.cumsum(sizes[queue]), capacity)))
        contents = _contents(subject, queue[:taken], radii)
        # As in ECoL, the lowest row wins a tie. The entry after the batch bounds all the others.
        ahead = queue[: taken + 1]
        heap = list(zip(*(a.tolist() for a in (-gains[ahead], first[ahead], ahead)), strict=True))
        rival = heap.pop() if taken < len(queue) else (-1, 0, 0)
        while heap and heap[0] < rival:
            promised, row, centre = heapq.heappop(heap)
            if not uncovered[centre]:
                continue
            gains[centre] = gain = uncovered[centre] + uncovered[contents[centre]].sum()
            if gain == -promised:
                uncovered[centre] = uncovered[contents[centre]] = 0
                picks += 1
            else:
                heapq.heappush(heap, (-gain, row, centre))
    # Every sphere left covers nothing new but its own centre.
    return (picks + uncovered.sum()) / len(subject.table)


def _touching_radii(subject: Subject) -> Floats:
    """Radii at which each sphere just touches its nearest enemy's."""
    sums, enemy = enemies(subject)
    gaps, rows = subject.space.metric.lengths(sums), np.arange(len(sums))
    # In this order a row's enemy comes before it, unless the two are each other's.
    order = np.lexsort((rows + enemy, sums))
    order = order[(enemy[enemy] != rows)[order]]
    radii = (gaps / 2).tolist()
    for row, other, gap in zip(
        *(a.tolist() for a in (order, enemy[order], gaps[order])), strict=True
    ):
        radii[row] = gap - radii[other]
    return np.array(radii)


def _contents(subject: Subject, centres: Indices, radii: Floats) -> dict[int, Indices]:
    """The other patterns inside each of these spheres."""
    inside = neighbor_lengths(subject)[centres] < radii[centres, None]
    deep = inside[:, -1]
    inside = inside[~deep]
    listed = neighbors(subject).indices[centres[~deep]][inside]
    lists = [(centres[~deep], offsets_of(inside.sum(axis=1)), listed)]
    if len(large := centres[deep]):
        lists.append(
            (large, *subject.space.pool.index.list_within(Queries(members=large), radii[large]))
        )
    return {
        centre: rows[start:stop]
        for owners, offsets, rows in lists
        for centre, start, stop in zip(owners.tolist(), offsets[:-1], offsets[1:], strict=True)
    }

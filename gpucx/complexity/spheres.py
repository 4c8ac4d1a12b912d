"""T1: how many spheres, each holding rows of one class only, it takes to cover the table.

A sphere is grown around each *pattern* (a set of rows with equal values and label), and stops short
of its *enemy*: the nearest row of another class. The classic and the survey conventions differ in
the radii and in which spheres they count.

Searches return *sums*, such as squared Euclidean distances, which `metric.lengths` turns into
distances. Each pattern's few nearest `neighbors` are stored, so only large spheres need a search.
"""

import heapq

import numpy as np

from gpucx.backends.arrays import offsets_from_counts
from gpucx.backends.protocol import Queries
from gpucx.backends.types import Floats, Indices
from gpucx.complexity.neighborhood import enemies, neighbor_lengths, neighbors, sphere_sizes
from gpucx.complexity.subject import Subject

_GROWTH_STEP = 0.55  # of the smallest distance between classes, as in Ho and Basu
# A heap entry of `survey_t1` that only a sphere with a gain of 2 or more can beat.
_BEST_ENTRY_OF_GAIN_1 = (-1, -np.inf, 0)


def classic_t1(subject: Subject) -> float:
    """The share of spheres, grown in whole steps, that no larger sphere contains.

    Sphere i contains sphere j if the distance between their centres is below radius i - radius j.
    """
    space = subject.space
    enemy_distances = space.metric.lengths(enemies(subject).sums)
    if not enemy_distances.any():
        return 1.0
    step = _GROWTH_STEP * enemy_distances[enemy_distances > 0].min()
    radii = np.maximum(np.floor(enemy_distances / step) - 1, 0) * step

    # A sphere holds no enemy, so the spheres that it contains are of its class without a check.
    indices = neighbors(subject).indices
    distances = neighbor_lengths(subject)
    is_contained = np.zeros(len(radii), np.bool_)
    is_contained[indices[distances < radii[:, None] - radii[indices]]] = True

    # Only a sphere that reaches past its stored neighbours can contain any further sphere.
    large = np.flatnonzero(distances[:, -1] < radii - radii.min())
    undecided = np.flatnonzero(~is_contained & (distances[:, 0] < radii.max() - radii))
    if len(large) and len(undecided):
        index = subject.backend.index(space.points.at(large), space.metric)
        queries = Queries(points=space.points.at(undecided))
        # `count_within` compares a distance with the sum of two radii, so negate the inner one.
        is_contained[undecided] = index.count_within(queries, -radii[undecided], radii[large]) > 0
    return 1 - space.counts[is_contained].sum() / len(subject.table)


def survey_t1(subject: Subject) -> float:
    """The number of spheres in a greedy cover of the rows, as a share of the rows.

    Each step picks the sphere with the greatest gain: the most rows that are not yet covered. Of
    equal gains the larger sphere wins, so the order of the rows plays no part.

    This is the lazy greedy algorithm. A gain only falls, so an old one is an upper bound. The
    members of the most promising spheres are listed a batch at a time, and spheres are picked from
    a batch for as long as one of them beats every bound outside it.
    """
    radii = _touching_radii(subject)
    sizes = sphere_sizes(subject, radii)
    gains = sizes.copy()
    n_uncovered = subject.space.counts.copy()  # of each pattern's rows
    n_picked = 0
    batch_capacity = min(
        subject.settings.max_listed_sphere_members, subject.backend.memory_budget // 32
    )
    while len(queue := np.flatnonzero((n_uncovered > 0) & (gains > 1))):
        queue = queue[np.lexsort((-radii[queue], -gains[queue]))]
        batch_size = max(1, int(np.searchsorted(np.cumsum(sizes[queue]), batch_capacity)))
        members = _sphere_members(subject, queue[:batch_size], radii)

        # An entry is (-gain, -radius, centre), so the best is the least. A sorted list is a heap.
        head = queue[: batch_size + 1]
        heap = list(
            zip((-gains[head]).tolist(), (-radii[head]).tolist(), head.tolist(), strict=True)
        )
        best_outside_batch = _BEST_ENTRY_OF_GAIN_1
        if batch_size < len(queue):
            best_outside_batch = heap.pop(-1)  # the last entry is the first sphere after the batch
        while heap and heap[0] < best_outside_batch:
            negative_bound, negative_radius, centre = heapq.heappop(heap)
            if not n_uncovered[centre]:
                continue
            gains[centre] = gain = n_uncovered[centre] + n_uncovered[members[centre]].sum()
            if gain == -negative_bound:  # the bound was exact, so no other sphere gains more
                n_uncovered[centre] = n_uncovered[members[centre]] = 0
                n_picked += 1
            else:
                heapq.heappush(heap, (-gain, negative_radius, centre))
    # Every remaining sphere covers nothing new but its own centre.
    return (n_picked + n_uncovered.sum()) / len(subject.table)


def _touching_radii(subject: Subject) -> Floats:
    """Radii at which each sphere just touches the sphere of its enemy."""
    sums, enemy = enemies(subject)
    distances = subject.space.metric.lengths(sums)
    patterns = np.arange(len(sums))
    # A radius depends on the enemy's radius, so each pattern must come after its enemy. Sorting by
    # distance does that, as the enemy's own enemy is no farther away. If it is just as far, it was
    # chosen for its lower index, so the sum of the two indices breaks the tie.
    order = np.lexsort((patterns + enemy, sums))
    # Two patterns that are each other's enemy just take half of their distance each.
    is_dependent = enemy[enemy] != patterns
    order = order[is_dependent[order]]
    radii = (distances / 2).tolist()
    dependents = zip(order.tolist(), enemy[order].tolist(), distances[order].tolist(), strict=True)
    for pattern, its_enemy, distance in dependents:
        radii[pattern] = distance - radii[its_enemy]
    return np.array(radii)


def _sphere_members(subject: Subject, centres: Indices, radii: Floats) -> dict[int, Indices]:
    """The other patterns inside the sphere of each centre."""
    is_inside = neighbor_lengths(subject)[centres] < radii[centres, None]
    # A sphere that holds all of its stored neighbours may hold more, and needs a search.
    needs_search = is_inside[:, -1]
    small = centres[~needs_search]
    large = centres[needs_search]
    is_inside = is_inside[~needs_search]
    # Each entry is (centres, offsets, members), laid out like a CSR matrix.
    small_offsets = offsets_from_counts(is_inside.sum(axis=1))
    lists = [(small, small_offsets, neighbors(subject).indices[small][is_inside])]
    if len(large):
        index = subject.space.pool.index
        lists.append((large, *index.list_within(Queries(members=large), radii[large])))
    return {
        centre: members[start:stop]
        for some_centres, offsets, members in lists
        for centre, start, stop in zip(
            some_centres.tolist(), offsets[:-1], offsets[1:], strict=True
        )
    }

"""Exact k nearest neighbours from the k-d tree.

Queries walk the tree in *packets*, one query in each lane of a vector (see `packets`). A query
skips a node whose bounding box is farther away than its k-th neighbour so far. Distances are
compared as *sums*, before any square root. A set of lanes is an integer with one bit for each.
Odd nodes of the tree are branches, and node 2i is leaf i.
"""

from functools import partial

import numpy as np

from gpucx.backends.cpu.heaps import new_heaps, push_if_nearer
from gpucx.backends.cpu.packets import (
    Packet,
    TreeSearch,
    allowed_lanes,
    allowed_rows,
    load_packet,
    map_queries,
    new_packet,
    push_children,
)
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.cpu.simd import load, pop_lane, store
from gpucx.backends.cpu.tree import LEAF_SIZE, box_sums, panel_sums
from gpucx.backends.jit import inline, tight_loop
from gpucx.backends.protocol import Neighbors
from gpucx.backends.types import Floats, Indices


def fill_heaps(
    search: TreeSearch, k: int, limits: Floats | None, threads: int, settings: CpuSettings
) -> Neighbors:
    """Each query's k nearest rows with a sum of at most its limit, as unsorted heaps."""
    heaps = new_heaps(len(search.query_leaves), k, limits)
    job = partial(_find_nearest, search, heaps)
    map_queries(search, job, threads, settings, "Finding neighbours")
    return heaps


def estimate_rows_visited(search: TreeSearch, k: int, limits: Floats | None) -> float:
    """How many rows the tree examines for each query, measured on four evenly spaced packets."""
    order = np.argsort(search.query_leaves)
    starts = np.linspace(0, len(order) - LEAF_SIZE, 6, dtype=np.int64)[1:-1]  # not the two ends
    sample = order[(starts[:, None] + np.arange(LEAF_SIZE)).ravel()]
    trial = search._replace(
        point_indices=search.point_indices[sample],
        excluded_rows=search.excluded_rows[sample],
        query_groups=search.query_groups[sample],
        query_leaves=search.query_leaves[sample],
    )
    heaps = new_heaps(len(sample), k, None if limits is None else limits[sample])
    n_scans = _find_nearest(trial, heaps, new_packet(trial), np.arange(len(sample)))
    return n_scans * LEAF_SIZE / len(sample)


@tight_loop
def _find_nearest(search: TreeSearch, heaps: Neighbors, packet: Packet, queries: Indices) -> int:
    """Fill these queries' heaps. Returns the work done, in scans of one leaf for one query."""
    n_scans = 0
    for start in range(0, len(queries), LEAF_SIZE):
        lane_queries = queries[start : start + LEAF_SIZE]
        load_packet(search, packet, lane_queries)
        # A query's own leaf comes first, since it gives a tight limit to prune with.
        for lane, query in enumerate(lane_queries):
            _scan_leaf(search, heaps, packet, lane, query, search.query_leaves[query])
        stack_size = 1
        while stack_size:
            stack_size -= 1
            node = packet.stack[stack_size]
            lanes = allowed_lanes(search, packet, node) & _lanes_in_range(search, packet, node)
            n_scans += 1  # testing a box for the packet costs as much as one scan
            if lanes and node & 1:  # a branch
                first_lane = pop_lane(lanes)[0]
                stack_size = push_children(search.tree, packet, node, stack_size, first_lane)
                continue
            while lanes:
                lane, lanes = pop_lane(lanes)
                if node // 2 != search.query_leaves[lane_queries[lane]]:  # not scanned above
                    _scan_leaf(search, heaps, packet, lane, lane_queries[lane], node // 2)
                    n_scans += 1
    return n_scans


@inline
def _lanes_in_range(search: TreeSearch, packet: Packet, node: int) -> int:
    """A bit for each lane whose worst neighbour could be beaten by a row under `node`."""
    min_sums = box_sums(search.tree, node, packet.panel)
    worst_sums = load(packet.limits, (0, 0), LEAF_SIZE)
    worst_rows = load(packet.limits, (1, 0), LEAF_SIZE)
    # Ties go to the lower index. Without pruning on that, n duplicate rows would cost n^2.
    return (min_sums < worst_sums) | (
        (min_sums == worst_sums) & (worst_rows > search.row_indices.low[node, 0])
    )


@inline
def _scan_leaf(
    search: TreeSearch, heaps: Neighbors, packet: Packet, lane: int, query: int, leaf: int
) -> None:
    """Add a leaf's nearer rows to one query's heap, and tighten the limits of its lane."""
    tree = search.tree
    sums = panel_sums(tree.panels, leaf, search.points, packet.point_indices[lane], tree.terms)
    hits = sums <= heaps.sums[query, 0]
    if hits:
        hits &= allowed_rows(search, query, leaf)
        store(packet.sums, (0,), sums)
        while hits:
            hit, hits = pop_lane(hits)
            push_if_nearer(heaps, query, packet.sums[hit], tree.row_in_slot[leaf * LEAF_SIZE + hit])
            hits &= sums <= heaps.sums[query, 0]
    # The root of a heap is the query's worst neighbour so far.
    packet.limits[0, lane], packet.limits[1, lane] = heaps.sums[query, 0], heaps.indices[query, 0]

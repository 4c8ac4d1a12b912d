"""Nearest rows by direct sums, skipping the parts of the tree that cannot hold one."""

from functools import partial

import numpy as np

from gpucx.backends.cpu import packets
from gpucx.backends.cpu.heaps import new_heaps, offer
from gpucx.backends.cpu.packets import (
    Packet,
    Walk,
    descend,
    lanes_allowed,
    load_packet,
    rows_allowed,
)
from gpucx.backends.cpu.simd import load, pop_lane, store
from gpucx.backends.cpu.tree import LEAF, box_sums, panel_sums
from gpucx.backends.jit import inline, tight_loop
from gpucx.backends.protocol import Floats, Indices, Neighbors


def fill_heaps(walk: Walk, k: int, limits: Floats | None, threads: int) -> Neighbors:
    heaps = new_heaps(len(walk.homes), k, limits)
    packets.run(walk, partial(_search, walk, heaps), threads, "Finding neighbours")
    return heaps


def rows_visited(walk: Walk, k: int, limits: Floats | None) -> float:
    """How many rows the tree looks at per query, judged from a few packets."""
    order = np.argsort(walk.homes)
    starts = np.linspace(0, len(order) - LEAF, 6, dtype=np.int64)[1:-1]
    sample = order[(starts[:, None] + np.arange(LEAF)).ravel()]
    sampled = walk._replace(
        point_of=walk.point_of[sample],
        selves=walk.selves[sample],
        query_groups=walk.query_groups[sample],
        homes=walk.homes[sample],
    )
    heaps = new_heaps(len(sample), k, None if limits is None else limits[sample])
    scans = _search(sampled, heaps, packets.new_packet(sampled), np.arange(len(sample)))
    return scans * LEAF / len(sample)


@tight_loop
def _search(walk: Walk, heaps: Neighbors, packet: Packet, queries: Indices) -> int:
    """Returns the work done, counted in scans of one leaf for one query."""
    scans = 0
    for start in range(0, len(queries), LEAF):
        members = queries[start : start + LEAF]
        load_packet(walk, packet, members)
        for lane, query in enumerate(members):
            _scan(walk, heaps, packet, lane, query, walk.homes[query])
        depth = 1
        while depth:
            depth -= 1
            node = packet.stack[depth]
            lanes = lanes_allowed(walk, packet, node) & _may_improve(walk, packet, node)
            scans += 1
            if lanes and node & 1:
                depth = descend(walk.tree, packet, node, depth, pop_lane(lanes)[0])
                continue
            while lanes:
                lane, lanes = pop_lane(lanes)
                if node // 2 != walk.homes[members[lane]]:
                    _scan(walk, heaps, packet, lane, members[lane], node // 2)
                    scans += 1
    return scans


@inline
def _may_improve(walk: Walk, packet: Packet, node: int) -> int:
    # Pruning ties by index is what keeps a million duplicates from costing a million squared.
    gap = box_sums(walk.tree, node, packet.panel)
    worst_sums, worst_rows = load(packet.reach, (0, 0), LEAF), load(packet.reach, (1, 0), LEAF)
    return (gap < worst_sums) | ((gap == worst_sums) & (worst_rows > walk.numbers.low[node, 0]))


@inline
def _scan(walk: Walk, heaps: Neighbors, packet: Packet, lane: int, query: int, leaf: int) -> None:
    tree = walk.tree
    sums = panel_sums(tree.panels, leaf, walk.points, packet.point_of[lane], tree.terms)
    hits = sums <= heaps.sums[query, 0]
    if hits:
        hits &= rows_allowed(walk, query, leaf)
        store(packet.sums, (0,), sums)
        while hits:
            hit, hits = pop_lane(hits)
            offer(heaps, query, packet.sums[hit], tree.order[leaf * LEAF + hit])
            hits &= sums <= heaps.sums[query, 0]
    packet.reach[0, lane], packet.reach[1, lane] = heaps.sums[query, 0], heaps.indices[query, 0]

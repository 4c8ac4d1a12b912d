"""Counting and listing the rows within a radius."""

from functools import partial

import numpy as np

from gpucx.backends.arrays import offsets_of
from gpucx.backends.cpu import packets, simd
from gpucx.backends.cpu.packets import (
    Packet,
    Walk,
    descend,
    lanes_allowed,
    load_packet,
    rows_allowed,
)
from gpucx.backends.cpu.simd import load, pop_lane
from gpucx.backends.cpu.sums import lengths
from gpucx.backends.cpu.tree import LEAF, Attribute, attribute, box_sums, panel_sums
from gpucx.backends.jit import tight_loop
from gpucx.backends.protocol import Floats, Indices


def count_within(walk: Walk, radii: Floats, row_radii: Floats | None, threads: int) -> Indices:
    counts = np.zeros(len(radii), np.int64)
    _run(walk, radii, row_radii, counts, np.empty(0, np.int64), threads)
    return counts


def list_within(walk: Walk, radii: Floats, threads: int) -> tuple[Indices, Indices]:
    offsets = offsets_of(count_within(walk, radii, None, threads))
    found = np.empty(offsets[-1], np.int64)
    _run(walk, radii, None, offsets[:-1].copy(), found, threads)
    # The tree finds them in its own order. One sort puts every query's rows in theirs.
    lines = np.repeat(np.arange(len(radii)) << 32, np.diff(offsets))
    found += lines
    found.sort()
    return offsets, found - lines


def _run(
    walk: Walk,
    radii: Floats,
    row_radii: Floats | None,
    cursors: Indices,
    found: Indices,
    threads: int,
) -> None:
    extra = attribute(walk.tree, np.zeros(len(walk.tree.order)) if row_radii is None else row_radii)
    job = partial(_search, walk, radii.astype(np.float64), extra, cursors, found)
    packets.run(walk, job, threads, "Searching within radii")


@tight_loop
def _search(
    walk: Walk,
    radii: Floats,
    row_radii: Attribute,
    cursors: Indices,
    found: Indices,
    packet: Packet,
    queries: Indices,
) -> None:
    """Advance each query's cursor once per row in range; write the rows if `found` has room."""
    tree = walk.tree
    for start in range(0, len(queries), LEAF):
        members = queries[start : start + LEAF]
        load_packet(walk, packet, members)
        for lane, query in enumerate(members):
            packet.reach[0, lane] = radii[query]
        depth = 1
        while depth:
            depth -= 1
            node = packet.stack[depth]
            reach = load(packet.reach, (0, 0), LEAF) + row_radii.high[node, 0]
            lanes = lengths(box_sums(tree, node, packet.panel), tree.terms) < reach
            lanes &= lanes_allowed(walk, packet, node)
            if lanes and node & 1:
                depth = descend(tree, packet, node, depth, 0)
                continue
            while lanes:
                lane, lanes = pop_lane(lanes)
                query, point, leaf = members[lane], packet.point_of[lane], node // 2
                sums = panel_sums(tree.panels, leaf, walk.points, point, tree.terms)
                reach = load(row_radii.values, (leaf, 0), LEAF) + radii[query]
                hits = (lengths(sums, tree.terms) < reach) & rows_allowed(walk, query, leaf)
                if len(found) == 0:
                    cursors[query] += simd.count_lanes(hits)
                    continue
                while hits:
                    hit, hits = pop_lane(hits)
                    found[cursors[query]] = tree.order[leaf * LEAF + hit]
                    cursors[query] += 1

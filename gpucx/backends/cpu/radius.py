"""Counting and listing the rows within a radius of each query, from the k-d tree.

Queries walk the tree in *packets*, one query in each lane of a vector (see `packets`). Radii are
*lengths*: Euclidean or Manhattan distances, never squared ones. A set of lanes is an integer with
one bit for each. Odd nodes of the tree are branches, and node 2i is leaf i.
"""

from functools import partial

import numpy as np

from gpucx.backends.arrays import offsets_from_counts
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.packets import (
    Packet,
    TreeSearch,
    allowed_lanes,
    allowed_rows,
    load_packet,
    map_queries,
    push_children,
)
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.cpu.simd import load, pop_lane
from gpucx.backends.cpu.sums import lengths
from gpucx.backends.cpu.tree import LEAF_SIZE, RowValues, arrange_values, box_sums, panel_sums
from gpucx.backends.jit import tight_loop
from gpucx.backends.types import Floats, Indices


def count_within(
    search: TreeSearch, radii: Floats, row_radii: Floats | None, threads: int, settings: CpuSettings
) -> Indices:
    """For each query i, the number of rows j nearer than ``radii[i] + row_radii[j]``."""
    counts = np.zeros(len(radii), np.int64)
    _run_search(search, radii, row_radii, counts, np.empty(0, np.int64), threads, settings)
    return counts


def list_within(
    search: TreeSearch, radii: Floats, threads: int, settings: CpuSettings
) -> tuple[Indices, Indices]:
    """The rows nearer than each query's radius, as CSR offsets and sorted indices."""
    offsets = offsets_from_counts(count_within(search, radii, None, threads, settings))
    indices = np.empty(offsets[-1], np.int64)
    _run_search(search, radii, None, offsets[:-1].copy(), indices, threads, settings)
    # With the query's number in the high bits, a single sort orders every query's rows.
    query_bits = np.repeat(np.arange(len(radii)) << 32, np.diff(offsets))
    indices += query_bits
    indices.sort()
    return offsets, indices - query_bits


def _run_search(
    search: TreeSearch,
    radii: Floats,
    row_radii: Floats | None,
    cursors: Indices,
    indices: Indices,
    threads: int,
    settings: CpuSettings,
) -> None:
    """Find every query's rows in range, in parallel, and write them to `indices` from `cursors`."""
    if row_radii is None:
        row_radii = np.zeros(len(search.tree.row_in_slot))
    arranged_radii = arrange_values(search.tree, row_radii)
    job = partial(_find_within, search, radii.astype(np.float64), arranged_radii, cursors, indices)
    map_queries(search, job, threads, settings, "Finding nearby rows")


@tight_loop
def _find_within(
    search: TreeSearch,
    radii: Floats,
    row_radii: RowValues,
    cursors: Indices,
    indices: Indices,
    packet: Packet,
    queries: Indices,
) -> None:
    """Write each row in range at its query's cursor in `indices`, and advance the cursor.

    If `indices` is empty, nothing is written, so the cursors only count.
    """
    tree = search.tree
    for start in range(0, len(queries), LEAF_SIZE):
        lane_queries = queries[start : start + LEAF_SIZE]
        load_packet(search, packet, lane_queries)
        for lane, query in enumerate(lane_queries):
            packet.limits[0, lane] = radii[query]
        stack_size = 1
        while stack_size:
            stack_size -= 1
            node = packet.stack[stack_size]
            # A query needs the node if it reaches the box, given the largest row radius in there.
            limits = load(packet.limits, (0, 0), LEAF_SIZE) + row_radii.high[node, 0]
            lanes = lengths(box_sums(tree, node, packet.panel), tree.terms) < limits
            lanes &= allowed_lanes(search, packet, node)
            if lanes and node & 1:  # a branch
                stack_size = push_children(tree, packet, node, stack_size, 0)  # any order will do
                continue
            while lanes:
                lane, lanes = pop_lane(lanes)
                query = lane_queries[lane]
                point = packet.point_indices[lane]
                leaf = node // 2
                sums = panel_sums(tree.panels, leaf, search.points, point, tree.terms)
                limits = load(row_radii.values, (leaf, 0), LEAF_SIZE) + radii[query]
                hits = (lengths(sums, tree.terms) < limits) & allowed_rows(search, query, leaf)
                if len(indices) == 0:
                    cursors[query] += simd.count_lanes(hits)
                    continue
                while hits:
                    hit, hits = pop_lane(hits)
                    indices[cursors[query]] = tree.row_in_slot[leaf * LEAF_SIZE + hit]
                    cursors[query] += 1

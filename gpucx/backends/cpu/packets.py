"""Walking the tree with LEAF nearby queries at once, one in each vector lane.

A node costs one vector operation per column for the whole packet, and a leaf is fetched once for
all the queries that need it. Where nothing can be pruned, this is simply a tiled direct scan.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.cpu.simd import load
from gpucx.backends.cpu.tiles import pack
from gpucx.backends.cpu.tree import LEAF, Attribute, Tree, attribute, locate, root
from gpucx.backends.jit import aligned, frozen, inline
from gpucx.backends.protocol import Floats, GroupMask, Indices, Queries
from gpucx.backends.threads import TASK_WORK, parallel

Result = TypeVar("Result")


class Walk(NamedTuple):
    """A search in the tree's terms. Without a mask, all rows and queries are one group."""

    tree: Tree
    numbers: Attribute  # each row's index
    groups: Attribute
    same: bool
    points: Floats
    point_of: Indices  # (q,) each query's row in `points`
    selves: Indices  # (q,) the row that each query must not see, or -1
    query_groups: Indices  # (q,)
    homes: Indices  # (q,) the leaf that each query lies in


class Packet(NamedTuple):
    """One thread's scratch space."""

    panel: Floats  # (d, LEAF)
    point_of: Indices  # (LEAF,)
    groups: Floats  # (LEAF,)
    reach: Floats  # (2, LEAF) how far each lane still has to look
    sums: Floats  # (LEAF,)
    stack: Indices


def plan(tree: Tree, numbers: Attribute, rows: Floats, queries: Queries) -> Walk:
    count = len(queries)
    if queries.members is None:
        points, point_of, selves = (
            frozen(np.asarray(queries.points)),
            np.arange(count),
            np.full(count, -1),
        )
        homes = np.empty(count, np.int64)
        locate(tree, points, homes)
    else:
        point_of = selves = queries.members.astype(np.int64)
        points, homes = rows, tree.slots[selves] // LEAF
    mask = queries.mask or GroupMask(np.zeros(len(rows), int), np.zeros(count, int), same=True)
    groups, query_groups = attribute(tree, mask.rows), mask.queries.astype(np.int64)
    return Walk(tree, numbers, groups, mask.same, points, point_of, selves, query_groups, homes)


def run(
    walk: Walk, job: Callable[[Packet, Indices], Result], threads: int, description: str
) -> list[Result]:
    """Hand `job` the queries in runs that lie close together."""
    order = np.argsort(walk.homes)
    packets = min(16 * TASK_WORK // walk.tree.panels.size, len(order) // (4 * threads)) // LEAF
    parts = spans(len(order), LEAF * max(packets, 1, 2**16 // walk.tree.panels.size))
    return parallel(lambda part: job(new_packet(walk), order[part]), parts, threads, description)


def new_packet(walk: Walk) -> Packet:
    return Packet(
        panel=aligned((walk.points.shape[1], LEAF), np.float64),
        point_of=np.empty(LEAF, np.int64),
        groups=np.empty(LEAF),
        reach=np.empty((2, LEAF)),
        sums=np.empty(LEAF),
        stack=np.empty(64, np.int64),
    )


@inline
def load_packet(walk: Walk, packet: Packet, queries: Indices) -> None:
    """Load at most LEAF queries, and put the root on the stack. Spare lanes see no node."""
    packet.reach[:] = np.nan
    packet.groups[:] = np.nan
    for lane, query in enumerate(queries):
        packet.point_of[lane] = walk.point_of[query]
        packet.groups[lane] = walk.query_groups[query]
    pack(walk.points, packet.point_of[: len(queries)], packet.panel)
    packet.stack[0] = root(walk.tree)


@inline
def lanes_allowed(walk: Walk, packet: Packet, node: int) -> int:
    """The lanes whose group may see some row under `node`."""
    groups = load(packet.groups, (0,), LEAF)
    low, high = walk.groups.low[node, 0], walk.groups.high[node, 0]
    if walk.same:
        return (groups >= low) & (groups <= high)
    return (groups > low) | (groups < high)


@inline
def rows_allowed(walk: Walk, query: int, leaf: int) -> int:
    """The rows of a leaf that a query may see."""
    numbers = load(walk.numbers.values, (leaf, 0), LEAF)
    alike = load(walk.groups.values, (leaf, 0), LEAF) == walk.query_groups[query]
    return (numbers >= 0) & ~(numbers == walk.selves[query]) & (alike if walk.same else ~alike)


@inline
def descend(tree: Tree, packet: Packet, node: int, depth: int, lane: int) -> int:
    """Stack a branch's children, with the one on this lane's side on top; return the new depth."""
    near = int(packet.panel[tree.axes[node], lane] > tree.cuts[node])
    packet.stack[depth] = tree.children[node, 1 - near]
    packet.stack[depth + 1] = tree.children[node, near]
    return depth + 2

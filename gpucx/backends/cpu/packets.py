"""What the searches of the k-d tree share: walking it with a packet of queries at a time.

A *packet* is LEAF_SIZE nearby queries, one in each lane of a vector. Testing a node then costs one
vector operation per column for the whole packet, and a leaf is fetched once for all the queries
that need it. Where nothing can be pruned, the walk amounts to a blocked brute-force scan.

A set of lanes, or of a leaf's rows, is an integer with one bit for each.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import batch_slices
from gpucx.backends.cpu.panels import pack_panel
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.cpu.simd import load
from gpucx.backends.cpu.tree import LEAF_SIZE, RowValues, Tree, arrange_values, find_leaves, root
from gpucx.backends.jit import aligned, inline, read_only
from gpucx.backends.protocol import GroupMask, Queries
from gpucx.backends.threads import parallel
from gpucx.backends.types import Floats, Indices

_MAX_TREE_DEPTH = 64


class TreeSearch(NamedTuple):
    """A tree and its queries, as arrays.

    A *group mask* restricts each query to the rows of its own group, such as its class, or to those
    of the other groups. Without a mask, all rows and queries are in one group.
    """

    tree: Tree
    row_indices: RowValues
    row_groups: RowValues
    same_group: bool  # whether a query sees only its own group, or only the others
    points: Floats
    point_indices: Indices  # (q,) each query's row in `points`
    excluded_rows: Indices  # (q,) the indexed row that is the query itself, or -1
    query_groups: Indices  # (q,)
    query_leaves: Indices  # (q,) the leaf that each query lies in


class Packet(NamedTuple):
    """One thread's scratch space, with an entry for each lane."""

    panel: Floats  # (d, LEAF_SIZE) the queries' values, column by column
    point_indices: Indices  # (LEAF_SIZE,)
    groups: Floats  # (LEAF_SIZE,)
    limits: Floats  # (2, LEAF_SIZE) how far each query must still look, and a tie-breaking index
    sums: Floats  # (LEAF_SIZE,) from one query to the rows of a leaf
    stack: Indices  # the nodes still to visit


def new_search(tree: Tree, row_indices: RowValues, rows: Floats, queries: Queries) -> TreeSearch:
    """Set up a search for queries that are new points, or else `members` of the tree's rows."""
    n_queries = len(queries)
    if queries.members is None:
        points = read_only(np.asarray(queries.points))
        point_indices = np.arange(n_queries)
        excluded_rows = np.full(n_queries, -1)
        query_leaves = np.empty(n_queries, np.int64)
        find_leaves(tree, points, query_leaves)
    else:
        points = rows
        point_indices = excluded_rows = queries.members.astype(np.int64)
        query_leaves = tree.slot_of_row[point_indices] // LEAF_SIZE
    mask = queries.mask or GroupMask(np.zeros(len(rows), int), np.zeros(n_queries, int), same=True)
    return TreeSearch(
        tree=tree,
        row_indices=row_indices,
        row_groups=arrange_values(tree, mask.rows),
        same_group=mask.same,
        points=points,
        point_indices=point_indices,
        excluded_rows=excluded_rows,
        query_groups=mask.queries.astype(np.int64),
        query_leaves=query_leaves,
    )


def map_queries(
    search: TreeSearch,
    job: Callable[[Packet, Indices], object],
    threads: int,
    settings: CpuSettings,
    description: str,
) -> None:
    """Call ``job(scratch, queries)`` in parallel on batches of queries that lie close together."""
    order = np.argsort(search.query_leaves)
    max_query_work = search.tree.panels.size  # if nothing is pruned
    # Aim at four batches for each thread, unless that makes them very long or very short.
    batch_size = min(16 * settings.task_work // max_query_work, len(order) // (4 * threads))
    min_packets = max(1, 2**16 // max_query_work)
    n_packets = max(batch_size // LEAF_SIZE, min_packets)
    batches = batch_slices(len(order), n_packets * LEAF_SIZE)
    parallel(lambda batch: job(new_packet(search), order[batch]), batches, threads, description)


def new_packet(search: TreeSearch) -> Packet:
    return Packet(
        panel=aligned((search.points.shape[1], LEAF_SIZE), np.float64),
        point_indices=np.empty(LEAF_SIZE, np.int64),
        groups=np.empty(LEAF_SIZE),
        limits=np.empty((2, LEAF_SIZE)),
        sums=np.empty(LEAF_SIZE),
        stack=np.empty(_MAX_TREE_DEPTH, np.int64),
    )


@inline
def load_packet(search: TreeSearch, packet: Packet, queries: Indices) -> None:
    """Load at most LEAF_SIZE queries, and put the root on the stack."""
    # NaN fails every comparison, so unused lanes never ask for a node.
    packet.limits[:] = np.nan
    packet.groups[:] = np.nan
    for lane, query in enumerate(queries):
        packet.point_indices[lane] = search.point_indices[query]
        packet.groups[lane] = search.query_groups[query]
    pack_panel(search.points, packet.point_indices[: len(queries)], packet.panel)
    packet.stack[0] = root(search.tree)


@inline
def allowed_lanes(search: TreeSearch, packet: Packet, node: int) -> int:
    """The lanes for which the group mask may allow some row under `node`."""
    groups = load(packet.groups, (0,), LEAF_SIZE)
    low, high = search.row_groups.low[node, 0], search.row_groups.high[node, 0]
    if search.same_group:
        return (groups >= low) & (groups <= high)
    return (groups > low) | (groups < high)  # some row is of another group


@inline
def allowed_rows(search: TreeSearch, query: int, leaf: int) -> int:
    """The rows of a leaf that the group mask allows, except the query itself and unused slots."""
    indices = load(search.row_indices.values, (leaf, 0), LEAF_SIZE)
    in_group = load(search.row_groups.values, (leaf, 0), LEAF_SIZE) == search.query_groups[query]
    other_rows = (indices >= 0) & ~(indices == search.excluded_rows[query])
    return other_rows & (in_group if search.same_group else ~in_group)


@inline
def push_children(tree: Tree, packet: Packet, node: int, stack_size: int, lane: int) -> int:
    """Stack a branch's children, the one nearer this lane's query on top; return the new size."""
    near_side = int(packet.panel[tree.split_columns[node], lane] > tree.split_values[node])
    packet.stack[stack_size] = tree.children[node, 1 - near_side]
    packet.stack[stack_size + 1] = tree.children[node, near_side]
    return stack_size + 2

"""A balanced k-d tree whose leaves are laid out for vector instructions.

Every leaf but the last holds exactly LEAF_SIZE rows, as a *panel*: column by column, so that one
vector load fetches a column of them all. Nodes are numbered from left to right. Leaf i is node 2i,
and the branch between leaves i - 1 and i is node 2i - 1, so odd nodes are branches. A row's *slot*
is its position when the rows are listed leaf by leaf.

A *sum* is a distance before any square root. `Terms` says what each column adds to it: numeric
columns come first, and then category codes, which add a fixed *mismatch* if they differ.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import batch_slices, ceil_div
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.panels import pack_panel
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.cpu.simd import Vector, load
from gpucx.backends.cpu.sums import Terms, numeric_term
from gpucx.backends.jit import aligned, inline, tight_loop
from gpucx.backends.threads import parallel
from gpucx.backends.types import Floats, Indices

LEAF_SIZE = 32


class Tree(NamedTuple):
    terms: Terms
    branches: Indices  # parents before their children, the root first
    children: Indices  # (nodes, 2)
    split_columns: Indices  # (nodes,)
    split_values: Floats  # (nodes,)
    row_in_slot: Indices  # (n,)
    slot_of_row: Indices  # (n,)
    panels: Floats  # (leaves, d, LEAF_SIZE)
    low: Floats  # (nodes, d) the corners of each node's bounding box
    high: Floats


class RowValues(NamedTuple):
    """A number for each row, such as its group, with its range under each node for pruning."""

    values: Floats  # (leaves, LEAF_SIZE). Unused slots hold NaN, which fails every comparison.
    low: Floats  # (nodes, 1)
    high: Floats


def build(rows: Floats, terms: Terms, threads: int, settings: CpuSettings) -> Tree:
    """Split the rows recursively at the median of the column with the largest spread."""
    n_rows, n_columns = rows.shape
    n_leaves = ceil_div(n_rows, LEAF_SIZE)
    n_nodes = 2 * n_leaves - 1
    levels = _leaf_ranges_by_level(n_leaves)
    tree = Tree(
        terms,
        branches=np.concatenate([_branch_nodes(level) for level in levels]),
        children=np.zeros((n_nodes, 2), np.int64),
        split_columns=np.zeros(n_nodes, np.int64),
        split_values=np.zeros(n_nodes),
        row_in_slot=np.arange(n_rows),
        slot_of_row=np.empty(n_rows, np.int64),
        panels=aligned((n_leaves, n_columns, LEAF_SIZE), np.float64),
        low=np.empty((n_nodes, n_columns)),
        high=np.empty((n_nodes, n_columns)),
    )

    # The branches of one level cover separate rows, so they can be split in parallel.
    key_buffer = np.empty(n_rows)
    split = partial(_split_branches, tree, rows, key_buffer)
    for level in levels:
        batches = batch_slices(len(level), len(level) * settings.tree_task_rows // n_rows)
        parallel(split, [level[batch] for batch in batches], threads, "Indexing rows")
    tree.slot_of_row[tree.row_in_slot] = np.arange(n_rows)

    def fill(leaves: slice) -> None:
        _fill_panels(tree, rows, leaves.start, leaves.stop)

    batches = batch_slices(n_leaves, settings.tree_task_rows // LEAF_SIZE)
    parallel(fill, batches, threads, "Indexing rows")
    _compute_boxes(tree, tree.panels, tree.low, tree.high)
    return tree


def arrange_values(tree: Tree, values: Floats | Indices) -> RowValues:
    """Put a value for each row in slot order, and find their range under each node."""
    panels = np.full((len(tree.panels), 1, LEAF_SIZE), np.nan)
    panels.ravel()[: len(values)] = values[tree.row_in_slot]
    low, high = np.empty((2, len(tree.children), 1))
    _compute_boxes(tree, panels, low, high)
    return RowValues(panels.reshape(-1, LEAF_SIZE), low, high)


@inline
def root(tree: Tree) -> int:
    return tree.branches[0] if len(tree.branches) else 0


@tight_loop
def find_leaves(tree: Tree, points: Floats, leaves: Indices) -> None:
    """Fill `leaves` with the leaf that each point falls into."""
    for point in range(len(points)):
        node = root(tree)
        while node & 1:  # a branch
            side = int(points[point, tree.split_columns[node]] > tree.split_values[node])
            node = tree.children[node, side]
        leaves[point] = node // 2


@inline
def panel_sums(panels: Floats, panel: int, points: Floats, point: int, terms: Terms) -> Vector:
    """The exact sums from ``points[point]`` to the LEAF_SIZE rows of ``panels[panel]``."""
    total = simd.full(LEAF_SIZE, 0.0)
    for column in range(terms.n_numeric):
        difference = load(panels, (panel, column, 0), LEAF_SIZE) - points[point, column]
        total = total + numeric_term(difference, terms.power)
    for column in range(terms.n_numeric, points.shape[1]):
        codes = load(panels, (panel, column, 0), LEAF_SIZE)
        total = total + simd.where_unequal(terms.mismatch, codes, points[point, column])
    return total


@inline
def box_sums(tree: Tree, node: int, panel: Floats) -> Vector:
    """The sums from a panel's points to the nearest point of a node's bounding box.

    Rounding is monotonic, so even in floating point no row in the box has a smaller sum.
    """
    total = simd.full(LEAF_SIZE, 0.0)
    terms = tree.terms
    for column in range(terms.n_numeric):
        values = load(panel, (column, 0), LEAF_SIZE)
        difference = _clip_to_box(values, tree, node, column) - values
        total = total + numeric_term(difference, terms.power)
    for column in range(terms.n_numeric, len(panel)):
        codes = load(panel, (column, 0), LEAF_SIZE)
        clipped = _clip_to_box(codes, tree, node, column)
        total = total + simd.where_unequal(terms.mismatch, codes, clipped)
    return total


@inline
def _clip_to_box(values: Vector, tree: Tree, node: int, column: int) -> Vector:
    return simd.minimum(simd.maximum(values, tree.low[node, column]), tree.high[node, column])


def _leaf_ranges_by_level(n_leaves: int) -> list[Indices]:
    """For each depth, the (start, stop) range of leaves under each of its branches."""
    levels = []
    ranges = np.array([[0, n_leaves]])
    while len(ranges):
        ranges = ranges[ranges[:, 1] - ranges[:, 0] > 1]
        levels.append(ranges)
        middle = ranges.sum(axis=1) // 2
        ranges = np.column_stack([ranges[:, 0], middle, middle, ranges[:, 1]]).reshape(-1, 2)
    return levels


def _branch_nodes(leaf_ranges: Indices) -> Indices:
    """The number of the branch that halves each range of leaves."""
    return leaf_ranges.sum(axis=1) // 2 * 2 - 1


@tight_loop
def _split_branches(tree: Tree, rows: Floats, key_buffer: Floats, leaf_ranges: Indices) -> None:
    """Choose the split of the branch over each range of leaves, and partition its rows."""
    for i in range(len(leaf_ranges)):
        start, stop = leaf_ranges[i, 0], leaf_ranges[i, 1]
        middle = (start + stop) // 2
        node = 2 * middle - 1
        for side, (a, b) in enumerate(((start, middle), (middle, stop))):
            is_leaf = b - a == 1
            tree.children[node, side] = 2 * a if is_leaf else (a + b) // 2 * 2 - 1
        indices = tree.row_in_slot[start * LEAF_SIZE : stop * LEAF_SIZE]
        keys = key_buffer[start * LEAF_SIZE : stop * LEAF_SIZE]
        # The boxes are not filled yet, so this node's serves as scratch space.
        column = _widest_column(rows, indices, tree.terms, tree.low[node], tree.high[node])
        for slot in range(len(indices)):
            keys[slot] = rows[indices[slot], column]
        n_left = (middle - start) * LEAF_SIZE
        _partition(keys, indices, n_left)
        tree.split_columns[node], tree.split_values[node] = column, keys[n_left]


@inline
def _widest_column(
    rows: Floats, indices: Indices, terms: Terms, totals: Floats, spreads: Floats
) -> int:
    """The column with the largest mean absolute deviation in a sample of ``rows[indices]``.

    To avoid divisions, `spreads` holds those deviations times the squared sample size.
    """
    sample = indices[:: max(1, len(indices) // 32)]
    totals[:] = spreads[:] = 0.0
    for row in sample:
        for column in range(len(totals)):
            totals[column] += rows[row, column]
    for row in sample:
        for column in range(len(totals)):
            spreads[column] += abs(rows[row, column] * len(sample) - totals[column])
    # However far apart their codes are, two categories differ by only one mismatch.
    for column in range(terms.n_numeric, len(totals)):
        spreads[column] = min(spreads[column], len(sample) ** 2 * terms.mismatch / 2)
    best = 0
    for column in range(len(totals)):
        if spreads[column] > spreads[best]:
            best = column
    return best


@inline
def _partition(keys: Floats, indices: Indices, rank: int) -> None:
    """Move the `rank` lowest (key, index) pairs to the front of both arrays, the next one after.

    This is a branch-free quickselect. Breaking ties by index leaves duplicate rows in index order,
    which lets a search prune them.
    """
    first, last = 0, len(keys) - 1
    random_state = 1
    while first < last:
        random_state = random_state * 48271 % (2**31 - 1)  # the MINSTD generator
        pivot = first + random_state % (last - first + 1)
        pivot_key, pivot_index = keys[pivot], indices[pivot]
        keys[pivot], indices[pivot] = keys[last], indices[last]
        boundary = first  # everything before it is below the pivot
        for i in range(first, last):
            key, index = keys[i], indices[i]
            keys[i], indices[i] = keys[boundary], indices[boundary]
            keys[boundary], indices[boundary] = key, index
            boundary += (key < pivot_key) | ((key == pivot_key) & (index < pivot_index))
        keys[last], indices[last] = keys[boundary], indices[boundary]
        keys[boundary], indices[boundary] = pivot_key, pivot_index
        if boundary <= rank:
            first = boundary + 1
        if boundary >= rank:
            last = boundary - 1


@tight_loop
def _fill_panels(tree: Tree, rows: Floats, start: int, stop: int) -> None:
    for leaf in range(start, stop):
        indices = tree.row_in_slot[leaf * LEAF_SIZE : (leaf + 1) * LEAF_SIZE]
        pack_panel(rows, indices, tree.panels[leaf])


@tight_loop
def _compute_boxes(tree: Tree, panels: Floats, low: Floats, high: Floats) -> None:
    """Fill `low` and `high` with each column's range under each node, from the leaves up."""
    for leaf in range(len(panels)):
        for column in range(panels.shape[1]):
            # `maximum` returns its second argument for NaN, which drops the unused slots.
            values = load(panels, (leaf, column, 0), LEAF_SIZE)
            low[2 * leaf, column] = -simd.max_lane(simd.maximum(-values, -np.inf))
            high[2 * leaf, column] = simd.max_lane(simd.maximum(values, -np.inf))
    for node in tree.branches[::-1]:
        left, right = tree.children[node, 0], tree.children[node, 1]
        for column in range(panels.shape[1]):
            low[node, column] = min(low[left, column], low[right, column])
            high[node, column] = max(high[left, column], high[right, column])

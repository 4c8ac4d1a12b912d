"""A k-d tree whose leaves are vector panels.

Every leaf but the last holds exactly LEAF rows. Nodes are numbered in order: leaf i is node 2i, and
the branch between leaves i - 1 and i is node 2i - 1. A row's *slot* is its place in leaf order.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import ceil_div, spans
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.simd import Vector, load
from gpucx.backends.cpu.sums import Terms, numeric_term
from gpucx.backends.cpu.tiles import pack
from gpucx.backends.jit import aligned, inline, tight_loop
from gpucx.backends.protocol import Floats, Indices
from gpucx.backends.threads import parallel

LEAF = 32
_ROWS_PER_TASK = 2**15


class Tree(NamedTuple):
    terms: Terms
    branches: Indices  # parents before their children, the root first
    children: Indices  # (nodes, 2)
    axes: Indices  # (nodes,) the column that a branch splits
    cuts: Floats  # (nodes,) and where
    order: Indices  # (n,) the row in each slot
    slots: Indices  # (n,) the slot of each row
    panels: Floats  # (leaves, d, LEAF)
    low: Floats  # (nodes, d) each node's bounding box
    high: Floats


class Attribute(NamedTuple):
    """One number per row, laid out for a search."""

    values: Floats  # (leaves, LEAF), NaN in spare slots, which fails every comparison
    low: Floats  # (nodes, 1) the least under each node
    high: Floats


def build(rows: Floats, terms: Terms, threads: int) -> Tree:
    """Halve the rows again and again at the median of their most spread column."""
    count, columns = rows.shape
    leaves = ceil_div(count, LEAF)
    nodes = 2 * leaves - 1
    levels = _levels(leaves)
    tree = Tree(
        terms,
        branches=np.concatenate([_node(*level.T) for level in levels]),
        children=np.zeros((nodes, 2), np.int64),
        axes=np.zeros(nodes, np.int64),
        cuts=np.zeros(nodes),
        order=np.arange(count),
        slots=np.empty(count, np.int64),
        panels=aligned((leaves, columns, LEAF), np.float64),
        low=np.empty((nodes, columns)),
        high=np.empty((nodes, columns)),
    )
    split = partial(_split, tree, rows, np.empty(count))
    for level in levels:
        parts = spans(len(level), len(level) * _ROWS_PER_TASK // count)
        parallel(split, [level[part] for part in parts], threads, "Sorting rows")
    tree.slots[tree.order] = np.arange(count)
    parts = spans(leaves, _ROWS_PER_TASK // LEAF)
    parallel(lambda part: _fill(tree, rows, part.start, part.stop), parts, threads, "Sorting rows")
    _enclose(tree, tree.panels, tree.low, tree.high)
    return tree


def attribute(tree: Tree, values: Floats | Indices) -> Attribute:
    laid_out = np.full((len(tree.panels), 1, LEAF), np.nan)
    laid_out.ravel()[: len(values)] = values[tree.order]
    low, high = np.empty((2, len(tree.cuts), 1))
    _enclose(tree, laid_out, low, high)
    return Attribute(laid_out.reshape(-1, LEAF), low, high)


@inline
def root(tree: Tree) -> int:
    return tree.branches[0] if len(tree.branches) else 0


@tight_loop
def locate(tree: Tree, points: Floats, leaves: Indices) -> None:
    """Find the leaf that each point falls into."""
    for point in range(len(points)):
        node = root(tree)
        while node & 1:
            node = tree.children[node, int(points[point, tree.axes[node]] > tree.cuts[node])]
        leaves[point] = node // 2


@inline
def panel_sums(panels: Floats, panel: int, points: Floats, point: int, terms: Terms) -> Vector:
    """The exact sums from one point to the LEAF rows of a panel."""
    total = simd.full(LEAF, 0.0)
    for column in range(terms.numeric):
        gap = load(panels, (panel, column, 0), LEAF) - points[point, column]
        total = total + numeric_term(gap, terms.power)
    for column in range(terms.numeric, points.shape[1]):
        codes = load(panels, (panel, column, 0), LEAF)
        total = total + simd.unless_equal(terms.mismatch, codes, points[point, column])
    return total


@inline
def box_sums(tree: Tree, node: int, panel: Floats) -> Vector:
    """From a panel's points to a node's box. Rounding is monotone, so no row inside is nearer."""
    total, terms = simd.full(LEAF, 0.0), tree.terms
    for column in range(terms.numeric):
        values = load(panel, (column, 0), LEAF)
        total = total + numeric_term(_clamped(values, tree, node, column) - values, terms.power)
    for column in range(terms.numeric, len(panel)):
        codes = load(panel, (column, 0), LEAF)
        inside = _clamped(codes, tree, node, column)
        total = total + simd.unless_equal(terms.mismatch, codes, inside)
    return total


@inline
def _clamped(values: Vector, tree: Tree, node: int, column: int) -> Vector:
    return simd.minimum(simd.maximum(values, tree.low[node, column]), tree.high[node, column])


def _levels(leaves: int) -> list[Indices]:
    """For each depth, the (first, stop) ranges of leaves that its branches cover."""
    levels, ranges = [], np.array([[0, leaves]])
    while len(ranges):
        ranges = ranges[ranges[:, 1] - ranges[:, 0] > 1]
        levels.append(ranges)
        middle = ranges.sum(axis=1) // 2
        ranges = np.column_stack([ranges[:, 0], middle, middle, ranges[:, 1]]).reshape(-1, 2)
    return levels


def _node(first: Indices, stop: Indices) -> Indices:
    return (first + stop) // 2 * 2 - 1


@tight_loop
def _split(tree: Tree, rows: Floats, keys: Floats, ranges: Indices) -> None:
    for at in range(len(ranges)):
        first, stop = ranges[at, 0], ranges[at, 1]
        middle = (first + stop) // 2
        node = 2 * middle - 1
        for side, (a, b) in enumerate(((first, middle), (middle, stop))):
            tree.children[node, side] = 2 * a if b - a == 1 else (a + b) // 2 * 2 - 1
        order, own_keys = tree.order[first * LEAF : stop * LEAF], keys[first * LEAF : stop * LEAF]
        # The boxes are not filled yet, so this node's serves as scratch space.
        axis = _most_spread(rows, order, tree.terms, tree.low[node], tree.high[node])
        for slot in range(len(order)):
            own_keys[slot] = rows[order[slot], axis]
        rank = (middle - first) * LEAF
        _select(own_keys, order, rank)
        tree.axes[node], tree.cuts[node] = axis, own_keys[rank]


@inline
def _most_spread(rows: Floats, order: Indices, terms: Terms, mean: Floats, spread: Floats) -> int:
    """The column of largest mean deviation, judged on a sample."""
    sample = order[:: max(1, len(order) // 32)]
    mean[:] = spread[:] = 0.0
    for row in sample:
        for column in range(len(mean)):
            mean[column] += rows[row, column]
    for row in sample:
        for column in range(len(mean)):
            spread[column] += abs(rows[row, column] * len(sample) - mean[column])
    # However far apart their numbers are, two categories are one mismatch apart.
    for column in range(terms.numeric, len(mean)):
        spread[column] = min(spread[column], len(sample) ** 2 * terms.mismatch / 2)
    best = 0
    for column in range(len(mean)):
        if spread[column] > spread[best]:
            best = column
    return best


@inline
def _select(keys: Floats, order: Indices, rank: int) -> None:
    """Quickselect by (key, row) without branches. Equal rows thus end up in index order."""
    start, last, state = 0, len(keys) - 1, 1
    while start < last:
        state = state * 48271 % (2**31 - 1)
        pick = start + state % (last - start + 1)
        pivot, pivot_row = keys[pick], order[pick]
        keys[pick], order[pick] = keys[last], order[last]
        below = start
        for slot in range(start, last):
            key, row = keys[slot], order[slot]
            keys[slot], order[slot] = keys[below], order[below]
            keys[below], order[below] = key, row
            below += (key < pivot) | ((key == pivot) & (row < pivot_row))
        keys[last], order[last] = keys[below], order[below]
        keys[below], order[below] = pivot, pivot_row
        if below <= rank:
            start = below + 1
        if below >= rank:
            last = below - 1


@tight_loop
def _fill(tree: Tree, rows: Floats, first: int, stop: int) -> None:
    for leaf in range(first, stop):
        pack(rows, tree.order[leaf * LEAF : (leaf + 1) * LEAF], tree.panels[leaf])


@tight_loop
def _enclose(tree: Tree, panels: Floats, low: Floats, high: Floats) -> None:
    for leaf in range(len(panels)):
        for column in range(panels.shape[1]):
            # `maximum` answers its second argument for NaN, which drops the spare slots.
            values = load(panels, (leaf, column, 0), LEAF)
            low[2 * leaf, column] = -simd.highest(simd.maximum(-values, -np.inf))
            high[2 * leaf, column] = simd.highest(simd.maximum(values, -np.inf))
    for node in tree.branches[::-1]:
        left, right = tree.children[node, 0], tree.children[node, 1]
        for column in range(panels.shape[1]):
            low[node, column] = min(low[left, column], low[right, column])
            high[node, column] = max(high[left, column], high[right, column])

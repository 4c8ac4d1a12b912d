"""C4.5's pessimistic pruning of a tree grown by tree.py.

A leaf's errors on new data are estimated by an upper confidence limit on its training errors.
Working up from the leaves, each subtree is compared with two simpler options: a single leaf, and
its larger branch given all the subtree's rows ("subtree raising"). A simpler option replaces the
subtree unless its estimate is clearly worse.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.jit import inline, loop
from gpucx.backends.threads import check_cancelled
from gpucx.backends.types import Floats, Indices
from gpucx.filters.tree import LEAF, VALUES_PER_CALL, most_frequent_label

_PRUNING_SLACK = 0.1  # the extra estimated errors that C4.5 accepts for a simpler tree


class ConfidenceLevel(NamedTuple):
    """C4.5's confidence level, and the normal quantile with that probability above it."""

    probability: float
    z: float


def prune(
    nodes: NDArray,
    X: Floats,
    labels: Indices,
    train: Indices,
    confidence: float,
    values_per_call: int = VALUES_PER_CALL,
) -> None:
    """Prune, in place, a tree that was grown on the rows `train`."""
    level = ConfidenceLevel(confidence, NormalDist().inv_cdf(1 - confidence))
    row_order = train.copy()
    class_counts = np.zeros(labels.max() + 1, dtype=np.int64)
    stack = np.zeros(len(nodes) + 1, dtype=np.int64)
    stack_size = 1  # the root, which is node 0
    while stack_size:
        check_cancelled()
        stack_size = _prune_nodes(
            nodes, stack, stack_size, values_per_call, X, row_order, labels, class_counts, level
        )


@loop
def _prune_nodes(
    nodes: NDArray,
    stack: Indices,
    stack_size: int,
    values_left: int,
    X: Floats,
    row_order: Indices,
    labels: Indices,
    class_counts: Indices,
    level: ConfidenceLevel,
) -> int:
    """Prune in post-order, until the stack is empty or `values_left` values have been read.

    A stack entry n means that node n's children are still to be visited, and ~n that they are
    done. Return the stack's new size, from which the next call carries on.
    """
    branch_stack = np.zeros((len(nodes), 3), np.int64)
    while stack_size and values_left > 0:
        stack_size -= 1
        entry = stack[stack_size]
        node = nodes[max(entry, ~entry)]  # whichever is not negative
        rows = row_order[node.start : node.stop]
        node.label, node.errors = most_frequent_label(rows, labels, class_counts)
        leaf_cost = _estimated_errors(len(rows), node.errors, level)
        if node.column == LEAF:
            node.cost = leaf_cost
            continue

        left, right = nodes[node.left], nodes[node.left + 1]
        if entry >= 0:
            # Hand the rows down to the children, and come back to this node after them.
            left.start = node.start
            left.stop = right.start = node.start + _partition(rows, X, node)
            right.stop = node.stop
            stack[stack_size] = ~entry
            stack[stack_size + 1] = node.left
            stack[stack_size + 2] = node.left + 1
            stack_size += 3
            continue

        # The children are pruned. Keep the subtree, make it a leaf, or raise its larger branch.
        node.cost = left.cost + right.cost
        larger_child = node.left + (right.stop - right.start > left.stop - left.start)
        branch_cost, n_values = _cost_with_rows(
            nodes, larger_child, rows, X, labels, class_counts, level, branch_stack
        )
        values_left -= n_values
        if leaf_cost <= min(node.cost, branch_cost) + _PRUNING_SLACK:
            node.column = LEAF
            node.cost = leaf_cost
        elif branch_cost <= node.cost + _PRUNING_SLACK:
            branch = nodes[larger_child]
            node.column = branch.column
            node.threshold = branch.threshold
            node.left = branch.left
            stack[stack_size] = ~entry  # the raised branch has more rows now, so prune it again
            stack_size += 1
    return stack_size


@inline
def _cost_with_rows(
    nodes: NDArray,
    root: int,
    rows: Indices,
    X: Floats,
    labels: Indices,
    class_counts: Indices,
    level: ConfidenceLevel,
    stack: Indices,
) -> tuple[float, int]:
    """The estimated errors of a subtree if it had these rows, and how many values were read.

    `stack` is scratch space for entries (node, start, stop): that node has ``rows[start:stop]``.
    """
    cost = 0.0
    n_values = 0
    stack[0, 0], stack[0, 1], stack[0, 2] = root, 0, len(rows)
    size = 1
    while size:
        size -= 1
        node = nodes[stack[size, 0]]
        start, stop = stack[size, 1], stack[size, 2]
        n_values += stop - start
        if node.column == LEAF:
            errors = most_frequent_label(rows[start:stop], labels, class_counts)[1]
            cost += _estimated_errors(stop - start, errors, level)
            continue
        middle = start + _partition(rows[start:stop], X, node)
        stack[size, 0], stack[size, 1], stack[size, 2] = node.left, start, middle
        stack[size + 1, 0], stack[size + 1, 1], stack[size + 1, 2] = node.left + 1, middle, stop
        size += 2
    return cost, n_values


@inline
def _partition(rows: Indices, X: Floats, node: np.record) -> int:
    """Move the rows that go left at this node to the front, and return how many they are."""
    n_left = 0
    for position, row in enumerate(rows):
        # Always swap, and advance only for a row that goes left, which avoids a branch.
        rows[position], rows[n_left] = rows[n_left], row
        n_left += X[row, node.column] <= node.threshold
    return n_left


@inline
def _estimated_errors(size: int, errors: int, level: ConfidenceLevel) -> float:
    """The upper confidence limit on the errors of a leaf of `size` rows.

    It is exact for a leaf without training errors. Otherwise it is Wilson's score interval, with a
    continuity correction.
    """
    probability, z = level
    if errors == 0:
        return size * (1 - probability ** (1 / size))
    corrected = errors + 0.5
    margin = z * np.sqrt(corrected * (1 - corrected / size) + z * z / 4)
    return size * (corrected + z * z / 2 + margin) / (size + z * z)

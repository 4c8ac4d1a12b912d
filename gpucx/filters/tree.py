"""Grow Quinlan's C4.5 decision tree on numeric columns. pruning.py prunes it.

A split is chosen by its gain ratio, after a minimum-description-length penalty for the choice of
threshold. That penalty is why the filters do not use scikit-learn's tree. It stops the growth
before the tree fits the wrong labels, and a tree that fits them cannot detect them.

The columns are sorted once. Each node owns a range of positions in every column's sorted row order,
and a split partitions that range without sorting again.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from gpucx.backends.jit import inline, loop
from gpucx.backends.threads import check_cancelled
from gpucx.backends.types import Floats, Indices

LEAF = -1
# Compiled code cannot be interrupted. So it returns to Python after reading about this many values,
# and is called again, which lets Ctrl-C work.
VALUES_PER_CALL = 4_000_000
_GAIN_TOLERANCE = 1e-9  # gains that differ by less are equal, apart from rounding

# C4.5's own constants. Each side of a split needs a tenth of the mean class size, within limits.
_MIN_SIDE_SHARE = 0.1
_MIN_SIDE_ROWS = 2
_MIN_SIDE_ROWS_CAP = 25
_MEAN_GAIN_SLACK = 1e-3  # how far below the mean gain a column may be, and still be considered

# Nodes are records in one array, which compiled code can update in place.
NODE = np.dtype(
    [
        ("column", np.int64),  # the column that the node tests, or LEAF
        ("threshold", np.float64),  # rows at or below it go left
        ("left", np.int64),  # the index of the left child; the right child comes next
        ("start", np.int64),  # the node's rows are at start:stop in the row order
        ("stop", np.int64),
        ("label", np.int64),  # the most frequent among those rows
        ("errors", np.int64),  # how many of them have another label
        ("cost", np.float64),  # the errors of its subtree: counted here, estimated in pruning
    ]
)


def grow(
    columns: Floats,
    sorted_rows: NDArray[np.int32],
    labels: Indices,
    train: Indices,
    values_per_call: int = VALUES_PER_CALL,
) -> NDArray:
    """Grow a tree on the rows `train`, and return its nodes, root first.

    `columns` is (n_columns, n_rows), and `sorted_rows` is the argsort of each column.
    """
    in_train = np.zeros(len(labels), dtype=bool)
    in_train[train] = True
    # Keep only the training rows in each column's sorted order.
    all_rows = sorted_rows.ravel()
    order = all_rows.compress(in_train.take(all_rows)).reshape(len(columns), -1)
    # A table of c * log2(c) for every possible count c, from which the entropies are summed.
    counts = np.arange(len(train) + 1)
    x_log_x = xlogy(counts, counts) / np.log(2)

    nodes = np.zeros(len(train), dtype=NODE)
    nodes["stop"][0] = len(train)
    n_visited = 0
    n_nodes = 1
    while n_visited < n_nodes:
        check_cancelled()
        n_visited, n_nodes = _split_nodes(
            nodes, n_visited, n_nodes, values_per_call, columns, order, labels, x_log_x
        )
    return nodes[:n_nodes]


def predict(nodes: NDArray, X: Floats, rows: Indices) -> tuple[Indices, Floats]:
    """The label of each row's leaf, and that leaf's training accuracy with Laplace smoothing."""
    leaves = _find_leaves(nodes, X, rows)
    sizes = nodes["stop"] - nodes["start"]
    accuracies = (sizes - nodes["errors"] + 1) / (sizes + 2)
    return nodes["label"][leaves], accuracies[leaves]


@loop
def _split_nodes(
    nodes: NDArray,
    n_visited: int,
    n_nodes: int,
    values_left: int,
    columns: Floats,
    order: NDArray[np.int32],
    labels: Indices,
    x_log_x: Floats,
) -> tuple[int, int]:
    """Split nodes breadth first, until none is left or `values_left` values have been read.

    Return the new `n_visited` and `n_nodes`, from which the next call carries on.
    """
    n_columns = len(columns)
    n_classes = labels.max() + 1
    class_counts = np.zeros(n_classes, np.int64)
    left_counts = np.zeros(n_classes, np.int64)
    gains = np.zeros(n_columns)
    left_sizes = np.zeros(n_columns, np.int64)
    goes_left = np.zeros(len(labels), np.int64)
    scratch = np.zeros(len(labels), np.int32)
    while n_visited < n_nodes and values_left > 0:
        node = nodes[n_visited]
        n_visited += 1
        start, stop = node.start, node.stop
        size = stop - start
        node.column = LEAF
        node.label, node.errors = most_frequent_label(order[0, start:stop], labels, class_counts)
        if node.errors == 0 or size < 2 * _MIN_SIDE_ROWS:
            continue

        values_left -= size * n_columns
        for column in range(n_columns):
            rows = order[column, start:stop]
            gains[column], left_sizes[column] = _best_split(
                columns[column], rows, labels, class_counts, left_counts, x_log_x
            )
        best = _best_column(gains, left_sizes, size, x_log_x)
        if best == LEAF:
            continue

        # Put the threshold between the two sides, and hand each side's rows to a new child.
        middle = start + left_sizes[best]
        low = columns[best, order[best, middle - 1]]
        high = columns[best, order[best, middle]]
        midpoint = (low + high) / 2
        node.column = best
        node.threshold = midpoint if midpoint < high else low  # adjacent floats have no midpoint
        node.left = n_nodes
        for position in range(start, stop):
            goes_left[order[best, position]] = position < middle
        for column in range(n_columns):
            _stable_partition(order[column, start:stop], goes_left, scratch)
        nodes[n_nodes].start, nodes[n_nodes].stop = start, middle
        nodes[n_nodes + 1].start, nodes[n_nodes + 1].stop = middle, stop
        n_nodes += 2
    if n_visited == n_nodes:
        _collapse_useless_subtrees(nodes[:n_nodes])
    return n_visited, n_nodes


@inline
def _best_split(
    values: Floats,
    rows: NDArray,
    labels: Indices,
    class_counts: Indices,
    left_counts: Indices,
    x_log_x: Floats,
) -> tuple[float, int]:
    """One column's best information gain in bits per row, and the rows left of that split.

    `rows` is in ascending order of `values`. The gain is reduced by the bits needed to say which of
    the possible thresholds was chosen. `left_counts` is scratch space.
    """
    size = len(rows)
    n_classes = len(class_counts)
    min_side = max(_MIN_SIDE_ROWS, min(_MIN_SIDE_ROWS_CAP, _MIN_SIDE_SHARE * size / n_classes))
    # The labels of n rows with class counts c take n log n - sum(c log c) bits in all.
    class_terms = 0.0  # that sum, over the classes of both sides
    for label in range(n_classes):
        left_counts[label] = 0
        class_terms += x_log_x[class_counts[label]]
    bits_unsplit = min_bits = x_log_x[size] - class_terms
    best_left_size = n_thresholds = 0
    for left_size in range(1, size):
        # Move one row from the right side to the left.
        label = labels[rows[left_size - 1]]
        left = left_counts[label]
        right = class_counts[label] - left
        class_terms += x_log_x[left + 1] - x_log_x[left] + x_log_x[right - 1] - x_log_x[right]
        left_counts[label] += 1
        values_differ = values[rows[left_size - 1]] < values[rows[left_size]]
        if values_differ and min_side <= left_size <= size - min_side:
            n_thresholds += 1
            bits = x_log_x[left_size] + x_log_x[size - left_size] - class_terms
            if bits < min_bits - _GAIN_TOLERANCE:
                min_bits = bits
                best_left_size = left_size
    return (bits_unsplit - min_bits - np.log2(max(1, n_thresholds))) / size, best_left_size


@inline
def _best_column(gains: Floats, left_sizes: Indices, size: int, x_log_x: Floats) -> int:
    """The column with the highest gain ratio among those of at least mean gain, or else LEAF."""
    total_gain = 0.0
    n_useful = 0
    for gain in gains:
        if gain > _GAIN_TOLERANCE:
            total_gain += gain
            n_useful += 1
    best = LEAF
    best_ratio = 0.0
    for column in range(len(gains)):
        gain = gains[column]
        if gain > _GAIN_TOLERANCE and gain >= total_gain / n_useful - _MEAN_GAIN_SLACK:
            left_size = left_sizes[column]
            split_bits = x_log_x[size] - x_log_x[left_size] - x_log_x[size - left_size]
            ratio = gain * size / split_bits
            if ratio > best_ratio + _GAIN_TOLERANCE:
                best = column
                best_ratio = ratio
    return best


@inline
def _stable_partition(rows: NDArray, goes_left: Any, scratch: NDArray) -> None:
    """Move the rows that go left to the front, keeping the order within each side."""
    n_left = n_right = 0
    for row in rows:
        # Write to both sides and advance one, which avoids a hard-to-predict branch.
        rows[n_left] = scratch[n_right] = row
        n_left += goes_left[row]
        n_right += 1 - goes_left[row]
    for position in range(n_right):
        rows[n_left + position] = scratch[position]


@inline
def _collapse_useless_subtrees(nodes: NDArray) -> None:
    """Replace by a leaf each subtree that makes no fewer training errors than the leaf would."""
    for index in range(len(nodes) - 1, -1, -1):  # children before their parents
        node = nodes[index]
        node.cost = node.errors
        if node.column != LEAF:
            node.cost = min(node.cost, nodes[node.left].cost + nodes[node.left + 1].cost)
            if node.cost == node.errors:
                node.column = LEAF


@inline
def most_frequent_label(rows: NDArray, labels: Indices, class_counts: Indices) -> tuple[int, int]:
    """The rows' most frequent label, and how many have another. This fills `class_counts`."""
    for label in range(len(class_counts)):
        class_counts[label] = 0
    for row in rows:
        class_counts[labels[row]] += 1
    best = 0
    for label in range(len(class_counts)):
        if class_counts[label] > class_counts[best]:
            best = label
    return best, len(rows) - class_counts[best]


@loop
def _find_leaves(nodes: NDArray, X: Floats, rows: Indices) -> Indices:
    """The index of the leaf that each row reaches."""
    reached = np.zeros(len(rows), np.int64)
    for i, row in enumerate(rows):
        while nodes[reached[i]].column != LEAF:
            node = nodes[reached[i]]
            reached[i] = node.left + (X[row, node.column] > node.threshold)
    return reached

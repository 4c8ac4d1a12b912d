"""Quinlan's C4.5 on numeric columns: gain ratio, with a description-length charge on cuts.

The charge on each cut stops growth where an entropy tree would go on to fit the wrong labels,
and a committee of trees that fit them cannot find them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from gpucx.backends.jit import inline, loop
from gpucx.backends.protocol import Floats, Indices
from gpucx.backends.threads import check_cancelled

LEAF = -1
_MIN_ROWS = 2  # on each side of a cut
CELLS_PER_CALL = 4_000_000  # compiled code comes up for air this often, so that Ctrl-C works
_ROUNDING = 1e-9

# A node is a record, so that a branch can take its parent's place in one assignment.
NODE = np.dtype(
    [
        ("column", np.int64),  # or LEAF
        ("threshold", np.float64),  # rows at or below it go left
        ("left", np.int64),  # the right child follows it
        ("start", np.int64),  # its rows are a run of a shared list
        ("stop", np.int64),
        ("label", np.int64),
        ("errors", np.int64),  # of that label, on its rows
        ("cost", np.float64),  # errors to expect of its subtree
    ]
)


def grow(columns: Floats, ranking: NDArray[np.int32], codes: Indices, train: Indices) -> NDArray:
    """The unpruned nodes, root first. `ranking` lists all rows in order of each column, (d, n)."""
    in_train = np.zeros(len(codes), dtype=bool)
    in_train[train] = True
    order = ranking.ravel().compress(in_train.take(ranking.ravel())).reshape(len(columns), -1)
    counts = np.arange(len(train) + 1)
    x_log_x = xlogy(counts, counts) / np.log(2)
    nodes = np.zeros(len(train), dtype=NODE)
    nodes["stop"][0] = len(train)
    done, made = 0, 1
    while done < made:
        check_cancelled()
        done, made = _grow(nodes, done, made, CELLS_PER_CALL, columns, order, codes, x_log_x)
    return nodes[:made]


def predict(nodes: NDArray, X: Floats, rows: Indices) -> tuple[Indices, Floats]:
    """The label of each row's leaf, and Laplace's estimate of how often it is right."""
    at = _descend(nodes, X, rows)
    sizes = nodes["stop"] - nodes["start"]
    return nodes["label"][at], ((sizes - nodes["errors"] + 1) / (sizes + 2))[at]


@loop
def _grow(
    nodes: NDArray,
    done: int,
    made: int,
    cells: int,
    columns: Floats,
    order: NDArray[np.int32],
    codes: Indices,
    x_log_x: Floats,
) -> tuple[int, int]:
    width, classes = len(columns), codes.max() + 1
    counts, below = np.zeros(classes, np.int64), np.zeros(classes, np.int64)
    gains, cuts = np.zeros(width), np.zeros(width, np.int64)
    spare, goes_left = np.zeros(len(codes), np.int32), np.zeros(len(codes), np.int64)
    while done < made and cells > 0:
        node = nodes[done]
        done += 1
        start, size = node.start, node.stop - node.start
        node.column = LEAF
        node.label, node.errors = plurality(order[0, start : node.stop], codes, counts)
        if node.errors == 0 or size < 2 * _MIN_ROWS:
            continue
        cells -= size * width
        for f in range(width):
            run = order[f, start : node.stop]
            gains[f], cuts[f] = _best_cut(columns[f], run, codes, counts, below, x_log_x)
        best = _best_ratio(gains, cuts, size, x_log_x)
        if best == LEAF:
            continue
        middle = start + cuts[best]
        low, high = columns[best, order[best, middle - 1]], columns[best, order[best, middle]]
        node.column, node.left = best, made
        node.threshold = (low + high) / 2 if (low + high) / 2 < high else low
        for place in range(start, node.stop):
            goes_left[order[best, place]] = place < middle
        for f in range(width):
            _divide_in_order(order[f, start : node.stop], goes_left, spare)
        nodes[made].start, nodes[made].stop = start, middle
        nodes[made + 1].start, nodes[made + 1].stop = middle, node.stop
        made += 2
    if done == made:
        _collapse(nodes[:made])
    return done, made


@inline
def _best_cut(
    values: Floats, run: NDArray, codes: Indices, counts: Indices, below: Indices, x_log_x: Floats
) -> tuple[float, int]:
    """The best gain in bits per row, less the cost of naming the cut, and the rows to its left."""
    size = len(run)
    least = max(_MIN_ROWS, min(25, 0.1 * size / len(counts)))
    purity = 0.0  # the sum of c log c over the classes of both sides
    for label in range(len(counts)):
        below[label] = 0
        purity += x_log_x[counts[label]]
    before = lowest = x_log_x[size] - purity
    cut = candidates = 0
    for left in range(1, size):
        label = codes[run[left - 1]]
        here, there = below[label], counts[label] - below[label]
        purity += x_log_x[here + 1] - x_log_x[here] + x_log_x[there - 1] - x_log_x[there]
        below[label] += 1
        if values[run[left - 1]] < values[run[left]] and least <= left <= size - least:
            candidates += 1
            after = x_log_x[left] + x_log_x[size - left] - purity
            if after < lowest - _ROUNDING:
                lowest, cut = after, left
    return (before - lowest - np.log2(max(1, candidates))) / size, cut


@inline
def _best_ratio(gains: Floats, cuts: Indices, size: int, x_log_x: Floats) -> int:
    """Among the columns of at least average gain, the one with most gain per bit of split."""
    total, useful = 0.0, 0
    for gain in gains:
        if gain > _ROUNDING:
            total, useful = total + gain, useful + 1
    best, highest = LEAF, 0.0
    for f in range(len(gains)):
        if gains[f] > _ROUNDING and gains[f] >= total / useful - 1e-3:
            ratio = gains[f] * size / (x_log_x[size] - x_log_x[cuts[f]] - x_log_x[size - cuts[f]])
            if ratio > highest + _ROUNDING:
                best, highest = f, ratio
    return best


@inline
def _divide_in_order(run: NDArray, goes_left: Any, spare: NDArray) -> None:
    left = right = 0
    for row in run:
        run[left] = spare[right] = row
        left += goes_left[row]
        right += 1 - goes_left[row]
    for place in range(right):
        run[left + place] = spare[place]


@inline
def _collapse(nodes: NDArray) -> None:
    """Make a leaf of each subtree that makes no fewer training errors than a leaf would."""
    for at in range(len(nodes) - 1, -1, -1):
        node = nodes[at]
        node.cost = node.errors
        if node.column != LEAF:
            node.cost = min(node.cost, nodes[node.left].cost + nodes[node.left + 1].cost)
            if node.cost == node.errors:
                node.column = LEAF


@inline
def plurality(run: NDArray, codes: Indices, counts: Indices) -> tuple[int, int]:
    """The commonest label and how many rows lack it. Leaves the class sizes in `counts`."""
    for label in range(len(counts)):
        counts[label] = 0
    for row in run:
        counts[codes[row]] += 1
    best = 0
    for label in range(len(counts)):
        if counts[label] > counts[best]:
            best = label
    return best, len(run) - counts[best]


@loop
def _descend(nodes: NDArray, X: Floats, rows: Indices) -> Indices:
    at = np.zeros(len(rows), np.int64)
    for place, row in enumerate(rows):
        while nodes[at[place]].column != LEAF:
            node = nodes[at[place]]
            at[place] = node.left + (X[row, node.column] > node.threshold)
    return at

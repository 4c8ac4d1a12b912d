"""C4.5's pessimistic pruning: a subtree must beat a leaf, and its own larger branch, to stay."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.jit import inline, loop
from gpucx.backends.protocol import Floats, Indices
from gpucx.backends.threads import check_cancelled
from gpucx.filters.tree import CELLS_PER_CALL, LEAF, plurality


class Confidence(NamedTuple):
    """C4.5's confidence level, and the normal deviate that leaves that much in one tail."""

    level: float
    z: float


def prune(nodes: NDArray, X: Floats, codes: Indices, train: Indices, confidence: float) -> None:
    """Replace subtrees, in place, by a leaf or by their larger branch where that costs no more."""
    limit = Confidence(confidence, NormalDist().inv_cdf(1 - confidence))
    rows, counts = train.copy(), np.zeros(codes.max() + 1, dtype=np.int64)
    stack, height = np.zeros(len(nodes) + 1, dtype=np.int64), 1
    while height:
        check_cancelled()
        height = _prune(nodes, stack, height, CELLS_PER_CALL, X, rows, codes, counts, limit)


@loop
def _prune(
    nodes: NDArray,
    stack: Indices,
    height: int,
    cells: int,
    X: Floats,
    rows: Indices,
    codes: Indices,
    counts: Indices,
    limit: Confidence,
) -> int:
    """Walk the tree in post-order. On the stack, ~n is node n with its children finished."""
    waiting = np.zeros((len(nodes), 3), np.int64)
    while height and cells > 0:
        height -= 1
        at = stack[height]
        node = nodes[max(at, ~at)]
        run = rows[node.start : node.stop]
        node.label, node.errors = plurality(run, codes, counts)
        as_leaf = _expected_errors(len(run), node.errors, limit)
        if node.column == LEAF:
            node.cost = as_leaf
            continue
        left, right = nodes[node.left], nodes[node.left + 1]
        if at >= 0:
            left.start, right.stop = node.start, node.stop
            left.stop = right.start = node.start + _divide(run, X, node)
            stack[height], stack[height + 1], stack[height + 2] = ~at, node.left, node.left + 1
            height += 3
            continue
        larger = node.left + (right.stop - right.start > left.stop - left.start)
        node.cost, as_branch = left.cost + right.cost, 0.0
        # Feed all of this node's rows down its larger branch.
        waiting[0, 0], waiting[0, 1], waiting[0, 2], pending = larger, 0, len(run), 1
        while pending:
            pending -= 1
            below, start, stop = (
                nodes[waiting[pending, 0]],
                waiting[pending, 1],
                waiting[pending, 2],
            )
            cells -= stop - start
            if below.column == LEAF:
                errors = plurality(run[start:stop], codes, counts)[1]
                as_branch += _expected_errors(stop - start, errors, limit)
                continue
            middle = start + _divide(run[start:stop], X, below)
            for child, first, last in ((below.left, start, middle), (below.left + 1, middle, stop)):
                waiting[pending, 0], waiting[pending, 1], waiting[pending, 2] = child, first, last
                pending += 1
        if as_leaf <= min(node.cost, as_branch) + 0.1:
            node.column, node.cost = LEAF, as_leaf
        elif as_branch <= node.cost + 0.1:
            branch = nodes[larger]
            node.column, node.threshold, node.left = branch.column, branch.threshold, branch.left
            stack[height] = ~at  # prune it again, with all these rows
            height += 1
    return height


@inline
def _divide(run: Indices, X: Floats, node: np.record) -> int:
    """Move the rows that go left to the front, and count them."""
    left = 0
    for place, row in enumerate(run):
        run[place], run[left] = run[left], row
        left += X[row, node.column] <= node.threshold
    return left


@inline
def _expected_errors(size: int, errors: int, limit: Confidence) -> float:
    """The upper confidence limit on a leaf's errors."""
    confidence, z = limit
    if errors == 0:
        return size * (1 - confidence ** (1 / size))
    h = errors + 0.5
    return size * (h + z * z / 2 + z * np.sqrt(h * (1 - h / size) + z * z / 4)) / (size + z * z)

"""The scores of a forest."""

from typing import Any

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.forests import Forest
from gpucx.backends.jit import frozen, tight_loop
from gpucx.backends.protocol import Floats, Indices
from gpucx.backends.threads import TASK_WORK, parallel

_ROWS_TOGETHER = 64


def forest_scores(forest: Forest, rows: Floats, threads: int) -> Floats:
    """See `Backend.forest_scores`."""
    scores = np.tile(forest.baseline, (len(rows), 1))
    trees = forest.roots, forest.depths, forest.outputs
    nodes = forest.columns, forest.thresholds, forest.missing_sides, forest.children, forest.values

    def add_up(part: slice) -> None:
        inputs: Any = map(frozen, (*trees, *nodes, rows[part]))
        _add_leaves(np.empty(_ROWS_TOGETHER, np.int64), scores[part], *inputs)

    size = max(_ROWS_TOGETHER, TASK_WORK // 16 // max(1, int(forest.depths.sum())))
    parallel(add_up, spans(len(rows), size), threads, "Predicting")
    return scores


@tight_loop
def _add_leaves(
    at: Indices,
    scores: Floats,
    roots: Indices,
    depths: Indices,
    outputs: Indices,
    columns: Indices,
    thresholds: Floats,
    missing_sides: Indices,
    children: Indices,
    values: Floats,
    rows: Floats,
) -> None:
    """Rows descend a tree in step and without branches, so that their loads overlap."""
    for first in range(0, len(rows), len(at)):
        count = min(len(at), len(rows) - first)
        for tree in range(len(roots)):
            at[:] = roots[tree]
            for _ in range(depths[tree]):
                for row in range(count):
                    node = np.uint64(at[row])
                    value = rows[np.uint64(first + row), np.uint64(columns[node])]
                    side = (value > thresholds[node]) | ((value != value) & missing_sides[node])
                    at[row] = children[node, np.uint64(side)]
            for row in range(count):
                scores[first + row, outputs[tree]] += values[at[row]]

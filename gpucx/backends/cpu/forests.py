"""Predicting with boosted trees: a row's scores are the baseline plus the leaves it reaches."""

from typing import Any

import numpy as np

from gpucx.backends.arrays import batch_slices
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.forests import Forest
from gpucx.backends.jit import read_only, tight_loop
from gpucx.backends.threads import parallel
from gpucx.backends.types import Floats, Indices

_WORK_PER_NODE = 16  # visiting a node takes about as long as so many multiply-adds


def forest_scores(forest: Forest, rows: Floats, threads: int, settings: CpuSettings) -> Floats:
    """The raw scores (n, K) of these rows. Trees are added in order."""
    scores = np.tile(forest.baseline, (len(rows), 1))
    trees = forest.roots, forest.depths, forest.outputs
    nodes = forest.columns, forest.thresholds, forest.missing_sides, forest.children, forest.values

    def score(block: slice) -> None:
        inputs: Any = map(read_only, (*trees, *nodes, rows[block]))
        current_nodes = np.empty(settings.forest_batch_rows, np.int64)
        _add_leaf_values(current_nodes, scores[block], *inputs)

    work_per_row = _WORK_PER_NODE * max(1, int(forest.depths.sum()))
    block_rows = max(settings.forest_batch_rows, settings.task_work // work_per_row)
    parallel(score, batch_slices(len(rows), block_rows), threads, "Predicting")
    return scores


@tight_loop
def _add_leaf_values(
    current_nodes: Indices,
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
    """Add every tree's leaf value to each row's scores.

    A batch of ``len(current_nodes)`` rows descends a tree together and without branches, so that
    their memory loads overlap. A leaf is its own child, so every row can take the same number of
    steps. Unsigned indices spare Numba's check for negative ones.
    """
    for start in range(0, len(rows), len(current_nodes)):
        batch_size = min(len(current_nodes), len(rows) - start)
        for tree in range(len(roots)):
            current_nodes[:] = roots[tree]
            for _ in range(depths[tree]):
                for i in range(batch_size):
                    node = np.uint64(current_nodes[i])
                    value = rows[np.uint64(start + i), np.uint64(columns[node])]
                    is_missing = value != value  # NaN
                    side = (value > thresholds[node]) | (is_missing & missing_sides[node])
                    current_nodes[i] = children[node, np.uint64(side)]
            for i in range(batch_size):
                scores[start + i, outputs[tree]] += values[current_nodes[i]]

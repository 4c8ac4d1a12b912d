"""Sharing kernel values among the one-against-one problems of a multiclass SVM.

The kernel matrix of a pair of classes has a diagonal block for each class. With K classes, each
such block appears in K - 1 problems, so it is computed once here. Only the block between the two
classes is computed for each problem.
"""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.cpu import products
from gpucx.backends.cpu.tiles import Tile, new_tile
from gpucx.backends.duals import Variables
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.threads import one_blas_thread, parallel
from gpucx.backends.types import Floats, Indices


class _ClassBlock(NamedTuple):
    rows: products.CentredRows
    kernel: NDArray  # of those rows with themselves


class ClassBlocks:
    """The blocks that several working sets have in common, as far as `budget` bytes hold them.

    A *working set* is the variables of one problem that are optimised together. It is taken to list
    its positive class first. A class's *key* is the bytes of its row indices, so a set in any other
    order simply shares nothing.
    """

    def __init__(
        self, rows: NDArray, formula: Formula, sets: Variables, threads: int, budget: int
    ) -> None:
        # Only the variables of the positive class have an upper bound above 0.
        n_positive = np.add.reduceat(sets.upper > 0, sets.offsets[:-1], dtype=np.int64)
        splits = sets.offsets[:-1] + n_positive
        self._keys = [
            (sets.rows[start:split].tobytes(), sets.rows[split:stop].tobytes())
            for (start, stop), split in zip(pairwise(sets.offsets), splits, strict=True)
        ]
        uses = Counter(key for pair in self._keys for key in pair)
        shared_keys = [key for key, count in uses.items() if key and count > 1]

        # Keep as many as fit the budget. Each holds its kernel values and a copy of its rows.
        class_sizes = np.array([len(key) // 8 for key in shared_keys])  # 8 bytes to an index
        block_bytes = class_sizes * (class_sizes + rows.shape[1]) * rows.itemsize
        shared_keys = shared_keys[: np.count_nonzero(np.cumsum(block_bytes) <= budget)]
        centre = 0 if formula.kind == Kind.DOT or not shared_keys else rows.mean(axis=0)

        def compute_block(key: bytes) -> _ClassBlock:
            indices: Indices = np.frombuffer(key, np.int64).copy()
            centred = rows[indices] - centre
            class_rows = products.CentredRows(rows, indices, centred, np.vecdot(centred, centred))
            tile = new_tile(formula, n_columns=1, dtype=rows.dtype)  # it only carries the formula
            return _ClassBlock(class_rows, products.evaluate_block(tile, class_rows, class_rows))

        with one_blas_thread():
            blocks = parallel(compute_block, shared_keys, threads, "Solving")
        self._blocks = dict(zip(shared_keys, blocks, strict=True))

    def try_fill_submatrix(self, tile: Tile, problem: int, K: Floats) -> bool:
        """Fill a working set's kernel matrix K. Returns False if a class has no shared block."""
        first, second = map(self._blocks.get, self._keys[problem])
        if first is None or second is None:
            return False
        split = len(first.kernel)
        size = len(K)
        between_classes = products.evaluate_block(tile, first.rows, second.rows)
        K[:split, :split] = first.kernel
        K[:split, split:size] = between_classes
        K[split:, :split] = between_classes.T
        K[split:, split:size] = second.kernel
        return True

"""The kernel values within a class, computed once for all the pairs of classes that it is in."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.cpu import products
from gpucx.backends.cpu.tiles import Tile, new_tile
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.protocol import Floats, Indices
from gpucx.backends.threads import one_blas_thread, parallel
from gpucx.backends.variables import Variables


class _Block(NamedTuple):
    side: products.Side
    values: NDArray


class ClassBlocks:
    """For working sets of wide rows that hold one class and then another, as other sets do."""

    def __init__(
        self, rows: NDArray, formula: Formula, sets: Variables, threads: int, budget: int
    ) -> None:
        positives = np.add.reduceat(sets.upper > 0, sets.offsets[:-1], dtype=np.int64)
        self._keys = [
            (sets.rows[start : start + size].tobytes(), sets.rows[start + size : stop].tobytes())
            for (start, stop), size in zip(pairwise(sets.offsets), positives, strict=True)
        ]
        uses = Counter(key for pair in self._keys for key in pair)
        shared = [key for key, count in uses.items() if key and count > 1]
        sizes = np.array([len(key) // 8 for key in shared])
        fitting = np.cumsum(sizes * (sizes + rows.shape[1]) * rows.itemsize) <= budget
        shared = shared[: np.count_nonzero(fitting)]
        centre = 0 if formula.kind == Kind.DOT or not shared else rows.mean(axis=0)

        def block(key: bytes) -> _Block:
            chosen: Indices = np.frombuffer(key, np.int64).copy()
            centred = rows[chosen] - centre
            side = products.Side(rows, chosen, centred, np.vecdot(centred, centred))
            return _Block(side, products.between(new_tile(formula, 1, rows.dtype), side, side))

        with one_blas_thread():
            self._blocks = dict(
                zip(shared, parallel(block, shared, threads, "Solving"), strict=True)
            )

    def fill_square(self, tile: Tile, problem: int, K: Floats) -> bool:
        """Fill a set's kernel values if both of its classes are shared. Says whether it did."""
        first, second = map(self._blocks.get, self._keys[problem])
        if first is None or second is None:
            return False
        split, size = len(first.values), len(K)
        across = products.between(tile, first.side, second.side)
        K[:split, :split] = first.values
        K[:split, split:size] = across
        K[split:, :split] = across.T
        K[split:, split:size] = second.values
        return True

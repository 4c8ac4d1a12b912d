"""The kernel matrix as the SVM solver sees it, stored on the device or computed on demand."""

from abc import abstractmethod
from typing import Any

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.cuda import smo
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import THREADS, WARPS, Kernel, parts
from gpucx.backends.cuda.pairwise import SUMS, formula_arguments, pair_instructions
from gpucx.backends.cuda.panels import PANEL, block_side, pack, query_tiles, whole_panels
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.protocol import Array, Combinations, Floats, Gram, Indices, WorkingSets
from gpucx.progress import track

GATHER_SQUARES = Kernel("gram.cu", "gather_squares")
COMBINE_STORED = Kernel("gram.cu", "combine_stored")
COMPUTE_SQUARES = {kind: Kernel("gram.cu", "compute_squares", (SUMS[kind],)) for kind in Kind}
COMBINE_COMPUTED = {kind: Kernel("gram.cu", "combine_computed", (SUMS[kind],)) for kind in Kind}

_FETCH_INSTRUCTIONS = 100  # about what fits in the time that fetching a stored value takes


class _CudaGram(Gram):
    block_size = smo.BLOCK_SIZE

    def __init__(self, card: Card, rows: Array, row_bytes: int, instructions: int) -> None:
        self._card, self._rows = card, card.upload(rows, np.float64)
        self._row_bytes, self._pairs = row_bytes, card.per_launch(instructions)
        card.wait()  # it may be used from another thread's stream

    def solve(self, sets: WorkingSets) -> tuple[Floats, Indices]:
        return self._card.shrinking(smo.solve, self._card, sets, self._squares, self._row_bytes)

    def combine(self, combinations: Combinations) -> Floats:
        return self._card.shrinking(self._combine, combinations)

    def _combine(self, budget: int, wanted: Combinations) -> Floats:
        card, result = self._card, np.empty(len(wanted.targets))
        longest = int(np.diff(wanted.source_offsets).max(initial=1))
        side = block_side(len(result), longest, self._pairs)
        size = whole_panels(side, budget / 4 / self._row_bytes)
        pieces = spans(len(result), size)
        for piece in track(pieces, len(pieces), "Evaluating the kernel"):
            # Only the problems that this piece's targets belong to.
            first, last = np.searchsorted(
                wanted.target_offsets, [piece.start, piece.stop - 1], "right"
            )
            target_offsets = wanted.target_offsets[first - 1 : last + 1]
            source_offsets = wanted.source_offsets[first - 1 : last + 1]
            targets = card.upload(wanted.targets[piece], np.int32)
            out = card.xp.zeros(len(targets))
            for start in range(source_offsets[0], source_offsets[-1], size):
                block = slice(start, min(start + size, source_offsets[-1]))
                offsets = [_within(target_offsets, piece), _within(source_offsets, block)]
                self._add(
                    targets,
                    card.upload(wanted.sources[block], np.int32),
                    card.upload(np.stack(offsets), np.int64),
                    *(card.upload(wanted.weights[block], np.float64), last - first + 1, out),
                )
                card.wait()
            result[piece] = out.get()
        return result

    @abstractmethod
    def _squares(self, rows: Array, offsets: Array, matrix_offsets: Array, matrices: Array) -> None:
        """Write each working set's own square of the matrix."""

    @abstractmethod
    def _add(self, targets: Array, sources: Array, offsets: Array, *rest: Any) -> None:
        """Add these sources' part to each target's sum."""


class StoredGram(_CudaGram):
    def __init__(self, card: Card, matrix: Array) -> None:
        super().__init__(card, matrix, 64, _FETCH_INSTRUCTIONS)

    def _squares(self, rows: Array, offsets: Array, matrix_offsets: Array, matrices: Array) -> None:
        GATHER_SQUARES(
            (parts(len(rows), WARPS),),
            *(
                self._rows,
                len(self._rows),
                rows,
                offsets,
                matrix_offsets,
                len(offsets) - 1,
                matrices,
            ),
        )

    def _add(self, targets: Array, sources: Array, offsets: Array, *rest: Any) -> None:
        COMBINE_STORED(
            (parts(len(targets), THREADS),),
            *(self._rows, len(self._rows), targets, offsets[0], sources, offsets[1], *rest),
        )


class ComputedGram(_CudaGram):
    def __init__(self, card: Card, rows: Array, formula: Formula) -> None:
        columns, dtype = rows.shape[1], np.dtype(np.float64)
        self._kind = formula.kind
        self._formula = columns, *formula_arguments(card, formula, dtype)
        instructions = pair_instructions(card, formula, columns, dtype)
        super().__init__(card, rows, 8 * columns + 96, instructions)

    def _squares(self, rows: Array, offsets: Array, matrix_offsets: Array, matrices: Array) -> None:
        panels = pack(self._card, self._rows, rows)
        COMPUTE_SQUARES[self._kind](
            (query_tiles(len(rows), np.float64), min(len(panels), self.block_size // PANEL)),
            *(panels, *self._formula, offsets, matrix_offsets, len(offsets) - 1, matrices),
        )

    def _add(self, targets: Array, sources: Array, offsets: Array, *rest: Any) -> None:
        panels = (pack(self._card, self._rows, picks) for picks in (targets, sources))
        COMBINE_COMPUTED[self._kind](
            (query_tiles(len(targets), np.float64),), *panels, *self._formula, *offsets, *rest
        )


def _within(offsets: Indices, span: slice) -> Indices:
    return np.clip(offsets, span.start, span.stop) - span.start

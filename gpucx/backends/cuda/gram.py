"""The kernel matrix as the SVM solver sees it."""

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.clock import backend_work
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.kernel_values import KernelValues, Runs
from gpucx.backends.cuda.panels import block_side, whole_panels
from gpucx.backends.cuda.rounds import BLOCK_SIZE, CudaRounds
from gpucx.backends.formulas import Formula
from gpucx.backends.protocol import Array, Combinations, Floats, Gram, Indices, Rounds
from gpucx.backends.variables import Variables
from gpucx.progress import track


class CudaGram(Gram):
    block_size = BLOCK_SIZE

    def __init__(self, card: Card, rows: Array, formula: Formula | None) -> None:
        self._card, self._values = card, KernelValues(card, rows, formula)

    @backend_work
    def rounds(self, variables: Variables) -> Rounds:
        return self._card.shrinking(CudaRounds, self._card, self._values, variables)

    @backend_work
    def combine(self, combinations: Combinations) -> Floats:
        return self._card.shrinking(self._combine, combinations)

    def _combine(self, budget: int, wanted: Combinations) -> Floats:
        card, values, result = self._card, self._values, np.empty(len(wanted.targets))
        longest = int(np.diff(wanted.source_offsets).max(initial=1))
        side = block_side(len(result), longest, values.pairs_per_launch)
        size = whole_panels(side, budget / 4 / values.row_bytes)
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
                own, others = card.upload(np.stack(offsets), np.int64)
                sources = Runs(card.upload(wanted.sources[block], np.int32), others, others[1:])
                weights = card.upload(wanted.weights[block], np.float64)
                values.add(budget, sources, min(longest, size), weights, targets, own, out)
                card.wait()
            result[piece] = out.get()
        return result


def _within(offsets: Indices, span: slice) -> Indices:
    return np.clip(offsets, span.start, span.stop) - span.start

"""The SVM solver's interface to its kernel (Gram) matrix on a GPU.

The solver runs *rounds* of SMO, and asks for *combinations*: for each of several problems, a
weighted sum of the kernel rows of some training rows (*sources*), at others (*targets*).
"""

import numpy as np

from gpucx.backends.arrays import batch_slices
from gpucx.backends.clock import backend_work
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.kernel_values import KernelValues, RowLists
from gpucx.backends.cuda.panels import block_side, floor_to_panels
from gpucx.backends.cuda.rounds import MAX_WORKING_SET, CudaRounds
from gpucx.backends.duals import Combinations, Gram, Rounds, Variables
from gpucx.backends.formulas import Formula
from gpucx.backends.types import Array, Floats, Indices
from gpucx.progress import track


class CudaGram(Gram):
    """The kernel `formula` over `rows`. If the formula is None, `rows` is the kernel matrix."""

    block_size = MAX_WORKING_SET

    def __init__(self, card: Card, rows: Array, formula: Formula | None) -> None:
        self._card = card
        self._values = KernelValues(card, rows, formula)

    @backend_work
    def rounds(self, variables: Variables) -> Rounds:
        return self._card.run_with_budget(CudaRounds, self._card, self._values, variables)

    @backend_work
    def combine(self, combinations: Combinations) -> Floats:
        return self._card.run_with_budget(self._combine, combinations)

    def _combine(self, budget: int, combinations: Combinations) -> Floats:
        """Compute the weighted sums of kernel rows, in blocks of targets by blocks of sources."""
        card = self._card
        values = self._values
        result = np.empty(len(combinations.targets))
        max_sources = int(np.diff(combinations.source_offsets).max(initial=1))
        side = block_side(len(result), max_sources, values.pairs_per_launch)
        side = floor_to_panels(side, budget / 4 / values.row_bytes)

        target_spans = batch_slices(len(result), side)
        for target_span in track(target_spans, len(target_spans), "Evaluating the kernel"):
            # Keep only the problems that these targets belong to.
            end_targets = [target_span.start, target_span.stop - 1]
            first, last = np.searchsorted(combinations.target_offsets, end_targets, "right") - 1
            target_offsets = combinations.target_offsets[first : last + 2]
            source_offsets = combinations.source_offsets[first : last + 2]
            targets = card.upload(combinations.targets[target_span], np.int32)
            out = card.xp.zeros(len(targets))
            for start in range(source_offsets[0], source_offsets[-1], side):
                source_span = slice(start, min(start + side, source_offsets[-1]))
                offsets = [
                    _offsets_within(target_offsets, target_span),
                    _offsets_within(source_offsets, source_span),
                ]
                # Stacked, so that they share an upload.
                target_bounds, source_bounds = card.upload(np.stack(offsets), np.int64)
                source_rows = card.upload(combinations.sources[source_span], np.int32)
                values.add_weighted_rows(
                    budget,
                    sources=RowLists(source_rows, offsets=source_bounds, ends=source_bounds[1:]),
                    max_sources=min(max_sources, side),
                    weights=card.upload(combinations.weights[source_span], np.float64),
                    targets=targets,
                    target_offsets=target_bounds,
                    out=out,
                )
                card.wait()
            result[target_span] = out.get()
        return result


def _offsets_within(offsets: Indices, span: slice) -> Indices:
    """Offsets into an array, converted to offsets into its slice `span`."""
    return np.clip(offsets, span.start, span.stop) - span.start

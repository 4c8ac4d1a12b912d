"""The values of an SVM's kernel matrix, on the GPU.

Most fits need only a small part of the matrix, so its values are computed on demand at first. Once
recomputing them has cost as much as storing the whole matrix would, the matrix is stored.

The solver works on several dual problems at once. It needs the submatrix of each *working set*, the
variables that it optimises together, and sums of the kernel rows of *sources*, taken at *targets*.
Both of those are training rows, which are copied into *panels*: blocks stored column by column.
"""

from contextlib import suppress
from typing import NamedTuple

from gpucx.backends.arrays import batch_slices, ceil_div
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import THREADS, WARPS, Kernel, c_type
from gpucx.backends.cuda.pairwise import SUM_TYPES, formula_arguments, pair_cost, pairwise
from gpucx.backends.cuda.panels import FLOAT_TYPES, PANEL, count_tiles, floor_to_panels, pack_panels
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.types import Array
from gpucx.errors import DeviceMemoryError

GATHER_SUBMATRICES = {
    real: Kernel("kernel_values.cu", "gather_submatrices", (real,)) for real in FLOAT_TYPES
}
ADD_STORED = {real: Kernel("kernel_values.cu", "add_stored", (real,)) for real in FLOAT_TYPES}
COMPUTE_SUBMATRICES = {
    (real, kind): Kernel("kernel_values.cu", "compute_submatrices", (real, SUM_TYPES[kind]))
    for real in FLOAT_TYPES
    for kind in (Kind.GRPF, Kind.DOT)
}
ADD_COMPUTED = {
    (real, kind): Kernel("kernel_values.cu", "add_computed", (real, SUM_TYPES[kind]))
    for real, kind in COMPUTE_SUBMATRICES
}


class RowLists(NamedTuple):
    """A list of the matrix's rows for each dual problem p: ``rows[offsets[p]:ends[p]]``."""

    rows: Array  # int32; the entries between two lists must also be valid rows
    offsets: Array
    ends: Array


class KernelValues:
    """The kernel `formula` over `rows`. If `formula` is None, `rows` is the matrix itself."""

    def __init__(self, card: Card, rows: Array, formula: Formula | None) -> None:
        self._card = card
        self._rows = card.upload(rows)
        self._formula = formula
        self._c_type = c_type(rows.dtype)
        self._value_cost = card.settings.stored_value_cost
        self._recomputing_cost = 0  # so far, beyond what reading stored values would have cost
        self.row_bytes = 64  # of working memory for each source or target row
        if formula is not None:
            n_columns = rows.shape[1]
            self._formula_arguments = {
                "n_columns": n_columns,
                **formula_arguments(card, formula, rows.dtype),
            }
            self.row_bytes += rows.itemsize * (n_columns + 8)
            self._value_cost = pair_cost(card, formula, n_columns, rows.dtype)
        card.wait()  # it may be used from another thread's stream

    @property
    def pairs_per_launch(self) -> int:
        """How many kernel values one launch may take, so that a display's watchdog spares it."""
        return self._card.items_per_launch(self._value_cost)

    def record_use(self, n_values: int) -> None:
        """Count this many values as used, and store the matrix if that would have paid by now."""
        card = self._card
        stored_value_cost = card.settings.stored_value_cost
        matrix_size = len(self._rows) ** 2
        self._recomputing_cost += n_values * (self._value_cost - stored_value_cost)
        # By symmetry, only half of the matrix would be computed.
        storing_cost = matrix_size * (self._value_cost / 2 + stored_value_cost)
        if self._formula is None or self._recomputing_cost <= storing_cost:
            return
        self._recomputing_cost = 0
        budget = card.budget
        if matrix_size * self._rows.itemsize < budget / 2:
            with suppress(DeviceMemoryError), card.active():
                # From here on, the object is as if it had been given the matrix itself.
                self._rows = pairwise(budget, card, self._rows, None, self._formula)
                self._formula = None
                self._value_cost = stored_value_cost

    def fill_submatrices(
        self, sets: RowLists, max_set_size: int, matrix_offsets: Array, out: Array
    ) -> None:
        """Write each working set's submatrix to `out` at its offset, in float64."""
        n_rows = len(sets.rows)
        layout = {
            "offsets": sets.offsets,
            "ends": sets.ends,
            "n_problems": len(sets.ends),
            "matrix_offsets": matrix_offsets,
            "matrices": out,
        }
        if self._formula is None:
            GATHER_SUBMATRICES[self._c_type](
                (ceil_div(n_rows, WARPS),),
                K=self._rows,
                n=len(self._rows),
                rows=sets.rows,
                **layout,
            )
        else:
            COMPUTE_SUBMATRICES[self._c_type, self._formula.kind](
                (count_tiles(n_rows, self._rows.dtype), ceil_div(int(max_set_size), PANEL)),
                panels=pack_panels(self._card, self._rows, sets.rows),
                **self._formula_arguments,
                **layout,
            )

    def add_weighted_rows(
        self,
        budget: int,
        sources: RowLists,
        max_sources: int,
        weights: Array,
        targets: Array,
        target_offsets: Array,
        out: Array,
    ) -> None:
        """Add ``sum(weights[s] * K[sources[s], t])`` to `out` for each target t.

        Problem p has the targets from ``target_offsets[p]`` to the next offset. The sum is over the
        sources of the target's problem, which has at most `max_sources`.
        """
        card = self._card
        # A batch of targets must fit one short launch, and a quarter of the budget.
        batch_size = floor_to_panels(
            self.pairs_per_launch / max(max_sources, 1), budget / 4 / self.row_bytes
        )
        source_panels = None
        if self._formula is not None:
            source_panels = pack_panels(card, self._rows, sources.rows)
        for span in batch_slices(len(targets), batch_size):
            batch = targets[span]
            arguments = {
                "first_target": span.start,
                "n_targets": len(batch),
                "target_offsets": target_offsets,
                "source_offsets": sources.offsets,
                "source_ends": sources.ends,
                "weights": weights,
                "n_problems": len(sources.ends),
                "out": out[span],
            }
            if self._formula is None:
                ADD_STORED[self._c_type](
                    (ceil_div(len(batch), THREADS),),
                    K=self._rows,
                    n=len(self._rows),
                    sources=sources.rows,
                    targets=batch,
                    **arguments,
                )
            else:
                ADD_COMPUTED[self._c_type, self._formula.kind](
                    (count_tiles(len(batch), self._rows.dtype),),
                    target_panels=pack_panels(card, self._rows, batch),
                    source_panels=source_panels,
                    **self._formula_arguments,
                    **arguments,
                )

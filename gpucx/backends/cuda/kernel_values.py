"""Values of a kernel matrix on the device: computed on demand, until storing them all pays."""

from contextlib import suppress
from typing import NamedTuple

from gpucx.backends.arrays import ceil_div, spans
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import THREADS, WARPS, Kernel, c_type
from gpucx.backends.cuda.pairwise import SUMS, formula_arguments, pair_instructions, pairwise
from gpucx.backends.cuda.panels import PANEL, pack, query_tiles, whole_panels
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.protocol import Array
from gpucx.errors import DeviceMemoryError

_REALS = "float", "double"
GATHER_SQUARES = {real: Kernel("kernel_values.cu", "gather_squares", (real,)) for real in _REALS}
ADD_STORED = {real: Kernel("kernel_values.cu", "add_stored", (real,)) for real in _REALS}
COMPUTE_SQUARES = {
    (real, kind): Kernel("kernel_values.cu", "compute_squares", (real, SUMS[kind]))
    for real in _REALS
    for kind in (Kind.GRPF, Kind.DOT)
}
ADD_COMPUTED = {
    (real, kind): Kernel("kernel_values.cu", "add_computed", (real, SUMS[kind]))
    for real, kind in COMPUTE_SQUARES
}

_MEMORY_INSTRUCTIONS = 150  # about what fits in the time that a stored value takes, either way


class Runs(NamedTuple):
    """Rows of the matrix, on the device. Problem p has ``rows[offsets[p]:ends[p]]``."""

    rows: Array  # int32, all valid, even between runs
    offsets: Array
    ends: Array


class KernelValues:
    """`rows` and `formula` are as `Backend.gram` takes them."""

    def __init__(self, card: Card, rows: Array, formula: Formula | None) -> None:
        self._card, self._rows, self._formula = card, card.upload(rows), formula
        self._real, self._overspent = c_type(rows.dtype), 0
        self.row_bytes, self._instructions = 64, _MEMORY_INSTRUCTIONS
        if formula is not None:
            columns = rows.shape[1]
            self._terms = {"columns": columns, **formula_arguments(card, formula, rows.dtype)}
            self.row_bytes += rows.itemsize * (columns + 8)
            self._instructions = pair_instructions(card, formula, columns, rows.dtype)
        card.wait()  # it may be used from another thread's stream

    @property
    def pairs_per_launch(self) -> int:
        return self._card.per_launch(self._instructions)

    def note(self, evaluations: int) -> None:
        """Most solves are over before storing the matrix could pay, so wait until it would have."""
        card, cells = self._card, len(self._rows) ** 2
        self._overspent += evaluations * (self._instructions - _MEMORY_INSTRUCTIONS)
        price = cells * (self._instructions / 2 + _MEMORY_INSTRUCTIONS)
        if self._formula is None or self._overspent <= price:
            return
        self._overspent, budget = 0, card.budget
        if cells * self._rows.itemsize < budget / 2:
            with suppress(DeviceMemoryError), card.active():
                self._rows = pairwise(budget, card, self._rows, None, self._formula)
                self._formula, self._instructions = None, _MEMORY_INSTRUCTIONS

    def fill_squares(self, sets: Runs, largest: int, matrix_offsets: Array, out: Array) -> None:
        """Write each working set's own square of the matrix, in float64."""
        count = len(sets.rows)
        layout = {"offsets": sets.offsets, "ends": sets.ends, "problems": len(sets.ends)}
        layout |= {"matrix_offsets": matrix_offsets, "matrices": out}
        if self._formula is None:
            stored = {"K": self._rows, "n": len(self._rows)}
            GATHER_SQUARES[self._real](
                (ceil_div(count, WARPS),), **stored, rows=sets.rows, **layout
            )
            return
        panels = pack(self._card, self._rows, sets.rows)
        grid = query_tiles(count, panels.dtype), ceil_div(int(largest), PANEL)
        kernel = COMPUTE_SQUARES[self._real, self._formula.kind]
        kernel(grid, panels=panels, **self._terms, **layout)

    def add(
        self,
        budget: int,
        sources: Runs,
        longest: int,
        weights: Array,
        targets: Array,
        target_offsets: Array,
        out: Array,
    ) -> None:
        """Add to each target its problem's weighted sources, of which there are up to `longest`."""
        card = self._card
        size = whole_panels(self.pairs_per_launch / max(longest, 1), budget / 4 / self.row_bytes)
        shared = {
            "target_offsets": target_offsets,
            "source_offsets": sources.offsets,
            "source_ends": sources.ends,
            "weights": weights,
            "problems": len(sources.ends),
        }
        panels = None if self._formula is None else pack(card, self._rows, sources.rows)
        for piece in spans(len(targets), size):
            own = targets[piece]
            place = {"first_target": piece.start, "target_count": len(own), "out": out[piece]}
            if self._formula is None:
                stored = {"K": self._rows, "n": len(self._rows), "sources": sources.rows}
                grid = (ceil_div(len(own), THREADS),)
                ADD_STORED[self._real](grid, **stored, targets=own, **shared, **place)
            else:
                ADD_COMPUTED[self._real, self._formula.kind](
                    (query_tiles(len(own), self._rows.dtype),),
                    target_panels=pack(card, self._rows, own),
                    source_panels=panels,
                    **self._terms,
                    **shared,
                    **place,
                )

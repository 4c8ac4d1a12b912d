"""Filling, compressing and scaling the numeric columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from gpucx.backends.arrays import spans
from gpucx.backends.protocol import Floats, Indices
from gpucx.backends.threads import parallel
from gpucx.data.memory import dense
from gpucx.data.schema import Cells, Schema
from gpucx.data.tails import Tail, find_tail, may_have_tails
from gpucx.data.validation import LARGEST, SMALLEST, check_option

# "auto" is "minmax", and "robust" is "standard", once the tails are compressed.
SCALES = ("auto", "minmax", "robust", "standard", None)
LARGEST_SCALED = 1e307  # beyond this a column's range overflows
_BLOCK_CELLS = 2**17


@dataclass(frozen=True, eq=False)
class Scaling:
    """A number, or its column's median if it is missing, becomes ``(tail(x) - offset) / spread``.

    Everything here is numbered by numeric column.
    """

    medians: Floats
    offsets: Floats
    spreads: Floats
    tails: dict[int, Tail]

    @classmethod
    def fit(cls, cells: Floats, schema: Schema, scale: str | None, threads: int) -> Self:
        """Statistics are taken over sorted values, so the order of the rows changes no bit."""
        check_option(scale, "scale", SCALES)
        if scale is None:
            _check_unscaled(cells, schema)
        numeric = np.flatnonzero(schema.numeric)
        medians, offsets, spreads = np.empty((3, len(numeric)))

        def measure(block: slice) -> dict[int, Tail]:
            columns, medians[block] = _sorted_columns(cells, numeric[block])
            tails = _tails_of(columns) if scale in ("auto", "robust") else {}
            offsets[block], spreads[block] = _origin_and_unit(columns, tails, scale)
            return {block.start + column: tail for column, tail in tails.items()}

        found = parallel(measure, _blocks(len(numeric), len(cells)), threads, "Scaling columns")
        return cls(medians, offsets, spreads, dict(item for own in found for item in own.items()))

    def compressed(self, schema: Schema) -> list[str]:
        """The names of the columns that have a tail."""
        return schema.names_of(np.flatnonzero(schema.numeric)[list(self.tails)])

    def unscaled(self) -> Self:
        """Filling and compression alone, which leave each column in its own units."""
        return replace(self, offsets=0 * self.offsets, spreads=np.ones_like(self.spreads))

    def apply(self, numbers: Floats, *, fill: bool = True) -> Floats:
        """The numeric columns, C-contiguous, and uncopied if nothing changes."""
        gaps = fill and numbers.size > 0 and bool(np.isnan(numbers.min()))
        if not (gaps or self.tails or self.offsets.any() or (self.spreads != 1).any()):
            return np.ascontiguousarray(numbers)
        result = np.empty(numbers.shape)
        with np.errstate(over="ignore"):
            for part in spans(len(numbers), _BLOCK_CELLS // numbers.shape[1]):
                block = numbers[part]
                block = np.where(np.isnan(block), self.medians, block) if gaps else block
                np.subtract(block, self.offsets, out=result[part])
                result[part] /= self.spreads
        for column, tail in self.tails.items():
            values = np.nan_to_num(numbers[:, column], nan=self.medians[column] if fill else np.nan)
            result[:, column] = (tail(values) - self.offsets[column]) / self.spreads[column]
        return result


def fill_gaps(cells: Cells) -> Cells:
    """Missing numbers at their column's median. Unlike a `Scaling`, it sorts only those columns."""
    if sparse.issparse(cells):
        missing, filled = np.isnan(cells.data), cells.copy()
        gaps, place = np.unique(cells.indices[missing], return_inverse=True)
        filled.data[missing] = _medians(dense(cells[:, gaps], 1), np.arange(len(gaps)))[place]
        return filled
    gaps, medians = np.flatnonzero(np.isnan(cells.min(axis=0))), np.zeros(cells.shape[1])
    medians[gaps] = _medians(cells, gaps)
    return np.where(np.isnan(cells), medians, cells) if len(gaps) else cells


def _medians(cells: Floats, chosen: Indices) -> Floats:
    blocks = _blocks(len(chosen), len(cells))
    return np.concatenate([[], *(_sorted_columns(cells, chosen[block])[1] for block in blocks)])


def check_magnitude(
    cells: Cells, limit: float, names: Sequence[str], origin: tuple[Floats, Indices] | None = None
) -> float:
    """Return the largest magnitude, or name the cell that puts it beyond `limit`.

    For encoded rows, `origin` has the user's cells, and which of their columns each came from.
    """
    values: Any = cells.data if sparse.issparse(cells) else cells
    largest = max(-np.fmin.reduce(values, None, initial=0), np.fmax.reduce(values, None, initial=0))
    if largest > limit:
        row, column = (int(axis[0]) for axis in (abs(cells) == largest).nonzero())
        if origin:
            cells, column = origin[0], origin[1][column]
        value = cells[row, column]
        found = "infinity" if np.isinf(value) else f"too large a magnitude ({value:.3g})"
        raise ValueError(f"X contains {found} in row {row}, column {names[column]!r}.")
    return float(largest)


def _check_unscaled(cells: Floats, schema: Schema) -> None:
    largest = check_magnitude(cells, LARGEST, schema.names)
    if 0 < largest < SMALLEST:
        raise ValueError(
            f"The largest magnitude in X is {largest:.3g}, below {SMALLEST:g}, where squared "
            "distances vanish. Rescale the data."
        )


def _blocks(columns: int, rows: int) -> list[slice]:
    return spans(columns, max(4, _BLOCK_CELLS // rows))


def _sorted_columns(cells: Floats, chosen: Indices) -> tuple[Floats, Floats]:
    """The chosen columns (d, n), filled and ascending, and their medians (0 if one is empty)."""
    rows = len(cells)
    columns = np.empty((len(chosen), rows))
    for part in spans(rows, _BLOCK_CELLS // 8 // len(chosen)):
        columns[:, part] = cells[part, chosen].T
    columns.sort()  # NaN goes last
    present, gaps = np.full(len(chosen), rows), np.flatnonzero(np.isnan(columns[:, -1]))
    present[gaps] -= np.isnan(columns[gaps]).sum(axis=1)
    middle = columns[np.arange(len(chosen)), [(present - 1) // 2, present // 2]]
    medians = np.nan_to_num(middle.mean(axis=0))
    columns[gaps] = np.sort(np.nan_to_num(columns[gaps], nan=medians[gaps, None]))
    return columns, medians


def _tails_of(columns: Floats) -> dict[int, Tail]:
    suspects = np.flatnonzero(may_have_tails(columns)).tolist()
    return {column: tail for column in suspects if (tail := find_tail(columns[column]))}


def _origin_and_unit(
    columns: Floats, tails: dict[int, Tail], scale: str | None
) -> tuple[Floats | float, Floats | float]:
    """Of ascending columns, which this compresses in place. Wild values set no range."""
    if scale is None:
        return 0.0, 1.0
    low, high = columns[:, 0].copy(), columns[:, -1].copy()
    for column, tail in tails.items():
        columns[column], low[column], high[column] = tail(columns[column]), tail.low, tail.high
    extent = np.where(high > low, high - low, 1)
    if scale in ("auto", "minmax"):
        return low, extent
    # On the unit interval, squares can neither overflow nor vanish.
    unit = (columns - low[:, None]) / extent[:, None]
    return low + extent * unit.mean(axis=1), extent * (unit.std(axis=1) + (low == high))

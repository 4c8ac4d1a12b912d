"""Filling, compressing and scaling the numeric columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from gpucx._utils.memory import densify
from gpucx.backends import CpuBackend
from gpucx.backends.arrays import ceil_div, folded_sums, namespace, spans, to_host
from gpucx.backends.protocol import Array, Backend, Flags, Floats, Indices
from gpucx.data.schema import Cells, Schema
from gpucx.data.tails import Tail, find_tail, may_have_tails
from gpucx.data.validation import LARGEST, SMALLEST, check_option

# "auto" is "minmax", and "robust" is "standard", once the tails are compressed.
SCALES = ("auto", "minmax", "robust", "standard", None)
LARGEST_SCALED = 1e307  # beyond this a column's range overflows
_VECTOR_COLUMNS = 64  # that a vector weighs as much as, at most
_BLOCK_CELLS = 2**20
_STRIP = 16  # columns that are gathered together: a cache line of float32


@dataclass(frozen=True, eq=False)
class Scaling:
    """A number, or its column's median if it is missing, becomes ``(tail(x) - offset) / spread``.

    Everything here is numbered by numeric column.
    """

    medians: Floats
    offsets: Floats
    spreads: Floats
    tails: dict[int, Tail]
    ranks: dict[int, Floats] = field(default_factory=dict)  # then, knots (2, any) to interpolate

    @classmethod
    def identity(cls, columns: int) -> Self:
        return cls(np.zeros(columns), np.zeros(columns), np.ones(columns), {})

    @classmethod
    def fit(cls, backend: Backend, cells: Array, schema: Schema, scale: str | None) -> Self:
        """Statistics are taken over sorted values, so the order of the rows changes no bit."""
        check_option(scale, "scale", SCALES)
        if scale is None:
            _check_unscaled(cells, schema)
        numeric = np.flatnonzero(schema.numeric)
        medians, offsets, spreads = np.empty((3, len(numeric)))
        tails: dict[int, Tail] = {}
        in_vector, varies = schema.in_vector[numeric], np.empty(len(numeric), bool)

        def measure(backend: Backend, strips: slice) -> None:
            first = strips.start * _STRIP
            strip = _transposed(backend, cells, numeric[first : strips.stop * _STRIP])
            for part in backend.block_parts(len(strip), 8 * len(cells)):
                own = slice(first + part.start, first + part.stop)
                columns, medians[own] = _sorted_and_filled(backend.asarray(strip[part]))
                varies[own] = to_host(columns[:, 0] < columns[:, -1])
                found = _tails_of(columns, ~in_vector[own]) if scale in ("auto", "robust") else {}
                offsets[own], spreads[own] = _origin_and_unit(columns, found, scale)
                tails.update({own.start + column: tail for column, tail in found.items()})

        strips = ceil_div(len(numeric), _STRIP)
        backend.map_blocks(measure, strips, 8 * _STRIP * len(cells), "Scaling columns")
        for vector in schema.vectors.values() if scale else ():
            own = np.searchsorted(numeric, vector)
            spreads[own] = _shared_spread(spreads[own] * varies[own])
        return cls(medians, offsets, spreads, dict(sorted(tails.items())))

    def compressed(self, schema: Schema) -> list[str]:
        """The names of the columns that have a tail."""
        return schema.names_of(np.flatnonzero(schema.numeric)[list(self.tails)])

    def unscaled(self) -> Self:
        """Filling and compression alone, which leave each column in its own units."""
        return replace(self, offsets=0 * self.offsets, spreads=np.ones_like(self.spreads))

    @property
    def changes_nothing(self) -> bool:
        """Whether it only fills missing cells."""
        return not (self.tails or self.ranks or self.offsets.any() or (self.spreads != 1).any())

    def apply(self, numbers: Array, *, fill: bool = True) -> Array:
        """A block of the numeric columns in float64, C-contiguous. It may be `numbers` itself."""
        xp = namespace(numbers)
        gaps = fill and numbers.size > 0 and bool(xp.isnan(numbers.min()))
        if self.changes_nothing and not gaps:
            return xp.ascontiguousarray(numbers, np.float64)
        values = numbers.astype(np.float64, order="C")
        if gaps:
            xp.copyto(values, xp.asarray(self.medians), where=xp.isnan(values))
        if self.tails:
            columns = np.array(list(self.tails))
            values[:, columns] = Tail.stacked(self.tails.values(), xp)(values[:, columns])
        with np.errstate(over="ignore"):
            values -= xp.asarray(self.offsets)
            values /= xp.asarray(self.spreads)
        for column, knots in self.ranks.items():
            values[:, column] = xp.interp(values[:, column].copy(), *xp.asarray(knots))
        return values


def fill_gaps(cells: Cells) -> Cells:
    """Missing numbers at their column's median. Unlike a `Scaling`, it sorts only those columns."""
    if sparse.issparse(cells):
        missing, filled = np.isnan(cells.data), cells.astype(np.float64)
        gaps, place = np.unique(cells.indices[missing], return_inverse=True)
        filled.data[missing] = _medians(densify(cells[:, gaps]), np.arange(len(gaps)))[place]
        return filled
    gaps, medians = np.flatnonzero(np.isnan(cells.min(axis=0))), np.zeros(cells.shape[1])
    medians[gaps] = _medians(cells, gaps)
    return np.where(np.isnan(cells), medians, cells) if len(gaps) else cells


def _medians(cells: Floats, chosen: Indices) -> Floats:
    backend = CpuBackend()
    strips = (_transposed(backend, cells, chosen[part]) for part in spans(len(chosen), _STRIP))
    return np.concatenate([[], *(_sorted_and_filled(strip)[1] for strip in strips)])


def check_magnitude(
    cells: Cells, limit: float, names: Sequence[str], origin: tuple[Array, Indices] | None = None
) -> float:
    """Return the largest magnitude, or name the cell that puts it beyond `limit`.

    For encoded rows, `origin` has the user's cells, and which of their columns each came from.
    """
    values: Any = cells.data if sparse.issparse(cells) else cells
    largest = _largest_magnitude(values)
    if largest > limit:
        row, column = (int(axis[0]) for axis in (abs(cells) == largest).nonzero())
        if origin:
            cells, column = origin[0], origin[1][column]
        value = float(cells[row, column])
        found = "infinity" if np.isinf(value) else f"too large a magnitude ({value:.3g})"
        raise ValueError(f"X contains {found} in row {row}, column {names[column]!r}.")
    return largest


def _largest_magnitude(values: Array) -> float:
    """Among those that are not missing."""
    if not values.size:
        return 0.0
    if not np.isnan(largest := max(-float(values.min()), float(values.max()))):
        return largest
    xp, parts = namespace(values), spans(len(values), _BLOCK_CELLS * len(values) // values.size)
    return max(float(xp.fmax(abs(values[part]), 0).max()) for part in parts)


def _check_unscaled(cells: Array, schema: Schema) -> None:
    largest = check_magnitude(cells, LARGEST, schema.names)
    if 0 < largest < SMALLEST:
        raise ValueError(
            f"The largest magnitude in X is {largest:.3g}, below {SMALLEST:g}, where squared "
            "distances vanish. Rescale the data."
        )


def _transposed(backend: Backend, cells: Array, chosen: Indices) -> Array:
    """A copy of the chosen columns (d, n), in the cells' own precision and memory."""
    columns = namespace(cells).empty((len(chosen), len(cells)), cells.dtype)
    adjacent = chosen[-1] - chosen[0] == len(chosen) - 1
    picks = slice(chosen[0], chosen[-1] + 1) if adjacent else chosen
    for part in spans(len(cells), backend.cache_bytes // (8 * len(chosen))):
        columns[:, part] = cells[part, picks].T
    return columns


def _sorted_and_filled(columns: Array) -> tuple[Array, Floats]:
    """Columns (d, n) in float64, filled and ascending, and their medians (0 if one is empty).

    They are sorted in place.
    """
    xp, (count, rows) = namespace(columns), columns.shape
    columns.sort()  # NaN goes last
    columns = columns.astype(np.float64, copy=False)
    gaps = np.flatnonzero(np.isnan(to_host(columns[:, -1])))
    present = np.full(count, rows)
    if len(gaps):
        missing = xp.isnan(columns[gaps])
        present[gaps] -= to_host(missing.sum(axis=1))
    middle = to_host(columns[np.arange(count), np.array([(present - 1) // 2, present // 2])])
    medians = np.nan_to_num(middle.mean(axis=0))
    if len(gaps):
        columns[gaps] = xp.sort(xp.where(missing, xp.asarray(medians[gaps, None]), columns[gaps]))
    return columns, medians


def _shared_spread(spreads: Floats) -> float:
    """One for all the columns of a vector, from the spread that each would have had."""
    largest = spreads.max() or 1.0  # so that squares neither overflow nor vanish
    worth = min(len(spreads), _VECTOR_COLUMNS)
    return float(largest * np.sqrt(np.square(spreads / largest).sum() / worth)) or 1.0


def _tails_of(columns: Array, allowed: Flags) -> dict[int, Tail]:
    suspects = np.flatnonzero(may_have_tails(columns) & allowed).tolist()
    return {column: tail for column in suspects if (tail := find_tail(columns[column]))}


def _origin_and_unit(
    columns: Array, tails: dict[int, Tail], scale: str | None
) -> tuple[Floats | float, Floats | float]:
    """Of ascending columns, which this may overwrite. Wild values set no range."""
    if scale is None:
        return 0.0, 1.0
    xp, rows = namespace(columns), columns.shape[1]
    low, high = to_host(columns[:, 0]).copy(), to_host(columns[:, -1]).copy()
    for column, tail in tails.items():
        low[column], high[column] = tail.low, tail.high
    extent = np.where(high > low, high - low, 1)
    if scale in ("auto", "minmax"):
        return low, extent
    for column, tail in tails.items():
        columns[column] = tail(columns[column])
    # On the unit interval, squares can neither overflow nor vanish.
    columns -= xp.asarray(low[:, None])
    columns /= xp.asarray(extent[:, None])
    means = folded_sums(columns.copy()) / rows
    columns -= means
    variances = to_host(folded_sums(columns * columns))[:, 0] / rows
    return low + extent * to_host(means)[:, 0], extent * (np.sqrt(variances) + (low == high))

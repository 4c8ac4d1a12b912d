"""From a table's cells to a matrix of finite numbers."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import namespace, offsets_of
from gpucx.backends.protocol import Array, Backend, Floats, Indices
from gpucx.backends.rows import LazyRows
from gpucx.data.lookups import Lookup
from gpucx.data.scaling import Scaling
from gpucx.data.schema import Schema

# For each style of nominal column: output columns per level, and the value that marks the level.
STYLES = {
    "indicators": (1, 1.0),
    "evidence": (1, 1.0),
    "manhattan": (1, 0.5),
    "euclidean": (2, 0.5),
    "codes": (1, 1.0),
}


@dataclass(frozen=True, eq=False)
class Encoding:
    """How each column is written. `TableEncoder` describes the styles."""

    schema: Schema
    style: str
    scaling: Scaling
    evidence: dict[int, Floats]  # for a column of many categories, the output for each code
    lookups: tuple[Lookup, ...] = ()  # their outputs follow those of the table's own columns
    weights: Floats | None = None  # a factor for each output column
    results: dict[tuple, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    @cached_result
    def widths(self) -> Indices:
        """How many output columns each of the user's becomes."""
        widths = self.schema.learned.astype(np.int64)
        for column in np.flatnonzero(self.schema.nominal).tolist():
            if column in self.evidence:
                widths[column] = self.evidence[column].shape[1]
            elif self.style != "codes" and (levels := len(self.schema.categories[column])) > 2:
                widths[column] = levels * STYLES[self.style][0]
        return widths

    @property
    @cached_result
    def sources(self) -> Indices:
        """The user's column behind each output column; for a pair of columns, the first."""
        added = (np.full(one.table.shape[1], one.columns[0]) for one in self.lookups)
        return np.concatenate([np.repeat(np.arange(len(self.schema)), self.widths), *added])

    @property
    def weight_ties(self) -> Indices:
        """For each output column, a number that it shares only with the rest of its vector."""
        outputs, own = np.arange(len(self.sources)), self.sources[: self.widths.sum()]
        first = offsets_of(self.widths)[self.schema.leaders[own]]
        outputs[: len(own)] = np.where(self.schema.in_vector[own], first, outputs[: len(own)])
        return np.unique(outputs, return_inverse=True)[1]

    def outputs_of(self, columns: Indices) -> Indices:
        """The output columns that need no others than these of the user's."""
        allowed = np.isin(np.arange(len(self.schema)), columns)
        added = (np.full(o.table.shape[1], allowed[list(o.columns)].all()) for o in self.lookups)
        return np.flatnonzero(np.concatenate([np.repeat(allowed, self.widths), *added]))

    @property
    def changes_nothing(self) -> bool:
        """Whether it only fills missing cells."""
        plain = bool(self.schema.numeric.all()) and not self.lookups and self.weights is None
        return plain and self.scaling.changes_nothing

    def apply(self, cells: Array, *, fill: bool = True) -> Array:
        """Encode cells in float64, on the host or the device that has them. May return `cells`."""
        xp, encoded = namespace(cells), self._own_columns(cells, fill)
        if self.lookups:
            encoded = xp.hstack([encoded, *(lookup(cells) for lookup in self.lookups)])
        return encoded if self.weights is None else encoded * xp.asarray(self.weights)

    def _own_columns(self, cells: Array, fill: bool) -> Array:
        xp, numeric = namespace(cells), np.flatnonzero(self.schema.numeric)
        if len(numeric) == len(self.schema):
            return self.scaling.apply(cells, fill=fill)
        starts = offsets_of(self.widths)
        encoded = xp.zeros((len(cells), int(starts[-1])))
        encoded[:, starts[numeric]] = self.scaling.apply(cells[:, numeric], fill=fill)
        for column in np.flatnonzero(self.schema.nominal).tolist():
            out = encoded[:, starts[column] : starts[column + 1]]
            self._write(column, cells[:, column].astype(np.int64), out)
        return encoded

    def _write(self, column: int, codes: Array, out: Array) -> None:
        xp, levels = namespace(out), len(self.schema.categories[column])
        if column in self.evidence:
            out[:] = xp.asarray(self.evidence[column])[codes]
        elif self.style == "codes":
            out[:, 0] = codes
        elif levels <= 2:
            out[:, 0] = xp.where(codes == levels, 0.5, codes)
        else:
            copies, value = STYLES[self.style]
            out[:] = value * (codes[:, None] == xp.arange(out.shape[1]) // copies)


class HeldOut(NamedTuple):
    """The target-encoded outputs of the rows that they were learned from, without their labels."""

    positions: Indices  # (n,) of each row in `values`, or -1 if it was not learned from
    outputs: Indices
    values: Floats


@dataclass(frozen=True, eq=False)
class EncodedRows(LazyRows):
    """A table's rows, which a backend encodes as it needs them."""

    backend: Backend
    cells: Array
    encoding: Encoding
    held_out: HeldOut | None = None
    fill: bool = True

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cells), len(self.encoding.sources)

    def __getitem__(self, rows: Any) -> Array:
        encoded = self.encoding.apply(self.backend.asarray(self.cells[rows]), fill=self.fill)
        if self.held_out:
            positions, outputs = self.held_out.positions[rows], self.held_out.outputs
            learned = np.flatnonzero(positions >= 0)
            values = self.held_out.values[positions[learned]]
            if self.encoding.weights is not None:
                values *= self.encoding.weights[outputs]
            encoded[learned[:, None], outputs] = self.backend.asarray(values)
        return encoded

    def with_encoding(self, **changes: Any) -> Self:
        return replace(self, encoding=replace(self.encoding, **changes))

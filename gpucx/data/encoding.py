"""From a table's cells to a matrix of finite numbers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpucx.backends.arrays import offsets_of
from gpucx.backends.protocol import Floats, Indices
from gpucx.data.evidence import fit_evidence
from gpucx.data.memory import require_host_memory
from gpucx.data.scaling import Scaling
from gpucx.data.schema import Schema

MANY_CATEGORIES = 32  # past this, an indicator for each costs more than it tells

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
    """How each column is written. `TableEncoder` describes the styles; dates are left out."""

    schema: Schema
    style: str
    scaling: Scaling
    evidence: dict[int, Floats]  # for a column of many categories, the output for each code

    @classmethod
    def fit(
        cls, schema: Schema, cells: Floats, labels: Indices, style: str, scaling: Scaling
    ) -> tuple[Self, dict[int, Floats]]:
        """The encoding, and the out-of-fold evidence that these very rows must be given."""
        evidence, held_out = {}, {}
        for column in np.flatnonzero(schema.nominal).tolist():
            levels = len(schema.categories[column])
            if style == "evidence" and levels > MANY_CATEGORIES:
                codes = cells[:, column].astype(np.int64)
                evidence[column], held_out[column] = fit_evidence(codes, levels, labels)
        return cls(schema, style, scaling, evidence), held_out

    @property
    def widths(self) -> Indices:
        """How many output columns each of the user's becomes."""
        widths = (~self.schema.dates).astype(np.int64)
        for column in np.flatnonzero(self.schema.nominal).tolist():
            if column in self.evidence:
                widths[column] = self.evidence[column].shape[1]
            elif self.style != "codes" and (levels := len(self.schema.categories[column])) > 2:
                widths[column] = levels * STYLES[self.style][0]
        return widths

    @property
    def sources(self) -> Indices:
        """The user's column behind each output column, ascending."""
        return np.repeat(np.arange(len(self.schema)), self.widths)

    def apply(
        self, cells: Floats, held_out: dict[int, Floats] | None = None, *, fill: bool = True
    ) -> Floats:
        """Encode cells. The result may be `cells` itself."""
        numeric = self.schema.numeric
        if numeric.all():
            return self.scaling.apply(cells, fill=fill)
        starts = offsets_of(self.widths)
        require_host_memory((len(cells), starts[-1]), "X with its categories spelled out")
        encoded = np.zeros((len(cells), starts[-1]))
        encoded[:, starts[:-1][numeric]] = self.scaling.apply(cells[:, numeric], fill=fill)
        for column in np.flatnonzero(self.schema.nominal).tolist():
            out = encoded[:, starts[column] : starts[column + 1]]
            if held_out and column in held_out:
                out[:] = held_out[column]
            else:
                self._write(column, cells[:, column].astype(np.int64), out)
        return encoded

    def _write(self, column: int, codes: Indices, out: Floats) -> None:
        levels = len(self.schema.categories[column])
        if column in self.evidence:
            out[:] = self.evidence[column][codes]
        elif self.style == "codes":
            out[:, 0] = codes
        elif levels <= 2:
            out[:, 0] = np.where(codes == levels, 0.5, codes)
        else:
            copies, value = STYLES[self.style]
            rows = np.flatnonzero(codes < levels)
            out[rows[:, None], copies * codes[rows, None] + np.arange(copies)] = value

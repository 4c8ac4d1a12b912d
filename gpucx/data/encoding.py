"""From a table's cells to a matrix of finite numbers."""

from dataclasses import dataclass

import numpy as np

from gpucx.backends.arrays import offsets_of
from gpucx.backends.protocol import Floats, Indices
from gpucx.data.evidence import Evidence
from gpucx.data.memory import require_host_memory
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
    """How each column is written. `TableEncoder` describes the styles; dates are left out."""

    schema: Schema
    style: str
    scaling: Scaling
    evidence: dict[int, Floats]  # for a column of many categories, the output for each code
    weights: Floats | None = None  # a factor for each output column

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
        self, cells: Floats, learned: dict[int, Evidence] | None = None, *, fill: bool = True
    ) -> Floats:
        """Encode new cells, or those that the evidence was `learned` from. May return `cells`."""
        encoded = self._unweighted(cells, learned, fill)
        return encoded if self.weights is None else encoded * self.weights

    def _unweighted(self, cells: Floats, learned: dict[int, Evidence] | None, fill: bool) -> Floats:
        numeric = self.schema.numeric
        if numeric.all():
            return self.scaling.apply(cells, fill=fill)
        starts = offsets_of(self.widths)
        require_host_memory((len(cells), starts[-1]), "X with its categories spelled out")
        encoded = np.zeros((len(cells), starts[-1]))
        encoded[:, starts[:-1][numeric]] = self.scaling.apply(cells[:, numeric], fill=fill)
        for column in np.flatnonzero(self.schema.nominal).tolist():
            out = encoded[:, starts[column] : starts[column + 1]]
            if learned and column in learned:
                out[:] = learned[column].held_out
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

"""Hashes of the training rows, by which a model knows them again."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpucx.analysis.model.members import Arrays
from gpucx.backends.arrays import to_host
from gpucx.backends.protocol import Backend, Flags, Indices
from gpucx.data.copies import row_hashes
from gpucx.data.table import Table

_STANDARD_ERRORS = 3


@dataclass(frozen=True, eq=False)
class Fingerprints:
    hashes: Indices  # ascending, one for each training row
    natural_share: float  # of new rows that equal a training row, in a table of few patterns

    @classmethod
    def of(cls, table: Table, observations: Indices) -> Self:
        """Rows of one observation are copies, and say nothing of how often new rows repeat."""
        hashes = _hashed(table)
        originals = hashes[np.unique(observations, return_index=True)[1]]
        counts = np.unique(originals, return_counts=True)[1]
        return cls(np.sort(hashes), float(counts[counts > 1].sum() / counts.sum()))

    @classmethod
    def loaded(cls, arrays: Arrays) -> Self:
        hashes, (share,) = arrays["hashes"], arrays["natural_share"]
        if hashes.dtype.kind != "i" or not len(hashes) or not 0 <= share <= 1:
            raise ValueError("The fingerprints of the training rows are not valid.")
        return cls(hashes, float(share))

    def recognise(self, table: Table) -> Flags:
        """The rows that equal a training row, unless no more do than new rows would."""
        hashes, share = _hashed(table), self.natural_share
        equal = np.isin(hashes, self.hashes)
        by_chance = share + _STANDARD_ERRORS * np.sqrt(share * (1 - share) / len(hashes))
        is_training_table = np.array_equal(np.sort(hashes), self.hashes)
        return equal & (is_training_table or equal.mean() > by_chance)


def _hashed(table: Table) -> Indices:
    """In float32, so that a table is still known after a trip through text."""

    def hashed(backend: Backend, part: slice) -> Indices:
        with np.errstate(over="ignore"):
            cells = backend.asarray(table.cells[part]).astype(np.float32)
        return to_host(row_hashes(cells)).view(np.int64)

    blocks = table.backend.map_blocks(hashed, len(table), 8 * table.width, "Hashing rows")
    return np.concatenate(blocks)

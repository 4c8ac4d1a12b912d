"""Hashes of a model's training rows, so that it can tell when it is tested on them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpucx.analysis.model.members import Arrays
from gpucx.analysis.model.settings import DEFAULT_MODEL_SETTINGS, ModelSettings
from gpucx.backends.arrays import to_host
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Flags, Indices
from gpucx.data.copies import hash_rows
from gpucx.data.table import Table


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """The training rows' hashes. The names of these fields are keys in a saved model."""

    hashes: Indices  # one for each training row, ascending
    # The fraction of new rows that are expected to equal a training row by coincidence. It is high
    # if the columns have few possible values.
    natural_share: float

    @classmethod
    def from_table(cls, table: Table, observations: Indices) -> Self:
        """Hash the rows, and measure how many equal another by coincidence.

        Rows with the same number in `observations` are copies of one record, so they count once.
        """
        hashes = _hash_table_rows(table)
        without_copies = hashes[np.unique(observations, return_index=True)[1]]
        counts = np.unique(without_copies, return_counts=True)[1]
        return cls(np.sort(hashes), float(counts[counts > 1].sum() / counts.sum()))

    @classmethod
    def deserialize(cls, arrays: Arrays) -> Self:
        hashes = arrays["hashes"]
        (natural_share,) = arrays["natural_share"]
        if hashes.dtype.kind != "i" or not len(hashes) or not 0 <= natural_share <= 1:
            raise ValueError("The fingerprints of the training rows are not valid.")
        return cls(hashes, float(natural_share))

    def recognise(self, table: Table, settings: ModelSettings = DEFAULT_MODEL_SETTINGS) -> Flags:
        """Mark the rows that equal a training row, or none if coincidence explains their number."""
        hashes = _hash_table_rows(table)
        matches = np.isin(hashes, self.hashes)
        standard_error = np.sqrt(self.natural_share * (1 - self.natural_share) / len(hashes))
        max_coincidental = self.natural_share + settings.match_standard_errors * standard_error
        is_training_table = np.array_equal(np.sort(hashes), self.hashes)
        return matches & (is_training_table or matches.mean() > max_coincidental)


def _hash_table_rows(table: Table) -> Indices:
    """A hash of each row, rounded to float32 so that it still matches once saved as text."""

    def hash_block(backend: Backend, block: slice) -> Indices:
        with np.errstate(over="ignore"):
            values = backend.asarray(table.matrix[block]).astype(np.float32)
        return to_host(hash_rows(values)).view(np.int64)

    row_bytes = 8 * table.n_columns
    blocks = table.backend.map_blocks(hash_block, len(table), row_bytes, "Hashing rows")
    return np.concatenate(blocks)

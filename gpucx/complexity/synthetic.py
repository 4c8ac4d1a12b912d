"""Rows interpolated between two rows of one class, for N4 and L3."""

from collections.abc import Iterator

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.protocol import Floats, Indices
from gpucx.complexity.table import Encoded, Table

_CLASSIC_MINIMUM = 1000
_BLOCK_CELLS = 2**22


def synthetic_counts(table: Table) -> Indices:
    """How many synthetic rows each class gets."""
    if not table.classic:
        return table.counts
    return np.full_like(table.counts, max(_CLASSIC_MINIMUM, len(table) // len(table.counts)))


def synthetic_rows(table: Table, encoded: Encoded) -> Iterator[tuple[int, Floats]]:
    """Yield (class, block of rows). Both encodings of a table give the same rows."""
    rng = np.random.default_rng(table.seed)
    rows, sources = encoded
    for code, count in enumerate(synthetic_counts(table)):
        members = table.members[code]
        first = rng.integers(len(members), size=count)
        second = (first + rng.integers(1, max(len(members), 2), size=count)) % len(members)
        for part in spans(count, _BLOCK_CELLS // rows.shape[1]):
            start, block = rows[members[first[part]]], rows[members[second[part]]]
            block -= start
            if table.classic:
                block *= rng.random((len(block), sources[-1] + 1)).take(sources, axis=1)
            else:
                block *= rng.random((len(block), 1))
            block += start
            yield code, block

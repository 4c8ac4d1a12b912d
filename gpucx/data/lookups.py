"""Columns that a model adds to a table, by looking its cells up in what it learned."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gpucx.backends.arrays import namespace
from gpucx.backends.protocol import Array, Floats, Indices
from gpucx.data.target_encoding import Keys

_PAIR_STRIDE = 2.0**26  # above any category code, and its square is exact


class Lookup(NamedTuple):
    """A row of `table` for each known key, and a last one for any other.

    A row's key is its cell in one column, with infinity for a missing one; or its two category
    codes in a pair of columns, as ``first * 2**26 + second``.
    """

    name: str  # of the outputs, after the columns' own
    columns: tuple[int, ...]
    known: Floats  # ascending
    table: Floats  # (len(known) + 1, outputs)

    @classmethod
    def missing_flag(cls, column: int) -> Self:
        return cls("missing", (column,), np.array([np.inf]), np.array([[1.0], [0.0]]))

    @classmethod
    def of_recurring(
        cls, name: str, columns: tuple[int, ...], cells: Floats, groups: Indices | None, least: int
    ) -> Self:
        """For the keys that at least so many rows, or groups, have. Its table is still empty."""
        keys = _keys(cells, columns)
        if groups is not None:
            keys = keys[~pd.DataFrame({"key": keys, "group": groups}).duplicated().to_numpy()]
        known, counts = np.unique(keys, return_counts=True)
        known = known[counts >= least]
        return cls(name, columns, known, np.empty((len(known) + 1, 0)))

    def keys(self, cells: Array) -> Keys:
        """Each row's place in `table`."""
        xp, keys = namespace(cells), _keys(cells, self.columns)
        known = xp.asarray(np.append(self.known, np.nan))
        places = xp.searchsorted(known[:-1], keys)
        return Keys(xp.where(known[places] == keys, places, len(self.known)), len(self.table))

    def __call__(self, cells: Array) -> Array:
        return namespace(cells).asarray(self.table)[self.keys(cells).codes]


def are_codes(values: Floats) -> bool:
    """Whether these numbers could stand in a pair, as category codes do."""
    known = values[~np.isnan(values)]
    return bool(((known % 1 == 0) & (known >= 0) & (known < _PAIR_STRIDE)).all())


def _keys(cells: Array, columns: tuple[int, ...]) -> Array:
    keys = namespace(cells).fmin(cells[:, columns[0]].astype(np.float64), np.inf)
    return keys if len(columns) == 1 else keys * _PAIR_STRIDE + cells[:, columns[1]]

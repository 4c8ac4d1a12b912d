"""Lookup tables that add features to a model: encodings of exact values and of pairs of columns.

A row's *key* is its value in one column, or its categories in two. Indicators for missing values
are stored in the same form.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gpucx.backends.arrays import namespace
from gpucx.backends.types import Array, Floats, Indices
from gpucx.data.target_encoding.means import Keys

# Larger than any category code, and its square is exact in float64. Saved models depend on it.
_PAIR_STRIDE = 2.0**26


class Lookup(NamedTuple):
    """Maps each row's key to a row of `outputs`. All unknown keys map to the last.

    For one column, the key is the cell's value, or infinity if it is missing. For a pair of columns
    of category codes, it is ``first * 2**26 + second``. Models save the fields in this order.
    """

    name: str  # "value", "pair" or "missing"; the suffix of the features' names
    columns: tuple[int, ...]
    known_keys: Floats  # ascending
    outputs: Floats  # (len(known_keys) + 1, n_outputs)

    @classmethod
    def missing_indicator(cls, column: int) -> Self:
        """Gives 1 where the column is missing, and 0 elsewhere."""
        return cls("missing", (column,), np.array([np.inf]), np.array([[1.0], [0.0]]))

    @classmethod
    def from_frequent_keys(
        cls,
        name: str,
        columns: tuple[int, ...],
        matrix: Floats,
        groups: Indices | None,
        min_count: int,
    ) -> Self:
        """A lookup with no outputs yet, of the keys that occur in `min_count` rows or groups."""
        keys = _row_keys(matrix, columns)
        if groups is not None:  # count a key once in each group
            keys = keys[~pd.DataFrame({"key": keys, "group": groups}).duplicated().to_numpy()]
        distinct, counts = np.unique(keys, return_counts=True)
        frequent = distinct[counts >= min_count]
        return cls(name, columns, frequent, np.empty((len(frequent) + 1, 0)))

    @property
    def n_outputs(self) -> int:
        return self.outputs.shape[1]

    def find_keys(self, matrix: Array) -> Keys:
        """Each row's index into `outputs`."""
        xp = namespace(matrix)
        keys = _row_keys(matrix, self.columns)
        # A key above all the known ones is compared with the NaN, which equals nothing.
        padded = xp.asarray(np.append(self.known_keys, np.nan))
        indices = xp.searchsorted(padded[:-1], keys)
        codes = xp.where(padded[indices] == keys, indices, len(self.known_keys))
        return Keys(codes, len(self.outputs))

    def __call__(self, matrix: Array) -> Array:
        return namespace(matrix).asarray(self.outputs)[self.find_keys(matrix).codes]


def are_valid_codes(values: Floats) -> bool:
    """Whether the values that are not missing are integers that fit in the key of a pair."""
    present = values[~np.isnan(values)]
    return bool(((present % 1 == 0) & (present >= 0) & (present < _PAIR_STRIDE)).all())


def _row_keys(matrix: Array, columns: tuple[int, ...]) -> Array:
    """Each row's key in one column or a pair. `fmin` turns NaN into infinity, which sorts."""
    keys = namespace(matrix).fmin(matrix[:, columns[0]].astype(np.float64), np.inf)
    return keys if len(columns) == 1 else keys * _PAIR_STRIDE + matrix[:, columns[1]]

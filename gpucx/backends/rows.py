"""Matrices that are computed a block at a time, so that a large table needs no float64 copy."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray


class LazyRows(ABC):
    """A float64 matrix (n, d) whose rows are computed when they are indexed.

    A row has the same bits whichever block it comes in, on the host and on a device.
    `Backend.asarray` computes them all.
    """

    dtype = np.dtype(np.float64)

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abstractmethod
    def __getitem__(self, rows: Any) -> Any:
        """A slice of the rows, or those at host indices: C-contiguous, and not to be written to."""

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def nbytes(self) -> int:
        return self.dtype.itemsize * self.shape[0] * self.shape[1]


@dataclass(frozen=True, eq=False)
class SelectedRows(LazyRows):
    """Some of a float64 matrix's rows."""

    matrix: Any
    picks: NDArray[np.int64]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.picks), self.matrix.shape[1]

    def __getitem__(self, rows: Any) -> Any:
        return self.matrix[self.picks[rows]]


Rows: TypeAlias = Any  # an array, or `LazyRows`

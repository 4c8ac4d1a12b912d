"""What a backend computes for each pair of rows: a distance, a dot product or a kernel."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray


class Kind(IntEnum):
    """A sum over the columns and what is done to it. The kernels switch on these numbers."""

    SQEUCLIDEAN = 0
    EUCLIDEAN = 1
    MANHATTAN = 2
    DOT = 3
    GRPF = 4


@dataclass(frozen=True)
class Grpf:
    """A generalised radial polynomial function (GRPF) kernel, with a weight.

    Its value is ``weight * ((d + r exp(-distance^r / (r sigma^2))) / (r + d)) ^ (d + 1)``.
    """

    d: int
    r: float
    sigma: float
    weight: float = 1.0


@dataclass(frozen=True)
class Formula:
    """A distance, the dot product, or a weighted sum of GRPF kernels."""

    kind: Kind
    terms: tuple[Grpf, ...] = ()
    # In a distance, each of the last `nominal` columns adds `mismatch` where two rows differ.
    # The SVM solver's `Gram` takes numeric columns only.
    nominal: int = 0
    mismatch: float = 1.0

    @classmethod
    def grpf(cls, *terms: Grpf) -> Self:
        return cls(Kind.GRPF, terms)

    def coefficients(self) -> NDArray[np.float64]:
        """One row ``(weight, rate, power, floor, exponent)`` per term.

        With s the squared distance, a term is
        ``weight * (floor + (1 - floor) * exp(-rate * s^power)) ^ exponent``.
        """
        rows = [
            (t.weight, 1 / (t.r * t.sigma**2), t.r / 2, t.d / (t.r + t.d), t.d + 1)
            for t in self.terms
        ]
        return np.array(rows, dtype=np.float64).reshape(-1, 5)


DOT = Formula(Kind.DOT)

"""How far apart two rows are.

The *sum* of two rows is the float64 sum of one term per column, in column order, without fused
multiply-add. A numeric column's term is its difference, squared or absolute. A nominal column holds
category numbers, and its term is a fixed weight where they differ. Searches order rows by their
sums, and a metric says what distance a sum stands for.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.formulas import Formula, Kind


@dataclass(frozen=True)
class Metric:
    """The terms of a sum, and the distance that it stands for."""

    name: str
    power: Literal[1, 2]  # of a numeric column's difference
    rooted: bool = False  # the distance is the sum's square root
    unit: float = 1.0  # or else the sum times this
    spherical: bool = False  # the numeric part of each row must be brought to length 1 first
    nominal: int = 0  # how many columns, at the end of each row, hold category numbers

    def with_nominal(self, count: int) -> Self:
        return replace(self, nominal=count)

    @property
    def mismatch(self) -> float:
        """The term of two different categories. Alone, it makes a distance of 1."""
        return 1 / self.unit

    @property
    def formula(self) -> Formula:
        """The sum, as `Backend.pairwise` takes it."""
        kind = Kind.SQEUCLIDEAN if self.power == 2 else Kind.MANHATTAN
        return Formula(kind, nominal=self.nominal, mismatch=self.mismatch)

    def distances(self, sums: NDArray[np.float64]) -> NDArray[np.float64]:
        """The distances that users see."""
        return np.sqrt(sums) if self.rooted else sums * self.unit

    def lengths(self, sums: NDArray[np.float64]) -> NDArray[np.float64]:
        """The sums' roots, if their terms are squares. Unlike cosine distances, these are a metric.

        Radii are measured in lengths, so that the triangle inequality can prune a search.
        """
        return np.sqrt(sums) if self.power == 2 else sums


EUCLIDEAN = Metric("euclidean", 2, rooted=True)
SQEUCLIDEAN = Metric("sqeuclidean", 2)
MANHATTAN = Metric("manhattan", 1)
COSINE = Metric("cosine", 2, unit=0.5, spherical=True)  # |a - b|^2 = 2 (1 - cos) for unit rows

METRICS = {metric.name: metric for metric in (EUCLIDEAN, SQEUCLIDEAN, MANHATTAN, COSINE)}

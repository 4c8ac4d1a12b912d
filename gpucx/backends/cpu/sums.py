"""The arithmetic of a distance, in a form that the compiled searches can use.

Searches order rows by their *sum*, which adds one term for each column: the squared or absolute
difference of two numbers, or a fixed amount if two categories differ. A *length* is the sum's
square root if the terms are squares, and else the sum itself. It obeys the triangle inequality.

The compiled functions here take vectors, and all but `lengths` take single numbers too.
"""

from typing import NamedTuple

from gpucx.backends.cpu import simd
from gpucx.backends.cpu.simd import Vector
from gpucx.backends.jit import inline
from gpucx.backends.metrics import Metric


class Terms(NamedTuple):
    """What each column adds to a sum."""

    power: int  # 1 for absolute differences, 2 for squared ones
    n_numeric: int  # the columns after these hold category codes
    mismatch: float  # the term for two different categories

    @classmethod
    def from_metric(cls, metric: Metric, n_columns: int) -> "Terms":
        return cls(metric.power, n_columns - metric.nominal, metric.mismatch)


@inline
def numeric_term(difference: Vector, power: int) -> Vector:
    return abs(difference) if power == 1 else difference * difference


@inline
def lengths(sums: Vector, terms: Terms) -> Vector:
    return sums if terms.power == 1 else simd.sqrt(sums)


@inline
def squared_lengths(sums: Vector, terms: Terms) -> Vector:
    return sums * sums if terms.power == 1 else sums

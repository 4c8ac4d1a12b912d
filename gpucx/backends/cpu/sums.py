"""A metric's defining sum, for the compiled searches."""

from typing import NamedTuple

from gpucx.backends.cpu import simd
from gpucx.backends.cpu.simd import Vector
from gpucx.backends.jit import inline
from gpucx.backends.metrics import Metric


class Terms(NamedTuple):
    """What each column adds to a sum."""

    power: int
    numeric: int  # the columns from here on hold category numbers
    mismatch: float

    @classmethod
    def of(cls, metric: Metric, columns: int) -> "Terms":
        return cls(metric.power, columns - metric.nominal, metric.mismatch)


@inline
def numeric_term(gap: Vector, power: int) -> Vector:
    """For a number or for lanes."""
    return abs(gap) if power == 1 else gap * gap


@inline
def lengths(sums: Vector, terms: Terms) -> Vector:
    return sums if terms.power == 1 else simd.sqrt(sums)


@inline
def squared_lengths(sums: Vector, terms: Terms) -> Vector:
    """For a number or for lanes."""
    return sums * sums if terms.power == 1 else sums

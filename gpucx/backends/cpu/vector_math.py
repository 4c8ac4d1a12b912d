"""2^x and log2(x) for vectors in compiled loops, as polynomials after range reduction."""

import math

from numpy.polynomial import Chebyshev, Polynomial

from gpucx.backends.cpu import simd
from gpucx.backends.cpu.simd import Vector
from gpucx.backends.jit import inline

# (2^x - 1) / x = sum(ln(2)^n x^(n-1) / n!). In Chebyshev form on [-1/2, 1/2], the series can be cut
# off at a lower degree for the same error.
_EXP2_TAYLOR = Polynomial([math.log(2) ** n / math.factorial(n) for n in range(1, 16)])
_EXP2_CHEBYSHEV = _EXP2_TAYLOR.convert([-0.5, 0.5], Chebyshev)


def _exp2_coefficients(degree: int) -> tuple[float, ...]:
    """The polynomial 1 + x p(x) for 2^x, where p has this degree; highest power first."""
    series = _EXP2_CHEBYSHEV.cutdeg(degree).convert(kind=Polynomial)
    return (*series.coef[::-1].tolist(), 1.0)


def _log2_coefficients(degree: int) -> tuple[float, ...]:
    """The series of 2 atanh(z) / ln 2 up to z^degree, over z, in powers of z^2; highest first."""
    return tuple(2 / n / math.log(2) for n in range(degree, 0, -2))


_EXP2_FLOAT64 = _exp2_coefficients(9)
_EXP2_FLOAT32 = _exp2_coefficients(5)
_LOG2_FLOAT64 = _log2_coefficients(19)
_LOG2_FLOAT32 = _log2_coefficients(9)


@inline
def exp2(x: Vector, min_exponent: float) -> Vector:
    """2^x to a few units in the last place, or 0 if x <= `min_exponent`. It must not overflow."""
    exponent = simd.rint(x)
    value = simd.ldexp(simd.polynomial(x - exponent, _EXP2_FLOAT64, _EXP2_FLOAT32), exponent)
    return simd.where_above(value, x, min_exponent)


@inline
def log2(x: Vector) -> Vector:
    """log2(2^n m) = n + 2 atanh((m - 1) / (m + 1)) / ln 2, with m within a factor sqrt(2) of 1."""
    n = simd.floor_log2(x * math.sqrt(2))
    m = simd.ldexp(x, -n)
    z = (m - 1.0) / (m + 1.0)
    return simd.fma(z, simd.polynomial(z * z, _LOG2_FLOAT64, _LOG2_FLOAT32), n)

"""Gaussian (Parzen) window weights, from the squared distances of a block of rows to all rows."""

from numbers import Real

from gpucx.backends.arrays import namespace
from gpucx.backends.types import Array

# A weight below exp(-60) is negligible beside the nearest row's 1, and subnormal numbers are slow.
_MIN_WINDOW_EXPONENT = -60.0
# Between these, the square of a bandwidth neither underflows nor overflows.
_MIN_BANDWIDTH = 1e-100
_MAX_BANDWIDTH = 1e150


def check_bandwidth(bandwidth: float | None) -> None:
    """Raise unless it is a positive number, or None for the method's default."""
    if bandwidth is None:
        return
    if not (isinstance(bandwidth, Real) and 0 < bandwidth < _MAX_BANDWIDTH):
        raise ValueError(f"bandwidth must be a positive number or None, not {bandwidth!r}.")


def exclude_self(squared_distances: Array, block: slice) -> None:
    """Set the distance from each row of `block` to itself to infinity, in place."""
    namespace(squared_distances).fill_diagonal(squared_distances[:, block], float("inf"))


def to_gaussian_weights(squared_distances: Array, bandwidth: float) -> None:
    """Turn squared distances into Gaussian weights, in place.

    Each row's weights are scaled so that the largest is 1, so they cannot all underflow to 0.
    """
    xp = namespace(squared_distances)
    exponents = squared_distances
    exponents -= exponents.min(axis=1, keepdims=True)
    exponents *= -0.5 / max(float(bandwidth), _MIN_BANDWIDTH) ** 2
    xp.maximum(exponents, _MIN_WINDOW_EXPONENT, out=exponents)
    xp.exp(exponents, out=exponents)

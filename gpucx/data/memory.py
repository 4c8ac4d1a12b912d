"""Refusing a dense matrix that the host cannot hold, before any of it is allocated."""

import math

from gpucx.backends import CpuBackend
from gpucx.backends.arrays import require_memory


def require_host_memory(shape: tuple[int, ...], what: str) -> None:
    """Refuse at once a float64 matrix of this shape if it cannot fit."""
    size = " x ".join(f"{length:,}" for length in shape)
    cure = "Use fewer rows or columns."
    require_memory(CpuBackend(), 8 * math.prod(shape), f"{what} ({size})", cure)

"""Refusing a dense matrix that the host cannot hold, before any of it is allocated."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from gpucx.backends import BackendLike, CpuBackend
from gpucx.backends.arrays import require_memory


def require_host_memory(
    shape: tuple[int, ...], what: str, *, footprint: int = 1, backend: BackendLike = "cpu"
) -> None:
    """Refuse at once a job that holds this many float64 matrices of a shape, if they cannot fit."""
    host = backend if isinstance(backend, CpuBackend) else CpuBackend()
    size = " x ".join(f"{length:,}" for length in shape)
    what = f"{what} ({size}){', with its working copies,' * (footprint > 1)}"
    require_memory(host, 8 * footprint * math.prod(shape), what, "Use fewer rows or columns.")


def dense(X: Any, footprint: int, backend: BackendLike = "cpu") -> Any:
    """A sparse matrix with its zeros, for a job that takes `footprint` times that; else `X`."""
    if not sparse.issparse(X):
        return X
    require_host_memory(
        X.shape, "The sparse X as a dense matrix", footprint=footprint, backend=backend
    )
    return X.astype(np.result_type(X.dtype, np.float64)).toarray(order="C")

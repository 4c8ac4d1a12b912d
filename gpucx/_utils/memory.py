"""Refusing a table that the host cannot work on, before any of it is allocated."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from gpucx.backends import BackendLike
from gpucx.backends.arrays import require_memory
from gpucx.backends.choice import host_of
from gpucx.backends.cpu.memory import total_memory
from gpucx.errors import MemoryBudgetError

_WORKING_COPIES = 3  # a search's float32 rows and panels, and a pass's blocks or sketches
_CURE = "Use fewer rows or columns, or float32."


def precision_of(*dtypes: DTypeLike) -> np.dtype:
    """float32 if it holds every value of these types exactly, and else float64."""
    exact = all(np.can_cast(dtype, np.float32) for dtype in dtypes)
    return np.dtype(np.float32 if exact else np.float64)


def working_bytes(shape: tuple[int, ...], dtype: DTypeLike) -> int:
    """About what a search needs at its peak, beside a table of this shape.

    Other jobs take up to twice that, for which the default budget leaves room.
    """
    return _WORKING_COPIES * math.prod(shape) * precision_of(dtype).itemsize


def require_memory_to_build(
    shape: tuple[int, ...], what: str, dtype: DTypeLike = np.float64, backend: BackendLike = "cpu"
) -> None:
    """Refuse to make a table that would exceed the memory budget, with a job's work on it.

    The table counts twice: as it is built, and as a job encodes it.
    """
    size = 2 * math.prod(shape) * precision_of(dtype).itemsize + working_bytes(shape, dtype)
    what = f"{what} ({_dimensions(shape)}), with its working copies,"
    require_memory(host_of(backend), size, what, _CURE)


def require_memory_to_work(shape: tuple[int, ...], dtype: DTypeLike, row_bytes: int = 0) -> None:
    """Refuse a job on a table that exists, if the machine's whole memory could not hold it.

    `row_bytes` is what the job keeps for each row besides.
    """
    if (size := working_bytes(shape, dtype) + row_bytes * shape[0]) > total_memory():
        raise MemoryBudgetError(
            f"Working on X ({_dimensions(shape)}) needs about {size / 1e9:,.1f} GB beside the "
            f"table, but this machine has {total_memory() / 1e9:,.1f} GB. {_CURE}"
        )


def densify(X: Any, backend: BackendLike = "cpu") -> Any:
    """A sparse matrix with its zeros, if there is room to work on it. Anything else passes."""
    if not sparse.issparse(X):
        return X
    require_memory_to_build(X.shape, "The sparse X as a dense matrix", X.dtype, backend)
    return X.astype(np.result_type(X.dtype, precision_of(X.dtype))).toarray(order="C")


def _dimensions(shape: tuple[int, ...]) -> str:
    return " x ".join(f"{length:,}" for length in shape)

"""Memory checks that refuse a table too large to work on, before it is allocated."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from gpucx.backends import BackendLike
from gpucx.backends.choice import host_of
from gpucx.backends.cpu.memory import total_memory
from gpucx.errors import MemoryBudgetError

# A neighbour search holds the rows in float32, the same rows rearranged by column, and either the
# blocks that it is working on or their low-dimensional projections.
_WORKING_COPIES = 3
_MEMORY_ADVICE = "Use fewer rows or columns, or float32."


def lossless_float_dtype(*dtypes: DTypeLike) -> np.dtype:
    """float32 if it holds every value of these types exactly, and otherwise float64."""
    fits_float32 = all(np.can_cast(dtype, np.float32) for dtype in dtypes)
    return np.dtype(np.float32 if fits_float32 else np.float64)


def require_memory_to_build(
    shape: tuple[int, ...], what: str, dtype: DTypeLike = np.float64, backend: BackendLike = "cpu"
) -> None:
    """Raise an error if building a table and working on it would exceed the memory budget.

    `what` names the table in the message. The table is counted twice: as built, and as encoded.
    """
    n_bytes = 2 * _table_bytes(shape, dtype) + _working_bytes(shape, dtype)
    description = f"{what} ({_format_shape(shape)}), with its working copies,"
    host_of(backend).require_memory(n_bytes, description, _MEMORY_ADVICE)


def require_memory_to_work(shape: tuple[int, ...], dtype: DTypeLike, row_bytes: int = 0) -> None:
    """Raise an error if working on an existing table needs more than all the machine's memory.

    `row_bytes` is any further memory that the job needs for each row.
    """
    n_bytes = _working_bytes(shape, dtype) + row_bytes * shape[0]
    if n_bytes > total_memory():
        raise MemoryBudgetError(
            f"Working on X ({_format_shape(shape)}) needs about {n_bytes / 1e9:,.1f} GB on top of "
            f"the table itself, but this machine has {total_memory() / 1e9:,.1f} GB. "
            f"{_MEMORY_ADVICE}"
        )


def densify(X: Any, backend: BackendLike = "cpu") -> Any:
    """Convert a sparse matrix to a dense one, if memory allows. Other input is returned as is."""
    if not sparse.issparse(X):
        return X
    require_memory_to_build(X.shape, "The sparse X as a dense matrix", X.dtype, backend)
    dtype = np.result_type(X.dtype, lossless_float_dtype(X.dtype))  # complex stays complex
    return X.astype(dtype).toarray(order="C")


def _table_bytes(shape: tuple[int, ...], dtype: DTypeLike) -> int:
    return math.prod(shape) * lossless_float_dtype(dtype).itemsize


def _working_bytes(shape: tuple[int, ...], dtype: DTypeLike) -> int:
    """Roughly the peak memory of a neighbour search, not counting the table itself.

    Other jobs need up to twice as much, for which the default budget leaves room.
    """
    return _WORKING_COPIES * _table_bytes(shape, dtype)


def _format_shape(shape: tuple[int, ...]) -> str:
    return " x ".join(f"{length:,}" for length in shape)

"""Helpers that work on NumPy and CuPy arrays alike, without importing CuPy."""

import sys
from collections.abc import Callable
from numbers import Real
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.clock import host_work
from gpucx.backends.types import Array, Indices
from gpucx.errors import import_extra

Integers = TypeVar("Integers", int, Indices)

_DLPACK_CUDA = 2, 13  # kDLCUDA and kDLCUDAManaged


def on_device(array: object) -> bool:
    """Whether this is a CuPy array."""
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def namespace(array: object) -> ModuleType:
    """CuPy for its own arrays, NumPy for anything else."""
    return sys.modules["cupy"] if on_device(array) else np


def to_host(array: Array) -> NDArray:
    """Copy a CuPy array to the host; anything else passes through."""
    return array.get() if on_device(array) else array


def is_cuda_tensor(array: object) -> bool:
    """Whether this is another library's array on a GPU, which it can share through DLPack."""
    device = getattr(array, "__dlpack_device__", None)
    return device is not None and not on_device(array) and device()[0] in _DLPACK_CUDA


def from_cuda_tensor(tensor: object) -> Array:
    """A CuPy view of another library's GPU array."""
    return import_extra("cupy", "cuda13").from_dlpack(tensor)


def same_kind_as(result: Array, given: object) -> Array:
    """`result` as the kind of array that the caller gave."""
    return namespace(given).asarray(result) if on_device(given) else to_host(result)


def ceil_div(count: Integers, size: int) -> Integers:
    """How many parts of `size` it takes to hold `count` items."""
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    """The least multiple of `size` that holds `count` items."""
    return ceil_div(count, size) * size


def batch_slices(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into consecutive slices of at most `size` (and at least 1) items."""
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def offsets_from_counts(counts: Array) -> NDArray[np.int64]:
    """The start of each segment of these lengths when concatenated, and the end of the last."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def row_dots(a: Array, b: Array) -> Array:
    """Dot products along the last axis."""
    if on_device(a):  # cuBLAS would give each long product to one block of threads, which is slow
        return (a * b).sum(axis=-1)
    return np.matmul(a[..., None, :], b[..., None])[..., 0, 0]


def via_host(function: Callable[..., Any], *arrays: Array) -> Any:
    """Apply a NumPy function, such as a factorisation, to small matrices that may be on a device.

    The result goes back to where the matrices are.
    """
    with host_work():
        result = function(*map(to_host, arrays))
    xp = namespace(arrays[0])
    return tuple(map(xp.asarray, result)) if isinstance(result, tuple) else xp.asarray(result)


def reproducible_row_sums(terms: Array) -> Array:
    """Each row's sum, (n, 1), with the same rounding in NumPy and CuPy. This overwrites `terms`."""
    # Folding the right half onto the left fixes the order of the additions.
    while (width := terms.shape[1]) > 1:
        half = width // 2
        terms[:, :half] += terms[:, width - half :]
        terms = terms[:, : width - half]
    return terms


def check_budget(memory_budget: float | None) -> int | None:
    """A user's memory budget in whole bytes, or None for the backend's default."""
    if memory_budget is None:
        return None
    if not (isinstance(memory_budget, Real) and 1 <= memory_budget < np.inf):
        raise ValueError(f"memory_budget must be a number of bytes, not {memory_budget!r}.")
    return int(memory_budget)

"""Moving between NumPy and CuPy arrays without importing CuPy."""

import sys
from numbers import Real
from types import ModuleType
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.protocol import Array, Backend, Indices

Whole = TypeVar("Whole", int, Indices)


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


def like(result: Array, given: object) -> Array:
    """`result` as the kind of array that the caller gave."""
    return namespace(given).asarray(result) if on_device(given) else to_host(result)


def ceil_div(count: Whole, size: int) -> Whole:
    """How many parts of `size` it takes to hold `count` items."""
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    """The least multiple of `size` that holds `count` items."""
    return ceil_div(count, size) * size


def spans(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into consecutive slices of at most `size` (and at least 1) items."""
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def offsets_of(counts: Array) -> NDArray[np.int64]:
    """Where each run starts when runs of these lengths lie end to end, and where the last ends."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def check_budget(memory_budget: float | None) -> int | None:
    """A user's memory budget in whole bytes, or None for the backend's default."""
    if memory_budget is None:
        return None
    if not (isinstance(memory_budget, Real) and 1 <= memory_budget < np.inf):
        raise ValueError(f"memory_budget must be a number of bytes, not {memory_budget!r}.")
    return int(memory_budget)


def require_memory(backend: Backend, size: float, what: str, cure: str) -> None:
    """Refuse at once a job that must hold `size` bytes, if they exceed the backend's budget."""
    budget = backend.memory_budget
    if size > budget:
        raise backend.memory_error(
            f"{what} needs {size / 1e6:,.1f} MB, but the {backend.name} backend's memory budget is "
            f"{budget / 1e6:,.1f} MB. {cure}"
        )

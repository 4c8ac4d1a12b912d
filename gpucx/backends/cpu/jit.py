"""How gpucx compiles host loops: without the GIL, cached on disk, with IEEE arithmetic intact."""

import math
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls. It stays serial: threads come from `parallel`."""
    return _cached(function)


def tight_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing, and so counts no references as it hands arrays around."""
    return _cached(function, _nrt=False)


def inline(function: Function) -> Function:
    """Compile a piece of a `kernel`, to be inlined into it."""
    return _compiled(function, forceinline=True, no_cpython_wrapper=True)


def frozen(array: NDArray) -> NDArray:
    """A read-only view. Users' arrays may be read-only, and Numba would compile for both kinds."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(size + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + size].view(dtype).reshape(shape)


def _compiled(function: Function, **options: Any) -> Any:
    return numba.njit(**{"error_model": "numpy", "no_cfunc_wrapper": True, **options})(function)


def _cached(function: Function, **options: Any) -> Any:
    # Numba checks only a kernel's own file, and would miss an upgrade to a piece inlined from
    # another. It names the cache after the function, so the name carries those files' digest.
    folders = Path(__file__).parent, Path(function.__code__.co_filename).parent
    function.__qualname__ += "".join(f"_{_digest(folder):08x}" for folder in folders)
    dispatcher = _compiled(function, nogil=True, **options)
    with suppress(RuntimeError):  # no folder is writable, so every run compiles
        dispatcher.enable_caching()
    return dispatcher


@cache
def _digest(folder: Path) -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py"))))

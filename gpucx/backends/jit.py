"""How gpucx compiles host loops: without the GIL, cached on disk, with IEEE arithmetic intact."""

import math
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name
from numba.core import codegen, config
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numpy.typing import DTypeLike, NDArray

# The processor features that Numba compiles for, which under NUMBA_CPU_NAME=generic are none.
_REQUESTED_FEATURES = vars(config)["CPU_FEATURES"]
CPU_FEATURES = (
    codegen.get_host_cpu_features() if _REQUESTED_FEATURES is None else _REQUESTED_FEATURES
)
CPU_NAME = vars(config)["CPU_NAME"] or get_host_cpu_name()

# Float64 lanes in a row of a register tile: four rows fill half of the vector registers.
# Either width runs anywhere, so GPUCX_WIDE_VECTORS lets the tests try AVX-512's without it.
WIDTH = 32 if "+avx512f" in CPU_FEATURES or os.environ.get("GPUCX_WIDE_VECTORS") else 8

Function = TypeVar("Function", bound=Callable[..., Any])


def loop(function: Function) -> Function:
    """Compile a loop that Python calls. It stays serial: threads come from `parallel`."""
    return _cached(function)


def tight_loop(function: Function) -> Function:
    """A `loop` that allocates nothing, so it is compiled without costly reference counting."""
    return _cached(function, _nrt=False)


def inline(function: Function) -> Function:
    """Compile a piece of a `loop`, to be inlined into it."""
    return _compiled(function, forceinline=True, no_cpython_wrapper=True)


def awaits_caching(compiled: Any) -> bool:
    """Whether a `loop` can be kept on disk, and is not there yet."""
    on_disk = compiled._cache
    return isinstance(on_disk, FunctionCache) and not Path(on_disk._cache_file._index_path).exists()


def read_only(array: NDArray) -> NDArray:
    """A read-only view. Users' arrays may be read-only, and Numba would compile for both kinds."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(size + 64, np.uint8)
    start = -buffer.ctypes.data % 64  # the bytes up to the next 64-byte line
    return buffer[start : start + size].view(dtype).reshape(shape)


def _compiled(function: Function, **options: Any) -> Any:
    return numba.njit(**{"error_model": "numpy", "no_cfunc_wrapper": True, **options})(function)


class _ForgivingCache(FunctionCache):
    """Numba's disk cache, in which a damaged file or a full disk only causes a recompile."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba's own method first imports its whole compiler, which cached code does not need.
            rtsys.initialize(context)
            compiled = None
            with self._guard_against_spurious_io_errors():
                compiled = self._load_overload(signature, context)
            # Two processes that save at once can take one file for different signatures.
            return compiled if compiled and compiled.signature.args == tuple(signature) else None
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # it reads the index first
            super().save_overload(signature, compiled)


def _cached(function: Function, **options: Any) -> Any:
    """Compile a function without the GIL, and keep the result on disk."""
    # Numba invalidates its cache only when a loop's own file changes, so it would miss another
    # vector width or a change to an inlined function. It names each cache file after the function,
    # so the width and a checksum of the source go into that name.
    here = Path(__file__).parent
    folders = here, here / "cpu", Path(function.__code__.co_filename).parent
    checksum = zlib.crc32(repr([_source_checksum(folder) for folder in folders]).encode())
    function.__qualname__ += f"_{WIDTH}_{checksum:08x}"
    dispatcher = _compiled(function, nogil=True, **options)
    with suppress(RuntimeError):  # no folder is writable, so every run compiles
        dispatcher._cache = _ForgivingCache(function)
    return dispatcher


@cache
def _source_checksum(folder: Path) -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py"))))

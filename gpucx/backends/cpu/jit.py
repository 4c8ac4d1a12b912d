"""How gpucx compiles host loops: without the GIL, cached on disk, with IEEE arithmetic intact."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls. It stays serial: threads come from `parallel`."""
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def inline(function: Function) -> Function:
    """Compile a piece of a `kernel`, to be inlined into it."""
    return cast(Function, numba.njit(error_model="numpy", forceinline=True)(function))

"""The one way that our kernels are compiled and launched.

CuPy passes whatever it is given, and a wrong order, dtype or layout corrupts memory in silence. So
each launch is checked against the parameters that the kernel's own source declares.
"""

import operator
import re
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from gpucx.backends.arrays import on_device

THREADS = 256  # as in warp.cuh
WARPS = THREADS // 32
MAX_GRID_Y = 65535
OPTIONS = ("--std=c++17",)

_DTYPES = {
    "double": np.float64,
    "float": np.float32,
    "i64": np.int64,
    "int": np.int32,
    "u64": np.uint64,
    "unsigned": np.uint32,
    "unsigned char": np.uint8,
}
_DECLARATION = r"(?:template <([^>]*)>\s*)?__global__ void\s+(?:__launch_bounds__\(.*?\)\s*)?"


class Parameter(NamedTuple):
    name: str
    dtype: np.dtype
    is_array: bool


@dataclass(frozen=True)
class Kernel:
    """One instantiation of a ``__global__`` function, compiled at its first launch."""

    file: str
    function: str
    types: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.function}<{', '.join(self.types)}>" if self.types else self.function

    @property
    def source(self) -> str:
        # CuPy's disk cache would not notice a change in a header, so headers are pasted in.
        return _with_headers(self.file, set())

    @cached_property
    def parameters(self) -> list[Parameter]:
        code = re.sub(r"//.*", "", self.source)
        ((template, declared),) = re.findall(rf"{_DECLARATION}{self.function}\(([^)]*)\)", code)
        types = dict(zip(re.findall(r"class (\w+)", template), self.types, strict=True))
        found = re.findall(r"\s*(?:const )?([\w ]+?)(\*?) (\w+)(?:,|$)", declared)
        return [
            Parameter(name, np.dtype(_DTYPES[types.get(kind, kind)]), bool(star))
            for kind, star, name in found
        ]

    def __call__(self, grid: tuple[int, ...], *, threads: int = THREADS, **arguments: Any) -> None:
        """Queue the kernel on the current device and stream. None stands for a null pointer."""
        if odd := arguments.keys() ^ {parameter.name for parameter in self.parameters}:
            raise TypeError(f"{self.name}: missing or unknown arguments: {', '.join(sorted(odd))}.")
        values = tuple(self._checked(each, arguments[each.name]) for each in self.parameters)
        if 0 not in grid:  # CuPy would launch one block
            _compiled(self)(grid, (threads,), values)

    def _checked(self, parameter: Parameter, value: Any) -> Any:
        name, dtype, is_array = parameter
        if not is_array:
            # Through a Python int, so that a value out of range raises instead of wrapping round.
            return dtype.type(value if dtype.kind == "f" else operator.index(value))
        if value is None:
            return np.uintp(0)
        if not (on_device(value) and value.dtype == dtype and value.flags.c_contiguous):
            raise TypeError(f"{self.name}: {name} must be a C-contiguous {dtype} device array.")
        return value


def prefixed(prefix: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Arguments for one of the two sides of a kernel: ``count`` becomes ``a_count``."""
    return {f"{prefix}_{name}": value for name, value in arguments.items()}


def c_type(dtype: np.dtype) -> str:
    """How the kernels spell a dtype."""
    return next(name for name, known in _DTYPES.items() if known == dtype)


@cache
def _compiled(kernel: Kernel) -> Any:
    """CuPy loads the result on each device that it is launched on."""
    import cupy

    module = cupy.RawModule(code=kernel.source, options=OPTIONS, name_expressions=[kernel.name])
    return module.get_function(kernel.name)


def _with_headers(file: str, seen: set[str]) -> str:
    if file in seen:
        return ""
    seen.add(file)
    lines = [f'#line 1 "{file}"']
    text = files(__package__).joinpath(file).read_text(encoding="utf-8")
    for number, line in enumerate(text.splitlines(), start=1):
        if header := re.fullmatch(r'#include "(.+)"', line):
            line = f'{_with_headers(header[1], seen)}\n#line {number + 1} "{file}"'
        lines.append(line)
    return "\n".join(lines)

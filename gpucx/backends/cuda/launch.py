"""Compiles and launches the CUDA kernels. Every launch goes through `Kernel`.

CuPy does not check a kernel's arguments, so a wrong order, dtype or layout silently corrupts
memory. `Kernel` takes arguments by name, and checks them against the kernel's source.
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
MAX_GRID_Y = 65535  # CUDA's limit
COMPILER_OPTIONS = ("--std=c++17",)

_DTYPES = {
    "double": np.float64,
    "float": np.float32,
    "i64": np.int64,
    "int": np.int32,
    "u64": np.uint64,
    "unsigned": np.uint32,
    "unsigned char": np.uint8,
}
# What comes before a kernel's name. The group captures the template parameters, if any.
_KERNEL_PREFIX = r"(?:template <([^>]*)>\s*)?__global__ void\s+(?:__launch_bounds__\(.*?\)\s*)?"


class Parameter(NamedTuple):
    """One parameter of a kernel."""

    name: str
    dtype: np.dtype
    is_array: bool


@dataclass(frozen=True)
class Kernel:
    """One instantiation of a ``__global__`` function, compiled at its first launch."""

    file: str
    function: str
    types: tuple[str, ...] = ()  # the template arguments

    @property
    def name(self) -> str:
        return f"{self.function}<{', '.join(self.types)}>" if self.types else self.function

    @property
    def source(self) -> str:
        # CuPy's disk cache would not notice a change in a header, so headers are pasted in.
        return _with_headers(self.file, set())

    @cached_property
    def parameters(self) -> list[Parameter]:
        """The parameters in order, parsed from the source."""
        code = re.sub(r"//.*", "", self.source)
        ((template, signature),) = re.findall(rf"{_KERNEL_PREFIX}{self.function}\(([^)]*)\)", code)
        template_types = dict(zip(re.findall(r"class (\w+)", template), self.types, strict=True))
        # Each is (type, "*" or "", name), as in "const double* rows".
        declarations = re.findall(r"\s*(?:const )?([\w ]+?)(\*?) (\w+)(?:,|$)", signature)
        return [
            Parameter(name, np.dtype(_DTYPES[template_types.get(type_name, type_name)]), bool(star))
            for type_name, star, name in declarations
        ]

    def __call__(self, grid: tuple[int, ...], *, threads: int = THREADS, **arguments: Any) -> None:
        """Queue the kernel on the current device and stream. None stands for a null pointer."""
        mismatched = arguments.keys() ^ {parameter.name for parameter in self.parameters}
        if mismatched:
            names = ", ".join(sorted(mismatched))
            raise TypeError(f"{self.name}: missing or unknown arguments: {names}.")
        values = tuple(
            self._convert(parameter, arguments[parameter.name]) for parameter in self.parameters
        )
        if 0 not in grid:  # for an empty grid CuPy would launch one block
            compile_kernel(self)(grid, (threads,), values)

    def _convert(self, parameter: Parameter, value: Any) -> Any:
        """Convert a value to its parameter's C type. Raises if it does not suit the parameter."""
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
    """The arguments with a prefix on each name: with ``"a"``, ``count`` becomes ``a_count``."""
    return {f"{prefix}_{name}": value for name, value in arguments.items()}


def c_type(dtype: np.dtype) -> str:
    """The name of a dtype in the kernels' source."""
    return next(name for name, known in _DTYPES.items() if known == dtype)


@cache
def compile_kernel(kernel: Kernel) -> Any:
    """The compiled function. CuPy loads it on each device that it is launched on."""
    import cupy

    module = cupy.RawModule(
        code=kernel.source, options=COMPILER_OPTIONS, name_expressions=[kernel.name]
    )
    return module.get_function(kernel.name)


def _with_headers(file: str, seen: set[str]) -> str:
    """A file's text with each #include expanded, unless that header is already in `seen`."""
    if file in seen:
        return ""
    seen.add(file)
    lines = [f'#line 1 "{file}"']
    text = files(__package__).joinpath(file).read_text(encoding="utf-8")
    for number, line in enumerate(text.splitlines(), start=1):
        if header := re.fullmatch(r'#include "(.+)"', line):
            # `#line` keeps the compiler's messages pointing at the right file and line.
            line = f'{_with_headers(header[1], seen)}\n#line {number + 1} "{file}"'
        lines.append(line)
    return "\n".join(lines)

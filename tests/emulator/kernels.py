"""Launches CUDA C++ on the CPU: gpucx's kernels under the checker, and CuPy's without it."""

import ctypes
import re
from functools import cache

import numpy as np

from gpucx.backends.arrays import on_device
from tests.emulator.build import kernel_library, runtime_library

_CHECKER_FLAGS = ("-O1", "-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0")
_SHARED = re.compile(r"__shared__ ([^;\[]+) (\w+)((?:\[[^;]*\])?);")
# Moves a shared array into memory that the checker watches.
_WATCHED_SHARED = (
    r"using \2_type = \1\3; static char \2_declaration; "
    r'auto& \2 = *(\2_type*)emulator::shared(&\2_declaration, sizeof(\2_type), "\2");'
)
_DYNAMIC_SHARED = re.compile(r"extern __shared__ ([\w ]+?) (\w+)\[\];")


class KernelError(Exception):
    """A kernel did what is undefined on a GPU, or was launched in a way that a GPU refuses."""


class CheckedKernel:
    """One of our kernels, called like a ``cupy.RawKernel``."""

    def __init__(self, source, name):
        self.name = name
        self._library = _load(_SHARED.sub(_WATCHED_SHARED, source), name, _CHECKER_FLAGS)
        # See `describe` in shim.h for how each parameter's type is encoded.
        codes = (ctypes.c_int * 64)()
        self._parameters = [
            (bool(code >> 16), np.dtype(f"{chr(code >> 8 & 255)}{code & 255}"))
            for code in codes[: self._library.kernel_parameters(codes)]
        ]

    def __call__(self, grid, block, arguments):
        if len(arguments) != len(self._parameters):
            raise KernelError(f"{self.name} takes {len(self._parameters)} arguments")
        values = []
        extents = []
        for position, argument in enumerate(arguments):
            is_array, dtype = self._parameters[position]
            is_on_device = on_device(argument)
            null = is_array and isinstance(argument, np.uintp) and argument == 0
            if not null and (is_on_device != is_array or getattr(argument, "dtype", None) != dtype):
                kind = "device array" if is_array else "scalar"
                raise KernelError(f"{self.name}: argument {position} must be a {dtype} {kind}")
            values.append(np.array(np.uintp(argument.data.ptr) if is_on_device else argument))
            extent = (argument.data.ptr, argument.nbytes) if is_on_device else (0, 0)
            extents += [*extent, dtype.itemsize]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        extents = (ctypes.c_size_t * len(extents))(*extents)
        _launch(self.name, self._library, grid, block, pointers, extents, len(values))


class GeneratedKernel:
    """A kernel that CuPy wrote for an array expression, called with the driver's argument list."""

    def __init__(self, source, name):
        self.name = name
        if "float16.cuh" in source:
            source = "#include <cuda_fp16.h>\n#define __CUDACC_VER_MAJOR__ 13\n" + source
        source = _DYNAMIC_SHARED.sub(r"\1* \2 = (\1*)emulator::dynamic_shared();", source)
        self._library = _load(source, name, ("-O0", "-fpermissive"))

    def __call__(self, grid, block, pointers):
        _launch(self.name, self._library, grid, block, ctypes.c_void_p(pointers), None, 0)


def _load(source, name, flags):
    return ctypes.PyDLL(kernel_library(f"{source}\nEXPORT_KERNEL({name})\n", flags))


@cache
def _runtime():
    # PyDLL keeps the GIL during a call, so Python threads and forks never meet a launch half done.
    runtime = ctypes.PyDLL(runtime_library())
    runtime.launch.restype = ctypes.c_char_p
    return runtime


def _launch(name, library, grid, block, pointers, extents, count):
    grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
    if min(*grid, *block) < 1 or max(grid[1:]) > 65535 or np.prod(block) > 1024:
        raise KernelError(f"{name}: no GPU launches a grid of {grid} with blocks of {block}")
    shape = (ctypes.c_uint * 6)(*grid, *block)
    if fault := _runtime().launch(library.kernel_body, pointers, shape, extents, count):
        raise KernelError(f"{name}: {fault.decode()}")

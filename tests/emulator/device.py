"""Replaces the CUDA driver that CuPy calls with the emulated device.

CuPy's compiled modules reach the driver through function pointers, which they copy from the
``__pyx_capi__`` tables of two modules as they load. `install` redirects those pointers, so it must
run before anything imports CuPy. The device itself exists only inside `plugged_in`.
"""

import ctypes
import sys
import weakref
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from types import SimpleNamespace

import numpy as np

from gpucx.backends.arrays import on_device
from tests.emulator.kernels import CheckedKernel, GeneratedKernel

POISON = 0xFFF5A5A5  # fresh memory: a NaN as a float, far out of range as an index
_NO_DEVICE, _INVALID_DEVICE, _HOST_TO_DEVICE, _DEVICE_TO_HOST = 100, 101, 1, 2
# By cudaDeviceAttr: threads and shared bytes a block, warp size, multiprocessors, compute
# capability 9.0, and the cost of float64.
_ATTRIBUTES = {1: 1024, 8: 48 << 10, 10: 32, 16: 2, 75: 9, 76: 0, 87: 2}
_OBJECT, _INT, _UINT, _SIZE = ctypes.py_object, ctypes.c_int, ctypes.c_uint, ctypes.c_size_t


@dataclass
class Device:
    """The device's properties, and a log of its use."""

    capacity: int = 1 << 30
    hidden: int = 0  # bytes that look free but are not, as when another process takes them
    count: int = 2
    current: int = 0
    used: int = 0
    peak: int = 0
    launches: list = field(default_factory=list)  # kernel names
    downloads: list = field(default_factory=list)  # sizes in bytes
    uploads: list = field(default_factory=list)
    faults: list = field(default_factory=list)  # exceptions that could not cross CuPy's C code


_plugged = []


@contextmanager
def plugged_in():
    """A fresh `Device`, which CuPy sees until the block ends."""
    _adapt_cupy()
    device = Device()
    _plugged.append(device)
    try:
        yield device
    finally:
        _plugged.pop()
    if device.faults:
        raise device.faults[0]


def install():
    """Redirect the runtime and driver calls that CuPy makes."""
    assert "cupy" not in sys.modules, "CuPy was imported before the emulator was installed"
    from cupy_backends.cuda.api import driver, runtime

    def current_device():
        if not _plugged:
            raise runtime.CUDARuntimeError(_NO_DEVICE)
        return _plugged[-1]

    def set_device(number):
        if not 0 <= number < current_device().count:
            raise runtime.CUDARuntimeError(_INVALID_DEVICE)
        current_device().current = number

    def properties(_device):
        return {
            "name": b"Emulated GPU",
            "warpSize": 32,
            "totalGlobalMem": current_device().capacity,
        }

    def copy(target, source, size, kind, _stream=0):
        if kind == _DEVICE_TO_HOST:
            current_device().downloads.append(size)
        elif kind == _HOST_TO_DEVICE:
            current_device().uploads.append(size)
        ctypes.memmove(target, source, size)

    def fill(target, byte, size, _stream=0):
        ctypes.memset(target, byte, size)

    sources = []
    functions = []
    pinned = {}

    def allocate_pinned(size, _flags=0):
        buffer = np.empty(size, np.uint8)
        pinned[buffer.ctypes.data] = buffer
        return buffer.ctypes.data

    def load_module(source):
        sources.append(source.decode())
        return len(sources)

    def get_function(module, name):
        functions.append((sources[module - 1], name))
        return len(functions)

    def launch(function, *shape):
        kernel = _generated_kernel(*functions[function - 1])
        current_device().launches.append(kernel.name)
        kernel(shape[:3], shape[3:6], shape[8])

    for name, result, parameters, replacement in [
        ("getDeviceCount", _INT, [], lambda: current_device().count),
        ("getDevice", _INT, [], lambda: _plugged[-1].current if _plugged else 0),
        ("setDevice", _OBJECT, [_INT], set_device),
        ("driverGetVersion", _INT, [], lambda: 13000),
        ("deviceGetAttribute", _INT, [_INT], lambda number, *_: _ATTRIBUTES.get(number, 1)),
        ("getDeviceProperties", _OBJECT, [_INT], properties),
        (
            "memGetInfo",
            _OBJECT,
            [],
            lambda: (current_device().capacity - current_device().used, current_device().capacity),
        ),
        ("hostAlloc", _SIZE, [_SIZE], allocate_pinned),
        ("deviceCanAccessPeer", _INT, [], lambda *_: 0),
        ("pointerGetMemoryType", _INT, [], lambda *_: 0),
        ("pointerGetAttributes", _OBJECT, [_SIZE], lambda p: runtime.PointerAttributes(0, p, p, 0)),
        *[(name, _OBJECT, [_SIZE] * 3 + [_INT], copy) for name in ("memcpy", "memcpyAsync")],
        *[(name, _OBJECT, [_SIZE, _INT, _SIZE], fill) for name in ("memset", "memsetAsync")],
    ]:
        _redirect(runtime, name, result, parameters, replacement)
    _redirect(driver, "moduleLoadData", _SIZE, [_OBJECT], load_module)
    _redirect(driver, "moduleGetFunction", _SIZE, [_SIZE, _OBJECT], get_function)
    _redirect(driver, "launchKernel", _OBJECT, [_SIZE, *[_UINT] * 7, _SIZE, _SIZE], launch)

    # Work is done by the time its launch returns, so streams and events have nothing to do.
    for name in ("streamCreateWithPriority", "eventCreateWithFlags"):
        _redirect(runtime, name, _SIZE, [], lambda *_: 1)
    _redirect(runtime, "streamIsCapturing", _INT, [], lambda *_: 0)
    for name in (
        *("_ensure_context", "deviceSynchronize", "streamSynchronize"),
        *("eventQuery", "eventRecord", "eventSynchronize"),
    ):
        _redirect(runtime, name, _OBJECT, [], lambda *_: 0)
    # Destructors also run as the interpreter exits, when a Python callback would crash it. They
    # get a C function that takes nothing and returns a new object.
    for name in ("eventDestroy", "freeHost", "streamDestroy"):
        _set_function(runtime, name, ctypes.pythonapi.PyDict_New, id)
    _set_function(driver, "moduleUnload", ctypes.pythonapi.PyDict_New, id)


def _redirect(module, name, result, parameters, replacement):
    """Make CuPy's C code call `replacement`. Its exceptions are raised when the test ends."""

    def guarded(*arguments):
        try:
            return replacement(*arguments)
        except BaseException as fault:
            if not _plugged:
                raise
            _plugged[-1].faults.append(fault)
            return 0

    callback = ctypes.PYFUNCTYPE(result, *parameters)(guarded)
    ctypes.pythonapi.Py_IncRef(_OBJECT(callback))  # CuPy keeps the bare pointer for good
    _set_function(module, name, callback, replacement)


def _set_function(module, name, for_c, for_python):
    """Replace one function of a Cython module, for its C callers and for its Python callers."""
    capsule = _OBJECT(module.__pyx_capi__[name])
    ctypes.pythonapi.PyCapsule_SetPointer(capsule, ctypes.cast(for_c, ctypes.c_void_p))
    setattr(module, name, for_python)


_generated_kernel = cache(GeneratedKernel)
_checked_kernel = cache(CheckedKernel)


class _CheckedModule:
    """Stands in for ``cupy.RawModule``, whose launches would not tell us the arrays' sizes."""

    def __init__(self, *, code, options=(), name_expressions=()):
        self._code = code

    def get_function(self, name):
        kernel = _checked_kernel(self._code, name)

        def launch(grid, block, arguments):
            device = _plugged[-1]
            device.launches.append(name)
            array_devices = {array.device.id for array in arguments if on_device(array)}
            assert array_devices <= {device.current}, f"{name} was given an array of another device"
            kernel(grid, block, arguments)

        return launch


@cache
def _adapt_cupy():
    """Replace what CuPy does above the driver: compiling, pooling, and its precompiled code."""
    import cupy
    import scipy.linalg
    from cupy.cuda import compiler, thrust

    def keep_source(source, *_, **__):
        module = cupy.cuda.function.Module()
        module.load(source.encode())
        return module

    def sort(dtype, data, _keys, shape, descending):
        assert not descending
        _view(data, dtype, shape).sort(kind="stable")

    def argsort(dtype, order, data, _keys, shape, descending):
        assert not descending
        _view(order, np.int64, shape)[...] = _view(data, dtype, shape).argsort(kind="stable")

    def lexsort(dtype, order, keys, count, size):
        _view(order, np.int64, size)[...] = np.lexsort(_view(keys, dtype, (count, size)))

    def library_call(library, function):
        def call(*arrays, **options):
            _plugged[-1].launches.append(library)
            values = np.asarray(function(*map(_host_view, arrays), **options))
            result = cupy.empty(values.shape, values.dtype)
            _host_view(result)[...] = values
            return result

        return call

    compiler._compile_module_with_cache = keep_source
    thrust.sort, thrust.argsort, thrust.lexsort = sort, argsort, lexsort
    cupy.RawModule = _CheckedModule
    cupy.matmul = library_call("cublas", np.matmul)
    cupy.linalg.cholesky = library_call("cusolver", np.linalg.cholesky)
    # The real module loads cuBLAS as it is imported.
    solve = library_call("cublas", scipy.linalg.solve_triangular)
    sys.modules["cupyx.scipy.linalg"] = SimpleNamespace(solve_triangular=solve)
    cupy.cuda.set_allocator(_allocate)
    cupy._core.set_routine_accelerators([])
    cupy._core.set_reduction_accelerators([])


def _allocate(size):
    """Fresh, poisoned memory for every array, with a margin that belongs to no other."""
    from cupy.cuda import memory

    device = _plugged[-1]
    if device.used + size > device.capacity - device.hidden:
        raise memory.OutOfMemoryError(size, device.used, 0)
    buffer = np.full(size // 4 + 256, POISON, np.uint32)
    device.used += size
    device.peak = max(device.peak, device.used)
    weakref.finalize(buffer, lambda: setattr(device, "used", device.used - size))
    start = -(-buffer.ctypes.data // 256) * 256
    return memory.MemoryPointer(memory.UnownedMemory(start, size, buffer, device.current), 0)


def _view(pointer, dtype, shape):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(pointer))


def _host_view(array):
    """A NumPy view of a CuPy array, whose emulated memory is the host's."""
    memory = array.data.mem
    whole = _view(memory.ptr, np.uint8, memory.size)
    return np.ndarray(array.shape, array.dtype, whole, array.data.ptr - memory.ptr, array.strides)

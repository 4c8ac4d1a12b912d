"""Whether CUDA works here, found by using it; and if not, the cause and the cure.

``cupy.is_available()`` only counts devices. It gives no reason, and passes without NVRTC.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType

import numpy as np

from gpucx.backends.cuda.card import OUT_OF_MEMORY, Card
from gpucx.backends.cuda.cholesky import inverse_cholesky
from gpucx.backends.cuda.launch import Kernel
from gpucx.errors import BackendUnavailableError, DeviceFaultError, install_command

_NOT_INITIALISED, _OLD_DRIVER, _NO_DEVICE = 3, 35, 100  # cudaError_t
_INSTALL = (
    f"Install CuPy with its CUDA libraries: {install_command('cuda13')}, or cuda12 for CUDA 12."
)
_DOWNGRADE = (
    f"Remove this CuPy first, with pip uninstall cupy-cuda13x. Then {install_command('cuda12')}."
)
_WRITABLE = "Set CUPY_CACHE_DIR to a folder that you can write to."
OLDEST_CAPABILITY = 60  # the P100; the tests compile every kernel for it and the later generations
_FIRST_FOR_CUDA_13 = 75

COUNT_UP = Kernel("probe.cu", "count_up")
_faults: dict[int, str] = {}


def probe(device: int | None) -> Card:
    """The given device, or the thread's current one, if it can compile, launch and multiply."""
    cupy = _import_cupy()
    runtime = cupy.cuda.runtime
    try:
        count = runtime.getDeviceCount()
        number = runtime.getDevice() if device is None else device
    except runtime.CUDARuntimeError as error:
        raise BackendUnavailableError(_explain(error.status, runtime) or f"{error}.") from error
    if number >= count:
        raise BackendUnavailableError(
            f"There is no GPU {number}: CUDA sees {count}, numbered from 0. Check "
            "CUDA_VISIBLE_DEVICES."
        )
    if number in _faults:
        raise DeviceFaultError(_faults[number])
    return _exercise(cupy, number)


def has_started() -> bool:
    """Whether this process has already paid for starting a GPU."""
    return _exercise.cache_info().currsize > 0


def distrust(card: Card, deed: str) -> DeviceFaultError:
    """Keep this process off a card that gave a wrong answer, and return the error to raise."""
    _faults[card.number] = (
        f"GPU {card.number} ({card.name}) {deed}. Use backend='cpu', and please report this with "
        "the output of gpucx info."
    )
    return DeviceFaultError(_faults[card.number])


def _import_cupy() -> ModuleType:
    try:
        import cupy
    except Exception as error:  # an unwritable cache folder gives an OSError
        absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        cause = "is not installed" if absent else f"cannot be imported ({gist(error)})"
        cure = _WRITABLE if isinstance(error, OSError) and error.filename else _INSTALL
        raise BackendUnavailableError(f"CuPy {cause}. {cure}") from error
    return cupy


def _explain(status: int, runtime: ModuleType) -> str | None:
    if status == _OLD_DRIVER and (version := runtime.driverGetVersion()):
        return (
            f"The NVIDIA driver supports CUDA {version // 1000}.{version % 1000 // 10}, too old "
            f"for this CuPy. Update the driver, or use CUDA 12. {_DOWNGRADE}"
        )
    return {
        _OLD_DRIVER: "No NVIDIA driver was found. Install one; in Docker, run with --gpus all.",
        _NO_DEVICE: "The NVIDIA driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.",
        _NOT_INITIALISED: (
            "CUDA cannot start, as happens in a process forked from one that used it. "
            "Start processes with the 'spawn' method."
        ),
    }.get(status)


@cache
def _exercise(cupy: ModuleType, number: int) -> Card:
    with _step(f"GPU {number} cannot be started", "Check nvidia-smi."), cupy.cuda.Device(number):
        runtime = cupy.cuda.runtime
        card = Card(
            cupy,
            number,
            runtime.getDeviceProperties(number)["name"].decode(),
            int(cupy.cuda.Device(number).compute_capability),
            runtime.deviceGetAttribute(runtime.cudaDevAttrMultiProcessorCount, number),
            runtime.deviceGetAttribute(runtime.cudaDevAttrSingleToDoublePrecisionPerfRatio, number),
        )
        if card.capability < OLDEST_CAPABILITY:
            raise BackendUnavailableError(
                f"The {card.name} has compute capability {card.capability / 10}, but gpucx needs "
                f"{OLDEST_CAPABILITY / 10} or later. Use backend='cpu'."
            )
        square = cupy.empty((2, 2))
        cause, cure = "NVRTC, the CUDA compiler, is missing or does not work", _INSTALL
        if card.capability < _FIRST_FOR_CUDA_13 and runtime.runtimeGetVersion() >= 13000:
            cause, cure = f"CUDA 13 no longer supports the {card.name}", _DOWNGRADE
        with _step(cause, cure):
            COUNT_UP((1,), threads=4, out=square)
        with _step("cuBLAS is missing or does not work", _INSTALL):
            product = cupy.matmul(square, square)
        with _step("cuSOLVER is missing or does not work", _INSTALL):
            inverse_cholesky(card, np.eye(2))
        if product.get().tolist() != [[2, 3], [6, 11]]:
            raise RuntimeError("it got a test product wrong")
    return card


@contextmanager
def _step(cause: str, cure: str) -> Iterator[None]:
    # Whatever goes wrong, and CuPy has many types for it, the GPU cannot be used.
    try:
        yield
    except BackendUnavailableError:
        raise
    except Exception as error:
        if isinstance(error, MemoryError) or getattr(error, "status", None) == OUT_OF_MEMORY:
            cause, cure = "The GPU has no free memory", "See what holds it with nvidia-smi."
        raise BackendUnavailableError(f"{cause} ({gist(error)}). {cure}") from error


def gist(error: Exception) -> str:
    """The start of a message that may run to pages."""
    return " ".join(str(error).split())[:200]


if hasattr(os, "register_at_fork"):
    # CUDA does not survive a fork, so a child must find that out for itself.
    os.register_at_fork(after_in_child=_exercise.cache_clear)

"""Tests whether CUDA works on this machine, and if not, says why and how to fix it.

The test compiles and runs a small kernel and calls cuBLAS and cuSOLVER. ``cupy.is_available()`` is
not enough: it only counts devices, gives no reason, and passes even without the compiler.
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

# Values of cudaError_t.
_NOT_INITIALISED = 3
_OLD_DRIVER = 35
_NO_DEVICE = 100

_HOW_TO_INSTALL = (
    f"Install CuPy with its CUDA libraries: {install_command('cuda13')}, or cuda12 for CUDA 12."
)
_HOW_TO_DOWNGRADE = (
    f"Remove this CuPy first, with pip uninstall cupy-cuda13x. Then {install_command('cuda12')}."
)
_HOW_TO_SET_CACHE = "Set CUPY_CACHE_DIR to a folder that you can write to."

MIN_CAPABILITY = 60  # the P100; the tests compile every kernel for it and the later generations
_MIN_CAPABILITY_FOR_CUDA_13 = 75

COUNT_UP = Kernel("probe.cu", "count_up")

# The error message for each GPU that has given a wrong answer in this process, by its number.
disabled_devices: dict[int, str] = {}


def probe(device: int | None) -> Card:
    """The given GPU, or the thread's current one. Raises if it cannot be used."""
    cupy = _import_cupy()
    runtime = cupy.cuda.runtime
    try:
        n_devices = runtime.getDeviceCount()
        number = runtime.getDevice() if device is None else device
    except runtime.CUDARuntimeError as error:
        message = _explain_driver_error(error.status, runtime) or f"{error}."
        raise BackendUnavailableError(message) from error
    if number >= n_devices:
        raise BackendUnavailableError(
            f"There is no GPU {number}: CUDA sees {n_devices}, numbered from 0. Check "
            "CUDA_VISIBLE_DEVICES."
        )
    if number in disabled_devices:
        raise DeviceFaultError(disabled_devices[number])
    return start_device(cupy, number)


def has_started() -> bool:
    """Whether this process has already started a GPU, which takes seconds."""
    return start_device.cache_info().currsize > 0


def disable_device(card: Card, failure: str) -> DeviceFaultError:
    """Stop using a GPU that gave a wrong answer, and return the error to raise."""
    disabled_devices[card.number] = (
        f"GPU {card.number} ({card.name}) {failure}. Use backend='cpu', and please report this "
        "with the output of gpucx info."
    )
    return DeviceFaultError(disabled_devices[card.number])


def _import_cupy() -> ModuleType:
    try:
        import cupy
    except Exception as error:  # an unwritable cache folder gives an OSError
        is_missing = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        cause = "is not installed" if is_missing else f"cannot be imported ({short_message(error)})"
        is_unwritable = isinstance(error, OSError) and error.filename
        fix = _HOW_TO_SET_CACHE if is_unwritable else _HOW_TO_INSTALL
        raise BackendUnavailableError(f"CuPy {cause}. {fix}") from error
    return cupy


def _explain_driver_error(status: int, runtime: ModuleType) -> str | None:
    """A message for the user, or None if this status is not a common one."""
    # CUDA also calls a missing driver too old, and then gives its version as 0.
    if status == _OLD_DRIVER and (version := runtime.driverGetVersion()):
        return (
            f"The NVIDIA driver supports CUDA {version // 1000}.{version % 1000 // 10}, too old "
            f"for this CuPy. Update the driver, or use CUDA 12. {_HOW_TO_DOWNGRADE}"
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
def start_device(cupy: ModuleType, number: int) -> Card:
    """Start and test a GPU. Only a success is cached, so one that fails is tried again later."""
    with (
        _reporting(f"GPU {number} cannot be started", "Check nvidia-smi."),
        cupy.cuda.Device(number),
    ):
        runtime = cupy.cuda.runtime
        card = Card(
            cupy,
            number,
            runtime.getDeviceProperties(number)["name"].decode(),
            int(cupy.cuda.Device(number).compute_capability),
            runtime.deviceGetAttribute(runtime.cudaDevAttrMultiProcessorCount, number),
            runtime.deviceGetAttribute(runtime.cudaDevAttrSingleToDoublePrecisionPerfRatio, number),
        )
        if card.capability < MIN_CAPABILITY:
            raise BackendUnavailableError(
                f"The {card.name} has compute capability {card.capability / 10}, but gpucx needs "
                f"{MIN_CAPABILITY / 10} or later. Use backend='cpu'."
            )

        # Test the compiler by filling a matrix with 0 to 3, and cuBLAS by squaring that matrix.
        matrix = cupy.empty((2, 2))
        cause = "NVRTC, the CUDA compiler, is missing or does not work"
        fix = _HOW_TO_INSTALL
        if card.capability < _MIN_CAPABILITY_FOR_CUDA_13 and runtime.runtimeGetVersion() >= 13000:
            cause = f"CUDA 13 no longer supports the {card.name}"
            fix = _HOW_TO_DOWNGRADE
        with _reporting(cause, fix):
            COUNT_UP((1,), threads=4, out=matrix)
        with _reporting("cuBLAS is missing or does not work", _HOW_TO_INSTALL):
            product = cupy.matmul(matrix, matrix)
        with _reporting("cuSOLVER is missing or does not work", _HOW_TO_INSTALL):
            inverse_cholesky(card, np.eye(2))
        if product.get().tolist() != [[2, 3], [6, 11]]:
            raise RuntimeError("it computed a test matrix product wrongly")
    return card


@contextmanager
def _reporting(cause: str, fix: str) -> Iterator[None]:
    """Turn any of CuPy's many exception types into a `BackendUnavailableError` with this text."""
    try:
        yield
    except BackendUnavailableError:
        raise
    except Exception as error:
        if isinstance(error, MemoryError) or getattr(error, "status", None) == OUT_OF_MEMORY:
            cause = "The GPU has no free memory"
            fix = "Run nvidia-smi to see which processes are using it."
        raise BackendUnavailableError(f"{cause} ({short_message(error)}). {fix}") from error


def short_message(error: Exception) -> str:
    """The start of an error's message, on one line. A compiler's can run to pages."""
    return " ".join(str(error).split())[:200]


if hasattr(os, "register_at_fork"):
    # CUDA does not survive a fork, so a child process must probe again.
    os.register_at_fork(after_in_child=start_device.cache_clear)

"""Which backend runs a job, and what happens when the GPU cannot finish it."""

import os
import warnings
from collections.abc import Callable
from typing import TypeAlias, TypeVar

from gpucx import progress
from gpucx.backends.cpu import CpuBackend
from gpucx.backends.cuda import CudaBackend
from gpucx.backends.effort import gpu_pays
from gpucx.backends.protocol import Backend
from gpucx.errors import (
    BackendUnavailableError,
    DeviceFaultError,
    DeviceMemoryError,
    FallbackWarning,
)

BackendLike: TypeAlias = str | Backend
Result = TypeVar("Result")


def choose(
    choice: BackendLike, work: float = float("inf"), result_bytes: float = 0
) -> tuple[Backend, str]:
    """The backend for a job of about `work` multiply-adds, and the reason in words."""
    name = _name(choice)
    if isinstance(choice, Backend):
        return choice, "it was asked for"
    if name != "auto":
        reason = "it was asked for" if name == choice else f"GPUCX_BACKEND is {name}"
        return (CpuBackend() if name == "cpu" else CudaBackend()), reason
    if not gpu_pays(work, result_bytes):
        return CpuBackend(), "the job is too small to gain from a GPU"
    try:
        return CudaBackend(), "the GPU passed its probe; small jobs still run on the CPU"
    except BackendUnavailableError as error:
        return CpuBackend(), str(error)


def run_on(
    choice: BackendLike,
    job: Callable[[Backend], Result],
    *,
    work: float,
    result_bytes: float = 0,
    verbose: bool = False,
) -> Result:
    """Run `job` on the chosen backend. Under "auto", it reruns on the CPU if the GPU fails."""
    backend, _ = choose(choice, work, result_bytes)
    with progress.progress_bars(verbose):
        try:
            with backend.active():
                return job(backend)
        except (DeviceMemoryError, DeviceFaultError) as error:
            if _name(choice) != "auto":
                raise
            warnings.warn(f"Finishing on the CPU: {error}", FallbackWarning, stacklevel=3)
        return job(CpuBackend())


def host_of(choice: BackendLike) -> Backend:
    """The backend whose budget limits host memory, whichever backend a job then runs on."""
    return choice.host if isinstance(choice, Backend) else CpuBackend()


def _name(choice: BackendLike) -> str:
    """The chosen backend's name, validated. The variable GPUCX_BACKEND overrides "auto"."""
    if isinstance(choice, Backend):
        return choice.name
    source = "GPUCX_BACKEND" if choice == "auto" else "backend"
    name = (os.environ.get(source) or "auto") if choice == "auto" else choice
    if name not in ("auto", "cpu", "cuda"):
        raise ValueError(f"{source} must be 'auto', 'cpu' or 'cuda', not {name!r}.")
    return name

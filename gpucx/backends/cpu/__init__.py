"""The CPU backend: vectorised Numba kernels, run from a thread pool."""

from gpucx.backends.cpu.backend import CpuBackend

__all__ = ["CpuBackend"]

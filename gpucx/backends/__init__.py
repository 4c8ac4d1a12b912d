"""Where the heavy work runs: a CPU, a CUDA GPU, or a Dask cluster of either."""

from gpucx.backends.choice import BackendLike, choose, run_on
from gpucx.backends.cpu import CpuBackend
from gpucx.backends.cuda import CudaBackend
from gpucx.backends.dask import DaskBackend
from gpucx.backends.protocol import Backend

__all__ = ["Backend", "BackendLike", "CpuBackend", "CudaBackend", "DaskBackend", "choose", "run_on"]

"""Where the heavy work runs: a CPU, a CUDA GPU, or a Dask cluster of either.

    protocol.py  the primitives that every backend supplies
    metrics.py, formulas.py, rows.py, duals.py, forests.py
                 the arguments of those primitives
    choice.py    which backend runs a job, by the estimates of effort.py
    cpu/, cuda/  the primitives, in twin files
    dask/        spreads either over workers

The methods' own host loops use jit.py to compile and threads.py to run. arrays.py works on NumPy
and CuPy arrays alike, and clock.py separates the backend's time from the host's.
"""

from gpucx.backends.choice import BackendLike, choose, run_on
from gpucx.backends.cpu import CpuBackend
from gpucx.backends.cuda import CudaBackend
from gpucx.backends.dask import DaskBackend
from gpucx.backends.protocol import Backend

__all__ = ["Backend", "BackendLike", "CpuBackend", "CudaBackend", "DaskBackend", "choose", "run_on"]

"""Where the heavy work runs: a CPU, a CUDA GPU, or a Dask cluster of either.

    protocol.py  the primitives; metrics.py, formulas.py and variables.py are their arguments
    choice.py    which backend runs a job, by the estimates of effort.py
    cpu/, cuda/  the primitives, in twin files; dask.py spreads either over workers

rows.py has matrices that are computed in blocks, and clock.py tells the backend's time from the
host's. Methods' own host loops use jit.py to compile, threads.py to run, and
arrays.py for either array.
"""

from gpucx.backends.choice import BackendLike, choose, run_on
from gpucx.backends.cpu import CpuBackend
from gpucx.backends.cuda import CudaBackend
from gpucx.backends.dask import DaskBackend
from gpucx.backends.protocol import Backend

__all__ = ["Backend", "BackendLike", "CpuBackend", "CudaBackend", "DaskBackend", "choose", "run_on"]

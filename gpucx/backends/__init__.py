"""Where the heavy work runs: a CPU, a CUDA GPU, or a Dask cluster of either."""

# A map of the private modules. Start with `protocol`.
#
#   protocol                                  the primitives that every backend supplies
#   metrics, formulas, rows, duals, forests   the arguments of those primitives
#   choice, effort                            which backend runs a job
#   cpu/, cuda/                               the primitives, in twin files
#   dask/                                     spreads either over workers
#   jit, threads                              compile and run the methods' own host loops
#   arrays                                    helpers for NumPy and CuPy arrays alike
#   clock                                     separates the backend's time from the host's

from gpucx.backends.choice import BackendLike, choose, run_on
from gpucx.backends.cpu import CpuBackend
from gpucx.backends.cuda import CudaBackend
from gpucx.backends.dask import DaskBackend
from gpucx.backends.protocol import Backend

__all__ = ["Backend", "BackendLike", "CpuBackend", "CudaBackend", "DaskBackend", "choose", "run_on"]

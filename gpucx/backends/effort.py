"""How much work a job is for the CPU, and whether a GPU would finish it sooner.

Work is counted in float32 multiply-adds. Only speed depends on these estimates.
"""

import math
from dataclasses import dataclass

from gpucx.backends.arrays import on_device
from gpucx.backends.cuda import probe
from gpucx.backends.threads import default_threads
from gpucx.backends.types import Array

_CORE_WORK_PER_SECOND = 1e11
_SEARCH_SPEEDUP = 2  # of a large search, by int8 products or symmetry; more where it has both
START_SECONDS = 2.0  # to import CuPy, start a device and load its kernels
_GPU_CALL_SECONDS = 0.01  # of launches and waits, for even a small job
_DOWNLOAD_BYTES_PER_SECOND = 3e9  # from the device into fresh host memory


def search_work(queries: int, rows: int, columns: int) -> float:
    """The work of finding exact nearest neighbours, by the cheaper of the CPU's two methods."""
    by_brute_force = rows * columns / _SEARCH_SPEEDUP
    by_tree = 1e5 * 2 ** min(columns / 2, 64)  # a tree visits a few rows, however many exist
    return queries * min(by_brute_force, by_tree)


def kernel_work(pairs: float, columns: int) -> float:
    """The work of that many float64 distances or kernel values, allowing for an exponential."""
    return pairs * (8.0 * columns + 400)


def counting_work(rows: int, columns: int) -> float:
    """The work of counting the contingency table of every pair of columns."""
    return 3.0 * rows * columns**2


def work_on(X: Array, work: float) -> float:
    """`work`, or infinity if X is already on a GPU, so that the job stays there."""
    return math.inf if on_device(X) else work


@dataclass
class GpuStartPolicy:
    """Starting a GPU takes seconds, so it starts once the jobs so far would have repaid that."""

    missed_saving: float = 0.0  # seconds, over the jobs that were left to the CPU

    def gpu_pays(self, work: float, result_bytes: float, n_threads: int, started: bool) -> bool:
        """Whether to give this job to the GPU. A saving that is passed up counts for later jobs."""
        cpu_seconds = work / (_CORE_WORK_PER_SECOND * n_threads)
        saving = cpu_seconds - _GPU_CALL_SECONDS - result_bytes / _DOWNLOAD_BYTES_PER_SECOND
        if saving > 0 and not started and self.missed_saving + saving < START_SECONDS:
            self.missed_saving += saving
            return False
        return saving > 0


_policy = GpuStartPolicy()


def gpu_pays(work: float, result_bytes: float) -> bool:
    """Whether this process should give a job to a GPU, if it has one."""
    return _policy.gpu_pays(work, result_bytes, default_threads(), probe.has_started())

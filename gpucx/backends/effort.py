"""How much work a job is for the CPU, and whether a GPU would finish it sooner.

Work is counted in float32 multiply-adds. Only speed depends on these estimates.
"""

import math
from types import SimpleNamespace

from gpucx.backends.arrays import on_device
from gpucx.backends.cuda import probe
from gpucx.backends.protocol import Array
from gpucx.backends.threads import default_threads

_CORE_WORK = 1e11  # in a second
_SCREEN_SPEEDUP = 2  # of a large search, by int8 products or symmetry; more where it has both
START_SECONDS = 2.0  # to import CuPy, start a device and load its kernels
_CALL_SECONDS = 0.01  # of launches and waits, for even a small job
_BYTES_A_SECOND = 3e9  # from the device into fresh host memory
_forgone = SimpleNamespace(seconds=0.0)


def search_work(queries: int, rows: int, columns: int) -> float:
    """For exact neighbours. On few columns the CPU's tree visits a few rows, however many exist."""
    return queries * min(rows * columns / _SCREEN_SPEEDUP, 1e5 * 2 ** min(columns / 2, 64))


def kernel_work(pairs: float, columns: int) -> float:
    """For that many distances or kernel values, in float64 and perhaps with an exponential."""
    return pairs * (8.0 * columns + 400)


def counting_work(rows: int, columns: int) -> float:
    """For the contingency table of every pair of columns."""
    return 3.0 * rows * columns**2


def work_on(X: Array, work: float) -> float:
    """That work, or enough for any GPU if X is already on one."""
    return math.inf if on_device(X) else work


def gpu_pays(work: float, result_bytes: float) -> bool:
    """Whether a GPU would be sooner. It starts once the time it could have saved pays for that."""
    saving = (
        work / (_CORE_WORK * default_threads()) - _CALL_SECONDS - result_bytes / _BYTES_A_SECOND
    )
    if saving > 0 and not probe.has_started() and _forgone.seconds + saving < START_SECONDS:
        _forgone.seconds += saving
        return False
    return saving > 0

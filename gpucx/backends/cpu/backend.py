"""The backend that every machine has."""

import platform
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from types import ModuleType
from typing import Any

import numpy as np

from gpucx.backends.arrays import check_budget, to_host
from gpucx.backends.cpu.contingency import contingency_sums
from gpucx.backends.cpu.differences import difference_sums
from gpucx.backends.cpu.gram import CpuGram
from gpucx.backends.cpu.index import CpuIndex
from gpucx.backends.cpu.memory import total_memory
from gpucx.backends.cpu.pairwise import pairwise
from gpucx.backends.formulas import Formula
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Array, Backend, Gram, Index, Indices, Result, Task
from gpucx.backends.threads import default_threads, stream


class CpuBackend(Backend):
    """Run on this machine's processor.

    Parameters
    ----------
    threads : int, optional
        By default, every core that the container, threadpoolctl and ``OMP_NUM_THREADS`` allow.
    memory_budget : int, optional
        Bytes that one call may use. By default, half of the machine's or container's memory.

    Examples
    --------
    >>> import gpucx
    >>> backend = gpucx.backends.CpuBackend(threads=1)
    >>> gpucx.kneighbors([[0], [1], [3]], 1, backend=backend)[1].ravel().tolist()
    [1, 0, 1]
    """

    name = "cpu"

    def __init__(self, threads: int | None = None, memory_budget: float | None = None) -> None:
        if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
            raise ValueError(f"threads must be a whole number of at least 1, not {threads!r}.")
        self._threads, self._memory_budget = threads, check_budget(memory_budget)

    def __repr__(self) -> str:
        return f"CpuBackend(threads={self._threads}, memory_budget={self._memory_budget})"

    @property
    def xp(self) -> ModuleType:
        return np

    @property
    def threads(self) -> int:
        return self._threads or default_threads()

    @property
    def memory_budget(self) -> int:
        return self._memory_budget or total_memory() // 2

    def within(self, memory: int) -> Backend:
        default = min(memory, total_memory()) // 2
        return CpuBackend(self._threads, self._memory_budget or default)

    def describe(self) -> str:
        from llvmlite.binding import get_host_cpu_name

        return f"{platform.machine()} {get_host_cpu_name()}, {self.threads} thread(s)"

    def asarray(self, array: Array) -> Array:
        return np.ascontiguousarray(to_host(array))

    def pairwise(self, A: Array, B: Array | None, formula: Formula) -> Array:
        B = None if B is None else self.asarray(B)
        return pairwise(self.asarray(A), B, formula, self.threads)

    def difference_sums(self, A: Array, B: Array, weights: Array, nominal: int = 0) -> Array:
        A, B, weights = self.asarray(A), self.asarray(B), self.asarray(weights)
        return difference_sums(A, B, weights, nominal, self.threads)

    def index(self, rows: Array, metric: Metric) -> Index:
        return CpuIndex(self.asarray(rows), metric, self.threads)

    def contingency_sums(self, A: Array, B: Array | None, cell_values: Indices) -> Array:
        B = None if B is None else self.asarray(B)
        return contingency_sums(self.asarray(A), B, cell_values, self.threads)

    def gram(self, rows: Array, formula: Formula | None) -> Gram:
        return CpuGram(self.asarray(rows), formula, self.threads, self.memory_budget)

    def map(
        self, job: Callable[..., Result], tasks: Sequence[Task], *shared: Any, description: str
    ) -> Iterator[Result]:
        threads = self.threads if len(tasks) > 1 else 1
        share = self if threads == 1 else CpuBackend(1, max(1, self.memory_budget // threads))
        shared = tuple(to_host(value) for value in shared)
        return stream(lambda task: job(share, task, *shared), tasks, threads, description)

"""The CPU backend's class, which hands each primitive to the module that implements it."""

import platform
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from types import ModuleType
from typing import Any

import numpy as np

from gpucx.backends.arrays import check_budget, to_host
from gpucx.backends.clock import backend_work
from gpucx.backends.cpu.contingency import contingency_sums
from gpucx.backends.cpu.differences import difference_sums
from gpucx.backends.cpu.forests import forest_scores
from gpucx.backends.cpu.gram import CpuGram
from gpucx.backends.cpu.index import CpuIndex
from gpucx.backends.cpu.memory import total_memory
from gpucx.backends.cpu.pairwise import pairwise
from gpucx.backends.cpu.peeling import peel_overlap
from gpucx.backends.cpu.settings import DEFAULT_SETTINGS, CpuSettings
from gpucx.backends.duals import Gram
from gpucx.backends.forests import Forest
from gpucx.backends.formulas import Formula
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Backend, Index, Result, Task
from gpucx.backends.rows import LazyRows, Rows
from gpucx.backends.threads import default_threads, one_blas_thread, stream
from gpucx.backends.types import Array, Indices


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
    indexes_on_host = True
    settings: CpuSettings = DEFAULT_SETTINGS

    def __init__(self, threads: int | None = None, memory_budget: float | None = None) -> None:
        if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
            raise ValueError(f"threads must be a whole number of at least 1, not {threads!r}.")
        self._threads = threads
        self._memory_budget = check_budget(memory_budget)

    def __repr__(self) -> str:
        return f"CpuBackend(threads={self._threads}, memory_budget={self._memory_budget})"

    @property
    def xp(self) -> ModuleType:
        return np

    @property
    def host(self) -> Backend:
        return self

    @property
    def threads(self) -> int:
        return self._threads or default_threads()

    @property
    def memory_budget(self) -> int:
        return self._memory_budget or total_memory() // 2

    def with_process_memory(self, memory: int) -> Backend:
        default_budget = min(memory, total_memory()) // 2
        return self._with_resources(self._threads, self._memory_budget or default_budget)

    def with_host_budget(self, budget: int) -> Backend:
        return self._with_resources(self._threads, min(self.memory_budget, budget))

    def with_settings(self, settings: CpuSettings) -> "CpuBackend":
        """A copy of this backend with other tuning numbers, for tests and benchmarks."""
        backend = CpuBackend(self._threads, self._memory_budget)
        backend.settings = settings
        return backend

    def _with_resources(self, threads: int | None, memory_budget: int) -> "CpuBackend":
        return CpuBackend(threads, memory_budget).with_settings(self.settings)

    def describe(self) -> str:
        from llvmlite.binding import get_host_cpu_name

        return f"{platform.machine()} {get_host_cpu_name()}, {self.threads} thread(s)"

    def asarray(self, array: Rows) -> Array:
        if isinstance(array, LazyRows):
            return self.materialize(array)
        return np.ascontiguousarray(to_host(array))

    @backend_work
    def pairwise(self, A: Array, B: Array | None, formula: Formula) -> Array:
        B = None if B is None else self.asarray(B)
        return pairwise(self.asarray(A), B, formula, self.threads, self.settings)

    @backend_work
    def difference_sums(self, A: Array, B: Array, weights: Array, nominal: int = 0) -> Array:
        A, B, weights = map(self.asarray, (A, B, weights))
        return difference_sums(A, B, weights, nominal, self.threads, self.settings)

    def index(self, rows: Rows, metric: Metric) -> Index:
        # Lazy rows are computed on demand. They are stored at once unless they are large.
        stays_lazy = isinstance(rows, LazyRows) and rows.nbytes > self.settings.max_stored_row_bytes
        return CpuIndex(self, rows if stays_lazy else self.asarray(rows), metric, self.settings)

    @backend_work
    def peel_overlap(self, pairs: Array, splits: Indices) -> Indices:
        return peel_overlap(self.asarray(pairs), splits)

    @backend_work
    def forest_scores(self, forest: Forest, rows: Array) -> Array:
        return forest_scores(forest, self.asarray(rows), self.threads, self.settings)

    @backend_work
    def inverse_cholesky(self, matrix: Array) -> Array:
        from scipy.linalg import lapack

        # The matrix is symmetric, and its transpose is in the order that LAPACK needs.
        factor, failed = lapack.dpotrf(self.asarray(matrix).T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]

    @backend_work
    def contingency_sums(self, A: Array, B: Array | None, cell_values: Indices) -> Array:
        B = None if B is None else self.asarray(B)
        return contingency_sums(self.asarray(A), B, cell_values, self.threads, self.settings)

    @backend_work
    def gram(self, rows: Array, formula: Formula | None) -> Gram:
        return CpuGram(self.asarray(rows), formula, self.threads, self.memory_budget, self.settings)

    def map(
        self, job: Callable[..., Result], tasks: Sequence[Task], *shared: Any, description: str
    ) -> Iterator[Result]:
        shared = tuple(to_host(value) for value in shared)
        return self._run_in_parallel(
            lambda backend, task: job(backend, task, *shared), tasks, description
        )

    def _blocks(
        self, job: Callable[[Backend, slice], Result], parts: list[slice], description: str
    ) -> Iterator[Result]:
        with one_blas_thread():
            yield from self._run_in_parallel(job, parts, description)

    def _run_in_parallel(
        self, job: Callable[[Backend, Task], Result], tasks: Sequence[Task], description: str
    ) -> Iterator[Result]:
        """Give each task a single-threaded backend with an equal share of the memory budget."""
        threads = self.threads if len(tasks) > 1 else 1
        task_backend = self
        if threads > 1:
            task_backend = self._with_resources(1, max(1, self.memory_budget // threads))
        return stream(lambda task: job(task_backend, task), tasks, threads, description)

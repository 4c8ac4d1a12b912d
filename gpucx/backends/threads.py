"""Host threads: how many gpucx uses, the pool that runs its tasks, and limits on BLAS's own.

Compiled loops are serial and release the GIL. They get their parallelism from this one pool, which
is safe under joblib, Dask and `fork`.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import copy_context
from functools import cache
from operator import length_hint
from types import SimpleNamespace
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from gpucx.backends.clock import TimeAccount, current_timing, timed_as
from gpucx.progress import track

Task = TypeVar("Task")
Result = TypeVar("Result")

# Multiply-adds in one task: enough to hide the cost of dispatch, few enough for a prompt Ctrl-C.
TASK_WORK = 2**28
_OPENBLAS_CAP = 64  # in NumPy's wheels
_BLAS_VARIABLES = "OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "MKL_NUM_THREADS"

# Only a pool's threads have the attribute `pooled`. They and background threads have `cancelled`.
_worker = threading.local()
# The state of `one_blas_thread`. `holders` counts the blocks that are inside it, in any thread.
_blas = SimpleNamespace(lock=threading.RLock(), holders=0, threads_before=1, limiter=None)


def default_threads() -> int:
    """The cores that this process may use, or fewer if threadpoolctl or OMP_NUM_THREADS says so."""
    cores, libraries = _cores_and_blas()
    with _blas.lock:
        if _blas.holders:
            return _blas.threads_before
        blas_threads = [blas.num_threads or cores for blas in libraries.lib_controllers]
    return allowed_threads(cores, blas_threads, os.environ)


def allowed_threads(cores: int, blas_threads: list[int], environment: Mapping[str, str]) -> int:
    """The thread limit that the user has set, given how many threads each BLAS library has."""

    def limit_from(variable: str) -> int:
        """The variable's first number, or all the cores if that is missing or 0."""
        first = environment.get(variable, "").split(",")[0].strip()
        return int(first) if first.isdecimal() and int(first) else cores

    # A BLAS with fewer threads than its own settings give it was limited by threadpoolctl.
    blas_default = min(cores, _OPENBLAS_CAP, *map(limit_from, _BLAS_VARIABLES))
    limits = [count for count in blas_threads if count < blas_default]
    return min(cores, limit_from("OMP_NUM_THREADS"), *limits)


def parallel(
    job: Callable[[Task], Result], tasks: Sequence[Task], threads: int, description: str
) -> list[Result]:
    """Run `job` on every task. Keep tasks under a second: Ctrl-C waits for those under way."""
    return list(stream(job, tasks, threads, description))


def stream(
    job: Callable[[Task], Result], tasks: Sequence[Task], threads: int, description: str
) -> Iterator[Result]:
    """Yield each task's result in order, with a progress bar, holding only a few at a time."""
    return track(pipelined(job, tasks, threads), len(tasks), description)


def pipelined(
    job: Callable[[Task], Result], tasks: Iterable[Task], threads: int
) -> Iterator[Result]:
    """Yield each task's result in order, with no bar. Tasks may be made while earlier ones run."""
    # A pool's thread must not wait on the pool, so nested calls run where they are.
    serial = threads == 1 or length_hint(tasks, threads) <= 1 or hasattr(_worker, "pooled")
    return _serial(job, tasks) if serial else _pooled(job, tasks, threads)


@contextmanager
def in_background(job: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Run `job` in a thread of its own, and yield a function that waits for its result."""
    cancelled = threading.Event()

    def run() -> Result:
        _worker.cancelled = cancelled
        with timed_as(TimeAccount()):  # it overlaps the caller's work, which is being timed
            return job()

    with ThreadPoolExecutor(1, thread_name_prefix="gpucx") as thread:
        try:
            yield thread.submit(copy_context().run, run).result
        finally:
            cancelled.set()


def built_once(build: Callable[[], Result]) -> Callable[[], Result]:
    """A function that builds a value on first use. Other threads wait for it instead of rebuilding.

    A pool's thread cannot wait, since the build may be waiting for the pool.
    """
    lock = threading.Lock()
    cached = cache(build)

    def get() -> Result:
        with nullcontext() if hasattr(_worker, "pooled") else lock:
            return cached()

    return get


def check_cancelled() -> None:
    """Raise in a pool thread whose result is no longer wanted. Long tasks call this often."""
    if hasattr(_worker, "cancelled") and _worker.cancelled.is_set():
        raise CancelledError


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS on one thread, as small matrices and our own threads want. Calls may overlap."""
    with _blas.lock:
        if not _blas.holders:
            _blas.threads_before = default_threads()
            _blas.limiter = _cores_and_blas()[1].limit(limits=1)
        _blas.holders += 1
    try:
        yield
    finally:
        with _blas.lock:
            _blas.holders -= 1
            if not _blas.holders:
                _blas.limiter.restore_original_limits()


def one_openmp_thread() -> AbstractContextManager:
    """Keep OpenMP on the calling thread. Unlike BLAS's limit, this one is that thread's own."""
    return _openmp().limit(limits=1)


def _serial(job: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
    for task in tasks:
        check_cancelled()
        yield job(task)


def _pooled(job: Callable[[Task], Result], tasks: Iterable[Task], threads: int) -> Iterator[Result]:
    """Run the tasks in a pool, a few ahead of the consumer. If it stops, the rest are cancelled."""
    cancelled = threading.Event()
    pending: deque[Future[Result]] = deque()
    # A background job gets a pool of its own, so that its tasks do not hold up the main job's.
    background = hasattr(_worker, "cancelled")
    timing = current_timing().shared_by(min(threads, length_hint(tasks, threads)))

    def run(task: Task) -> Result:
        _worker.cancelled = cancelled
        _worker.pooled = True
        check_cancelled()
        with timed_as(timing):
            return job(task)

    try:
        for task in tasks:
            check_cancelled()
            pending.append(_pool(threads, background).submit(run, task))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        cancelled.set()


@cache
def _pool(threads: int, background: bool) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="gpucx")


@cache
def _cores_and_blas() -> tuple[int, ThreadpoolController]:
    """The number of usable cores, and a controller of the loaded BLAS libraries."""
    import scipy.linalg  # noqa: F401 (it brings a second BLAS, which must be loaded to be seen)

    return joblib.cpu_count(), ThreadpoolController().select(user_api="blas")


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def _after_fork() -> None:
    # The child inherits the pools and the lock, but none of the threads behind them.
    _pool.cache_clear()
    _blas.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

"""The one owner of host threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from gpucx.progress import track

Task = TypeVar("Task")
Result = TypeVar("Result")

_worker = threading.local()


def default_threads() -> int:
    """The cores that this process may use, or fewer if threadpoolctl or OMP_NUM_THREADS says so."""
    cores, libraries = _host()
    return min([cores, *(library.num_threads or cores for library in libraries.lib_controllers)])


def parallel(
    job: Callable[[Task], Result], tasks: Sequence[Task], threads: int, description: str
) -> list[Result]:
    """Run `job` on every task. Keep tasks under a second: Ctrl-C waits for those under way."""
    return list(stream(job, tasks, threads, description))


def stream(
    job: Callable[[Task], Result], tasks: Sequence[Task], threads: int, description: str
) -> Iterator[Result]:
    """Like `parallel`, but yield results in order as they come, holding only a few at a time."""
    # A pool's thread must not wait on the pool, so nested calls run where they are.
    alone = threads == 1 or len(tasks) <= 1 or hasattr(_worker, "cancelled")
    results = _serial(job, tasks) if alone else _pooled(job, tasks, threads)
    return track(results, len(tasks), description)


def _serial(job: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
    cancelled = getattr(_worker, "cancelled", None)
    for task in tasks:
        if cancelled is not None and cancelled.is_set():
            raise CancelledError
        yield job(task)


def _pooled(job: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> Iterator[Result]:
    cancelled = threading.Event()
    pending: deque[Future[Result]] = deque()

    def run(task: Task) -> Result:
        if cancelled.is_set():
            raise CancelledError
        _worker.cancelled = cancelled
        return job(task)

    try:
        for task in tasks:
            pending.append(_pool(threads).submit(run, task))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        cancelled.set()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="gpucx")


@cache
def _host() -> tuple[int, ThreadpoolController]:
    return joblib.cpu_count(), ThreadpoolController().select(user_api="blas")


if hasattr(os, "register_at_fork"):
    # A forked child inherits the pools but none of their threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)

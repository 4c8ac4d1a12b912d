"""How much of a job's time went to the backend, and so what a faster backend could save.

Only work that a GPU would do counts: the primitives, and the blocks of `Backend.map_blocks`.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Stopwatch:
    """The wall time since it was made, and the backend's part of that."""

    def __init__(self) -> None:
        self._started = perf_counter()
        self._lock = threading.Lock()
        self.backend_seconds = 0.0

    @property
    def seconds(self) -> float:
        return perf_counter() - self._started

    @property
    def host_seconds(self) -> float:
        return max(0.0, self.seconds - self.backend_seconds)

    def add_backend_time(self, seconds: float) -> None:
        with self._lock:
            self.backend_seconds += seconds


class TimeAccount(NamedTuple):
    """The stopwatches that count one thread's time, and how they count it."""

    watches: tuple[Stopwatch, ...] = ()
    weight: float = 1.0  # below 1 in a thread that shares the wall time with others
    on_backend: bool = False

    def shared_by(self, threads: int) -> "TimeAccount":
        return self._replace(weight=self.weight / threads)


_UNTIMED = TimeAccount()
_timing = ContextVar("timing", default=_UNTIMED)


def current_timing() -> TimeAccount:
    return _timing.get()


@contextmanager
def timed_as(timing: TimeAccount) -> Iterator[None]:
    """Count this thread's time under `timing`. A pool's thread takes over its caller's this way."""
    token = _timing.set(timing)
    try:
        yield
    finally:
        _timing.reset(token)


@contextmanager
def stopwatch() -> Iterator[Stopwatch]:
    """Time the work in this block. Stopwatches may nest."""
    watch = Stopwatch()
    timing = _timing.get()
    with timed_as(timing._replace(watches=(*timing.watches, watch))):
        yield watch


@contextmanager
def _counted(on_backend: bool) -> Iterator[None]:
    """Count this block as the backend's time or the host's, whatever the enclosing block is."""
    timing = _timing.get()
    if not timing.watches or timing.on_backend == on_backend:
        yield
        return
    started = perf_counter()
    with timed_as(timing._replace(on_backend=on_backend)):
        yield
    seconds = (perf_counter() - started) * timing.weight
    # A host step is subtracted, because the enclosing backend block will count all of its time.
    for watch in timing.watches:
        watch.add_backend_time(seconds if on_backend else -seconds)


def backend_work(function: Function) -> Function:
    """Mark a function that runs on the device if there is one."""

    @wraps(function)
    def counted(*arguments: Any, **keywords: Any) -> Any:
        with _counted(on_backend=True):
            return function(*arguments, **keywords)

    return counted  # type: ignore[return-value]


@contextmanager
def host_only() -> Iterator[None]:
    """Count all of this block as the host's, whatever it calls: its arrays never leave the host."""
    with _counted(on_backend=False), timed_as(_UNTIMED):
        yield


@contextmanager
def host_work() -> Iterator[None]:
    """Mark a step that stays on the host, inside `backend_work`."""
    with _counted(on_backend=False):
        yield

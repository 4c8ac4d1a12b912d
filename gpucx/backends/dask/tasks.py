"""Running jobs on Dask workers, with large shared values sent to each worker only once."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil, inf
from typing import Any

from gpucx.backends.arrays import batch_slices
from gpucx.backends.choice import BackendLike, run_on
from gpucx.backends.protocol import Backend, Result, Task
from gpucx.errors import import_extra
from gpucx.progress import track


@dataclass(frozen=True)
class DaskSettings:
    """How work is cut into tasks. These numbers change the time, never the answer."""

    tasks_per_worker: int = 4  # at least, so that no worker idles for long at the end
    queued_tasks_per_worker: int = 8  # at most, so that finished results do not pile up
    max_task_work: float = 2e12  # multiply-adds, which bounds what a lost worker costs
    max_result_values: int = 2**24  # of one task
    # A self-join is cut into pairs of blocks from this size. On fewer columns, one tree over all
    # the rows prunes more.
    min_block_join_columns: int = 32
    min_block_join_work: float = 1e10


@dataclass(frozen=True)
class Workers:
    """A cluster's worker threads, and the backend that each computes on."""

    client: Any
    addresses: list[str]  # of the workers, once for each thread
    backend: BackendLike
    settings: DaskSettings

    @property
    def count(self) -> int:
        return len(self.addresses)

    def shards(self, n_items: int, work_per_item: int, max_items: float = inf) -> list[slice]:
        """Enough consecutive slices of the items to keep every worker busy to the end."""
        size = min(
            n_items / (self.settings.tasks_per_worker * self.count),
            self.settings.max_task_work / work_per_item,
            max_items,
        )
        return batch_slices(max(n_items, 1), ceil(size))

    def broadcast(self, prepare: Callable[..., tuple], *values: Any) -> Any:
        """A future for ``prepare(backend, *values)``, which each worker computes once.

        The values travel as a task, which the scheduler can rerun if their holders die. Scattered
        data would be lost with its holders, and Dask's own broadcast waits for ever on a worker
        that has just died.
        """
        config = import_extra("dask.config", "dask")
        with config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return self.client.submit(_identity, _Broadcast(prepare, values), pure=False)

    def map(
        self, job: Callable[..., Result], tasks: Sequence[Task], broadcasts: list, description: str
    ) -> Iterator[Result]:
        """Yield ``job(backend, task, *values of the broadcasts)`` for each task, in order."""
        return track(self._results(job, tasks, broadcasts), len(tasks), description)

    def _results(
        self, job: Callable[..., Result], tasks: Sequence[Task], broadcasts: list
    ) -> Iterator[Result]:
        """Submit the tasks to the workers in turn, keeping only a few ahead of the consumer."""
        pending = deque[Any]()
        for number, task in enumerate(tasks):
            call = _Call(job, task, self.backend)
            future = self.client.submit(
                _run,
                call,
                *broadcasts,
                pure=False,
                priority=-number,  # in order, so that a caller can put the long tasks first
                # Otherwise Dask queues every task on the worker that holds a large broadcast.
                workers=[self.addresses[number % self.count]],
                allow_other_workers=True,
            )
            pending.append(future)
            if len(pending) > self.settings.queued_tasks_per_worker * self.count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def unchanged(backend: Backend, *values: Any) -> tuple:
    """For `Workers.broadcast` of values that need no preparing."""
    return values


class _Broadcast:
    """Host values that each worker prepares, once, for all its tasks.

    What is prepared lives as long as Dask keeps this object, so releasing the future frees both.
    """

    def __init__(self, prepare: Callable[..., tuple], values: tuple) -> None:
        self._prepare = prepare
        self._values = values
        self._prepared: dict[str, tuple] = {}
        self._lock = threading.Lock()

    def prepared_for(self, backend: Backend) -> tuple:
        with self._lock:  # a worker's threads all ask at once
            if backend.name not in self._prepared:
                self._prepared[backend.name] = self._prepare(backend, *self._values)
            return self._prepared[backend.name]

    def __reduce__(self) -> tuple:
        return _Broadcast, (self._prepare, self._values)

    def __sizeof__(self) -> int:
        return sum(getattr(value, "nbytes", 0) for value in self._values)


class _Call:
    """One task. This is a plain class because Dask searches tuples and dataclasses for keys."""

    def __init__(self, job: Callable[..., Any], task: Any, backend: BackendLike) -> None:
        self.job = job
        self.task = task
        self.backend = backend


def _identity(broadcast: _Broadcast) -> _Broadcast:
    return broadcast


def _run(call: _Call, *broadcasts: _Broadcast) -> Any:
    """On a worker, run one task within that worker's memory limit."""
    memory_limit = import_extra("distributed", "dask").get_worker().memory_manager.memory_limit

    def job(backend: Backend) -> Any:
        if memory_limit:
            backend = backend.with_process_memory(memory_limit)
        shared = (value for broadcast in broadcasts for value in broadcast.prepared_for(backend))
        return call.job(backend, call.task, *shared)

    return run_on(call.backend, job, work=inf)

"""The backend that spreads work over a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from types import ModuleType
from typing import Any, Self

import numpy as np

from gpucx.backends.arrays import to_host
from gpucx.backends.choice import BackendLike
from gpucx.backends.clock import backend_work
from gpucx.backends.cpu import CpuBackend
from gpucx.backends.dask.index import DaskIndex
from gpucx.backends.dask.tasks import DaskSettings, Workers, unchanged
from gpucx.backends.duals import Gram
from gpucx.backends.forests import Forest
from gpucx.backends.formulas import Formula
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Backend, Index, Result, Task
from gpucx.backends.rows import Rows
from gpucx.backends.types import Array, Indices
from gpucx.errors import BackendUnavailableError, import_extra


class DaskBackend(Backend):
    """Spread the work over a Dask cluster, with the same answer as one machine.

    Searches are sharded by query rows, symmetric uncertainty by columns, and SVMs by whole
    problems. The rows being searched must fit each worker. Steps that are linear in rows run on
    this machine's CPU.

    Parameters
    ----------
    client : distributed.Client or str
        A client, or the address of a scheduler.
    worker_backend : {"auto", "cpu", "cuda"} or Backend
        What each worker computes on. By default its own GPU if it has one.
    timeout : float
        Seconds to wait for the scheduler, and for its first worker.

    Examples
    --------
    >>> import gpucx
    >>> from distributed import Client
    >>> with Client(n_workers=1, dashboard_address="127.0.0.1:0") as client:
    ...     gpucx.kneighbors([[0], [1], [3]], 1, backend=DaskBackend(client))[1].ravel().tolist()
    [1, 0, 1]
    """

    name = "dask"
    settings = DaskSettings()

    def __init__(
        self, client: Any, *, worker_backend: BackendLike = "auto", timeout: float = 5
    ) -> None:
        self._local = CpuBackend()
        self._worker_backend = worker_backend
        self._timeout = timeout
        self._borrowed = not isinstance(client, str)  # the caller's own client, not ours to close
        if self._borrowed:
            self.client = client
        self._address = client.scheduler.address if self._borrowed else client
        self.client  # noqa: B018 (connect now, so that a wrong address fails here)

    def __repr__(self) -> str:
        return f"DaskBackend({self._address!r})"

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # scikit-learn's clones share the connection

    def __getstate__(self) -> dict[str, Any]:
        # A pickled estimator must load where there is no cluster, so it reconnects on first use.
        state = {**vars(self), "_borrowed": False}
        state.pop("client", None)
        return state

    @cached_property
    def client(self) -> Any:
        distributed = import_extra("distributed", "dask")
        if self._address.startswith("tls://") and not distributed.Security().tls_ca_file:
            raise BackendUnavailableError(
                f"{self._address} needs certificates, and Dask has been given none. Set "
                "distributed.comm.tls.ca-file, .client.cert and .client.key in its configuration, "
                "or pass a Client made with security=."
            )
        try:
            return distributed.Client(self._address, timeout=self._timeout, set_as_default=False)
        except (OSError, ValueError) as error:
            raise BackendUnavailableError(
                f"No Dask scheduler answers at {self._address} ({error}). "
                "Check the address, or start one with: dask scheduler --host 127.0.0.1"
            ) from error

    def close(self) -> None:
        """Disconnect, if this backend made the connection."""
        if not self._borrowed and "client" in vars(self):
            vars(self).pop("client").close()

    @property
    def xp(self) -> ModuleType:
        return np

    @property
    def host(self) -> Backend:
        return self._local

    @property
    def memory_budget(self) -> int:
        return self._local.memory_budget

    @property
    def workers(self) -> int:
        return self._pool().count

    @cached_property
    def on_cpus(self) -> bool:
        """Whether the workers compute on their CPUs, judged by one of them."""
        return next(self.map(_backend_name, [None], description="Asking a worker")) == "cpu"

    def describe(self) -> str:
        return f"{self.workers} worker thread(s) at {self._address}"

    def asarray(self, array: Rows) -> Array:
        return self._local.asarray(array)

    def difference_sums(self, A: Array, B: Array, weights: Array, nominal: int = 0) -> Array:
        return self._local.difference_sums(A, B, weights, nominal)

    def peel_overlap(self, pairs: Array, splits: Indices) -> Indices:
        return self._local.peel_overlap(pairs, splits)

    def forest_scores(self, forest: Forest, rows: Array) -> Array:
        return self._local.forest_scores(forest, rows)

    def inverse_cholesky(self, matrix: Array) -> Array:
        return self._local.inverse_cholesky(matrix)

    def gram(self, rows: Array, formula: Formula | None) -> Gram:
        return self._local.gram(rows, formula)

    @backend_work
    def pairwise(self, A: Array, B: Array | None, formula: Formula) -> Array:
        A = self.asarray(A)
        B = A if B is None else self.asarray(B)
        max_rows = self.settings.max_result_values // len(B)
        shards = self._pool().shards(len(A), B.size, max_rows)
        tasks = [A[shard] for shard in shards]
        blocks = self.map(_pairwise, tasks, B, formula, description="Pairwise")
        return _fill(np.empty((len(A), len(B)), A.dtype), shards, blocks)

    def index(self, rows: Rows, metric: Metric) -> Index:
        rows = self.asarray(rows)
        return DaskIndex(self._pool, rows, metric, self._local, lambda: self.on_cpus)

    @backend_work
    def contingency_sums(self, A: Array, B: Array | None, cell_values: Indices) -> Array:
        A = self.asarray(A)
        B = A if B is None else self.asarray(B)
        max_columns = self.settings.max_result_values // B.shape[1]
        shards = self._pool().shards(A.shape[1], B.size, max_columns)
        tasks = [A[:, shard] for shard in shards]
        blocks = self.map(_contingency, tasks, B, cell_values, description="Counting pairs")
        return _fill(np.empty((A.shape[1], B.shape[1]), np.int64), shards, blocks)

    def map(
        self, job: Callable[..., Result], tasks: Sequence[Task], *shared: Any, description: str
    ) -> Iterator[Result]:
        pool = self._pool()
        broadcast = pool.broadcast(_upload, *(to_host(value) for value in shared))
        results = pool.map(job, tasks, [broadcast], description)
        timed_next = backend_work(next)  # the wait for a result counts as the backend's time
        return (timed_next(results) for _ in range(len(tasks)))

    def _blocks(
        self, job: Callable[[Backend, slice], Result], blocks: list[slice], description: str
    ) -> Iterator[Result]:
        return self._local._blocks(job, blocks, description)

    def map_on_host(
        self, job: Callable[..., Result], tasks: Sequence[Task], *shared: Any, description: str
    ) -> Iterator[Result]:
        pool = self._pool()
        broadcast = pool.broadcast(unchanged, *shared)
        return pool.map(partial(_without_backend, job), tasks, [broadcast], description)

    def _pool(self) -> Workers:
        """The workers as they are now, since they may come and go."""
        while not (threads := self.client.nthreads()):
            try:
                self.client.wait_for_workers(1, timeout=self._timeout)
            except TimeoutError as error:
                raise BackendUnavailableError(
                    f"The Dask scheduler at {self._address} has no workers. "
                    f"To start one here: dask worker --host 127.0.0.1 {self._address}"
                ) from error
        # Each worker gets a first task before any gets a second.
        turns = range(max(threads.values()))
        addresses = [address for turn in turns for address in threads if turn < threads[address]]
        return Workers(self.client, addresses, self._worker_backend, self.settings)


def _fill(result: np.ndarray, shards: list[slice], blocks: Iterator[np.ndarray]) -> np.ndarray:
    for shard, block in zip(shards, blocks, strict=True):
        result[shard] = block
    return result


# What follows runs on the workers.


def _upload(backend: Backend, *values: Any) -> tuple:
    return tuple(backend.asarray(v) if isinstance(v, np.ndarray) else v for v in values)


def _without_backend(job: Callable[..., Result], backend: Backend, *arguments: Any) -> Result:
    return job(*arguments)


def _backend_name(backend: Backend, _: None) -> str:
    return backend.name


def _pairwise(backend: Backend, A: Array, B: Array, formula: Formula) -> np.ndarray:
    return to_host(backend.pairwise(A, B, formula))


def _contingency(backend: Backend, A: Array, B: Array, cell_values: Array) -> np.ndarray:
    return to_host(backend.contingency_sums(np.ascontiguousarray(A), B, to_host(cell_values)))

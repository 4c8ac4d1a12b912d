"""The Dask backend: rows go to every worker once, and queries are shared out among them."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations
from math import ceil, inf, sqrt
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np

from gpucx.backends.arrays import offsets_of, spans, to_host
from gpucx.backends.choice import BackendLike, run_on
from gpucx.backends.clock import backend_work
from gpucx.backends.cpu import CpuBackend
from gpucx.backends.forests import Forest
from gpucx.backends.formulas import Formula
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import (
    Array,
    Backend,
    Floats,
    Gram,
    Graph,
    GroupMask,
    Index,
    Indices,
    Neighbors,
    Queries,
    Result,
    Task,
)
from gpucx.backends.rows import Rows
from gpucx.errors import BackendUnavailableError, import_extra
from gpucx.progress import track

_SHARD_WORK = 2e12  # multiply-adds: the most that a lost worker costs
_JOIN_COLUMNS, _JOIN_WORK = 32, 1e10  # on fewer columns, a tree over all the rows prunes more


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

    def __init__(
        self, client: Any, *, worker_backend: BackendLike = "auto", timeout: float = 5
    ) -> None:
        self._local = CpuBackend()
        self._worker_backend, self._timeout = worker_backend, timeout
        self._borrowed = not isinstance(client, str)
        if self._borrowed:
            self.client, client = client, client.scheduler.address
        self._address = client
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
        if not (threads := self.client.nthreads()):
            try:
                self.client.wait_for_workers(1, timeout=self._timeout)
            except TimeoutError as error:
                raise BackendUnavailableError(
                    f"The Dask scheduler at {self._address} has no workers. "
                    f"To start one here: dask worker --host 127.0.0.1 {self._address}"
                ) from error
        return max(1, sum(threads.values()))

    @cached_property
    def on_cpus(self) -> bool:
        """Whether the workers compute on their CPUs, judged by one of them."""
        return next(self.map(_name, [None], description="Asking a worker")) == "cpu"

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
        parts = self.shards(len(A), B.size, most=2**24 // len(B))
        blocks = self.map(_pairwise, [A[p] for p in parts], B, formula, description="Pairwise")
        return _assemble(np.empty((len(A), len(B)), A.dtype), parts, blocks)

    def index(self, rows: Rows, metric: Metric) -> Index:
        return _DaskIndex(self, self.asarray(rows), metric)

    @backend_work
    def contingency_sums(self, A: Array, B: Array | None, cell_values: Indices) -> Array:
        A = self.asarray(A)
        B = A if B is None else self.asarray(B)
        parts = self.shards(A.shape[1], B.size, most=2**24 // B.shape[1])
        columns = [A[:, part] for part in parts]
        blocks = self.map(_contingency, columns, B, cell_values, description="Counting pairs")
        return _assemble(np.empty((A.shape[1], B.shape[1]), np.int64), parts, blocks)

    def map(
        self, job: Callable[..., Result], tasks: Sequence[Task], *shared: Any, description: str
    ) -> Iterator[Result]:
        broadcast = self.send(_on_device, *(to_host(value) for value in shared))
        results = self.submit(job, tasks, [broadcast], description)
        return (backend_work(next)(results) for _ in range(len(tasks)))

    def _blocks(
        self, job: Callable[[Backend, slice], Result], parts: list[slice], description: str
    ) -> Iterator[Result]:
        return self._local._blocks(job, parts, description)

    def map_on_host(
        self, job: Callable[..., Result], tasks: Sequence[Task], *shared: Any, description: str
    ) -> Iterator[Result]:
        broadcast = self.send(_as_sent, *shared)
        return self.submit(partial(_without_backend, job), tasks, [broadcast], description)

    def shards(self, count: int, work_each: int, most: float = inf) -> list[slice]:
        """Enough runs of `count` items to keep every worker busy to the end."""
        size = min(count / (4 * self.workers), _SHARD_WORK / work_each, most)
        return spans(max(count, 1), ceil(size))

    def send(self, build: Callable[..., tuple], *values: Any) -> Any:
        """A future for a `_Broadcast`, which Dask copies once to each worker that needs it.

        It travels as a task, which the scheduler can rerun if its holders die. Scattered data
        would be lost with them, and a broadcast waits for ever on a worker that has just died.
        """
        config = import_extra("dask.config", "dask")
        with config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return self.client.submit(_identity, _Broadcast(build, values), pure=False)

    def submit(
        self, job: Callable[..., Result], tasks: Sequence[Task], broadcasts: list, description: str
    ) -> Iterator[Result]:
        """Yield ``job(backend, task, *contents of the broadcasts)``, in order."""
        return track(self._results(job, tasks, broadcasts), len(tasks), description)

    def _results(
        self, job: Callable[..., Result], tasks: Sequence[Task], broadcasts: list
    ) -> Iterator[Result]:
        # Tasks start in order, so that a caller can put the long ones first.
        window, pending = 8 * self.workers, deque[Any]()
        for place, task in enumerate(tasks):
            call = _Call(job, task, self._worker_backend)
            pending.append(self.client.submit(_run, call, *broadcasts, pure=False, priority=-place))
            if len(pending) > window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class _Broadcast:
    """Host values that each worker turns, once, into what its tasks share.

    The result lives as long as Dask keeps the broadcast, so releasing the future frees both.
    """

    def __init__(self, build: Callable[..., tuple], values: tuple) -> None:
        self._build, self._values = build, values
        self._built: dict[str, tuple] = {}
        self._lock = threading.Lock()

    def open(self, backend: Backend) -> tuple:
        with self._lock:  # a worker's threads all ask at once
            if backend.name not in self._built:
                self._built[backend.name] = self._build(backend, *self._values)
            return self._built[backend.name]

    def __reduce__(self) -> tuple:
        return _Broadcast, (self._build, self._values)

    def __sizeof__(self) -> int:
        return sum(getattr(value, "nbytes", 0) for value in self._values)


class _Call:
    """One task. A plain class, because Dask searches tuples and dataclasses for keys."""

    def __init__(self, job: Callable[..., Any], task: Any, choice: BackendLike) -> None:
        self.job, self.task, self.choice = job, task, choice


class _DaskIndex(Index):
    def __init__(self, backend: DaskBackend, rows: Floats, metric: Metric) -> None:
        self._backend, self._shape, self._size = backend, rows.shape, rows.size
        self._rows = backend.send(_indexed, rows, metric)

    @backend_work
    def nearest(self, queries: Queries, k: int, limits: Floats | None = None) -> Neighbors:
        count, columns = self._shape
        plain = queries.mask is None and limits is None and queries.is_self_join(count)
        large = columns >= _JOIN_COLUMNS and count * self._size >= _JOIN_WORK
        if plain and large and self._backend.on_cpus:
            return self._self_join(k)
        found = self._search("nearest", queries, {"limits": limits}, k=k)
        return Neighbors(*map(np.concatenate, zip(*found, strict=True)))

    @backend_work
    def count_within(
        self, queries: Queries, radii: Floats, row_radii: Floats | None = None
    ) -> Indices:
        counts = self._search("count_within", queries, {"radii": radii}, row_radii=row_radii)
        return np.concatenate(counts)

    @backend_work
    def list_within(self, queries: Queries, radii: Floats) -> tuple[Indices, Indices]:
        offsets, rows = zip(*self._search("list_within", queries, {"radii": radii}), strict=True)
        return offsets_of(np.concatenate([np.diff(own) for own in offsets])), np.concatenate(rows)

    @backend_work
    def proximity_edges(self, members: Indices, graph: Graph) -> Indices:
        members = np.sort(members)
        tasks = [(members[part], graph) for part in self._backend.shards(len(members), self._size)]
        return np.concatenate(list(self._backend.submit(_edges, tasks, [self._rows], "Graph")))

    def _self_join(self, k: int) -> Neighbors:
        """Blocks of rows meet in pairs, and a CPU computes each sum once for both of its ends."""
        count, columns = self._shape
        size = min(count / (4 * ceil(sqrt(self._backend.workers / 2))), sqrt(_SHARD_WORK / columns))
        blocks = spans(count, ceil(size))
        tasks = [(own, k) for own in (*combinations(blocks, 2), *zip(blocks, strict=True))]
        best = Neighbors(np.full((count, k), np.inf), np.full((count, k), -1))
        results = self._backend.submit(_join, tasks, [self._rows], "Searching")
        for (own, _), found in zip(tasks, results, strict=True):
            rows = np.r_[own]
            sums, indices = (np.hstack([a[rows], b]) for a, b in zip(best, found, strict=True))
            order = np.arange(len(rows))[:, None], np.lexsort((indices, sums))[:, :k]
            best.sums[rows], best.indices[rows] = sums[order], indices[order]
        return best

    def _search(self, method: str, queries: Queries, each: dict[str, Any], **common: Any) -> list:
        """Whatever is as long as the rows travels once, not with every shard."""
        row_groups = None
        if queries.points is not None:
            queries = replace(queries, points=self._backend.asarray(queries.points))
        if (mask := queries.mask) is not None:
            queries, row_groups = (
                replace(queries, mask=replace(mask, rows=mask.rows[:0])),
                mask.rows,
            )
        tasks = [
            (queries[part], {name: None if v is None else v[part] for name, v in each.items()})
            for part in self._backend.shards(len(queries), self._size)
        ]
        broadcasts = [self._rows, self._backend.send(_as_sent, method, row_groups, common)]
        return list(self._backend.submit(_search, tasks, broadcasts, "Searching"))


def _assemble(result: np.ndarray, parts: list[slice], blocks: Iterator[np.ndarray]) -> np.ndarray:
    for part, block in zip(parts, blocks, strict=True):
        result[part] = block
    return result


# What follows runs on the workers.


class _Indexed(NamedTuple):
    search: Index
    rows: Floats
    metric: Metric


def _identity(broadcast: _Broadcast) -> _Broadcast:
    return broadcast


def _run(call: _Call, *broadcasts: _Broadcast) -> Any:
    limit = import_extra("distributed", "dask").get_worker().memory_manager.memory_limit

    def job(backend: Backend) -> Any:
        backend = backend.within(limit) if limit else backend
        contents = (value for broadcast in broadcasts for value in broadcast.open(backend))
        return call.job(backend, call.task, *contents)

    return run_on(call.choice, job, work=inf)


def _on_device(backend: Backend, *values: Any) -> tuple:
    return tuple(backend.asarray(v) if isinstance(v, np.ndarray) else v for v in values)


def _as_sent(backend: Backend, *values: Any) -> tuple:
    return values


def _without_backend(job: Callable[..., Result], backend: Backend, *arguments: Any) -> Result:
    return job(*arguments)


def _indexed(backend: Backend, rows: Floats, metric: Metric) -> tuple[_Indexed]:
    return (_Indexed(backend.index(rows, metric), rows, metric),)


def _name(backend: Backend, _: None) -> str:
    return backend.name


def _join(backend: Backend, task: tuple, table: _Indexed) -> Neighbors:
    """The nearest rows within one block, or across two."""
    blocks, k = task
    chosen = np.r_[blocks]
    side = (chosen >= blocks[0].stop).astype(np.int64)
    mask = GroupMask(side, side, same=False) if len(blocks) > 1 else None
    sums, found = backend.index(table.rows[chosen], table.metric).nearest(
        Queries(np.arange(len(side)), mask=mask), k
    )
    return Neighbors(sums, np.where(found < 0, -1, chosen[found]))


def _pairwise(backend: Backend, A: Array, B: Array, formula: Formula) -> np.ndarray:
    return to_host(backend.pairwise(A, B, formula))


def _contingency(backend: Backend, A: Array, B: Array, cell_values: Array) -> np.ndarray:
    return to_host(backend.contingency_sums(np.ascontiguousarray(A), B, to_host(cell_values)))


def _edges(backend: Backend, task: tuple[Indices, Graph], table: _Indexed) -> Indices:
    return table.search.proximity_edges(*task)


def _search(
    backend: Backend, task: tuple, table: _Indexed, method: str, row_groups: Indices, common: dict
) -> Any:
    queries, each = task
    if queries.mask is not None:
        queries = replace(queries, mask=replace(queries.mask, rows=row_groups))
    return getattr(table.search, method)(queries, **each, **common)

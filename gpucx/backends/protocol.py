"""The primitives that every method is written on, and that every backend supplies.

Primitives do not check their arguments, as the public functions have. Row matrices are C-contiguous
and finite, and may live on the host or on the backend's device. Everything else goes in and comes
out as a host array, except where a docstring says "on the device". A *resident* array is on the
device if it leaves room to work there, and else on the host, where `asarray` uploads it by blocks.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from gpucx.backends.clock import backend_work
from gpucx.backends.duals import Gram
from gpucx.backends.forests import Forest
from gpucx.backends.formulas import Formula
from gpucx.backends.metrics import Metric
from gpucx.backends.rows import LazyRows, Rows
from gpucx.backends.threads import default_threads, one_blas_thread, stream
from gpucx.backends.types import Array, Floats, Indices
from gpucx.errors import MemoryBudgetError

Graph: TypeAlias = Literal["relative", "gabriel"]

Task = TypeVar("Task")
Result = TypeVar("Result")
BlockJob: TypeAlias = Callable[["Backend", slice], Result]

_MAX_ARRAYS_PER_BLOCK = 32  # that a job of `map_blocks` may hold at once


@dataclass(frozen=True)
class GroupMask:
    """Restricts each query to the rows of its own group if `same`, or else of other groups."""

    rows: Indices  # (n,) non-negative group of each indexed row
    queries: Indices  # (q,)
    same: bool


@dataclass(frozen=True)
class Queries:
    """What to search for: `members` of the index, which never find themselves, or new `points`."""

    members: Indices | None = None  # (q,)
    points: Rows | None = None  # (q, d) float64
    mask: GroupMask | None = None

    def __len__(self) -> int:
        return len(self.points if self.members is None else self.members)  # type: ignore[arg-type]

    def __getitem__(self, part: slice | Indices) -> "Queries":
        mask = self.mask
        return Queries(
            None if self.members is None else self.members[part],
            None if self.points is None else self.points[part],
            None if mask is None else GroupMask(mask.rows, mask.queries[part], mask.same),
        )

    def is_self_join(self, n_rows: int) -> bool:
        """Whether these are all the rows, in order, so that a distance serves both of its rows."""
        if self.members is None or not np.array_equal(self.members, np.arange(n_rows)):
            return False
        return self.mask is None or np.array_equal(self.mask.rows, self.mask.queries)


class Neighbors(NamedTuple):
    """Each query's neighbours in (sum, index) order, padded with (inf, -1) if it has too few.

    A *sum* is the total of the columns' terms: the distance before any square root.
    """

    sums: Floats  # (q, k)
    indices: Indices  # (q, k)


class Index(ABC):
    """Rows made ready for exact searches under a `Metric`.

    The *length* between two rows is their Manhattan distance, or else their Euclidean one.
    """

    @abstractmethod
    def nearest(self, queries: Queries, k: int, limits: Floats | None = None) -> Neighbors:
        """The k nearest rows to each query, among those whose sum is at most its limit, (q,)."""

    def nearest_resident(self, queries: Queries, k: int) -> Neighbors:
        """The k nearest rows, left on the device if they fit, for further work there."""
        return self.nearest(queries, k)

    @abstractmethod
    def count_within(
        self, queries: Queries, radii: Floats, row_radii: Floats | None = None
    ) -> Indices:
        """How many rows j have ``length(i, j) < radii[i] + row_radii[j]``, for each query i.

        Either radius may be negative.
        """

    @abstractmethod
    def list_within(self, queries: Queries, radii: Floats) -> tuple[Indices, Indices]:
        """Offsets (q + 1,) into each query's ascending rows with ``length(i, j) < radii[i]``."""

    @abstractmethod
    def proximity_edges(self, members: Indices, graph: Graph) -> Indices:
        """The edges (i, j) with i in `members` and i < j that no third row blocks, sorted, (e, 2).

        With s the squared length, row l blocks a relative-neighbourhood edge if
        ``max(s_il, s_jl) < s_ij``, and a Gabriel edge if ``s_il + s_jl < s_ij``.
        """


class Backend(ABC):
    """An array namespace and the primitives that do the heavy work."""

    name: str
    cache_bytes: int = 2**18  # a good size for each block of a chain of `xp` operations
    block_bytes: int = 2**20  # the same for `map_blocks`, where threads also contend for the GIL
    indexes_on_host: bool = False  # if so, a fitted estimator may keep its index
    min_float32_rows: int = 4000  # from this many, an SVM gains from kernel values in float32
    memory_error: type[MemoryBudgetError] = MemoryBudgetError

    @property
    @abstractmethod
    def xp(self) -> ModuleType:
        """NumPy or CuPy. Multiply with ``xp.matmul``: the GPU emulator cannot intercept ``@``."""

    @property
    @abstractmethod
    def memory_budget(self) -> int:
        """Bytes that one call may use for its working arrays and its result."""

    @property
    @abstractmethod
    def host(self) -> "Backend":
        """The backend of this machine's own processor and memory."""

    @property
    def threads(self) -> int:
        """How many threads a method's own host loops may use."""
        return default_threads()

    @property
    def workers(self) -> int:
        """How many separate machines, processes or devices `map` spreads over."""
        return 1

    def with_process_memory(self, memory: int) -> "Backend":
        """This backend, in a process that may use only that many bytes of the host's memory."""
        return self

    def with_host_budget(self, budget: int) -> "Backend":
        """This backend, storing no more than that many bytes on the host to save time."""
        return self

    def require_memory(self, n_bytes: float, what: str, advice: str) -> None:
        """Refuse at once a job that must hold that many bytes, if they exceed the budget."""
        if n_bytes > self.memory_budget:
            raise self.memory_error(
                f"{what} needs {n_bytes / 1e6:,.1f} MB, but the {self.name} backend's memory "
                f"budget is {self.memory_budget / 1e6:,.1f} MB. {advice}"
            )

    @abstractmethod
    def describe(self) -> str:
        """The hardware, in a few words."""

    def features(self) -> dict[str, str]:
        """Optional parts of the hardware, such as tensor cores, and whether each is in use."""
        return {}

    @abstractmethod
    def asarray(self, array: Rows) -> Array:
        """`array` on the device, C-contiguous, copied or computed only if need be."""

    def resident(self, array: Array) -> Array:
        """`array` on the device if it leaves room to work there, and else on the host."""
        return self.asarray(array)

    def for_whole_array(self, size: int, pieces: int = 1) -> "Backend":
        """The backend that should hold an array of `size` bytes, to work on its pieces in turn.

        That is this one, or else its host if the array does not fit or the pieces are too small.
        """
        return self

    def materialize(self, rows: LazyRows, *, for_host: bool = False) -> Array:
        """All the rows: on the device or, a block at a time, in a host array."""
        result = (np if for_host else self.xp).empty(rows.shape)

        def compute(backend: Backend, block: slice) -> None:
            result[block] = (self.host if for_host else backend).asarray(rows[block])

        self.map_blocks(compute, len(rows), 8 * rows.shape[1], "Scaling rows")
        return result

    def active(self) -> AbstractContextManager[None]:
        """The context that a job runs in: its device is current, its errors are gpucx's own."""
        return nullcontext()

    def synchronize(self) -> None:  # noqa: B027 (only a GPU queues work)
        """Wait until all queued work is done."""

    def release_memory(self) -> int:
        """Hand back cached device memory; return how many bytes were held, which is their peak."""
        return 0

    @abstractmethod
    def pairwise(self, A: Array, B: Array | None, formula: Formula) -> Array:
        """The formula for every row of A (a, d) with every row of B (b, d), on the device.

        A and B share a dtype, float32 or float64, which is the result's. ``B=None`` means A, and
        gives an exactly symmetric result. Equal rows are exactly 0 apart, and float64 Manhattan
        distances are exactly those of `Index`.
        """

    @abstractmethod
    def difference_sums(self, A: Array, B: Array, weights: Array, nominal: int = 0) -> Array:
        """For each column f, the sum of ``weights[i, j] * |A[i, f] - B[j, f]|``, on the device.

        A (a, d), B (b, d) and `weights` (a, b) are float64. In the last `nominal` columns, any
        difference counts 1.
        """

    @abstractmethod
    def index(self, rows: Rows, metric: Metric) -> Index:
        """Prepare float64 rows (n, d) for searching."""

    @abstractmethod
    def peel_overlap(self, pairs: Array, splits: Indices) -> Indices:
        """How many rows are left in each of p pairs of classes, once no feature can peel any off.

        `pairs` is float64 (p, d, m), with the first class's `splits` rows first. In turn, the
        unused feature with most rows outside the range that both classes share, or the first such,
        removes those rows. That stops when either class has none left.
        """

    @abstractmethod
    def forest_scores(self, forest: Forest, rows: Array) -> Array:
        """The scores (n, K) of float64 rows, on the device. Trees are added in order."""

    @abstractmethod
    def inverse_cholesky(self, matrix: Array) -> Array:
        """The lower triangular R with ``R'R = inverse(matrix)``, on the device.

        It may overwrite the matrix. Raises `numpy.linalg.LinAlgError` unless that is positive
        definite.
        """

    @abstractmethod
    def contingency_sums(self, A: Array, B: Array | None, cell_values: Indices) -> Array:
        """For each column of A (n, a) with each of B (n, b): ``sum(cell_values[counts])``.

        `counts` is the pair's contingency table. Codes are uint8 or int32, from 0 to below
        ``max(n, 256)``; ``B=None`` means A. `cell_values` is (n + 1,) with 0 first. The result is
        int64 (a, b), on the device, so the order of summation cannot matter.
        """

    @abstractmethod
    def gram(self, rows: Array, formula: Formula | None) -> Gram:
        """The kernel over rows (n, d), a GRPF or the dot product, in their precision.

        With ``formula=None``, `rows` is the (n, n) float64 kernel matrix itself.
        """

    @abstractmethod
    def map(
        self, job: Callable[..., Result], tasks: Sequence[Task], *shared: Any, description: str
    ) -> Iterator[Result]:
        """Yield ``job(backend, task, *shared)`` for each task, in order, with a progress bar.

        Tasks may run side by side, each on a backend with a share of this one's threads and
        budget, or on other machines: `job` is a module-level function that returns host values.
        `shared` reaches each worker once, with its NumPy arrays moved to that worker's device.
        """

    @backend_work
    def map_blocks(
        self, job: BlockJob[Result], rows: int | slice, row_bytes: int, description: str
    ) -> list[Result]:
        """``job(backend, block)`` for consecutive blocks of so many rows, or of a slice, in order.

        This is how array code covers a table: one block after another on a GPU, and side by side on
        a CPU's threads. `row_bytes` is a row's size in the job's largest array. The job must work
        with `xp` arrays, since its time counts as the backend's.
        """
        return list(self._blocks(job, self.block_slices(rows, row_bytes), description))

    @backend_work
    def sum_blocks(
        self, job: BlockJob[Array], rows: int | slice, row_bytes: int, description: str
    ) -> Array:
        """The sum of what `map_blocks` would return, without holding it all."""
        return sum(self._blocks(job, self.block_slices(rows, row_bytes), description))

    def block_slices(self, rows: int | slice, row_bytes: int) -> list[slice]:
        """How `map_blocks` cuts the rows."""
        block_bytes = min(self.block_bytes, self.memory_budget // _MAX_ARRAYS_PER_BLOCK)
        size = max(1, block_bytes // max(1, row_bytes))
        first, stop = (rows.start, rows.stop) if isinstance(rows, slice) else (0, rows)
        return [slice(start, min(start + size, stop)) for start in range(first, stop, size)]

    @abstractmethod
    def _blocks(
        self, job: BlockJob[Result], blocks: list[slice], description: str
    ) -> Iterator[Result]:
        """Yield the job's result for each block."""

    def map_on_host(
        self, job: Callable[..., Result], tasks: Sequence[Task], *shared: Any, description: str
    ) -> Iterator[Result]:
        """Yield ``job(task, *shared)`` for each task, in order, using every core but no device."""
        threads = self.threads
        with one_blas_thread() if len(tasks) >= threads else nullcontext():
            yield from stream(lambda task: job(task, *shared), tasks, threads, description)

    def start_on_host(
        self, job: Callable[[], Result]
    ) -> AbstractContextManager[Callable[[], Result]]:
        """A function that returns the result of a `job` for the host.

        If this backend leaves the host idle, as a GPU does, the job starts at once in a thread.
        Otherwise it runs when the function is called.
        """
        return nullcontext(job)

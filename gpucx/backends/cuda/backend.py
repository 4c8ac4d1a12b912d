"""`CudaBackend`, which passes each primitive of `Backend` to the module that implements it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from numbers import Integral
from types import ModuleType
from typing import Any

import numpy as np

from gpucx.backends.arrays import check_budget, on_device
from gpucx.backends.clock import backend_work
from gpucx.backends.cpu import CpuBackend
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.cholesky import inverse_cholesky
from gpucx.backends.cuda.contingency import contingency_sums
from gpucx.backends.cuda.differences import difference_sums
from gpucx.backends.cuda.forests import forest_scores
from gpucx.backends.cuda.gram import CudaGram
from gpucx.backends.cuda.index import CudaIndex
from gpucx.backends.cuda.pairwise import pairwise
from gpucx.backends.cuda.peeling import peel_overlap
from gpucx.backends.cuda.probe import probe
from gpucx.backends.cuda.rounds import MAX_WORKING_SET
from gpucx.backends.cuda.settings import DEFAULT_SETTINGS, CudaSettings
from gpucx.backends.cuda.tensor import TESTED_WIDTHS, tensor_core_problem
from gpucx.backends.duals import Gram
from gpucx.backends.forests import Forest
from gpucx.backends.formulas import Formula
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Backend, Index, Result, Task
from gpucx.backends.rows import LazyRows, Rows
from gpucx.backends.threads import in_background
from gpucx.backends.types import Array, Indices
from gpucx.errors import DeviceMemoryError
from gpucx.progress import track


class CudaBackend(Backend):
    """Run on an NVIDIA GPU, through CuPy, on the calling thread's current stream.

    Parameters
    ----------
    device : int, optional
        The GPU's number. By default, whichever is CuPy's current device when a job starts.
    memory_budget : int, optional
        Bytes that one call may use. By default, four fifths of what is free when it starts.

    Raises
    ------
    BackendUnavailableError
        If the device cannot run a small kernel and a small matrix product. The message says
        why, and how to fix it.

    Examples
    --------
    >>> import gpucx
    >>> try:
    ...     backend = gpucx.backends.CudaBackend(memory_budget=2e9)
    ... except gpucx.BackendUnavailableError:
    ...     backend = "cpu"
    >>> gpucx.kneighbors([[0], [1], [3]], 1, backend=backend)[1].ravel().tolist()
    [1, 0, 1]
    """

    name = "cuda"
    cache_bytes = block_bytes = 2**27  # enough to hide the cost of a launch
    min_float32_rows = MAX_WORKING_SET + 1  # a smaller SVM spends its time in SMO, which is float64
    memory_error = DeviceMemoryError
    settings: CudaSettings = DEFAULT_SETTINGS

    # No CuPy object is stored, so that a backend can be pickled, and loaded where there is no GPU.
    def __init__(self, device: int | None = None, memory_budget: float | None = None) -> None:
        if device is not None and not (isinstance(device, Integral) and device >= 0):
            raise ValueError(f"device must be a GPU's number, from 0, not {device!r}.")
        self._device = None if device is None else int(device)
        self._memory_budget = check_budget(memory_budget)
        probe(self._device)

    def __repr__(self) -> str:
        return f"CudaBackend(device={self._device}, memory_budget={self._memory_budget})"

    @property
    def card(self) -> Card:
        """The GPU to work on now, with this backend's budget and settings."""
        return replace(
            probe(self._device), memory_limit=self._memory_budget, settings=self.settings
        )

    @property
    def xp(self) -> ModuleType:
        return self.card.xp

    @property
    def host(self) -> Backend:
        return CpuBackend()

    @property
    def memory_budget(self) -> int:
        return self.card.budget

    def describe(self) -> str:
        card = self.card
        _, memory = card.xp.cuda.Device(card.number).mem_info  # free and total bytes
        return f"{card.name}, {memory / 1e9:.0f} GB, {card.multiprocessors} multiprocessors"

    def features(self) -> dict[str, str]:
        with self.active():
            for n_columns in TESTED_WIDTHS:
                if problem := tensor_core_problem(self.card, n_columns):
                    return {"tensor cores": f"off, because {problem}"}
        return {"tensor cores": "passed their test"}

    def active(self) -> AbstractContextManager[None]:
        return self.card.active()

    def synchronize(self) -> None:
        self.xp.cuda.Device(self.card.number).synchronize()

    def release_memory(self) -> int:
        """Return CuPy's cached memory to the driver. Returns the bytes that its pool held."""
        with self.active():
            pool = self.xp.get_default_memory_pool()
            held_bytes = pool.total_bytes()
            pool.free_all_blocks()
        return held_bytes

    def asarray(self, array: Rows) -> Array:
        with self.active():
            if isinstance(array, LazyRows):
                return self.materialize(array)
            return self.card.upload(array)

    def resident(self, array: Array) -> Array:
        return self.card.resident(array)

    def for_whole_array(self, size: int, pieces: int = 1) -> Backend:
        """This backend, or the CPU if `size` bytes do not fit, or make too many small pieces."""
        max_pieces = max(self.settings.max_small_pieces, size / self.settings.min_piece_bytes)
        return self if self.card.has_room_for(size) and pieces <= max_pieces else self.host

    @backend_work
    def pairwise(self, A: Array, B: Array | None, formula: Formula) -> Array:
        card = self.card
        return card.run_with_budget(pairwise, card, A, B, formula)

    @backend_work
    def difference_sums(self, A: Array, B: Array, weights: Array, nominal: int = 0) -> Array:
        with self.active():
            return difference_sums(self.card, A, B, weights, nominal)

    @backend_work
    def index(self, rows: Rows, metric: Metric) -> Index:
        card = self.card
        if isinstance(rows, LazyRows) and card.has_room_for(rows.nbytes):
            with suppress(DeviceMemoryError):  # if they do not fit, they are computed in blocks
                rows = self.asarray(rows)
        return CudaIndex(card, rows, metric)

    @backend_work
    def peel_overlap(self, pairs: Array, splits: Indices) -> Indices:
        with self.active():
            return peel_overlap(self.card, pairs, splits)

    @backend_work
    def forest_scores(self, forest: Forest, rows: Array) -> Array:
        with self.active():
            return forest_scores(self.card, forest, rows)

    @backend_work
    def inverse_cholesky(self, matrix: Array) -> Array:
        with self.active():
            return inverse_cholesky(self.card, matrix)

    @backend_work
    def contingency_sums(self, A: Array, B: Array | None, cell_values: Indices) -> Array:
        card = self.card
        B = None if B is None else card.resident(B)
        return card.run_with_budget(contingency_sums, card, card.resident(A), B, cell_values)

    @backend_work
    def gram(self, rows: Array, formula: Formula | None) -> Gram:
        card = self.card
        with card.active():
            return CudaGram(card, rows, formula)

    def start_on_host(
        self, job: Callable[[], Result]
    ) -> AbstractContextManager[Callable[[], Result]]:
        """Run a job for the CPU in a background thread, while the GPU works on."""

        def on_this_device() -> Result:
            with self.active():  # the job may need to download its input
                return job()

        return in_background(on_this_device)

    def map(
        self, job: Callable[..., Result], tasks: Sequence[Task], *shared: Any, description: str
    ) -> Iterator[Result]:
        shared = tuple(
            self.asarray(value) if isinstance(value, np.ndarray) or on_device(value) else value
            for value in shared
        )
        for task in track(tasks, len(tasks), description):
            with self.active():
                result = job(self, task, *shared)
            yield result

    def _blocks(
        self, job: Callable[[Backend, slice], Result], parts: list[slice], description: str
    ) -> Iterator[Result]:
        for result in self.map(job, parts, description=description):
            self.card.wait()
            yield result

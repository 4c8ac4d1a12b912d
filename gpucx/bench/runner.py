"""Timing each case at increasing numbers of rows, on each backend, within a time budget."""

import platform
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from importlib.metadata import distributions
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from gpucx import progress
from gpucx.backends import Backend, CpuBackend, CudaBackend
from gpucx.backends.arrays import to_host
from gpucx.backends.clock import backend_work, stopwatch
from gpucx.backends.types import Array, Floats, Indices
from gpucx.bench.cases import CASES, synthetic
from gpucx.data.sampling import stratified_sample
from gpucx.data.validation import check_count, check_option, encode_labels
from gpucx.errors import BackendUnavailableError, MemoryBudgetError

_DEFAULT_SIZES = tuple(1000 * 2**step for step in range(11))
_WARM_UP_ROWS = 4000  # enough to compile every code path that larger sizes use
_REPORTED_PACKAGES = ("gpucx", "numpy", "numba", "cupy")

Sampler = Callable[[int], tuple[Floats, Indices]]  # gives X and y with that many rows


@dataclass(frozen=True)
class Timing:
    """The measurements of one case at one size on one backend. Times are medians."""

    case: str
    rows: int
    backend: str
    seconds: float
    host_seconds: float  # the part of `seconds` spent outside the backend
    resident_seconds: float | None  # with input and result left on the device
    host_bytes: int  # peak memory
    device_bytes: int
    agrees: bool = True  # with the first backend
    speedup: float | None = None  # over the first backend, and only if they agree


@dataclass(frozen=True)
class Benchmark:
    """What `run` measured."""

    backends: dict[str, str]
    versions: dict[str, str]
    columns: int
    notes: list[str]
    timings: list[Timing] = field(default_factory=list)

    def crossovers(self) -> dict[str, dict[str, int | None]]:
        """By backend and case, the number of rows from which it always beats the first backend.

        None if it does not win at the largest size.
        """
        result: dict[str, dict[str, int | None]] = {name: {} for name in list(self.backends)[1:]}
        for timing in self.timings:  # by increasing size
            if timing.backend in result:
                by_case = result[timing.backend]
                is_faster = (timing.speedup or 0) > 1
                winning_since = by_case.get(timing.case) or timing.rows
                by_case[timing.case] = winning_since if is_faster else None
        return result

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "crossovers": self.crossovers()}


def run(
    X: Any = None,
    y: Any = None,
    *,
    backends: Sequence[Backend] | None = None,
    cases: Sequence[str] = tuple(CASES),
    sizes: Sequence[int] | None = None,
    columns: int = 32,
    repeats: int = 3,
    seconds: float = 60,
    verbose: bool = False,
) -> Benchmark:
    """Time the same jobs on several backends, and check that their answers agree.

    Parameters
    ----------
    X, y : table and labels, optional
        Each size is a stratified sample of it. By default, synthetic data with `columns` columns.
    backends : sequence of Backend, optional
        The first is the baseline. By default the CPU, and the GPU if there is one.
    cases : sequence of str
        Keys of `CASES`.
    sizes : sequence of int, optional
        Numbers of rows. By default they double from 1,000, until about `seconds` are used up.
    repeats : int
        The number of timed runs, after one that warms up and measures memory.

    Examples
    --------
    >>> [timing] = run(backends=[CpuBackend()], cases=["knn"], sizes=[200]).timings
    >>> timing.case, timing.rows, timing.backend
    ('knn', 200, 'cpu')
    """
    for name in cases:
        check_option(name, "case", CASES)
    check_count(repeats, "repeats")
    row_counts = [check_count(size, "size", low=10) for size in sizes or _DEFAULT_SIZES]
    sample: Sampler
    if X is None:
        check_count(columns, "columns", low=2)
        sample = partial(synthetic, columns=columns)
    else:
        sample, (n_rows, columns) = _table_sampler(X, y)
        row_counts = [min(size, n_rows) for size in row_counts]
    notes: list[str] = []
    if not backends:
        backends, notes = _available_backends()
    result = Benchmark({b.name: b.describe() for b in backends}, _versions(), columns, notes)
    seconds_per_case = np.inf if sizes else seconds / len(cases)
    with progress.progress_bars(verbose):
        for name in progress.track(cases, len(cases), "Benchmark"):
            timings = _time_sizes(name, sample, row_counts, backends, repeats, seconds_per_case)
            try:
                result.timings.extend(timings)
            except MemoryBudgetError as error:
                notes.append(f"{CASES[name].title} stopped early: {error}")
    return result


def time_job(backend: Backend, job: Callable[[], Any], repeats: int) -> tuple[float, float]:
    """The median seconds of `job`, with any device work that it queued; and the host's part."""
    total_seconds = []
    host_seconds = []
    for _ in range(repeats):
        backend.synchronize()
        with stopwatch() as watch:
            job()
            backend_work(backend.synchronize)()  # the wait counts as the device's time
        total_seconds.append(watch.seconds)
        host_seconds.append(watch.host_seconds)
    return median(total_seconds), median(host_seconds)


def _measure_memory(backend: Backend, job: Callable[[], Any]) -> tuple[Any, int, int]:
    """The result of `job`, and its peak bytes on the host and on the device."""
    backend.release_memory()
    tracemalloc.start()
    try:
        result = job()
        _, host_peak = tracemalloc.get_traced_memory()
        device_peak = backend.release_memory()  # the pool still holds all that the job allocated
        return result, host_peak, device_peak
    finally:
        tracemalloc.stop()


def _time_sizes(
    name: str,
    sample: Sampler,
    row_counts: list[int],
    backends: Sequence[Backend],
    repeats: int,
    max_seconds: float,
) -> Iterator[Timing]:
    """Time one case from the smallest size up, until the next size might overrun `max_seconds`."""
    case = CASES[name]
    X, y = sample(min(max(row_counts), _WARM_UP_ROWS))
    for backend in backends:
        with suppress(MemoryBudgetError):  # smaller sizes may still fit
            case.job(backend, case.prepare(X), y)  # import and compile before the clock starts
    deadline = perf_counter() + max_seconds
    for n_rows in sorted({int(min(count, case.max_rows)) for count in row_counts}):
        started = perf_counter()
        X, y = sample(n_rows)
        yield from _compare_backends(name, case.prepare(X), y, backends, repeats)
        # Twice the rows take up to four times as long.
        if perf_counter() + 4 * (perf_counter() - started) > deadline:
            return


def _compare_backends(
    name: str, X: Array, y: Indices, backends: Sequence[Backend], repeats: int
) -> Iterator[Timing]:
    """Time one case on each backend, and compare the results and speeds with the first's."""
    expected, baseline = _measure(name, backends[0], X, y, repeats)
    yield baseline
    for backend in backends[1:]:
        result, timing = _measure(name, backend, X, y, repeats)
        agrees = bool(CASES[name].agree(result, expected))
        speedup = baseline.seconds / timing.seconds if agrees else None
        yield replace(timing, agrees=agrees, speedup=speedup)


def _measure(
    name: str, backend: Backend, X: Array, y: Indices, repeats: int
) -> tuple[Array, Timing]:
    """The part of the result that backends must agree on, and the timing."""
    case = CASES[name]
    job = partial(case.job, backend, X, y)
    result, host_bytes, device_bytes = _measure_memory(backend, lambda: case.part_to_compare(job()))
    seconds, host_seconds = time_job(backend, job, repeats)
    resident_seconds = None
    is_gpu = backend.xp is not np
    if case.takes_device_arrays and is_gpu:
        device_job = partial(case.job, backend, backend.asarray(X), y)
        resident_seconds, _ = time_job(backend, device_job, repeats)
    timing = Timing(
        name,
        len(X),
        backend.name,
        seconds,
        host_seconds,
        resident_seconds,
        host_bytes,
        device_bytes,
    )
    return to_host(result), timing


def _table_sampler(X: Any, y: Any) -> tuple[Sampler, tuple[int, ...]]:
    """A stratified sampler of the user's table, once encoded as numbers, and the encoded shape."""
    from gpucx.data import TableEncoder

    encoded = TableEncoder(scale="standard").fit_transform(X)
    _, codes = encode_labels(y, len(encoded))

    def sample(n_rows: int) -> tuple[Floats, Indices]:
        indices = stratified_sample(codes, n_rows, np.random.default_rng(0))
        return encoded[indices], codes[indices]

    return sample, encoded.shape


def _available_backends() -> tuple[list[Backend], list[str]]:
    """The CPU and any GPU, and a note on why there is no GPU."""
    try:
        return [CpuBackend(), CudaBackend()], []
    except BackendUnavailableError as error:
        return [CpuBackend()], [f"No GPU figures. {error}"]


def _versions() -> dict[str, str]:
    installed = {package.name: package.version for package in distributions()}
    # By prefix, since CuPy is installed under a name such as cupy-cuda13x.
    names = sorted(name for name in installed if name.startswith(_REPORTED_PACKAGES))
    return {"python": platform.python_version(), **{name: installed[name] for name in names}}

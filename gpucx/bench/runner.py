"""Timing the cases up a ladder of sizes."""

import platform
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import distributions
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from gpucx import progress
from gpucx.backends import Backend, CpuBackend, CudaBackend
from gpucx.backends.arrays import to_host
from gpucx.backends.clock import backend_work, stopwatch
from gpucx.backends.protocol import Array, Floats, Indices
from gpucx.bench.cases import CASES, synthetic
from gpucx.data.sampling import stratified_sample
from gpucx.data.validation import check_count, check_option, encode_labels
from gpucx.errors import BackendUnavailableError, MemoryBudgetError

LADDER = tuple(1000 * 2**step for step in range(11))
_WARM_UP_ROWS = 4000  # enough to reach every kernel
_PACKAGES = ("gpucx", "numpy", "numba", "cupy")


@dataclass(frozen=True)
class Timing:
    """One case at one size on one backend. Seconds are medians."""

    case: str
    rows: int
    backend: str
    seconds: float
    host_seconds: float  # the part that no backend could speed up
    resident_seconds: float | None  # with input and result left on the device
    host_bytes: int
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
        """For each later backend and case, the rows from which it wins at every size measured."""
        found: dict[str, dict[str, int | None]] = {name: {} for name in list(self.backends)[1:]}
        for timing in self.timings:
            if (cases := found.get(timing.backend)) is not None:
                wins = (timing.speedup or 0) > 1
                cases[timing.case] = (cases.get(timing.case) or timing.rows) if wins else None
        return found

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
        Sizes are stratified samples of it. By default, synthetic data with `columns` columns.
    backends : sequence of Backend, optional
        The first is the baseline. By default the CPU, and the GPU if there is one.
    cases : sequence of str
        Keys of `CASES`.
    sizes : sequence of int, optional
        Rows. By default they double from 1,000, as far as the run can go in about `seconds`.
    repeats : int
        Timed runs, after one that warms up and measures memory.

    Examples
    --------
    >>> [timing] = run(backends=[CpuBackend()], cases=["knn"], sizes=[200]).timings
    >>> timing.case, timing.rows, timing.backend
    ('knn', 200, 'cpu')
    """
    for name in cases:
        check_option(name, "case", CASES)
    check_count(repeats, "repeats")
    ladder = sorted({check_count(size, "size", low=10) for size in sizes or LADDER})
    if X is None:
        check_count(columns, "columns", low=2)
        draw = lambda rows: synthetic(rows, columns)  # noqa: E731
    else:
        draw, (count, columns) = _sampler(X, y)
        ladder = sorted({min(size, count) for size in ladder})
    backends, notes = (backends, []) if backends else _present()
    result = Benchmark({b.name: b.describe() for b in backends}, _versions(), columns, notes)
    allowance = np.inf if sizes else seconds / len(cases)
    with progress.progress_bars(verbose):
        for name in progress.track(cases, len(cases), "Benchmark"):
            try:
                result.timings.extend(_climb(name, draw, ladder, backends, repeats, allowance))
            except MemoryBudgetError as error:
                notes.append(f"{CASES[name].title} stopped early: {error}")
    return result


def timed(backend: Backend, job: Callable[[], Any], repeats: int) -> tuple[float, float]:
    """The median seconds of `job`, with the work it leaves queued on the device; and the host's."""
    seconds, on_host = [], []
    for _ in range(repeats):
        backend.synchronize()
        with stopwatch() as watch:
            job()
            backend_work(backend.synchronize)()
        seconds.append(watch.seconds)
        on_host.append(watch.host_seconds)
    return median(seconds), median(on_host)


def metered(backend: Backend, job: Callable[[], Any]) -> tuple[Any, int, int]:
    """The result of `job`, and the most bytes it allocated on the host and on the device."""
    backend.release_memory()
    tracemalloc.start()
    try:
        return job(), tracemalloc.get_traced_memory()[1], backend.release_memory()
    finally:
        tracemalloc.stop()


def _climb(
    name: str,
    draw: Callable[[int], tuple[Floats, Indices]],
    ladder: list[int],
    backends: Sequence[Backend],
    repeats: int,
    allowance: float,
) -> Iterator[Timing]:
    case = CASES[name]
    X, y = draw(min(ladder[-1], _WARM_UP_ROWS))
    for backend in backends:
        with suppress(MemoryBudgetError):  # smaller sizes may still fit
            case.job(backend, case.prepare(X), y)  # imports and compiles, outside the allowance
    deadline = perf_counter() + allowance
    for rows in sorted({int(min(rows, case.most_rows)) for rows in ladder}):
        started = perf_counter()
        X, y = draw(rows)
        yield from _compare(name, case.prepare(X), y, backends, repeats)
        # Twice the rows take up to four times as long.
        if perf_counter() + 4 * (perf_counter() - started) > deadline:
            return


def _compare(
    name: str, X: Array, y: Indices, backends: Sequence[Backend], repeats: int
) -> Iterator[Timing]:
    expected, baseline = _measure(name, backends[0], X, y, repeats)
    yield baseline
    for backend in backends[1:]:
        answer, timing = _measure(name, backend, X, y, repeats)
        agrees = bool(CASES[name].agree(answer, expected))
        speedup = baseline.seconds / timing.seconds if agrees else None
        yield replace(timing, agrees=agrees, speedup=speedup)


def _measure(
    name: str, backend: Backend, X: Array, y: Indices, repeats: int
) -> tuple[Array, Timing]:
    case = CASES[name]
    answer, host, device = metered(backend, lambda: case.digest(case.job(backend, X, y)))
    seconds, resident = timed(backend, lambda: case.job(backend, X, y), repeats), None
    if case.resident and backend.xp is not np:
        moved = backend.asarray(X)
        resident = timed(backend, lambda: case.job(backend, moved, y), repeats)[0]
    return to_host(answer), Timing(name, len(X), backend.name, *seconds, resident, host, device)


def _sampler(X: Any, y: Any) -> tuple[Callable[[int], tuple[Floats, Indices]], tuple[int, ...]]:
    from gpucx.data import TableEncoder

    rows = TableEncoder(scale="standard").fit_transform(X)
    codes = encode_labels(y, len(rows))[1]

    def draw(size: int) -> tuple[Floats, Indices]:
        chosen = stratified_sample(codes, size, np.random.default_rng(0))
        return rows[chosen], codes[chosen]

    return draw, rows.shape


def _present() -> tuple[list[Backend], list[str]]:
    try:
        return [CpuBackend(), CudaBackend()], []
    except BackendUnavailableError as error:
        return [CpuBackend()], [f"No GPU figures. {error}"]


def _versions() -> dict[str, str]:
    installed = {package.name: package.version for package in distributions()}
    ours = {name: installed[name] for name in sorted(installed) if name.startswith(_PACKAGES)}
    return {"python": platform.python_version(), **ours}

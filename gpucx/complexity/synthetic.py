"""Rows interpolated between two rows of one class, for N4 and L3. Both get the same draws."""

from collections.abc import Callable, Iterator

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.clock import backend_work
from gpucx.backends.protocol import Array, Backend, Floats, Indices, Result
from gpucx.backends.rows import Rows
from gpucx.complexity.subject import Subject
from gpucx.progress import track

_LEAST_CELLS, _MOST_CELLS = 2**18, 2**22  # in a block; between them, as many as the table has


def equal_counts(sizes: Indices) -> Indices:
    """As many synthetic rows as a class has on average, and at least 1,000."""
    return np.full_like(sizes, max(1000, sizes.sum() // len(sizes)))


def synthetic_counts(subject: Subject) -> Indices:
    """How many synthetic rows each class gets."""
    return subject.convention.synthetic_counts(subject.table.sizes)


def map_synthetic_features(
    subject: Subject, job: Callable[[Backend, int, Array], Result]
) -> Iterator[Result]:
    """``job(backend, class, rows)`` for blocks of rows, encoded like `subject.features`."""
    rows = subject.features
    for label, first, second, weights in _draws(subject, rows.encoding.sources, "L3"):
        block = _interpolated(subject.backend, rows, first, second, weights)
        yield backend_work(job)(subject.backend, label, block)


def synthetic_points(subject: Subject) -> Iterator[tuple[int, Array]]:
    """Yield (class, rows) in the subject's space. A row takes the category of its nearer parent."""
    points, pattern = subject.space.points, subject.space.pattern
    for label, first, second, weights in _draws(subject, points.sources, "N4"):
        if points.metric.nominal:
            weights = np.where(points.nominal, weights > 0.5, weights)
        parents = pattern[first], pattern[second]
        yield label, _interpolated(subject.backend, points.rows, *parents, weights)


def _draws(
    subject: Subject, sources: Indices, description: str
) -> Iterator[tuple[int, Indices, Indices, Floats]]:
    """Blocks of a class, two of its rows, and the second one's weight in each encoded column."""
    rng, table = np.random.default_rng(subject.seed), subject.table
    by_column = subject.convention.mixes_by_column
    cells = min(_MOST_CELLS, max(_LEAST_CELLS, table.cells.size))
    counts = synthetic_counts(subject)
    for label, count in track(enumerate(counts), len(counts), description):
        members = table.target.members[label]
        first = rng.integers(len(members), size=count)
        second = (first + rng.integers(1, max(len(members), 2), size=count)) % len(members)
        for part in spans(count, cells // len(sources)):
            weights = rng.random((part.stop - part.start, table.width if by_column else 1))
            weights = weights.take(sources, axis=1) if by_column else weights
            yield label, members[first[part]], members[second[part]], weights


def _interpolated(
    backend: Backend, rows: Rows, first: Indices, second: Indices, weights: Floats
) -> Array:
    result = backend.xp.empty((len(first), rows.shape[1]))

    def fill(backend: Backend, part: slice) -> None:
        start = rows[first[part]]
        result[part] = (rows[second[part]] - start) * backend.asarray(weights[part]) + start

    backend.map_blocks(fill, len(first), 8 * rows.shape[1], "Interpolating rows")
    return result

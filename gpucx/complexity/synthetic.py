"""Rows interpolated between two rows of one class, for N4 and L3. Both get the same draws."""

from collections.abc import Iterator

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.protocol import Floats, Indices
from gpucx.complexity.subject import Subject

_LEAST_CELLS, _MOST_CELLS = 2**18, 2**22  # in a block; between them, as many as the table has


def equal_counts(sizes: Indices) -> Indices:
    """As many synthetic rows as a class has on average, and at least 1,000."""
    return np.full_like(sizes, max(1000, sizes.sum() // len(sizes)))


def synthetic_counts(subject: Subject) -> Indices:
    """How many synthetic rows each class gets."""
    return subject.convention.synthetic_counts(subject.table.sizes)


def synthetic_features(subject: Subject) -> Iterator[tuple[int, Floats]]:
    """Yield (class, block of rows), encoded like `subject.features`."""
    rows, encoding = subject.features
    for label, first, second, weights in _draws(subject, encoding.sources):
        yield label, _between(rows[first], rows[second], weights)


def synthetic_points(subject: Subject) -> Iterator[tuple[int, Floats]]:
    """The same in the subject's space, where a row takes the category of its nearer parent."""
    points, pattern = subject.space.points, subject.space.pattern
    for label, first, second, weights in _draws(subject, points.sources):
        weights = (
            np.where(points.nominal, weights > 0.5, weights) if points.metric.nominal else weights
        )
        yield label, _between(points.rows[pattern[first]], points.rows[pattern[second]], weights)


def _draws(subject: Subject, sources: Indices) -> Iterator[tuple[int, Indices, Indices, Floats]]:
    """Blocks of a class, two of its rows, and the second one's weight in each encoded column."""
    rng, table = np.random.default_rng(subject.seed), subject.table
    by_column = subject.convention.mixes_by_column
    cells = min(_MOST_CELLS, max(_LEAST_CELLS, table.cells.size))
    for label, count in enumerate(synthetic_counts(subject)):
        members = table.members[label]
        first = rng.integers(len(members), size=count)
        second = (first + rng.integers(1, max(len(members), 2), size=count)) % len(members)
        for part in spans(count, cells // len(sources)):
            weights = rng.random((part.stop - part.start, table.width if by_column else 1))
            weights = weights.take(sources, axis=1) if by_column else weights
            yield label, members[first[part]], members[second[part]], weights


def _between(start: Floats, stop: Floats, weights: Floats) -> Floats:
    stop -= start
    stop *= weights
    stop += start
    return stop

"""Synthetic test rows for N4 and L3, each interpolated between two random rows of one class.

Both measures use the same random draws. N4 interpolates the scaled rows that the neighbour search
uses, and L3 the features of the linear SVMs. The rows are made a block at a time, and not stored.
"""

from collections.abc import Callable, Iterator

import numpy as np

from gpucx.backends.arrays import batch_slices
from gpucx.backends.clock import backend_work
from gpucx.backends.protocol import Backend, Result
from gpucx.backends.rows import Rows
from gpucx.backends.types import Array, Floats, Indices
from gpucx.complexity.subject import Subject
from gpucx.progress import track

# A block has as many values as the table, within these limits. They do not change the draws.
_MIN_SYNTHETIC_BLOCK_VALUES = 2**18
_MAX_SYNTHETIC_BLOCK_VALUES = 2**22


def synthetic_counts(subject: Subject) -> Indices:
    """How many synthetic rows each class gets."""
    sizes = subject.table.class_sizes
    if not subject.convention.equal_synthetic_counts:
        return sizes
    mean_size = sizes.sum() // len(sizes)
    return np.full_like(sizes, max(subject.settings.min_synthetic_rows, mean_size))


def map_synthetic_features(
    subject: Subject, job: Callable[[Backend, int, Array], Result]
) -> Iterator[Result]:
    """Yield ``job(backend, label, rows)`` for blocks of rows encoded like `subject.features`."""
    features = subject.features
    for label, first, second, weights in _draw_parents(subject, features.encoding.sources, "L3"):
        rows = _interpolate(subject.backend, features, first, second, weights)
        yield backend_work(job)(subject.backend, label, rows)


def synthetic_points(subject: Subject) -> Iterator[tuple[int, Array]]:
    """Yield (label, rows) for blocks of rows encoded like those of the neighbour search."""
    points = subject.space.points
    pattern = subject.space.pattern  # each row's index in `points`, which stores duplicates once
    for label, first, second, weights in _draw_parents(subject, points.sources, "N4"):
        if points.metric.nominal:
            # Category codes cannot be blended, so a row takes the category of its nearer parent.
            weights = np.where(points.nominal, weights > 0.5, weights)
        rows = _interpolate(subject.backend, points.rows, pattern[first], pattern[second], weights)
        yield label, rows


def _draw_parents(
    subject: Subject, sources: Indices, description: str
) -> Iterator[tuple[int, Indices, Indices, Floats]]:
    """Yield blocks of (label, first parents, second parents, weights of the second parents).

    `sources` gives the user's column behind each encoded column. Weights are drawn for the user's
    columns, so that the draws are the same under every encoding.
    """
    rng = np.random.default_rng(subject.seed)
    table = subject.table
    block_values = max(_MIN_SYNTHETIC_BLOCK_VALUES, table.matrix.size)
    block_rows = min(_MAX_SYNTHETIC_BLOCK_VALUES, block_values) // len(sources)
    counts = synthetic_counts(subject)
    for label, count in track(enumerate(counts), len(counts), description):
        members = table.target.rows_by_label[label]
        first = rng.integers(len(members), size=count)
        # A step of at least 1 makes the parents differ, unless the class has only one row.
        second = (first + rng.integers(1, max(len(members), 2), size=count)) % len(members)
        for block in batch_slices(count, block_rows):
            n_rows = block.stop - block.start
            if subject.convention.interpolates_by_column:
                weights = rng.random((n_rows, table.n_columns)).take(sources, axis=1)
            else:
                weights = rng.random((n_rows, 1))
            yield label, members[first[block]], members[second[block]], weights


def _interpolate(
    backend: Backend, rows: Rows, first: Indices, second: Indices, weights: Floats
) -> Array:
    """The points that lie `weights` of the way from ``rows[first]`` to ``rows[second]``."""
    result = backend.xp.empty((len(first), rows.shape[1]))

    def fill(backend: Backend, block: slice) -> None:
        start = rows[first[block]]
        result[block] = (rows[second[block]] - start) * backend.asarray(weights[block]) + start

    backend.map_blocks(fill, len(first), 8 * rows.shape[1], "Interpolating rows")
    return result

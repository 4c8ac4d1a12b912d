"""Compute a two-class measure for every pair of classes.

A table with many classes has thousands of pairs. So pairs with the same number of rows are stacked
into one 3-D array, a `PairBatch`, and a measure handles them all in each array operation.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import offsets_from_counts, same_kind_as, to_host
from gpucx.backends.clock import backend_work, host_only
from gpucx.backends.protocol import Backend
from gpucx.backends.threads import one_blas_thread
from gpucx.backends.types import Array, Floats, Indices
from gpucx.complexity.subject import Subject


class PairBatch(NamedTuple):
    """Pairs of classes with equally many rows. In each pair, the first class's rows come first."""

    backend: Backend
    columns: Array  # (n_pairs, n_features, n_rows) float64; a device copy that may be overwritten
    is_second: Array  # (n_pairs, n_rows) whether a row is of the pair's second class
    first_sizes: Indices  # (n_pairs,) how many rows the first class has, on the host

    def minmax_scale(self) -> tuple[Array, Array]:
        """Scale each pair's features to [0, 1] in place. Return their minima and their ranges.

        Both are (n_pairs, n_features). A constant feature's range is given as 1.
        """
        columns = self.columns
        minima = columns.min(axis=2, keepdims=True)
        columns -= minima
        ranges = columns.max(axis=2, keepdims=True)
        ranges += ranges == 0
        columns /= ranges
        return minima[..., 0], ranges[..., 0]


@cached_result
def pair_backend(subject: Subject) -> Backend:
    """The backend for these measures.

    It is the CPU in place of a GPU if the features do not fit on the GPU, or if the pairs have so
    many different sizes that the batches would be too small to gain from it.
    """
    n_sizes = len(np.unique(_pair_sizes(subject, class_pairs(subject))))
    return subject.backend.for_whole_array(subject.features.nbytes, n_sizes)


@cached_result
def columns_by_class(subject: Subject) -> Array:
    """The features, (n_features, n_rows), on `pair_backend`, with the rows sorted by class."""
    features = subject.features
    row_order = np.concatenate(subject.table.target.rows_by_label)
    # Float32 input that needs no encoding stays float32, which halves the memory.
    is_unchanged = features.encoding.only_imputes and not subject.table.missing_counts.any()
    dtype = features.matrix.dtype if is_unchanged else np.float64
    columns = pair_backend(subject).xp.empty(features.shape[::-1], dtype)

    def transpose(backend: Backend, block: slice) -> None:
        columns[:, block] = same_kind_as(features[row_order[block]], columns).T

    row_bytes = 8 * features.shape[1]
    subject.backend.map_blocks(transpose, len(features), row_bytes, "Sorting rows by class")
    return columns


@cached_result
def class_pairs(subject: Subject) -> Indices:
    """The pairs of classes to measure, (n_pairs, 2), from the fewest rows to the most."""
    pairs = np.column_stack(np.triu_indices(len(subject.table.class_sizes), 1))
    if subject.max_pairs is not None:
        pairs = np.random.default_rng(subject.seed).permutation(pairs)[: subject.max_pairs]
    return pairs[np.argsort(_pair_sizes(subject, pairs), kind="stable")]


def map_class_pairs(
    subject: Subject, function: Callable[[PairBatch], Array], description: str
) -> Floats:
    """Apply `function` to batches of `class_pairs`, and concatenate the results in that order."""
    backend = pair_backend(subject)
    pairs = class_pairs(subject)
    columns = columns_by_class(subject)
    # The pairs are sorted by size. Split them by size, and then into blocks that fit in memory.
    sizes, starts = np.unique(_pair_sizes(subject, pairs), return_index=True)
    batches = [
        pairs_of_size[block]
        for size, pairs_of_size in zip(sizes, np.split(pairs, starts[1:]), strict=True)
        for block in backend.block_slices(len(pairs_of_size), 8 * size * len(columns))
    ]
    # A list, because `Backend.map` would move an array to the device.
    class_offsets = offsets_from_counts(subject.table.class_sizes).tolist()
    with (
        # With a batch for every thread, BLAS's own threads would only compete with them.
        one_blas_thread() if len(batches) >= backend.threads else nullcontext(),
        # Work that a GPU hands to the CPU is timed as the host's.
        nullcontext() if backend is subject.backend else host_only(),
    ):
        results = backend.map(
            _run_batch, batches, columns, class_offsets, function, description=description
        )
        return np.concatenate(list(results))


def _pair_sizes(subject: Subject, pairs: Indices) -> Indices:
    """How many rows each pair of classes has."""
    return subject.table.class_sizes[pairs].sum(axis=1)


@backend_work
def _run_batch(
    backend: Backend,
    pairs: Indices,
    columns: Array,
    class_offsets: list[int],
    function: Callable[[PairBatch], Array],
) -> Floats:
    """Copy these pairs' rows out of `columns_by_class` into a batch, and apply `function` to it."""
    xp = backend.xp
    class_starts = np.array(class_offsets)[pairs]
    class_sizes = np.diff(class_offsets)[pairs]
    first_sizes = class_sizes[:, 0].copy()
    positions = xp.arange(int(class_sizes[0].sum()))  # every pair has as many rows as the first
    is_second = positions >= backend.asarray(first_sizes)[:, None]
    # For each of the two classes, what to add to a position in the pair to index `columns`.
    shifts = backend.asarray(
        np.column_stack([class_starts[:, 0], class_starts[:, 1] - first_sizes])
    )
    rows = positions + xp.where(is_second, shifts[:, 1:], shifts[:, :1])
    pair_columns = xp.ascontiguousarray(columns.take(rows, axis=1).swapaxes(0, 1), np.float64)
    return to_host(function(PairBatch(backend, pair_columns, is_second, first_sizes)))

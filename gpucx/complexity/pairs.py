"""Two-class measures over every pair of classes, with pairs of one size worked side by side."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import like, offsets_of, to_host
from gpucx.backends.clock import backend_work, host_only
from gpucx.backends.protocol import Array, Backend, Floats, Indices
from gpucx.backends.threads import one_blas_thread
from gpucx.complexity.subject import Subject


class PairBatch(NamedTuple):
    """p pairs of m rows each, the first class's rows first. `columns` is the batch's own copy."""

    backend: Backend
    columns: Array  # (p, d, m) float64, on the device
    second: Array  # (p, m) which rows are of the second class
    splits: Indices  # (p,) how many are of the first, on the host

    def rescale(self) -> tuple[Array, Array]:
        """Min-max scale each pair in place; return the minima and the divisors, both (p, d)."""
        columns = self.columns
        low = columns.min(axis=2, keepdims=True)
        columns -= low
        ranges = columns.max(axis=2, keepdims=True)
        ranges += ranges == 0
        columns /= ranges
        return low[..., 0], ranges[..., 0]


@cached_result
def pair_backend(subject: Subject) -> Backend:
    """A GPU leaves these measures to the host if they exceed it, or come in many small sizes."""
    sizes = np.unique(subject.table.sizes[class_pairs(subject)].sum(axis=1))
    return subject.backend.for_whole_array(subject.features.nbytes, len(sizes))


@cached_result
def columns_by_class(subject: Subject) -> Array:
    """The features (d, n) on `pair_backend`, class after class. Unchanged float32 stays so."""
    rows, by_class = subject.features, np.concatenate(subject.table.target.members)
    unchanged = rows.encoding.changes_nothing and not subject.table.missing_cells.any()
    columns = pair_backend(subject).xp.empty(
        rows.shape[::-1], rows.cells.dtype if unchanged else "f8"
    )

    def transpose(backend: Backend, part: slice) -> None:
        columns[:, part] = like(rows[by_class[part]], columns).T

    subject.backend.map_blocks(transpose, len(rows), 8 * rows.shape[1], "Sorting rows by class")
    return columns


@cached_result
def class_pairs(subject: Subject) -> Indices:
    """The pairs of classes, (pairs, 2), by ascending number of rows."""
    pairs = np.column_stack(np.triu_indices(len(subject.table.sizes), 1))
    if subject.most_pairs is not None:
        pairs = np.random.default_rng(subject.seed).permutation(pairs)[: subject.most_pairs]
    return pairs[np.argsort(subject.table.sizes[pairs].sum(axis=1), kind="stable")]


def over_pairs(
    subject: Subject, function: Callable[[PairBatch], Array], description: str
) -> Floats:
    """`function`'s results for all of `class_pairs`, joined along the first axis."""
    backend, pairs, columns = pair_backend(subject), class_pairs(subject), columns_by_class(subject)
    sizes, starts = np.unique(subject.table.sizes[pairs].sum(axis=1), return_index=True)
    tasks = [
        group[part]
        for size, group in zip(sizes, np.split(pairs, starts[1:]), strict=True)
        for part in backend.block_parts(len(group), 8 * size * len(columns))
    ]
    shared = columns, offsets_of(subject.table.sizes).tolist(), function
    with (
        one_blas_thread() if len(tasks) >= backend.threads else nullcontext(),
        nullcontext() if backend is subject.backend else host_only(),
    ):
        return np.concatenate(
            list(backend.map(_run_batch, tasks, *shared, description=description))
        )


@backend_work
def _run_batch(
    backend: Backend,
    pairs: Indices,
    columns: Array,
    offsets: list[int],
    function: Callable[[PairBatch], Array],
) -> Floats:
    xp, starts, counts = backend.xp, np.array(offsets)[pairs], np.diff(offsets)[pairs]
    splits = counts[:, 0].copy()
    positions = xp.arange(int(counts[0].sum()))
    second = positions >= backend.asarray(splits)[:, None]
    shifts = backend.asarray(np.column_stack([starts[:, 0], starts[:, 1] - splits]))
    rows = positions + xp.where(second, shifts[:, 1:], shifts[:, :1])
    own = xp.ascontiguousarray(columns.take(rows, axis=1).swapaxes(0, 1), np.float64)
    return to_host(function(PairBatch(backend, own, second, splits)))

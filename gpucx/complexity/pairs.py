"""Two-class measures over every pair of classes, with pairs of one size worked side by side."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import offsets_of, spans
from gpucx.backends.protocol import Floats, Indices
from gpucx.complexity.subject import Subject
from gpucx.data.table import once

_BATCH_CELLS = 2**17


class PairBatch(NamedTuple):
    """p pairs of m rows each, the first class's rows first. `columns` is the batch's own copy."""

    columns: Floats  # (p, d, m)
    second: NDArray[np.bool_]  # (p, m) which rows are of the second class

    def rescale(self) -> tuple[Floats, Floats]:
        """Min-max scale each pair in place; return the minima and the divisors, both (p, d)."""
        columns = self.columns
        low = columns.min(axis=2, keepdims=True)
        columns -= low
        ranges = columns.max(axis=2, keepdims=True)
        ranges[ranges == 0] = 1
        columns /= ranges
        return low[..., 0], ranges[..., 0]


@dataclass(frozen=True)
class Classes:
    """The features (d, n), class after class."""

    columns: Floats
    offsets: Indices


@once
def classes(subject: Subject) -> Classes:
    rows, by_class = subject.features.rows, np.concatenate(subject.table.members)
    columns = np.empty(rows.shape[::-1])
    for part in spans(len(rows), _BATCH_CELLS // rows.shape[1]):
        columns[:, part] = rows[by_class[part]].T
    return Classes(columns, offsets_of(subject.table.sizes))


@once
def class_pairs(subject: Subject) -> Indices:
    """Every pair of classes, (pairs, 2), by ascending number of rows."""
    pairs = np.column_stack(np.triu_indices(len(subject.table.sizes), 1))
    return pairs[np.argsort(subject.table.sizes[pairs].sum(axis=1), kind="stable")]


def over_pairs(
    subject: Subject, function: Callable[[PairBatch], Floats], description: str
) -> Floats:
    """`function`'s results for all of `class_pairs`, joined along the first axis."""
    pairs, shared = class_pairs(subject), classes(subject)
    sizes, starts = np.unique(subject.table.sizes[pairs].sum(axis=1), return_index=True)
    tasks = [
        group[part]
        for size, group in zip(sizes, np.split(pairs, starts[1:]), strict=True)
        for part in spans(len(group), _BATCH_CELLS // (size * len(shared.columns)))
    ]
    results = subject.backend.map_on_host(
        _run_batch, tasks, shared, function, description=description
    )
    return np.concatenate(list(results))


def _run_batch(pairs: Indices, shared: Classes, function: Callable[[PairBatch], Floats]) -> Floats:
    starts, counts = shared.offsets[pairs], np.diff(shared.offsets)[pairs]
    place = np.arange(counts[0].sum())
    second = place >= counts[:, :1]
    rows = place + np.where(second, starts[:, 1:] - counts[:, :1], starts[:, :1])
    columns = np.ascontiguousarray(shared.columns.take(rows, axis=1).swapaxes(0, 1))
    return function(PairBatch(columns, second))

"""A pass over a table's columns, each as one sorted run of values per class."""

from collections.abc import Callable
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np
from scipy import sparse

from gpucx.backends.arrays import offsets_of, spans
from gpucx.backends.jit import frozen, loop
from gpucx.backends.protocol import Floats, Indices
from gpucx.backends.threads import parallel
from gpucx.data.schema import Cells

Result = TypeVar("Result")
Visit = Callable[[int, Floats], Result]

_TASK_CELLS = 2**21
_DENSE_COLUMNS, _SPARSE_COLUMNS = 64, 1024  # in a task


def scan_columns(cells: Cells, labels: Indices, visit: Visit[Result], threads: int) -> list[Result]:
    """``visit(column, values)`` for every column. Missing values end their class's run."""
    runs, (rows, width) = offsets_of(np.bincount(labels)), cells.shape
    if sparse.issparse(cells):
        by_column, tasks = cells.tocsc(), spans(width, _SPARSE_COLUMNS)

        def scan(block: slice) -> list[Result]:
            return _scan_sparse(by_column[:, block], block.start, labels, runs, visit)
    else:
        places = np.argsort(np.argsort(labels, kind="stable"))
        tasks = spans(width, min(_DENSE_COLUMNS, _TASK_CELLS // rows))

        def scan(block: slice) -> list[Result]:
            columns = np.empty((block.stop - block.start, rows))
            _gather_columns(frozen(cells), places, block.start, columns)
            for start, stop in pairwise(runs):
                columns[:, start:stop].sort()
            return [visit(column, values) for column, values in enumerate(columns, block.start)]

    return list(chain.from_iterable(parallel(scan, tasks, threads, "Discretising")))


def _scan_sparse(
    block: sparse.csc_array, first: int, labels: Indices, runs: Indices, visit: Visit[Result]
) -> list[Result]:
    """One buffer of zeros serves every column, so the time follows the entries, not the cells.

    Negative entries go to the front of their class's run, and the others to its back.
    """
    classes = labels[block.indices]
    groups = np.repeat(np.arange(block.shape[1]) * len(runs), np.diff(block.indptr)) + classes
    order = np.lexsort((block.data, groups))
    entries, classes, groups = block.data[order], classes[order], groups[order]
    places = np.arange(len(order)) + np.where(
        entries < 0,
        runs[classes] - np.searchsorted(groups, groups),
        runs[classes + 1] - np.searchsorted(groups, groups, side="right"),
    )
    values, results = np.zeros(len(labels)), []
    for column, (start, stop) in enumerate(pairwise(block.indptr.tolist()), first):
        values[places[start:stop]] = entries[start:stop]
        results.append(visit(column, values))
        values[places[start:stop]] = 0
    return results


@loop
def _gather_columns(rows: Floats, places: Indices, first: int, out: Floats) -> None:
    for row, place in enumerate(places):
        for column in range(len(out)):
            out[column, place] = rows[row, first + column]

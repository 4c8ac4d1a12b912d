"""Applying a function to every column of a table, with its values sorted by class and then value.

That is the order in which `cuts.Cutter` takes a column. Blocks of columns run in parallel.
"""

from collections.abc import Callable
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np
from scipy import sparse

from gpucx.backends.arrays import batch_slices, offsets_from_counts
from gpucx.backends.jit import loop, read_only
from gpucx.backends.threads import parallel
from gpucx.backends.types import Floats, Indices
from gpucx.data.schema import DataMatrix

Result = TypeVar("Result")
ColumnFunction = Callable[[int, Floats], Result]

# The size of one thread's task. It affects speed and memory only.
_MAX_SORTED_VALUES_PER_TASK = 2**21
_MAX_DENSE_COLUMNS_PER_TASK = 64
_MAX_SPARSE_COLUMNS_PER_TASK = 1024


def map_sorted_columns(
    X: DataMatrix, labels: Indices, function: ColumnFunction[Result], threads: int
) -> list[Result]:
    """``function(column_index, sorted_values)`` for every column of X.

    Missing values come last in each class. `function` must not keep or change `sorted_values`.
    """
    n_rows, n_columns = X.shape
    class_offsets = offsets_from_counts(np.bincount(labels))
    if sparse.issparse(X):
        csc = X.tocsc()
        blocks = batch_slices(n_columns, _MAX_SPARSE_COLUMNS_PER_TASK)

        def map_block(block: slice) -> list[Result]:
            return _map_sparse_block(csc[:, block], block.start, labels, class_offsets, function)
    else:
        # Each row's index once the rows are grouped by class.
        destinations = np.argsort(np.argsort(labels, kind="stable"))
        block_size = min(_MAX_DENSE_COLUMNS_PER_TASK, _MAX_SORTED_VALUES_PER_TASK // n_rows)
        blocks = batch_slices(n_columns, block_size)

        def map_block(block: slice) -> list[Result]:
            columns = np.empty((block.stop - block.start, n_rows))
            _gather_columns(read_only(X), destinations, block.start, columns)
            for start, stop in pairwise(class_offsets):
                columns[:, start:stop].sort()
            return [function(column, values) for column, values in enumerate(columns, block.start)]

    return list(chain.from_iterable(parallel(map_block, blocks, threads, "Discretising")))


def _map_sparse_block(
    block: sparse.csc_array,
    first_column: int,
    labels: Indices,
    class_offsets: Indices,
    function: ColumnFunction[Result],
) -> list[Result]:
    """Apply `function` to each column of a sparse block, in time that follows the stored entries.

    Each column's entries are written into one shared buffer of zeros, and cleared afterwards.
    """
    entry_labels = labels[block.indices]
    entry_columns = np.repeat(np.arange(block.shape[1]), np.diff(block.indptr))
    groups = entry_columns * len(class_offsets) + entry_labels  # one for each column and class
    order = np.lexsort((block.data, groups))
    entries = block.data[order]
    entry_labels = entry_labels[order]
    groups = groups[order]
    # Within a class, the negative entries come before the zeros, and the others after them.
    destinations = np.arange(len(order)) + np.where(
        entries < 0,
        class_offsets[entry_labels] - np.searchsorted(groups, groups),
        class_offsets[entry_labels + 1] - np.searchsorted(groups, groups, side="right"),
    )

    values = np.zeros(len(labels))
    results = []
    for column, (start, stop) in enumerate(pairwise(block.indptr.tolist()), first_column):
        values[destinations[start:stop]] = entries[start:stop]
        results.append(function(column, values))
        values[destinations[start:stop]] = 0
    return results


@loop
def _gather_columns(X: Floats, destinations: Indices, first_column: int, out: Floats) -> None:
    """Transpose consecutive columns of X into `out`, moving row i to index ``destinations[i]``."""
    for row, destination in enumerate(destinations):
        for column in range(len(out)):
            out[column, destination] = X[row, first_column + column]

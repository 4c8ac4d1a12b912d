"""Dividing the rows for methods that compare every row with every other.

The rows are divided into *tasks*, which `Backend.map` may run in parallel. A task works through its
rows in *blocks*, and holds only one block's distances to all the rows at a time.
"""

from itertools import pairwise

import numpy as np

from gpucx.backends.arrays import batch_slices, offsets_from_counts
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Indices
from gpucx.selection.settings import SelectionSettings

_EXTRA_WORK_PER_PAIR = 50  # a pair's exponential costs about as much as this many multiply-adds
_BYTES_PER_PAIR = 32  # its distance, and the temporary arrays made from it
_MIN_ROWS_PER_BLOCK = 64  # each block reads all the rows, which a smaller one would not repay


def class_slices(labels: Indices) -> list[slice]:
    """The slice of rows that each class takes up once the rows are sorted by class."""
    return [slice(*ends) for ends in pairwise(offsets_from_counts(np.bincount(labels)).tolist())]


def split_into_tasks(
    span: slice, n_rows: int, n_columns: int, settings: SelectionSettings
) -> list[slice]:
    """Divide `span` into tasks, given that each of its rows is compared with `n_rows` rows."""
    work_per_row = n_rows * (n_columns + _EXTRA_WORK_PER_PAIR)
    return _split(span, int(settings.max_task_work // work_per_row))


def split_into_blocks(backend: Backend, span: slice, n_rows: int) -> list[slice]:
    """Divide `span` into blocks whose distances to `n_rows` rows fit in the memory budget."""
    row_bytes = _BYTES_PER_PAIR * n_rows
    what = f"Comparing one row with all {n_rows:,} rows"
    backend.require_memory(row_bytes, what, "Use fewer rows.")
    preferred_size = max(backend.cache_bytes // (8 * n_rows), _MIN_ROWS_PER_BLOCK)
    return _split(span, min(preferred_size, backend.memory_budget // row_bytes))


def _split(span: slice, max_size: int) -> list[slice]:
    pieces = batch_slices(span.stop - span.start, max_size)
    return [slice(span.start + piece.start, span.start + piece.stop) for piece in pieces]

"""Helpers for Arrow columns of strings."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def text_column(values: Sequence[str]) -> pa.ChunkedArray:
    """Make an Arrow column from Python strings."""
    return pa.chunked_array([values], pa.large_string())


def is_text(column: pa.ChunkedArray) -> bool:
    """Whether a column holds strings."""
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert any column to strings, with Python's `str` for the types that Arrow cannot cast."""
    try:
        return column if is_text(column) else column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        values = [None if value is None else str(value) for value in column.to_pylist()]
        return pa.chunked_array([values], pa.string())


def matches(text: pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    """Which cells match a regular expression in full. A null cell never does."""
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))

"""Vectors, such as embeddings: lists of numbers in one column, or columns ``name[0]``, ``name[1]``.

The first form is unpacked into the second, which any container or file can hold. The columns of a
vector share one scale and one weight, so distances between vectors keep their proportions.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpucx._utils.text import quoted

_UNPACKED = "vector sizes"  # the key, in a frame's `attrs`, of the lists that it was made from
_COMPONENT = re.compile(r"(.+)\[\d+\]", re.DOTALL)


def component_names(name: Any, size: int) -> list[str]:
    return [f"{name}[{index}]" for index in range(size)]


def vector_name(name: str) -> str | None:
    """The vector that a column belongs to, going by its name."""
    found = _COMPONENT.fullmatch(name) if name.endswith("]") else None
    return found[1] if found else None


def holds_number_lists(kind: pa.DataType) -> bool:
    lists = pa.ListType, pa.LargeListType, pa.FixedSizeListType
    if not isinstance(kind, lists):
        return False
    return pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)


def vector_size(column: pa.ChunkedArray) -> int | None:
    """The length of a column's lists of numbers, if all have the same. An empty one is missing."""
    if not holds_number_lists(column.type):
        return None
    lengths = set(pc.unique(pc.list_value_length(column)).to_pylist()) - {None, 0}
    return lengths.pop() if len(lengths) == 1 else None


def components(name: Any, column: pa.ChunkedArray) -> pd.DataFrame:
    """A column of lists as a frame of floats, made without an object for each cell."""
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    present = lengths > 0
    size = int(lengths[present.argmax()])
    if (ragged := present & (lengths != size)).any():
        row = int(ragged.argmax())
        raise ValueError(
            f"Column {quoted(name)} holds lists of {size} numbers, but row {row} has "
            f"{lengths[row]}. Lists are learned from only if all have one length."
        )
    values = pc.list_flatten(column).to_numpy()
    values = values.astype(np.result_type(values, np.float32), copy=False)
    matrix: NDArray = values.reshape(np.count_nonzero(present), size)
    if not present.all():
        matrix, filled = np.full((len(column), size), np.nan, matrix.dtype), matrix
        matrix[present] = filled
    return pd.DataFrame(matrix, columns=component_names(name, size), copy=False)


def with_vectors_unpacked(frame: pd.DataFrame) -> pd.DataFrame:
    """With the components of each column of lists in its place. Any other frame passes through."""
    objects = [place for place, dtype in enumerate(frame.dtypes) if _may_hold_lists(dtype)]
    found = {place: _as_lists(frame.iloc[:, place]) for place in objects}
    if not (lists := {place: own for place, own in found.items() if own is not None}):
        return frame
    pieces, start, sizes = [], 0, {}
    for place, column in lists.items():
        vector = components(frame.columns[place], column).set_axis(frame.index)
        pieces += [frame.iloc[:, start:place], vector]
        start, sizes[str(frame.columns[place])] = place + 1, vector.shape[1]
    return side_by_side([*pieces, frame.iloc[:, start:]], frame.attrs | {_UNPACKED: sizes})


def sizes_among(names: Iterable[Any]) -> Counter[str]:
    """How many components each vector has among these columns."""
    return Counter(filter(None, (vector_name(name) for name in names if isinstance(name, str))))


def like_training(frame: pd.DataFrame, names: Iterable[Any]) -> pd.DataFrame:
    """An unpacked frame, whose lists must be as long as these columns say, or all be empty."""
    if not (trained := sizes_among(names)):
        return frame
    for place in reversed(range(frame.shape[1])):
        if (name := str(frame.columns[place])) in trained and f"{name}[0]" not in frame:
            cells = frame.iloc[:, place].dropna()
            if not any(map(np.size, cells)):
                gaps = pd.DataFrame(np.nan, frame.index, component_names(name, trained[name]))
                pieces = frame.iloc[:, :place], gaps, frame.iloc[:, place + 1 :]
                frame = side_by_side(pieces, frame.attrs)
    # Further columns that are only named like components are ignored, as any others are.
    lists = frame.attrs.get(_UNPACKED, {})
    for name, size in sizes_among(frame.columns).items():
        if name in trained and size == lists.get(name) != trained[name]:
            raise ValueError(
                f"The vector {quoted(name)} has {size} numbers, but had {trained[name]} before."
            )
    return frame


def side_by_side(pieces: Sequence[pd.DataFrame], attrs: dict) -> pd.DataFrame:
    """Frames with one index as one frame, whose columns all have names."""
    joined = pd.concat([piece for piece in pieces if piece.shape[1]], axis="columns")
    joined.columns, joined.attrs = joined.columns.map(str), attrs
    return joined


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """With its lists of numbers still in Arrow's memory."""
    return table.to_pandas(
        types_mapper=lambda kind: pd.ArrowDtype(kind) if holds_number_lists(kind) else None
    )


def _may_hold_lists(dtype: Any) -> bool:
    return dtype.kind == "O" and isinstance(dtype, np.dtype | pd.ArrowDtype)


def _as_lists(column: pd.Series) -> pa.ChunkedArray | None:
    if isinstance(column.dtype, pd.ArrowDtype):
        lists = pa.array(column)
    elif column.dtype == object and _starts_with_numbers(column.to_numpy()):
        try:
            lists = pa.array(column, from_pandas=True)
        except pa.ArrowException as error:
            raise ValueError(
                f"Column {quoted(column.name)} holds lists of numbers, and other cells too: {error}"
            ) from error
    else:
        return None
    lists = lists if isinstance(lists, pa.ChunkedArray) else pa.chunked_array([lists])
    has_numbers = holds_number_lists(lists.type) and pc.max(pc.list_value_length(lists)).as_py()
    return lists if has_numbers else None


def _starts_with_numbers(cells: NDArray) -> bool:
    """Whether the first cell with a value is a list or an array of numbers."""
    for cell in cells:
        if isinstance(cell, list | np.ndarray):
            if np.size(cell):
                return np.ndim(cell) == 1 and np.asarray(cell).dtype.kind in "iuf"
        elif not (pd.api.types.is_scalar(cell) and pd.isna(cell)):
            return False
    return False

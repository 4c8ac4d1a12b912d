"""Vector columns, such as embeddings.

A user may give a vector as one column that holds lists of numbers, or as columns called
``name[0]``, ``name[1]`` and so on, its *components*. This module unpacks the first form into the
second, which any array or file can hold. The components later share one scale and one weight, so
that distances between vectors keep their proportions.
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

_SIZES_ATTR = "vector sizes"  # in a frame's `attrs`: the length of each list column it unpacked
_COMPONENT_NAME = re.compile(r"(.+)\[\d+\]", re.DOTALL)


def component_names(name: Any, size: int) -> list[str]:
    return [f"{name}[{index}]" for index in range(size)]


def vector_name(column_name: str) -> str | None:
    """The name of the vector that a column belongs to, such as "v" for "v[3]", or None."""
    match = _COMPONENT_NAME.fullmatch(column_name) if column_name.endswith("]") else None
    return match[1] if match else None


def vector_sizes(column_names: Iterable[Any]) -> Counter[str]:
    """The number of components that each vector has among these columns."""
    vectors = (vector_name(name) for name in column_names if isinstance(name, str))
    return Counter(filter(None, vectors))


def vector_size(column: pa.ChunkedArray) -> int | None:
    """The length that all a column's non-empty lists of numbers share, or None if there is none."""
    if not _is_number_list_type(column.type):
        return None
    lengths = set(pc.unique(pc.list_value_length(column)).to_pylist()) - {None, 0}
    return lengths.pop() if len(lengths) == 1 else None


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """Convert to pandas, but leave lists of numbers in Arrow's format, which unpacks quickly."""
    return table.to_pandas(
        types_mapper=lambda dtype: pd.ArrowDtype(dtype) if _is_number_list_type(dtype) else None
    )


def unpack_vectors(frame: pd.DataFrame) -> pd.DataFrame:
    """Replace each column of lists of numbers by its components."""
    candidates = [index for index, dtype in enumerate(frame.dtypes) if _may_hold_lists(dtype)]
    converted = {index: _as_arrow_lists(frame.iloc[:, index]) for index in candidates}
    list_columns = {index: lists for index, lists in converted.items() if lists is not None}
    if not list_columns:
        return frame
    pieces = []  # runs of ordinary columns, alternating with each vector's components
    sizes = {}
    start = 0
    for index, lists in list_columns.items():
        name = frame.columns[index]
        components = _unpack_lists(name, lists).set_axis(frame.index)
        pieces += [frame.iloc[:, start:index], components]
        sizes[str(name)] = components.shape[1]
        start = index + 1
    return _concat_columns([*pieces, frame.iloc[:, start:]], frame.attrs | {_SIZES_ATTR: sizes})


def match_training_vectors(frame: pd.DataFrame, training_names: Iterable[Any]) -> pd.DataFrame:
    """Check that an unpacked frame's vectors have the sizes that they had in training.

    A vector that is missing in every row could not be unpacked, since its size was unknown. It is
    expanded here, into columns of NaN.
    """
    training_sizes = vector_sizes(training_names)
    if not training_sizes:
        return frame
    for index in reversed(range(frame.shape[1])):  # so that expanding one shifts none still to come
        name = str(frame.columns[index])
        is_packed = name in training_sizes and f"{name}[0]" not in frame
        if is_packed and not any(map(np.size, frame.iloc[:, index].dropna())):
            missing = pd.DataFrame(np.nan, frame.index, component_names(name, training_sizes[name]))
            pieces = frame.iloc[:, :index], missing, frame.iloc[:, index + 1 :]
            frame = _concat_columns(pieces, frame.attrs)
    # Only lists are checked. A spare column called name[9] is ignored, like any other spare column.
    list_sizes = frame.attrs.get(_SIZES_ATTR, {})
    for name, size in vector_sizes(frame.columns).items():
        came_from_lists = size == list_sizes.get(name)
        if came_from_lists and name in training_sizes and size != training_sizes[name]:
            raise ValueError(
                f"The vector {quoted(name)} has {size} numbers, but had {training_sizes[name]} in "
                "the training table."
            )
    return frame


def _unpack_lists(name: Any, lists: pa.ChunkedArray) -> pd.DataFrame:
    """A frame of components, made without a Python object for each cell. Empty lists give NaN."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    is_present = lengths > 0
    size = int(lengths[is_present.argmax()])
    has_wrong_size = is_present & (lengths != size)
    if has_wrong_size.any():
        row = int(has_wrong_size.argmax())
        raise ValueError(
            f"Column {quoted(name)} holds lists of {size} numbers, but row {row} has "
            f"{lengths[row]}. Give all its lists the same length, or drop the column."
        )
    values = pc.list_flatten(lists).to_numpy()
    values = values.astype(np.result_type(values, np.float32), copy=False)
    present_rows = values.reshape(np.count_nonzero(is_present), size)
    matrix: NDArray = present_rows
    if not is_present.all():
        matrix = np.full((len(lists), size), np.nan, values.dtype)
        matrix[is_present] = present_rows
    return pd.DataFrame(matrix, columns=component_names(name, size), copy=False)


def _concat_columns(pieces: Sequence[pd.DataFrame], attrs: dict) -> pd.DataFrame:
    """Join frames side by side. All names become strings, as the components' are."""
    joined = pd.concat([piece for piece in pieces if piece.shape[1]], axis="columns")
    joined.columns = joined.columns.map(str)
    joined.attrs = attrs
    return joined


def _is_number_list_type(dtype: pa.DataType) -> bool:
    if not isinstance(dtype, (pa.ListType, pa.LargeListType, pa.FixedSizeListType)):
        return False
    return pa.types.is_floating(dtype.value_type) or pa.types.is_integer(dtype.value_type)


def _may_hold_lists(dtype: Any) -> bool:
    return dtype.kind == "O" and isinstance(dtype, np.dtype | pd.ArrowDtype)


def _as_arrow_lists(column: pd.Series) -> pa.ChunkedArray | None:
    """The column in Arrow's format, if it holds lists of numbers that are not all empty."""
    if isinstance(column.dtype, pd.ArrowDtype):
        lists = pa.array(column)
    elif column.dtype == object and _starts_with_number_list(column.to_numpy()):
        try:
            lists = pa.array(column, from_pandas=True)
        except pa.ArrowException as error:
            raise ValueError(
                f"Column {quoted(column.name)} mixes lists of numbers with other values: {error}"
            ) from error
    else:
        return None
    if not isinstance(lists, pa.ChunkedArray):
        lists = pa.chunked_array([lists])
    has_numbers = _is_number_list_type(lists.type) and pc.max(pc.list_value_length(lists)).as_py()
    return lists if has_numbers else None


def _starts_with_number_list(cells: NDArray) -> bool:
    """Whether the first cell that is not missing or empty is a list or an array of numbers."""
    for cell in cells:
        if isinstance(cell, list | np.ndarray):
            if np.size(cell):
                return np.ndim(cell) == 1 and np.asarray(cell).dtype.kind in "iuf"
        elif not (pd.api.types.is_scalar(cell) and pd.isna(cell)):
            return False
    return False

"""Match a user's table or file to the columns that a model was trained on, and back again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpucx._utils.memory import densify
from gpucx.analysis.model import migrations
from gpucx.backends.arrays import to_host
from gpucx.data.alignment import align_columns, has_names
from gpucx.data.containers import as_pandas, column_names
from gpucx.data.vectors import vector_name
from gpucx.io.reading import ReadingRecord

if TYPE_CHECKING:
    from gpucx.analysis.model.model import Model


def select_model_columns(model: "Model", X: Any) -> pd.DataFrame:
    """The columns of X that the model reads, in its order. Their values are not yet parsed.

    They are found by name if both X and the training table have names (`model.named`). Otherwise X
    needs that table's number of columns (`width`), and they are taken from the same `positions`.
    """
    if isinstance(X, pd.DataFrame) and not has_names(X.columns):
        # Without a header, a frame as wide as the training file is taken to have its columns.
        names = model.reading.names_for(X.shape[1], model.target)
        if names:
            X = X.set_axis(names, axis="columns")
    frame = align_columns(X, model.columns, model.positions, model.width, named=model.named)
    if not isinstance(frame, pd.DataFrame):
        frame = pd.DataFrame(densify(to_host(frame)), copy=False)
    if frame.columns.tolist() != model.columns:
        frame = frame.set_axis(model.columns, axis="columns")
    if model.dates_as_seconds:  # a model from a version 1 file, which was trained that way
        return migrations.with_dates_as_seconds(frame, frame.columns[~model.encoder.nominal_])
    return frame


def file_reading(model: "Model") -> ReadingRecord:
    """The options and column names with which to read a file of new rows for this model.

    A model that was trained from Python had no file. It is treated as if it had one, with the
    training table's columns and then the labels.
    """
    # The training data's decimal mark settles an ambiguous number, such as "1,234".
    reading = replace(model.reading, proven_decimal=model.schema.conventions.decimal)
    # Only reading a file records its column names, or that it had `spare` (unused) columns.
    if reading.names or reading.spare:
        return reading
    names = [f"column {index + 1}" if model.named else f"x{index}" for index in range(model.width)]
    for position, name in zip(model.positions, model.columns, strict=True):
        names[position] = name
    # New rows may lack an unused column only if names are matched. An array must have them all.
    has_unused_columns = len(model.columns) < model.width and model.named
    return replace(reading, names=[*names, model.target or ""], spare=has_unused_columns)


def expand_to_user_columns(model: "Model", values: pd.DataFrame, X: Any) -> pd.DataFrame:
    """Rearrange values for the model's columns into the columns of X, with 0 in the unused ones."""
    table = as_pandas(X)
    is_records = isinstance(table, list | tuple) and isinstance(table[0], Mapping)
    if isinstance(table, Mapping) or is_records:
        return values  # dicts have no order of columns to follow
    columns = table.columns if isinstance(table, pd.DataFrame) else pd.RangeIndex(model.width)
    # Selecting from a row of column indices shows where each of the model's columns is in X.
    indices = pd.DataFrame([range(len(columns))], columns=columns)
    positions = select_model_columns(model, indices).iloc[0].to_numpy(int)
    expanded = np.zeros((len(values), len(columns)))
    expanded[:, positions] = values
    frame = pd.DataFrame(expanded, values.index, columns)
    # `as_pandas` splits a column of vectors into one column for each component.
    has_vector_columns = len(column_names(X)) < len(column_names(table))
    return sum_vector_components(frame) if has_vector_columns else frame


def sum_vector_components(values: pd.DataFrame) -> pd.DataFrame:
    """Replace the columns of each vector's components with their sum, under the vector's name."""
    names = [vector_name(name) or name for name in values.columns]
    return values.T.groupby(names, sort=False).sum().T

"""What a model tells `gpucx.data.alignment` and the file reader of its training table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpucx._utils.memory import densify
from gpucx.analysis.model import migrations
from gpucx.backends.arrays import to_host
from gpucx.data.alignment import has_names, line_up
from gpucx.data.containers import as_pandas, column_names
from gpucx.data.vectors import vector_name
from gpucx.io.reading import Reading

if TYPE_CHECKING:
    from gpucx.analysis.model.model import Model


def needed_columns(model: "Model", X: Any) -> pd.DataFrame:
    """The columns that it reads, with their cells as they are. `Model.schema` reads those."""
    headerless = isinstance(X, pd.DataFrame) and not has_names(X.columns)
    if headerless and (names := model.reading.names_for(X.shape[1], model.target)):
        X = X.set_axis(names, axis="columns")
    frame = line_up(X, model.columns, model.positions, model.width, named=model.named)
    if not isinstance(frame, pd.DataFrame):
        frame = pd.DataFrame(densify(to_host(frame)), copy=False)
    if frame.columns.tolist() != model.columns:
        frame = frame.set_axis(model.columns, axis="columns")
    if model.dates_as_seconds:
        return migrations.with_dates_as_seconds(frame, frame.columns[~model.encoder.nominal_])
    return frame


def file_reading(model: "Model") -> Reading:
    """How to read a file for it. A table from Python counts as a file with its labels last."""
    reading = replace(model.reading, proven_decimal=model.schema.conventions.decimal)
    if reading.names or reading.spare:
        return reading
    names = [f"column {place + 1}" if model.named else f"x{place}" for place in range(model.width)]
    for place, name in zip(model.positions, model.columns, strict=True):
        names[place] = name
    spare = len(model.columns) < model.width and model.named
    return replace(reading, names=[*names, model.target or ""], spare=spare)


def in_given_columns(model: "Model", values: pd.DataFrame, X: Any) -> pd.DataFrame:
    """A value for each cell that the model reads, with a column of zeros for every other of X."""
    given, X = X, as_pandas(X)
    if isinstance(X, Mapping) or (isinstance(X, list | tuple) and isinstance(X[0], Mapping)):
        return values
    titles = X.columns if isinstance(X, pd.DataFrame) else pd.RangeIndex(model.width)
    # Lining up a row of column numbers shows where each needed column stood.
    numbers = pd.DataFrame([range(len(titles))], columns=titles)
    places = needed_columns(model, numbers).iloc[0].to_numpy(int)
    spread = np.zeros((len(values), len(titles)))
    spread[:, places] = values
    found = pd.DataFrame(spread, values.index, titles)
    return with_vectors_summed(found) if len(column_names(given)) < len(column_names(X)) else found


def with_vectors_summed(values: pd.DataFrame) -> pd.DataFrame:
    """With one column for each vector, in place of its components."""
    titles = [vector_name(title) or title for title in values.columns]
    return values.T.groupby(titles, sort=False).sum().T

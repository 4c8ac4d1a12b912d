"""Finding a model's columns in a new table."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from gpucx.analysis.model import migrations
from gpucx.backends.arrays import to_host
from gpucx.data.containers import as_pandas, take_columns
from gpucx.data.memory import dense
from gpucx.data.schema import as_table
from gpucx.data.text import listing

if TYPE_CHECKING:
    from gpucx.analysis.model.model import Model


def needed_columns(model: "Model", X: Any) -> pd.DataFrame:
    """The columns that it reads, with cells that meant "no value" in training as missing."""
    X = as_pandas(X)
    by_name = model.named and isinstance(X, pd.DataFrame)
    frame = _by_name(model, X) if by_name else _by_position(model, X)
    if words := model.reading.missing:
        numbers = pd.to_numeric(pd.Series(words), errors="coerce").dropna()
        frame = frame.mask(frame.isin([*words, *numbers]))
    if model.dates_as_seconds:
        return migrations.with_dates_as_seconds(frame, frame.columns[~model.encoder.nominal_])
    return frame


def _by_name(model: "Model", X: pd.DataFrame) -> pd.DataFrame:
    if missing := [name for name in model.columns if name not in X.columns]:
        raise ValueError(f"The model needs columns that the table lacks: {listing(missing)}.")
    table = X if X.columns.tolist() == model.columns else X[model.columns]
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()].unique()
        raise ValueError(f"The table has more than one column called {listing(repeated)}.")
    return table


def _by_position(model: "Model", X: Any) -> pd.DataFrame:
    X = as_table(X)
    if X.shape[1] != model.width:
        raise ValueError(f"X has {X.shape[1]} columns, but the training table had {model.width}.")
    cells = dense(to_host(take_columns(X, model.positions)))
    return pd.DataFrame(cells, copy=False).set_axis(model.columns, axis="columns")

"""Finding the columns of a trained table in a new one, be that a file, a frame or records."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd

from gpucx._utils.text import normalize_text, quoted_list
from gpucx.data.containers import as_pandas, take_columns
from gpucx.data.schema import as_table
from gpucx.data.vectors import like_training, vector_name


def line_up(
    X: Any,
    wanted: Sequence[Any],
    positions: Sequence[int],
    width: int,
    *,
    named: bool,
    what: str = "The table",
) -> Any:
    """The `wanted` columns, which stood at these `positions` in a table of this `width`.

    They are found by name in records, and in a frame if both it and that table have names.
    Returns what `as_table` does.
    """
    if (records := _records(X, wanted)) is not None:
        X, by_name = as_pandas(records), True
    else:
        X = as_pandas(X)
        by_name = named and isinstance(X, pd.DataFrame)
        by_name = by_name and (has_names(X.columns) or not has_names(wanted))
    if isinstance(X, pd.DataFrame):
        X = like_training(X, wanted)
        by_name = by_name or (named and has_names(X.columns))
    if by_name:
        positions = list(find_columns(wanted, X.columns.tolist(), what).values())
    X = as_table(X)
    if not by_name and X.shape[1] != width:
        raise ValueError(f"{what} has {X.shape[1]} columns, but the training table had {width}.")
    return X if list(positions) == list(range(X.shape[1])) else take_columns(X, positions)


def find_columns(
    wanted: Sequence[Any], present: Sequence[Any], what: str, optional: Collection[Any] = ()
) -> dict[Any, int]:
    """The place of each wanted name: as it is, or else whatever its case and padding."""
    places = defaultdict(list)
    for place, name in enumerate(present):
        places[name].append(place)
    if absent := [name for name in wanted if name not in places]:
        spare, taken = defaultdict(list), set(wanted)
        for place, name in enumerate(present):
            if name not in taken:
                spare[_name_key(name)].append(place)
        places.update({name: spare.pop(_name_key(name), []) for name in absent})
    if lacking := [name for name in wanted if not places[name] and name not in optional]:
        raise ValueError(
            f"{what} lacks columns that are needed: {quoted_list(lacking)}. It has "
            f"{quoted_list(present) or 'none'}."
        )
    if repeated := [name for name in wanted if len(places[name]) > 1]:
        raise ValueError(f"{what} has more than one column called {quoted_list(repeated)}.")
    return {name: places[name][0] for name in wanted if places[name]}


def has_names(columns: Collection[Any]) -> bool:
    """Whether columns have names, and not just the numbers that pandas gives them."""
    return any(isinstance(name, str) for name in columns)


def _name_key(name: Any) -> str:
    """pandas and polars call a repeated or a nameless column otherwise than `read_table` does."""
    key = normalize_text(str(name)).casefold()
    key = re.sub(r"^unnamed: (\d+)$", lambda found: f"x{int(found[1]) + 1}", key)
    key = re.sub(r"_duplicated_(\d+)$", lambda found: f" ({int(found[1]) + 2})", key)
    return re.sub(r"\.([1-9]\d*)$", lambda found: f" ({int(found[1]) + 1})", key)


def _records(X: Any, wanted: Sequence[Any]) -> pd.DataFrame | None:
    """A dict of cells or of columns, or a list of dicts, as a frame. None for anything else."""
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        return pd.DataFrame(list(map(dict, X)))
    if not isinstance(X, Mapping) or hasattr(X, "tocsr"):  # a sparse matrix of keys is a dict too
        return None
    vectors = {vector_name(str(name)) for name in wanted}
    if not (X and all(_is_column(cells, name in vectors) for name, cells in X.items())):
        return pd.DataFrame([dict(X)])
    if len({len(cells) for cells in X.values()}) > 1:
        lengths = ", ".join(f"{len(cells)} in {name!r}" for name, cells in X.items())
        raise ValueError(f"The columns differ in their number of cells: {lengths}.")
    return pd.DataFrame({name: list(cells) for name, cells in X.items()})


def _is_column(cells: Any, of_vectors: bool) -> bool:
    """A flat list is one cell, in a column of vectors."""
    is_list = pd.api.types.is_list_like
    return is_list(cells) and (not of_vectors or any(map(is_list, cells)))

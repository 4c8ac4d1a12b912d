"""Matching the columns of a new table to those that a model was trained on.

Columns are matched by name where both tables have names, and otherwise by position. A column of
*vectors*, such as embeddings, has a list in each cell, and is expanded to a column for each number.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd

from gpucx._utils.text import normalize_text, quoted_list
from gpucx.data.containers import as_pandas, take_columns
from gpucx.data.schema import as_frame_or_matrix
from gpucx.data.vectors import match_training_vectors, vector_name


def align_columns(
    X: Any,
    wanted: Sequence[Any],
    positions: Sequence[int],
    n_training_columns: int,
    *,
    named: bool,
    what: str = "The table",
) -> Any:
    """Select the `wanted` columns of X in that order, as a pandas DataFrame or a matrix.

    They stood at these `positions` in the training table, and `named` says whether it had column
    names. Dicts and lists of dicts are always matched by name. `what` names X in error messages.
    """
    records = _records_to_frame(X, wanted)
    X = as_pandas(X if records is None else records)
    by_name = records is not None
    if isinstance(X, pd.DataFrame):
        # Match by label if X has names, or if both tables have only integer column labels.
        by_name |= named and (has_names(X.columns) or not has_names(wanted))
        X = match_training_vectors(X, wanted)
        by_name |= named and has_names(X.columns)  # expanding a vector turns labels into text
    if by_name:
        positions = list(find_columns(wanted, X.columns.tolist(), what).values())
    X = as_frame_or_matrix(X)
    if not by_name and X.shape[1] != n_training_columns:
        raise ValueError(
            f"{what} has {X.shape[1]} columns, but the training table had {n_training_columns}."
        )
    is_aligned = list(positions) == list(range(X.shape[1]))
    return X if is_aligned else take_columns(X, positions)


def find_columns(
    wanted: Sequence[Any], present: Sequence[Any], what: str, optional: Collection[Any] = ()
) -> dict[Any, int]:
    """The index in `present` of each wanted name.

    Case and spacing are ignored for a name that has no exact match. Raises an error if a name
    matches several columns, or if it matches none and is not `optional`.
    """
    matches = defaultdict(list)
    for index, name in enumerate(present):
        matches[name].append(index)
    if unmatched := [name for name in wanted if name not in matches]:
        wanted_names = set(wanted)
        unclaimed = defaultdict(list)
        for index, name in enumerate(present):
            if name not in wanted_names:
                unclaimed[_normalize_name(name)].append(index)
        matches.update({name: unclaimed.pop(_normalize_name(name), []) for name in unmatched})
    if missing := [name for name in wanted if not matches[name] and name not in optional]:
        raise ValueError(
            f"{what} lacks columns that are needed: {quoted_list(missing)}. It has "
            f"{quoted_list(present) or 'none'}."
        )
    if repeated := [name for name in wanted if len(matches[name]) > 1]:
        raise ValueError(f"{what} has more than one column called {quoted_list(repeated)}.")
    return {name: matches[name][0] for name in wanted if matches[name]}


def has_names(columns: Collection[Any]) -> bool:
    """Whether columns have names, and not just the integer labels that pandas gives them."""
    return any(isinstance(name, str) for name in columns)


def _normalize_name(name: Any) -> str:
    """Fold case and spacing, and convert the names that other readers make up to `read_table`'s.

    pandas' "Unnamed: 0" becomes "x1". Its "a.1" and polars' "a_duplicated_0" become "a (2)".
    """
    key = normalize_text(str(name)).casefold()
    key = re.sub(r"^unnamed: (\d+)$", lambda match: f"x{int(match[1]) + 1}", key)
    key = re.sub(r"_duplicated_(\d+)$", lambda match: f" ({int(match[1]) + 2})", key)
    return re.sub(r"\.([1-9]\d*)$", lambda match: f" ({int(match[1]) + 1})", key)


def _records_to_frame(X: Any, wanted: Sequence[Any]) -> pd.DataFrame | None:
    """Convert a list of dicts, a dict of columns, or one row as a dict. None for anything else."""
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        return pd.DataFrame(list(map(dict, X)))
    if not isinstance(X, Mapping) or hasattr(X, "tocsr"):  # SciPy's DOK matrix is a dict too
        return None
    vectors = {vector_name(str(name)) for name in wanted}
    holds_columns = X and all(_is_column(value, name in vectors) for name, value in X.items())
    if not holds_columns:
        return pd.DataFrame([dict(X)])
    if len({len(column) for column in X.values()}) > 1:
        lengths = ", ".join(f"{len(column)} in {name!r}" for name, column in X.items())
        raise ValueError(f"The columns differ in their number of cells: {lengths}.")
    return pd.DataFrame({name: list(column) for name, column in X.items()})


def _is_column(value: Any, holds_vectors: bool) -> bool:
    """Whether a dict's value is a whole column. For a column of vectors, a flat list is a cell."""
    is_list = pd.api.types.is_list_like
    return is_list(value) and (not holds_vectors or any(map(is_list, value)))

"""Naming the columns of a later file that has no header, after those of the training table."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from gpucx._utils.text import pluralize, quoted_list
from gpucx.data.values.categories import ABSENT, respelled, tidied
from gpucx.io.cells import RawTable, unique_names
from gpucx.io.inference.categories import distinct
from gpucx.io.reading import Reading


def with_training_names(
    cells: RawTable, reading: Reading, target: str | None, classes: list[str]
) -> RawTable:
    """A file that has names of its own is left as it is."""
    names, count = cells.table.column_names, cells.table.num_columns
    if cells.titles is None and "x0" in reading.names and "x0" not in names:
        # The columns of an array are numbered from 0, and those of a file from 1.
        lower = {f"x{place + 1}": f"x{place}" for place in range(count)}
        return _renamed(cells, [lower.get(name, name) for name in names])
    bare_matrix = cells.titles is None and not cells.sparse and names == unique_names([""] * count)
    if not (cells.titles == {} or bare_matrix) or not (reading.names or reading.spare):
        return cells
    trained = reading.names_for(count, target)
    if not reading.names:
        problem = "the model does not record that file's columns"
    elif trained is None or (cells.has_blank_column and trained != reading.names):
        problem = (
            f"{pluralize(count, 'column')} with values, not {len(reading.names) - 1} and the target"
        )
    elif not (problem := _misfit(cells, reading, target, classes)):
        if trained != names:
            cells.notes.append(
                f"It has no header, so its columns are taken as {quoted_list(trained)}."
            )
        return _renamed(cells, trained)
    raise ValueError(
        f"It has no header and {problem}, so it cannot be lined up with the training table. "
        "Add a header."
    )


def header_is_a_row(cells: RawTable, columns: Collection[str], levels: Collection[str]) -> bool:
    """Whether what was taken for a header names no column, but is mostly known categories."""
    titles = [title.strip() for title in (cells.titles or {}).values()]
    return set(columns).isdisjoint(titles) and 2 * len(set(titles) & set(levels)) > len(set(titles))


def _misfit(cells: RawTable, reading: Reading, target: str | None, classes: list[str]) -> str:
    """Any sign that the labels are not where the number of columns puts them."""
    count = cells.table.num_columns
    place = reading.names.index(target) if target in reading.names else len(reading.names) - 1
    if count == len(reading.names):
        if _holds_classes(cells, place, classes) is False:
            return f"its column {place + 1} does not hold the model's classes"
    elif reading.spare and any(
        _holds_classes(cells, at, classes) for at in {max(0, place - 1), min(place, count - 1)}
    ):
        return "the column that it lacks could be the target, or one that is not used"
    return ""


def _holds_classes(cells: RawTable, place: int, classes: list[str]) -> bool | None:
    """Whether most cells of a column are classes. None if it is blank, or one placeholder."""
    codes, values = distinct(cells, cells.table.column_names[place])
    levels = respelled(tidied(values, ABSENT), classes, match_case=False)
    known = np.array([level in classes for level in levels])
    present = np.array([level is not None for level in levels])
    if known[codes].sum() * 2 > present[codes].sum():
        return True
    return False if present.sum() > 1 else None


def _renamed(cells: RawTable, names: list[str]) -> RawTable:
    new = dict(zip(cells.table.column_names, names, strict=True))
    sheet = cells.sheet and {new[name]: own for name, own in cells.sheet.items()}
    return replace(cells, table=cells.table.rename_columns(names), sheet=sheet)

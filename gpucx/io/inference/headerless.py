"""Giving a file without a header the column names of the model's training table, by position.

`reading` records how the training file was read: `names` are its columns, including the target,
and `spare` says whether any of them was left out of the features.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from gpucx._utils.text import pluralize, quoted_list
from gpucx.data.values.categories import MISSING_MARKERS, match_spellings, normalize_categories
from gpucx.io.cells import RawTable, default_names
from gpucx.io.inference.categories import factorize
from gpucx.io.reading import ReadingRecord


def with_training_names(
    raw: RawTable, reading: ReadingRecord, target: str | None, classes: list[str]
) -> RawTable:
    """Name the columns as in training, or refuse if that is unsafe. Named columns are kept."""
    names = raw.names
    n_columns = len(names)
    if raw.titles is None and "x0" in reading.names and "x0" not in names:
        # The model was trained on an array, whose columns count from x0. A file's count from x1.
        from_zero = {f"x{index + 1}": f"x{index}" for index in range(n_columns)}
        return _rename(raw, [from_zero.get(name, name) for name in names])
    is_bare_matrix = raw.titles is None and not raw.sparse and names == default_names(n_columns)
    is_unnamed = raw.lacks_header or is_bare_matrix
    has_training_record = reading.names or reading.spare
    if not (is_unnamed and has_training_record):
        return raw

    training_names = reading.names_for(n_columns, target)
    if not reading.names:
        problem = "the model does not record the order of its training columns"
    elif training_names is None or (raw.dropped_blank_column and training_names != reading.names):
        problem = (
            f"it has {pluralize(n_columns, 'non-empty column')}, but the training table had "
            f"{len(reading.names) - 1} plus the target"
        )
    elif not (problem := _target_position_problem(raw, reading, target, classes)):
        if training_names != names:
            listed = quoted_list(training_names)
            raw.notes.append(f"The file has no header, so its columns are taken as {listed}.")
        return _rename(raw, training_names)
    raise ValueError(
        f"It has no header, and cannot be lined up with the training table: {problem}. "
        "Add a header."
    )


def header_looks_like_data(
    raw: RawTable, model_columns: Collection[str], known_levels: Collection[str]
) -> bool:
    """Whether the supposed header names none of the model's columns, and is mostly categories."""
    titles = {title.strip() for title in (raw.titles or {}).values()}
    return titles.isdisjoint(model_columns) and 2 * len(titles & set(known_levels)) > len(titles)


def _target_position_problem(
    raw: RawTable, reading: ReadingRecord, target: str | None, classes: list[str]
) -> str:
    """Why the file's width may mislead about whether it includes the target. "" if it does not."""
    n_columns = raw.table.num_columns
    index = reading.names.index(target) if target in reading.names else len(reading.names) - 1
    if n_columns == len(reading.names):
        if _holds_classes(raw, index, classes) is False:
            return f"its column {index + 1} does not hold the model's classes"
    elif reading.spare:
        # If an unused column is absent, and not the target, the labels are at one of these.
        candidates = {max(0, index - 1), min(index, n_columns - 1)}
        if any(_holds_classes(raw, candidate, classes) for candidate in candidates):
            return "it has one column fewer, which could be the target or an unused column"
    return ""


def _holds_classes(raw: RawTable, index: int, classes: list[str]) -> bool | None:
    """Whether most cells of a column are classes. None if it is blank or a constant placeholder."""
    codes, values = factorize(raw, raw.names[index])
    levels = match_spellings(
        normalize_categories(values, MISSING_MARKERS), classes, match_case=False
    )
    is_class = np.array([level in classes for level in levels])
    is_present = np.array([level is not None for level in levels])
    if 2 * is_class[codes].sum() > is_present[codes].sum():
        return True
    has_several_values = is_present.sum() > 1
    return False if has_several_values else None


def _rename(raw: RawTable, names: list[str]) -> RawTable:
    new_name = dict(zip(raw.names, names, strict=True))
    values = raw.sheet_values and {new_name[old]: raw.sheet_values[old] for old in raw.sheet_values}
    return replace(raw, table=raw.table.rename_columns(names), sheet_values=values)

"""A file of a model's probabilities, with a row for each of a table's."""

import re
from typing import Any

import pandas as pd

from gpucx._utils.text import pluralize, quoted_list
from gpucx.data.columns import level_name, respelled
from gpucx.io.cells import Options
from gpucx.io.formats import naming, read_cells
from gpucx.io.inference.numbers import read_numbers
from gpucx.io.table import LoadedFile


def read_probabilities(path: str, file: LoadedFile) -> Any:
    """The columns named after the classes, as ``cat`` or ``probability_cat``, in their order.

    A file without names must have just those columns, in the order of the sorted labels.
    """
    classes = [level_name(label) for label in sorted(file.y.unique().tolist())]
    with naming(path):
        cells = read_cells(path, Options()).in_one_table()
        if len(cells.rows) == len(file.cells.rows) + 1 and cells.titles == {}:
            cells = read_cells(path, Options(header=1))  # the classes are numbers
        names = cells.table.column_names
        bare = respelled([re.sub("(?i)^probability_", "", name) for name in names], classes)
        by_class = dict(zip(bare, names, strict=True))
        if len(folded := {label.casefold(): label for label in classes}) == len(classes):
            by_class = {folded.get(str(own).casefold()): name for own, name in by_class.items()}
        if all(label in by_class for label in classes):
            names = [by_class[label] for label in classes]
        elif names != [f"x{place + 1}" for place in range(len(classes))]:
            lacking = quoted_list(label for label in classes if label not in by_class)
            raise ValueError(f"It needs a column for each class, but has none for {lacking}.")
        numbers = read_numbers(cells, names, Options())
        if strays := [name for name in names if name not in numbers]:
            raise ValueError(f"These columns hold more than numbers: {quoted_list(strays)}.")
        values = pd.DataFrame(numbers)[names].to_numpy()
        if len(values) not in (len(file.X), len(file.cells.rows)):
            raise ValueError(
                f"It has {pluralize(len(values), 'row')}, but the data has {len(file.X):,}."
            )
        return values if len(values) == len(file.X) else values[file.positions]

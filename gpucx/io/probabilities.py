"""Reading the user's own predicted probabilities: a row per data row, and a column per class."""

import re

import pandas as pd

from gpucx._utils.text import pluralize, quoted_list
from gpucx.backends.types import Floats
from gpucx.data.values.categories import match_spellings
from gpucx.io.cells import Options, default_names
from gpucx.io.files import errors_naming
from gpucx.io.formats import read_raw_table
from gpucx.io.inference.numbers import read_numbers
from gpucx.io.table import LoadedFile


def read_probabilities(path: str, file: LoadedFile) -> Floats:
    """A matrix with a row for each of `file.X`, and columns in the order of the sorted classes."""
    with errors_naming(path):
        n_file_rows = len(file.raw.row_numbers)  # including those that `file.X` skips
        raw = read_raw_table(path, Options()).materialize()
        if raw.lacks_header and len(raw.row_numbers) == n_file_rows + 1:
            # Numeric class names were taken for a row.
            raw = read_raw_table(path, Options(header=1))
        names = _class_columns(raw.names, file.class_names)
        numbers = read_numbers(raw, names, Options()).values
        if not_numeric := [name for name in names if name not in numbers]:
            raise ValueError(f"These columns must hold only numbers: {quoted_list(not_numeric)}.")
        probabilities = pd.DataFrame(numbers)[names].to_numpy()
        if len(probabilities) == len(file.X):
            return probabilities
        if len(probabilities) == n_file_rows:
            return probabilities[file.positions]
        raise ValueError(
            f"It has {pluralize(len(probabilities), 'row')}, but the data has {len(file.X):,}."
        )


def _class_columns(names: list[str], classes: list[str]) -> list[str]:
    """The column for each class, named like ``cat`` or ``probability_cat``.

    A file without a header must have exactly one column for each class, in order.
    """
    labels = match_spellings([re.sub("(?i)^probability_", "", name) for name in names], classes)
    column_of = dict(zip(labels, names, strict=True))
    by_casefold = {label.casefold(): label for label in classes}
    if len(by_casefold) == len(classes):  # no two classes differ only by case
        column_of = {by_casefold.get(str(key).casefold()): name for key, name in column_of.items()}
    missing = [label for label in classes if label not in column_of]
    if not missing:
        return [column_of[label] for label in classes]
    if names == default_names(len(classes)):
        return names
    raise ValueError(f"It needs a column for each class, but has none for {quoted_list(missing)}.")

"""Loading a file as features X and labels y, with a record of what was left out and why.

`load_table` infers the target and the type of each column, for training. `load_for_model` reads
the columns that a fitted model expects, in the types that it expects.
"""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from gpucx._utils.text import find_name, pluralize, quoted
from gpucx.backends.arrays import batch_slices
from gpucx.backends.types import Indices
from gpucx.data.alignment import find_columns
from gpucx.data.values.categories import category_name
from gpucx.data.values.numbers import is_missing
from gpucx.data.values.roles import left_out_notes
from gpucx.data.values.strings import is_text
from gpucx.data.vectors import vector_name
from gpucx.io.cells import NESTED, NOT_INPUT, Options, RawTable, default_names
from gpucx.io.files import errors_naming
from gpucx.io.formats import read_raw_table
from gpucx.io.inference import target as targets
from gpucx.io.inference.added import ADDED_BY_GPUCX, added_columns
from gpucx.io.inference.categories import read_labels
from gpucx.io.inference.data_rows import find_data_rows
from gpucx.io.inference.features import ModelColumns, infer_features, read_model_features
from gpucx.io.inference.headerless import header_looks_like_data, with_training_names
from gpucx.io.reading import ReadingRecord
from gpucx.io.settings import ReadSettings

_KEEPABLE_REASONS = "identifier", NOT_INPUT, ADDED_BY_GPUCX
# Plainer words for the printed notes. The JSON output keeps the reasons themselves.
_REASON_WORDS = {
    NOT_INPUT: "marked as not a feature, or outside the table",
    NESTED: "lists or records",
}
_COUNTING_BLOCK_CELLS = 2**24  # bounds the memory taken to count missing values


@dataclass
class LoadedFile:
    """A file's features and labels. `X` and `y` are indexed by the file's row numbers."""

    raw: RawTable
    X: pd.DataFrame
    y: pd.Series  # from `load_for_model`, it has only the rows that have a label
    positions: Indices  # the index in `raw` of each row of X
    left_out: dict[str, str]  # column name -> why it is not a feature
    reading: ReadingRecord  # how the file was read, so that later files can be read alike
    n_unlabelled: int = 0

    @property
    def text_names(self) -> list[str]:
        """The columns of X that hold free text."""
        return self.X.iloc[:0].select_dtypes(exclude=["number", "category"]).columns.tolist()

    @property
    def class_names(self) -> list[str]:
        """The sorted classes, as text."""
        return [category_name(label) for label in sorted(self.y.unique().tolist())]

    def column(self, name: str) -> pd.Series:
        """Any column of the file, for the rows of X. Text is stripped but not parsed."""
        name = find_name(name, self.raw.names, "column")
        column = self.raw.table[name].take(self.positions)
        values = column.to_pandas().set_axis(self.X.index).rename(name)
        if not is_text(column):
            return values
        return values.str.strip().mask(is_missing(column, self.reading.missing))

    def with_dates(self) -> pd.DataFrame:
        """`X` plus the date columns, which are left out of it but which some methods use."""
        dates = {name: self.column(name) for name, why in self.left_out.items() if why == "dates"}
        return self.X.assign(**dates) if dates else self.X

    def format_labels(self, labels: Any) -> pa.Array:
        """Predicted or suggested labels as a column to write, in the file's type and spelling."""
        try:
            column = pa.array(pd.Series(labels), from_pandas=True)
        except pa.ArrowException:
            column = None
        if column is None or isinstance(column.type, pa.ExtensionType):  # such as intervals
            return pa.array([None if pd.isna(label) else str(label) for label in labels])
        if self.raw.is_text_file:
            if pa.types.is_boolean(column.type) and len(self.reading.booleans) == 2:
                return pa.array(self.reading.booleans).take(column.cast(pa.int8()))
        elif self.y.name in self.raw.names and not is_text(self.raw.table[self.y.name]):
            with suppress(pa.ArrowException):
                converted = column.cast(self.raw.table[self.y.name].type)
                if converted.cast(column.type) == column:  # no label was changed
                    return converted
        return column

    def summary(self) -> dict[str, Any]:
        """What was read, for the JSON output."""
        X = self.X
        n_nominal = sum(isinstance(dtype, pd.CategoricalDtype) for dtype in X.dtypes)
        n_text = len(self.text_names)
        vector_of_component = [name for name in map(vector_name, X.columns) if name]
        blocks = batch_slices(len(X), _COUNTING_BLOCK_CELLS // X.shape[1])
        class_sizes = self.y.value_counts().sort_index().to_dict()
        return {
            "rows": len(X),
            "numeric_columns": X.shape[1] - n_nominal - n_text - len(vector_of_component),
            "nominal_columns": n_nominal,
            "text_columns": n_text,
            "vector_columns": len(set(vector_of_component)),
            "missing_cells": sum(int(X.iloc[block].isna().to_numpy().sum()) for block in blocks),
            "target": self.y.name,
            "classes": {str(label): size for label, size in class_sizes.items()},
            "unlabelled_rows": self.n_unlabelled,
            "left_out": self.left_out,
            "notes": self.notes(),
        }

    def notes(self) -> list[str]:
        """A sentence for each choice that was made on the user's behalf."""
        notes = [*self.raw.notes, *_left_out_notes(self.left_out)]
        if self.n_unlabelled:
            notes.append(f"Skipped {pluralize(self.n_unlabelled, 'row')} without a label.")
        return notes


def read_table(
    path: str | os.PathLike[str],
    *,
    target: str | None = None,
    ignore: Sequence[str] = (),
    **options: Any,
) -> tuple[pd.DataFrame, pd.Series]:
    """Read a labelled table from CSV, TSV, Parquet, Feather, a workbook, arrays, ARFF or LIBSVM.

    Identifier and date columns, and rows without a label, are left out with a warning that names
    them. If a file is ambiguous, the error names the cell and a command-line option such as
    ``--decimal``. Pass that option here as a keyword, such as ``decimal=","``.

    Parameters
    ----------
    path : path or str
        The file, which may be compressed text, or a Parquet folder; or "demo:digits", "demo:wine",
        "demo:breast-cancer" or "demo:iris".
    target : str, optional
        The column of labels. By default the one that the file declares, or else the last.
    ignore : sequence of str
        Columns to leave out.
    labels : path, optional
        The labels of a .npy matrix: another .npy file, or text with one on each line.
    keep : sequence of str
        Columns to learn from although they look like identifiers.
    nominal : sequence of str
        Columns to read as categories, even if they hold numbers.
    missing : sequence of str
        Extra spellings of a missing value, such as "-999".
    header : int, optional
        The line or row that holds the column names, from 1, or 0 if none does.
    delimiter, decimal : str, optional
        The character between cells, and the decimal mark.
    match_case : bool, optional
        Whether labels and categories that differ only by case are different.
    sheet : str, optional
        The sheet of a workbook.
    encoding : str
        The encoding of text; UTF-8 by default.

    Returns
    -------
    X : DataFrame
        Numeric, categorical and text columns, with a column ``name[i]`` for each component of a
        vector. It is indexed by each row's position in the table, from 0.
    y : Series
        The labels, in the type that the file stores. Labels in a text file become numbers or
        booleans if all of them can.

    Examples
    --------
    >>> X, y = read_table("demo:iris", ignore=["sepal width (cm)"])
    >>> X.shape, y.iloc[0]
    ((150, 3), 'setosa')
    """
    given = Options(target=target, ignore=ignore, settings=ReadSettings(), **options)
    file = load_table(os.fspath(path), given)
    for note in file.notes():
        warnings.warn(note, stacklevel=2)
    index = pd.Index(file.positions)
    return file.X.set_axis(index), file.y.set_axis(index)


def load_table(source: str, options: Options) -> LoadedFile:
    """The labelled rows of a file, to learn from."""
    with errors_naming(source):
        # These options act on single columns, which a memory-mapped matrix does not have.
        by_column = options.target, options.ignore, options.keep, options.nominal, options.missing
        raw, options = _read_raw(source, options, allow_mapping=not any(by_column))
        with raw.errors_naming_sheet():
            target = targets.find_target(source, raw, options)
            return _split_features_and_labels(raw, target, options)


def _split_features_and_labels(raw: RawTable, target: str, options: Options) -> LoadedFile:
    other_names = [name for name in raw.names if name != target]
    is_guessed = not options.target and not raw.target

    # Keep the rows of data that have a label.
    positions = find_data_rows(raw, options.settings)
    labels = read_labels(raw.subset(positions), target, options)
    has_label = labels.notna().to_numpy()
    n_unlabelled = int((~has_label).sum())
    if not has_label.any():
        raise ValueError(f"Column {quoted(target)} has no labels. Name another with --target.")
    labels = labels[has_label]
    positions = positions[has_label]
    labelled = raw.subset(positions)

    y = targets.restore_type(labels, labelled).rename(target)
    if is_guessed:
        targets.check_guessed_target(y, other_names)
    y = targets.as_classes(raw, y, is_guessed=is_guessed)

    candidates = [name for name in other_names if name not in options.ignore]
    X, left_out, decimal = infer_features(labelled, candidates, options)
    if raw.matrix is not None:  # a memory-mapped matrix holds all the features
        matrix = raw.matrix if len(positions) == len(raw.matrix) else raw.matrix[positions]
        X = pd.DataFrame(matrix, X.index, default_names(matrix.shape[1]), copy=False)
    if not X.shape[1]:
        reasons = " ".join(_left_out_notes(left_out))
        advice = "Check --ignore." if other_names else "Check --delimiter."
        raise ValueError(
            f"There is no column to learn from besides the target {quoted(target)}. "
            f"{reasons or advice}"
        )
    left_out |= {name: "ignored" for name in options.ignore if name != target}
    if is_guessed:
        raw.notes.extend(targets.guessed_target_notes(X, y, n_unlabelled))
    reading = ReadingRecord.from_options(
        options,
        names=raw.names if raw.matrix is None else [*X.columns, *raw.names],
        spare=bool(left_out),
        proven_decimal=decimal,
        booleans=targets.boolean_spellings(labels) if raw.is_text_file else [],
    )
    return LoadedFile(raw, X, y.set_axis(X.index), positions, left_out, reading, n_unlabelled)


def load_for_model(
    source: str,
    options: Options,
    columns: ModelColumns,
    target: str | None,
    classes: Iterable[Any],
    reading: ReadingRecord = ReadingRecord(),
) -> LoadedFile:
    """Every row of the `columns` that a model needs, and any labels that the file has.

    `reading` says how the model's training file was read.
    """
    class_names = [category_name(label) for label in classes]
    categories = {level for levels in columns.values() for level in levels or () if level}

    def load(attempt: Options) -> LoadedFile:
        raw, resolved = _read_raw(source, attempt)
        may_lack_header = attempt.header is None
        if may_lack_header and header_looks_like_data(raw, columns, {*class_names, *categories}):
            raw, resolved = _read_raw(source, replace(attempt, header=0))
        raw = with_training_names(raw, reading, target, class_names)
        positions = find_data_rows(raw, options.settings)
        data = raw.subset(positions)
        X = read_model_features(data, columns, resolved, reading.proven_decimal)

        # The file need not have labels. If they are booleans, predictions copy their spelling.
        y = pd.Series(dtype=object)
        booleans = []
        wanted = resolved.target or target
        if wanted and (indices := find_columns([wanted], raw.names, "It", optional=[wanted])):
            name = raw.names[indices[wanted]]
            y = read_labels(data, name, resolved, class_names).set_axis(X.index).dropna()
            booleans = targets.boolean_spellings(data.table[name].to_pandas().dropna())
        this_reading = replace(reading, booleans=booleans or reading.booleans)
        return LoadedFile(raw, X, targets.to_integers_if_whole(y), positions, {}, this_reading)

    # Try with and without the training file's options. If all fail, report the user's own attempt.
    options = reading.with_cell_options(options)
    with errors_naming(source):
        for attempt in reading.options_to_try(options):
            try:
                return load(attempt)
            except ValueError as error:
                if attempt == options:  # always one of the attempts
                    error_with_given_options = error
        raise error_with_given_options


def _left_out_notes(left_out: dict[str, str]) -> Iterator[str]:
    """Sentences on the columns that were left out without the user's asking."""
    automatic = {
        name: _REASON_WORDS.get(why, why) for name, why in left_out.items() if why != "ignored"
    }
    advice = {_REASON_WORDS.get(why, why): "; --keep overrides that" for why in _KEEPABLE_REASONS}
    return left_out_notes(automatic, advice)


def _read_raw(
    source: str, options: Options, *, allow_mapping: bool = False
) -> tuple[RawTable, Options]:
    """The file's cells, and the options with each column name spelled exactly as in the file."""
    raw = read_raw_table(source, options)
    if not allow_mapping:
        raw = raw.materialize()
    raw.unused.update(dict.fromkeys(added_columns(raw), ADDED_BY_GPUCX))
    names = raw.names

    def as_list(given: Sequence[str]) -> list[str]:
        return [given] if isinstance(given, str) else list(map(str, given))

    def resolve(given: Sequence[str]) -> list[str]:
        """An item may list several columns with commas, unless it is itself a column's name."""
        groups = ([item] if item in names else item.split(",") for item in as_list(given))
        return [find_name(name, names, "column") for group in groups for name in group]

    with raw.errors_naming_sheet():
        if not raw.table.num_rows:
            raise ValueError("It has no rows of data.")
        if options.target is not None:
            options = replace(options, target=find_name(str(options.target), names, "column"))
        options = replace(
            options,
            ignore=resolve(options.ignore),
            keep=resolve(options.keep),
            nominal=resolve(options.nominal),
            missing=as_list(options.missing),
        )
    raw.nominal.update(options.nominal)
    return raw, options

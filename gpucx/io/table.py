"""A file as features and labels, with an account of everything that was left out."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpucx._utils.text import find_name, pluralize, quoted
from gpucx.backends.arrays import spans
from gpucx.backends.protocol import Indices
from gpucx.data.alignment import find_columns
from gpucx.data.values.categories import level_name
from gpucx.data.values.numbers import is_missing
from gpucx.data.values.roles import left_out_notes
from gpucx.data.values.strings import is_text
from gpucx.data.vectors import vector_name
from gpucx.io.cells import NOT_INPUT, Options, RawTable, unique_names
from gpucx.io.formats import naming, read_cells
from gpucx.io.inference import target as targets
from gpucx.io.inference.added import ADDED, added_columns
from gpucx.io.inference.categories import read_labels
from gpucx.io.inference.features import Wanted, discover_features, match_features
from gpucx.io.inference.headerless import header_is_a_row, with_training_names
from gpucx.io.inference.remarks import remarks
from gpucx.io.reading import Reading

_KEEPABLE = "identifier", NOT_INPUT, ADDED


@dataclass
class LoadedFile:
    """What was made of a file. `X` and `y` are indexed by the file's own row numbers."""

    cells: RawTable
    X: pd.DataFrame
    y: pd.Series  # for a model to predict, only the labels that are there
    positions: Indices  # of the rows of X among the cells
    left_out: dict[str, str]  # column -> why it is not a feature
    reading: Reading
    unlabelled: int = 0

    @property
    def text_names(self) -> list[str]:
        """The columns of X that hold free text."""
        return self.X.iloc[:0].select_dtypes(exclude=["number", "category"]).columns.tolist()

    def column(self, name: str) -> pd.Series:
        """A column that is not a feature, for the rows of X: as it is typed, or else as text."""
        name = find_name(name, self.cells.table.column_names, "column")
        column = self.cells.table[name].take(self.positions)
        values = column.to_pandas().set_axis(self.X.index).rename(name)
        if not is_text(column):
            return values
        return values.str.strip().mask(is_missing(column, self.reading.missing))

    def with_dates(self) -> pd.DataFrame:
        """`X` and the date columns, which the audit and the score on the latest rows read."""
        dates = {name: self.column(name) for name, why in self.left_out.items() if why == "dates"}
        return self.X.assign(**dates) if dates else self.X

    def like_labels(self, labels: Any) -> pa.Array:
        """Predicted or suggested labels as a column to write, typed and spelled as the file's."""
        try:
            column = pa.array(pd.Series(labels), from_pandas=True)
        except pa.ArrowException:
            column = None
        if column is None or isinstance(column.type, pa.ExtensionType):  # such as intervals
            return pa.array([None if pd.isna(label) else str(label) for label in labels])
        if self.cells.unit == "line":
            if pa.types.is_boolean(column.type) and len(self.reading.booleans) == 2:
                return pa.array(self.reading.booleans).take(column.cast(pa.int8()))
        elif self.y.name in self.cells.table.column_names:
            own = self.cells.table[self.y.name]
            with suppress(pa.ArrowException):
                if not is_text(own) and (cast := column.cast(own.type)).cast(column.type) == column:
                    return cast
        return column

    def summary(self) -> dict[str, Any]:
        """What was read, in plain values."""
        nominal = sum(isinstance(dtype, pd.CategoricalDtype) for dtype in self.X.dtypes)
        text = len(self.text_names)
        vectors = [name for name in map(vector_name, self.X.columns) if name]
        blocks = spans(len(self.X), 2**24 // self.X.shape[1])
        counts = self.y.value_counts().sort_index().to_dict()
        return {
            "rows": len(self.X),
            "numeric_columns": self.X.shape[1] - nominal - text - len(vectors),
            "nominal_columns": nominal,
            "text_columns": text,
            "vector_columns": len(set(vectors)),
            "missing_cells": sum(int(self.X.iloc[part].isna().to_numpy().sum()) for part in blocks),
            "target": self.y.name,
            "classes": {str(label): count for label, count in counts.items()},
            "unlabelled_rows": self.unlabelled,
            "left_out": self.left_out,
            "notes": self.notes(),
        }

    def notes(self) -> list[str]:
        """Every choice made for the user, as sentences."""
        notes = [*self.cells.notes, *_left_out_notes(self.left_out)]
        if self.unlabelled:
            notes.append(f"{pluralize(self.unlabelled, 'row')} without a label set aside.")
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
    them. Where a file is ambiguous, the error names the cell and an option such as ``--decimal``,
    which is a keyword here.

    Parameters
    ----------
    path : path or str
        The file, which may be compressed text, or a Parquet folder; or "demo:digits", "demo:wine",
        "demo:breast-cancer" or "demo:iris".
    target : str, optional
        The column of labels. By default the one that the format declares, else the last.
    ignore : sequence of str
        Columns to leave out.
    labels : path, optional
        The labels of a .npy matrix: another .npy file, or text with one on each line.
    keep, nominal : sequence of str
        Columns to learn from although they look like identifiers, and to read as categories.
    missing : sequence of str
        More cells that mean "no value".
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
        The labels: in the file's own type. From text, numbers or booleans if all of them are.

    Examples
    --------
    >>> X, y = read_table("demo:iris", ignore=["sepal width (cm)"])
    >>> X.shape, y.iloc[0]
    ((150, 3), 'setosa')
    """
    table = load_table(os.fspath(path), Options(target=target, ignore=ignore, **options))
    for note in table.notes():
        warnings.warn(note, stacklevel=2)
    index = pd.Index(table.positions)
    return table.X.set_axis(index), table.y.set_axis(index)


def load_table(source: str, options: Options) -> LoadedFile:
    """A labelled table to learn from."""
    with naming(source):
        names_columns = options.target or options.ignore or options.nominal or options.missing
        cells, options = _open(source, options, mapped=not (names_columns or options.keep))
    with naming(source), cells.citing_guess():
        target = targets.find_target(source, cells, options)
        names = [name for name in cells.table.column_names if name != target]
        rows = _data_rows(cells)
        y = read_labels(_subset(cells, rows), target, options)
        labelled = y.notna().to_numpy()
        if not labelled.any():
            raise ValueError(f"Column {quoted(target)} has no labels. Name another with --target.")
        text, rows = y[labelled], rows[labelled]
        data = _subset(cells, rows)
        y = targets.in_own_type(text, data).rename(target)
        if guessed := not options.target and not cells.target:
            targets.check_guess(y, names)
        y = targets.as_classes(cells, y, guessed=guessed)

        used = [name for name in names if name not in options.ignore]
        X, left_out, decimal = discover_features(data, used, options)
        if (matrix := cells.matrix) is not None:
            matrix = matrix if len(rows) == len(matrix) else matrix[rows]
            X = pd.DataFrame(matrix, X.index, unique_names([""] * matrix.shape[1]), copy=False)
        if not X.shape[1]:
            unfit = "".join(f" {note}" for note in _left_out_notes(left_out))
            raise ValueError(
                f"There is no column to learn from besides the target {quoted(target)}."
                + (unfit or f" Check {'--ignore' if names else '--delimiter'}.")
            )
    left_out |= {name: "ignored" for name in options.ignore if name != target}
    unlabelled = int((~labelled).sum())
    if guessed:
        cells.notes.extend(targets.doubts(X, y, unlabelled))
    reading = Reading.of(
        options,
        names=[*([] if cells.matrix is None else X.columns), *cells.table.column_names],
        spare=bool(left_out),
        proven_decimal=decimal,
        booleans=targets.boolean_spellings(text) if cells.unit == "line" else [],
    )
    return LoadedFile(cells, X, y.set_axis(X.index), rows, left_out, reading, unlabelled)


def load_for_model(
    source: str,
    options: Options,
    categories: Wanted,
    target: str | None,
    classes: Iterable[Any],
    reading: Reading = Reading(),  # noqa: B008 (it is frozen)
) -> LoadedFile:
    """Every row of the columns that a model needs, and whatever labels the file has.

    `categories` says which columns those are, and how each is read.
    """
    known = [level_name(label) for label in classes]

    levels = {*known, *(level for own in categories.values() for level in own or () if level)}

    def load(options: Options) -> LoadedFile:
        cells, exact = _open(source, options)
        if options.header is None and header_is_a_row(cells, categories, levels):
            cells, exact = _open(source, replace(options, header=0))
        cells = with_training_names(cells, reading, target, known)
        rows = _data_rows(cells)
        data = _subset(cells, rows)
        X = match_features(data, categories, exact, reading.proven_decimal)
        names, y, booleans = cells.table.column_names, pd.Series(dtype=object), []
        labels = [name] if (name := exact.target or target) else []
        for place in find_columns(labels, names, "It", optional=labels).values():
            y = read_labels(data, names[place], exact, known).set_axis(X.index).dropna()
            booleans = targets.boolean_spellings(data.table[names[place]].to_pandas().dropna())
        own = replace(reading, booleans=booleans or reading.booleans)
        return LoadedFile(cells, X, targets.as_integers(y), rows, {}, own)

    options, errors = reading.meanings(options), {}
    with naming(source):
        for attempt in reading.attempts(options):
            try:
                return load(attempt)
            except ValueError as error:
                errors[attempt == options] = error
        raise errors[True]


def _left_out_notes(left_out: dict[str, str]) -> Iterator[str]:
    unasked = {name: why for name, why in left_out.items() if why != "ignored"}
    return left_out_notes(unasked, dict.fromkeys(_KEEPABLE, "; --keep overrides that"))


def _open(source: str, options: Options, *, mapped: bool = False) -> tuple[RawTable, Options]:
    """The file's cells, and the options with every column called by its exact name.

    A large matrix may stay `mapped`, outside the table.
    """
    cells = read_cells(source, options)
    cells = cells if mapped else cells.in_one_table()
    cells.unused.update(dict.fromkeys(added_columns(cells), ADDED))
    names = cells.table.column_names

    def listed(given: Sequence[str]) -> list[str]:
        return [given] if isinstance(given, str) else list(map(str, given))

    def exact(given: Sequence[str]) -> list[str]:
        parts = [p for g in listed(given) for p in ([g] if g in names else g.split(","))]
        return [find_name(part, names, "column") for part in parts]

    with cells.citing_guess():
        if not cells.table.num_rows:
            raise ValueError("It has no rows of data.")
        options = replace(
            options,
            target=None
            if options.target is None
            else find_name(str(options.target), names, "column"),
            ignore=exact(options.ignore),
            keep=exact(options.keep),
            nominal=exact(options.nominal),
            missing=listed(options.missing),
        )
    cells.nominal.update(options.nominal)
    return cells, options


def _data_rows(cells: RawTable) -> Indices:
    found = remarks(cells)
    for position, kind in found.items():
        place = f"{cells.unit.capitalize()} {cells.rows[position]}"
        cells.notes.append(f"{place} holds {kind}, and is set aside.")
    return np.delete(np.arange(cells.table.num_rows), list(found))


def _subset(cells: RawTable, rows: Indices) -> RawTable:
    if len(rows) == len(cells.rows):
        return cells
    chosen = np.zeros(len(cells.rows), bool)
    chosen[rows] = True
    return replace(cells, table=cells.table.filter(chosen), rows=cells.rows[rows])

"""A file as features and labels, with an account of everything that was left out."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpucx.backends.arrays import spans
from gpucx.backends.protocol import Indices
from gpucx.data.columns import level_name
from gpucx.data.labels import FEW_CLASSES, check_not_quantity
from gpucx.data.text import counted, find_name, listing, quoted
from gpucx.io.cells import NOT_INPUT, UNSAVED, Cells, Options, is_text, unique_names
from gpucx.io.formats import naming, read_cells
from gpucx.io.inference.added import ADDED, added_columns
from gpucx.io.inference.categories import read_labels
from gpucx.io.inference.features import discover_features, match_features
from gpucx.io.inference.numbers import is_missing
from gpucx.io.inference.roles import remarks
from gpucx.io.reading import Reading

_TARGET_NAMES = {"class", "label", "target"}
_TIME_NAMES = {"year", "month", "day", "date", "time"}


@dataclass
class LoadedFile:
    """What was made of a file. `X` and `y` are indexed by the file's own row numbers."""

    cells: Cells
    X: pd.DataFrame
    y: pd.Series  # for a model to predict, only the labels that are there
    positions: Indices  # of the rows of X among the cells
    left_out: dict[str, str]  # column -> why it is not a feature
    reading: Reading
    unlabelled: int = 0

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

    def summary(self) -> dict[str, Any]:
        """What was read, in plain values."""
        nominal = sum(isinstance(dtype, pd.CategoricalDtype) for dtype in self.X.dtypes)
        blocks = spans(len(self.X), 2**24 // self.X.shape[1])
        counts = self.y.value_counts().sort_index().to_dict()
        return {
            "rows": len(self.X),
            "numeric_columns": self.X.shape[1] - nominal,
            "nominal_columns": nominal,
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
            notes.append(f"{counted(self.unlabelled, 'row')} without a label set aside.")
        return notes


def read_table(
    path: str | os.PathLike[str],
    *,
    target: str | None = None,
    ignore: Sequence[str] = (),
    **options: Any,
) -> tuple[pd.DataFrame, pd.Series]:
    """Read a labelled table from CSV, TSV, Parquet, xlsx, npz, npy, mat, ARFF, KEEL or LIBSVM.

    Identifier and date columns, and rows without a label, are left out with a warning that names
    them. Where a file is ambiguous, the error names the cell and an option such as ``--decimal``,
    which is a keyword here.

    Parameters
    ----------
    path : path or str
        The file, which may be gzipped text, or "demo:digits", "demo:wine", "demo:breast-cancer" or
        "demo:iris".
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
        Numeric and categorical columns, indexed by each row's position in the table, from 0.
    y : Series
        The labels: numbers if all of them are, else text.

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
        target = _target(source, cells, options)
        names = [name for name in cells.table.column_names if name != target]
        rows = _data_rows(cells)
        y = read_labels(_subset(cells, rows), target, options)
        labelled = y.notna().to_numpy()
        if not labelled.any():
            raise ValueError(f"Column {quoted(target)} has no labels. Name another with --target.")
        y, rows = _plain(y[labelled]), rows[labelled]
        if guessed := not options.target and not cells.target:
            _check_guess(cells, y, names)
        y = _as_classes(cells, y, guessed)

        used = [name for name in names if name not in options.ignore]
        X, left_out = discover_features(_subset(cells, rows), used, options)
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
    reading = Reading.of(options, cells, spare=bool(left_out))
    return LoadedFile(
        cells, X, y.set_axis(X.index), rows, left_out, reading, int((~labelled).sum())
    )


def load_for_model(
    source: str,
    options: Options,
    categories: Mapping[str, Sequence[str | None]],
    target: str | None,
    classes: Iterable[Any],
    reading: Reading = Reading(),  # noqa: B008 (it is frozen)
) -> LoadedFile:
    """Every row of the columns that a model needs, and whatever labels the file has.

    `categories` has the known levels of each column, and none for a numeric one.
    """
    known = [level_name(label) for label in classes]

    def load(options: Options) -> LoadedFile:
        cells, options = _open(source, options)
        cells = reading.lined_up(cells, target, known)
        rows = _data_rows(cells)
        data = _subset(cells, rows)
        X = match_features(data, categories, options)
        y = pd.Series(dtype=object)
        if name := options.target or (target in cells.table.column_names and target):
            y = _plain(read_labels(data, name, options, known).set_axis(X.index).dropna())
        return LoadedFile(cells, X, y, rows, {}, reading)

    options, errors = reading.meanings(options), {}
    with naming(source):
        for attempt in reading.attempts(options):
            try:
                return load(attempt)
            except ValueError as error:
                errors[attempt == options] = error
        raise errors[True]


def _left_out_notes(left_out: dict[str, str]) -> Iterator[str]:
    for reason in dict.fromkeys(left_out.values()):
        names = listing(name for name, why in left_out.items() if why == reason)
        cure = (
            "; --keep overrides that" if reason in ("identifier", "text", NOT_INPUT, ADDED) else ""
        )
        if reason != "ignored":
            yield f"Not learned from ({reason}): {names}{cure}."


def _open(source: str, options: Options, *, mapped: bool = False) -> tuple[Cells, Options]:
    """The file's cells, and the options with every column called by its exact name.

    A large matrix may stay `mapped`, outside the table.
    """
    cells = read_cells(source, options)
    cells = cells if mapped else cells.in_one_table()
    cells.unused.update(dict.fromkeys(added_columns(cells), ADDED))
    if not cells.table.num_rows:
        raise ValueError("It has no rows of data.")
    names = cells.table.column_names

    def listed(given: Sequence[str]) -> list[str]:
        return [given] if isinstance(given, str) else list(map(str, given))

    def exact(given: Sequence[str]) -> list[str]:
        parts = [p for g in listed(given) for p in ([g] if g in names else g.split(","))]
        return [find_name(part, names, "column") for part in parts]

    options = replace(
        options,
        target=None if options.target is None else find_name(str(options.target), names, "column"),
        ignore=exact(options.ignore),
        keep=exact(options.keep),
        nominal=exact(options.nominal),
        missing=listed(options.missing),
    )
    cells.nominal.update(options.nominal)
    return cells, options


def _target(source: str, cells: Cells, options: Options) -> str:
    if source.lower().endswith(".npy") and not (options.target or cells.target):
        raise ValueError("It holds no labels. Give their file with --labels, or name a --target.")
    target = options.target or cells.target or _last_column(cells, options)
    if target in cells.unsaved:
        raise ValueError(
            f"The target {quoted(target)} holds {UNSAVED}. Open and save the workbook in a "
            "spreadsheet, or name another column with --target."
        )
    return target


def _last_column(cells: Cells, options: Options) -> str:
    names = cells.table.column_names
    skipped = {
        *(n for n, why in cells.unused.items() if why in (NOT_INPUT, ADDED)),
        *options.ignore,
    }
    skipped |= {name for name, title in (cells.titles or {}).items() if not title.strip()}
    if "true_label" in skipped and "label" in names:  # a review sheet
        return "label"
    return next((name for name in reversed(names) if name not in skipped), names[-1])


def _data_rows(cells: Cells) -> Indices:
    found = remarks(cells)
    for position, kind in found.items():
        place = f"{cells.unit.capitalize()} {cells.rows[position]}"
        cells.notes.append(f"{place} holds {kind}, and is set aside.")
    return np.delete(np.arange(cells.table.num_rows), list(found))


def _subset(cells: Cells, rows: Indices) -> Cells:
    if len(rows) == len(cells.rows):
        return cells
    chosen = np.zeros(len(cells.rows), bool)
    chosen[rows] = True
    return replace(cells, table=cells.table.filter(chosen), rows=cells.rows[rows])


def _plain(y: pd.Series) -> pd.Series:
    whole = y.dtype.kind == "f" and (y % 1 == 0).all() and y.abs().max() < 2**53
    return y.astype(np.int64) if whole else y


def _as_classes(cells: Cells, y: pd.Series, guessed: bool) -> pd.Series:
    """Refuse a quantity; or, if the user calls it nominal, mark it so that no method will."""
    counts, name, declared = y.value_counts(), quoted(y.name), y.name in cells.nominal
    values, cure = counts.index.to_numpy(), f"add --nominal {name}"
    try:
        check_not_quantity(values, counts.to_numpy(), f"The target {name}", cure)
    except ValueError as error:
        if declared:
            return y.astype("category")
        if guessed:
            raise ValueError(f"{error} It is the last column; --target names another.") from error
        raise
    if values.dtype.kind in "iu" and len(values) > FEW_CLASSES and not declared:
        cells.notes.append(f"Each number of {name} is taken as a class, not as an amount.")
    return y


def _check_guess(cells: Cells, y: pd.Series, others: list[str]) -> None:
    """Doubt the last column as the target if it does not look like one, or another does."""
    likely = [name for name in others if name.lower() in _TARGET_NAMES]
    example = f", as in --target {quoted(likely[0])}" if likely else ""
    classes = y.nunique()
    if others and not 1 < classes <= max(10, len(y) / 2):
        raise ValueError(
            f"The last column, {quoted(y.name)}, does not look like labels: it has "
            f"{'only one class' if classes == 1 else f'{classes:,} different values'} in "
            f"{counted(len(y), 'row')}. gpucx does classification: name the labels with "
            f"--target{example}."
        )
    timelike = y.dtype.kind == "i" and y.between(1900, 2100).all()
    timelike |= str(y.name).lower() in _TIME_NAMES
    if timelike or (likely and str(y.name).lower() not in _TARGET_NAMES):
        cells.notes.append(
            f"The target, {quoted(y.name)}, is a guess: the last column. Name another with "
            f"--target{example}."
        )

"""A file's target: which column it is, whether that is in doubt, and the type of its labels."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpucx._utils.text import pluralize, quoted
from gpucx.data.labels import FEW_CLASSES, check_not_quantity
from gpucx.data.values.categories import BOOLEANS
from gpucx.data.values.strings import is_text
from gpucx.io.cells import NOT_INPUT, UNSAVED, Options, RawTable
from gpucx.io.inference.added import ADDED

_TARGET_WORDS = {"class", "label", "target", "outcome", "diagnosis"}
_TIME_NAMES = {"year", "month", "day", "date", "time"}
_FEW_LEVELS = 10


def find_target(source: str, cells: RawTable, options: Options) -> str:
    """The column that the user names, or that the format declares, or else the last."""
    if source.lower().endswith(".npy") and not (options.target or cells.target):
        raise ValueError("It holds no labels. Give their file with --labels, or name a --target.")
    target = options.target or cells.target or _last_column(cells, options)
    if target in cells.unsaved:
        raise ValueError(
            f"The target {quoted(target)} holds {UNSAVED}. Open and save the workbook in a "
            "spreadsheet, or name another column with --target."
        )
    return target


def in_own_type(y: pd.Series, cells: RawTable) -> pd.Series:
    """Labels that were read from the text of these cells, in the type that the file gives them."""
    column = cells.table[y.name]
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    typed_table = bool(cells.titles) and cells.unit != "line" and not cells.sheet  # as in Parquet
    declared_text = typed_table and is_text(pa.chunked_array([], kind))
    if pa.types.is_temporal(kind) or (declared_text and y.dtype.kind == "f"):
        codes = pd.factorize(y)[0]
        examples = column.take(np.unique(codes, return_index=True)[1]).cast(kind).to_pandas()
        return (examples.str.strip() if declared_text else examples).iloc[codes].set_axis(y.index)
    if not declared_text and (spellings := boolean_spellings(y)):
        return y == spellings[1]
    return as_integers(y)


def as_integers(y: pd.Series) -> pd.Series:
    """If the labels are all whole numbers."""
    whole = y.dtype.kind == "f" and (y % 1 == 0).all() and y.abs().max() < 2**53
    return y.astype(np.int64) if whole else y


def boolean_spellings(y: pd.Series) -> list[str]:
    """How text labels spell false and true, if those are their two classes."""
    classes = sorted(map(str, y.unique()[:3]), key=str.lower)
    return classes if [label.lower() for label in classes] == list(BOOLEANS) else []


def as_classes(cells: RawTable, y: pd.Series, *, guessed: bool) -> pd.Series:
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


def check_guess(y: pd.Series, others: list[str]) -> None:
    """Refuse the last column as the target if it cannot be labels."""
    classes = y.nunique()
    if others and not 1 < classes <= max(10, len(y) / 2):
        raise ValueError(
            f"The last column, {quoted(y.name)}, does not look like labels: it has "
            f"{'only one class' if classes == 1 else f'{classes:,} different values'} in "
            f"{pluralize(len(y), 'row')}. gpucx does classification: name the labels with "
            f"--target{_example(next(filter(_names_a_target, others), None))}."
        )


def doubts(X: pd.DataFrame, y: pd.Series, unlabelled: int) -> list[str]:
    """A note if the last column does not look like the target, or another does."""
    if _names_a_target(str(y.name)):
        return []
    likely = next(filter(_names_a_target, X.columns), None)
    classes = y.unique()
    # Labels that are not last are nearly always first.
    first = X.iloc[:, 0]
    if isinstance(first.dtype, pd.CategoricalDtype) and 1 < first.nunique() <= FEW_CLASSES:
        alone = X.select_dtypes("category").shape[1] == 1
        if alone and len(classes) > (2 if y.dtype.kind in "if" else FEW_CLASSES):
            likely = likely or str(first.name)
    timelike = str(y.name).lower() in _TIME_NAMES or y.dtype.kind in "Mm"
    if not (likely or timelike or unlabelled > len(y) or _could_be_measured(np.asarray(classes))):
        return []
    return [
        f"The target, {quoted(y.name)}, is a guess: the last column. Name another with "
        f"--target{_example(likely)}."
    ]


def _could_be_measured(classes: Any) -> bool:
    """Whether they are years, or other numbers than a short run or one that counts from 0 or 1."""
    if classes.dtype.kind not in "if":
        return False
    if 1900 <= classes.min() <= classes.max() <= 2100:
        return True
    is_run = classes.dtype.kind == "i" and np.ptp(classes) <= len(classes)
    return len(classes) > 2 and not (is_run and (len(classes) <= _FEW_LEVELS or classes.min() <= 1))


def _names_a_target(name: str) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return bool(words) and words[-1] in _TARGET_WORDS


def _example(likely: str | None) -> str:
    return f", as in --target {quoted(likely)}" if likely else ""


def _last_column(cells: RawTable, options: Options) -> str:
    names = cells.table.column_names
    skipped = {
        *(n for n, why in cells.unused.items() if why in (NOT_INPUT, ADDED)),
        *options.ignore,
    }
    skipped |= {name for name, title in (cells.titles or {}).items() if not title.strip()}
    if "true_label" in skipped and "label" in names:  # a review sheet
        return "label"
    return next((name for name in reversed(names) if name not in skipped), names[-1])

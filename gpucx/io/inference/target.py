"""Choosing a file's target column, checking that it holds classes, and restoring their type.

If neither the user nor the file names the target, it is *guessed* to be the last column. A guess
gets stricter checks, and a note if it looks doubtful.
"""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from gpucx._utils.text import pluralize, quoted
from gpucx.data.labels import check_not_continuous, has_too_many_classes, may_be_quantity
from gpucx.data.settings import DATA_SETTINGS
from gpucx.data.values.categories import BOOLEANS
from gpucx.data.values.strings import is_text
from gpucx.io.cells import NOT_INPUT, UNSAVED_FORMULAS, Options, RawTable
from gpucx.io.inference.added import ADDED_BY_GPUCX

_TARGET_WORDS = {"class", "label", "target", "outcome", "diagnosis"}
_TIME_NAMES = {"year", "month", "day", "date", "time"}


def find_target(source: str, raw: RawTable, options: Options) -> str:
    """The column that the user names, or that the file declares, or else the last."""
    if source.lower().endswith(".npy") and not (options.target or raw.target):
        raise ValueError(
            "It holds no labels. Name their file with --labels, or their column with --target."
        )
    target = options.target or raw.target or _last_data_column(raw, options)
    if target in raw.unsaved_formulas:
        raise ValueError(
            f"The target {quoted(target)} holds {UNSAVED_FORMULAS}. Open and save the workbook in "
            "a spreadsheet program, or name another column with --target."
        )
    return target


def restore_type(y: pd.Series, raw: RawTable) -> pd.Series:
    """Convert labels, which were read as floats or text, to the type that they have in the file."""
    column = raw.table[y.name]
    dtype = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    stores_types = bool(raw.titles) and not raw.is_text_file and not raw.sheet_values  # Parquet
    is_stored_as_text = stores_types and is_text(pa.chunked_array([], dtype))
    if pa.types.is_temporal(dtype) or (is_stored_as_text and y.dtype.kind == "f"):
        # Represent each class by the file's cell in the first row of that class.
        codes = pd.factorize(y)[0]
        classes = column.take(np.unique(codes, return_index=True)[1]).cast(dtype).to_pandas()
        if is_stored_as_text:
            classes = classes.str.strip()
        return classes.iloc[codes].set_axis(y.index)
    if not is_stored_as_text and (spellings := boolean_spellings(y)):
        return y == spellings[1]  # the spelling of true
    return to_integers_if_whole(y)


def to_integers_if_whole(y: pd.Series) -> pd.Series:
    are_whole = y.dtype.kind == "f" and (y % 1 == 0).all() and y.abs().max() < 2**53
    return y.astype(np.int64) if are_whole else y


def boolean_spellings(y: pd.Series) -> list[str]:
    """How the labels spell false and true, or [] if those are not their only two classes."""
    classes = sorted(map(str, y.unique()[:3]), key=str.lower)
    return classes if [label.lower() for label in classes] == list(BOOLEANS) else []


def as_classes(raw: RawTable, y: pd.Series, *, is_guessed: bool) -> pd.Series:
    """Return the labels, or raise an error if they look like a continuous quantity.

    If such a column is declared nominal, it becomes categorical, which every method accepts.
    """
    counts = y.value_counts()
    classes = counts.index.to_numpy()
    name = quoted(y.name)
    is_declared = y.name in raw.nominal
    try:
        check_not_continuous(
            classes, counts.to_numpy(), f"The target {name}", f"add --nominal {name}"
        )
    except ValueError as error:
        if is_declared:
            return y.astype("category")
        if is_guessed:
            raise ValueError(
                f"{error} It was chosen because it is the last column; --target names another."
            ) from error
        raise
    are_many = len(classes) > DATA_SETTINGS.max_typical_classes
    if are_many and classes.dtype.kind in "iu" and not is_declared:
        raw.notes.append(f"Each number in {name} is taken as a class, not as an amount.")
    return y


def check_guessed_target(y: pd.Series, other_names: list[str]) -> None:
    """Refuse the last column as the target if it is constant, or has too many distinct values."""
    n_classes = y.nunique()
    if other_names and (n_classes < 2 or has_too_many_classes(n_classes, len(y))):
        content = "only one class" if n_classes == 1 else f"{n_classes:,} different values"
        advice = _target_advice(next(filter(_is_target_name, other_names), None))
        raise ValueError(
            f"The last column, {quoted(y.name)}, does not look like labels: it has {content} in "
            f"{pluralize(len(y), 'row')}. gpucx does classification. {advice}"
        )


def guessed_target_notes(X: pd.DataFrame, y: pd.Series, n_unlabelled: int) -> list[str]:
    """A note if the last column does not look like the target, or if another column does."""
    if _is_target_name(str(y.name)):
        return []
    classes = y.unique()
    likely_target = next(filter(_is_target_name, X.columns), None)
    # Labels that are not in the last column are nearly always in the first.
    first = X.iloc[:, 0]
    if (
        isinstance(first.dtype, pd.CategoricalDtype)
        and 1 < first.nunique() <= DATA_SETTINGS.max_typical_classes
    ):
        is_only_nominal = X.select_dtypes("category").shape[1] == 1
        # The last column looks like a feature if it has more distinct values than this.
        max_classes = 2 if y.dtype.kind in "if" else DATA_SETTINGS.max_typical_classes
        if is_only_nominal and len(classes) > max_classes:
            likely_target = likely_target or str(first.name)
    is_time = str(y.name).lower() in _TIME_NAMES or y.dtype.kind in "Mm"
    is_mostly_blank = n_unlabelled > len(y)
    if likely_target or is_time or is_mostly_blank or may_be_quantity(np.asarray(classes)):
        advice = _target_advice(likely_target)
        return [f"The target, {quoted(y.name)}, is a guess: it is the last column. {advice}"]
    return []


def _is_target_name(name: str) -> bool:
    """Whether the name's last word is one such as "class", as in "risk_class" or "riskClass"."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return bool(words) and words[-1] in _TARGET_WORDS


def _target_advice(likely_target: str | None) -> str:
    example = f", as in --target {quoted(likely_target)}" if likely_target else ""
    return f"Name the column of labels with --target{example}."


def _last_data_column(raw: RawTable, options: Options) -> str:
    """The last column that is not untitled, ignored, declared unused or added by gpucx."""
    skipped = set(options.ignore)
    skipped |= {name for name, why in raw.unused.items() if why in (NOT_INPUT, ADDED_BY_GPUCX)}
    skipped |= {name for name, title in (raw.titles or {}).items() if not title.strip()}
    if "true_label" in skipped and "label" in raw.names:  # gpucx's sheet of rows to review
        return "label"
    return next((name for name in reversed(raw.names) if name not in skipped), raw.names[-1])

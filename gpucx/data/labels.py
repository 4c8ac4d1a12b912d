"""Class labels of any type: refusing a continuous target, matching labels, and saving them."""

import datetime
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score

from gpucx._utils.text import pluralize, quoted_list
from gpucx.backends.arrays import to_host
from gpucx.backends.types import Indices
from gpucx.data.containers import as_array
from gpucx.data.settings import DATA_SETTINGS, DataSettings
from gpucx.data.values import Conventions
from gpucx.data.values.categories import category_name, match_spellings
from gpucx.data.values.numbers import parse_numbers
from gpucx.data.values.strings import text_column


class _JsonCodec(NamedTuple):
    """How to save labels of a type that JSON lacks."""

    types: Any
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


_CODECS = {
    "bytes": _JsonCodec(bytes, bytes.hex, bytes.fromhex),
    "timestamp": _JsonCodec(datetime.datetime | np.datetime64, str, pd.Timestamp),
    "date": _JsonCodec(datetime.date, str, datetime.date.fromisoformat),
    "duration": _JsonCodec(
        datetime.timedelta | np.timedelta64, lambda label: str(pd.Timedelta(label)), pd.Timedelta
    ),
    "decimal": _JsonCodec(Decimal, str, Decimal),
    "period": _JsonCodec(
        pd.Period,
        lambda label: [str(label.start_time), label.freqstr],
        lambda saved: pd.Period(*saved),
    ),
    "interval": _JsonCodec(
        pd.Interval,
        lambda label: [label_to_json(label.left), label_to_json(label.right), label.closed],
        lambda saved: pd.Interval(_label_from_json(saved[0]), _label_from_json(saved[1]), saved[2]),
    ),
}


def check_not_continuous(
    values: NDArray,
    counts: Indices,
    subject: str,
    advice: str,
    settings: DataSettings = DATA_SETTINGS,
) -> None:
    """Raise an error if a target's distinct values, with these counts, look like a regression's.

    In the message, `subject` names the target, and `advice` says how to declare that it is classes.
    """
    if values.dtype.kind in "OU" and len(values) > settings.max_unchecked_classes:
        values = _as_numbers_if_possible(values, counts)
    is_numeric = values.dtype.kind in "iuf"
    if is_numeric and _looks_continuous(values.astype(np.float64), counts, settings):
        raise ValueError(
            f"{subject} looks like a quantity: it has {len(values):,} different numbers, from "
            f"{values.min():g} to {values.max():g}, in {pluralize(counts.sum(), 'row')}. "
            "gpucx does classification, and cannot predict a continuous value. Cut it into ranges, "
            f"or {advice} if they are classes."
        )


def has_too_many_classes(
    n_classes: int, n_rows: int, settings: DataSettings = DATA_SETTINGS
) -> bool:
    """Whether there are more than a few distinct labels, with under two rows each on average."""
    return n_classes > max(settings.max_unchecked_classes, n_rows / 2)


def may_be_quantity(classes: NDArray, settings: DataSettings = DATA_SETTINGS) -> bool:
    """Whether numbers that were accepted as classes may still be amounts, and so deserve a note.

    Years may. So may three or more numbers, unless they are consecutive integers (allowing one
    gap) that either start from 1 or below, or are as few as the points of a rating scale.
    """
    if classes.dtype.kind not in "if":
        return False
    if 1900 <= classes.min() <= classes.max() <= 2100:
        return True
    are_consecutive = classes.dtype.kind == "i" and np.ptp(classes) <= len(classes)
    are_few = len(classes) <= settings.max_unchecked_classes
    return len(classes) > 2 and not (are_consecutive and (are_few or classes.min() <= 1))


def match_labels(labels: NDArray, classes: NDArray) -> tuple[Indices, list[Any]]:
    """Each label's index in `classes`, matched by value or else by text, so that "01" matches 1.

    Also returns the distinct labels that match no class. They are numbered after the classes.
    """
    codes, distinct = pd.factorize(labels)
    class_texts = [category_name(label) for label in classes]
    index_by_value = {label: index for index, label in enumerate(classes)}
    index_by_text = {text: index for index, text in enumerate(class_texts)}
    texts = match_spellings([category_name(label) for label in distinct], class_texts)
    indices: list[int] = []
    unseen: list[Any] = []
    for label, text in zip(distinct, texts, strict=True):
        index = index_by_value.get(label, index_by_text.get(text or ""))
        if index is None:
            index = len(classes) + len(unseen)
            unseen.append(label)
        indices.append(index)
    return np.array(indices, np.int64)[codes], unseen


def accuracy(y: Any, predicted: NDArray, classes: NDArray, weights: Any) -> float:
    """`accuracy_score`, extended to labels that it refuses, such as `pandas.cut`'s intervals."""
    labels = to_host(as_array(y, "y")).ravel()
    is_missing = pd.isna(labels)
    if is_missing.any():
        raise ValueError(
            f"y has a missing label (NaN or None), first in row {is_missing.argmax()}."
        )
    true_codes, unseen = match_labels(labels, classes)
    all_unseen = unseen and true_codes.min() >= len(classes)
    if all_unseen and type(unseen[0]) is not type(classes[0]):
        raise ValueError(
            f"No label in y matches a class of the model: y has {quoted_list(unseen)}, but the "
            f"classes are {quoted_list(classes)}. Pass labels of the same type as in training."
        )
    predicted_codes, _ = match_labels(predicted, classes)
    return float(accuracy_score(true_codes, predicted_codes, sample_weight=weights))


def label_to_json(label: Any) -> Any:
    """A label for JSON: ``[kind, value]`` for a type in `_CODECS`, else a number or a string."""
    for kind, codec in _CODECS.items():
        if isinstance(label, codec.types):
            return [kind, codec.write(label)]
    if isinstance(label, np.generic):
        label = label.item()
    return label if isinstance(label, str | int | float) else str(label)


def labels_from_json(saved: list[Any], dtype: str | None) -> NDArray:
    """Restore labels that `label_to_json` saved, as an array of this dtype if one is given."""
    labels = [_label_from_json(label) for label in saved]
    if dtype is None:
        return pd.Series(labels).to_numpy()
    numpy_dtype = np.dtype(dtype)
    if numpy_dtype.kind not in "biufSUOMm":
        raise ValueError(f"Labels cannot be of type {dtype!r}.")
    # NumPy picks the length of strings, so a damaged file cannot ask for a huge one.
    return np.array(labels, numpy_dtype.kind if numpy_dtype.kind in "SU" else numpy_dtype)


def _label_from_json(saved: Any) -> Any:
    return saved if isinstance(saved, str | int | float) else _CODECS[saved[0]].read(saved[1])


def _as_numbers_if_possible(labels: NDArray, counts: Indices) -> NDArray:
    """Parse distinct labels such as "$1,200" as numbers, or return them unchanged if they are not.

    Strings of digits that repeat, such as postal codes, are class names and stay unchanged.
    """
    are_digits = all(isinstance(label, str) and label.isdigit() for label in labels)
    if are_digits and len(labels) <= counts.sum() / 2:
        return labels
    text = text_column([category_name(label) for label in labels])
    numbers = parse_numbers({"y": text}, Conventions()).values.get("y")
    if numbers is None or not np.isfinite(numbers).all():
        return labels
    # Labels that parse to the same number, such as "1.1" and "1.10", are names too.
    return numbers if len(set(numbers)) == len(labels) else labels


def _looks_continuous(values: NDArray, counts: Indices, settings: DataSettings) -> bool:
    """Whether a numeric target's distinct values, with these counts, are measurements."""
    n_values = len(values)
    n_rows = counts.sum()
    are_few = n_values <= settings.max_typical_classes
    if are_few and np.array_equal(np.sort(values), np.arange(n_values)):
        return False
    if has_too_many_classes(n_values, n_rows, settings):
        return True
    has_fractions = bool((values % 1).any())
    if are_few:  # fractions are classes if they repeat often, as half-star ratings do
        return has_fractions and n_values > max(2, np.sqrt(n_rows))
    if has_fractions:
        return True

    # Many integers are classes if they run from 0 or 1, or are scattered codes that all repeat.
    starts_like_classes = values.min() in (0, 1)
    coverage_needed = settings.min_class_number_coverage * (np.ptp(values) + 1)
    if starts_like_classes and n_values >= coverage_needed:
        return False
    has_singletons = (counts == 1).mean() >= settings.min_continuous_singleton_share
    steps = np.diff(np.sort(values))
    are_evenly_spaced = np.median(steps) == steps.min()  # as ages are
    return bool(has_singletons or (are_evenly_spaced and not starts_like_classes))

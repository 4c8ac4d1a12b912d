"""Class labels: telling them from quantities, matching them across tables, and saving them."""

import datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score

from gpucx._utils.text import pluralize, quoted_list
from gpucx.backends.arrays import to_host
from gpucx.backends.protocol import Indices
from gpucx.data.containers import as_array
from gpucx.data.values import Conventions
from gpucx.data.values.categories import level_name, respelled
from gpucx.data.values.numbers import parse_numbers
from gpucx.data.values.strings import text_column

FEW_CLASSES = 30
_FEW_AMOUNTS = 10  # as text, no more than these are taken for a quantity
# What JSON lacks is saved in parts that it has: each kind's types, and how to write and read it.
_KINDS: dict[str, tuple[Any, Any, Any]] = {
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "timestamp": (datetime.datetime | np.datetime64, str, pd.Timestamp),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "duration": (datetime.timedelta | np.timedelta64, lambda v: str(pd.Timedelta(v)), pd.Timedelta),
    "decimal": (Decimal, str, Decimal),
    "period": (pd.Period, lambda v: [str(v.start_time), v.freqstr], lambda v: pd.Period(*v)),
    "interval": (
        pd.Interval,
        lambda v: [to_json(v.left), to_json(v.right), v.closed],
        lambda v: pd.Interval(_from_json(v[0]), _from_json(v[1]), v[2]),
    ),
}


def check_not_quantity(values: NDArray, counts: Indices, name: str, cure: str) -> None:
    """Refuse a target whose distinct values, with these counts, measure something."""
    if values.dtype.kind in "OU" and len(values) > _FEW_AMOUNTS:
        values = _amounts(values, counts)
    if values.dtype.kind in "iuf" and _measures(values.astype(np.float64), counts):
        raise ValueError(
            f"{name} looks like a quantity: it has {len(values):,} different numbers, from "
            f"{values.min():g} to {values.max():g}, in {pluralize(counts.sum(), 'row')}. "
            "gpucx does classification, and cannot predict a continuous value. Cut it into ranges, "
            f"or {cure} if they are classes."
        )


def codes_among(labels: NDArray, classes: NDArray) -> tuple[Indices, list[Any]]:
    """Each label's place among the classes, by value or else by spelling.

    Also returns the labels that are not there, whose places follow the classes'.
    """
    codes, distinct = pd.factorize(labels)
    known = [level_name(label) for label in classes]
    by_value = {label: place for place, label in enumerate(classes)}
    by_text = {text: place for place, text in enumerate(known)}
    texts = respelled([level_name(label) for label in distinct], known)
    places: list[int] = []
    strangers: list[Any] = []
    for label, text in zip(distinct, texts, strict=True):
        if (place := by_value.get(label, by_text.get(text or ""))) is None:
            place = len(classes) + len(strangers)
            strangers.append(label)
        places.append(place)
    return np.array(places, np.int64)[codes], strangers


def accuracy(y: Any, predicted: NDArray, classes: NDArray, weights: Any) -> float:
    """scikit-learn's accuracy, also for labels that it cannot score, such as `pandas.cut`'s."""
    labels = to_host(as_array(y, "y")).ravel()
    if (missing := pd.isna(labels)).any():
        raise ValueError(f"y has a missing label (NaN or None), first in row {missing.argmax()}.")
    truth, strangers = codes_among(labels, classes)
    if strangers and truth.min() >= len(classes) and type(strangers[0]) is not type(classes[0]):
        raise ValueError(
            f"None of the labels of y is of the classes' type: {quoted_list(strangers)}."
        )
    return float(accuracy_score(truth, codes_among(predicted, classes)[0], sample_weight=weights))


def to_json(label: Any) -> Any:
    """A label as itself if JSON has its type, or as ``[kind, parts]``, or at worst as text."""
    for kind, (types, write, _) in _KINDS.items():
        if isinstance(label, types):
            return [kind, write(label)]
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str | int | float) else str(label)


def labels_from_json(saved: list[Any], dtype: str | None) -> NDArray:
    """What `to_json` was given, as an array of this type, or else of one that fits."""
    labels = [_from_json(label) for label in saved]
    if dtype is None:
        return pd.Series(labels).to_numpy()
    if (kind := np.dtype(dtype)).kind not in "biufSUOMm":
        raise ValueError(f"Labels cannot be of type {dtype!r}.")
    return np.array(labels, kind.kind if kind.kind in "SU" else kind)


def _amounts(labels: NDArray, counts: Indices) -> NDArray:
    """Objects or text as the numbers that they all spell, such as prices; or else as they are.

    Text that is all digits names classes if they recur, as postal codes do.
    """
    digits = all(isinstance(label, str) and label.isdigit() for label in labels)
    if digits and len(labels) <= counts.sum() / 2:
        return labels
    text = text_column([level_name(label) for label in labels])
    numbers = parse_numbers({"y": text}, Conventions()).values.get("y")
    if numbers is None or not np.isfinite(numbers).all():
        return labels
    return numbers if len(set(numbers)) == len(labels) else labels  # "1.1" and "1.10" are codes


def _from_json(saved: Any) -> Any:
    return saved if isinstance(saved, str | int | float) else _KINDS[saved[0]][2](saved[1])


def _measures(values: NDArray, counts: Indices) -> bool:
    """Class numbers run from 0 or 1, or else are scattered codes that all recur.

    A few numbers of a run may be absent, since a split loses rare classes.
    """
    if len(values) <= FEW_CLASSES and np.array_equal(np.sort(values), np.arange(len(values))):
        return False
    if len(values) > max(10, counts.sum() / 2):
        return True
    if len(values) <= FEW_CLASSES:
        return bool((values % 1).any()) and len(values) > max(2, np.sqrt(counts.sum()))
    if (values % 1).any():
        return True
    steps, numbered = np.diff(np.sort(values)), values.min() in (0, 1)
    if numbered and len(values) >= 0.9 * (np.ptp(values) + 1):
        return False
    crowded = np.median(steps) == steps.min()
    return bool((counts == 1).mean() >= 0.1 or (crowded and not numbered))

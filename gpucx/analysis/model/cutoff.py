"""The decision threshold of a two-class model, and which class it is for: the *positive* one."""

from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpucx._utils.text import find_name, quoted_list
from gpucx.backends.types import Floats, Indices
from gpucx.data.validation import check_count
from gpucx.data.values.categories import category_name

_NEGATIVE_POSITIVE_NAMES = ("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("n", "y")


class Cutoff(NamedTuple):
    """Predict the positive class if its probability is at least the threshold."""

    positive: int  # its index among the classes
    threshold: float

    def decide(self, probabilities: Floats) -> Indices:
        is_positive = probabilities[:, self.positive] >= self.threshold
        return np.where(is_positive, self.positive, 1 - self.positive)


class Preference(NamedTuple):
    """What the user chose: a positive class, and perhaps a threshold."""

    positive: int
    threshold: float | None = None  # None for the one that maximises plain or balanced accuracy

    @classmethod
    def from_arguments(
        cls, classes: NDArray, positive: Any, threshold: Any, cost: Any = None
    ) -> Self | None:
        """Validate the user's arguments. Returns None if none was given."""
        if positive is None and threshold is None and cost is None:
            return None
        if len(classes) != 2:
            if cost is not None:
                option = "cost"
            elif threshold is not None:
                option = "threshold"
            else:
                option = "positive class"
            raise ValueError(f"A {option} needs two classes, but there are {len(classes)}.")
        if cost is not None and threshold is not None:
            raise ValueError("Give a threshold or a cost, not both.")
        threshold = _check_threshold(threshold) if cost is None else _threshold_for_cost(cost)
        names = [category_name(label) for label in classes]
        if positive is not None:
            return cls(names.index(find_name(category_name(positive), names, "class")), threshold)
        by_name = _positive_by_name(classes)
        if by_name is None:
            raise ValueError(
                f"Say which class is positive, with positive= (--positive): {quoted_list(names)}."
            )
        return cls(by_name, threshold)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        positive = check_count(saved["positive"], "positive", 0, 1)
        return cls(positive, _check_threshold(saved["threshold"]))


def default_positive(classes: NDArray, frequencies: NDArray) -> int:
    """The index of the class that is called 1, true or yes; or else of the rarer class."""
    by_name = _positive_by_name(classes)
    return int(frequencies[1] <= frequencies[0]) if by_name is None else by_name


def _positive_by_name(classes: NDArray) -> int | None:
    """The index of the positive class, if the two have names like no and yes."""
    names = tuple(category_name(label).lower() for label in classes)
    if names in _NEGATIVE_POSITIVE_NAMES:
        return 1
    if names[::-1] in _NEGATIVE_POSITIVE_NAMES:
        return 0
    return None


def _check_threshold(threshold: Any) -> float | None:
    if threshold is None:
        return None
    if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise ValueError(f"threshold must be a probability from 0 to 1, not {threshold!r}.")
    return float(threshold)


def _threshold_for_cost(cost: Any) -> float:
    """The threshold with the lowest expected cost, for the costs of a miss and a false alarm.

    Predicting positive is the cheaper choice once ``p * missed`` exceeds ``(1 - p) * false_alarm``.
    """
    is_pair = isinstance(cost, tuple | list) and len(cost) == 2
    is_valid = is_pair and all(isinstance(c, Real) and 0 < float(c) < np.inf for c in cost)
    if not is_valid:
        raise ValueError(
            "cost must be two numbers above 0, the costs of a missed positive and of a false "
            f"alarm, not {cost!r}."
        )
    missed, false_alarm = cost
    return float(false_alarm / (missed + false_alarm))

"""Of two classes: which is the positive one, and from what probability it is predicted."""

from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpucx._utils.text import find_name, quoted_list
from gpucx.backends.protocol import Floats, Indices
from gpucx.data.validation import check_count
from gpucx.data.values.categories import level_name

_NO_AND_YES = ("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("n", "y")


class Cutoff(NamedTuple):
    """The rule in force."""

    positive: int  # its index among the classes
    threshold: float

    def decide(self, probabilities: Floats) -> Indices:
        is_positive = probabilities[:, self.positive] >= self.threshold
        return np.where(is_positive, self.positive, 1 - self.positive)


class Preference(NamedTuple):
    """As much of a `Cutoff` as the user chose."""

    positive: int
    threshold: float | None = None  # without one, the model's goal decides

    @classmethod
    def of(cls, classes: NDArray, positive: Any, threshold: Any, cost: Any = None) -> Self | None:
        """Check a user's arguments. None if none was given."""
        if positive is None and threshold is None and cost is None:
            return None
        if len(classes) != 2:
            asked = "threshold" if cost is None else "cost"
            asked = "positive class" if threshold is None and cost is None else asked
            raise ValueError(f"A {asked} needs two classes, but there are {len(classes)}.")
        if cost is not None and threshold is not None:
            raise ValueError("Give a threshold or a cost, not both.")
        threshold = _checked_threshold(threshold) if cost is None else _cheapest_threshold(cost)
        names = [level_name(label) for label in classes]
        if positive is not None:
            return cls(names.index(find_name(level_name(positive), names, "class")), threshold)
        if (usual := _named_yes(classes)) is None:
            raise ValueError(
                f"Say which class is positive, with positive= (--positive): {quoted_list(names)}."
            )
        return cls(usual, threshold)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        positive = check_count(saved["positive"], "positive", 0, 1)
        return cls(positive, _checked_threshold(saved["threshold"]))


def usual_positive(classes: NDArray, sizes: NDArray) -> int:
    """The class called 1, true or yes; or else the rarer."""
    named = _named_yes(classes)
    return int(sizes[1] <= sizes[0]) if named is None else named


def _named_yes(classes: NDArray) -> int | None:
    names = tuple(level_name(label).lower() for label in classes)
    return 1 if names in _NO_AND_YES else 0 if names[::-1] in _NO_AND_YES else None


def _checked_threshold(threshold: Any) -> float | None:
    if threshold is None:
        return None
    if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise ValueError(f"threshold must be a probability from 0 to 1, not {threshold!r}.")
    return float(threshold)


def _cheapest_threshold(cost: Any) -> float:
    """Flagging a row pays where ``p * missed`` exceeds ``(1 - p) * false_alarm``."""
    is_pair = isinstance(cost, tuple | list) and len(cost) == 2
    if not (is_pair and all(isinstance(one, Real) and 0 < float(one) < np.inf for one in cost)):
        raise ValueError(
            f"cost must be two numbers above 0, for a miss and for a false alarm, not {cost!r}."
        )
    missed, false_alarm = cost
    return float(false_alarm / (missed + false_alarm))

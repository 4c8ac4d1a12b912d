"""`Target`: a table's class labels, and the two ways in which its classes are numbered.

- `codes` number the classes in sorted order, as scikit-learn's `LabelEncoder` does. They order what
  users see, and they mean the same in every subset of the rows.
- `labels` number the classes that have rows, in order of first appearance. Methods work with these,
  so that renaming the classes cannot change a tie or a random draw.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpucx._utils.caching import cached_result
from gpucx._utils.text import quoted
from gpucx.backends.arrays import offsets_from_counts
from gpucx.backends.types import Indices
from gpucx.data.columns import is_categorical
from gpucx.data.labels import check_not_continuous
from gpucx.data.sampling import number_by_first_appearance
from gpucx.data.validation import encode_labels


@dataclass(frozen=True, eq=False)
class Target:
    """The class of each row."""

    classes: NDArray  # sorted, as the user gave them; in a subset, some may have no rows
    codes: Indices  # (n_rows,) each row's index into `classes`
    results: dict[tuple, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_input(cls, y: Any, n_rows: int, *, any_integers: bool = False) -> Self:
        """Validate a user's labels. A continuous target is refused, unless it is categorical.

        With `any_integers`, integers always count as classes, even if each row has its own.
        """
        target = cls(*encode_labels(y, n_rows))
        if not (is_categorical(y) or (any_integers and target.classes.dtype.kind in "iu")):
            name = getattr(y, "name", None)
            subject = f"The target {quoted(name)}" if name and isinstance(name, str) else "y"
            advice = 'pass pd.Series(y, dtype="category")'
            check_not_continuous(target.classes, target.counts, subject, advice)
        return target

    @classmethod
    def blank(cls, n_rows: int) -> Self:
        """A placeholder with one class, for a table without labels."""
        return cls(np.zeros(1), np.zeros(n_rows, np.int64))

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Indices) -> "Target":
        return Target(self.classes, self.codes[rows])

    @property
    def class_values(self) -> list[Any]:
        """The classes as Python's and pandas' scalars, which print better than NumPy's."""
        return pd.Series(self.classes).tolist()

    @property
    def y(self) -> NDArray:
        """Each row's class as the user gave it."""
        return self.classes[self.codes]

    @property
    def counts(self) -> Indices:
        """The number of rows in each class, indexed by code."""
        return np.bincount(self.codes, minlength=len(self.classes))

    @property
    def present_classes(self) -> NDArray:
        """The classes that have rows, sorted."""
        return self.classes[np.sort(self.code_by_label)]

    @property
    def labels(self) -> Indices:
        """Each row's class, numbered from 0 in order of first appearance."""
        return self._labels_and_first_rows()[0]

    @property
    def code_by_label(self) -> Indices:
        """Each class's code, indexed by label. Indexing it with labels converts them to codes."""
        return self.codes[self._labels_and_first_rows()[1]]

    def codes_to_labels(self, codes: Indices) -> Indices:
        """Convert codes to labels, with -1 for a class that has no rows."""
        labels = np.full(max(len(self.classes), codes.max(initial=0) + 1), -1)
        labels[self.code_by_label] = np.arange(len(self.code_by_label))
        return labels[codes]

    @property
    @cached_result
    def class_sizes(self) -> Indices:
        """The number of rows in each class, indexed by label."""
        return np.bincount(self.labels)

    @property
    @cached_result
    def rows_by_label(self) -> list[Indices]:
        """The sorted row indices of each class, indexed by label."""
        return np.split(
            np.argsort(self.labels, kind="stable"), offsets_from_counts(self.class_sizes)[1:-1]
        )

    @cached_result
    def _labels_and_first_rows(self) -> tuple[Indices, Indices]:
        return number_by_first_appearance(self.codes)

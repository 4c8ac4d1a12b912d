"""A table's class labels, and the one place where classes are numbered."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gpucx._utils.caching import cached_result
from gpucx._utils.text import quoted
from gpucx.backends.arrays import offsets_of
from gpucx.backends.protocol import Indices
from gpucx.data.columns import is_categorical
from gpucx.data.labels import check_not_quantity
from gpucx.data.sampling import by_first_appearance
from gpucx.data.validation import encode_labels


@dataclass(frozen=True, eq=False)
class Target:
    """The class of each row.

    A *code* is a class's position among the sorted `classes`. It is what users see, and it means
    the same in every subset of the rows. Inside a method, ties and random draws must not depend on
    what the classes are called, so methods use `labels`, and `present` turns those back into codes.
    """

    classes: NDArray  # (K,) as the user spelled them; a subset may lack rows of some
    codes: Indices  # (n,)
    results: dict[tuple, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, y: Any, rows: int, *, any_integers: bool = False) -> Self:
        """Validate a user's labels. Refuses a quantity, unless it is categorical.

        `any_integers` is for a method that has a use for classes of one row each.
        """
        target = cls(*encode_labels(y, rows))
        if not (is_categorical(y) or (any_integers and target.classes.dtype.kind in "iu")):
            name = getattr(y, "name", None)
            called = f"The target {quoted(name)}" if name and isinstance(name, str) else "y"
            cure = 'pass pd.Series(y, dtype="category")'
            check_not_quantity(target.classes, target.counts, called, cure)
        return target

    @classmethod
    def blank(cls, rows: int) -> Self:
        """One class, for a table without labels."""
        return cls(np.zeros(1), np.zeros(rows, np.int64))

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Indices) -> "Target":
        return Target(self.classes, self.codes[rows])

    @property
    def y(self) -> NDArray:
        """The labels as the user spelled them."""
        return self.classes[self.codes]

    @property
    def labels(self) -> Indices:
        """Each row's class, numbered from 0 in order of first appearance."""
        return self._appearances()[0]

    @property
    def present(self) -> Indices:
        """The code of each number in `labels`."""
        return self.codes[self._appearances()[1]]

    def labels_of(self, codes: Indices) -> Indices:
        """The reverse of `present`, with -1 for a code that no row has."""
        labels = np.full(max(len(self.classes), codes.max(initial=0) + 1), -1)
        labels[self.present] = np.arange(len(self.present))
        return labels[codes]

    @property
    def present_classes(self) -> NDArray:
        """The classes that have rows, sorted."""
        return self.classes[np.sort(self.present)]

    @property
    @cached_result
    def sizes(self) -> Indices:
        """The rows that have each number in `labels`."""
        return np.bincount(self.labels)

    @property
    @cached_result
    def members(self) -> list[Indices]:
        """The ascending rows that have each number in `labels`."""
        return np.split(np.argsort(self.labels, kind="stable"), offsets_of(self.sizes)[1:-1])

    @property
    def counts(self) -> Indices:
        """The rows that have each code."""
        return np.bincount(self.codes, minlength=len(self.classes))

    @cached_result
    def _appearances(self) -> tuple[Indices, Indices]:
        return by_first_appearance(self.codes)

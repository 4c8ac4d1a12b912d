"""What every filter shares: validation, protected classes, scores and the user's containers."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.protocol import Floats, Indices, Neighbors, Queries
from gpucx.backends.threads import check_cancelled
from gpucx.data import TableEncoder
from gpucx.data.containers import take_rows
from gpucx.data.sampling import by_first_appearance
from gpucx.data.text import listing
from gpucx.data.validation import check_count, check_option, encode_labels
from gpucx.filters.votes import Flags, Verdict


class ClassKeptWarning(UserWarning):
    """A filter would have emptied a class, so that class was kept whole."""


@dataclass
class Sample:
    """The table under judgement.

    Classes are numbered by first appearance, so that no tie can depend on their names.
    """

    rows: Floats  # (n, d)
    codes: Indices  # (n,)
    classes: NDArray  # the label of each code
    editable: Flags  # (n,) false in a protected class
    neighbors: Neighbors | None  # a self-join that the caller already had

    def __len__(self) -> int:
        return len(self.codes)

    def nearest(self, backend: Backend, k: int) -> Neighbors:
        """The k nearest other rows to every row, or all the others if there are fewer."""
        k = min(check_count(k, "k"), len(self) - 1)
        if self.neighbors is not None and self.neighbors.sums.shape[1] >= k:
            return Neighbors(self.neighbors.sums[:, :k], self.neighbors.indices[:, :k])
        return backend.index(self.rows, "euclidean").nearest(Queries(np.arange(len(self))), k)

    @cached_property
    def columns(self) -> Floats:
        """The rows transposed, (d, n)."""
        return np.ascontiguousarray(self.rows.T)

    @cached_property
    def ranking(self) -> NDArray[np.int32]:
        """The rows in ascending order of each column, (d, n)."""
        ranking = np.empty(self.columns.shape, dtype=np.int32)
        for order, column in zip(ranking, self.columns, strict=True):
            check_cancelled()
            order[:] = column.argsort()
        return ranking


@dataclass(repr=False, eq=False)
class NoiseFilter(BaseEstimator, ABC):
    """The base of all filters, with their common parameters and attributes.

    A filter is a sampler in imbalanced-learn's sense, so it can be a step of that package's
    ``Pipeline``. X may hold nominal columns (a mismatch counts 1) and missing cells.

    Parameters
    ----------
    scale : {"minmax", "standard", None}, default="minmax"
        How numeric columns are scaled before rows are compared. The rows returned are unscaled.
    protect : label or list of labels, optional
        Classes to leave alone. Their rows still vote.
    backend : {"auto", "cpu", "cuda"} or Backend, default="auto"
        Where the neighbour searches run.
    verbose : bool, default=False
        Whether to show progress on a terminal.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        Positions of the kept rows, ascending.
    noise_score_ : ndarray of shape (n_rows,)
        From 0 to 1, rising with the weight of the votes against the row's label. It is over 0.5
        exactly where the filter's rule condemns the row, even if the row's class is kept.
    suggested_labels_ : ndarray of shape (n_rows,)
        The label that leads among each row's neighbours or voters; on a tie, its own.
    spared_classes_ : ndarray
        The classes that would have vanished, and were kept whole with a `ClassKeptWarning`.
    classes_ : ndarray
        The labels, sorted.
    backend_ : str
        The backend that did the work.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpucx.filters import ENN
    >>> X, y = load_iris(return_X_y=True)
    >>> X_kept, y_kept = ENN(protect=[2]).fit_resample(X, y)
    >>> np.bincount(y_kept).tolist()
    [50, 47, 50]
    """

    _: KW_ONLY
    scale: str | None = "minmax"
    protect: Any = None
    backend: BackendLike = "auto"
    verbose: bool = False

    def fit(self, X: Any, y: Any, *, neighbors: Neighbors | None = None) -> Self:
        """Judge every row of X, and set the attributes that say which to keep.

        Cross-validation can save a search by passing the `neighbors` of the scaled rows, from
        `gpucx.filters.lists.NeighborLists`.
        """
        check_option(self.scale, "scale", ("minmax", "standard", None))
        encoder = TableEncoder(nominal="euclidean", scale=self.scale)
        sample = self._sample(encoder.encode_once(X), y, neighbors)
        verdict, self.backend_ = run_on(
            self.backend,
            lambda backend: (self._judge(backend, sample), backend.name),
            work=len(sample) * sample.rows.size,
            verbose=self.verbose,
        )
        self.n_features_in_ = encoder.n_features_in_
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(encoder, "feature_names_in_"):
            self.feature_names_in_ = encoder.feature_names_in_
        self.noise_score_ = (verdict.noisy + verdict.doubt) / 2
        self.suggested_labels_ = sample.classes[verdict.suggested]
        self._edit(sample, verdict, self._spare_classes(sample, verdict.noisy & sample.editable))
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Return the kept rows of X and y, in their order and in the containers they came in."""
        kept = self.fit(X, y).sample_indices_
        return take_rows(X, kept), take_rows(y, kept)

    @abstractmethod
    def _judge(self, backend: Backend, sample: Sample) -> Verdict:
        """Apply the filter's rule to every row."""

    def _edit(self, sample: Sample, verdict: Verdict, condemned: Flags) -> None:
        self.sample_indices_ = np.flatnonzero(~condemned)

    def _sample(self, rows: Floats, y: Any, neighbors: Neighbors | None) -> Sample:
        self.classes_, sorted_codes = encode_labels(y, len(rows))
        codes, first = by_first_appearance(sorted_codes)
        classes = self.classes_[sorted_codes[first]]
        editable = np.ones(len(classes), dtype=bool)
        for label in protected_labels(self.protect, self.classes_):
            editable[classes.tolist().index(label)] = False
        return Sample(rows, codes, classes, editable[codes], neighbors)

    def _spare_classes(self, sample: Sample, condemned: Flags) -> Flags:
        emptied = np.bincount(sample.codes[~condemned], minlength=len(sample.classes)) == 0
        self.spared_classes_ = sample.classes[emptied]
        if emptied.any():
            warnings.warn(
                f"{type(self).__name__} would have emptied these classes, so they are kept whole: "
                f"{listing(self.spared_classes_.tolist())}.",
                ClassKeptWarning,
                stacklevel=3,
            )
        return condemned & ~emptied[sample.codes]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


def protected_labels(protect: Any, classes: NDArray) -> list:
    """A filter's `protect` as a list, each of whose labels is one of the classes."""
    if protect is None:
        return []
    labels = [protect] if np.isscalar(protect) else list(protect)
    for label in labels:
        check_option(label, "protect", classes.tolist())
    return labels


def check_share(value: Any, name: str) -> float:
    """A number from 0 up to, but not including, 1."""
    if not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise ValueError(f"{name} must be at least 0 and below 1, not {value!r}.")
    return float(value)

"""The base class of the noise filters.

A filter implements `_judge`, which gets the scaled table as a `Space` and returns a `Verdict` for
each row. The base class does the rest: it validates the input, picks the backend, exempts protected
classes, sets the fitted attributes, and returns the kept rows in the user's own containers.
"""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from gpucx._utils.text import quoted_list
from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.types import Flags, Indices
from gpucx.data.containers import take_rows
from gpucx.data.table import Table
from gpucx.data.validation import check_option
from gpucx.errors import warn_about_data
from gpucx.filters.votes import Verdict
from gpucx.geometry.points import check_metric
from gpucx.geometry.space import Space


class ClassKeptWarning(UserWarning):
    """A filter would have removed every row of a class, so it kept them all."""


@dataclass(repr=False, eq=False)
class NoiseFilter(BaseEstimator, ABC):
    """The base of all filters, with their common parameters and attributes.

    A filter is a sampler in imbalanced-learn's sense, so it can be a step of that package's
    ``Pipeline``. X may have missing values, and nominal columns, where two different categories
    are at distance 1. Neighbours that tie for the k-th distance divide the remaining votes equally,
    so sorting X does not change the result of a vote.

    Parameters
    ----------
    metric : {"euclidean", "manhattan", "cosine"}, default="euclidean"
        The distance between rows.
    scale : {"auto", "minmax", "standard", None}, default="auto"
        How numeric columns are scaled before rows are compared. "auto" is min-max, after
        compressing any column with a few extreme values that would squeeze the others together.
        Under "cosine", "auto" means None. The rows returned are unscaled.
    protect : label or list of labels, optional
        Classes whose rows are never removed. Those rows still vote on others.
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
        exactly where the filter's rule flags the row, even if its class is protected or spared.
    suggested_labels_ : ndarray of shape (n_rows,)
        The label with the most votes from the row's neighbours or classifiers. On a tie, its own.
    spared_classes_ : ndarray
        The classes that would have lost every row, and were kept whole with a `ClassKeptWarning`.
    compressed_columns_ : list of str
        The columns whose extreme values ``scale="auto"`` compressed.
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
    metric: str = "euclidean"
    scale: str | None = "auto"
    protect: Any = None
    backend: BackendLike = "auto"
    verbose: bool = False

    def fit(self, X: Any, y: Any) -> Self:
        """Decide which rows of X to keep, and set the fitted attributes."""
        return self._fit_table(Table.from_input(X, y))

    def _fit_table(self, table: Table, **judge_options: Any) -> Self:
        """Fit a validated table. `judge_options` are passed on to `_judge`."""
        metric = check_metric(self.metric)
        table = table.to_dense(self.backend)

        def job(backend: Backend) -> None:
            space = Space(backend, table.drop_unused_columns(), metric, self.scale)
            fit_on_space(self, space, **judge_options)

        run_on(self.backend, job, work=table.search_cost, verbose=self.verbose)
        table.schema.set_features_in(self)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Return the kept rows of X and y, in their order and in the containers they came in."""
        kept = self.fit(X, y).sample_indices_
        return take_rows(X, kept), take_rows(y, kept)

    @abstractmethod
    def _judge(self, space: Space) -> Verdict:
        """Apply the filter's rule to every row."""

    def _apply_verdict(self, table: Table, verdict: Verdict, flagged: Flags) -> None:
        """Remove the `flagged` rows, none of which is in a protected or spared class."""
        self.sample_indices_ = np.flatnonzero(~flagged)

    def _unprotected_classes(self, table: Table) -> Flags:
        """For each class, whether its rows may be removed."""
        protected = check_protect(self.protect, table.target.present_classes)
        return np.array([label not in protected for label in table.classes.tolist()])

    def _fit(self, space: Space, **judge_options: Any) -> None:
        """Judge the rows, exempt those that must be kept, and set the fitted attributes."""
        table = space.table
        is_unprotected = self._unprotected_classes(table)
        verdict = self._judge(space, **judge_options)
        flagged = verdict.noisy & is_unprotected[table.labels]
        would_be_empty = emptied_classes(table.labels, ~flagged)

        self.classes_ = table.target.present_classes
        self.spared_classes_ = table.classes[would_be_empty]
        # Flagged rows score above 0.5 and the others below. The disagreement ranks each group.
        self.noise_score_ = (verdict.noisy + verdict.disagreement) / 2
        self.suggested_labels_ = table.classes[verdict.suggested]
        self.compressed_columns_ = space.compressed_columns
        self.backend_ = space.backend.name
        self._apply_verdict(table, verdict, flagged & ~would_be_empty[table.labels])
        if would_be_empty.any():
            warn_about_data(
                f"{type(self).__name__} would have removed every row of these classes, so they are "
                f"kept whole: {quoted_list(self.spared_classes_.tolist())}.",
                ClassKeptWarning,
                stacklevel=7,  # the user's call of `fit`
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


def emptied_classes(labels: Indices, kept: Flags) -> Flags:
    """Which classes have no kept row. Filtering keeps such a class whole."""
    return np.bincount(labels, kept) == 0


def fit_on_space(noise_filter: NoiseFilter, space: Space, **judge_options: Any) -> None:
    """Fit a filter on an existing space, so that its neighbour search is reused.

    The space's metric and scaling apply, not the filter's.
    """
    noise_filter._fit(space, **judge_options)


def check_protect(protect: Any, classes: NDArray) -> list:
    """Return a filter's `protect` as a list, after checking that each label is a class."""
    if protect is None:
        return []
    labels = [protect] if np.isscalar(protect) else list(protect)
    for label in labels:
        check_option(label, "protect", classes.tolist())
    return labels


def check_share(value: Any, name: str) -> float:
    """Return the value as a float, after checking that it is at least 0 and below 1."""
    if not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise ValueError(f"{name} must be at least 0 and below 1, not {value!r}.")
    return float(value)

"""What every filter shares: validation, protected classes, scores and the user's containers."""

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
from gpucx.backends.protocol import Flags
from gpucx.data.containers import take_rows
from gpucx.data.table import Table
from gpucx.data.validation import check_option
from gpucx.errors import warn_about_data
from gpucx.filters.votes import Verdict
from gpucx.geometry.points import check_metric
from gpucx.geometry.space import Space


class ClassKeptWarning(UserWarning):
    """A filter would have emptied a class, so that class was kept whole."""


@dataclass(repr=False, eq=False)
class NoiseFilter(BaseEstimator, ABC):
    """The base of all filters, with their common parameters and attributes.

    A filter is a sampler in imbalanced-learn's sense, so it can be a step of that package's
    ``Pipeline``. X may hold nominal columns (a mismatch counts 1) and missing cells. Where
    neighbours vote, rows tied for the last places share them, so sorting X changes no verdict.

    Parameters
    ----------
    metric : {"euclidean", "manhattan", "cosine"}, default="euclidean"
        How far apart two rows are.
    scale : {"auto", "minmax", "standard", None}, default="auto"
        How numeric columns are scaled before rows are compared. "auto" is min-max, after
        compressing any column whose tail squashes its bulk; under "cosine" it is None. The rows
        returned are unscaled.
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
    compressed_columns_ : list of str
        The columns that ``scale="auto"`` compressed.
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
        """Judge every row of X, and set the attributes that say which to keep."""
        return self._fit_table(Table.of(X, y))

    def _fit_table(self, table: Table, **hints: Any) -> Self:
        """`hints` go to `_judge`."""
        metric = check_metric(self.metric)
        table = table.dense(self.backend)

        def job(backend: Backend) -> None:
            fit_in(Space(backend, table.without_left_out(), metric, self.scale), self, **hints)

        run_on(self.backend, job, work=table.work, verbose=self.verbose)
        table.schema.stamp(self)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Return the kept rows of X and y, in their order and in the containers they came in."""
        kept = self.fit(X, y).sample_indices_
        return take_rows(X, kept), take_rows(y, kept)

    @abstractmethod
    def _judge(self, space: Space) -> Verdict:
        """Apply the filter's rule to every row."""

    def _edit(self, table: Table, verdict: Verdict, condemned: Flags) -> None:
        self.sample_indices_ = np.flatnonzero(~condemned)

    def _editable(self, table: Table) -> Flags:
        """Which classes are not protected."""
        protected = protected_labels(self.protect, table.target.present_classes)
        return np.array([label not in protected for label in table.classes.tolist()])

    def _fit(self, space: Space, **hints: Any) -> None:
        table = space.table
        editable, verdict = self._editable(table), self._judge(space, **hints)
        condemned = verdict.noisy & editable[table.labels]
        emptied = np.bincount(table.labels[~condemned], minlength=len(table.classes)) == 0
        self.classes_, self.spared_classes_ = (
            table.target.present_classes,
            table.classes[emptied],
        )
        self.noise_score_ = (verdict.noisy + verdict.doubt) / 2
        self.suggested_labels_ = table.classes[verdict.suggested]
        self.compressed_columns_, self.backend_ = space.compressed, space.backend.name
        self._edit(table, verdict, condemned & ~emptied[table.labels])
        if emptied.any():
            warn_about_data(
                f"{type(self).__name__} would have emptied these classes, so they are kept whole: "
                f"{quoted_list(self.spared_classes_.tolist())}.",
                ClassKeptWarning,
                stacklevel=6,
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


def fit_in(space: Space, noise_filter: NoiseFilter, **hints: Any) -> None:
    """Fit a filter in a space whose searches others share. Its own metric and scale go unused."""
    noise_filter._fit(space, **hints)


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

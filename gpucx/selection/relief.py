"""Relief, ReliefF and MAPRelief, and the base class of the whole Relief family.

These methods compare each row with nearby rows of its own class (*hits*) and of other classes
(*misses*). A row's *margin* in a column is its difference to the misses minus its difference to the
hits. A column's weight is its mean margin, so it is high if the column separates the classes.
"""

from abc import abstractmethod

import numpy as np

from gpucx.backends import BackendLike
from gpucx.backends.metrics import MANHATTAN
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Floats
from gpucx.data.table import Table
from gpucx.data.validation import check_count, check_option
from gpucx.geometry.space import Space
from gpucx.selection.base import Ranking, Selector, descending
from gpucx.selection.neighbor_differences import (
    hit_differences,
    per_class_miss_differences,
    pooled_miss_differences,
)


class MarginSelector(Selector):
    """Ranks columns by their mean margin, and by default keeps those where it is positive."""

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        scale: str = "auto",
        backend: BackendLike = "auto",
        verbose: bool = False,
    ) -> None:
        super().__init__(n_features_to_select, backend=backend, verbose=verbose)
        self.scale = scale

    @abstractmethod
    def _margin_sums(self, space: Space) -> Floats:
        """For each column of `space.points`, the sum of the rows' margins."""

    def _rank(self, backend: Backend, table: Table, n_requested: int | None) -> Ranking:
        check_option(self.scale, "scale", ("auto", "minmax"))
        space = Space(backend, table, MANHATTAN, self.scale)
        # The space reorders the columns and omits some, so map its sums back to the user's.
        margin_sums = np.bincount(space.points.sources, self._margin_sums(space), len(table.schema))
        weights = (margin_sums / len(table)).round(self._settings.score_decimals)
        weights += 0.0  # turns -0.0 into 0.0
        self.compressed_columns_ = space.compressed_columns
        return Ranking(weights, descending(weights), int((weights > 0).sum()))


def rows_sorted_by_class(space: Space) -> Floats:
    """All the table's rows, duplicates included, scaled and sorted by class."""
    order = np.concatenate(space.table.target.rows_by_label)
    return space.points.on_host(space.pattern[order]).rows


def _pattern_weights(space: Space, class_weights: Floats) -> Floats:
    """The total weight of each set of identical rows, given the weight of one row of each class.

    The only row of a class has no hit, and so no margin. It gets the weight 0.
    """
    row_weights: Floats = np.where(space.table.class_sizes > 1, class_weights, 0.0)[space.labels]
    return row_weights * space.counts


class Relief(MarginSelector):
    """Weight columns by comparing each row with its nearest hit and its nearest miss.

    A *hit* is a row of the same class, and a *miss* is a row of any other. In a numeric column, the
    difference between two rows is their absolute difference divided by the column's range. In a
    nominal column it is 0 or 1. Their distance is the sum over columns.

    A column's weight is the mean, over all rows, of the difference to the nearest miss minus the
    difference to the nearest hit. Rows tied for nearest count equally, so the order of the rows
    does not matter. The only row of a class contributes 0.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        The number of columns to keep, or a fraction of them. By default, those of positive weight.
    scale : {"auto", "minmax"}, default="auto"
        "minmax" divides each numeric column by its range. "auto" first compresses the tails of any
        column whose extreme values would squeeze the rest into a small part of that range.
    backend : {"auto", "cpu", "cuda"} or Backend, default="auto"
        Where to compute.
    verbose : bool, default=False
        Whether to show progress.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
        Each column's weight. It lies between -1 and 1, unless the column was compressed.
    selected_ : ndarray of int
        The indices of the selected columns, best first.
    ranking_ : ndarray of shape (n_features,)
        Each column's rank; 1 is the best.
    compressed_columns_ : list of str
        The names of the columns that ``scale="auto"`` compressed.
    backend_ : str
        The name of the backend that `fit` used.

    References
    ----------
    Kira and Rendell (1992). A practical approach to feature selection. ICML.

    Examples
    --------
    >>> X, y = [[0, 0], [0.1, 1], [0.3, 0.4], [0.8, 0.1], [1, 0.8]], [0, 0, 0, 1, 1]
    >>> Relief().fit(X, y).feature_importances_
    array([ 0.46, -0.32])
    """

    def _margin_sums(self, space: Space) -> Floats:
        weights = _pattern_weights(space, np.ones(len(space.table.class_sizes)))
        return pooled_miss_differences(space, 1, weights) - hit_differences(space, 1, weights)


class ReliefF(MarginSelector):
    """Weight columns by comparing each row with its k nearest rows in every class.

    Like `Relief`, but with the mean difference to k hits, and to k misses from each other class.
    The other classes are weighted by their frequencies. Rows tied at the k-th distance share the
    remaining weight equally.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        The number of columns to keep, or a fraction of them. By default, those of positive weight.
    n_neighbors : int, default=10
        k. If a class has fewer rows, all of them are used.
    scale : {"auto", "minmax"}, default="auto"
        As in `Relief`.
    backend : {"auto", "cpu", "cuda"} or Backend, default="auto"
        Where to compute.
    verbose : bool, default=False
        Whether to show progress.

    Attributes
    ----------
    feature_importances_, selected_, ranking_, compressed_columns_, backend_
        As in `Relief`.

    References
    ----------
    Kononenko (1994). Estimating attributes: analysis and extensions of RELIEF. ECML.

    Examples
    --------
    >>> X, y = [[0, 0], [0.1, 1], [0.3, 0.4], [0.8, 0.1], [1, 0.8]], [0, 0, 0, 1, 1]
    >>> ReliefF(n_neighbors=2).fit(X, y).feature_importances_
    array([ 0.55, -0.31])
    """

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        n_neighbors: int = 10,
        scale: str = "auto",
        backend: BackendLike = "auto",
        verbose: bool = False,
    ) -> None:
        super().__init__(n_features_to_select, scale=scale, backend=backend, verbose=verbose)
        self.n_neighbors = n_neighbors

    def _class_weights(self, priors: Floats) -> Floats:
        """The weight of one row of each class, given the class frequencies."""
        return np.ones_like(priors)

    def _margin_sums(self, space: Space) -> Floats:
        k = check_count(self.n_neighbors, "n_neighbors")
        priors = space.table.class_sizes / len(space.table)
        weights = _pattern_weights(space, self._class_weights(priors))
        if len(priors) == 2:  # the result is the same, but each distance is computed only once
            misses = pooled_miss_differences(space, k, weights)
        else:
            misses = per_class_miss_differences(space, k, weights, priors)
        return misses - hit_differences(space, k, weights)


class MAPRelief(ReliefF):
    """`ReliefF` for imbalanced data, in which the rows of rare classes have more weight.

    A row of a class with frequency p has the weight ``(1 - p) / (1 - sum(p^2))``. With two classes,
    each then carries half of the total weight. With classes of equal size, the result is that of
    `ReliefF`. This is our formulation of the idea of putting the class distribution into the
    margin, not a published equation.

    Parameters
    ----------
    n_features_to_select, n_neighbors, scale, backend, verbose
        As in `ReliefF`.

    Attributes
    ----------
    feature_importances_, selected_, ranking_, compressed_columns_, backend_
        As in `Relief`.

    References
    ----------
    The idea is from Yang and Hu (2012). Discriminative feature selection by nonparametric Bayes
    error minimization. IEEE Transactions on Knowledge and Data Engineering 24(8).

    Examples
    --------
    >>> X, y = [[0, 0], [0.1, 1], [0.3, 0.4], [0.8, 0.1], [1, 0.8]], [0, 0, 0, 1, 1]
    >>> MAPRelief(n_neighbors=2).fit(X, y).feature_importances_.round(4)
    array([ 0.5458, -0.3333])
    """

    def _class_weights(self, priors: Floats) -> Floats:
        return (1 - priors) / (1 - priors @ priors)

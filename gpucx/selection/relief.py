"""Relief and its kin: a column is good if it differs more across classes than within them."""

from abc import abstractmethod

import numpy as np

from gpucx.backends import BackendLike
from gpucx.backends.metrics import MANHATTAN
from gpucx.backends.protocol import Backend, Floats
from gpucx.data.table import Table
from gpucx.data.validation import check_count, check_option
from gpucx.geometry.space import Space
from gpucx.selection.base import Ranking, Selector, descending
from gpucx.selection.gaps import class_gaps, hit_gaps, miss_gaps


class MarginSelector(Selector):
    """Ranks columns by their mean margin over all rows, and by default keeps the positive ones."""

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
    def _margins(self, space: Space) -> Floats:
        """The margin of each column of the space's points, summed over the rows."""

    def _rank(self, backend: Backend, table: Table, wanted: int | None) -> Ranking:
        check_option(self.scale, "scale", ("auto", "minmax"))
        space = Space(backend, table, MANHATTAN, self.scale)
        margins = np.bincount(space.points.sources, self._margins(space), len(table.schema))
        # Rounding keeps the order of summation from breaking a tie.
        weights = (margins / len(table)).round(12) + 0.0
        self.compressed_columns_ = space.compressed
        return Ranking(weights, descending(weights), int((weights > 0).sum()))


class Relief(MarginSelector):
    """Weigh columns by each row's nearest row of its own class and its nearest of any other.

    Two rows differ in a numeric column by their gap over the column's range, and in a nominal one
    by 0 or 1; their distance is the sum. A column's weight is the mean, over all rows, of its
    difference to the nearest miss less that to the nearest hit. Rows tied for nearest count
    equally, and the only row of a class counts 0.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        How many columns to keep, or what share of them. By default, those of positive weight.
    scale : {"auto", "minmax"}
        "auto" first compresses any column whose tail squashes its bulk.
    backend : {"auto", "cpu", "cuda"} or Backend
    verbose : bool
        Whether to show progress.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
        Each column's weight: from -1 to 1, unless the column was compressed.
    selected_ : ndarray of int
        The columns kept, best first.
    ranking_ : ndarray of shape (n_features,)
        Each column's place, from 1 for the best.
    compressed_columns_ : list of str
        The columns that ``scale="auto"`` compressed.
    backend_ : str

    References
    ----------
    Kira and Rendell (1992). A practical approach to feature selection. ICML.

    Examples
    --------
    >>> X, y = [[0, 0], [0.1, 1], [0.3, 0.4], [0.8, 0.1], [1, 0.8]], [0, 0, 0, 1, 1]
    >>> Relief().fit(X, y).feature_importances_
    array([ 0.46, -0.32])
    """

    def _margins(self, space: Space) -> Floats:
        votes = (space.counts * (space.table.sizes > 1)[space.labels]).astype(np.float64)
        return miss_gaps(space, 1, votes) - hit_gaps(space, 1, votes)


class ReliefF(MarginSelector):
    """Weigh columns by each row's k nearest rows in every class.

    Like `Relief`, but with the mean difference to k hits and to k misses from each other class,
    the classes weighted by their shares. Rows tied at the k-th distance share the last places.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        How many columns to keep, or what share of them. By default, those of positive weight.
    n_neighbors : int
        k. A class with fewer rows gives all it has.
    scale : {"auto", "minmax"}
        As in `Relief`.
    backend : {"auto", "cpu", "cuda"} or Backend
    verbose : bool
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

    def _row_weights(self, shares: Floats) -> Floats:
        """What a row of each class counts for."""
        return np.ones_like(shares)

    def _margins(self, space: Space) -> Floats:
        k, sizes = check_count(self.n_neighbors, "n_neighbors"), space.table.sizes
        shares = sizes / len(space.table)
        votes = space.counts * (self._row_weights(shares) * (sizes > 1))[space.labels]
        if len(sizes) == 2:  # one search then serves both classes, and meets each pair once
            misses = miss_gaps(space, k, votes)
        else:
            misses = class_gaps(space, k, votes, shares)
        return misses - hit_gaps(space, k, votes)


class MAPRelief(ReliefF):
    """`ReliefF` with rare classes counted up, for imbalanced data.

    A row of a class with share p counts ``(1 - p) / (1 - sum(p^2))``, so each of two classes
    carries half of the weight, and equal classes give `ReliefF`. This is our formulation of the
    idea of putting the class distribution into the margin, not a published equation.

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

    def _row_weights(self, shares: Floats) -> Floats:
        return (1 - shares) / (1 - shares @ shares)

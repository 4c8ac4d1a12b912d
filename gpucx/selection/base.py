"""What every selector shares: validation, the choice of backend, and the user's own columns."""

from abc import ABC, abstractmethod
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from gpucx.backends import BackendLike, run_on
from gpucx.backends.arrays import offsets_of, on_device
from gpucx.backends.protocol import Backend, Floats, Indices
from gpucx.data.containers import as_array, as_pandas, take_columns
from gpucx.data.table import Table
from gpucx.data.validation import check_count
from gpucx.errors import warn_about_data


class NoRelevantFeatureWarning(UserWarning):
    """No column passed the selector's test, so it kept the best one."""


class Ranking(NamedTuple):
    """A selector's verdict on the user's columns."""

    importances: Floats
    order: Indices  # every column, best first
    passed: int  # how many of them the selector's own rule keeps


class Selector(SelectorMixin, BaseEstimator, ABC):
    """A scikit-learn selector for tables with nominal columns and missing cells."""

    _takes_sparse: ClassVar[bool] = False

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        backend: BackendLike = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.backend = backend
        self.verbose = verbose

    @abstractmethod
    def _rank(self, backend: Backend, table: Table, wanted: int | None) -> Ranking:
        """Judge the columns, of which the user wants the best `wanted`."""

    def _work(self, table: Table) -> float:
        """About how many multiply-adds `_rank` takes."""
        return table.all_pairs_work

    def fit(self, X: Any, y: Any) -> Self:
        """Rank the columns of `X` by what they say about the classes `y`."""
        table = Table.of(X, y, text=False)
        table = table if self._takes_sparse else table.dense(self.backend)
        wanted = self._wanted(len(table.schema))

        def job(backend: Backend) -> tuple[Ranking, str]:
            return self._rank(backend, table.on(backend.host), wanted), backend.name

        ranking, self.backend_ = run_on(
            self.backend, job, work=self._work(table), verbose=self.verbose
        )
        if wanted is None and not ranking.passed:
            warn_about_data(
                f"{type(self).__name__} found no relevant feature, so it keeps only the best one.",
                NoRelevantFeatureWarning,
                stacklevel=2,
            )
        table.schema.stamp(self)
        order = ranking.order[np.argsort(~table.schema.learned[ranking.order], kind="stable")]
        self.feature_importances_ = ranking.importances
        self.ranking_ = np.argsort(order) + 1
        self.selected_ = order[: wanted or max(1, ranking.passed)]
        return self

    def transform(self, X: Any) -> Any:
        """The selected columns of `X`, in their own order and with their cells unchanged.

        A frame, sparse matrix, masked array, tensor or CuPy array stays one. Anything else becomes
        a NumPy array, as does a frame with column names if `fit` saw none.
        """
        check_is_fitted(self)
        if isinstance(X, list | tuple):
            # NumPy would turn every cell of a list into text if one of them is.
            X = np.asarray(X, dtype=object if np.asarray(X).dtype.kind == "U" else None)
        table = as_pandas(X)
        if not hasattr(table, "columns") and not on_device(X):
            table = X if sparse.issparse(X) else as_array(X)
            check_array(table, accept_sparse=True, dtype=None, ensure_all_finite=False)
        validate_data(self, table, reset=False, skip_check_array=True)
        # `set_output` can wrap pandas' frames, but not every other kind.
        config = getattr(self, "_sklearn_output_config", {})
        wrapped = config.get("transform", get_config()["transform_output"]) != "default"
        unpacked = hasattr(table, "columns") and len(table.columns) > len(X.columns)
        chosen = take_columns(table if wrapped or unpacked else X, self.get_support())
        named = isinstance(getattr(table, "columns", [0])[0], str)
        return np.asarray(chosen) if named and not hasattr(self, "feature_names_in_") else chosen

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return self.ranking_ <= len(self.selected_)

    def _wanted(self, columns: int) -> int | None:
        wanted = self.n_features_to_select
        if wanted is None:
            return None
        if isinstance(wanted, Real) and not isinstance(wanted, Integral) and 0 < wanted <= 1:
            return max(1, round(float(wanted) * columns))
        return check_count(wanted, "n_features_to_select", high=columns)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def class_slices(labels: Indices) -> list[slice]:
    """Where each class lies once the rows are sorted by class."""
    return [slice(*ends) for ends in pairwise(offsets_of(np.bincount(labels)).tolist())]


def descending(scores: Floats) -> Indices:
    """Positions from the highest score to the lowest, with ties to the lower position."""
    return np.argsort(-scores, kind="stable")

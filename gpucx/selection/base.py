"""The base class of the feature selectors.

`Selector` validates the input, chooses a backend, sets the fitted attributes, and returns the
selected columns in the user's own container. A subclass only has to rank the columns.
"""

from abc import ABC, abstractmethod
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
from gpucx.backends.arrays import on_device
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Floats, Indices
from gpucx.data.containers import as_array, as_pandas, take_columns
from gpucx.data.table import Table
from gpucx.data.validation import check_count
from gpucx.errors import warn_about_data
from gpucx.selection.settings import DEFAULT_SETTINGS, SelectionSettings


class NoRelevantFeatureWarning(UserWarning):
    """A selector found no relevant column, and kept only the one that it ranks first."""


class Ranking(NamedTuple):
    """A selector's result, for the columns as the user gave them."""

    importances: Floats
    order: Indices  # every column, best first
    n_selected: int  # how many of them the method's own rule keeps; may be 0


class Selector(SelectorMixin, BaseEstimator, ABC):
    """A scikit-learn feature selector that accepts nominal columns and missing values."""

    _supports_sparse: ClassVar[bool] = False  # if not, `fit` makes a sparse matrix dense
    _settings: ClassVar[SelectionSettings] = DEFAULT_SETTINGS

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
    def _rank(self, backend: Backend, table: Table, n_requested: int | None) -> Ranking:
        """Rank the columns. `n_requested` is how many the user asked for, if any."""

    def _estimate_work(self, table: Table) -> float:
        """About how many multiply-adds `_rank` takes. This guides the choice of backend."""
        return table.all_pairs_cost

    def fit(self, X: Any, y: Any) -> Self:
        """Rank the columns of `X` by what they say about the classes `y`, and select the best."""
        table = Table.from_input(X, y, text=False)
        if not self._supports_sparse:
            table = table.to_dense(self.backend)
        n_requested = self._requested_count(len(table.schema))

        def job(backend: Backend) -> tuple[Ranking, str]:
            return self._rank(backend, table.to_backend(backend.host), n_requested), backend.name

        ranking, self.backend_ = run_on(
            self.backend, job, work=self._estimate_work(table), verbose=self.verbose
        )
        if n_requested is None and not ranking.n_selected:
            warn_about_data(
                f"{type(self).__name__} found no relevant feature, so it keeps only the one that "
                "it ranks first.",
                NoRelevantFeatureWarning,
                stacklevel=2,
            )
        table.schema.set_features_in(self)
        # Columns that the table ignores, such as identifiers and free text, rank last.
        is_ignored = ~table.schema.used[ranking.order]
        order = ranking.order[np.argsort(is_ignored, kind="stable")]
        self.feature_importances_ = ranking.importances
        self.ranking_ = np.argsort(order) + 1
        n_kept = n_requested or max(1, ranking.n_selected)
        self.selected_ = order[:n_kept]
        return self

    def transform(self, X: Any) -> Any:
        """Return the selected columns of `X`, in their original order and with values unchanged.

        A DataFrame, sparse matrix, masked array, tensor or CuPy array keeps its type. Anything else
        becomes a NumPy array, as does a DataFrame with column names if `fit` was given none.
        """
        check_is_fitted(self)
        if isinstance(X, list | tuple):
            # If one value in a list is text, NumPy would turn all of them into text.
            X = np.asarray(X, dtype=object if np.asarray(X).dtype.kind == "U" else None)
        converted = as_pandas(X)
        is_frame = hasattr(converted, "columns")
        if not is_frame and not on_device(X):
            converted = X if sparse.issparse(X) else as_array(X)
            check_array(converted, accept_sparse=True, dtype=None, ensure_all_finite=False)
        validate_data(self, converted, reset=False, skip_check_array=True)

        # Select from X itself, to keep its type, except in two cases: `set_output` cannot convert
        # every library's frames, and a column of vectors was fitted as one column per component.
        has_vectors = is_frame and len(converted.columns) > len(X.columns)
        source = converted if self._uses_set_output() or has_vectors else X
        selected = take_columns(source, self.get_support())
        has_names = is_frame and isinstance(converted.columns[0], str)
        if has_names and not hasattr(self, "feature_names_in_"):
            return np.asarray(selected)
        return selected

    def _uses_set_output(self) -> bool:
        """Whether scikit-learn will convert what `transform` returns to a DataFrame."""
        config = getattr(self, "_sklearn_output_config", {})
        return config.get("transform", get_config()["transform_output"]) != "default"

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return self.ranking_ <= len(self.selected_)

    def _requested_count(self, n_columns: int) -> int | None:
        """`n_features_to_select`, validated, and converted to a count if it is a fraction."""
        requested = self.n_features_to_select
        if requested is None:
            return None
        is_float = isinstance(requested, Real) and not isinstance(requested, Integral)
        if is_float and 0 < requested <= 1:
            return max(1, round(float(requested) * n_columns))
        return check_count(requested, "n_features_to_select", high=n_columns)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def descending(scores: Floats) -> Indices:
    """The indices that sort scores from highest to lowest. Ties keep their original order."""
    return np.argsort(-scores, kind="stable")

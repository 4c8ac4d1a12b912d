"""The one way from a user's table to a matrix of finite numbers."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gpucx.backends.arrays import offsets_of, spans
from gpucx.data.columns import is_nominal, levels_of
from gpucx.data.matrices import (
    BLOCK_CELLS,
    Matrix,
    as_table,
    column_bounds,
    column_medians,
    is_numeric,
    numeric_part,
)
from gpucx.data.memory import require_host_memory
from gpucx.data.validation import LARGEST, SMALLEST, check_option

MAX_CATEGORIES = 1000

# For each style of nominal column: output columns per level, and the value that marks the level.
_STYLES = {"indicators": (1, 1.0), "manhattan": (1, 0.5), "euclidean": (2, 0.5), "codes": (1, 1.0)}
_LARGEST_SCALED = 1e307  # beyond this a column's range overflows


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table with categories and missing cells into a C-contiguous float64 matrix.

    Text, boolean and categorical columns are nominal; text that spells numbers is numeric. A
    missing category is a category. A category not seen in `fit` is equally far from all that were.
    A matrix that needs no change is returned as it is, so do not write to the result.

    Parameters
    ----------
    nominal : {"indicators", "manhattan", "euclidean", "codes"}
        How to write a nominal column. "indicators" is one-hot. "manhattan" and "euclidean" weight
        the indicators so that a mismatch adds exactly 1 to the sum of absolute or squared
        differences. All three give two levels a single 0/1 column. "codes" numbers the levels.
    scale : {None, "minmax", "standard"}
        How to scale numeric columns. A constant column becomes 0.
    missing : {"median", "keep"}
        Whether a missing number stands at its column's training median or stays NaN.

    Attributes
    ----------
    nominal_ : ndarray of bool
        Which input columns are nominal.
    categories_ : list of list
        Each input column's levels as sorted text, then None if cells were missing. Empty for a
        numeric column.
    source_columns_ : ndarray of int
        The input column behind each output column, ascending.
    medians_, offsets_, spreads_ : ndarray
        For each numeric column: its median, and what scaling subtracts and then divides by.

    Examples
    --------
    >>> X = pd.DataFrame({"size": [1, None, 5], "colour": ["red", "green", "blue"]})
    >>> TableEncoder(scale="minmax").fit_transform(X).tolist()
    [[0.0, 0.0, 0.0, 1.0], [0.5, 0.0, 1.0, 0.0], [1.0, 1.0, 0.0, 0.0]]
    """

    def __init__(
        self, nominal: str = "indicators", scale: str | None = None, missing: str = "median"
    ) -> None:
        self.nominal = nominal
        self.scale = scale
        self.missing = missing

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns' kinds, categories, medians and scales."""
        self._fit(X, reusable=True)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Matrix:
        """Learn from `X` and encode it."""
        return self._encode(*self._fit(X, reusable=True))

    def encode_once(self, X: Any) -> Matrix:
        """A faster `fit_transform` that skips the medians only a later `transform` could need."""
        return self._encode(*self._fit(X, reusable=False))

    def transform(self, X: Any) -> Matrix:
        """Encode a table with the columns seen in `fit`."""
        check_is_fitted(self)
        table = as_table(X)
        validate_data(self, table, reset=False, skip_check_array=True)
        numbers = numeric_part(table, ~self.nominal_)
        low, high, gaps = column_bounds(numbers)
        with np.errstate(over="ignore"):
            reach = np.maximum(high - self.offsets_, self.offsets_ - low) / self.spreads_
        self._check_magnitude(numbers, reach, LARGEST)
        return self._encode(table, numbers, bool(gaps.any()))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        """The output columns' names; an indicator is called ``column=level``."""
        check_is_fitted(self)
        names: list[str] = []
        given = self._names() if input_features is None else input_features
        for name, levels in zip(given, self.categories_, strict=True):
            width = self._width(levels)
            marked = np.repeat(np.array(levels, object), _STYLES[self.nominal][0])
            names += [str(name)] if width == 1 else [f"{name}={level}" for level in marked]
        return np.array(names, dtype=object)

    def to_dict(self) -> dict[str, Any]:
        """The fitted encoder as values that JSON can hold."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        return {
            **self.get_params(),
            "names": None if names is None else names.tolist(),
            "categories": self.categories_,
            "statistics": [self.medians_.tolist(), self.offsets_.tolist(), self.spreads_.tolist()],
        }

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        """Rebuild the encoder that `to_dict` described. Raises ValueError if `state` is damaged."""
        try:
            encoder = cls(state["nominal"], state["scale"], state["missing"])
            encoder._check_parameters()
            encoder._set_categories([list(levels) for levels in state["categories"]])
            statistics = np.array(state["statistics"], np.float64)
            statistics = statistics.reshape(3, np.count_nonzero(~encoder.nominal_))
            encoder.medians_, encoder.offsets_, encoder.spreads_ = statistics
            if state["names"] is not None:
                names = np.array([str(name) for name in state["names"]], object)
                encoder.feature_names_in_ = names.reshape(encoder.n_features_in_)
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            raise ValueError(f"The saved encoding is damaged: {error!r}.") from error
        levels = (level for levels in encoder.categories_ for level in levels)
        usable = np.isfinite(statistics).all() and (encoder.spreads_ > 0).all()
        if not usable or not all(isinstance(level, str | None) for level in levels):
            raise ValueError("The saved encoding is damaged: a scale or a category is invalid.")
        return encoder

    def _fit(self, X: Any, *, reusable: bool) -> tuple[Any, Matrix, bool]:
        self._check_parameters()
        table = as_table(X)
        validate_data(self, table, skip_check_array=True)
        if is_numeric(table):
            self._set_categories([[] for _ in range(table.shape[1])])
        else:
            self._set_categories(
                [_categories(c) if is_nominal(c) else [] for _, c in table.items()]
            )

        numbers = numeric_part(table, ~self.nominal_)
        low, high, gaps = column_bounds(numbers)
        largest = np.maximum(-low, high)
        self._check_magnitude(numbers, largest, _LARGEST_SCALED if self.scale else LARGEST)
        if not self.scale and not self.nominal_.any() and 0 < largest.max() < SMALLEST:
            raise ValueError(
                f"The largest magnitude in X is {largest.max():.3g}, below {SMALLEST:g}, where "
                "squared distances vanish. Rescale the data."
            )
        self.medians_ = column_medians(numbers, gaps | reusable)
        self.offsets_, self.spreads_ = np.zeros_like(low), np.ones_like(low)
        if self.scale:
            self.offsets_, self.spreads_ = low, np.where(high > low, high - low, 1)
        if self.scale == "standard":
            self._standardise(numbers)
        return table, numbers, bool(gaps.any())

    def _standardise(self, numbers: Matrix) -> None:
        for block in spans(numbers.shape[1], BLOCK_CELLS // len(numbers)):
            low, extent = self.offsets_[block], self.spreads_[block]
            filled = np.where(np.isnan(numbers[:, block]), self.medians_[block], numbers[:, block])
            # On the unit interval, squares can neither overflow nor vanish. A fixed order of
            # summation gives the same bits for any memory layout of X.
            unit = np.ascontiguousarray(((filled - low) / extent).T)
            deviations = unit.std(axis=1)
            self.offsets_[block] = low + extent * unit.mean(axis=1)
            self.spreads_[block] = extent * np.where(deviations, deviations, 1)

    def _check_parameters(self) -> None:
        check_option(self.nominal, "nominal", _STYLES)
        check_option(self.scale, "scale", (None, "minmax", "standard"))
        check_option(self.missing, "missing", ("median", "keep"))

    def _set_categories(self, categories: list[list[str | None]]) -> None:
        self.categories_ = categories
        self.n_features_in_ = len(categories)
        self.nominal_ = np.array([bool(levels) for levels in categories], bool)
        widths = [self._width(levels) for levels in categories]
        self.source_columns_ = np.repeat(np.arange(len(widths)), widths)

    def _encode(self, table: Any, numbers: Matrix, has_gaps: bool) -> Matrix:
        if has_gaps and self.missing == "median":
            numbers = np.where(np.isnan(numbers), self.medians_, numbers)
        if self.scale:
            numbers = np.subtract(numbers, self.offsets_, order="C")
            numbers /= self.spreads_
        if not self.nominal_.any():
            return np.ascontiguousarray(numbers)

        shape = len(numbers), len(self.source_columns_)
        require_host_memory(shape, "X with its categories spelled out")
        encoded = np.zeros(shape)
        starts = offsets_of(np.bincount(self.source_columns_))
        encoded[:, starts[:-1][~self.nominal_]] = numbers
        frame = pd.DataFrame(table, copy=False)
        for column in np.flatnonzero(self.nominal_):
            out = encoded[:, starts[column] : starts[column + 1]]
            self._mark(frame.iloc[:, column], self.categories_[column], out)
        return encoded

    def _mark(self, column: pd.Series, levels: list[str | None], out: Matrix) -> None:
        cells, found = levels_of(column)
        position = {level: code for code, level in enumerate(levels)}
        unseen = len(levels)
        codes = np.array([position.get(level, unseen) for level in [*found, None]])[cells]
        if self.nominal == "codes":
            out[:, 0] = codes
        elif len(levels) <= 2:
            out[:, 0] = np.where(codes == unseen, 0.5, codes)
        else:
            copies, value = _STYLES[self.nominal]
            rows = np.flatnonzero(codes != unseen)
            out[rows[:, None], copies * codes[rows, None] + np.arange(copies)] = value

    def _width(self, levels: list[str | None]) -> int:
        single = self.nominal == "codes" or len(levels) <= 2
        return 1 if single else len(levels) * _STYLES[self.nominal][0]

    def _names(self) -> Any:
        return getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])

    def _check_magnitude(self, numbers: Matrix, reach: Matrix, limit: float) -> None:
        for column in np.flatnonzero(reach > limit):
            row = np.nanargmax(np.abs(numbers[:, column]))
            value = numbers[row, column]
            name = self._names()[np.flatnonzero(~self.nominal_)[column]]
            found = "infinity" if np.isinf(value) else f"too large a magnitude ({value:.3g})"
            raise ValueError(f"X contains {found} in row {row}, column {name!r}.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _categories(column: pd.Series) -> list[str | None]:
    cells, levels = levels_of(column)
    if len(levels) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} has {len(levels):,} different values, but a nominal column "
            f"may have {MAX_CATEGORIES:,} at most. Leave it out if it is an identifier."
        )
    return [*sorted(set(levels)), *([None] if (cells < 0).any() else [])]

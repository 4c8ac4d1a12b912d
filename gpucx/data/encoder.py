"""`TableEncoder`: a scikit-learn transformer from any table to numbers, which can be saved as JSON.

It wraps an `Encoding`, which does the work. That has a `Schema`, with the columns' names and types,
a `Scaling` for the numeric columns, and any `Lookup`s, which add features keyed on exact values.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gpucx._utils.json_values import json_safe
from gpucx._utils.memory import require_memory_to_build
from gpucx.backends import CpuBackend
from gpucx.backends.types import Flags, Floats, Indices
from gpucx.data.encoding import STYLES, TARGET_STYLE, EncodedRows, Encoding, OutOfFoldValues
from gpucx.data.scaling import SCALES, Scaling, check_magnitude
from gpucx.data.schema import Categories, Schema, as_frame_or_matrix
from gpucx.data.settings import DATA_SETTINGS
from gpucx.data.table import Table
from gpucx.data.tails import Tail
from gpucx.data.target_encoding.lookups import Lookup
from gpucx.data.validation import MAX_MAGNITUDE, check_option
from gpucx.data.values import Conventions
from gpucx.data.vectors import match_training_vectors


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table with categories and missing cells into a C-contiguous float64 matrix.

    Text, boolean and categorical columns are nominal, but text that spells numbers is numeric.
    Dates, identifiers, free text and empty columns are left out. In a nominal column, a missing
    value is a category of its own, and a category not seen in `fit` is equally far from all that
    were. A matrix that needs no change is returned without a copy, so do not write to the result.

    Parameters
    ----------
    nominal : {"indicators", "evidence", "manhattan", "euclidean", "codes"}
        How to encode a nominal column. "indicators" is one-hot, for its 1,000 commonest categories.
        "manhattan" and "euclidean" weight the indicators so that a mismatch adds exactly 1 to the
        sum of absolute or squared differences. "evidence" is one-hot up to 32 categories, and
        target encoding beyond that; `fit_transform` then gives out-of-fold values, and so differs
        from `transform`. All four give a column of two categories a single 0/1 column. "codes" is
        ordinal encoding.
    scale : {None, "auto", "minmax", "robust", "standard"}
        How to scale numeric columns. A constant column becomes 0. "auto" is "minmax", and "robust"
        is "standard", after compressing any column in which a few extreme values would squeeze
        the rest into a small part of the range.
    missing : {"median", "keep"}
        Whether a missing number is replaced by its column's training median, or stays NaN.

    Attributes
    ----------
    nominal_ : ndarray of bool
        Which input columns are nominal.
    categories_ : list of list
        Each input column's categories as sorted text, then None if cells were missing. Empty for a
        numeric column.
    source_columns_ : ndarray of int
        The input column behind each output column.
    medians_, offsets_, spreads_ : ndarray
        For each numeric column: its median, and what scaling subtracts and then divides by.
    compressed_columns_ : list of str
        The columns whose extreme values were compressed before scaling.

    Examples
    --------
    >>> import pandas as pd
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
        """Learn the columns' types, categories, medians and scales."""
        self._fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Learn from `X` and encode it."""
        table = self._fit(X, y)
        if self.nominal != TARGET_STYLE:
            return self._encode(table)
        out_of_fold = table.features(self._encoding.scaling).held_out
        return self._encode(table, out_of_fold)

    def transform(self, X: Any) -> Floats:
        """Encode a table with the columns seen in `fit`."""
        check_is_fitted(self)
        schema = self._encoding.schema
        table = read_for_estimator(self, schema, X).to_dense("cpu").to_backend(CpuBackend())
        encoded = self._encode(table)
        origin = table.matrix, self.source_columns_  # so that an error shows the user's own value
        check_magnitude(encoded, MAX_MAGNITUDE, schema.names, origin)
        return encoded

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        """The output columns' names.

        An indicator is called ``column=category``. A target encoding with several outputs gives
        ``column#1``, ``column#2`` and so on.
        """
        check_is_fitted(self)
        encoding = self._encoding
        inputs = encoding.schema.names
        if input_features is not None:
            inputs = [*input_features, *inputs[self.n_features_in_ :]]  # derived columns follow
        names = []
        for column, (name, count) in enumerate(zip(inputs, encoding.output_counts, strict=True)):
            if count <= 1 or column in encoding.target_encodings:
                names += _numbered_names(str(name), count)
            else:
                for category in self.categories_[column]:
                    names += [f"{name}={category}"] * STYLES[encoding.style].outputs_per_category
        for lookup in encoding.lookups:
            source = "*".join(str(inputs[column]) for column in lookup.columns)
            names += _numbered_names(f"{source}:{lookup.name}", lookup.n_outputs)
        return np.array(names, dtype=object)

    def to_dict(self) -> dict[str, Any]:
        """The fitted encoder as values that JSON can hold."""
        check_is_fitted(self)
        encoding = self._encoding
        schema = encoding.schema
        scaling = encoding.scaling
        return {
            **self.get_params(),
            "names": schema.names if schema.named else None,
            "categories": self.categories_,
            "left_out": [[column, why] for column, why in enumerate(schema.left_out) if why],
            "decimal": schema.conventions.decimal,
            "statistics": [self.medians_.tolist(), self.offsets_.tolist(), self.spreads_.tolist()],
            "tails": [[column, *tail] for column, tail in scaling.tails.items()],
            "evidence": _as_pairs(encoding.target_encodings),
            "ranks": _as_pairs(scaling.rank_knots),
            "lookups": [json_safe(lookup) for lookup in encoding.lookups],
            "weights": None if encoding.weights is None else encoding.weights.tolist(),
        }

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        """Rebuild the encoder that `to_dict` described. Raises ValueError if `state` is damaged."""
        try:
            encoder = cls(state["nominal"], state["scale"], state["missing"])
            encoder._check_parameters()
            schema = _load_schema(state)
            encoding = Encoding(
                schema,
                encoder.nominal,
                _load_scaling(state, schema),
                _load_target_encodings(state, schema),
                tuple(_load_lookup(schema, *fields) for fields in state.get("lookups", [])),
            )
            if state.get("weights") is not None:
                weights = _finite_array(state["weights"]).reshape(len(encoding.sources))
                encoding = replace(encoding, weights=weights)
            encoder._set_encoding(encoding)
        except (LookupError, OverflowError, TypeError, ValueError) as error:
            raise ValueError(f"The saved encoding is damaged: {error!r}.") from error
        return encoder

    def _fit(self, X: Any, y: Any) -> Table:
        self._check_parameters()
        table = (
            Table.from_input(X, y, text=False)
            if self.nominal == TARGET_STYLE
            else Table.unlabelled(X)
        )
        table = table.to_dense("cpu").to_backend(CpuBackend())
        if self.nominal not in (TARGET_STYLE, "codes"):
            table = table.keep_categories(_is_among_commonest)
        self._set_encoding(table.encoding(self.nominal, table.scaling(self.scale)))
        return table

    def _encode(self, table: Table, held_out: OutOfFoldValues | None = None) -> Floats:
        fill = self.missing == "median"
        if self._encoding.only_imputes:
            return self._encoding.apply(table.matrix, fill=fill)  # avoids a copy if it can
        rows = EncodedRows(table.backend, table.matrix, self._encoding, held_out, fill)
        if rows.shape[1] > table.n_columns:
            require_memory_to_build(rows.shape, "X with its categories encoded")
        return table.backend.asarray(rows)

    def _set_encoding(self, encoding: Encoding) -> None:
        """Store an encoding, and set the fitted attributes from it."""
        schema = encoding.schema
        scaling = encoding.scaling
        schema.set_features_in(self)
        self._encoding = encoding
        self.source_columns_ = encoding.sources
        self.nominal_ = schema.nominal
        self.categories_ = schema.categories
        self.medians_ = scaling.medians
        self.offsets_ = scaling.offsets
        self.spreads_ = scaling.spreads
        self.compressed_columns_ = scaling.compressed_names(schema)

    def _check_parameters(self) -> None:
        check_option(self.nominal, "nominal", STYLES)
        check_option(self.scale, "scale", SCALES)
        check_option(self.missing, "missing", ("median", "keep"))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.required = self.nominal == TARGET_STYLE
        return tags


def wrap_encoding(encoding: Encoding, scale: str | None, missing: str) -> TableEncoder:
    """Wrap a model's encoding in a fitted encoder."""
    encoder = TableEncoder(encoding.style, scale, missing).set_output(transform="default")
    encoder._set_encoding(encoding)
    return encoder


def fitted_schema(encoder: TableEncoder) -> Schema:
    """The schema of the table that an encoder was fitted on."""
    return encoder._encoding.schema


def transform_lazily(encoder: TableEncoder, table: Table) -> EncodedRows:
    """Encode a `Table` with a fitted encoder, computing each row only when it is indexed."""
    matrix = table.recode_categories(fitted_schema(encoder)).matrix
    return EncodedRows(table.backend, matrix, encoder._encoding, fill=encoder.missing == "median")


def read_for_estimator(estimator: Any, schema: Schema, X: Any) -> Table:
    """Read new rows for a fitted estimator, after checking their column names and order."""
    if not isinstance(X, Table):
        X = as_frame_or_matrix(X)
        if hasattr(X, "columns"):
            X = match_training_vectors(X, schema.inputs)
        validate_data(estimator, X, reset=False, skip_check_array=True)
    return Table.unlabelled(X, schema)


def _is_among_commonest(counts: Indices) -> Flags:
    """Which of the categories with these row counts get an indicator."""
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return ranks < DATA_SETTINGS.max_encoder_categories


def _numbered_names(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}#{number}" for number in range(1, count + 1)]


def _as_pairs(arrays: dict[int, Floats]) -> list[list]:
    """``[column, values]`` pairs, since the keys of a JSON object cannot be integers."""
    return [[column, values.tolist()] for column, values in arrays.items()]


# A saved state may be damaged. The loaders below check it as they go: `reshape` raises if an array
# has the wrong size, and `range.index` if a column does not exist.


def _load_schema(state: dict[str, Any]) -> Schema:
    categories: list[Categories] = [list(column) for column in state["categories"]]
    if not all(isinstance(category, str | None) for column in categories for category in column):
        raise ValueError("a category is not text")
    # Older files list only the date columns, under "dates".
    reasons = dict.fromkeys(state.get("dates", []), "dates") | dict(state.get("left_out", []))
    left_out: list[Any] = [reasons.get(column) for column in range(len(categories))]
    decimal = state.get("decimal")
    check_option(decimal, "decimal", (None, ".", ","))
    default_names = [f"x{column}" for column in range(len(categories))]
    schema = Schema(default_names, False, categories, left_out, Conventions(decimal=decimal))
    if state["names"] is None:
        return schema
    names = [str(name) for name, _ in zip(state["names"], categories, strict=True)]
    return replace(schema, names=names, named=True)


def _load_scaling(state: dict[str, Any], schema: Schema) -> Scaling:
    numeric = range(np.count_nonzero(schema.numeric))  # a scaling counts only these columns
    medians, offsets, spreads = _finite_array(state["statistics"]).reshape(3, len(numeric))
    tails = {
        numeric.index(column): Tail(*_finite_array(fields).tolist())
        for column, *fields in state.get("tails", [])
    }
    has_bad_tail = any(tail.low >= tail.high or tail.width < 0 for tail in tails.values())
    if (spreads <= 0).any() or has_bad_tail:
        raise ValueError("a scale is not positive")
    rank_knots = {}
    for column, knots in state.get("ranks", []):
        if not len(knots[0]):
            raise ValueError("a rank transform is empty")
        rank_knots[numeric.index(column)] = _finite_array(knots).reshape(2, len(knots[0]))
    return Scaling(medians, offsets, spreads, tails, rank_knots)


def _load_lookup(schema: Schema, name: str, columns: list, keys: list, outputs: list) -> Lookup:
    indices = tuple(range(len(schema)).index(column) for column in columns)
    # JSON has no infinity, so the key for a missing value was saved as null.
    known_keys = np.array([np.inf if key is None else key for key in keys], np.float64)
    is_ascending = known_keys.ndim == 1 and (known_keys[1:] > known_keys[:-1]).all()
    if len(indices) not in (1, 2) or not is_ascending:
        raise ValueError("a lookup's keys are not in order")
    shape = len(known_keys) + 1, len(outputs[0])
    return Lookup(str(name), indices, known_keys, _finite_array(outputs).reshape(shape))


def _load_target_encodings(state: dict[str, Any], schema: Schema) -> dict[int, Floats]:
    nominal = {column: column for column in schema.nominal_columns()}  # KeyError for any other
    encodings = {}
    for column, outputs in state.get("evidence", []):
        shape = len(schema.categories[column]) + 1, len(outputs[0])
        encodings[nominal[column]] = _finite_array(outputs).reshape(shape)
    return encodings


def _finite_array(values: Any) -> Floats:
    array = np.array(values, np.float64)
    if not np.isfinite(array).all():
        raise ValueError("a number is not finite")
    return array

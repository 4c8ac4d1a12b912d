"""A table's encoding as a scikit-learn transformer, which can be saved."""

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
from gpucx.backends.protocol import Flags, Floats, Indices
from gpucx.data.encoding import STYLES, EncodedRows, Encoding, HeldOut
from gpucx.data.lookups import Lookup
from gpucx.data.scaling import SCALES, Scaling, check_magnitude
from gpucx.data.schema import Levels, Schema, as_table
from gpucx.data.table import Table
from gpucx.data.tails import Tail
from gpucx.data.validation import LARGEST, check_option
from gpucx.data.values import Conventions
from gpucx.data.vectors import like_training

_MOST_INDICATORS = 1000


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table with categories and missing cells into a C-contiguous float64 matrix.

    Text, boolean and categorical columns are nominal; text that spells numbers is numeric; dates,
    identifiers, free text and empty columns are left out. A missing category is a category. A
    category not seen in `fit` is equally far from all that were. A matrix that needs no change is
    returned as it is, so do not write to the result.

    Parameters
    ----------
    nominal : {"indicators", "evidence", "manhattan", "euclidean", "codes"}
        How to write a nominal column. "indicators" is one-hot, for its 1,000 commonest categories.
        "manhattan" and "euclidean" weight the indicators so that a mismatch adds exactly 1 to the
        sum of absolute or squared differences. "evidence" is one-hot up to 32 categories, and past
        that writes what each says about `y`; `fit_transform` then works out of fold, and so
        differs from `transform`. All four give two levels a single 0/1 column. "codes" numbers
        the levels.
    scale : {None, "auto", "minmax", "robust", "standard"}
        How to scale numeric columns. A constant column becomes 0. "auto" is "minmax", and "robust"
        is "standard", after compressing any column whose tail squashes its bulk.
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
        The input column behind each output column.
    medians_, offsets_, spreads_ : ndarray
        For each numeric column: its median, and what scaling subtracts and then divides by.
    compressed_columns_ : list of str
        The columns that were compressed before that.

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
        """Learn the columns' kinds, categories, medians and scales."""
        self._fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Learn from `X` and encode it."""
        table = self._fit(X, y)
        if self.nominal != "evidence":
            return self._encoded(table, None)
        return self._encoded(table, table.features(self._encoding.scaling).held_out)

    def transform(self, X: Any) -> Floats:
        """Encode a table with the columns seen in `fit`."""
        check_is_fitted(self)
        schema, sources = self._encoding.schema, self.source_columns_
        table = table_as_fitted(self, schema, X).dense("cpu").on(CpuBackend())
        rows = self._encoded(table, None)
        check_magnitude(rows, LARGEST, schema.names, (table.cells, sources))
        return rows

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        """The output columns' names: ``column=level`` for an indicator, ``column#1`` and so on
        for evidence about several classes."""
        check_is_fitted(self)
        encoding, names = self._encoding, []
        given = encoding.schema.names
        if input_features is not None:
            given = [*input_features, *given[self.n_features_in_ :]]
        for column, (name, width) in enumerate(zip(given, encoding.widths, strict=True)):
            if width <= 1:
                names += [str(name)] * width
            elif column in encoding.evidence:
                names += [f"{name}#{place + 1}" for place in range(width)]
            else:
                copies = range(STYLES[encoding.style][0])
                names += [f"{name}={level}" for level in self.categories_[column] for _ in copies]
        for lookup in encoding.lookups:
            name = f"{'*'.join(str(given[column]) for column in lookup.columns)}:{lookup.name}"
            width = lookup.table.shape[1]
            names += [name] if width == 1 else [f"{name}#{place + 1}" for place in range(width)]
        return np.array(names, dtype=object)

    def to_dict(self) -> dict[str, Any]:
        """The fitted encoder as values that JSON can hold."""
        check_is_fitted(self)
        encoding = self._encoding
        return {
            **self.get_params(),
            "names": encoding.schema.names if encoding.schema.named else None,
            "categories": self.categories_,
            "left_out": [[c, why] for c, why in enumerate(encoding.schema.left_out) if why],
            "decimal": encoding.schema.conventions.decimal,
            "statistics": [self.medians_.tolist(), self.offsets_.tolist(), self.spreads_.tolist()],
            "tails": [[column, *tail] for column, tail in encoding.scaling.tails.items()],
            "evidence": [[column, book.tolist()] for column, book in encoding.evidence.items()],
            "ranks": [[column, knots.tolist()] for column, knots in encoding.scaling.ranks.items()],
            "lookups": [json_safe(lookup) for lookup in encoding.lookups],
            "weights": None if encoding.weights is None else encoding.weights.tolist(),
        }

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        """Rebuild the encoder that `to_dict` described. Raises ValueError if `state` is damaged."""
        try:
            encoder = cls(state["nominal"], state["scale"], state["missing"])
            encoder._check_parameters()
            schema = _saved_schema(state)
            scaling, evidence = _saved_scaling(state, schema), _saved_evidence(state, schema)
            lookups = tuple(_saved_lookup(schema, *saved) for saved in state.get("lookups", []))
            encoding = Encoding(schema, encoder.nominal, scaling, evidence, lookups)
            if state.get("weights") is not None:
                weights = _finite(state["weights"]).reshape(len(encoding.sources))
                encoding = replace(encoding, weights=weights)
            encoder._keep(encoding)
        except (LookupError, OverflowError, TypeError, ValueError) as error:
            raise ValueError(f"The saved encoding is damaged: {error!r}.") from error
        return encoder

    def _fit(self, X: Any, y: Any) -> Table:
        self._check_parameters()
        table = Table.of(X, y, text=False) if self.nominal == "evidence" else Table.unlabelled(X)
        table = table.dense("cpu").on(CpuBackend())
        if self.nominal not in ("evidence", "codes"):
            table = table.pooled(_commonest)
        self._keep(table.encoding(self.nominal, table.scaling(self.scale)))
        return table

    def _encoded(self, table: Table, held_out: HeldOut | None) -> Floats:
        encoding, fill = self._encoding, self.missing == "median"
        if encoding.changes_nothing:
            return encoding.apply(table.cells, fill=fill)  # without a copy, if it can
        rows = EncodedRows(table.backend, table.cells, encoding, held_out, fill)
        if rows.shape[1] > table.width:
            require_memory_to_build(rows.shape, "X with its categories spelled out")
        return table.backend.asarray(rows)

    def _keep(self, encoding: Encoding) -> None:
        schema, scaling = encoding.schema, encoding.scaling
        schema.stamp(self)
        self._encoding, self.source_columns_ = encoding, encoding.sources
        self.nominal_, self.categories_ = schema.nominal, schema.categories
        self.medians_, self.offsets_ = scaling.medians, scaling.offsets
        self.spreads_, self.compressed_columns_ = scaling.spreads, scaling.compressed(schema)

    def _check_parameters(self) -> None:
        check_option(self.nominal, "nominal", STYLES)
        check_option(self.scale, "scale", SCALES)
        check_option(self.missing, "missing", ("median", "keep"))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.required = self.nominal == "evidence"
        return tags


def encoder_of(encoding: Encoding, scale: str | None, missing: str) -> TableEncoder:
    """A model's encoding as a fitted encoder."""
    encoder = TableEncoder(encoding.style, scale, missing).set_output(transform="default")
    encoder._keep(encoding)
    return encoder


def schema_of(encoder: TableEncoder) -> Schema:
    return encoder._encoding.schema


def encoded_rows(encoder: TableEncoder, table: Table) -> EncodedRows:
    """What `transform` would give for a table with its columns, a block at a time."""
    cells, fill = table.recoded(schema_of(encoder)).cells, encoder.missing == "median"
    return EncodedRows(table.backend, cells, encoder._encoding, fill=fill)


def table_as_fitted(estimator: Any, schema: Schema, X: Any) -> Table:
    """New rows for a fitted estimator, whose columns they must have, by name and in order."""
    if not isinstance(X, Table):
        X = as_table(X)
        if hasattr(X, "columns"):
            X = like_training(X, schema.inputs)
        validate_data(estimator, X, reset=False, skip_check_array=True)
    return Table.unlabelled(X, schema)


def _commonest(counts: Indices) -> Flags:
    return np.argsort(np.argsort(-counts, kind="stable")) < _MOST_INDICATORS


def _saved_schema(state: dict[str, Any]) -> Schema:
    categories: list[Levels] = [list(levels) for levels in state["categories"]]
    if not all(isinstance(level, str | None) for levels in categories for level in levels):
        raise ValueError("a category is not text")
    reasons = dict.fromkeys(state.get("dates", []), "dates") | dict(state.get("left_out", []))
    left_out: list[Any] = [reasons.get(column) for column in range(len(categories))]
    check_option(decimal := state.get("decimal"), "decimal", (None, ".", ","))
    numbered = [f"x{column}" for column in range(len(left_out))]
    schema = Schema(numbered, False, categories, left_out, Conventions(decimal=decimal))
    if state["names"] is None:
        return schema
    names = [str(name) for name, _ in zip(state["names"], categories, strict=True)]
    return replace(schema, names=names, named=True)


def _saved_scaling(state: dict[str, Any], schema: Schema) -> Scaling:
    numeric = range(np.count_nonzero(schema.numeric))
    medians, offsets, spreads = _finite(state["statistics"]).reshape(3, len(numeric))
    tails = {
        numeric.index(column): Tail(*_finite(tail).tolist())
        for column, *tail in state.get("tails", [])
    }
    if (spreads <= 0).any() or any(t.low >= t.high or t.width < 0 for t in tails.values()):
        raise ValueError("a scale is not positive")
    ranks = {
        numeric.index(column): _finite(knots).reshape(2, len(knots[0]) or -2)
        for column, knots in state.get("ranks", [])
    }
    return Scaling(medians, offsets, spreads, tails, ranks)


def _saved_lookup(schema: Schema, name: str, columns: list, known: list, table: list) -> Lookup:
    places = tuple(range(len(schema)).index(column) for column in columns)
    keys = np.array([np.inf if key is None else key for key in known], np.float64)
    if len(places) not in (1, 2) or keys.ndim != 1 or not (keys[1:] > keys[:-1]).all():
        raise ValueError("a lookup's keys are not in order")
    return Lookup(str(name), places, keys, _finite(table).reshape(len(keys) + 1, len(table[0])))


def _saved_evidence(state: dict[str, Any], schema: Schema) -> dict[int, Floats]:
    nominal = {column: column for column in np.flatnonzero(schema.nominal).tolist()}
    return {
        nominal[column]: _finite(book).reshape(len(schema.categories[column]) + 1, len(book[0]))
        for column, book in state.get("evidence", [])
    }


def _finite(values: Any) -> Floats:
    if not np.isfinite(numbers := np.array(values, np.float64)).all():
        raise ValueError("a number is not finite")
    return numbers

"""Applying a fitted encoding: from a table's numbers and category codes to float64 features.

A table's columns are the *inputs*, and the encoded columns the *outputs*. `EncodedRows` encodes
rows only when they are indexed, so a large table is never held in encoded form all at once. A
*lookup* adds outputs from a table keyed on one column's exact value, or on a pair of categories. A
*vector* is a run of columns that belong together, such as an embedding.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import namespace, offsets_from_counts
from gpucx.backends.protocol import Backend
from gpucx.backends.rows import LazyRows
from gpucx.backends.types import Array, Floats, Indices
from gpucx.data.scaling import Scaling
from gpucx.data.schema import Schema
from gpucx.data.target_encoding.lookups import Lookup


class OneHot(NamedTuple):
    """How a style of encoding marks a row's category: by this value, in this many outputs."""

    outputs_per_category: int
    value: float


TARGET_STYLE = "evidence"  # the public name of the style that target encodes many categories
# The options of `TableEncoder`'s `nominal`. Two rows of different categories differ in two outputs
# by 0.5 under "manhattan", and in four under "euclidean". Either way, that adds 1 to their sum.
STYLES = {
    "indicators": OneHot(1, 1.0),
    TARGET_STYLE: OneHot(1, 1.0),
    "manhattan": OneHot(1, 0.5),
    "euclidean": OneHot(2, 0.5),
    "codes": OneHot(1, 1.0),
}


@dataclass(frozen=True, eq=False)
class Encoding:
    """Everything needed to encode rows. The outputs follow the order of the inputs."""

    schema: Schema
    style: str  # one of `STYLES`
    scaling: Scaling
    target_encodings: dict[int, Floats]  # by input column: a row of outputs for each category code
    lookups: tuple[Lookup, ...] = ()  # further outputs, which come last
    weights: Floats | None = None  # a factor for each output
    results: dict[tuple, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    @cached_result
    def output_counts(self) -> Indices:
        """The number of outputs of each input column, not counting the lookups."""
        counts = self.schema.used.astype(np.int64)
        for column in self.schema.nominal_columns():
            n_categories = len(self.schema.categories[column])
            if column in self.target_encodings:
                counts[column] = self.target_encodings[column].shape[1]
            elif self.style != "codes" and n_categories > 2:
                counts[column] = n_categories * STYLES[self.style].outputs_per_category
        return counts

    @property
    @cached_result
    def sources(self) -> Indices:
        """The input column behind each output. For a pair of columns, it is the first."""
        of_columns = np.repeat(np.arange(len(self.schema)), self.output_counts)
        of_lookups = [np.full(lookup.n_outputs, lookup.columns[0]) for lookup in self.lookups]
        return np.concatenate([of_columns, *of_lookups])

    @property
    def weight_groups(self) -> Indices:
        """A group number for each output. A vector's outputs share one, and so one weight."""
        groups = np.arange(len(self.sources))
        sources = self.sources[: self.output_counts.sum()]
        vector_starts = offsets_from_counts(self.output_counts)[self.schema.vector_starts[sources]]
        in_vector = np.flatnonzero(self.schema.in_vector[sources])
        groups[in_vector] = vector_starts[in_vector]
        return np.unique(groups, return_inverse=True)[1]

    def outputs_from(self, columns: Indices) -> Indices:
        """The outputs that can be computed from these input columns alone."""
        is_given = np.isin(np.arange(len(self.schema)), columns)
        of_columns = np.repeat(is_given, self.output_counts)
        of_lookups = [
            np.full(lookup.n_outputs, is_given[list(lookup.columns)].all())
            for lookup in self.lookups
        ]
        return np.flatnonzero(np.concatenate([of_columns, *of_lookups]))

    @property
    def only_imputes(self) -> bool:
        """Whether the outputs equal the inputs, except that missing values are imputed."""
        only_scales = bool(self.schema.numeric.all()) and not self.lookups and self.weights is None
        return only_scales and self.scaling.only_imputes

    def apply(self, matrix: Array, *, fill: bool = True) -> Array:
        """Encode rows in float64, on the host or device that holds them. May return `matrix`.

        With `fill`, a missing number becomes its column's training median.
        """
        xp = namespace(matrix)
        encoded = self._encode_columns(matrix, fill)
        if self.lookups:
            encoded = xp.hstack([encoded, *(lookup(matrix) for lookup in self.lookups)])
        return encoded if self.weights is None else encoded * xp.asarray(self.weights)

    def _encode_columns(self, matrix: Array, fill: bool) -> Array:
        """Scale the numeric columns and encode the nominal ones. Lookups are not included."""
        numeric = np.flatnonzero(self.schema.numeric)
        if len(numeric) == len(self.schema):
            return self.scaling.apply(matrix, fill=fill)
        starts = offsets_from_counts(self.output_counts)
        encoded = namespace(matrix).zeros((len(matrix), int(starts[-1])))
        encoded[:, starts[numeric]] = self.scaling.apply(matrix[:, numeric], fill=fill)
        for column in self.schema.nominal_columns():
            out = encoded[:, starts[column] : starts[column + 1]]
            self._encode_nominal(column, matrix[:, column].astype(np.int64), out)
        return encoded

    def _encode_nominal(self, column: int, codes: Array, out: Array) -> None:
        """Write a column's outputs to `out`. An unseen category has the code after the last."""
        xp = namespace(out)
        n_categories = len(self.schema.categories[column])
        if column in self.target_encodings:
            out[:] = xp.asarray(self.target_encodings[column])[codes]
        elif self.style == "codes":
            out[:, 0] = codes
        elif n_categories <= 2:
            is_unseen = codes == n_categories
            out[:, 0] = xp.where(is_unseen, 0.5, codes)
        else:
            outputs_per_category, value = STYLES[self.style]
            code_by_output = xp.arange(out.shape[1]) // outputs_per_category
            out[:] = value * (codes[:, None] == code_by_output)


class OutOfFoldValues(NamedTuple):
    """The target encodings of the training rows, computed without each row's own label."""

    positions: Indices  # (n_rows,) each row's index into `values`, or -1 if it was not trained on
    outputs: Indices  # the output columns that `values` replace
    values: Floats  # (n_training_rows, len(outputs))


@dataclass(frozen=True, eq=False)
class EncodedRows(LazyRows):
    """A matrix of encoded rows, each computed on the backend when it is indexed."""

    backend: Backend
    matrix: Array  # the table's matrix, before encoding
    encoding: Encoding
    held_out: OutOfFoldValues | None = None
    fill: bool = True  # whether missing numbers are imputed

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.matrix), len(self.encoding.sources)

    def __getitem__(self, rows: Any) -> Array:
        encoded = self.encoding.apply(self.backend.asarray(self.matrix[rows]), fill=self.fill)
        if self.held_out:  # training rows get out-of-fold values, or they would see their labels
            outputs = self.held_out.outputs
            positions = self.held_out.positions[rows]
            training_rows = np.flatnonzero(positions >= 0)
            values = self.held_out.values[positions[training_rows]]
            if self.encoding.weights is not None:
                values *= self.encoding.weights[outputs]
            encoded[training_rows[:, None], outputs] = self.backend.asarray(values)
        return encoded

    def with_encoding(self, **changes: Any) -> Self:
        """The same rows, with these fields of their encoding replaced."""
        return replace(self, encoding=replace(self.encoding, **changes))

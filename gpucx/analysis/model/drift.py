"""Detect data drift: new rows whose columns no longer look like those that a model trained on.

A small summary of each training column is saved with the model. Before predicting, a column that is
wholly empty or has only unseen categories is an error. One that has many more missing values, or
whose numbers have moved far or changed unit, gets a warning.

A nominal column holds codes: one for each category, of which the last may be "missing", and one
more for any category that training did not have.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gpucx._utils.text import format_cell, quoted, quoted_list
from gpucx.analysis.model.members import Arrays
from gpucx.analysis.model.settings import DEFAULT_MODEL_SETTINGS, ModelSettings
from gpucx.backends.arrays import ceil_div, to_host
from gpucx.backends.types import Flags, Floats, Indices
from gpucx.data.schema import Schema
from gpucx.data.table import Table
from gpucx.data.values.dates import holds_compact_dates
from gpucx.data.vectors import vector_name

_SAVED_QUANTILES = np.array([0, 0.05, 0.5, 0.95, 1])  # fixed by the model format
_MEDIAN_INDEX = 2


class DriftMessages(NamedTuple):
    """Sentences for the user on the columns that have changed."""

    errors: list[str]  # on columns with no usable value
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """Statistics of the training columns, which run along the last axis of each array.

    The names of these fields are keys in a saved model.
    """

    quantiles: Floats  # of a numeric column's values, at `_SAVED_QUANTILES`
    magnitudes: Floats  # the same for its absolute values, without the zeros
    typical: Floats  # for each class, the median or the commonest category's code
    missing: Floats  # the probability that a new row's value is missing
    unknown: Floats  # the probability that it is an unseen category

    @classmethod
    def from_table(
        cls, table: Table, identifiers: list[str], settings: ModelSettings = DEFAULT_MODEL_SETTINGS
    ) -> Self:
        """Summarise a training table. In the `identifiers` columns, unseen values are expected."""
        schema = table.schema
        values = _sample_values(table, settings)
        # Laplace's rule of succession.
        missing = (_is_missing(values, schema).sum(axis=0) + 1) / (len(values) + 2)
        # The Good-Turing estimate: unseen categories are about as common as those seen once.
        n_singletons = np.zeros(table.n_columns)
        for column in np.flatnonzero(schema.nominal).tolist():
            n_singletons[column] = np.count_nonzero(np.bincount(table.category_codes(column)) == 1)
        unknown = (n_singletons + 1) / (len(table) + 2)
        unknown[np.isin(schema.names, identifiers)] = 1
        labels_in_class_order = np.argsort(table.target.code_by_label)
        rows_by_class = (table.target.rows_by_label[label] for label in labels_in_class_order)
        typical = np.array([_typical_row(table, rows, settings) for rows in rows_by_class])
        return cls(_quantiles(values), _magnitude_quantiles(values), typical, missing, unknown)

    @classmethod
    def deserialize(cls, arrays: Arrays, schema: Schema, n_classes: int) -> Self:
        """Restore and check a summary from a saved model's flat arrays."""

        def load(name: str, *leading_shape: int) -> Floats:
            return arrays[name].astype(float).reshape(*leading_shape, len(schema))

        quantiles = load("quantiles", len(_SAVED_QUANTILES))
        magnitudes = load("magnitudes", len(_SAVED_QUANTILES))
        typical = load("typical", n_classes)
        missing = load("missing")
        unknown = load("unknown")
        is_valid_code = (typical >= 0) & (typical <= _unseen_codes(schema))
        is_finite = np.isfinite([*typical, missing, unknown]).all()
        if not (is_finite and is_valid_code[:, schema.nominal].all()):
            raise ValueError("The summary of the training rows is not valid.")
        return cls(quantiles, magnitudes, typical, missing, unknown)

    def check_drift(
        self, table: Table, frame: pd.DataFrame, settings: ModelSettings = DEFAULT_MODEL_SETTINGS
    ) -> DriftMessages:
        """Compare a table of new rows with training. `frame` has the same rows before parsing."""
        schema = table.schema
        values = _sample_values(table, settings)
        # Dates are expected to move on. That covers columns that are derived from a date or a text,
        # and dates that are written as numbers, like 20240131.
        is_derived = np.not_equal(schema.names, schema.sources)
        moved = self._has_moved(values, schema, settings) & schema.numeric & ~is_derived
        for column in np.flatnonzero(moved).tolist():
            moved[column] = not holds_compact_dates(self.quantiles[:, column])
        warnings = self._range_warnings(np.flatnonzero(moved), values, schema, settings)
        if len(values) < settings.min_drift_rows:
            return DriftMessages([], warnings)

        # The fraction of each column that the model cannot use, for being missing or unseen.
        is_unseen = schema.nominal & (values == _unseen_codes(schema))
        unusable = (_is_missing(values, schema) | is_unseen).mean(axis=0)
        # A category that is derived from a date, such as a month, may well be new.
        for column in np.flatnonzero(schema.nominal & is_derived).tolist():
            unusable[column] = frame[schema.sources[column]].isna().mean()
        is_all_unusable = unusable == 1
        # If training had no missing value, missing and unseen share a code. Only the frame can tell
        # them apart.
        with_unseen = schema.unseen_category_shares(frame) if is_all_unusable.any() else {}
        has_unseen = np.isin(schema.names, list(with_unseen))

        # An empty column is an error only if, at training's missing rate, luck cannot explain it.
        log_p_empty = len(values) * np.log(self.missing)
        should_have_values = log_p_empty < np.log(settings.max_empty_probability)
        empty = is_all_unusable & ~has_unseen & should_have_values
        # That test would not hold for unseen categories, since many rows can share a new one. They
        # are an error unless training suggests that they are common.
        all_unseen = is_all_unusable & has_unseen & (self.unknown < settings.max_unusable_increase)
        degraded = unusable > self.missing + self.unknown + settings.max_unusable_increase
        degraded &= ~empty & ~all_unseen

        errors = []
        if empty.any():
            errors.append(
                f"The model needs columns that are empty here: {_list_columns(schema, empty)}."
            )
        if all_unseen.any():
            first = all_unseen.argmax()
            known = [category for category in schema.categories[first] if category is not None]
            errors.append(
                "The model needs columns that have none of its categories here: "
                f"{_list_columns(schema, all_unseen)}. "
                f"In training, {quoted(schema.names[first])} had {quoted_list(known)}."
            )
        if degraded.any():
            warnings.append(
                "Far more values than in training are missing or unknown in "
                f"{_list_columns(schema, degraded)}, so predictions may be less accurate."
            )
        return DriftMessages(errors, warnings)

    def _has_moved(self, values: Floats, schema: Schema, settings: ModelSettings) -> Flags:
        """Which columns have values far out of range, a shifted median, or a different scale."""
        minimum, low, _, high, maximum = self.quantiles  # `low` to `high` is the central 90%
        extent = np.where(maximum > minimum, maximum - minimum, np.inf)
        is_far = (values < minimum - extent) | (values > maximum + extent)
        n_present = (~np.isnan(values)).sum(axis=0)
        out_of_range = is_far.sum(axis=0) > settings.max_far_fraction * n_present
        if len(values) < settings.min_drift_rows:
            return out_of_range

        median = _quantiles(values)[_MEDIAN_INDEX]
        margin = settings.median_margin * (high - low)
        shifted = (high > low) & ((median < low - margin) | (median > high + margin))

        # Amounts that start near 0 stay in range when divided by 100, so compare their sizes too.
        size = _magnitude_quantiles(values)[_MEDIAN_INDEX]
        _, low_size, median_size, high_size, _ = self.magnitudes
        too_small = size < np.minimum(low_size, median_size / settings.unit_change_factor)
        too_large = size > np.maximum(high_size, median_size * settings.unit_change_factor)
        n_nonzero = np.count_nonzero(np.abs(values) > 0, axis=0)
        rescaled = (too_small | too_large) & (n_nonzero >= settings.min_drift_rows)

        # An embedding has so many components that some shift in any batch of a single class.
        return out_of_range | ((shifted | rescaled) & ~schema.in_vector)

    def _range_warnings(
        self, columns: Indices, values: Floats, schema: Schema, settings: ModelSettings
    ) -> list[str]:
        """One warning with the new and old ranges of these columns, if there are any."""
        if not len(columns):
            return []
        clauses = []
        for column in columns[: settings.max_described_columns].tolist():
            new = _range_text(_quantiles(values[:, [column]])[:, 0])
            old = _range_text(self.quantiles[:, column])
            clauses.append(f"{quoted(schema.names[column])} is {new} here, but was {old}")
        if others := schema.column_names(columns[settings.max_described_columns :]):
            clauses.append(f"likewise {quoted_list(others)}")
        ranges = "; ".join(clauses)
        return [f"Values are far from those in training, so check their units: {ranges}."]


def _range_text(quantiles: Floats) -> str:
    minimum = format_cell(float(quantiles[0]))
    maximum = format_cell(float(quantiles[-1]))
    return minimum if minimum == maximum else f"{minimum} to {maximum}"


def _list_columns(schema: Schema, mask: Flags) -> str:
    """List the user's names for these columns. A vector or a date is named once."""
    sources = (schema.sources[column] for column in np.flatnonzero(mask))
    return quoted_list(dict.fromkeys(vector_name(name) or name for name in sources))


def _sample_values(table: Table, settings: ModelSettings) -> Floats:
    """A fixed random sample of the table's rows, on the host."""
    values = table.matrix
    if len(table) > settings.sample_rows:
        rows = np.random.default_rng(0).choice(len(table), settings.sample_rows, replace=False)
        values = values[np.sort(rows)]
    return to_host(values).astype(np.float64)


def _typical_row(table: Table, rows: Indices, settings: ModelSettings) -> Floats:
    """Each column's median or commonest category, over a sample of these rows."""
    sample = rows[:: ceil_div(len(rows), settings.typical_row_sample)]
    values = to_host(table.matrix[sample]).astype(float)
    typical = np.nan_to_num(_quantiles(values)[_MEDIAN_INDEX])
    for column in np.flatnonzero(table.schema.nominal):
        typical[column] = np.bincount(values[:, column].astype(np.int64)).argmax()
    return typical


def _unseen_codes(schema: Schema) -> Indices:
    """Each nominal column's code for a category that training did not have."""
    return np.array([len(categories) for categories in schema.categories])


def _is_missing(values: Floats, schema: Schema) -> Flags:
    """Mark each NaN, and each code of the category None, which stands for a missing value."""
    missing_codes = [
        len(categories) - 1 if categories[-1:] == [None] else np.nan
        for categories in schema.categories
    ]
    return np.isnan(values) | (values == missing_codes)


def _quantiles(values: Floats) -> Floats:
    """Each column's quantiles, ignoring NaN. `np.nanquantile` is slow, as it loops over columns."""
    last = np.count_nonzero(~np.isnan(values), axis=0) - 1
    positions = np.round(_SAVED_QUANTILES[:, None] * last).astype(np.int64)
    return np.take_along_axis(np.sort(values, axis=0), positions, axis=0)


def _magnitude_quantiles(values: Floats) -> Floats:
    """The quantiles of each column's absolute values, without its zeros."""
    return _quantiles(np.where(values == 0, np.nan, np.abs(values)))

"""A summary of the training columns, and whether new rows are still like them."""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gpucx._utils.text import cell_text, quoted, quoted_list
from gpucx.analysis.model.members import Arrays
from gpucx.backends.arrays import ceil_div, to_host
from gpucx.backends.protocol import Flags, Floats, Indices
from gpucx.data.schema import Schema
from gpucx.data.table import Table
from gpucx.data.times import holds_compact_dates
from gpucx.data.vectors import vector_name

_LEVELS = np.array([0, 0.05, 0.5, 0.95, 1])
_MOST_NAMED = 3


@dataclass(frozen=True)
class DriftSettings:
    """The numbers that say when new rows are unlike the training rows."""

    sample_rows: int = 5000  # of either table
    class_rows: int = 500  # from which a class's typical row is found
    least_rows: int = 10  # fewer may well all lack a cell, or lie to one side
    least_surprise: float = 1e-3  # an empty column is refused if it is so improbable
    lost_share: float = 0.5  # more of a column than in training is missing or unknown
    far_share: float = 0.1  # of a column lies beyond the training range by a further range
    median_margin: float = 0.25  # of the central 90% of training, by which a median is outside it
    scale_factor: float = 5.0  # between the usual sizes of values, which is a change of unit


_SETTINGS = DriftSettings()


class Drift(NamedTuple):
    """Sentences on the columns that have changed."""

    faults: list[str]  # nothing of the column can be used
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """Each array has a value for each of a model's columns along its last axis."""

    quantiles: Floats  # at `_LEVELS`, of a numeric column's values
    magnitudes: Floats  # the same of their sizes, without the zeros
    typical: Floats  # for each class, the median or the commonest category's code
    missing: Floats  # the probability that a new row's cell is missing
    unknown: Floats  # that it is a category which training did not have

    @classmethod
    def of(cls, table: Table, codes: list[str], settings: DriftSettings = _SETTINGS) -> Self:
        """The columns `codes` may name subjects, of which new rows have others."""
        schema, cells = table.schema, _sample(table, settings)
        quantiles = _quantiles(cells)
        singletons = np.zeros(table.width)
        for column in np.flatnonzero(schema.nominal).tolist():
            singletons[column] = np.count_nonzero(np.bincount(table.category_codes(column)) == 1)
        # Laplace's rule of succession, and Good and Turing's estimate.
        missing = (_is_missing(cells, schema).sum(axis=0) + 1) / (len(cells) + 2)
        unknown = (singletons + 1) / (len(table) + 2)
        unknown[np.isin(schema.names, codes)] = 1
        members = (table.target.members[label] for label in np.argsort(table.target.present))
        typical = np.array([_typical_row(table, rows, settings) for rows in members])
        return cls(quantiles, _magnitudes(cells), typical, missing, unknown)

    @classmethod
    def loaded(cls, arrays: Arrays, schema: Schema, classes: int) -> Self:
        quantiles, magnitudes, typical, *rest = (
            arrays[one.name].astype(float) for one in fields(cls)
        )
        shape = len(_LEVELS), len(schema)
        typical = typical.reshape(classes, len(schema))
        missing, unknown = (values.reshape(len(schema)) for values in rest)
        sizes = np.array([len(levels) for levels in schema.categories])
        is_code = (typical >= 0) & (typical <= sizes)
        if not (np.isfinite([*typical, *rest]).all() and is_code[:, schema.nominal].all()):
            raise ValueError("The summary of the training rows is not valid.")
        return cls(quantiles.reshape(shape), magnitudes.reshape(shape), typical, missing, unknown)

    def drift(
        self, table: Table, frame: pd.DataFrame, settings: DriftSettings = _SETTINGS
    ) -> Drift:
        """Of a table, and the frame that it was read from."""
        schema, cells = table.schema, _sample(table, settings)
        is_own = np.equal(schema.names, schema.sources)
        far = self._far_outside(cells, schema, settings) & schema.numeric & is_own
        far[far] = [not holds_compact_dates(own) for own in self.quantiles.T[far]]  # time moves on
        faults, warnings = [], _range_warnings(far, cells, self.quantiles, schema)
        if len(cells) < settings.least_rows:
            return Drift([], warnings)

        sizes = np.array([len(levels) for levels in schema.categories])
        is_lost = _is_missing(cells, schema) | (schema.nominal & (cells == sizes))
        lost, usually_lost = is_lost.mean(axis=0), self.missing + self.unknown
        for column in np.flatnonzero(schema.nominal & ~is_own).tolist():  # a new month is no fault
            lost[column] = frame[schema.sources[column]].isna().mean()
        # The table has one code for both, if training had no missing cell.
        unseen = schema.unseen(frame) if (lost == 1).any() else {}
        has_unknown = np.isin(schema.names, list(unseen))
        is_improbable = len(cells) * np.log(self.missing) < np.log(settings.least_surprise)
        empty = (lost == 1) & ~has_unknown & is_improbable
        # Unknown categories come in runs, so they are not judged as independent rows.
        unknown = (lost == 1) & has_unknown & (self.unknown < settings.lost_share)
        reduced = (lost > usually_lost + settings.lost_share) & ~empty & ~unknown

        def named(columns: Flags) -> str:
            sources = (schema.sources[column] for column in np.flatnonzero(columns))
            return quoted_list(dict.fromkeys(vector_name(name) or name for name in sources))

        if empty.any():
            faults.append(f"The model needs columns that are empty here: {named(empty)}.")
        if unknown.any():
            known = [level for level in schema.categories[unknown.argmax()] if level is not None]
            faults.append(
                f"The model needs columns that have none of its categories here: {named(unknown)}. "
                f"In training, {quoted(schema.names[unknown.argmax()])} had {quoted_list(known)}."
            )
        if reduced.any():
            warnings.append(
                f"Far more cells than in training are missing or unknown in {named(reduced)}."
            )
        return Drift(faults, warnings)

    def _far_outside(self, cells: Floats, schema: Schema, settings: DriftSettings) -> Flags:
        least, low, _, high, most = self.quantiles
        extent = np.where(most > least, most - least, np.inf)
        outside = (cells < least - extent) | (cells > most + extent)
        far = outside.sum(axis=0) > settings.far_share * (cells == cells).sum(axis=0)
        if len(cells) < settings.least_rows:
            return far
        median, margin = _quantiles(cells)[2], settings.median_margin * (high - low)
        shifted = (high > low) & ((median < low - margin) | (median > high + margin))
        # Divided by 100, amounts that start near 0 stay inside their range.
        size, (_, small, usual, large, _) = _magnitudes(cells)[2], self.magnitudes
        too_small = size < np.minimum(small, usual / settings.scale_factor)
        too_large = size > np.maximum(large, usual * settings.scale_factor)
        enough = np.count_nonzero(np.abs(cells) > 0, axis=0) >= settings.least_rows
        # Of a vector's many components, some shift in any batch of one class.
        return far | ((shifted | ((too_small | too_large) & enough)) & ~schema.in_vector)


def _range_warnings(far: Flags, cells: Floats, quantiles: Floats, schema: Schema) -> list[str]:
    if not len(columns := np.flatnonzero(far)):
        return []

    def span(bounds: Floats) -> str:
        return " to ".join(dict.fromkeys(cell_text(float(end)) for end in bounds[[0, -1]]))

    ranges = [
        f"{quoted(schema.names[column])} is {span(_quantiles(cells[:, [column]])[:, 0])} here, "
        f"but was {span(quantiles[:, column])}"
        for column in columns[:_MOST_NAMED].tolist()
    ]
    if rest := schema.names_of(columns[_MOST_NAMED:]):
        ranges.append(f"likewise {quoted_list(rest)}")
    return [f"Values are far from those in training, so check their units: {'; '.join(ranges)}."]


def _sample(table: Table, settings: DriftSettings) -> Floats:
    cells = table.cells
    if len(table) > settings.sample_rows:
        rows = np.random.default_rng(0).choice(len(table), settings.sample_rows, replace=False)
        cells = cells[np.sort(rows)]
    return to_host(cells).astype(np.float64)


def _typical_row(table: Table, rows: Indices, settings: DriftSettings) -> Floats:
    cells = to_host(table.cells[rows[:: ceil_div(len(rows), settings.class_rows)]]).astype(float)
    typical = np.nan_to_num(_quantiles(cells)[2])
    for column in np.flatnonzero(table.schema.nominal):
        typical[column] = np.bincount(cells[:, column].astype(np.int64)).argmax()
    return typical


def _is_missing(cells: Floats, schema: Schema) -> Flags:
    codes = [len(levels) - 1 if levels[-1:] == [None] else np.nan for levels in schema.categories]
    return np.isnan(cells) | (cells == codes)


def _quantiles(cells: Floats) -> Floats:
    """Of each column's values that are present. NumPy's `nanquantile` loops over the columns."""
    last = np.count_nonzero(~np.isnan(cells), axis=0) - 1
    positions = np.round(_LEVELS[:, None] * last).astype(np.int64)
    return np.take_along_axis(np.sort(cells, axis=0), positions, axis=0)


def _magnitudes(cells: Floats) -> Floats:
    return _quantiles(np.where(cells == 0, np.nan, np.abs(cells)))

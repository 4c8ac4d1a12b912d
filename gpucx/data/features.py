"""The columns that a model learns from: a table's own, and what its labels say about them.

`for_kernel` and `for_trees` write a table in the two ways that the two kinds of model need.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import offsets_of, to_host
from gpucx.backends.protocol import Flags, Floats, Indices
from gpucx.data.encoding import EncodedRows, Encoding, HeldOut
from gpucx.data.evidence import ENCODING_FOLDS, HIGH_CARDINALITY, encoding_groups
from gpucx.data.lookups import Lookup, are_codes
from gpucx.data.sampling import stratified_sample
from gpucx.data.scaling import Scaling
from gpucx.data.table import Table, columns_of
from gpucx.data.target_encoding import (
    AdditiveFit,
    Keys,
    TargetMeans,
    centred_targets,
    squared_error,
)


@dataclass(frozen=True)
class FeatureSettings:
    """The numbers that shape the encodings."""

    most_rows: int = 100_000  # that target encodings learn from, on the host
    most_additive_columns: int = 100  # a wider table's numbers are left out of the additive fit
    additive_bins: int = 12  # for a numeric column's effect
    least_gain: float = 20.0  # see `TargetMeans.gain`; chance alone gives a few
    least_category_gain: float = 4.0  # the same for a column of many categories
    # No one label sways the mean of a key with so many groups, and so many outside the top class.
    common_key_groups: tuple[int, int] = 50, 10
    least_values: int = 20  # a model tells fewer values of a number apart by itself
    least_value_rows: int = 2  # an exact value that is rarer has no encoding of its own
    least_repeat_share: float = 0.02  # of the rows repeat a value, unless one value fills four
    least_indicator_share: float = 0.01  # for one of many categories to keep an indicator
    least_effect: float = 0.15  # of the targets' deviation; a weaker encoding is not scaled up
    least_skew: float = 0.8  # for a column to be ranked; ranks blur a symmetric one's tails
    rank_rows: int = 10_000
    rank_knots: int = 64
    tree_indicators: int = 8  # trees split better on the encoding of a column with more categories
    most_pair_columns: int = 12  # with the most categories, among which pairs are tried
    least_pair_gain: float = 3.0
    most_pair_outputs: int = 36  # a pair has 2 for two classes, and else one more than the classes
    merged_values: int = 8  # neighbours, whose shared encoding shows whether a column is smooth


_SETTINGS = FeatureSettings()


class TreeFeatures(NamedTuple):
    """An encoding for trees, and the means behind its target-encoded outputs."""

    encoding: Encoding
    means: list[tuple[int, TargetMeans]]  # each with its first output column


def for_kernel(table: Table, settings: FeatureSettings = _SETTINGS) -> EncodedRows:
    """Robustly scaled numbers, flags for missing cells, and indicators for common categories.

    Columns of many categories are target encoded, and so are exact values that matter.
    """
    schema, sample = table.schema, _sample_of(table, min(len(table), settings.most_rows), settings)
    many = sample.nominal_columns(HIGH_CARDINALITY)
    books: dict[int, Floats] = {}
    lookups: list[Lookup] = []
    held_out: list[Floats] = []

    def scaled(means: TargetMeans) -> Floats:
        # Where a model can tell a row's key, an out-of-fold mean would give away its fold's labels.
        # The mean of a common key says little of any one row.
        by_key, is_common = means.table(), sample.has_common_key(means)
        own = means.out_of_fold(sample.groups % ENCODING_FOLDS)
        own[is_common] = by_key[means.keys.codes[is_common]]
        unit = max(_deviation(own), settings.least_effect * _deviation(sample.targets)) or 1.0
        scale = sample.beats_chance(means) / unit
        held_out.append(own * scale)
        return by_key * scale

    for column in many:
        means = sample.means(column)
        book, (codes, size) = scaled(means), means.keys
        marked = np.bincount(codes)[codes] >= settings.least_indicator_share * len(codes)
        if book.any():
            marked &= sample.has_common_key(means)
        marked_keys = np.setdiff1d(codes[marked], codes[~marked])
        books[column] = np.hstack([book, np.arange(size)[:, None] == marked_keys])
    for column, lookup in sample.telling_values.items():
        lookups.append(lookup._replace(table=scaled(sample.means(column))))
    gaps = np.unique(schema.leaders[table.missing_cells > 0])  # a vector is missing as a whole
    flags = [Lookup.missing_flag(column) for column in gaps.tolist()]
    encoding = Encoding(schema, "evidence", table.scaling("robust"), books, (*lookups, *flags))
    if not held_out:
        return EncodedRows(table.backend, table.cells, encoding)
    starts = _first_outputs(encoding, many)[: len(held_out)]
    outputs = (starts[:, None] + np.arange(held_out[0].shape[1])).ravel()
    positions = np.full(len(table), -1)
    positions[sample.rows] = np.arange(len(sample.rows))
    patch = HeldOut(positions, outputs, np.hstack(held_out))
    return EncodedRows(table.backend, table.cells, encoding, patch)


def without_values(rows: EncodedRows) -> EncodedRows | None:
    """A kernel's rows without their encoded exact values, if they have any."""
    encoding = rows.encoding
    others = tuple(lookup for lookup in encoding.lookups if lookup.name != "value")
    if len(others) == len(encoding.lookups) or rows.held_out is None:
        return None
    positions, outputs, values = rows.held_out
    own = outputs < encoding.widths.sum()
    held_out = HeldOut(positions, outputs[own], values[:, own])
    return replace(rows.with_encoding(lookups=others), held_out=held_out)


def with_ranks(rows: EncodedRows, settings: FeatureSettings = _SETTINGS) -> EncodedRows | None:
    """A kernel's rows with their skewed numeric columns as standardised ranks, if any are skewed.

    A rank counts rows and distinct values alike, so that a common value does not take all the room.
    """
    encoding = rows.encoding
    numeric = np.flatnonzero(encoding.schema.numeric)
    alone = ~encoding.schema.in_vector[numeric]
    if not 0 < alone.sum() <= settings.most_additive_columns:
        return None
    sample = np.random.default_rng(0).permutation(len(rows))[: settings.rank_rows]
    columns = rows[np.sort(sample)][:, offsets_of(encoding.widths)[numeric]].T
    centred = columns - columns.mean(axis=1, keepdims=True)
    squares, cubes = (to_host((centred**power).mean(axis=1)) for power in (2, 3))
    skewed = alone & (np.abs(cubes) > settings.least_skew * squares**1.5)
    knots = {}
    for place in np.flatnonzero(skewed).tolist():
        values, counts = np.unique(to_host(columns[place]), return_counts=True)
        if len(values) > 2:
            ranks = (np.cumsum(counts) - counts / 2) / counts.sum() + np.linspace(0, 1, len(values))
            ranks -= np.average(ranks, weights=counts)
            ranks /= np.sqrt(np.average(ranks**2, weights=counts))
            even = np.linspace(ranks[0], ranks[-1], settings.rank_knots)
            kept = np.unique(np.searchsorted(ranks, even).clip(max=len(ranks) - 1))
            knots[place] = np.array([values[kept], ranks[kept]])
    return rows.with_encoding(scaling=replace(encoding.scaling, ranks=knots)) if knots else None


def for_trees(table: Table, settings: FeatureSettings = _SETTINGS) -> TreeFeatures:
    """Numbers as they are, indicators for few categories, and else their means and counts.

    Whole numbers that act as codes are target encoded too, and so are the pairs of columns that
    explain more than each alone.
    """
    sample = _sample_of(table, len(table), settings)
    encoded = sample.nominal_columns(settings.tree_indicators)
    means = [sample.means(column) for column in encoded]
    books = {column: _with_counts(own) for column, own in zip(encoded, means, strict=True)}
    codes = [column for column in sample.telling_values if sample.acts_as_codes(column)]
    added = [(sample.telling_values[column], sample.means(column)) for column in codes]
    lookups = []
    for lookup, own in [*added, *sample.telling_pairs([*encoded, *codes])]:
        means.append(own)
        lookups.append(lookup._replace(table=_with_counts(own)))
    scaling = Scaling.identity(int(table.schema.numeric.sum()))
    encoding = Encoding(table.schema, "evidence", scaling, books, tuple(lookups))
    starts = _first_outputs(encoding, encoded).tolist()
    return TreeFeatures(encoding, list(zip(starts, means, strict=True)))


@cached_result
def _sample_of(table: Table, size: int, settings: FeatureSettings) -> "_Sample":
    rows = stratified_sample(table.labels, size, np.random.default_rng(0))
    return _Sample(table, rows, settings)


class _Sample:
    """The rows that target encodings learn from. Columns come to the host as they are needed."""

    def __init__(self, table: Table, rows: Indices, settings: FeatureSettings) -> None:
        self.rows, self._settings = rows, settings
        self._schema, self._cells = table.schema, table.cells
        self._labels = table.labels[rows]
        self._named_groups = None if table.groups is None else table.groups[rows]
        weights = np.ones(len(rows)) if table.weights is None else table.weights[rows]
        self._weights = weights / weights.mean()
        self.targets = centred_targets(self._labels, self._weights)
        self.results: dict = {}

    def nominal_columns(self, more_than: int) -> list[int]:
        sizes = [len(levels) for levels in self._schema.categories]
        return np.flatnonzero(np.array(sizes) > more_than).tolist()

    @property
    @cached_result
    def cells(self) -> Floats:
        whole = len(self.rows) == len(self._cells)
        return to_host(self._cells if whole else self._cells[self.rows])

    @property
    @cached_result
    def groups(self) -> Indices:
        return encoding_groups(self.cells, self._labels, self._named_groups)

    @property
    @cached_result
    def additive(self) -> AdditiveFit:
        """With an effect for each category, for each exact value that matters, or for each bin."""
        if not (values := self.telling_values):
            return self._binned
        keys = {column: self.keys(column) for column in values}
        return AdditiveFit.of(self._binned.keys | keys, self.targets, self._weights)

    def has_common_key(self, means: TargetMeans) -> Flags:
        """For each row."""
        least, least_minority = self._settings.common_key_groups
        minority = 1 - np.bincount(self._labels).max() / len(self._labels)
        others = means.other_groups()
        return (others >= least) & (others * minority >= least_minority)

    def beats_chance(self, means: TargetMeans) -> bool:
        """The more columns are tried, the more the luckiest one gains."""
        tried = max(1, len(self.nominal_columns(HIGH_CARDINALITY)))
        return bool(means.gain > self._settings.least_category_gain * (1 + np.log(tried)))

    @cached_result
    def keys(self, column: int) -> Keys:
        """Each row's category, or its exact value."""
        if levels := self._schema.categories[column]:
            return Keys(self.cells[:, column].astype(np.int64), len(levels) + 1)
        return self.telling_values[column].keys(self.cells)

    def means(self, column: int) -> TargetMeans:
        """Of what the other columns leave unexplained."""
        return self._means(self.keys(column), self.additive.unexplained_without(column))

    @property
    @cached_result
    def _binned(self) -> AdditiveFit:
        # Backfitting many effects that are only noise would spread each row's label to other rows.
        keys = {
            column: self.keys(column)
            for column in self.nominal_columns(0)
            if self.keys(column).size <= HIGH_CARDINALITY
            or self.beats_chance(self._means(self.keys(column)))
        }
        bins = self._settings.additive_bins
        for column in self._narrow_numeric():
            values = self.cells[:, column]
            present = np.sort(values[~np.isnan(values)])
            cuts = present[np.arange(1, bins) * len(present) // bins] if len(present) else present
            codes = np.where(np.isnan(values), bins, np.searchsorted(cuts, values))
            keys[column] = Keys(codes, bins + 1)
        return AdditiveFit.of(keys, self.targets, self._weights)

    @property
    @cached_result
    def telling_values(self) -> dict[int, Lookup]:
        """The numeric columns whose exact values say more than their ranges do."""
        settings, found = self._settings, {}
        for column in self._recurring_numeric():
            lookup = self._recurring("value", (column,), settings.least_value_rows)
            means = self._means(lookup.keys(self.cells), self._binned.residuals)
            if means.gain > settings.least_gain:
                found[column] = lookup
        return found

    def acts_as_codes(self, column: int) -> bool:
        """Whether it has many whole numbers, which say little of the numbers next to them."""
        keys, residuals = self.keys(column), self._binned.residuals
        if keys.size <= HIGH_CARDINALITY or not are_codes(self.cells[:, column]):
            return False
        merged = Keys(keys.codes // self._settings.merged_values, keys.size)
        return self._means(keys, residuals).gain > 2 * self._means(merged, residuals).gain

    def telling_pairs(self, encoded: list[int]) -> list[tuple[Lookup, TargetMeans]]:
        """The pairs of nominal columns that add most to the two alone. One must be `encoded`."""
        settings, found = self._settings, []
        nominal = sorted({*encoded, *self.nominal_columns(1)}) if encoded else []
        nominal.sort(key=lambda column: -self.keys(column).size)
        nominal = nominal[: settings.most_pair_columns]
        alone = {column: self._means(self.keys(column)).left_out() for column in nominal}
        for pair in (pair for pair in combinations(nominal, 2) if set(pair) & set(encoded)):
            lookup = self._recurring("pair", pair, 1)
            means, singles = self._means(lookup.keys(self.cells)), [alone[c] for c in pair]
            before = squared_error(singles, self.targets)
            after = squared_error([*singles, means.left_out()], self.targets)
            found.append((len(self.rows) * (1 - after / before) if before else 0, lookup, means))
        found.sort(key=lambda one: -one[0])
        most = settings.most_pair_outputs // (self.targets.shape[1] + 1)
        return [one[1:] for one in found[:most] if one[0] > settings.least_pair_gain]

    def _means(self, keys: Keys, targets: Floats | None = None) -> TargetMeans:
        targets = self.targets if targets is None else targets
        return TargetMeans.tuned(keys, targets, self._weights, self._shared_groups)

    def _recurring(self, name: str, columns: tuple[int, ...], least: int) -> Lookup:
        return Lookup.of_recurring(name, columns, self.cells, self._shared_groups, least)

    @property
    def _shared_groups(self) -> Indices | None:
        """None if every row is alone, which is quicker."""
        return self.groups if self.groups.max() + 1 < len(self.groups) else None

    def _narrow_numeric(self) -> list[int]:
        numeric = np.flatnonzero(self._schema.numeric & ~self._schema.in_vector).tolist()
        return numeric if len(numeric) <= self._settings.most_additive_columns else []

    def _recurring_numeric(self) -> list[int]:
        """Those with many values, of which some recur. Judged where the cells are."""
        if not (numeric := self._narrow_numeric()):
            return []
        values = columns_of(self._cells[self.rows], np.array(numeric)).T.copy()
        values.sort()
        run = self._settings.least_value_rows - 1
        # Among very many rows, even measurements now and then agree in float32.
        repeats = to_host((values[:, run:] == values[:, :-run]).sum(axis=1))
        long_run = to_host((values[:, 3 * run :] == values[:, : -3 * run]).any(axis=1))
        recurring = long_run | (repeats >= self._settings.least_repeat_share * len(self.rows))
        distinct = to_host((values[:, 1:] > values[:, :-1]).sum(axis=1))
        return np.array(numeric)[recurring & (distinct >= self._settings.least_values)].tolist()


def _with_counts(means: TargetMeans) -> Floats:
    """The table for new rows, and how many other rows have each key."""
    return np.column_stack([means.table(), np.bincount(means.keys.codes, None, means.keys.size)])


def _first_outputs(encoding: Encoding, columns: list[int]) -> Indices:
    """Where the outputs of these columns start, and then those of every lookup."""
    starts = offsets_of([*encoding.widths, *(one.table.shape[1] for one in encoding.lookups)])
    return np.append(starts[columns], starts[len(encoding.widths) : -1])


def _deviation(values: Floats) -> float:
    return float(np.sqrt(np.square(values).sum(axis=1).mean()))

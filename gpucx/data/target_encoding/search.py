"""Choosing what a model should target encode, and fitting those encodings.

There are three kinds of candidate: nominal columns, numeric columns whose exact values matter (such
as product codes or list prices), and pairs of nominal columns. Each is scored by how well its
leave-one-out means predict the targets. A single column is encoded from the partial residuals of an
additive model of all the columns, which reduces noise. `gpucx.data.features` uses the results.

A *key* is what rows are grouped by: a category, an exact value or a pair of categories. A *lookup*
lists the known keys of a numeric column or a pair. *Gain* is leave-one-out R² times the row count.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import to_host
from gpucx.backends.types import Array, Flags, Floats, Indices
from gpucx.data.schema import Schema
from gpucx.data.settings import DataSettings
from gpucx.data.table import select_columns
from gpucx.data.target_encoding.additive import AdditiveModel
from gpucx.data.target_encoding.lookups import Lookup, are_valid_codes
from gpucx.data.target_encoding.means import Keys, TargetMeans, centred_targets, leakage_groups


class EncodingSearch:
    """Scores and fits target encodings on the given `rows` of a table.

    Everything is computed on first use, so a table on a GPU with nothing to encode is never copied
    to the host.
    """

    def __init__(
        self,
        schema: Schema,
        matrix: Array,
        labels: Indices,
        weights: Floats | None,
        groups: Indices | None,
        rows: Indices,
        settings: DataSettings,
    ) -> None:
        self.rows = rows
        self._schema = schema
        self._full_matrix = matrix
        self._labels = labels[rows]
        self._given_groups = None if groups is None else groups[rows]
        self._settings = settings
        weights = np.ones(len(rows)) if weights is None else weights[rows]
        self._weights = weights / weights.mean()
        self.targets = centred_targets(self._labels, self._weights, settings)
        self.results: dict = {}  # for `cached_result`

    @property
    @cached_result
    def groups(self) -> Indices:
        """Each row's group (given, or its copies), whose rows would leak each other's labels."""
        return leakage_groups(self._matrix, self._labels, self._given_groups)

    def fit_column(self, column: int) -> TargetMeans:
        """Encode a nominal column, or one of `value_lookups`, from its partial residuals."""
        return self._fit_means(self._keys(column), self._full_model.partial_residuals(column))

    def is_significant(self, means: TargetMeans) -> bool:
        """Whether a high-cardinality column's gain is more than noise would give.

        The threshold grows with the number of such columns, as the highest gain by chance does.
        """
        tested = self._schema.nominal_columns(more_than=self._settings.max_one_hot_categories)
        threshold = self._settings.min_category_gain * (1 + np.log(max(1, len(tested))))
        return bool(means.gain > threshold)

    def has_common_key(self, means: TargetMeans) -> Flags:
        """For each row, whether its key is so common that the row's label hardly moves its mean."""
        minority_share = 1 - np.bincount(self._labels).max() / len(self._labels)
        n_groups = means.count_other_groups()
        return (n_groups >= self._settings.min_common_key_groups) & (
            n_groups * minority_share >= self._settings.min_common_key_minority_groups
        )

    @property
    @cached_result
    def value_lookups(self) -> dict[int, Lookup]:
        """A lookup for each numeric column whose exact values predict more than its bins do."""
        lookups = {}
        for column in self._columns_with_repeated_values():
            lookup = self._new_lookup("value", (column,), self._settings.min_value_rows)
            means = self._fit_means(lookup.find_keys(self._matrix), self._binned_model.residuals)
            if means.gain > self._settings.min_value_gain:
                lookups[column] = lookup
        return lookups

    def holds_category_codes(self, column: int) -> bool:
        """Whether a column of `value_lookups` holds many integers whose order means little.

        The test is that merging consecutive values loses over half of the gain.
        """
        keys = self._keys(column)
        if keys.n_keys <= self._settings.max_one_hot_categories:
            return False
        if not are_valid_codes(self._matrix[:, column]):
            return False
        merged = Keys(keys.codes // self._settings.merged_values, keys.n_keys)
        residuals = self._binned_model.residuals
        return self._fit_means(keys, residuals).gain > 2 * self._fit_means(merged, residuals).gain

    def fit_best_pairs(self, encoded: list[int]) -> list[tuple[Lookup, TargetMeans]]:
        """Encode the pairs of columns that improve most on their two separate encodings.

        One column of a pair must be among `encoded`. The other may be any nominal column.
        """
        if not encoded:
            return []
        settings = self._settings
        columns = sorted({*encoded, *self._schema.nominal_columns(more_than=1)})
        columns.sort(key=lambda column: -self._keys(column).n_keys)  # most categories first
        columns = columns[: settings.max_pair_columns]
        predictions = {
            column: self._fit_means(self._keys(column), self.targets).leave_one_out()
            for column in columns
        }
        scored = []
        for pair in combinations(columns, 2):
            if set(pair).isdisjoint(encoded):
                continue
            lookup = self._new_lookup("pair", pair, min_count=1)
            means = self._fit_means(lookup.find_keys(self._matrix), self.targets)
            separate = [predictions[column] for column in pair]
            error_before = _least_squares_error(separate, self.targets)
            error_after = _least_squares_error([*separate, means.leave_one_out()], self.targets)
            gain = len(self.rows) * (1 - error_after / error_before) if error_before else 0
            scored.append((gain, lookup, means))
        scored.sort(key=lambda candidate: -candidate[0])  # highest gain first
        outputs_per_pair = self.targets.shape[1] + 1  # the mean targets, and a count
        max_pairs = settings.max_pair_outputs // outputs_per_pair
        best = scored[:max_pairs]
        return [(lookup, means) for gain, lookup, means in best if gain > settings.min_pair_gain]

    @property
    @cached_result
    def _matrix(self) -> Floats:
        """The sampled rows, on the host."""
        has_all_rows = len(self.rows) == len(self._full_matrix)
        return to_host(self._full_matrix if has_all_rows else self._full_matrix[self.rows])

    @cached_result
    def _keys(self, column: int) -> Keys:
        """Each row's category, or for a column of `value_lookups` its exact value."""
        if categories := self._schema.categories[column]:
            return Keys.from_categories(self._matrix[:, column], len(categories))
        return self.value_lookups[column].find_keys(self._matrix)

    @property
    @cached_result
    def _binned_model(self) -> AdditiveModel:
        """An additive model with an effect for each category, and for each bin of a number."""
        keys = {}
        for column in self._schema.nominal_columns():
            column_keys = self._keys(column)
            # Backfitting many effects that are only noise would leak each row's label to others.
            has_few_keys = column_keys.n_keys <= self._settings.max_one_hot_categories
            if has_few_keys or self.is_significant(self._fit_means(column_keys, self.targets)):
                keys[column] = column_keys
        for column in self._numeric_columns():
            keys[column] = _quantile_bins(self._matrix[:, column], self._settings.additive_bins)
        return AdditiveModel.fit(keys, self.targets, self._weights, self._settings)

    @property
    @cached_result
    def _full_model(self) -> AdditiveModel:
        """The additive model, with exact values in place of bins for the `value_lookups`."""
        if not self.value_lookups:
            return self._binned_model
        keys = self._binned_model.keys | {
            column: self._keys(column) for column in self.value_lookups
        }
        return AdditiveModel.fit(keys, self.targets, self._weights, self._settings)

    @property
    def _groups_if_shared(self) -> Indices | None:
        """`groups`, or None if every row is its own group, which is faster to work with."""
        return self.groups if self.groups.max() + 1 < len(self.groups) else None

    def _fit_means(self, keys: Keys, targets: Floats) -> TargetMeans:
        return TargetMeans.with_best_smoothing(
            keys, targets, self._weights, self._settings.smoothing_grid, self._groups_if_shared
        )

    def _new_lookup(self, name: str, columns: tuple[int, ...], min_count: int) -> Lookup:
        groups = self._groups_if_shared
        return Lookup.from_frequent_keys(name, columns, self._matrix, groups, min_count)

    def _numeric_columns(self) -> list[int]:
        """The numeric columns outside vectors, or none if there are too many to search."""
        columns = np.flatnonzero(self._schema.numeric & ~self._schema.in_vector).tolist()
        return columns if len(columns) <= self._settings.max_searched_columns else []

    def _columns_with_repeated_values(self) -> list[int]:
        """The numeric columns with many distinct values, of which enough repeat.

        This runs on the device that holds the table.
        """
        settings = self._settings
        columns = np.array(self._numeric_columns())
        if not len(columns):
            return []
        values = select_columns(self._full_matrix[self.rows], columns).T.copy()
        values.sort()
        # In a sorted column, a value occurs over `lag` times if it equals the one `lag` before it.
        # In a large table, float32 measurements coincide by chance. So either many values must
        # repeat, or one must repeat three times as often as `lag`.
        lag = settings.min_value_rows - 1
        n_repeats = to_host((values[:, lag:] == values[:, :-lag]).sum(axis=1))
        has_frequent_value = to_host((values[:, 3 * lag :] == values[:, : -3 * lag]).any(axis=1))
        repeats = has_frequent_value | (n_repeats >= settings.min_repeat_share * len(self.rows))
        n_distinct = 1 + to_host((values[:, 1:] > values[:, :-1]).sum(axis=1))
        return columns[repeats & (n_distinct > settings.max_unencoded_values)].tolist()


def _quantile_bins(values: Floats, n_bins: int) -> Keys:
    """Keys for bins of about equal counts, with one more for missing values."""
    present = np.sort(values[~np.isnan(values)])
    edges = present[np.arange(1, n_bins) * len(present) // n_bins] if len(present) else present
    return Keys(np.where(np.isnan(values), n_bins, np.searchsorted(edges, values)), n_bins + 1)


def _least_squares_error(predictions: Sequence[Floats], targets: Floats) -> float:
    """The squared error of the best linear combination of several predictions of the targets."""
    flat = np.array([prediction.ravel() for prediction in predictions])
    products = flat @ targets.ravel()
    coefficients = np.linalg.lstsq(flat @ flat.T, products)[0]
    return float(np.square(targets).sum() - products @ coefficients)

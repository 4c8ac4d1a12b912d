"""The features that the models learn from.

`encode_for_kernel` encodes a table for kernel methods, which need comparable scales.
`encode_for_trees` encodes it for boosted trees, which do not. Both add the target encodings that
`EncodingSearch` finds useful. A *key* is what a target encoding averages over: a category, an exact
value, or a pair of categories. A *lookup* is a table from keys to further output columns.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpucx._utils.caching import cached_result
from gpucx.backends.arrays import offsets_from_counts, to_host
from gpucx.backends.types import Floats, Indices
from gpucx.data.encoding import TARGET_STYLE, EncodedRows, Encoding, OutOfFoldValues
from gpucx.data.sampling import stratified_sample
from gpucx.data.scaling import Scaling
from gpucx.data.settings import DATA_SETTINGS, DataSettings
from gpucx.data.table import Table
from gpucx.data.target_encoding.high_cardinality import TargetEncoding
from gpucx.data.target_encoding.lookups import Lookup
from gpucx.data.target_encoding.means import TargetMeans, root_mean_square
from gpucx.data.target_encoding.search import EncodingSearch


class TreeFeatures(NamedTuple):
    """An encoding for trees, with what is needed to encode the training rows without leakage."""

    encoding: Encoding
    means: list[tuple[int, TargetMeans]]  # (first output column, means) of each target encoding


def encode_for_kernel(table: Table, settings: DataSettings = DATA_SETTINGS) -> EncodedRows:
    """Encode a table for a kernel method.

    Numbers are scaled robustly, and get an indicator if any are missing. Categories are one-hot
    encoded. High-cardinality columns are target encoded instead, and so are exact numeric values
    that predict the class.
    """
    schema = table.schema
    search = _start_search(table, min(len(table), settings.max_encoding_rows), settings)
    high_cardinality = schema.nominal_columns(more_than=settings.max_one_hot_categories)
    target_encodings: dict[int, Floats] = {}
    lookups: list[Lookup] = []
    training_values: list[Floats] = []

    for column in high_cardinality:
        means = search.fit_column(column)
        by_key, out_of_fold = _standardized_encoding(search, means, settings)
        indicators = _frequent_key_indicators(search, means, bool(by_key.any()), settings)
        target_encodings[column] = np.hstack([by_key, indicators])
        training_values.append(out_of_fold)
    for column, lookup in search.value_lookups.items():
        by_key, out_of_fold = _standardized_encoding(search, search.fit_column(column), settings)
        lookups.append(lookup._replace(outputs=by_key))
        training_values.append(out_of_fold)
    # A vector is missing as a whole, so its first column stands for it.
    incomplete_columns = np.unique(schema.vector_starts[table.missing_counts > 0]).tolist()
    lookups += [Lookup.missing_indicator(column) for column in incomplete_columns]

    scaling = table.scaling("robust")
    encoding = Encoding(schema, TARGET_STYLE, scaling, target_encodings, tuple(lookups))
    if not training_values:
        return EncodedRows(table.backend, table.matrix, encoding)

    # Record which outputs and rows the out-of-fold values replace.
    first_outputs = _first_outputs(encoding, high_cardinality)[: len(training_values)]
    outputs = (first_outputs[:, None] + np.arange(training_values[0].shape[1])).ravel()
    positions = np.full(len(table), -1)
    positions[search.rows] = np.arange(len(search.rows))
    held_out = OutOfFoldValues(positions, outputs, np.hstack(training_values))
    return EncodedRows(table.backend, table.matrix, encoding, held_out)


def without_value_encodings(rows: EncodedRows) -> EncodedRows | None:
    """Drop the encodings of exact values from `encode_for_kernel`'s rows. None if it has none."""
    encoding = rows.encoding
    other_lookups = tuple(lookup for lookup in encoding.lookups if lookup.name != "value")
    if len(other_lookups) == len(encoding.lookups) or rows.held_out is None:
        return None
    positions, outputs, values = rows.held_out
    precedes_lookups = outputs < encoding.output_counts.sum()
    held_out = OutOfFoldValues(positions, outputs[precedes_lookups], values[:, precedes_lookups])
    return replace(rows.with_encoding(lookups=other_lookups), held_out=held_out)


def with_rank_transform(
    rows: EncodedRows, settings: DataSettings = DATA_SETTINGS
) -> EncodedRows | None:
    """Rank transform the skewed columns of `encode_for_kernel`'s rows. None if none is skewed."""
    encoding = rows.encoding
    numeric = np.flatnonzero(encoding.schema.numeric)
    is_scalar = ~encoding.schema.in_vector[numeric]
    if not 0 < is_scalar.sum() <= settings.max_searched_columns:
        return None
    sample = np.random.default_rng(0).permutation(len(rows))[: settings.rank_sample_rows]
    numeric_outputs = offsets_from_counts(encoding.output_counts)[numeric]
    columns = rows[np.sort(sample)][:, numeric_outputs].T
    centred = columns - columns.mean(axis=1, keepdims=True)
    variances, third_moments = (to_host((centred**power).mean(axis=1)) for power in (2, 3))
    is_skewed = np.abs(third_moments) > settings.min_rank_skewness * variances**1.5
    knots = {}
    for index in np.flatnonzero(is_scalar & is_skewed).tolist():
        values, counts = np.unique(to_host(columns[index]), return_counts=True)
        if len(values) > 2:  # ranking would only rescale two values
            knots[index] = _rank_knots(values, counts, settings.rank_knots)
    if not knots:
        return None
    return rows.with_encoding(scaling=replace(encoding.scaling, rank_knots=knots))


def encode_for_trees(table: Table, settings: DataSettings = DATA_SETTINGS) -> TreeFeatures:
    """Encode a table for boosted trees.

    Numbers stay as they are, and columns of few categories are one-hot encoded. A target encoding
    and a count are given to the other nominal columns, to integers that act as category codes, and
    to pairs of columns that predict better together than apart.
    """
    search = _start_search(table, len(table), settings)
    nominal = table.schema.nominal_columns(more_than=settings.max_tree_one_hot_categories)
    all_means = [search.fit_column(column) for column in nominal]
    target_encodings = dict(zip(nominal, map(_means_and_counts, all_means), strict=True))

    code_columns = list(filter(search.holds_category_codes, search.value_lookups))
    fitted = [(search.value_lookups[column], search.fit_column(column)) for column in code_columns]
    fitted += search.fit_best_pairs([*nominal, *code_columns])
    lookups = tuple(lookup._replace(outputs=_means_and_counts(means)) for lookup, means in fitted)
    all_means += [means for _, means in fitted]

    scaling = Scaling.identity(int(table.schema.numeric.sum()))
    encoding = Encoding(table.schema, TARGET_STYLE, scaling, target_encodings, lookups)
    first_outputs = _first_outputs(encoding, nominal).tolist()
    return TreeFeatures(encoding, list(zip(first_outputs, all_means, strict=True)))


@cached_result
def _start_search(table: Table, n_rows: int, settings: DataSettings) -> EncodingSearch:
    """A search on a stratified sample. It is cached on the table, for both models to share."""
    rows = stratified_sample(table.labels, n_rows, np.random.default_rng(0))
    return EncodingSearch(
        table.schema, table.matrix, table.labels, table.weights, table.groups, rows, settings
    )


def _standardized_encoding(
    search: EncodingSearch, means: TargetMeans, settings: DataSettings
) -> TargetEncoding:
    """The encoding by key and by training row: of variance at most 1, or all 0 if it is noise."""
    by_key = means.by_key()
    training = means.out_of_fold(search.groups % settings.encoding_folds)
    # If a model can identify a row's key, the differences between that key's out-of-fold means leak
    # each fold's labels. So common keys use their full mean, which reveals little about one row.
    is_common = search.has_common_key(means)
    training[is_common] = by_key[means.keys.codes[is_common]]
    min_spread = settings.min_encoding_deviation * root_mean_square(search.targets)
    spread = max(root_mean_square(training), min_spread) or 1.0
    factor = 1 / spread if search.is_significant(means) else 0.0
    return TargetEncoding(by_key * factor, training * factor)


def _frequent_key_indicators(
    search: EncodingSearch, means: TargetMeans, is_target_encoded: bool, settings: DataSettings
) -> Floats:
    """One-hot columns for the most frequent keys, (n_keys, n_frequent)."""
    codes, n_keys = means.keys
    is_frequent = np.bincount(codes)[codes] >= settings.min_indicator_share * len(codes)
    if is_target_encoded:
        # An indicator identifies its key, which lets a model read labels from out-of-fold means.
        is_frequent &= search.has_common_key(means)
    frequent_keys = np.setdiff1d(codes[is_frequent], codes[~is_frequent])
    return np.arange(n_keys)[:, None] == frequent_keys


def _rank_knots(values: Floats, counts: Indices, max_knots: int) -> Floats:
    """Some of a column's sorted distinct values and their standardised ranks, (2, n_knots).

    The rank among the rows and the rank among the distinct values are added, so that one very
    common value does not take up most of the range.
    """
    row_ranks = (np.cumsum(counts) - counts / 2) / counts.sum()
    ranks = row_ranks + np.linspace(0, 1, len(values))
    ranks -= np.average(ranks, weights=counts)
    ranks /= np.sqrt(np.average(ranks**2, weights=counts))
    evenly_spaced = np.linspace(ranks[0], ranks[-1], max_knots)
    kept = np.unique(np.searchsorted(ranks, evenly_spaced).clip(max=len(ranks) - 1))
    return np.array([values[kept], ranks[kept]])


def _means_and_counts(means: TargetMeans) -> Floats:
    """The outputs for new rows: each key's mean target, then its number of training rows."""
    counts = np.bincount(means.keys.codes, minlength=means.keys.n_keys)
    return np.column_stack([means.by_key(), counts])


def _first_outputs(encoding: Encoding, columns: list[int]) -> Indices:
    """The index of the first output of each of these columns, and then of each lookup."""
    lookup_counts = [lookup.n_outputs for lookup in encoding.lookups]
    starts = offsets_from_counts([*encoding.output_counts, *lookup_counts])
    return np.append(starts[columns], starts[len(encoding.output_counts) : -1])

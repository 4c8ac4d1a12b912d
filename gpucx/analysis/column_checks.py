"""Three checks on columns: is their selection stable, do any leak the label, do any repeat another.

A column's *relevance* is its symmetric uncertainty with the label, from 0 to 1.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import mode, rankdata, spearmanr
from sklearn.base import clone

from gpucx.analysis.findings import Redundant
from gpucx.analysis.scoring import macro_average
from gpucx.analysis.settings import DEFAULT_SETTINGS, AnalysisSettings
from gpucx.analysis.splits import leak_free_splits
from gpucx.backends.types import Flags, Floats, Indices
from gpucx.data.sampling import Random, stratified_sample
from gpucx.data.scaling import impute_medians
from gpucx.data.table import Table
from gpucx.errors import silenced_warnings
from gpucx.information import su_matrix
from gpucx.progress import track
from gpucx.selection.base import descending


def selection_stability(
    selector: Any, table: Table, rng: Random, settings: AnalysisSettings = DEFAULT_SETTINGS
) -> dict[str, float] | None:
    """For each column that a fitted selector keeps, the share of resamples that keep it too.

    None unless the table is wide, as only then is a selection likely to be luck.
    """
    min_columns = max(settings.min_wide_columns, len(table) / settings.max_wide_rows_per_column)
    if table.n_columns < min_columns:
        return None
    sample = _sample_without_times(table, settings.column_check_rows, rng)
    resamples = [
        split.train
        for _ in range(settings.stability_repeats)
        for split in leak_free_splits(sample, settings.stability_left_out_share, rng)
    ]
    if not resamples:
        return None
    times_selected = np.zeros(table.n_columns)
    with silenced_warnings():
        for rows in track(resamples, len(resamples), "Resampling the selection"):
            times_selected[clone(selector).fit(sample.training_subset(rows), None).selected_] += 1
    shares = times_selected[selector.selected_] / len(resamples)
    return dict(zip(table.schema.column_names(selector.selected_), shares.tolist(), strict=True))


def find_giveaways(
    table: Table, relevance: Floats, rng: Random, settings: AnalysisSettings
) -> list[str]:
    """The columns that alone predict the label almost perfectly in cross-validation."""
    sample = _sample_without_times(table, settings.giveaway_rows, rng)
    folds = list(leak_free_splits(sample, settings.giveaway_test_share, rng))
    if len(sample) < settings.min_column_check_rows or table.n_columns < 2 or not folds:
        return []
    y_true = sample.labels[np.concatenate([fold.test for fold in folds])]
    ranked = descending(relevance)
    # The most relevant columns that are not components of a vector, such as an embedding.
    candidates = ranked[~table.schema.in_vector[ranked]][: settings.giveaway_candidates]
    giveaways = []
    for column in candidates:
        # Being missing can give the label away too, so it counts as a value far from all others.
        values = np.nan_to_num(sample.matrix[:, column].astype(np.float64), nan=-1e300)
        y_pred = [
            _predict_from_nearest_value(values[train], sample.labels[train], values[test])
            for train, test in folds
        ]
        if macro_average(y_true, np.concatenate(y_pred) == y_true) >= settings.min_giveaway_score:
            giveaways.append(table.schema.names[column])
    return giveaways


def find_redundant(table: Table, relevance: Floats, settings: AnalysisSettings) -> list[Redundant]:
    """Among the most relevant columns, those that nearly repeat a more relevant one."""
    columns = descending(relevance)[: settings.redundancy_candidates]
    columns = columns[relevance[columns] > 0]
    if len(columns) < 2 or len(table) < settings.min_column_check_rows:
        return []
    rows = stratified_sample(table.labels, settings.column_check_rows, np.random.default_rng(0))
    X = impute_medians(table.matrix[np.ix_(rows, columns)])
    correlation = _absolute_rank_correlation(X, table.schema.numeric[columns])

    # Any two columns of mostly unique values would seem to determine each other. So zero a column
    # unless its values besides the mode recur, which makes its symmetric uncertainty 0.
    differs_from_mode = np.not_equal(X, mode(X).mode)
    n_other_values = np.array([len(np.unique(column)) - 1 for column in X.T])
    values_recur = settings.min_rows_per_value * n_other_values <= differs_from_mode.sum(axis=0)
    uncertainty = su_matrix(X * values_recur, backend="cpu")

    def similarity(a: int, b: int) -> float:
        if correlation[a, b] < settings.min_redundant_similarity:
            return uncertainty[a, b]
        # Sparse columns correlate through their shared zeros, so check the other rows as well.
        rest = X[np.ix_(differs_from_mode[:, a] | differs_from_mode[:, b], [a, b])]
        correlation_of_rest = abs(spearmanr(rest).statistic) if np.ptp(rest, axis=0).all() else 0
        return max(uncertainty[a, b], min(correlation[a, b], correlation_of_rest))

    names = table.schema.column_names(columns)
    # In order of relevance, compare each column with the earlier ones that were not redundant.
    distinct = [0]
    redundant = []
    for column in range(1, len(columns)):
        similarities = {other: similarity(column, other) for other in distinct}
        closest = max(similarities, key=similarities.__getitem__)
        if similarities[closest] < settings.min_redundant_similarity:
            distinct.append(column)
        else:
            likeness = round(float(similarities[closest]), 4)
            redundant.append(Redundant(names[column], names[closest], likeness))
    return redundant


def _sample_without_times(table: Table, size: int, rng: Random) -> Table:
    """A stratified sample whose splits are random, so that they test every row."""
    return replace(table, times=None).training_subset(stratified_sample(table.labels, size, rng))


def _absolute_rank_correlation(X: Floats, is_numeric: Flags) -> Floats:
    """Spearman's correlation of each pair of columns; 0 for a nominal or constant column."""
    ranks = rankdata(X, axis=0)
    ranks -= ranks.mean(axis=0)
    ranks *= is_numeric / np.maximum(np.linalg.norm(ranks, axis=0), 1e-300)
    return np.abs(ranks.T @ ranks)


def _predict_from_nearest_value(x_train: Floats, y_train: Indices, x_test: Floats) -> Indices:
    """Predict from one column, by the nearest training value.

    A value predicts the class that has the largest share of its rows there, so that a rare class
    counts as much as a common one.
    """
    values, value_of_row = np.unique(x_train, return_inverse=True)
    class_sizes = np.bincount(y_train)
    # Count the rows of each pair of a value and a class, which is packed into one integer.
    pairs, counts = np.unique(value_of_row * len(class_sizes) + y_train, return_counts=True)
    pair_value, pair_class = np.divmod(pairs, len(class_sizes))
    # The pairs are assigned in ascending order of share, so the largest is written last.
    order = np.argsort(counts / class_sizes[pair_class], kind="stable")
    class_of_value = np.empty(len(values), np.int64)
    class_of_value[pair_value[order]] = pair_class[order]
    midpoints = values[:-1] / 2 + values[1:] / 2
    return class_of_value[np.searchsorted(midpoints, x_test)]

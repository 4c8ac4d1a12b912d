"""Find suspected labels that are exceptions to a rule rather than errors.

Suppose that high incomes are approved unless the age is missing. The few refusals look like wrong
labels. But random errors cannot be predicted, and these rows can. So boosted trees learn to tell
suspects from other rows, and a suspect that they predict out of fold is not removed.

The trees see missing values, exact values, dates, and whether a row has equal values in two
columns. The task is binary, so one model serves any number of classes.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from gpucx.auditing.dataset import AuditDataset
from gpucx.auditing.settings import AuditSettings
from gpucx.auditing.tree_folds import TreeFolds
from gpucx.backends.arrays import namespace, to_host
from gpucx.backends.types import Array, Flags, Indices
from gpucx.data.sampling import Random
from gpucx.data.target import Target


def find_exceptions(
    dataset: AuditDataset,
    is_suspect: Flags,
    likely_classes: Indices,
    settings: AuditSettings,
    rng: Random,
) -> Flags:
    """Mark the suspects that the trees predict to be suspects, without having trained on them.

    Each array has an entry for each pattern, a distinct pair of row values and label.
    `likely_classes` is the class that a suspect seems to be of, and any other pattern's label.
    """
    # A pattern that only copies another's values is not trained on. It has a `representative`.
    is_observed = dataset.n_observations > 0
    suspects = np.flatnonzero(is_suspect & is_observed)
    others = np.flatnonzero(~is_suspect & is_observed)
    if min(len(suspects), len(others)) < settings.min_exception_rows:
        return np.zeros(len(dataset), bool)

    # Patterns are in a shuffled order, so the first of each kind are a random sample.
    size = settings.exception_rows
    sample = np.sort(np.concatenate([others[:size], suspects[:size]]))
    # Sampling the two kinds at different rates shifts the log-odds by this much.
    sampling_bias = np.log(min(1, size / len(suspects)) / min(1, size / len(others)))
    weights = dataset.n_observations[sample].astype(float)
    table = dataset.to_table(sample, weights).with_dates_as_numbers()
    compared_columns = np.flatnonzero(table.schema.numeric)[: settings.max_compared_columns]
    probabilities = np.zeros(len(dataset))

    def get_values(patterns: Indices) -> Array:
        values = dataset.values_with_dates(patterns)
        return _add_derived_columns(values, compared_columns, likely_classes[patterns])

    def store(patterns: Indices, scores: Array) -> None:
        scores = to_host(scores)
        probabilities[patterns] = expit(scores[:, 1] - scores[:, 0] - sampling_bias)

    # Add the two derived columns, and make the target whether a pattern is a suspect.
    table = replace(
        table,
        schema=table.schema.with_numeric(2),
        matrix=get_values(sample),
        target=Target(np.arange(2), is_suspect[sample].astype(np.int64)),
    )
    TreeFolds.split(sample, table, settings.tree_folds, rng).predict_out_of_fold(
        dataset.space.backend,
        settings.exception_trees,
        suspects,
        get_values=get_values,
        store=store,
        description="Looking for exceptions",
    )
    return is_suspect & (probabilities[dataset.representative] > 0.5)


def _add_derived_columns(values: Array, compared_columns: Indices, classes: Indices) -> Array:
    """Append two columns: how many of a row's compared values repeat another, and its class."""
    xp = namespace(values)
    ascending = xp.sort(values[:, compared_columns], axis=1)
    n_repeats = (ascending[:, 1:] == ascending[:, :-1]).sum(axis=1)
    derived = xp.stack([n_repeats, xp.asarray(classes)], axis=1)
    return xp.hstack([values, derived.astype(values.dtype)])

"""Suspects that a column explains. An exception to a rule is no error, and errors are not foreseen.

Trees learn which rows are suspects, from everything but their labels: gaps, exact values, dates,
and whether two of a row's cells are equal. That is one model, however many the classes.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from gpucx.auditing.examples import Examples
from gpucx.auditing.settings import AuditSettings
from gpucx.backends.arrays import namespace, to_host
from gpucx.backends.protocol import Array, Backend, Flags, Floats, Indices
from gpucx.data.sampling import Random, cross_validation_splits
from gpucx.data.target import Target
from gpucx.trees import Booster


def predictability(
    examples: Examples, suspect: Flags, expected: Indices, settings: AuditSettings, rng: Random
) -> Floats:
    """For each suspect, the probability of its being one, by trees that have not seen it.

    `expected` is the class that the voters give each pattern.
    """
    found = np.zeros(len(examples))
    sides = [np.flatnonzero(side & (examples.votes > 0)) for side in (~suspect, suspect)]
    if min(map(len, sides)) < settings.least_exceptions:
        return found
    # Patterns are in a shuffled order, so the first of each side are a random sample.
    sample = np.sort(np.concatenate([side[: settings.exception_rows] for side in sides]))
    rates = [min(1, settings.exception_rows / len(side)) for side in sides]
    table = examples.table_of(sample, examples.votes[sample].astype(float)).with_dates_as_numbers()
    numeric = np.flatnonzero(table.schema.numeric)[: settings.compared_columns]

    def cells(patterns: Indices) -> Array:
        return _with_derived_columns(
            examples.cells_with_dates(patterns), numeric, expected[patterns]
        )

    target = Target(np.arange(2), suspect[sample].astype(np.int64))
    table = replace(table, schema=table.schema.with_numeric(2), cells=cells(sample), target=target)
    splits = cross_validation_splits(table.labels, table.groups, settings.tree_folds, rng)
    booster = Booster(table, int(rng.integers(2**31)))
    forests, held_out = booster.fit(splits, settings.exception_trees)
    even_odds = np.log(rates[1] / rates[0])  # in the sample

    def probability(scores: Floats) -> Floats:
        return expit(scores[:, 1] - scores[:, 0] - even_odds)

    def predict(backend: Backend, part: slice) -> None:
        rows = booster.encoding.apply(backend.asarray(cells(rest[part])), fill=False)
        found[rest[part]] = probability(to_host(backend.forest_scores(forests[0], rows)))

    found[sample[np.concatenate([split.test for split in splits])]] = probability(held_out)
    rest = sides[1][settings.exception_rows :]
    row_bytes = 8 * len(booster.encoding.sources)
    examples.space.backend.map_blocks(predict, len(rest), row_bytes, "Looking for exceptions")
    return found[examples.voter] * suspect


def _with_derived_columns(cells: Array, numeric: Indices, expected: Indices) -> Array:
    """With two more columns: how many of a row's numbers equal another, and its expected class."""
    xp = namespace(cells)
    ascending = xp.sort(cells[:, numeric], axis=1)
    derived = (ascending[:, 1:] == ascending[:, :-1]).sum(axis=1), xp.asarray(expected)
    return xp.hstack([cells, xp.stack(derived, axis=1).astype(cells.dtype)])

"""Explain a prediction by how much each column contributes to the predicted class's log-odds.

Starting from a baseline row, the explained row's values are put in one column at a time, and each
column is credited with the change that it causes. This is done left to right and right to left, and
averaged. The result equals the Shapley values if columns interact at most in pairs, and always adds
up to the whole change from the baseline. Only scores are needed, so it works for any model.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from gpucx.backends.arrays import batch_slices, to_host
from gpucx.backends.types import Floats, Indices
from gpucx.data.table import Table
from gpucx.data.target import Target
from gpucx.progress import track

_EXPLANATION_BATCH_CELLS = 2**22  # bounds the size of the mixed rows that are scored at once


def column_contributions(
    logits: Callable[[Table], Floats],
    table: Table,
    baselines: Floats,
    baseline_of_row: Indices,
    classes: Indices,
    column_groups: Indices,
) -> Floats:
    """How much each group of columns adds to the log-odds of each row's entry in `classes`.

    Row i is compared with ``baselines[baseline_of_row[i]]``. Columns with the same number in
    `column_groups` are put in together, and get one contribution.
    """
    n_groups = int(column_groups.max()) + 1
    # At step s, the forward pass has the row's values in the groups before s, and the backward pass
    # has them in the groups from s on. So the backward pass takes one group out at each step.
    steps = np.arange(n_groups + 1)
    contributions = np.empty((len(table), n_groups))
    cells_per_row = 2 * len(steps) * table.n_columns  # a mixed row for each step of both passes
    batches = batch_slices(len(table), _EXPLANATION_BATCH_CELLS // cells_per_row)
    for batch in track(batches, len(batches), "Explaining"):
        values = to_host(table.matrix[batch]).astype(np.float64)
        baseline_values = baselines[baseline_of_row[batch]]
        log_odds = []
        # On a very wide table, even one row's steps do not fit in a batch.
        for step_block in batch_slices(len(steps), _EXPLANATION_BATCH_CELLS // (2 * values.size)):
            is_before = column_groups < steps[step_block, None]
            uses_row = np.array([is_before, ~is_before])[:, :, None, :]  # (pass, step, 1, column)
            mixed = np.where(uses_row, values, baseline_values).reshape(-1, table.n_columns)
            mixed_table = replace(table, matrix=mixed, target=Target.blank(len(mixed)))
            mixed_classes = np.resize(classes[batch], len(mixed))
            block_log_odds = _log_odds(logits(mixed_table), mixed_classes)
            log_odds.append(block_log_odds.reshape(2, -1, len(values)))
        forward, backward = np.diff(np.concatenate(log_odds, axis=1), axis=1)
        contributions[batch] = (forward - backward).T / 2
    return contributions


def _log_odds(logits: Floats, classes: Indices) -> Floats:
    """The log-odds of each row's entry in `classes`, against all the other classes together."""
    is_class = np.arange(logits.shape[1]) == classes[:, None]
    return logits[is_class] - logsumexp(np.where(is_class, -np.inf, logits), axis=1)

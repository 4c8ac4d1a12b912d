"""Which labels are wrong: gather the voters' scores, and judge them."""

from typing import Any

import numpy as np

from gpucx.auditing import voters
from gpucx.auditing.forest import forest_shares
from gpucx.auditing.judgement import Judgement, judge, means_by
from gpucx.auditing.ridge import ridge_scores
from gpucx.backends import BackendLike
from gpucx.backends.protocol import Floats, Indices
from gpucx.data.memory import require_host_memory
from gpucx.data.sampling import Random
from gpucx.data.table import Table
from gpucx.filters.learners import seeded
from gpucx.geometry.space import Space

FOOTPRINT = 8  # times the table, and times a matrix of rows by classes, at the peak
_RARE_CONFLICTS = 0.02  # of the rows that have copies
_COPIES_A_VOTE = 4


def check_job(table: Table, estimator: Any, backend: BackendLike) -> None:
    """Refuse, before any work, what `judge_labels` could not finish."""
    shape, what = (len(table), len(table.classes)), "The audit's score for each row and class"
    require_host_memory(shape, what, footprint=FOOTPRINT, backend=backend)
    if estimator is not None and not hasattr(estimator, "predict_proba"):
        raise ValueError(f"estimator must be a classifier with predict_proba, not {estimator!r}.")


def judge_labels(
    space: Space, rng: Random, k: int, estimator: Any, probabilities: Floats | None = None
) -> Judgement:
    """Judge every row of a table. `probabilities` has a column for each class number."""
    whole, backend = space.table, space.backend
    rows = _witnesses(space)
    part = space.take(rows)
    table, patterns = part.table, part.pattern
    numbers = np.empty(len(table.classes), np.int64)  # of the part's classes in the whole
    numbers[table.labels] = whole.labels[rows]

    features = table.encoding("evidence", space.scaling).apply(table.cells, table.evidence)
    shares = [voters.neighbour_shares(part, k), forest_shares(backend, features, table.labels, rng)]
    if estimator is not None:
        estimator = seeded(estimator, rng)
        shares.append(voters.estimator_shares(backend, estimator, features, table, rng))
    if probabilities is not None:
        shares.append(means_by(space.pattern, probabilities)[rows][:, numbers])
    scores = [voters.from_shares(means_by(patterns, own)) for own in shares]
    del shares
    if space.scale is not None:
        scaling = table.scaling("robust", threads=backend.threads)
        features = table.encoding("evidence", scaling).apply(table.cells, table.evidence)
    scores.append(
        means_by(patterns, ridge_scores(backend, features, table.labels, rng)).astype("f4")
    )
    del features

    found = judge(np.array(scores), table.labels, rng)
    witness, places = np.empty(len(space.counts), np.int64), np.argsort(numbers)
    witness[patterns] = np.arange(len(rows))
    witness = witness[space.pattern]
    return found._replace(
        chance_wrong=found.chance_wrong[witness],
        suggested=numbers[found.suggested[witness]],
        sure=found.sure[witness],
        channel=found.channel[np.ix_(places, places)],
        parted=found.parted[places],
    )


def _witnesses(space: Space) -> Indices:
    """The rows to learn from, in an order that sorting the table cannot change.

    If equal rows hardly ever differ in label, they were copied with their labels, and a wrong one
    would vouch for itself. Then a few copies count as one row.
    """
    copies = space.copies
    rows, starts = copies.shuffled()
    repeated, conflicts = np.diff(starts) > 1, np.bincount(copies.site) > 1
    if conflicts.sum() > _RARE_CONFLICTS * repeated.sum():
        return rows
    by_pattern = np.argsort(copies.pattern[rows], kind="stable")
    place = np.arange(len(rows)) - np.repeat(
        np.cumsum(copies.counts) - copies.counts, copies.counts
    )
    return rows[np.sort(by_pattern[place % _COPIES_A_VOTE == 0])]

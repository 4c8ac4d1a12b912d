"""Which labels are wrong: gather the voters' scores, and judge them."""

from typing import Any

import numpy as np

from gpucx.auditing import voters
from gpucx.auditing.forest import forest_shares
from gpucx.auditing.judgement import Judgement, judge, means_by
from gpucx.auditing.ridge import ridge_scores
from gpucx.backends import BackendLike
from gpucx.backends.protocol import Floats
from gpucx.data.memory import require_host_memory
from gpucx.data.repeats import observations
from gpucx.data.sampling import Random, by_first_appearance
from gpucx.data.table import Table
from gpucx.filters.learners import seeded
from gpucx.geometry.space import Space

FOOTPRINT = 8  # times the table, and times a matrix of rows by classes, at the peak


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
    space = space.standalone()
    order = space.copies.shuffled()[0]  # sorting the table cannot change it
    labels, firsts = by_first_appearance(space.table.labels[order])
    numbers = space.table.labels[order[firsts]]  # of those classes in the table

    # A copy would vouch for a wrong label, so one row of each observation votes for all of them.
    observed = observations(space.pooled_table.cells, space.copies)[order]
    heard = np.diff(observed, prepend=-1) > 0
    heard[firsts] = True
    part = space.take(order[heard])
    given = None
    if probabilities is not None:
        given = means_by(space.pattern, probabilities)[order[heard]][:, numbers]
    scores = _scores(part, rng, k, estimator, given)

    found = judge(scores, labels, heard, rng, coarse=2 * space.copies.sites < heard.sum())
    rows, classes = np.argsort(order), np.argsort(numbers)
    return found._replace(
        chance_wrong=found.chance_wrong[rows],
        suggested=numbers[found.suggested[rows]],
        sure=found.sure[rows],
        channel=found.channel[np.ix_(classes, classes)],
        parted=found.parted[classes],
    )


def _scores(
    space: Space, rng: Random, k: int, estimator: Any, probabilities: Floats | None
) -> voters.Scores:
    """Every voter's scores, (voters, n, K). Rows of one pattern get the same."""
    table, backend = space.table, space.backend
    rows = table.encoding("evidence", space.scaling).apply(table.cells, table.evidence)
    shares = [voters.neighbour_shares(space, k), forest_shares(backend, rows, table.labels, rng)]
    if estimator is not None:
        shares.append(voters.estimator_shares(backend, seeded(estimator, rng), rows, table, rng))
    if probabilities is not None:
        shares.append(probabilities)
    scores = [voters.from_shares(means_by(space.pattern, own)) for own in shares]
    del shares
    if space.scale is not None:
        scaling = table.scaling("robust", threads=backend.threads)
        rows = table.encoding("evidence", scaling).apply(table.cells, table.evidence)
    fitted = means_by(space.pattern, ridge_scores(backend, rows, table.labels, rng))
    return np.array([*scores, fitted], np.float32)

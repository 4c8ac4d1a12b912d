"""`audit`: from a user's table to its findings."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpucx.auditing.duplicates import Duplicates
from gpucx.auditing.labels import Hints, judge_labels
from gpucx.auditing.neighborhoods import NearestRows, Neighborhoods
from gpucx.auditing.outliers import outlier_scores
from gpucx.auditing.result import Audit
from gpucx.auditing.settings import AuditSettings
from gpucx.auditing.suspects import conflicts_of, exhibits_of
from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.protocol import Indices
from gpucx.data.sampling import Random, check_random_state
from gpucx.data.table import Table
from gpucx.data.validation import check_row_numbers
from gpucx.geometry.points import check_metric
from gpucx.geometry.space import Space
from gpucx.pages.overview import Overview


def audit(
    X: Any,
    y: Any,
    *,
    other: Any = None,
    probabilities: Any = None,
    estimator: Any = None,
    verified: Any = None,
    original: Any = None,
    metric: str = "euclidean",
    scale: str | None = "auto",
    row_numbers: Any = None,
    random_state: Any = 0,
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> Audit:
    """Find the wrong labels, the duplicates and the outliers of a table. Nothing is removed.

    Nearest rows, a kernel machine and boosted trees vote on each row's class without seeing its
    label. The rows whose class is beyond doubt show how often labels are wrong, and Bayes' rule
    gives each label's probability. No table can tell a wrong label from a surprising true outcome.

    Parameters
    ----------
    X : array-like, sparse matrix or DataFrame of shape (n, d)
        The features. Nominal columns, missing cells, dates, free text and vectors are welcome.
        Identifiers are left out, with a warning.
    y : array-like of shape (n,)
        The labels, of two classes or more.
    other : array-like or DataFrame, optional
        A second table, such as a test set, to search for rows of X. A frame's columns are found
        by name.
    probabilities : array-like of shape (n, K), optional
        One more voter: out-of-fold probabilities, with a column for each label in sorted order. A
        frame's columns are found by name.
    estimator : classifier with ``predict_proba``, optional
        One more voter, trained on four folds of five, on the scaled and encoded columns.
    verified : array-like of bool, optional
        The rows whose labels a person has checked, and corrected in `y`. They are never flagged.
    original : array-like of shape (n,), optional
        The labels before those corrections. What the checks found then corrects the estimates, and
        `Audit.noise_range` becomes a 95% interval.
    metric : {"euclidean", "manhattan", "cosine"}, default="euclidean"
        How far apart two rows are.
    scale : {"auto", "minmax", "standard", None}, default="auto"
        How numeric columns are scaled, as in `gpucx.filters.NoiseFilter`.
    row_numbers : array-like of shape (n,), optional
        What to call each row in `Audit.to_dict` and the page. By default, its position from 0.
    random_state : int, Generator or None
        Seeds the voters.
    backend : {"auto", "cpu", "cuda"} or Backend
        Where everything but the growing of trees runs.
    verbose : bool
        Whether to show progress.

    Returns
    -------
    Audit

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> y[[3, 7, 20, 33, 60]] = 2, 2, 1, 1, 0
    >>> found = audit(X, y)
    >>> found.rows.query("wrong").suggested.to_dict()
    {3: 0, 7: 0, 20: 0, 33: 0, 60: 1}
    >>> found.neighbors(60, 3).label.tolist()
    [1, 1, 1]
    >>> found.rows.duplicate_of.dropna().to_dict()
    {142: 101}
    """
    whole = Table.of(X, y, dates=True).dense(backend)
    distance = check_metric(metric)
    given = {"estimator": estimator, "probabilities": probabilities}
    hints = Hints.of(whole, backend, **given, verified=verified, original=original)
    numbers, rng = check_row_numbers(row_numbers, len(whole)), check_random_state(random_state)
    second = None
    if other is not None:
        used = np.flatnonzero(whole.schema.learned)
        second = Table.like(X, whole.schema, used, other, "other").dense(backend)

    def job(chosen: Backend) -> Audit:
        table = whole.on(chosen)
        space = Space(chosen, table.without_left_out(), distance, scale)
        found = audit_in(space, hints, AuditSettings(), deepcopy(rng), numbers, second)
        if isinstance(X, pd.DataFrame):
            found.rows.index = X.index
        return replace(found, _overview=Overview.of(table)) if table.dates is not None else found

    return run_on(backend, job, work=whole.work, verbose=verbose)


def audit_in(
    space: Space,
    hints: Hints,
    settings: AuditSettings,
    rng: Random,
    numbers: Indices,
    second: Table | None = None,
) -> Audit:
    """The audit of a space, whose search others may share. `numbers` name its rows."""
    table, target = space.table, space.table.target
    neighborhoods = Neighborhoods.of(space, settings)
    found = judge_labels(neighborhoods, hints, settings, rng)
    duplicates = Duplicates.of(neighborhoods)
    scores = outlier_scores(neighborhoods)[space.pattern]
    group = duplicates.group[space.pattern]
    first = _first_of(group, group)
    columns = {
        "chance_wrong": found.chance_wrong,
        "wrong": found.wrong,
        "suggested": target.classes[found.suggested],
        "duplicate_of": _positions(np.where(first < np.arange(len(table)), first, -1)),
        "outlier_score": scores,
        "outlier": scores > 1,
        "sure": found.sure,
        "conflict": np.bincount(group, target.codes != target.codes[first])[group] > 0,
    }
    shared = None
    if second is not None:
        patterns = duplicates.shared_with(space, second)
        shared = np.where(patterns < 0, -1, duplicates.group[patterns])
        columns["in_other"] = _positions(_first_of(group, shared))
    nearest = NearestRows.of(neighborhoods, numbers)
    return Audit(
        rows=pd.DataFrame(columns, copy=False),
        conclusive=found.conclusive,
        noise_range=found.noise_range,
        other=None if shared is None else pd.Series(_positions(_first_of(shared, group))),
        compressed_columns=space.compressed,
        backend=space.backend.name,
        _judgement=found,
        _verified=np.zeros(len(table), bool) if hints.verified is None else hints.verified,
        _sees_dates=table.dates is not None,
        _nearest=nearest,
        _overview=Overview.of(table),
        _exhibits=exhibits_of(space, found, nearest),
        _conflicts=conflicts_of(target, first, numbers),
    )


def _first_of(wanted: Indices, groups: Indices) -> Indices:
    """The first place in `groups` of each wanted group, or -1. Group -1 is nowhere."""
    first = np.full(max(wanted.max(), groups.max()) + 2, -1)
    first[groups[::-1]] = np.arange(len(groups))[::-1]  # the last to be written stands
    first[-1] = -1
    return first[wanted]


def _positions(rows: Indices) -> pd.arrays.IntegerArray:
    return pd.arrays.IntegerArray(rows, rows < 0)

"""`audit`: from a user's table to its findings."""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from gpucx.auditing.duplicates import Duplicates
from gpucx.auditing.labels import FOOTPRINT, check_job, judge_labels
from gpucx.auditing.nearest import NearestPatterns
from gpucx.auditing.outliers import outlier_scores
from gpucx.auditing.result import Audit, Neighborhoods
from gpucx.auditing.suspects import conflicts_of, exhibits_of
from gpucx.auditing.voters import NEIGHBOURS, given_shares
from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.protocol import Indices
from gpucx.data.sampling import generator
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
    metric: str = "euclidean",
    scale: str | None = "auto",
    row_numbers: Any = None,
    random_state: Any = 0,
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> Audit:
    """Find the wrong labels, the duplicates and the outliers of a table. Nothing is removed.

    Nearest rows, randomised trees and a kernel machine vote on each row's class without seeing its
    label. The rows whose class is beyond doubt show how often labels are wrong, and Bayes' rule
    then tells a wrong label from a row that is merely hard to classify.

    Parameters
    ----------
    X : array-like, sparse matrix or DataFrame of shape (n, d)
        The features. Nominal columns and missing cells are welcome.
    y : array-like of shape (n,)
        The labels, of two classes or more.
    other : array-like or DataFrame, optional
        A second table, such as a test set, to search for rows of X. A frame's columns are found
        by name.
    probabilities : array-like of shape (n, K), optional
        One more voter: out-of-fold probabilities, with a column for each label in sorted order.
    estimator : classifier with ``predict_proba``, optional
        One more voter, trained on four folds of five, on the scaled and encoded columns.
    metric : {"euclidean", "manhattan", "cosine"}, default="euclidean"
        How far apart two rows are.
    scale : {"auto", "minmax", "standard", None}, default="auto"
        How numeric columns are scaled, as in `gpucx.filters.NoiseFilter`.
    row_numbers : array-like of shape (n,), optional
        What to call each row in `Audit.to_dict` and the page. By default, its position from 0.
    random_state : int, Generator or None
        Seeds the voters.
    backend : {"auto", "cpu", "cuda"} or Backend
        Where the search and the kernel machine run.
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
    whole, distance = Table.of(X, y), check_metric(metric)
    whole = whole.dense(FOOTPRINT, backend)
    table = whole.without_dates()
    check_job(table, estimator, backend)
    numbers, rng = check_row_numbers(row_numbers, len(table)), generator(random_state)
    given = None if probabilities is None else given_shares(probabilities, table)
    second = None
    if other is not None:
        used = np.flatnonzero(~whole.schema.dates)
        second = Table.like(X, whole.schema, used, other, "other").dense(3, backend)
    index = X.index if isinstance(X, pd.DataFrame) else None

    def job(chosen: Backend) -> Audit:
        space = Space(chosen, table, distance, scale)
        nearest = NearestPatterns.of(space)
        found = judge_labels(space, deepcopy(rng), NEIGHBOURS, estimator, given)
        duplicates, scores = Duplicates.of(space, nearest), outlier_scores(space, nearest)
        group = duplicates.group[space.pattern]
        first = _first_of(group, group)
        columns = {
            "chance_wrong": found.chance_wrong,
            "wrong": found.chance_wrong > 0.5,
            "suggested": table.classes[found.suggested],
            "duplicate_of": _positions(np.where(first < np.arange(len(table)), first, -1)),
            "outlier_score": scores[space.pattern],
            "outlier": scores[space.pattern] > 1,
            "sure": found.sure,
            "conflict": np.isin(group, group[table.labels != table.labels[first]]),
        }
        shared = None
        if second is not None:
            patterns = duplicates.shared_with(space, second)
            shared = np.where(patterns < 0, -1, duplicates.group[patterns])
            columns["in_other"] = _positions(_first_of(group, shared))
        order = table.class_order
        classes = pd.Index(table.classes[order])
        return Audit(
            rows=pd.DataFrame(columns, index),
            conclusive=found.conclusive,
            noise_matrix=pd.DataFrame(
                found.channel[np.ix_(order, order)], classes.rename("true"), classes.rename("label")
            ),
            other=None if shared is None else pd.Series(_positions(_first_of(shared, group))),
            compressed_columns=space.compressed,
            backend=chosen.name,
            _neighborhoods=Neighborhoods.of(space, nearest, found.parted[order], numbers),
            _overview=Overview.of(whole),
            _exhibits=exhibits_of(
                space, found.chance_wrong, found.suggested, numbers, np.argsort(order)[table.labels]
            ),
            _conflicts=conflicts_of(table, first, numbers),
        )

    return run_on(backend, job, work=table.work, verbose=verbose)


def _first_of(wanted: Indices, groups: Indices) -> Indices:
    """The first place in `groups` of each wanted group, or -1. Group -1 is nowhere."""
    present, places = np.unique(groups, return_index=True)
    first = np.full(max(wanted.max(), present[-1]) + 2, -1)
    first[present[present >= 0]] = places[present >= 0]
    return first[wanted]


def _positions(rows: Indices) -> pd.arrays.IntegerArray:
    return pd.arrays.IntegerArray(rows, rows < 0)
